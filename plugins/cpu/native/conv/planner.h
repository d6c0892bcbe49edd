// Chooses how to tile a problem, from its shapes alone.
#pragma once

#include <functional>

#include "conv/kernels.h"
#include "conv/plan.h"
#include "conv/problem.h"

namespace blockwave {

// Calls `visit` with every plan worth considering.
void for_each_plan(const Problem& problem, bool constant_weight, const ConvKernels& kernels,
                   const std::function<void(const Plan&)>& visit);

// Throws std::invalid_argument if the kernel is too large for any tile.
Plan choose_plan(const Problem& problem, bool constant_weight, const ConvKernels& kernels);

}  // namespace blockwave
