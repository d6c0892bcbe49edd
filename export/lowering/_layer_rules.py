"""Pooling, attention and losses, with the ranks and options that PyTorch's exporter lacks or ignores."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from blockwave.errors import InputError


def _for_each_axis(sizes: Sequence[int], rank: int) -> list[int]:
    return list(sizes) * (rank if len(sizes) == 1 else 1)


def _average_pool(rank: int) -> Callable[..., Tensor]:
    def rule(op: Any, x: Tensor, kernel: Sequence[int], divisor_override: int | None = None, **options: Any) -> Any:
        kernel = _for_each_axis(kernel, rank)
        options |= {name: _for_each_axis(options[name], rank) for name in ("stride", "padding") if name in options}
        if divisor_override is None:
            return op(x, kernel, **options)
        if options.get("ceil_mode"):
            raise InputError("it does not export with both divisor_override and ceil_mode; pad the input instead")
        return op(x, kernel, **options | {"count_include_pad": True}) * (math.prod(kernel) / divisor_override)

    return rule


def _adaptive_average_3d(op: Any, x: Tensor, sizes: Sequence[int]) -> Tensor:
    if list(sizes) == [1, 1, 1]:
        return x.mean((-3, -2, -1), keepdim=True)
    planes = functional.adaptive_avg_pool2d(x.flatten(0, -3), (sizes[1], sizes[2]))
    columns = planes.reshape(-1, x.shape[-3], sizes[1] * sizes[2])
    return functional.adaptive_avg_pool2d(columns, (sizes[0], columns.shape[-1])).reshape(*x.shape[:-3], *sizes)


def _attention(op: Any, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Any:
    """The exporter takes four axes only."""
    rank = max(x.ndim for x in (query, key, value))
    if rank > 4:
        raise InputError("it exports for up to four axes; flatten the first ones")
    result = op(*(x if x.ndim == 4 else x[(None,) * (4 - x.ndim)] for x in (query, key, value)), **options)
    return result if rank == 4 else result[(0,) * (4 - rank)]


def _cross_entropy(
    op: Any,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: int = 1,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Any:
    """`reduction` is 0 for none, 1 for the mean and 2 for the sum."""
    if not label_smoothing and not target.is_floating_point():
        return op(x, target, weight, reduction, ignore_index)
    scores = x.log_softmax(min(1, x.ndim - 1)).movedim(min(1, x.ndim - 1), -1)
    classes = scores.shape[-1]
    weight = scores.new_ones(classes) if weight is None else weight
    if target.is_floating_point():
        chances = target.movedim(min(1, x.ndim - 1), -1)
        counted = counts = torch.ones_like(scores[..., 0])
    else:
        counted = (target != ignore_index).to(x.dtype)
        chances = (target[..., None] == torch.arange(classes, device=x.device)).to(x.dtype)
        counts = (chances * weight).sum(-1) * counted
    losses = -((chances * (1 - label_smoothing) + label_smoothing / classes) * weight * scores).sum(-1) * counted
    return losses if reduction == 0 else losses.sum() / (counts.sum() if reduction == 1 else 1)


# By the name of the operation.
LAYER_RULES: dict[str, Callable[..., Any]] = {
    "adaptive_avg_pool3d": _adaptive_average_3d,
    "avg_pool2d": _average_pool(2),
    "avg_pool3d": _average_pool(3),
    "cross_entropy_loss": _cross_entropy,
    "scaled_dot_product_attention": _attention,
}
