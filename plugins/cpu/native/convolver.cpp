#include "convolver.h"

#include "direct.h"
#include "planner.h"

namespace blockwave {
namespace {

constexpr size_t kRememberedPlans = 256;
constexpr size_t kRememberedTiles = 8;
// Spectra that are not kept are made in slabs that the last-level cache holds.
constexpr int64_t kSlabFloats = (4 << 20) / sizeof(float);

// Moves the first match to the front.
template <class List, class Matches>
bool recall(List& list, Matches matches) {
  const auto found = std::find_if(list.begin(), list.end(), matches);
  if (found == list.end()) return false;
  list.splice(list.begin(), list, found);
  return true;
}

}  // namespace

Plan Convolver::plan_for(const Problem& problem) {
  Shape key{problem.batch, problem.inputs, problem.outputs};
  for (const Axis& axis : problem.axes)
    key.insert(key.end(), {axis.input, axis.output, axis.taps, axis.pad, axis.kernel});

  const std::lock_guard<std::mutex> lock(mutex_);
  if (!recall(plans_, [&](const auto& entry) { return entry.first == key; })) {
    plans_.emplace_front(key, choose_plan(problem, constant_weight_, kernels_));
    if (plans_.size() > kRememberedPlans) plans_.pop_back();
  }
  return plans_.front().second;
}

std::shared_ptr<Convolver::Prepared> Convolver::prepared_for(const Problem& problem, const Plan& plan) {
  const TileShape tile = plan.tile;
  Shape key{problem.rank, tile.depth, tile.rows, tile.columns, plan.cached, plan.block_outputs};
  for (const Axis& axis : problem.axes) key.insert(key.end(), {axis.first_tap, axis.taps, axis.kernel});

  const std::lock_guard<std::mutex> lock(mutex_);
  if (!recall(prepared_, [&](const auto& entry) { return entry->key == key; })) {
    const auto fresh = std::make_shared<Prepared>();
    fresh->key = std::move(key);
    fresh->spectra_bytes = plan.cached ? plan.spectra_bytes : 0;
    prepared_.push_front(fresh);
    int64_t bytes = 0;
    size_t count = 0;
    prepared_.remove_if([&](const auto& entry) {
      bytes += entry->spectra_bytes;
      return ++count > kRememberedTiles || bytes > kSpectraCacheBytes;
    });
  }
  return prepared_.front();
}

void Convolver::run(const Problem& problem, const Plan& plan, Tensor x, Tensor w, Tensor y,
                    const ParallelFor& parallel_for) {
  const Crew crew(parallel_for, *pool_);
  if (plan.direct_block_rows) return correlate_directly(problem, plan, kernels_, crew, x, w, y);

  const std::shared_ptr<Prepared> prepared = prepared_for(problem, plan);
  std::unique_lock<std::mutex> lock(prepared->mutex);
  if (!prepared->tables) prepared->tables = std::make_unique<TileTables>(plan.tile, problem.rank == 1, kernels_);
  const Executor executor(problem, plan, *prepared->tables, kernels_, crew);
  const int64_t count = executor.block_count();

  if (plan.cached && !prepared->spectra.data()) {
    Buffer spectra(count * executor.block_floats());
    executor.transform_filters(w, {0, count, spectra.data()});
    prepared->spectra = std::move(spectra);
  }
  lock.unlock();
  if (plan.cached) return executor.correlate(x, {0, count, prepared->spectra.data()}, y);

  const int64_t per_slab = std::clamp<int64_t>(kSlabFloats / executor.block_floats(), 1, count);
  const ScratchPool::Loan slab(*pool_, per_slab * executor.block_floats());
  for (int64_t first = 0; first < count; first += per_slab) {
    const Blocks blocks{first, std::min(per_slab, count - first), slab.data()};
    executor.transform_filters(w, blocks);
    executor.correlate(x, blocks, y);
  }
}

}  // namespace blockwave
