// Shares a job among the threads of a pool whose size is unknown, as ONNX Runtime's is.
//
// A job is a list of units, and a unit is a sequence of phases made of independent tasks. A thread
// owns whole units while there are any, which keeps a tile in its own cache. Then it helps with
// the phases of those still running, so that even a single huge tile uses every thread. Which
// thread runs a task never changes the arithmetic.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>

#include "buffer.h"
#include "kernels.h"

namespace blockwave {

// Runs body(0) ... body(count - 1), in parallel as far as the pool allows. The body never throws.
using ParallelFor = std::function<void(int count, const std::function<void(int)>& body)>;

// A thread at work on a unit.
class alignas(128) Owner {
 public:
  // Memory for the unit, which every task of its phases may use.
  float* workspace() const { return workspace_; }
  Worker& worker() const { return *worker_; }

  // Calls task(part, worker) on parts of `range`, each `grain` long, and waits for them all.
  // `worker` stands for the thread that runs the task.
  template <class Task>
  void phase(Range range, int grain, const Task& task) noexcept {
    while (range.begin < range.end) {
      if (range.end - range.begin > grain && helpers_->load(std::memory_order_relaxed) > 0) {
        return share(range, grain, &task, [](const void* erased, Range part, Worker& worker) {
          (*static_cast<const Task*>(erased))(part, worker);
        });
      }
      const int end = std::min(range.begin + grain, range.end);
      task(Range{range.begin, end}, *worker_);
      range.begin = end;
    }
  }

 private:
  friend class Crew;
  using Call = void (*)(const void* task, Range part, Worker& worker);

  void share(Range range, int grain, const void* task, Call call) noexcept;
  bool run_shared_task(Worker& worker) noexcept;

  float* workspace_;
  Worker* worker_;
  const std::atomic<int>* helpers_;
  Range range_;
  int grain_, task_count_;
  const void* task_;
  Call call_;
  std::atomic<int> unclaimed_{0}, unfinished_{0};
};

struct Job {
  int64_t units;
  double nanoseconds;  // a rough total, which decides how finely the job is divided
  int64_t workspace_floats, scratch_floats;
  // Runs units [first, last).
  std::function<void(Owner&, int64_t first, int64_t last)> run;
};

class Crew {
 public:
  Crew(const ParallelFor& parallel_for, ScratchPool& pool) : parallel_for_(parallel_for), pool_(pool) {}

  void run(const Job& job) const;
  ScratchPool& pool() const { return pool_; }

 private:
  const ParallelFor& parallel_for_;
  ScratchPool& pool_;
};

}  // namespace blockwave
