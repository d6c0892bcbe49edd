"""The constants that the fused kernel reads, and a filter's spectrum in the order that it reads it."""

import functools
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from blockwave.plugins.cuda._plan import Spectrum


@dataclass(frozen=True)
class Tables:
    bases: Tensor  # F, F', F and F', each as the sum of two float16 matrices
    twiddles: Tensor  # forward, then inverse
    half_bin_shift: Tensor
    spectrum_order: Tensor
    basis_scale: float


# Never evicted, because captured graphs point at them. There are a few for each device, of under 1 MB each.
@functools.cache
def tables(side: int, rank: int, device: torch.device) -> Tables:
    frequencies, samples = np.arange(side // 2)[:, None] + 0.5, np.arange(side)
    waves = np.exp(2j * np.pi * frequencies * samples / side).reshape(-1, 8, side)
    basis = np.stack([waves.real, waves.imag], 1).reshape(side, side)
    basis_scale = _best_scale(np.unique(np.abs(basis).round(12)))
    basis *= basis_scale
    high = basis.astype(np.float16)
    low = (basis - high).astype(np.float16)

    # The second factor's frequencies are whole, so its twiddles also take back the half bin that F adds.
    twiddles = np.exp(2j * np.pi * samples * (frequencies / side - 0.5) / side)
    left, right = np.moveaxis(twiddles.reshape(side // 2, -1, 2, 8), 2, 0).reshape(2, side // 2, side // 2)
    twiddle_pairs = [_in_thread_order(left.real, right.real, sign * left.imag, sign * right.imag) for sign in (1, -1)]

    places = np.arange(side * side).reshape(side, side)
    if rank == 1:
        shift, bins = np.exp(-1j * np.pi * places.ravel() / side**2), places.T
    else:
        shift, bins = np.exp(-1j * np.pi * (samples[:, None] + samples) / side), places
    positive, negative = 2 * bins[: side // 2, : side // 2], 2 * bins[: side // 2, ::-1][:, : side // 2]
    arrays = (
        np.stack([high, low, high.T, low.T] * 2),
        np.stack(twiddle_pairs).astype(np.float32),
        shift.astype(np.complex64),
        _in_thread_order(positive, negative, positive + 1, negative + 1),
    )
    # A copy from pageable memory has finished when it returns, so any stream may read these.
    bases, twiddle_table, half_bin_shift, order = (torch.from_numpy(np.ascontiguousarray(a)).to(device) for a in arrays)
    return Tables(bases, twiddle_table, half_bin_shift, order, basis_scale)


def _best_scale(magnitudes: np.ndarray) -> float:
    """F has few distinct values, so some multiple of it rounds to float16 with about half the usual squared error."""
    scales = np.linspace(0.9, 1, 4096)
    scaled = scales[:, None] * magnitudes
    return float(scales[np.argmin(np.square(scaled - scaled.astype(np.float16)).sum(1) / scales**2)])


def _in_thread_order(
    first_re: np.ndarray, second_re: np.ndarray, first_im: np.ndarray, second_im: np.ndarray
) -> np.ndarray:
    """Four quarters of a tile, as `_load_factors` reads them."""
    runs = len(first_re) // 8
    factors = np.stack([first_re, first_im, second_re, second_im], -1).reshape(runs, 8, runs, 4, 2, 4)
    return factors.transpose(2, 4, 0, 1, 3, 5).ravel()


def filter_spectrum(weight: Tensor, side: int) -> Spectrum:
    """Each filter's spectrum with its peak at 1 / (2 * side), and the gain that undoes that and F's scale."""
    constants = tables(side, weight.ndim - 2, weight.device)
    shift, axes = constants.half_bin_shift, tuple(range(2, weight.ndim))
    bins = torch.fft.fftn(weight * shift[tuple(map(slice, weight.shape[2:]))], shift.shape, axes).flatten(1)
    peaks = bins.abs().amax(1, keepdim=True).clamp_min_(torch.finfo(torch.float32).tiny)
    spectra = torch.view_as_real(bins).flatten(1).index_select(1, constants.spectrum_order)
    return spectra.div_(peaks * (2 * side)), peaks * (4 / side / constants.basis_scale**4)
