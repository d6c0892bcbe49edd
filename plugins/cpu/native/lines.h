// Transforms along a line of cells: every lane is an independent signal.
#pragma once

#include "butterflies.h"
#include "kernels.h"

namespace blockwave {
namespace {

constexpr int kCacheLine = 64;

// Moves on to the next row. When nothing is left, `next` stays at or past `row_end`.
__attribute__((noinline)) void next_row(Lookahead& ahead) {
  for (; ahead.region < 3; ++ahead.region) {
    Lookahead::Region& region = ahead.regions[ahead.region];
    if (region.rows <= 0) continue;
    ahead.next = region.start / kCacheLine * kCacheLine;
    ahead.row_end = region.start + region.row_bytes;
    region.start += region.row_stride;
    --region.rows;
    return;
  }
}

template <int Radix, bool Twiddled>
ALWAYS_INLINE void forward_step(Cell (&v)[Radix], const float* twiddles) {
  if constexpr (Twiddled) {
    UNROLL for (int q = 1; q < Radix; ++q) v[q] = times(v[q], twiddles[2 * q - 2], twiddles[2 * q - 1]);
  }
  butterfly(v);
}

template <int Radix, bool Twiddled>
ALWAYS_INLINE void inverse_step(Cell (&v)[Radix], const float* twiddles) {
  inverse_butterfly(v);
  if constexpr (Twiddled) {
    UNROLL for (int q = 1; q < Radix; ++q) { v[q] = times_conjugate(v[q], twiddles[2 * q - 2], twiddles[2 * q - 1]); }
  }
}

// Correlate is a transform's last stage, the product with a spectrum, and that stage's inverse.
enum class Pass { Forward, Inverse, Correlate };

template <Pass Kind, int Radix, bool Twiddled>
__attribute__((noinline)) void run_pass(const Stage& stage, const Cell* from, Cell* to, const Cell* spectrum,
                                        Lookahead& ahead) {
  // A line for every four cells asks for a tile's traffic within about one tile's time.
  constexpr int kLines = (Radix * (Kind == Pass::Correlate ? 2 : 1) * sizeof(Cell) / kCacheLine + 2) / 4;
  uintptr_t next = ahead.next, row_end = ahead.row_end;
  const int64_t span = Kind == Pass::Correlate ? 1 : stage.span;
  const float* twiddles = stage.twiddles;
  for (int blocks = stage.blocks; blocks > 0; --blocks) {
    for (int64_t j = 0; j < span; ++j, ++from, ++to) {
      if (next < row_end) {
        UNROLL for (int i = 0; i < kLines; ++i)
            __builtin_prefetch(reinterpret_cast<const void*>(next + i * kCacheLine), 0, 2);
        next += kLines * kCacheLine;
      } else if (ahead.region < 3) {
        ahead.next = next;
        next_row(ahead);
        next = ahead.next;
        row_end = ahead.row_end;
      }
      Cell v[Radix];
      UNROLL for (int q = 0; q < Radix; ++q) v[q] = {from[q * span].re, from[q * span].im};
      if constexpr (Kind != Pass::Inverse) forward_step<Radix, Twiddled>(v, twiddles);
      if constexpr (Kind == Pass::Correlate) {
        UNROLL for (int q = 0; q < Radix; ++q) v[q] = times_conjugate(v[q], spectrum[q].re, spectrum[q].im);
        spectrum += Radix;
      }
      if constexpr (Kind != Pass::Forward) inverse_step<Radix, Twiddled>(v, twiddles);
      UNROLL for (int q = 0; q < Radix; ++q) {
        to[q * span].re = v[q].re;
        to[q * span].im = v[q].im;
      }
    }
    from += (Radix - 1) * span;
    to += (Radix - 1) * span;
    if constexpr (Twiddled) twiddles += 2 * (Radix - 1);
  }
  ahead.next = next;
}

template <Pass Kind, int... Radix>
ALWAYS_INLINE void dispatch_pass(const Stage& stage, const Cell* from, Cell* to, const Cell* spectrum,
                                 Lookahead& ahead) {
  (void)((stage.radix == Radix && (stage.twiddles ? run_pass<Kind, Radix, true>(stage, from, to, spectrum, ahead)
                                                  : run_pass<Kind, Radix, false>(stage, from, to, spectrum, ahead),
                                   true)) ||
         ...);
}

template <Pass Kind>
void pass(const Stage& stage, const Cell* from, Cell* to, Lookahead& ahead, const Cell* spectrum = nullptr) {
  dispatch_pass<Kind, 8, 9, 6, 4, 12, 10, 16, 5, 7, 3, 2, 1>(stage, from, to, spectrum, ahead);
}

// Overwrites `line`. The result goes to `to`, which may be `line`.
inline void forward_line(const Transform& transform, Cell* line, Cell* to, Lookahead& ahead) {
  const int last = transform.stage_count - 1;
  for (int s = 0; s <= last; ++s) pass<Pass::Forward>(transform.stages[s], line, s == last ? to : line, ahead);
}

inline void inverse_line(const Transform& transform, const Cell* from, Cell* line, Lookahead& ahead) {
  const int last = transform.stage_count - 1;
  for (int s = last; s >= 0; --s) pass<Pass::Inverse>(transform.stages[s], s == last ? from : line, line, ahead);
}

inline void correlate_line(const Transform& transform, Cell* line, const Cell* spectrum, Lookahead& ahead) {
  const int last = transform.stage_count - 1;
  for (int s = 0; s < last; ++s) pass<Pass::Forward>(transform.stages[s], line, line, ahead);
  pass<Pass::Correlate>(transform.stages[last], line, line, ahead, spectrum);
  for (int s = last - 1; s >= 0; --s) pass<Pass::Inverse>(transform.stages[s], line, line, ahead);
}

}  // namespace
}  // namespace blockwave
