// The shapes of one FftConv call, checked and reduced to the form that the planner works on.
#pragma once

#include <array>
#include <cstdint>

#include "infra/tensor.h"

namespace blockwave {

// output[o] = sum over t < taps of input[o + t - pad] * weight[first_tap + t]
// Taps that only ever meet padding are left out.
struct Axis {
  int64_t input = 1, output = 1, kernel = 1;
  int64_t first_tap = 0, taps = 1, pad = 0;

  // The shortest tile that yields the whole output. It wraps around, so one run of zeros pads both ends.
  int64_t whole_length() const;
  // Outputs that one tile of this length yields.
  int64_t step(int64_t length) const { return length >= whole_length() ? output : length - taps + 1; }
  int64_t tile_count(int64_t length) const { return (output + step(length) - 1) / step(length); }
};

struct Problem {
  int64_t batch, groups;
  int64_t inputs, outputs;   // channels in one group
  int rank;                  // axes of size one are dropped
  std::array<Axis, 3> axes;  // depth, height, width; a lower rank uses the last ones
  Shape output_shape;
};

// Throws std::invalid_argument for anything that is not a valid Conv within the limits.
Problem describe_problem(const Shape& input, const Shape& weight, const Shape& pads, int64_t groups);

}  // namespace blockwave
