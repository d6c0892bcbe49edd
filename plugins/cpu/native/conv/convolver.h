// One FftConv node: caches plans and filter spectra between runs, which may be concurrent.
#pragma once

#include <list>

#include "conv/executor.h"

namespace blockwave {

class Convolver {
 public:
  Convolver(const ConvKernels& kernels, bool constant_weight) : kernels_(kernels), constant_weight_(constant_weight) {}

  // Throws if no plan fits. It is apart from run() so that this happens before the output is allocated.
  Plan plan_for(const Problem& problem);
  void run(const Problem& problem, const Plan& plan, Tensor x, Tensor w, Tensor y, const ParallelFor& parallel_for);

 private:
  // What depends on the tile and the taps, but not on the input's size.
  struct CachedTile {
    Shape key;
    int64_t spectra_bytes;
    std::mutex mutex;  // held while the tables and the spectra are computed
    std::unique_ptr<TileTables> tables;
    Buffer spectra;
  };

  std::shared_ptr<CachedTile> cached_tile_for(const Problem& problem, const Plan& plan);
  void evict_tiles();

  const ConvKernels& kernels_;
  const bool constant_weight_;
  const std::shared_ptr<ScratchPool> pool_ = ScratchPool::shared();
  std::mutex mutex_;
  // Both lists hold the most recently used first.
  std::list<std::pair<Shape, Plan>> plans_;
  std::list<std::shared_ptr<CachedTile>> cached_tiles_;
};

}  // namespace blockwave
