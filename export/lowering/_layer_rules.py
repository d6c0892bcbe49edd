"""Pooling, attention and losses, with the ranks and options that PyTorch's exporter lacks or ignores."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from blockwave.errors import InputError


def _for_each_axis(sizes: Sequence[int], rank: int) -> list[int]:
    return list(sizes) * (rank if len(sizes) == 1 else 1)


def _pool(rank: int, op: Any, x: Tensor, kernel: Sequence[int], **options: Any) -> Any:
    """With `ceil_mode`, PyTorch drops a last window that starts in the padding, but ONNX's shape rule counts it."""
    kernel = _for_each_axis(kernel, rank)
    defaults = {"stride": kernel, "padding": [0]} | ({"dilation": [1]} if "dilation" in options else {})
    sizes = {name: _for_each_axis(options.get(name) or default, rank) for name, default in defaults.items()}
    reaches = [(taps - 1) * step + 1 for taps, step in zip(kernel, sizes.get("dilation", [1] * rank), strict=True)]
    drops = [
        options.get("ceil_mode") and isinstance(n, int) and math.ceil((n + 2 * pad - reach) / step) * step >= n + pad
        for n, reach, step, pad in zip(x.shape[-rank:], reaches, sizes["stride"], sizes["padding"], strict=True)
    ]
    if not any(drops):
        return op(x, kernel, **options | sizes)
    for axis in range(rank):  # one at a time, as only some may do without ceil_mode
        own = {
            name: [size if other == axis else int(name != "padding") for other, size in enumerate(each)]
            for name, each in (sizes | {"kernel_size": kernel}).items()
        }
        x = op(x, **options | own | {"ceil_mode": not drops[axis]})
    return x


def _average_pool(
    rank: int, op: Any, x: Tensor, kernel: Sequence[int], divisor_override: int | None = None, **options: Any
) -> Any:
    if divisor_override is None:
        return _pool(rank, op, x, kernel, **options)
    if options.get("ceil_mode"):
        raise InputError("it does not export with both divisor_override and ceil_mode; pad the input instead")
    means = _pool(rank, op, x, kernel, **options | {"count_include_pad": True})
    return means * (math.prod(_for_each_axis(kernel, rank)) / divisor_override)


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
        scores = torch.where(counted[..., None] > 0, scores, 0)  # an ignored row may hold anything
    losses = -((chances * (1 - label_smoothing) + label_smoothing / classes) * weight * scores).sum(-1) * counted
    return losses if reduction == 0 else losses.sum() / (counts.sum() if reduction == 1 else 1)


# By the name of the operation.
LAYER_RULES: dict[str, Callable[..., Any]] = {
    "adaptive_avg_pool3d": _adaptive_average_3d,
    **{f"avg_pool{rank}d": functools.partial(_average_pool, rank) for rank in (1, 2, 3)},
    **{f"max_pool{rank}d": functools.partial(_pool, rank) for rank in (1, 2, 3)},
    "cross_entropy_loss": _cross_entropy,
    "scaled_dot_product_attention": _attention,
}
