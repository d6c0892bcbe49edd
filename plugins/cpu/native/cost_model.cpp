#include "cost_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace blockwave {
namespace {

// Nanoseconds for each kind of work. `python -m benchmarks.fit_costs` fitted them, by non-negative
// least squares on relative error over random shapes and tiles, with AVX2 on one Zen 3 core.
constexpr double kNanoseconds[kWorkKinds] = {
    0.342, 0.168, 126,  1.89, 0,    1.67, 0,    6.66, 2.27, 0.961, 2.41, 12, 1.94, 0,   7.52,
    0,     0,     4.87, 1.26, 4.13, 3.06, 1.42, 9.63, 6.75, 50,    1,    1,  0.5,  0.2,
};

constexpr double kL1 = 32 << 10, kL2 = 512 << 10, kL3 = 12 << 20;
constexpr double kStackBytes = 8 << 20;
constexpr double kUncachedBlockBytes = 32 << 20;

// The share of accesses that miss a cache, which starts to tell at half its size.
double past(double cache, double bytes) { return std::max(0.0, 1 - cache / 2 / bytes); }

// Stacking more tiles reads the spectra less often, but pushes the stack out of the cache.
void choose_blocks(const Problem& problem, double tiles, double filter_bytes, Plan& plan) {
  const double fitting =
      plan.cached ? problem.outputs : std::floor(kUncachedBlockBytes / (problem.inputs * filter_bytes));
  const double blocks = std::ceil(problem.outputs / std::max(fitting, 1.0));
  plan.block_outputs = static_cast<int>(std::ceil(problem.outputs / blocks));
  const auto [fewer, more] = std::minmax<double>({1.0 * problem.inputs, 1.0 * plan.block_outputs});
  const double worthwhile = more == 1 ? 1 : std::min<double>(2 * fewer + 2, kMaxStackedTiles);
  const double most = std::clamp(std::floor(kStackBytes / (more * filter_bytes)), 1.0, worthwhile);
  plan.stacked_tiles = static_cast<int>(std::ceil(tiles / std::ceil(tiles / most)));
}

}  // namespace

double Workload::nanoseconds() const { return std::inner_product(begin(), end(), kNanoseconds, 0.0); }

std::array<int64_t, 3> tile_extents(TileShape tile, int rank) {
  if (rank == 1) return {1, 1, int64_t{2} * tile.rows * tile.columns};
  return {tile.depth, int64_t{2} * tile.rows, tile.columns};
}

Plan cost_plan(const Problem& problem, bool constant_weight, int lanes, Line depth, Line rows, Line columns,
               bool fused) {
  Plan plan{{depth.length, rows.length, columns.length}, fused, false, 1, 1, 0, {}, {}};
  const auto& [deep, high, wide] = problem.axes;
  const std::array<int64_t, 3> extents = tile_extents(plan.tile, problem.rank);
  const double across = wide.tile_count(extents[2]), layers = deep.tile_count(extents[0]);
  const double tiles = problem.batch * layers * high.tile_count(extents[1]) * across;

  const double cell_bytes = 8.0 * lanes, bands = (rows.length + lanes - 1) / lanes;
  const double bins = bands * columns.length, plane_bytes = bins * cell_bytes;
  const double cells = bins * depth.length, filter_bytes = cells * cell_bytes;
  const double groups = problem.groups, filters = groups * problem.inputs * problem.outputs;
  plan.spectra_bytes = filters * filter_bytes;
  plan.cached = constant_weight && plan.spectra_bytes <= kSpectraCacheBytes;
  const double spectra_bytes =
      plan.cached ? plan.spectra_bytes
                  : std::max(kL3 / 3, std::min(plan.spectra_bytes, fused ? filter_bytes : kUncachedBlockBytes));
  const double tensor_bytes =
      4 * groups * problem.batch * (problem.inputs + problem.outputs) * deep.output * high.output * wide.output;

  const auto add_lines = [&](Workload& work, double count, Line line) {
    work[kLines] += count;
    work[kButterflyCycles] += count * line.length * line.cycles;
    work[kButterflyCyclesPastL1] += count * line.length * line.cycles * past(kL1, line.length * cell_bytes);
  };
  // Planes in one direction, of which `height` rows and `width` columns meet the tensor.
  const auto add_planes = [&](Workload& work, double count, double height, double width) {
    const double strips = std::ceil(std::min<double>(width, columns.length) / lanes);
    const double moved = count * strips * rows.length, transposed = count * strips * bands * lanes;
    add_lines(work, count * strips, rows);
    add_lines(work, count * bands, columns);
    work[kPlanes] += count;
    work[kMoved] += moved;
    work[kMovedPastL1] += moved * past(kL1, kBundleStrips * rows.length * cell_bytes);
    work[kMovedPastL3] += count * height * width / (2 * lanes) * past(kL3, tensor_bytes);
    work[kRowPieces] += problem.rank > 1 && across > 1 ? count * height * past(kL3, tensor_bytes) : 0;
    work[kTransposed] += transposed;
    work[kTransposedPastL1] += transposed * past(kL1, plane_bytes);
    work[kTransposedPastL2] += transposed * past(kL2, 2 * plane_bytes);
    work[kTransposedPastL3] += transposed * past(kL3, 4 * plane_bytes);
    work[kTwisted] += problem.rank == 1 ? transposed : 0;
  };
  const auto add_stack = [&](Workload& work, double signals, double bytes) {
    if (depth.length > 1) add_lines(work, signals * bins, depth);
    work[kStacked] += signals * cells;
    work[kStackedPastL2] += signals * cells * past(kL2, bytes);
    work[kStackedPastL3] += signals * cells * past(kL3, bytes);
  };

  if (!fused) choose_blocks(problem, tiles, filter_bytes, plan);
  const double blocks = std::ceil(1.0 * problem.outputs / plan.block_outputs);
  const double forward = groups * tiles * blocks * problem.inputs, inverse = groups * tiles * problem.outputs;
  Workload& work = plan.tile_work;
  add_planes(work, forward * std::min(extents[0], deep.input), std::min(extents[1], high.input),
             std::min(extents[2], wide.input + wide.pad % lanes));
  add_planes(work, inverse * deep.output / layers, high.step(extents[1]), wide.step(extents[2]));
  add_planes(plan.filter_work, filters * deep.taps, high.taps, wide.taps);
  plan.filter_work[kSpectrumPastL2] += filters * cells;

  if (fused || filters == groups) {
    work[kSpectrumPastL2] += filters * cells * (past(kL2, spectra_bytes) + (tiles - 1) * past(kL2, 2 * filter_bytes));
    work[kSpectrumPastL3] +=
        filters * cells * (past(kL3, spectra_bytes + tensor_bytes) + (tiles - 1) * past(kL3, 3 * filter_bytes));
  } else {
    const double reads = filters * cells * std::ceil(tiles / plan.stacked_tiles);
    work[kProducts] += filters * cells * tiles;
    work[kSums] += inverse * cells;
    work[kFiltersRead] += reads;
    work[kFiltersReadPastL3] += reads * past(kL3, spectra_bytes);
  }
  if (!fused) {
    add_stack(work, forward + inverse,
              plan.stacked_tiles * std::max<double>(problem.inputs, plan.block_outputs) * filter_bytes);
    add_stack(plan.filter_work, filters, problem.inputs * deep.taps * plane_bytes);
    plan.filter_work[kFiltersWritten] += filters * cells;
    plan.filter_work[kFiltersWrittenPastL3] += filters * cells * past(kL3, spectra_bytes);
  }
  return plan;
}

}  // namespace blockwave
