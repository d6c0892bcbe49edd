#include "transform.h"

#include <cmath>
#include <complex>
#include <map>
#include <mutex>

namespace blockwave {
namespace {

struct RadixCost {
  int radix;
  double with_16_registers, with_32_registers;
};

// Cycles a cell for one twiddled pass in the L1 cache. The first column was measured with AVX2 on
// Zen 3; the second takes the spills out of it.
constexpr RadixCost kRadixCosts[] = {
    {2, 3.3, 3.3}, {3, 4.3, 4.3}, {4, 4.0, 4.0},  {5, 6.2, 5.6},  {6, 5.3, 5.0},   {7, 8.6, 7.2},
    {8, 6.3, 5.6}, {9, 8.2, 7.0}, {10, 8.6, 7.0}, {12, 8.8, 6.8}, {16, 10.3, 7.8},
};
constexpr double kCallCycles = 25;

std::complex<double> unit(double turn) { return std::polar(1.0, 6.283185307179586476925 * turn); }

void search_factorings(int length, int rest, size_t first, int registers, Factoring& path, Factoring& best) {
  if (rest == 1 && path.cycles < best.cycles) best = path;
  for (size_t i = first; i < std::size(kRadixCosts); ++i) {
    const RadixCost& cost = kRadixCosts[i];
    if (rest % cost.radix) continue;
    const double before = path.cycles;
    path.cycles += (registers > 16 ? cost.with_32_registers : cost.with_16_registers) + kCallCycles / length;
    path.radices.push_back(cost.radix);
    if (path.cycles < best.cycles) search_factorings(length, rest / cost.radix, i, registers, path, best);
    path.radices.pop_back();
    path.cycles = before;
  }
}

}  // namespace

const Factoring& factor(int length, int registers) {
  static std::mutex mutex;
  static std::map<std::pair<int, int>, Factoring> known;  // there are only a few thousand lengths
  const std::lock_guard<std::mutex> lock(mutex);
  auto found = known.find({length, registers});
  if (found != known.end()) return found->second;

  Factoring path{{}, 0}, best{{}, HUGE_VAL};
  search_factorings(length, length, 0, registers, path, best);
  // Largest first: the first stage often has no twiddles, and the last is fused with the product.
  best.radices = length == 1 ? std::vector<int>{1} : std::vector<int>(best.radices.rbegin(), best.radices.rend());
  return known[{length, registers}] = best;
}

TransformTable::TransformTable(int length, double turn, int registers) : turns_{turn} {
  twiddles_.reserve(2 * length);  // never outgrown, so the stages' pointers stay valid
  for (const int radix : factor(length, registers).radices) {
    const int blocks = static_cast<int>(turns_.size());
    const bool all_ones = blocks == 1 && turn == 0;
    stages_.push_back(
        {radix, blocks, length / blocks / radix, all_ones ? nullptr : twiddles_.data() + twiddles_.size()});
    std::vector<double> roots;
    for (const double block : turns_) {
      for (int q = 0; q < radix; ++q) {
        roots.push_back((block + q) / radix);
        if (q == 0) continue;
        const std::complex<double> twiddle = unit(block * q / radix);
        twiddles_.push_back(static_cast<float>(twiddle.real()));
        twiddles_.push_back(static_cast<float>(twiddle.imag()));
      }
    }
    turns_ = std::move(roots);
  }
}

TileTables::TileTables(TileShape shape, bool one_signal, const Kernels& kernels)
    : depth_(shape.depth, 0, kernels.registers),
      vertical_(shape.rows, 0.25, kernels.registers),
      horizontal_(shape.columns, 0, kernels.registers) {
  const int lanes = kernels.lanes;
  const int strips = (shape.columns + lanes - 1) / lanes, bands = (shape.rows + lanes - 1) / lanes;
  // An odd distance between strips spreads a band over all the cache's sets.
  plane_ = {vertical_.view(), horizontal_.view(), strips, bands, bands * lanes + 1, nullptr};
  if (!one_signal) return;

  // The vertical transform leaves each row modulo z^columns - root. Scaling column c by
  // root^(c / columns) turns that into an ordinary cyclic product.
  twist_ = Buffer(int64_t{2} * lanes * bands * shape.columns);
  for (int row = 0; row < bands * lanes; ++row) {
    const std::complex<double> step = unit(row < shape.rows ? vertical_.turn_of(row) / shape.columns : 0);
    float* cell = twist_.data() + int64_t{row / lanes} * shape.columns * 2 * lanes + row % lanes;
    std::complex<double> power = 1;
    for (int column = 0; column < shape.columns; ++column, cell += 2 * lanes, power *= step) {
      cell[0] = static_cast<float>(power.real());
      cell[lanes] = static_cast<float>(power.imag());
    }
  }
  plane_.twist = twist_.data();
}

}  // namespace blockwave
