"""Depthwise 1-D and 2-D FftConv in one kernel, which reads the input once and writes the result once."""

import math

import torch
from torch import Tensor

from blockwave.plugins.cuda._fused_kernel import convolve_tiles
from blockwave.plugins.cuda._fused_tables import filter_spectrum, tables
from blockwave.plugins.cuda._plan import Plan, Problem, Spectrum, tile

SIDES = (32, 64, 128)
# A warp holds this many whole rows, so the products from the right need nothing from other warps.
_ROWS_PER_WARP = 16


def products_read_shared_memory(device: torch.device) -> bool:
    """As Hopper's do, and those of Blackwell's data-centre chips. Triton's interpreter has no limits either."""
    return device.type != "cuda" or torch.cuda.get_device_capability(device)[0] in (9, 10)


def _lengths(problem: Problem, side: int) -> tuple[int, ...]:
    return (side * side,) if problem.rank == 1 else (side, side)


class Fused(Plan):
    def __init__(self, problem: Problem, side: int) -> None:
        lengths = _lengths(problem, side)
        super().__init__(problem, f"fused tiles of {'x'.join(map(str, lengths))}", tile(problem, lengths))
        self.side = side
        self._resident_basis = products_read_shared_memory(problem.device)

    @staticmethod
    def fits(problem: Problem, side: int) -> bool:
        if problem.rank > 2 or problem.weight[1] > 1:
            return False
        # There, both halves of so large an operand would spill from the registers.
        if side > 64 and problem.dtype == torch.float32 and not products_read_shared_memory(problem.device):
            return False
        # Offsets within a tile have 32 bits.
        narrow = problem.rank == 1 or side * max(problem.x[-1], problem.output[-1]) < 1 << 31
        return narrow and max(problem.weight[2:]) <= _lengths(problem, side)[0]

    def spectrum(self, weight: Tensor) -> Spectrum:
        return filter_spectrum(weight, self.side)

    def run(self, x: Tensor, spectrum: Spectrum, out: Tensor) -> None:
        rank, tiling = self.problem.rank, self.tiling
        constants = tables(self.side, rank, x.device)
        batch, filters = out.shape[:2]
        one, zero = [1] * (2 - rank), [0] * (2 - rank)
        convolve_tiles[(batch * filters * math.prod(tiling.counts),)](
            x, out, *spectrum, constants.bases, constants.twiddles,
            batch, filters, filters // x.shape[1], *one, *x.shape[2:], *one, *out.shape[2:],
            *zero, *self.problem.pads[:rank], *one, *tiling.steps, *one, *tiling.counts,
            self.side, rank == 1, self._resident_basis, num_warps=self.side // _ROWS_PER_WARP, enable_fp_fusion=True,
        )  # fmt: skip
