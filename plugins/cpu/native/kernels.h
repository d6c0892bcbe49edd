// The boundary between the scheduler and the SIMD code.
//
// kernels.cpp is compiled once for each instruction set. Only plain data crosses this header: an
// inline function shared by those builds could be linked in its AVX-512 form and run on any CPU.
//
// A real tile of 2R x C samples is held as R x C complex numbers, row r + R being the imaginary
// part of row r. That maps polynomials modulo z^2R + 1 onto polynomials modulo z^R - i, so a
// complex transform with shifted roots convolves real data with no redundant bins and no
// unpacking step. Products wrap around with a change of sign, which overlap-save discards anyway.
//
// The unit of storage is a cell: `lanes` real parts, then `lanes` imaginary parts. A tile is cut
// into strips of `lanes` columns for the vertical transform, and transposed in bands of `lanes`
// rows for the horizontal one, so that no butterfly needs a shuffle.
#pragma once

#include <cstdint>

namespace blockwave {

// Strips that are loaded or stored together.
constexpr int kBundleStrips = 4;

struct Range {
  int begin, end;
};

// One pass over `blocks` blocks of `radix * span` cells. Each block has radix - 1 complex
// twiddles; `twiddles` is null where they are all one.
struct Stage {
  int radix, blocks, span;
  const float* twiddles;
};

// Natural order in, digit-reversed order out; the inverse undoes that, so nothing is reordered.
struct Transform {
  int length, stage_count;
  const Stage* stages;
};

struct Plane {
  Transform vertical, horizontal;
  int strips, bands;
  int strip_cells;     // distance between the strips of a tile
  const float* twist;  // a cell for each bin, when the rows are pieces of one long signal
};

// The part of a tile that lies inside a tensor: rectangles that follow each other downwards.
struct Window {
  struct Rectangle {
    Range rows, columns;
  };
  void* tensor;
  int64_t origin;  // the element under the tile's corner, which may lie outside the tensor
  int64_t row_stride;
  bool half;
  int rectangle_count;
  Rectangle rectangles[3];
  Range strips;  // those that the rectangles touch
};

// Memory that will be needed soon. The transforms fetch it a line at a time as they compute,
// because a tile takes about as long to come from main memory as to transform.
struct Lookahead {
  struct Region {
    uintptr_t start;
    int64_t row_bytes, row_stride, rows;
  };
  Region regions[3];
  int region;  // the one being fetched
  uintptr_t next, row_end;
};

// What a thread brings to its tasks.
struct Worker {
  float* scratch;
  Lookahead ahead;
};

// Transformed planes, indexed [channel][tile][slot].
struct Stack {
  float* planes;
  int64_t plane_cells;
  int tiles, slots;
};

// Filter spectra are indexed [bin][depth][output][input].
struct Mix {
  Stack stack;  // holds the inputs, and receives the outputs in their place
  Transform depth;
  int inputs, outputs;
  const Range* input_slots;   // for each tile: the slots that are not padding
  const Range* output_slots;  // for each tile: the slots that are kept
  const float* spectra;
};

// Accumulators of a direct correlation: enough to hide the latency of a multiply-add.
constexpr int kBlockVectors = 8;

// A rectangle of one plane's outputs, and the zero-padded copy of the input that it is made from.
struct Patch {
  const void* input;
  const void* weight;
  void* output;
  bool half;
  int64_t origin;  // the input element under the copy's corner, which may lie outside the tensor
  int64_t input_stride, weight_stride, output_stride;
  int rows, columns, row_taps, column_taps;
  int block_rows;
  int padded_rows, padded_columns, padded_taps;
  Range inside_rows, inside_columns;  // the part of the copy that is not padding
};

struct Kernels {
  const char* name;
  int lanes, registers;

  void (*forward_strips)(const Plane&, const Window&, float scale, Range strips, float* tile, Worker&);
  void (*inverse_strips)(const Plane&, float* tile, Range strips, const Window&, Worker&);

  // `filled` and `wanted` are strips. The scratch holds one band.
  void (*forward_bands)(const Plane&, const float* tile, Range filled, Range bands, float* bins, Worker&);
  void (*inverse_bands)(const Plane&, const float* bins, Range bands, float* tile, Range wanted, Worker&);
  void (*correlate_bands)(const Plane&, float* tile, Range filled, Range wanted, Range bands, const float* spectrum,
                          Worker&);

  // Finishes the spectra of one output's filters, whose planes are on `stack`.
  void (*filter_bins)(const Stack&, const Transform& depth, int inputs, int outputs, Range bins, float* spectra,
                      Worker&);
  // The scratch holds depth * (1 + tiles * (inputs + outputs)) cells.
  void (*mix_bins)(const Mix&, Range bins, Worker&);

  // The scratch holds the padded taps, then the padded copy.
  void (*correlate_patch)(const Patch&, Worker&);
};

extern const Kernels baseline_kernels, avx2_kernels, avx512_kernels;

}  // namespace blockwave
