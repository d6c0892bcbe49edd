#include "conv/convolver.h"

#include "conv/direct.h"
#include "conv/planner.h"

namespace blockwave {
namespace {

constexpr size_t kCachedPlans = 256;
constexpr size_t kCachedTiles = 8;
// Spectra that are not cached are made a slab at a time, of a size that fits the last-level cache.
constexpr int64_t kSlabFloats = (4 << 20) / sizeof(float);

// Moves the first match to the front of the list. False if there is none.
template <class List, class Matches>
bool move_to_front(List& list, Matches matches) {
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
  if (!move_to_front(plans_, [&](const auto& entry) { return entry.first == key; })) {
    plans_.emplace_front(key, choose_plan(problem, constant_weight_, kernels_));
    if (plans_.size() > kCachedPlans) plans_.pop_back();
  }
  return plans_.front().second;
}

// Drops the least recently used tiles, which are those beyond either limit.
void Convolver::evict_tiles() {
  int64_t bytes = 0;
  size_t count = 0;
  for (auto tile = cached_tiles_.begin(); tile != cached_tiles_.end(); ++tile) {
    bytes += (*tile)->spectra_bytes;
    ++count;
    if (count > kCachedTiles || bytes > kSpectraCacheBytes) {
      cached_tiles_.erase(tile, cached_tiles_.end());
      return;
    }
  }
}

std::shared_ptr<Convolver::CachedTile> Convolver::cached_tile_for(const Problem& problem, const Plan& plan) {
  const TileShape tile = plan.tile;
  Shape key{problem.rank, tile.depth, tile.rows, tile.columns, plan.cached, plan.block_outputs};
  for (const Axis& axis : problem.axes) key.insert(key.end(), {axis.first_tap, axis.taps, axis.kernel});

  const std::lock_guard<std::mutex> lock(mutex_);
  if (!move_to_front(cached_tiles_, [&](const auto& entry) { return entry->key == key; })) {
    const auto fresh = std::make_shared<CachedTile>();
    fresh->key = std::move(key);
    fresh->spectra_bytes = plan.cached ? plan.spectra_bytes : 0;
    cached_tiles_.push_front(fresh);
    evict_tiles();
  }
  return cached_tiles_.front();
}

void Convolver::run(const Problem& problem, const Plan& plan, Tensor x, Tensor w, Tensor y,
                    const ParallelFor& parallel_for) {
  const Scheduler scheduler(parallel_for, *pool_);
  if (plan.direct_block_rows) return correlate_directly(problem, plan, kernels_, scheduler, x, w, y);

  const std::shared_ptr<CachedTile> cached_tile = cached_tile_for(problem, plan);
  std::unique_lock<std::mutex> lock(cached_tile->mutex);
  if (!cached_tile->tables)
    cached_tile->tables = std::make_unique<TileTables>(plan.tile, problem.rank == 1, kernels_.fft);
  const Executor executor(problem, plan, *cached_tile->tables, kernels_, scheduler);
  const int64_t count = executor.block_count();

  if (plan.cached && !cached_tile->spectra.data()) {
    Buffer spectra(count * executor.block_floats());
    executor.transform_filters(w, {0, count, spectra.data()});
    cached_tile->spectra = std::move(spectra);
  }
  lock.unlock();
  if (plan.cached) return executor.correlate(x, {0, count, cached_tile->spectra.data()}, y);

  const int64_t per_slab = std::clamp<int64_t>(kSlabFloats / executor.block_floats(), 1, count);
  const ScratchPool::Lease slab(*pool_, per_slab * executor.block_floats());
  for (int64_t first = 0; first < count; first += per_slab) {
    const SpectraBlocks blocks{first, std::min(per_slab, count - first), slab.data()};
    executor.transform_filters(w, blocks);
    executor.correlate(x, blocks, y);
  }
}

}  // namespace blockwave
