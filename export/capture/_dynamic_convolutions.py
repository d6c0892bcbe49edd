"""Conv needs its padding and its number of groups to be fixed. With a kernel for each batch item, they may not be."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from blockwave.torch_internals import tree_leaves, tree_map

_PARAMETERS = ("input", "weight", "bias", "stride", "padding", "dilation", "groups")
_TRANSPOSED_PARAMETERS = ("input", "weight", "bias", "stride", "padding", "output_padding", "groups", "dilation")


def _convolve(convolve: Callable[..., Tensor], *args: Any, **options: Any) -> Any:
    given = _with_fixed_steps(dict(zip(_PARAMETERS, args, strict=False)) | options)
    if _is_dynamic(given.get("groups")):
        return _by_windows(**given)
    if _is_dynamic(given.get("padding")):
        pads = _per_axis(given.pop("padding"), given["weight"].ndim - 2)
        given["input"] = functional.pad(given["input"], [pad for pad in reversed(pads) for _ in range(2)])
    return convolve(**given)


def _with_fixed_steps(given: dict[str, Any]) -> dict[str, Any]:
    """Asking for their numbers here makes them conditions of the export, with the model's line."""
    dynamic = [name for name in ("stride", "dilation") if _is_dynamic(given.get(name))]
    return given | {name: tree_map(operator.index, given[name]) for name in dynamic}


def _is_dynamic(option: Any) -> bool:
    return any(isinstance(size, torch.SymInt) for size in tree_leaves(option))


def _by_windows(
    input: Tensor,
    weight: Tensor,
    groups: int,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
) -> Tensor:
    """For each group, the product of its weights and the windows of its channels."""
    rank = weight.ndim - 2
    strides, dilations = _per_axis(stride, rank), _per_axis(dilation, rank)
    reaches = [gap * (taps - 1) for gap, taps in zip(dilations, weight.shape[2:], strict=True)]
    if padding == "same":
        pads = [(reach // 2, reach - reach // 2) for reach in reaches]
    else:
        pads = [(pad, pad) for pad in _per_axis(0 if padding == "valid" else padding, rank)]
    is_batched = input.ndim == weight.ndim
    x = functional.pad(input if is_batched else input[None], [pad for pair in reversed(pads) for pad in pair])
    for axis, (reach, step, gap) in enumerate(zip(reaches, strides, dilations, strict=True)):
        x = x.unfold(2 + axis, reach + 1, step)[..., ::gap]
    sizes = x.shape[2 : 2 + rank]
    taps_first = x.permute(0, 1, *range(2 + rank, x.ndim), *range(2, 2 + rank))
    kernels = weight.flatten(1).unflatten(0, (groups, weight.shape[0] // groups))
    y: Tensor = kernels @ taps_first.reshape(x.shape[0], groups, kernels.shape[2], math.prod(sizes))
    y = y.reshape(x.shape[0], weight.shape[0], *sizes)
    y = y if bias is None else y + bias.reshape(-1, *[1] * rank)
    return y if is_batched else y[0]


def _per_axis(value: Any, rank: int) -> list[int]:
    values = list(value) if isinstance(value, Sequence) else [value]
    return values * (rank // len(values))


def _convolve_transposed(convolve: Callable[..., Tensor], *args: Any, **options: Any) -> Any:
    given = _with_fixed_steps(dict(zip(_TRANSPOSED_PARAMETERS, args, strict=False)) | options)
    if _is_dynamic(given.get("groups")):
        return _with_zeros_between(**given)
    if not _is_dynamic([given.get("padding"), given.get("output_padding")]):
        return convolve(**given)
    rank, bias = given["weight"].ndim - 2, given.pop("bias", None)
    margins = zip(*(_per_axis(given.pop(name, 0), rank)[::-1] for name in ("padding", "output_padding")), strict=True)
    y = functional.pad(convolve(**given), [pad for cut, extra in margins for pad in (-cut, extra - cut)])
    return y if bias is None else y + bias.reshape(-1, *[1] * rank)


def _with_zeros_between(
    input: Tensor,
    weight: Tensor,
    groups: int,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
) -> Tensor:
    """It is an ordinary convolution, with the mirrored kernel, of samples that are `stride` apart."""
    rank, x, pads = weight.ndim - 2, input, list[int]()
    options = zip(*(_per_axis(value, rank) for value in (stride, padding, output_padding, dilation)), strict=True)
    for axis, (step, cut, extra, gap) in enumerate(options, -rank):
        x = functional.pad(x.unsqueeze(axis), [0, 0] * (-axis - 1) + [0, step - 1]).flatten(axis - 1, axis)
        margin = gap * (weight.shape[axis] - 1) - cut
        pads = [margin, margin + extra - (step - 1), *pads]
    by_group = weight.unflatten(0, (groups, weight.shape[0] // groups)).transpose(1, 2).flatten(0, 1)
    return _by_windows(functional.pad(x, pads), by_group.flip(list(range(-rank, 0))), groups, bias, dilation=dilation)


CONVOLUTIONS: dict[Any, Callable[..., Any]] = {
    getattr(torch, name): functools.partial(rule, getattr(torch, name))
    for rank in (1, 2, 3)
    for name, rule in ((f"conv{rank}d", _convolve), (f"conv_transpose{rank}d", _convolve_transposed))
}
