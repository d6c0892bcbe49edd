#include "infra/scheduler.h"

#include <exception>
#include <thread>

namespace blockwave {
namespace {

// The least work that is worth waking a thread for.
constexpr double kNanosecondsPerThread = 15e3;
// The least work that is worth an update of the shared counter of units.
constexpr double kNanosecondsPerClaim = 8e3;
// Beyond this total, units that run at once would push each other's workspaces out of the shared cache.
constexpr int64_t kAllWorkspacesFloats = (16 << 20) / sizeof(float);
// A workspace up to this size fits a core's own cache, so every thread may have one.
constexpr int64_t kPrivateWorkspaceFloats = (1 << 20) / sizeof(float);

class Backoff {
 public:
  void wait() {
    // Yield in the end: the awaited thread may be waiting for this core.
    if (++spins_ > 2000) return std::this_thread::yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
  }

 private:
  int spins_ = 0;
};

int thread_limit() {
  static const int limit = std::max(1u, std::thread::hardware_concurrency());
  return limit;
}

}  // namespace

void UnitRunner::share(Range range, int grain, const void* task, Call call) noexcept {
  range_ = range;
  grain_ = grain;
  task_ = task;
  call_ = call;
  task_count_ = (range.end - range.begin + grain - 1) / grain;
  unfinished_.store(task_count_, std::memory_order_relaxed);
  unclaimed_.store(task_count_, std::memory_order_release);
  while (run_shared_task(*worker_)) {
  }
  Backoff backoff;
  while (unfinished_.load(std::memory_order_acquire) > 0) backoff.wait();
}

bool UnitRunner::run_shared_task(Worker& worker) noexcept {
  int left = unclaimed_.load(std::memory_order_relaxed);
  do {
    if (left == 0) return false;
  } while (!unclaimed_.compare_exchange_weak(left, left - 1, std::memory_order_acquire));
  // The phase's fields may be read only after a claim: the phase cannot end until this task does.
  // Tasks are taken from both ends in turn, because neighbouring tasks write to the same cache lines.
  const int claim = task_count_ - left;
  const int index = claim % 2 ? task_count_ - 1 - claim / 2 : claim / 2;
  const int begin = range_.begin + index * grain_;
  call_(task_, {begin, std::min(begin + grain_, range_.end)}, worker);
  unfinished_.fetch_sub(1, std::memory_order_release);
  return true;
}

void Scheduler::run(const Job& job) const {
  const int threads = static_cast<int>(std::clamp<double>(job.nanoseconds / kNanosecondsPerThread, 1, thread_limit()));
  const int64_t most_workspaces = job.workspace_floats <= kPrivateWorkspaceFloats
                                      ? threads
                                      : std::max<int64_t>(1, kAllWorkspacesFloats / job.workspace_floats);
  std::vector<UnitRunner> runners(std::min<int64_t>({threads, most_workspaces, job.units}));
  const int64_t smallest_claim = 1 + static_cast<int64_t>(kNanosecondsPerClaim * job.units / job.nanoseconds);

  alignas(128) std::atomic<int64_t> next_unit{0};
  alignas(128) std::atomic<int> idle_threads{0}, busy_threads{0};
  std::atomic<size_t> arrivals{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure;

  const auto run_units = [&](UnitRunner& runner, Worker& worker) {
    const ScratchPool::Lease workspace(pool_, job.workspace_floats);
    runner.workspace_ = workspace.data();
    runner.worker_ = &worker;
    runner.idle_threads_ = &idle_threads;
    for (;;) {
      // Claims start large, for locality, and shrink, so that the threads finish together.
      const int64_t left = job.units - next_unit.load(std::memory_order_relaxed);
      const int64_t claim = std::max<int64_t>(smallest_claim, left / (3 * runners.size()));
      const int64_t first = next_unit.fetch_add(claim, std::memory_order_relaxed);
      if (first >= job.units) return;
      job.run(runner, first, std::min(first + claim, job.units));
    }
  };
  const auto steal_tasks = [&](Worker& worker) {
    ++idle_threads;
    for (Backoff backoff; busy_threads.load(std::memory_order_relaxed) > 0; backoff.wait()) {
      for (UnitRunner& runner : runners) {
        while (runner.run_shared_task(worker)) backoff = {};
      }
    }
  };
  const auto body = [&](int) {
    ++busy_threads;
    try {
      const ScratchPool::Lease scratch(pool_, job.scratch_floats);
      Worker worker{scratch.data(), {}};
      const size_t arrival = arrivals++;
      if (arrival < runners.size() && next_unit < job.units) run_units(runners[arrival], worker);
      --busy_threads;
      steal_tasks(worker);
    } catch (...) {
      --busy_threads;  // not yet done, since steal_tasks never throws
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };

  if (threads == 1) {
    body(0);
  } else {
    parallel_for_(threads, body);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace blockwave
