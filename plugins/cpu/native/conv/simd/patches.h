// Direct correlation of one patch, for kernels and maps too small for a transform to be faster.
#pragma once

#include "conv/kernels.h"

namespace blockwave::BLOCKWAVE_ISA {

void correlate_patch(const Patch& patch, Worker& worker);

}  // namespace blockwave::BLOCKWAVE_ISA
