"""The functions of torch.fft, and the windows, written so that they keep dynamic sizes dynamic."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from blockwave.export.capture._transform_op import NORMS, transform_op
from blockwave.models.functional import require


def _listed(value: Any) -> list[Any] | None:
    return None if value is None else list(value) if isinstance(value, Sequence) else [value]


def fourier_transform(inverse: bool, half: str, default_axes: Any, /, *args: Any, **kwargs: Any) -> Tensor:
    given = dict(zip(("input", "s", "dim", "norm"), args, strict=False)) | kwargs
    require(given.get("out") is None, lambda: "a transform with out= does not export; use its result")
    require(given.get("norm") in (None, "backward", "ortho", "forward"), lambda: f"norm is {given['norm']!r}")
    x, lengths = given["input"], _listed(given.get("s", given.get("n")))
    axes = _listed(given.get("dim", default_axes)) or list(range(x.ndim - len(lengths) if lengths else 0, x.ndim))
    require(all(-x.ndim <= axis < x.ndim for axis in axes), lambda: f"a transform names axes {axes} of {x.ndim}")
    axes = [axis % x.ndim for axis in axes]
    defaults = [2 * (x.shape[a] - 1) if half == "input" and a == axes[-1] else x.shape[a] for a in axes]
    lengths = [d if isinstance(n, int) and n == -1 else n for n, d in zip(lengths or defaults, defaults, strict=True)]
    for length in lengths:
        require(length >= 1, lambda: f"a transform has the lengths {lengths}")
    require(half != "output" or not x.is_complex(), lambda: "a transform of real input was given a complex tensor")
    power = next(power for power, norms in NORMS.items() if norms[inverse] == (given.get("norm") or "backward"))
    result: Tensor = transform_op(
        half_to_single(x) if x.is_floating_point() or x.is_complex() else x.float(), axes, lengths, inverse, half, power
    )
    return result


def shift(inverse: bool, input: Tensor, dim: Any = None) -> Tensor:
    for axis in range(input.ndim) if dim is None else _listed(dim) or ():
        size = input.shape[axis]
        cut = size // 2 if inverse else (size + 1) // 2
        input = torch.cat([input.narrow(axis, cut, size - cut), input.narrow(axis, 0, cut)], axis)
    return input


def frequencies(
    half: bool, n: int, d: float = 1.0, *, dtype: torch.dtype | None = None, device: Any = None, **_: Any
) -> Tensor:
    indices = torch.arange(n // 2 + 1 if half else n, device=device)
    signed = indices if half else torch.where(indices < (n + 1) // 2, indices, indices - n)
    return signed.to(dtype or torch.get_default_dtype()) / n / d


def cosine_window(coefficients: Sequence[float], window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """For a dynamic length, which PyTorch's own windows would fix."""
    positions = torch.arange(window_length, device=options.get("device")).to(options.get("dtype") or torch.float32)
    angles = positions * (2 * math.pi) / (window_length if periodic else window_length - 1)
    return sum((weight * torch.cos(order * angles) for order, weight in enumerate(coefficients)), angles * 0)


def half_to_single(value: Any) -> Any:
    is_half = isinstance(value, Tensor) and value.dtype in (torch.float16, torch.bfloat16)
    return value.float() if is_half else value
