"""Window functions of a dynamic length, which PyTorch's own would fix. Each has PyTorch's parameters."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from blockwave.export.capture._fft_functions import floating_dtype


def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: torch.dtype | None = None,
    device: Any = None,
) -> Tensor:
    return _sampled(lambda t: alpha - beta * torch.cos(2 * math.pi * t), window_length, periodic, dtype, device)


def hann_window(
    window_length: int, periodic: bool = True, *, dtype: torch.dtype | None = None, device: Any = None
) -> Tensor:
    return hamming_window(window_length, periodic, 0.5, 0.5, dtype=dtype, device=device)


def blackman_window(
    window_length: int, periodic: bool = True, *, dtype: torch.dtype | None = None, device: Any = None
) -> Tensor:
    def curve(t: Tensor) -> Tensor:
        return 0.42 - 0.5 * torch.cos(2 * math.pi * t) + 0.08 * torch.cos(4 * math.pi * t)

    return _sampled(curve, window_length, periodic, dtype, device)


def bartlett_window(
    window_length: int, periodic: bool = True, *, dtype: torch.dtype | None = None, device: Any = None
) -> Tensor:
    return _sampled(lambda t: 2 * torch.minimum(t, 1 - t), window_length, periodic, dtype, device)


def kaiser_window(
    window_length: int,
    periodic: bool = True,
    beta: float = 12.0,
    *,
    dtype: torch.dtype | None = None,
    device: Any = None,
) -> Tensor:
    def bessel(quarter_square: Any) -> Any:
        """I0's series, whose terms fall below float32's precision within this many."""
        total = 1.0
        for k in range(math.ceil(abs(beta)) + 10, 0, -1):
            total = 1 + total * quarter_square / k**2
        return total

    peak = bessel(beta**2 / 4)
    return _sampled(lambda t: bessel(beta**2 * t * (1 - t)) / peak, window_length, periodic, dtype, device)


WINDOWS: list[Callable[..., Tensor]] = [hamming_window, hann_window, blackman_window, bartlett_window, kaiser_window]


def _sampled(
    curve: Callable[[Tensor], Tensor], length: int, periodic: bool, dtype: torch.dtype | None, device: Any
) -> Tensor:
    """The curve is given from 0 to 1. Every window of one sample is 1."""
    dtype = floating_dtype(dtype, "a window")
    working = torch.promote_types(dtype, torch.float32)
    count = torch.full((), length, dtype=working, device=device)
    positions = torch.arange(length, device=device).to(working) / (count if periodic else count - 1)
    return torch.where(count == 1, 1.0, curve(positions)).to(dtype)
