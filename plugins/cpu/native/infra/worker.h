// The state that belongs to one thread. SIMD code includes this, so it holds only plain data.
#pragma once

#include <cstdint>

namespace blockwave {

constexpr int kPrefetchRegions = 3;

// Memory that will be needed soon. The transforms prefetch it a few cache lines at a time while they
// compute, because a tile takes about as long to come from main memory as to transform.
struct PrefetchQueue {
  struct Region {
    uintptr_t start;
    int64_t row_bytes, row_stride, rows;
  };
  Region regions[kPrefetchRegions];
  int region;               // the one being fetched
  uintptr_t next, row_end;  // what is left of the row being fetched
};

struct Worker {
  float* scratch;  // only this thread uses it
  PrefetchQueue prefetch;
};

}  // namespace blockwave
