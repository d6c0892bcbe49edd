// Predicts a plan's time on one thread, as a weighted sum of counts of the work that it does.
#pragma once

#include "conv/plan.h"
#include "conv/problem.h"

namespace blockwave {

// A transform length, with the cycles that one cell of it takes in one direction.
struct LineCost {
  int length;
  double cycles;
};

// Completes a plan for this tile, and counts its work.
Plan cost_plan(const Problem& problem, bool constant_weight, int lanes, LineCost depth, LineCost rows, LineCost columns,
               bool fused);

}  // namespace blockwave
