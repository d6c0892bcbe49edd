"""FftConv by torch.fft, which is cuFFT on a GPU. It needs no Triton, and every other plan is held against it."""

import torch
from torch import Tensor

from blockwave.plugins.cuda._plan import Plan, Problem, Spectrum, tile


class Cufft(Plan):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem, "cuFFT", tile(problem, problem.whole_lengths))

    def spectrum(self, weight: Tensor) -> Spectrum:
        spectrum = filter_spectrum(self, weight)
        if weight.shape[1] > 1:
            spectrum = spectrum.permute(0, 3, 2, 1).contiguous()  # (group, bin, input, output)
        return (spectrum,)

    def run(self, x: Tensor, spectrum: Spectrum, out: Tensor) -> None:
        # One copy both pads and widens: half-precision transforms would overflow on large sums.
        padded = x.new_zeros((*x.shape[:2], *self.tiling.lengths), dtype=torch.float32)
        starts = (0, 0, *self.problem.pads)
        padded[tuple(slice(start, start + size) for start, size in zip(starts, x.shape, strict=False))].copy_(x)
        signal = forward(self, padded)
        product = multiply(signal, *spectrum) if signal.shape[2] == 1 else _mix(signal, *spectrum)
        out.copy_(inverse(self, product)[tuple(map(slice, out.shape))])


def filter_spectrum(plan: Plan, weight: Tensor) -> Tensor:
    """(group, output, input, bin). This side carries the scale, which saves a pass over the result."""
    axes = tuple(range(2, weight.ndim))
    spectrum: Tensor = torch.fft.rfftn(weight.float(), plan.tiling.lengths, axes, norm="forward")
    grouped: Tensor = spectrum.conj_physical().flatten(2).unflatten(0, (plan.problem.group, -1))
    return grouped


def forward(plan: Plan, tiles: Tensor) -> Tensor:
    """(item, channel, *lengths) to (item, group, input, bin)."""
    signal = torch.fft.rfftn(tiles, dim=tuple(range(2, tiles.ndim)))
    grouped: Tensor = signal.flatten(2).unflatten(1, (plan.problem.group, -1))
    return grouped


def inverse(plan: Plan, product: Tensor) -> Tensor:
    """(item, group, output, bin) to (item, channel, *lengths)."""
    *leading, last = lengths = plan.tiling.lengths
    bins = product.reshape(len(product), -1, *leading, last // 2 + 1)
    tiles: Tensor = torch.fft.irfftn(bins, lengths, tuple(range(2, bins.ndim)), norm="forward")
    return tiles


def multiply(signal: Tensor, spectrum: Tensor) -> Tensor:
    """For groups of one input. It may overwrite `signal`."""
    filters = spectrum.squeeze(2)
    return signal.mul_(filters) if filters.shape[1] == 1 else signal * filters


def _mix(signal: Tensor, spectrum: Tensor) -> Tensor:
    by_bin = signal.permute(1, 3, 0, 2)
    # The process may have let cuBLAS round to TF32, which would cost three digits.
    if torch.backends.cuda.matmul.fp32_precision == "tf32":
        by_bin, spectrum = by_bin.to(torch.complex128), spectrum.to(torch.complex128)
    return (by_bin @ spectrum).to(torch.complex64).permute(2, 0, 3, 1)
