// Pairs the elements of two tensors whose axes have one size, or 1 in either.
#pragma once

#include <algorithm>

#include "infra/tensor.h"

namespace blockwave::pointwise {

class Broadcast {
 public:
  // Throws std::invalid_argument if the shapes do not fit.
  Broadcast(const Shape& a, const Shape& b);

  const Shape& shape() const { return shape_; }
  int64_t run_length() const { return axes_[0].size; }
  // Whether an operand has one element for all of a run.
  bool a_repeats() const { return axes_[0].a_stride == 0; }
  bool b_repeats() const { return axes_[0].b_stride == 0; }

  // Divides the result's elements [first, last) into runs, and calls body(in a, in b, in the result, count) for each.
  template <class Body>
  void for_each_run(int64_t first, int64_t last, const Body& body) const {
    std::vector<int64_t> place;
    int64_t a = 0, b = 0, rest = first;
    for (const Axis& axis : axes_) {
      place.push_back(rest % axis.size);
      a += place.back() * axis.a_stride;
      b += place.back() * axis.b_stride;
      rest /= axis.size;
    }
    while (first < last) {
      const int64_t count = std::min(last - first, run_length() - place[0]);
      body(a, b, first, count);
      first += count;
      // As an odometer does: an axis that reaches its end starts again, and moves the next one on.
      int64_t step = count;
      for (size_t index = 0; index < axes_.size(); ++index, step = 1) {
        const Axis& axis = axes_[index];
        const bool ends = place[index] + step == axis.size;
        if (ends) step = -place[index];
        place[index] += step;
        a += step * axis.a_stride;
        b += step * axis.b_stride;
        if (!ends) break;
      }
    }
  }

 private:
  struct Axis {
    int64_t size, a_stride, b_stride;
  };

  Shape shape_;
  // From the last, with neighbours merged where they can be. There is at least one.
  std::vector<Axis> axes_;
};

}  // namespace blockwave::pointwise
