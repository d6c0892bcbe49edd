#include "planner.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <stdexcept>

#include "direct.h"

namespace blockwave {
namespace {

constexpr int kMaxLine = 1 << 24;
constexpr double kMaxTilePoints = 1 << 29;
// A tile is larger than this only if the kernel needs it, so scratch does not grow with the input.
constexpr double kUsualTilePoints = 1 << 21;

const std::vector<int>& smooth_lengths() {
  static const std::vector<int> lengths = [] {
    std::vector<int> found;
    for (const int64_t seven : {1, 7}) {
      for (int64_t five = seven; five <= 125 * seven; five *= 5) {
        for (int64_t three = five; three <= 243 * five; three *= 3) {
          for (int64_t n = three; n <= kMaxLine; n *= 2) found.push_back(static_cast<int>(n));
        }
      }
    }
    std::sort(found.begin(), found.end());
    return found;
  }();
  return lengths;
}

double round_up(double value, double multiple) { return std::ceil(value / multiple) * multiple; }

// Lengths for one axis of a 2-D or 3-D tile, less those that a shorter one clearly beats.
// A point covers `samples` samples, and lengths are padded to a multiple of `lanes`.
std::vector<Line> axis_lines(const Axis& axis, int samples, int lanes, int registers) {
  std::vector<Line> lines;
  double least = HUGE_VAL;
  for (const int length : smooth_lengths()) {
    const int64_t extent = int64_t{length} * samples;
    if (extent < axis.taps) continue;
    if (extent > std::min(axis.whole_length() * 5 / 4 + lanes * samples, 8 * axis.taps + 1024)) break;
    const double cycles = factor(length, registers).cycles;
    const double work = axis.tile_count(extent) * round_up(length, lanes) * (cycles + 24);
    if (work < 1.05 * least) lines.push_back({length, cycles});
    least = std::min(least, work);
  }
  return lines;
}

}  // namespace

void for_each_plan(const Problem& problem, bool constant_weight, const Kernels& kernels,
                   const std::function<void(const Plan&)>& visit) {
  const auto& [deep, high, wide] = problem.axes;
  const int lanes = kernels.lanes, registers = kernels.registers;
  const double kernel_points = 0.5 * deep.taps * high.taps * wide.taps;
  const double most_points = std::clamp((2 << problem.rank) * kernel_points, kUsualTilePoints, kMaxTilePoints);
  const bool can_fuse = problem.inputs == 1 && problem.rank < 3;

  const auto consider = [&](Line depth, Line rows, Line columns) {
    if (1.0 * depth.length * rows.length * columns.length > most_points) return;
    if (can_fuse) visit(cost_plan(problem, constant_weight, lanes, depth, rows, columns, true));
    if (!can_fuse || problem.outputs > 1)
      visit(cost_plan(problem, constant_weight, lanes, depth, rows, columns, false));
  };

  if (const std::optional<Plan> direct = direct_plan(problem, lanes)) visit(*direct);
  if (problem.rank > 1) {
    const std::vector<Line> all_rows = axis_lines(high, 2, lanes, registers);
    const std::vector<Line> all_columns = axis_lines(wide, 1, lanes, registers);
    for (const Line depth : axis_lines(deep, 1, 1, registers)) {
      for (const Line rows : all_rows) {
        for (const Line columns : all_columns) consider(depth, rows, columns);
      }
    }
    return;
  }
  // One axis folds into a tile that is roughly square, and made of whole strips and bands.
  const int64_t longest = std::min(wide.whole_length() * 5 / 4, 32 * wide.taps + 4096) + 2 * lanes * lanes;
  for (const int columns : smooth_lengths()) {
    if (columns % lanes) continue;
    for (const int rows : smooth_lengths()) {
      const int64_t extent = int64_t{2} * rows * columns;
      if (extent > longest || rows > 4 * columns) break;
      if (extent < wide.taps || columns > 32 * rows || (rows > lanes && rows % lanes)) continue;
      consider({1, 0}, {rows, factor(rows, registers).cycles}, {columns, factor(columns, registers).cycles});
    }
  }
}

Plan choose_plan(const Problem& problem, bool constant_weight, const Kernels& kernels) {
  std::optional<Plan> best;
  double least = HUGE_VAL;
  for_each_plan(problem, constant_weight, kernels, [&](const Plan& plan) {
    const double nanoseconds = plan.nanoseconds();
    if (nanoseconds >= least) return;
    least = nanoseconds;
    best = plan;
  });
  if (!best) throw std::invalid_argument("the kernel is too large: a tile holds at most 2^30 samples");
  return *best;
}

}  // namespace blockwave
