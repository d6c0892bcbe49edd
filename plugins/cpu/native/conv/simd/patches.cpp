#include "conv/simd/patches.h"

#include "infra/simd.h"

namespace blockwave::BLOCKWAVE_ISA {
namespace {

// Writes `width` floats, of which those in `inside` come from `from`. The rest are zero.
template <class Element>
ALWAYS_INLINE void load_row(const Element* from, Range inside, int width, float* to) {
  const auto load_partial = [&](int c) {
    const MaskedLanes lanes(clamp(inside.begin - c, 0, kLanes), clamp(inside.end - c, 0, kLanes));
    store(to + c, lanes.load(from + c));
  };
  int c = 0;
  for (; c + kLanes <= inside.begin; c += kLanes) store(to + c, Vec{});
  for (; c < inside.begin; c += kLanes) load_partial(c);
  for (; c + kLanes <= inside.end; c += kLanes) store(to + c, load(from + c));
  for (; c < inside.end; c += kLanes) load_partial(c);
  for (; c < width; c += kLanes) store(to + c, Vec{});
}

// The outputs of `Rows` rows and `Vectors` vectors stay in registers while every tap passes. Each
// unaligned load of samples serves all the rows, for which `taps` has rows of zeros above and below.
template <int Rows, int Vectors, class Element>
ALWAYS_INLINE void correlate_block(const Patch& patch, const float* taps, const float* padded, int row, int column) {
  // Outside these rows and taps, the block would meet only padding.
  const Range rows{clamp(row, patch.inside_rows.begin, patch.inside_rows.end),
                   clamp(row + Rows + patch.row_taps - 1, patch.inside_rows.begin, patch.inside_rows.end)};
  const Range tap_columns{clamp(patch.inside_columns.begin - column - Vectors * kLanes + 1, 0, patch.column_taps),
                          clamp(patch.inside_columns.end - column, 0, patch.column_taps)};
  const int64_t stride = patch.padded_columns, taps_stride = patch.padded_taps;
  Vec sums[Rows][Vectors] = {};
  for (int i = rows.begin; i < rows.end; ++i) {
    const float *weights = taps + (i - row) * taps_stride, *samples = padded + i * stride + column;
    for (int j = tap_columns.begin; j < tap_columns.end; ++j) {
      UNROLL for (int v = 0; v < Vectors; ++v) {
        Vec sample = load(samples + v * kLanes + j);
        if constexpr (Rows > 1) keep_in_register(sample);
        UNROLL for (int r = 0; r < Rows; ++r) sums[r][v] += weights[j - r * taps_stride] * sample;
      }
    }
  }
  UNROLL for (int r = 0; r < Rows; ++r) {
    if (row + r >= patch.rows) break;
    Element* to = static_cast<Element*>(patch.output) + (row + r) * patch.output_stride + column;
    UNROLL for (int v = 0; v < Vectors; ++v) {
      const int left = patch.columns - column - v * kLanes;
      if (left >= kLanes) {
        store(to + v * kLanes, sums[r][v]);
      } else if (left > 0) {
        MaskedLanes(0, left).store(to + v * kLanes, sums[r][v]);
      }
    }
  }
}

template <int Rows, class Element>
void correlate_blocks(const Patch& patch, const float* taps, const float* padded) {
  constexpr int kVectors = kBlockVectors / Rows;
  for (int row = 0; row < patch.rows; row += Rows) {
    for (int column = 0; column < patch.columns; column += kVectors * kLanes) {
      correlate_block<Rows, kVectors, Element>(patch, taps, padded, row, column);
    }
  }
}

template <class Element>
void correlate_patch_of(const Patch& patch, float* scratch) {
  const int margin = (patch.block_rows - 1) * patch.padded_taps, taps_floats = patch.row_taps * patch.padded_taps;
  float *taps = scratch + margin, *padded = taps + taps_floats + margin;
  for (int i = 0; i < margin; i += kLanes) {
    store(scratch + i, Vec{});
    store(taps + taps_floats + i, Vec{});
  }
  for (int i = 0; i < patch.row_taps; ++i) {
    const Element* from = static_cast<const Element*>(patch.weight) + i * patch.weight_stride;
    load_row(from, {0, patch.column_taps}, patch.padded_taps, taps + i * patch.padded_taps);
  }
  for (int i = patch.inside_rows.begin; i < patch.inside_rows.end; ++i) {
    const Element* from = static_cast<const Element*>(patch.input) + (patch.origin + i * patch.input_stride);
    load_row(from, patch.inside_columns, patch.padded_columns, padded + i * patch.padded_columns);
  }
  switch (patch.block_rows) {
    case 1:
      return correlate_blocks<1, Element>(patch, taps, padded);
    case 2:
      return correlate_blocks<2, Element>(patch, taps, padded);
    case 4:
      return correlate_blocks<4, Element>(patch, taps, padded);
    default:
      return correlate_blocks<8, Element>(patch, taps, padded);
  }
}

}  // namespace

void correlate_patch(const Patch& patch, Worker& worker) {
  if (patch.is_float16) {
    correlate_patch_of<Half>(patch, worker.scratch);
  } else {
    correlate_patch_of<float>(patch, worker.scratch);
  }
}

}  // namespace blockwave::BLOCKWAVE_ISA
