#include "crew.h"

#include <exception>
#include <thread>

namespace blockwave {
namespace {

// Waking a thread pays only for this much work.
constexpr double kNanosecondsPerThread = 15e3;
// Claiming units pays only for this much work.
constexpr double kNanosecondsPerClaim = 8e3;
// Past this, more owners would only push each other's workspaces out of the shared cache.
constexpr int64_t kAllWorkspacesFloats = (16 << 20) / sizeof(float);
// Up to this, a workspace sits in a core's own cache, and every thread may have one.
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

void Owner::share(Range range, int grain, const void* task, Call call) noexcept {
  range_ = range;
  grain_ = grain;
  task_ = task;
  call_ = call;
  task_count_ = (range.end - range.begin + grain - 1) / grain;
  unfinished_.store(task_count_, std::memory_order_relaxed);
  unclaimed_.store(task_count_, std::memory_order_release);
  while (run_shared_task(*worker_)) {
  }
  for (Backoff backoff; unfinished_.load(std::memory_order_acquire) > 0;) backoff.wait();
}

bool Owner::run_shared_task(Worker& worker) noexcept {
  int left = unclaimed_.load(std::memory_order_relaxed);
  do {
    if (left == 0) return false;
  } while (!unclaimed_.compare_exchange_weak(left, left - 1, std::memory_order_acquire));
  // The phase cannot end before this task does, so its description is safe to read only now.
  // Tasks go out from both ends in turn: neighbours share cache lines.
  const int claim = task_count_ - left;
  const int index = claim % 2 ? task_count_ - 1 - claim / 2 : claim / 2;
  const int begin = range_.begin + index * grain_;
  call_(task_, {begin, std::min(begin + grain_, range_.end)}, worker);
  unfinished_.fetch_sub(1, std::memory_order_release);
  return true;
}

void Crew::run(const Job& job) const {
  const int threads = static_cast<int>(std::clamp<double>(job.nanoseconds / kNanosecondsPerThread, 1, thread_limit()));
  const int64_t affordable = job.workspace_floats <= kPrivateWorkspaceFloats
                                 ? threads
                                 : std::max<int64_t>(1, kAllWorkspacesFloats / job.workspace_floats);
  std::vector<Owner> owners(std::min<int64_t>({threads, affordable, job.units}));
  const int64_t smallest_claim = 1 + static_cast<int64_t>(kNanosecondsPerClaim * job.units / job.nanoseconds);

  alignas(128) std::atomic<int64_t> next{0};
  alignas(128) std::atomic<int> helpers{0}, working{0};
  std::atomic<size_t> arrivals{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure;

  const auto own = [&](Owner& owner, Worker& worker) {
    const ScratchPool::Loan workspace(pool_, job.workspace_floats);
    owner.workspace_ = workspace.data();
    owner.worker_ = &worker;
    owner.helpers_ = &helpers;
    for (;;) {
      // Long runs first, for locality; short ones last, for balance.
      const int64_t left = job.units - next.load(std::memory_order_relaxed);
      const int64_t claim = std::max<int64_t>(smallest_claim, left / (3 * owners.size()));
      const int64_t first = next.fetch_add(claim, std::memory_order_relaxed);
      if (first >= job.units) return;
      job.run(owner, first, std::min(first + claim, job.units));
    }
  };
  const auto help = [&](Worker& worker) {
    ++helpers;
    for (Backoff backoff; working.load(std::memory_order_relaxed) > 0; backoff.wait()) {
      for (Owner& owner : owners) {
        while (owner.run_shared_task(worker)) backoff = {};
      }
    }
  };
  const auto body = [&](int) {
    ++working;
    try {
      const ScratchPool::Loan scratch(pool_, job.scratch_floats);
      Worker worker{scratch.data(), {}};
      const size_t arrival = arrivals++;
      if (arrival < owners.size() && next < job.units) own(owners[arrival], worker);
      --working;
      help(worker);
    } catch (...) {
      --working;  // helping never throws
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };

  threads == 1 ? body(0) : parallel_for_(threads, body);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace blockwave
