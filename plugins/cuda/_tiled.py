"""cuFFT on overlap-save tiles, with one pass to cut them, one to multiply, and one to join them."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from blockwave.plugins.cuda._cufft import filter_spectrum, forward, inverse, multiply
from blockwave.plugins.cuda._plan import Plan, Problem, Spectrum, tile
from blockwave.plugins.cuda._tiled_kernels import copy_tiles, mix_channels

_COPY_BLOCK = 1024
_ITEM_BLOCK, _OUTPUT_BLOCK, _BIN_BLOCK = 4, 8, 128
# Shorter transforms than these leave cuFFT's blocks idle. By rank.
_SHORTEST = {1: 1024, 2: 32, 3: 16}


class Tiled(Plan):
    def __init__(self, problem: Problem, kernels_per_tile: int | None) -> None:
        """A tile is at least `kernels_per_tile` times as long as the kernel. With None, it is the whole input."""
        lengths, method = problem.whole_lengths, "cuFFT with fused passes"
        if kernels_per_tile is not None:
            least = (max(kernels_per_tile * taps, _SHORTEST[problem.rank]) for taps in problem.weight[2:])
            lengths = tuple(min(1 << (n - 1).bit_length(), whole) for n, whole in zip(least, lengths, strict=True))
            method = f"cuFFT on tiles of {kernels_per_tile} kernels"
        super().__init__(problem, method, tile(problem, lengths))

    def spectrum(self, weight: Tensor) -> Spectrum:
        return (filter_spectrum(self, weight).contiguous(),)

    def run(self, x: Tensor, spectrum: Spectrum, out: Tensor) -> None:
        items = len(x) * math.prod(self.tiling.counts)
        tiles = x.new_empty((items, x.shape[1], *self.tiling.lengths), dtype=torch.float32)
        self._copy(x, tiles, self.problem.pads[: self.problem.rank], cutting=True)
        signal = forward(self, tiles)
        del tiles
        signal = multiply(signal, *spectrum) if signal.shape[2] == 1 else _mix(signal.contiguous(), *spectrum)
        self._copy(out, inverse(self, signal).contiguous(), [0] * self.problem.rank, cutting=False)

    def _copy(self, tensor: Tensor, tiles: Tensor, starts: Sequence[int], cutting: bool) -> None:
        ones, zeros = [1] * (3 - len(starts)), [0] * (3 - len(starts))
        tiling = self.tiling
        programs = len(tiles) * tiles.shape[1] * -(-math.prod(tiling.lengths) // _COPY_BLOCK)
        copy_tiles[(programs,)](
            tensor, tiles, tensor.shape[1], *ones, *tensor.shape[2:], *zeros, *starts,
            *ones, *tiling.lengths, *ones, *tiling.steps, *ones, *tiling.counts, cutting, _COPY_BLOCK,
            enable_fp_fusion=True,  # from 3.9, Triton warns unless it is told
        )  # fmt: skip


def _mix(signal: Tensor, spectrum: Tensor) -> Tensor:
    items, groups, inputs, bins = signal.shape
    outputs = spectrum.shape[1]
    product = signal.new_empty((items, groups, outputs, bins))
    programs = groups * -(-bins // _BIN_BLOCK) * -(-items // _ITEM_BLOCK) * -(-outputs // _OUTPUT_BLOCK)
    packed = (tensor.view(torch.int64) for tensor in (signal, spectrum, product))
    blocks = _ITEM_BLOCK, _OUTPUT_BLOCK, _BIN_BLOCK
    mix_channels[(programs,)](*packed, items, groups, inputs, outputs, bins, *blocks, enable_fp_fusion=True)
    return product
