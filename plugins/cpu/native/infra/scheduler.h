// Spreads a job over a thread pool that belongs to the host, such as ONNX Runtime's, whose size is unknown.
//
// A job is a list of units, such as tiles. A unit is a sequence of phases, and a phase is a set of
// independent tasks. Each thread runs whole units while there are any, which keeps a tile in one
// core's cache. Then it steals tasks from the units that are still running, so that even a single
// huge tile uses every thread. The result does not depend on which thread runs a task.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>

#include "infra/buffer.h"
#include "infra/range.h"
#include "infra/worker.h"

namespace blockwave {

// Runs body(0) ... body(count - 1), in parallel as far as the pool allows. The body never throws.
using ParallelFor = std::function<void(int count, const std::function<void(int)>& body)>;

// Runs units on one thread, and offers the tasks of their phases to idle threads.
class alignas(128) UnitRunner {
 public:
  // Memory for the unit, which every task of its phases may use.
  float* workspace() const { return workspace_; }
  Worker& worker() const { return *worker_; }

  // Calls task(part, worker) on parts of `range`, each `grain` long, and waits for them all.
  // `worker` is the state of the thread that runs the task.
  template <class Task>
  void run_phase(Range range, int grain, const Task& task) noexcept {
    while (range.begin < range.end) {
      const bool has_several_tasks = range.end - range.begin > grain;
      if (has_several_tasks && idle_threads_->load(std::memory_order_relaxed) > 0) {
        share(range, grain, &task, call_task<Task>);
        return;
      }
      const int end = std::min(range.begin + grain, range.end);
      task(Range{range.begin, end}, *worker_);
      range.begin = end;
    }
  }

 private:
  friend class Scheduler;
  using Call = void (*)(const void* task, Range part, Worker& worker);

  template <class Task>
  static void call_task(const void* task, Range part, Worker& worker) {
    (*static_cast<const Task*>(task))(part, worker);
  }

  // Runs the rest of a phase together with the idle threads.
  void share(Range range, int grain, const void* task, Call call) noexcept;
  // False if no task was left to claim.
  bool run_shared_task(Worker& worker) noexcept;

  float* workspace_;
  Worker* worker_;
  const std::atomic<int>* idle_threads_;
  // The phase that is being shared.
  Range range_;
  int grain_, task_count_;
  const void* task_;
  Call call_;
  std::atomic<int> unclaimed_{0}, unfinished_{0};
};

struct Job {
  int64_t units;
  double nanoseconds;        // a rough total, which decides how finely the job is divided
  int64_t workspace_floats;  // for each unit that is running
  int64_t scratch_floats;    // for each thread
  // Runs units [first, last).
  std::function<void(UnitRunner&, int64_t first, int64_t last)> run;
};

class Scheduler {
 public:
  Scheduler(const ParallelFor& parallel_for, ScratchPool& pool) : parallel_for_(parallel_for), pool_(pool) {}

  void run(const Job& job) const;

 private:
  const ParallelFor& parallel_for_;
  ScratchPool& pool_;
};

}  // namespace blockwave
