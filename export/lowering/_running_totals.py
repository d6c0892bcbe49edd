"""Sums and products along an axis."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from blockwave.errors import InputError
from blockwave.export.lowering._pairs import Pair, joined, narrow
from blockwave.torch_internals import is_concrete_int, statically_known_true

# Up to the first length, a plain float32 sum is good enough. Up to the second, so is splitting the terms once.
_SHORT, _MEDIUM = 64, 4096


def cumsum(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    """PyTorch adds in float64, and ONNX's CumSum in float32, whose drift is heard in an oscillator's phase.

    So each term is split into whole steps, which are coarse enough to add up exactly, and a small rest.
    """
    if (half := dtype or x.dtype) in (torch.float16, torch.bfloat16):  # the exporter would leave its result in float32
        return x.to(half).float().cumsum(dim).to(half)
    if (dtype or x.dtype) != torch.float32 or not x.is_floating_point() or not x.ndim:
        return x.cumsum(dim, dtype=dtype)
    splits = sum(not statically_known_true(x.shape[dim] <= length) for length in (_SHORT, _MEDIUM))
    return _split_cumsum(x.float(), dim, splits)


def _split_cumsum(x: Tensor, dim: int, splits: int) -> Tensor:
    if not splits:
        return x.cumsum(dim)
    total = x.abs().sum(dim, keepdim=True)
    # Where there is an infinity or a NaN, any step will do, and the rest carries it.
    step = torch.exp2(torch.where(total < 1e37, total, 1.0).clamp(min=1e-30).log2().ceil() - 23)
    steps = (x / step).clamp(-(2.0**23), 2.0**23).round()
    return steps.cumsum(dim) * step + _split_cumsum(x - steps * step, dim, splits - 1)


def cumprod(z: Pair, dim: int) -> Pair:
    """Each step doubles the run that is multiplied. A dynamic length has no fixed number of steps."""
    if not z.shape:
        return z
    size = z.shape[dim]
    if not is_concrete_int(size):
        return z.log().map(lambda part: cumsum(part, dim)).exp()
    for distance in (2**step for step in range(max(int(size) - 1, 0).bit_length())):
        later = narrow(z, dim, distance, size - distance) * narrow(z, dim, 0, size - distance)
        z = joined([narrow(z, dim, 0, distance), later], dim)
    return z


def real_cumprod(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    x = x.to(dtype or (x.dtype if x.is_floating_point() else torch.int64))
    if not x.ndim or is_concrete_int(x.shape[dim]):
        return cumprod(Pair(x.float() if x.is_floating_point() else x, None), dim).tensors()[0].to(x.dtype)
    if not x.is_floating_point():
        raise InputError("it does not export for integers along a dynamic axis; cast them to float32")
    signs = 1 - 2 * ((x < 0).cumsum(dim) % 2)
    return (cumsum(x.float().abs().log(), dim).exp() * signs).to(x.dtype)


def prod(z: Pair, dim: int | None = None, keepdim: bool = False) -> Pair:
    """Each step multiplies one half by the other."""
    if dim is None or not z.shape:
        return prod(z.map(lambda part: part.reshape(-1)), 0)
    add_up: Callable[[Tensor], Tensor] = functools.partial(torch.sum, dim=dim, keepdim=keepdim)
    if not is_concrete_int(z.shape[dim]) or z.shape[dim] == 0:
        return z.log().map(add_up).exp()
    left_over: list[Any] = []
    while (size := int(z.shape[dim])) > 1:
        left_over += [narrow(z, dim, size - 1, 1)] if size % 2 else []
        z = narrow(z, dim, 0, size // 2) * narrow(z, dim, size // 2, size // 2)
    z = functools.reduce(operator.mul, left_over, z)
    return z if keepdim else z.map(lambda part: part.squeeze(dim))
