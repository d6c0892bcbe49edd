"""Adaptive pools whose windows change with a dynamic size. Each axis gathers its windows, and reduces them."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def _adaptive_pool(is_max: bool, rank: int, input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    counts = list(output_size) if isinstance(output_size, tuple | list) else [output_size] * rank
    if len(counts) != rank or input.ndim - rank not in (1, 2) or not input.is_floating_point() or return_indices:
        return NotImplemented
    # PyTorch's own global average restrides a channels-last result, which rules out a batch of 1.
    if not is_max and all(map(_is_one, counts)) and _any_is_dynamic(*input.shape):
        return input.mean(list(range(-1, -rank - 1, -1)), keepdim=True)
    if not _any_is_dynamic(*input.shape[-rank:], *counts):
        return NotImplemented
    for axis, count in enumerate(counts, input.ndim - rank):
        if _is_one(count):
            input = (torch.amax if is_max else torch.mean)(input, axis, keepdim=True)
        elif count is not None:
            input = _pooled_axis(input, axis, count, is_max)
    return input


def _any_is_dynamic(*sizes: Any) -> bool:
    return any(isinstance(size, torch.SymInt) for size in sizes)


def _is_one(count: Any) -> bool:
    return type(count) is int and count == 1


def _pooled_axis(x: Tensor, axis: int, count: Any, is_max: bool) -> Tensor:
    size, numbers = x.shape[axis], torch.arange(count, device=x.device)[:, None]
    starts, ends = numbers * size // count, (numbers * size + (size + count - 1)) // count
    # No window is longer. A shorter one repeats its last element.
    longest = size // count + 2
    places = starts + torch.arange(longest, device=x.device)
    windows: Tensor = x.index_select(axis, torch.minimum(places, ends - 1).flatten()).unflatten(axis, (count, longest))
    if is_max:
        return windows.amax(axis + 1)
    later_axes = (..., *[None] * (x.ndim - 1 - axis))
    shares = (1 / (ends - starts)).to(x.dtype)
    return torch.where((places < ends)[later_axes], windows * shares[later_axes], 0).sum(axis + 1)


ADAPTIVE_POOLS: dict[Any, Callable[..., Any]] = {
    getattr(functional, f"adaptive_{kind}_pool{rank}d"): functools.partial(_adaptive_pool, kind == "max", rank)
    for kind in ("avg", "max")
    for rank in (1, 2, 3)
}
