// One FftConv node: remembers plans and spectra between runs, which may be concurrent.
#pragma once

#include <list>

#include "executor.h"

namespace blockwave {

class Convolver {
 public:
  Convolver(const Kernels& kernels, bool constant_weight) : kernels_(kernels), constant_weight_(constant_weight) {}

  // The remembered or a new plan. Throws if there is none, before any memory is taken.
  Plan plan_for(const Problem& problem);
  void run(const Problem& problem, const Plan& plan, Tensor x, Tensor w, Tensor y, const ParallelFor& parallel_for);

 private:
  // What depends on the tile and the taps, but not on the input's size.
  struct Prepared {
    Shape key;
    int64_t spectra_bytes;
    std::mutex mutex;  // held while the rest is made
    std::unique_ptr<TileTables> tables;
    Buffer spectra;
  };

  std::shared_ptr<Prepared> prepared_for(const Problem& problem, const Plan& plan);

  const Kernels& kernels_;
  const bool constant_weight_;
  const std::shared_ptr<ScratchPool> pool_ = ScratchPool::shared();
  std::mutex mutex_;
  // Both lists hold the most recently used first.
  std::list<std::pair<Shape, Plan>> plans_;
  std::list<std::shared_ptr<Prepared>> prepared_;
};

}  // namespace blockwave
