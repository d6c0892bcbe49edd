// Predicts a plan's time on one thread, as a weighted sum of counts of the work that it does.
#pragma once

#include <array>

#include "problem.h"
#include "transform.h"

namespace blockwave {

// The most memory that one node keeps in cached spectra.
constexpr int64_t kSpectraCacheBytes = int64_t{512} << 20;
constexpr int kMaxStackedTiles = 48;

// Counts are of cells unless their name says otherwise. "Past" a cache: weighted by how far the
// data that they belong to has outgrown it.
enum Work {
  kButterflyCycles,
  kButterflyCyclesPastL1,
  kPlanes,
  kLines,
  kMoved,
  kMovedPastL1,
  kMovedPastL3,
  kRowPieces,
  kTransposed,
  kTransposedPastL1,
  kTransposedPastL2,
  kTransposedPastL3,
  kTwisted,
  kSpectrumPastL2,
  kSpectrumPastL3,
  kStacked,
  kStackedPastL2,
  kStackedPastL3,
  kProducts,
  kSums,
  kFiltersRead,
  kFiltersReadPastL3,
  kFiltersWritten,
  kFiltersWrittenPastL3,
  kPatches,
  kPatchVectors,
  kBlockRows,
  kBlockTaps,
  kBlockLoads,
  kWorkKinds
};

struct Workload : std::array<double, kWorkKinds> {
  double nanoseconds() const;
};

struct Plan {
  TileShape tile;
  // Fused: each tile goes from input to output in one go. It needs one input channel in a group
  // and at most two axes. Otherwise the planes of several tiles are stacked, then mixed.
  bool fused;
  // The spectra are kept between runs. Otherwise they are made a few blocks at a time.
  bool cached;
  int stacked_tiles;
  int block_outputs;  // output channels that are computed together, from one block of spectra
  double spectra_bytes;
  Workload tile_work, filter_work;
  // If not zero there is no transform: `tile` is a patch, summed in blocks of this many rows.
  int direct_block_rows = 0;

  double nanoseconds() const { return tile_work.nanoseconds() + (cached ? 0 : filter_work.nanoseconds()); }
};

// A transform length, with the cycles that one cell of it takes in one direction.
struct Line {
  int length;
  double cycles;
};

// The real samples that a tile covers along each axis.
std::array<int64_t, 3> tile_extents(TileShape tile, int rank);

// Completes a plan for this tile, and counts its work.
Plan cost_plan(const Problem& problem, bool constant_weight, int lanes, Line depth, Line rows, Line columns,
               bool fused);

}  // namespace blockwave
