// Two-dimensional transforms: strips between a tensor and a tile, bands between a tile and bins.
#include "fft/simd/lines.h"

namespace blockwave::BLOCKWAVE_ISA {
namespace {

// Neighbouring strips, which go to and from the tensor together so that each of its cache lines is
// visited once.
struct Bundle {
  Range strips;
  Cell* first;
  int64_t strip_cells;
  int height;

  Cell* strip(int index) const { return first + (index - strips.begin) * strip_cells; }
};

// Calls visit(vector, row, column) for real rows of `Count` strips, the first of which is `index`.
template <int Count, class Visit>
ALWAYS_INLINE void for_rows(const Bundle& bundle, int index, Range rows, Visit visit) {
  Cell* const strip = bundle.strip(index);
  const int64_t height = bundle.height, distance = bundle.strip_cells, column = index * kLanes;
  const int middle = clamp(bundle.height, rows.begin, rows.end);
  for (int64_t row = rows.begin; row < middle; ++row) {
    UNROLL for (int s = 0; s < Count; ++s) visit(strip[s * distance + row].re, row, column + s * kLanes);
  }
  for (int64_t row = middle; row < rows.end; ++row) {
    UNROLL for (int s = 0; s < Count; ++s) visit(strip[s * distance + row - height].im, row, column + s * kLanes);
  }
}

// Calls move(lanes, vector, element) for each vector of the bundle that meets the tensor.
template <class Element, class Move>
ALWAYS_INLINE void for_vectors(const Window& window, const Bundle& bundle, Move move) {
  Element* const tensor = static_cast<Element*>(window.tensor);
  const int64_t origin = window.origin, stride = window.row_stride;
  const auto mover = [=](auto lanes) {
    return [=](Vec& v, int64_t row, int64_t column) { move(lanes, v, tensor + (origin + column + row * stride)); };
  };
  for (int i = 0; i < window.rectangle_count; ++i) {
    const auto [rows, columns] = window.rectangles[i];
    const int end = clamp(columns.end, 0, bundle.strips.end * kLanes);
    for (int s = bundle.strips.begin; s * kLanes < end;) {
      const int skipped = columns.begin - s * kLanes, width = end - s * kLanes;
      if (skipped > 0 || width < kLanes) {
        if (skipped < kLanes)
          for_rows<1>(bundle, s, rows, mover(MaskedLanes(clamp(skipped, 0, kLanes), clamp(width, 0, kLanes))));
        s += 1;
      } else if (width >= 4 * kLanes) {
        for_rows<4>(bundle, s, rows, mover(AllLanes{}));
        s += 4;
      } else if (width >= 2 * kLanes) {
        for_rows<2>(bundle, s, rows, mover(AllLanes{}));
        s += 2;
      } else {
        for_rows<1>(bundle, s, rows, mover(AllLanes{}));
        s += 1;
      }
    }
  }
}

// Copies the window into the bundle, and fills the rest of it with zeros.
template <class Element>
void load_bundle(const Window& window, float scale, const Bundle& bundle) {
  const auto clear = [&](int strip, Range rows) {
    for_rows<1>(bundle, strip, rows, [](Vec& v, int64_t, int64_t) { v = Vec{}; });
  };
  for (int s = bundle.strips.begin; s < bundle.strips.end; ++s) {
    int done = 0;
    for (int i = 0; i < window.rectangle_count; ++i) {
      const auto [rows, columns] = window.rectangles[i];
      if (columns.end <= s * kLanes || columns.begin >= (s + 1) * kLanes) continue;
      clear(s, {done, rows.begin});
      done = rows.end;
    }
    clear(s, {done, 2 * bundle.height});
  }
  for_vectors<Element>(window, bundle, [=](auto lanes, Vec& v, const Element* from) { v = lanes.load(from) * scale; });
}

template <class Element>
void store_bundle(const Window& window, const Bundle& bundle) {
  for_vectors<Element>(window, bundle, [](auto lanes, Vec& v, Element* to) { lanes.store(to, v); });
}

ALWAYS_INLINE Bundle bundle_at(const Plane& plane, int first, int end, Worker& worker) {
  return {{first, clamp(first + kBundleStrips, first, end)},
          cells(worker.scratch),
          plane.strip_cells,
          plane.vertical.length};
}

void forward_strips(const Plane& plane, const Window& window, float scale, Range strips, float* tile, Worker& worker) {
  for (int s = strips.begin; s < strips.end;) {
    const Bundle bundle = bundle_at(plane, s, strips.end, worker);
    if (window.is_float16) {
      load_bundle<Half>(window, scale, bundle);
    } else {
      load_bundle<float>(window, scale, bundle);
    }
    for (; s < bundle.strips.end; ++s) {
      Cell* strip = cells(tile) + int64_t{s} * plane.strip_cells;
      forward_line(plane.vertical, bundle.strip(s), strip, worker.prefetch);
      // The last band's spare lanes are never stored, but stale subnormals there would be slow.
      for (int row = bundle.height; row < plane.bands * kLanes; ++row) strip[row].re = strip[row].im = Vec{};
    }
  }
}

void inverse_strips(const Plane& plane, float* tile, Range strips, const Window& window, Worker& worker) {
  for (int s = strips.begin; s < strips.end;) {
    const Bundle bundle = bundle_at(plane, s, strips.end, worker);
    for (; s < bundle.strips.end; ++s) {
      inverse_line(plane.vertical, cells(tile) + int64_t{s} * plane.strip_cells, bundle.strip(s), worker.prefetch);
    }
    if (window.is_float16) {
      store_bundle<Half>(window, bundle);
    } else {
      store_bundle<float>(window, bundle);
    }
  }
}

template <Vec Cell::* Part>
ALWAYS_INLINE void transpose_part(const Cell* from, Cell* to) {
  Vec v[kLanes];
  load_transposed<Part>(from, v);
  UNROLL for (int i = 0; i < kLanes; ++i) to[i].*Part = v[i];
}

ALWAYS_INLINE const Cell* band_twist(const Plane& plane, int band) {
  return plane.twist ? cells(plane.twist) + int64_t{band} * plane.horizontal.length : nullptr;
}

// Transposes a band of the tile into a line. Strips outside `filled` count as zeros.
void gather_band(const Plane& plane, const float* tile, Range filled, int band, Cell* line) {
  const Cell* twist = band_twist(plane, band);
  for (int64_t s = 0; s < plane.strips; ++s) {
    Cell* to = line + s * kLanes;
    if (s < filled.begin || s >= filled.end) {
      UNROLL for (int i = 0; i < kLanes; ++i) to[i].re = to[i].im = Vec{};
      continue;
    }
    const Cell* from = cells(tile) + s * plane.strip_cells + band * kLanes;
    transpose_part<&Cell::re>(from, to);
    if (!twist) {
      transpose_part<&Cell::im>(from, to);
      continue;
    }
    Vec im[kLanes];
    load_transposed<&Cell::im>(from, im);
    UNROLL for (int i = 0; i < kLanes; ++i) {
      const Cell& factor = twist[s * kLanes + i];
      const Cell twisted = times(Cell{to[i].re, im[i]}, factor.re, factor.im);
      to[i].re = twisted.re;
      to[i].im = twisted.im;
    }
  }
}

// Transposes a line back into the `wanted` strips of a band.
void scatter_band(const Plane& plane, Cell* line, int band, Range wanted, float* tile) {
  const Cell* twist = band_twist(plane, band);
  for (int64_t s = wanted.begin; s < wanted.end; ++s) {
    Cell* from = line + s * kLanes;
    Cell* to = cells(tile) + s * plane.strip_cells + band * kLanes;
    if (twist) {
      Vec im[kLanes];
      UNROLL for (int i = 0; i < kLanes; ++i) {
        const Cell& factor = twist[s * kLanes + i];
        const Cell untwisted = times_conjugate(Cell{from[i].re, from[i].im}, factor.re, factor.im);
        from[i].re = untwisted.re;
        im[i] = untwisted.im;
      }
      transpose(im);
      UNROLL for (int i = 0; i < kLanes; ++i) to[i].im = im[i];
    } else {
      transpose_part<&Cell::im>(from, to);
    }
    transpose_part<&Cell::re>(from, to);
  }
}

void forward_bands(const Plane& plane, const float* tile, Range filled, Range bands, float* bins, Worker& worker) {
  Cell* line = cells(worker.scratch);
  for (int band = bands.begin; band < bands.end; ++band) {
    gather_band(plane, tile, filled, band, line);
    forward_line(plane.horizontal, line, cells(bins) + int64_t{band} * plane.horizontal.length, worker.prefetch);
  }
}

void inverse_bands(const Plane& plane, const float* bins, Range bands, float* tile, Range wanted, Worker& worker) {
  Cell* line = cells(worker.scratch);
  for (int c = plane.horizontal.length; c < plane.strips * kLanes; ++c) line[c] = Cell{};
  for (int band = bands.begin; band < bands.end; ++band) {
    inverse_line(plane.horizontal, cells(bins) + int64_t{band} * plane.horizontal.length, line, worker.prefetch);
    scatter_band(plane, line, band, wanted, tile);
  }
}

void correlate_bands(const Plane& plane, float* tile, Range filled, Range wanted, Range bands, const float* spectrum,
                     Worker& worker) {
  Cell* line = cells(worker.scratch);
  for (int band = bands.begin; band < bands.end; ++band) {
    gather_band(plane, tile, filled, band, line);
    correlate_line(plane.horizontal, line, cells(spectrum) + int64_t{band} * plane.horizontal.length, worker.prefetch);
    scatter_band(plane, line, band, wanted, tile);
  }
}

}  // namespace

extern const FftKernels kFftKernels = {
    kLanes, kRegisters, forward_strips, inverse_strips, forward_bands, inverse_bands, correlate_bands,
};

}  // namespace blockwave::BLOCKWAVE_ISA
