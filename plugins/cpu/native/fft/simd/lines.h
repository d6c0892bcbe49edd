// Transforms along a line of cells: every lane is an independent signal. None is scaled.
#pragma once

#include "fft/kernels.h"
#include "infra/simd.h"

namespace blockwave::BLOCKWAVE_ISA {

// Overwrites `line`. The result goes to `to`, which may be `line`.
void forward_line(const Transform& transform, Cell* line, Cell* to, PrefetchQueue& prefetch);

// The result goes to `line`, which may be `from`.
void inverse_line(const Transform& transform, const Cell* from, Cell* line, PrefetchQueue& prefetch);

// In place: the forward transform, a product with the conjugate of `spectrum`, and the inverse.
void correlate_line(const Transform& transform, Cell* line, const Cell* spectrum, PrefetchQueue& prefetch);

}  // namespace blockwave::BLOCKWAVE_ISA
