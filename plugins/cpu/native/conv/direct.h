// Direct correlation of depthwise layers: cuts each plane into patches that stay in the cache.
#pragma once

#include <optional>

#include "conv/kernels.h"
#include "conv/plan.h"
#include "conv/tiling.h"
#include "infra/scheduler.h"

namespace blockwave {

// Empty unless the problem has one input channel in a group, at most two axes and a modest kernel.
std::optional<Plan> direct_plan(const Problem& problem, int lanes);

void correlate_directly(const Problem& problem, const Plan& plan, const ConvKernels& kernels,
                        const Scheduler& scheduler, Tensor x, Tensor w, Tensor y);

}  // namespace blockwave
