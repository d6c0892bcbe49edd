// Direct correlation of depthwise layers: cuts each plane into patches that stay in the cache.
#pragma once

#include <optional>

#include "crew.h"
#include "tiling.h"

namespace blockwave {

// Empty unless the problem has one input channel in a group, at most two axes and a modest kernel.
std::optional<Plan> direct_plan(const Problem& problem, int lanes);

void correlate_directly(const Problem& problem, const Plan& plan, const Kernels& kernels, const Crew& crew, Tensor x,
                        Tensor w, Tensor y);

}  // namespace blockwave
