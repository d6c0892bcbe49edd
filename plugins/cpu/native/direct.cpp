#include "direct.h"

namespace blockwave {
namespace {

// Past this a transform always wins, and a plain float32 sum would lose accuracy.
constexpr int64_t kMaxTaps = 1024;
constexpr int kPatchRows = 16, kPatchSamples = 4096;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
int round_up(int64_t a, int multiple) { return static_cast<int>(divide_up(a, multiple) * multiple); }

// The sizes of a patch with these outputs.
Patch sized_patch(const Problem& problem, int rows, int columns, int block_rows, int lanes) {
  Patch patch{};
  patch.rows = rows;
  patch.columns = columns;
  patch.block_rows = block_rows;
  patch.row_taps = static_cast<int>(problem.axes[1].taps);
  patch.column_taps = static_cast<int>(problem.axes[2].taps);
  patch.padded_taps = round_up(patch.column_taps, lanes);
  patch.padded_rows = round_up(rows, block_rows) + patch.row_taps - 1;
  patch.padded_columns = round_up(columns, kBlockVectors / block_rows * lanes) + round_up(patch.column_taps - 1, lanes);
  return patch;
}

int taps_floats(const Patch& patch) { return (patch.row_taps + 2 * (patch.block_rows - 1)) * patch.padded_taps; }

Range inside(const Axis& axis, int64_t first_output, int length) {
  const int64_t begin = std::clamp<int64_t>(axis.pad - first_output, 0, length);
  const int64_t end = std::clamp<int64_t>(axis.input + axis.pad - first_output, begin, length);
  return {static_cast<int>(begin), static_cast<int>(end)};
}

}  // namespace

std::optional<Plan> direct_plan(const Problem& problem, int lanes) {
  const auto& [deep, high, wide] = problem.axes;
  if (problem.inputs > 1 || problem.rank > 2 || high.taps * wide.taps > kMaxTaps) return std::nullopt;
  const int rows = static_cast<int>(std::min<int64_t>(high.output, std::max(kPatchRows, round_up(2 * high.taps, 8))));
  const int widest = round_up(kPatchSamples / std::min(rows, kPatchRows), kBlockVectors * lanes);
  const int columns = static_cast<int>(std::min<int64_t>(wide.output, widest));
  const double planes = 1.0 * problem.batch * problem.groups * problem.outputs;
  const double patches = planes * divide_up(high.output, rows) * divide_up(wide.output, columns);

  std::optional<Plan> best;
  for (const int block_rows : {2, 4, 1, 8}) {
    const int block_columns = kBlockVectors / block_rows * lanes;
    const Patch patch = sized_patch(problem, rows, columns, block_rows, lanes);
    const double blocks = planes * divide_up(high.output, block_rows) * divide_up(wide.output, block_columns);
    const double tap_rows = std::min(high.taps + block_rows - 1, high.input);
    const double copied = std::min<double>(patch.padded_rows, high.input) * patch.padded_columns + taps_floats(patch);
    Plan plan{{1, rows, columns}, true, false, 1, 1, 0, {}, {}, block_rows};
    plan.tile_work[kPatches] = patches;
    plan.tile_work[kPatchVectors] = patches * copied / lanes + blocks * kBlockVectors;
    plan.tile_work[kBlockRows] = blocks * tap_rows;
    plan.tile_work[kBlockTaps] = blocks * tap_rows * std::min(wide.taps, wide.input + block_columns - 1);
    plan.tile_work[kBlockLoads] = plan.tile_work[kBlockTaps] * (kBlockVectors / block_rows + block_rows);
    if (!best || plan.nanoseconds() < best->nanoseconds()) best = plan;
  }
  return best;
}

void correlate_directly(const Problem& problem, const Plan& plan, const Kernels& kernels, const Crew& crew, Tensor x,
                        Tensor w, Tensor y) {
  const Axis &high = problem.axes[1], &wide = problem.axes[2];
  const int rows = plan.tile.rows, columns = plan.tile.columns;
  const int64_t down = divide_up(high.output, rows), across = divide_up(wide.output, columns);
  const int64_t filters = problem.groups * problem.outputs, element = x.half ? 2 : 4;
  const Patch whole = sized_patch(problem, rows, columns, plan.direct_block_rows, kernels.lanes);
  const int64_t scratch = taps_floats(whole) + int64_t{whole.padded_rows} * whole.padded_columns;

  Job job{problem.batch * filters * down * across, plan.nanoseconds(), 1, scratch, {}};
  job.run = [&](Owner& owner, int64_t first, int64_t last) {
    for (int64_t unit = first; unit < last; ++unit) {
      const int64_t plane = unit / (down * across), top = unit / across % down * rows, left = unit % across * columns;
      const int height = static_cast<int>(std::min<int64_t>(rows, high.output - top));
      const int width = static_cast<int>(std::min<int64_t>(columns, wide.output - left));
      Patch patch = height == rows && width == columns
                        ? whole
                        : sized_patch(problem, height, width, whole.block_rows, kernels.lanes);
      patch.half = x.half;
      patch.input = x.data;
      patch.origin = (plane / problem.outputs * high.input + top - high.pad) * wide.input + left - wide.pad;
      patch.input_stride = wide.input;
      patch.inside_rows = inside(high, top, patch.padded_rows);
      patch.inside_columns = inside(wide, left, patch.padded_columns);
      const int64_t first_tap = (plane % filters * high.kernel + high.first_tap) * wide.kernel + wide.first_tap;
      patch.weight = static_cast<const char*>(w.data) + element * first_tap;
      patch.weight_stride = wide.kernel;
      patch.output = static_cast<char*>(y.data) + element * ((plane * high.output + top) * wide.output + left);
      patch.output_stride = wide.output;
      kernels.correlate_patch(patch, owner.worker());
    }
  };
  crew.run(job);
}

}  // namespace blockwave
