#pragma once

#include <cstdint>
#include <vector>

namespace blockwave {

using Shape = std::vector<int64_t>;

// Contiguous float32 or float16 elements that belong to the caller.
struct Tensor {
  void* data;
  bool is_float16;
};

}  // namespace blockwave
