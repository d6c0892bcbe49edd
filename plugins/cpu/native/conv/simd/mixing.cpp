#include "conv/simd/mixing.h"

#include "fft/simd/lines.h"

namespace blockwave::BLOCKWAVE_ISA {
namespace {

// Prefetch distances. Each plane is a stream of its own, and the hardware cannot follow a hundred.
constexpr int kBinsAhead = 2;
constexpr int kSpectrumCellsAhead = 32;
// Partial sums of this many channels keep the rounding error of thousands of channels near that of a few hundred.
constexpr int kChannelsPerSum = 256;
constexpr int kTilesPerPass = 6;

ALWAYS_INLINE void copy(Cell& to, const Cell& from) {
  to.re = from.re;
  to.im = from.im;
}

ALWAYS_INLINE Cell* bin_of(const PlaneStack& stack, int64_t signal, int bin) {
  return cells(stack.planes) + signal * stack.slots * stack.plane_cells + bin;
}

ALWAYS_INLINE void gather_slots(const Cell* bin, int64_t stride, Range slots, int depth, Cell* line) {
  for (int d = 0; d < slots.begin; ++d) line[d].re = line[d].im = Vec{};
  for (int d = slots.begin; d < slots.end; ++d) {
    __builtin_prefetch(bin + d * stride + kBinsAhead);
    copy(line[d], bin[d * stride]);
  }
  for (int d = slots.end; d < depth; ++d) line[d].re = line[d].im = Vec{};
}

ALWAYS_INLINE void scatter_slots(const Cell* line, Range slots, int64_t stride, Cell* bin) {
  for (int d = slots.begin; d < slots.end; ++d) copy(bin[d * stride], line[d]);
}

// Transforms one bin of one signal along the depth, into to[0], to[to_stride], ...
ALWAYS_INLINE void forward_depth(const Transform& depth, const Cell* bin, int64_t stride, Range slots, Cell* line,
                                 Cell* to, int64_t to_stride, PrefetchQueue& prefetch) {
  if (depth.length == 1) return gather_slots(bin, stride, slots, 1, to);
  gather_slots(bin, stride, slots, depth.length, line);
  forward_line(depth, line, line, prefetch);
  scatter_slots(line, {0, depth.length}, to_stride, to);
}

ALWAYS_INLINE void inverse_depth(const Transform& depth, const Cell* from, int64_t from_stride, Cell* line, Range slots,
                                 int64_t stride, Cell* bin, PrefetchQueue& prefetch) {
  if (depth.length == 1) {
    __builtin_prefetch(bin + kBinsAhead, 1);
    return copy(*bin, *from);
  }
  for (int d = 0; d < depth.length; ++d) copy(line[d], from[d * from_stride]);
  inverse_line(depth, line, line, prefetch);
  scatter_slots(line, slots, stride, bin);
}

// y[output][tile] = sum over input of x[input][tile] * conj(w[output][input]), for `Tiles` tiles.
template <int Tiles>
void multiply(const Cell* x, const Cell* w, Cell* y, int inputs, int outputs, int64_t tiles) {
  for (int m = 0; m < outputs; ++m, y += tiles) {
    for (int first = 0; first < inputs; first += kChannelsPerSum) {
      Vec re[Tiles] = {}, im[Tiles] = {};
      const Cell* row = x + first * tiles;
      for (const Cell* end = w + clamp(inputs - first, 0, kChannelsPerSum); w < end; ++w, row += tiles) {
        __builtin_prefetch(w + kSpectrumCellsAhead);
        const Vec w_re = w->re, w_im = w->im;
        UNROLL for (int t = 0; t < Tiles; ++t) {
          Vec x_re = row[t].re, x_im = row[t].im;
          keep_in_register(x_re);
          keep_in_register(x_im);
          re[t] += x_re * w_re;
          im[t] += x_im * w_re;
          re[t] += x_im * w_im;
          im[t] -= x_re * w_im;
        }
      }
      UNROLL for (int t = 0; t < Tiles; ++t) {
        y[t].re = first ? y[t].re + re[t] : re[t];
        y[t].im = first ? y[t].im + im[t] : im[t];
      }
    }
  }
}

void multiply_tiles(const Cell* x, const Cell* w, Cell* y, int inputs, int outputs, int tiles) {
  static constexpr decltype(&multiply<1>) kByTiles[kTilesPerPass] = {multiply<1>, multiply<2>, multiply<3>,
                                                                     multiply<4>, multiply<5>, multiply<6>};
  // The passes are of nearly equal size: seven tiles go as three and four, not six and one.
  int done = 0;
  for (int passes = (tiles + kTilesPerPass - 1) / kTilesPerPass; passes > 0; --passes) {
    const int count = (tiles - done) / passes;
    kByTiles[count - 1](x + done, w, y + done, inputs, outputs, tiles);
    done += count;
  }
}

// With one channel in and out there is no sum, so the product fuses with the transforms.
void correlate_bins(const ChannelMix& mix, Range bins, Cell* line, PrefetchQueue& prefetch) {
  const PlaneStack& stack = mix.stack;
  for (int bin = bins.begin; bin < bins.end; ++bin) {
    for (int t = 0; t < stack.tiles; ++t) {
      gather_slots(bin_of(stack, t, bin), stack.plane_cells, mix.input_slots[t], mix.depth.length, line);
      const Cell* spectrum = cells(mix.spectra) + int64_t{bin} * mix.depth.length;
      const int64_t line_bytes = mix.depth.length * sizeof(Cell);
      const PrefetchQueue::Region next_spectrum{reinterpret_cast<uintptr_t>(spectrum) + line_bytes, line_bytes, 0, 1};
      prefetch = {{next_spectrum}, 0, 0, 0};
      correlate_line(mix.depth, line, spectrum, prefetch);
      scatter_slots(line, mix.output_slots[t], stack.plane_cells, bin_of(stack, t, bin));
    }
  }
}

}  // namespace

void filter_bins(const PlaneStack& stack, const Transform& depth, int inputs, int outputs, Range bins, float* spectra,
                 Worker& worker) {
  const int64_t filters = int64_t{inputs} * outputs;
  for (int bin = bins.begin; bin < bins.end; ++bin) {
    for (int c = 0; c < inputs; ++c) {
      forward_depth(depth, bin_of(stack, c, bin), stack.plane_cells, {0, stack.slots}, cells(worker.scratch),
                    cells(spectra) + bin * filters * depth.length + c, filters, worker.prefetch);
    }
  }
}

void mix_bins(const ChannelMix& mix, Range bins, Worker& worker) {
  Cell* line = cells(worker.scratch);
  if (mix.inputs == 1 && mix.outputs == 1) return correlate_bins(mix, bins, line, worker.prefetch);

  const PlaneStack stack = mix.stack;
  const Transform depth = mix.depth;
  const int64_t x_size = int64_t{mix.inputs} * stack.tiles, y_size = int64_t{mix.outputs} * stack.tiles;
  const int64_t filters = int64_t{mix.inputs} * mix.outputs;
  Cell* x = line + depth.length;
  Cell* y = x + depth.length * x_size;
  for (int bin = bins.begin; bin < bins.end; ++bin) {
    for (int64_t signal = 0; signal < x_size;) {
      for (int t = 0; t < stack.tiles; ++t, ++signal) {
        forward_depth(depth, bin_of(stack, signal, bin), stack.plane_cells, mix.input_slots[t], line, x + signal,
                      x_size, worker.prefetch);
      }
    }
    for (int64_t d = 0; d < depth.length; ++d) {
      const Cell* w = cells(mix.spectra) + (int64_t{bin} * depth.length + d) * filters;
      multiply_tiles(x + d * x_size, w, y + d * y_size, mix.inputs, mix.outputs, stack.tiles);
    }
    for (int64_t signal = 0; signal < y_size;) {
      for (int t = 0; t < stack.tiles; ++t, ++signal) {
        inverse_depth(depth, y + signal, y_size, line, mix.output_slots[t], stack.plane_cells,
                      bin_of(stack, signal, bin), worker.prefetch);
      }
    }
  }
}

}  // namespace blockwave::BLOCKWAVE_ISA
