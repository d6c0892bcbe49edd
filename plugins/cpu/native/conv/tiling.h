// Where each tile lies in the input, the weight and the output.
#pragma once

#include <array>

#include "conv/problem.h"
#include "fft/tables.h"

namespace blockwave {

// The real samples that a tile covers along each axis.
std::array<int64_t, 3> tile_extents(TileShape tile, int rank);

// A tile's part of one channel.
struct TileView {
  Window window;  // of slot 0
  Range slots;    // along the depth
  int64_t slot_stride, channel_stride;

  Window at(int64_t channel, int slot) const {
    Window moved = window;
    moved.origin += channel * channel_stride + slot * slot_stride;
    return moved;
  }
};

// Tiles are numbered through the whole batch, and none spans two batch items.
class Tiling {
 public:
  Tiling(const Problem& problem, TileShape tile, int lanes);

  int64_t count() const { return problem_.batch * per_item_; }
  TileView input(Tensor x, int64_t tile) const;
  TileView output(Tensor y, int64_t tile) const;
  // In this view, the channel of a filter is: output channel * inputs + input channel.
  TileView filter(Tensor w) const;

 private:
  using Triple = std::array<int64_t, 3>;

  Triple first_output(int64_t tile) const;
  // The tile's corner lies at `corner` in a channel of `sizes`, and it uses `lengths` from there.
  TileView locate(Tensor tensor, int64_t first_channel, Triple sizes, Triple corner, Triple lengths) const;

  const Problem& problem_;
  int columns_, lanes_;
  Triple extents_, steps_, counts_;
  int64_t per_item_;
};

}  // namespace blockwave
