"""The ONNX form of each of blockwave's operations."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from blockwave.export.capture import (
    CHECKED_WINDOW_OP,
    ISTFT_OP,
    RNN_LAYER_OP,
    ROTATE_OP,
    STFT_OP,
    TRANSFORM_OP,
    folded_axis,
    overlap_add,
    rotate,
)
from blockwave.export.lowering._deferred_stft import lower_istft, lower_stft
from blockwave.export.lowering._dynamic_views import VIEW_RULES, reshape
from blockwave.export.lowering._onnx_nodes import onnx_node
from blockwave.export.lowering._pairs import Pair
from blockwave.export.lowering._pruned_transforms import lower_transform
from blockwave.export.lowering._rearrangements import lower_depth_to_space, lower_space_to_depth
from blockwave.export.lowering._recurrent import lower_rnn_layer
from blockwave.export.lowering._resizing import lower_nearest, lower_smooth
from blockwave.export.lowering._rotations import roll
from blockwave.models.functional import depth_to_space_op, space_to_depth_op, torch_padding
from blockwave.ops import DOMAIN, FFT_CONV, MAX_SPATIAL_AXES, conv_output_size, conv_output_sizes, fast_length
from blockwave.torch_internals import (
    ANTIALIASED_BICUBIC,
    ANTIALIASED_BILINEAR,
    LAZY_NEGATION,
    UNSAFE_VIEW,
    is_concrete_int,
    size_formula,
    statically_known_true,
)

# FftConv for each index of a further first axis. A later pass makes it a Scan.
FFT_CONV_EACH = "FftConvEach"


def lower_fft_conv(x: Tensor, weight: Tensor, pads: Sequence[int], group: int) -> Tensor:
    rank = x.ndim - 2
    if rank > MAX_SPATIAL_AXES:
        return _by_transforms(x, weight, pads, group)
    if not all(map(is_concrete_int, pads)):
        x, pads = functional.pad(x, torch_padding(pads)), [0] * len(pads)
    sizes = conv_output_sizes(x.shape[2:], weight.shape[2:], pads)
    shape = [x.shape[0], weight.shape[0], *sizes]
    fixed = int(size_formula(group).as_coeff_Mul()[0])
    attributes = FFT_CONV.node_attributes(pads=[int(pad) for pad in pads], group=fixed)
    if is_concrete_int(group):
        return onnx_node(f"{DOMAIN}::{FFT_CONV.name}", [x, weight], attributes, shape)

    # Each batch item has its own kernel. `group` is an attribute, so its dynamic factor is a loop.
    count, inputs, outputs = group // fixed, weight.shape[1] * fixed, weight.shape[0] // group * fixed
    operands = [x.unflatten(1, (count, inputs)).transpose(0, 1), weight.unflatten(0, (count, outputs))]
    each = onnx_node(f"{DOMAIN}::{FFT_CONV_EACH}", operands, attributes, [count, shape[0], outputs, *sizes])
    return each.transpose(0, 1).reshape(shape)


def _by_transforms(x: Tensor, weight: Tensor, pads: Sequence[int], group: int) -> Tensor:
    """For more axes than FftConv has."""
    rank, axes = x.ndim - 2, list(range(2, x.ndim))
    padded = functional.pad(x.float(), torch_padding(pads))
    lengths = [fast_length(size) if isinstance(size, int) else size for size in padded.shape[2:]]
    signal, filters = (
        lower_transform(t, axes, lengths, False, "output", 0).written() for t in (padded, weight.float())
    )
    bins = signal.shape[2:]
    signal = signal.map(lambda part: part.flatten(2).unflatten(1, (group, 1, weight.shape[1])))
    filters = filters.conj().map(lambda part: part.flatten(2).unflatten(0, (group, weight.shape[0] // group)))
    product = (signal * filters).map(lambda part: part.sum(3).reshape(x.shape[0], weight.shape[0], *bins))
    y: Tensor = lower_transform(product, axes, lengths, True, "input", 1).written()
    crops = [conv_output_size(padded.shape[axis], weight.shape[axis], 0, 0) - y.shape[axis] for axis in axes]
    return functional.pad(y, torch_padding([0] * rank + crops)).to(x.dtype)


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    dtype = torch.result_type(y, x)
    angle = Pair(x.float(), y.float()).angle()
    return angle.to(dtype) if dtype.is_floating_point else angle


def _slice(x: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Tensor:
    """PyTorch treats a cut to a dynamic length differently when it keeps everything, and would bar one case."""
    if not (
        isinstance(end, torch.SymInt)
        and statically_known_true(end >= 0)
        and (start is None or statically_known_true(start == 0))
        and step == 1
    ):
        return torch.ops.aten.slice.Tensor(x, dim, start, end, step)  # type: ignore[no-any-return]
    shape = [torch.sym_min(size, end) if index == dim % x.ndim else size for index, size in enumerate(x.shape)]
    limits = [torch.full((1,), number, dtype=torch.int64) for number in (0, end, dim)]
    return onnx_node("Slice", [x, *limits], {}, shape)


def _fold(
    x: Tensor, size: list[int], kernel: list[int], dilation: list[int], padding: list[int], stride: list[int]
) -> Tensor:
    """Along one axis it is an overlap-add. Col2Im is slow at that, and TensorRT-RTX does not have it."""
    axis = folded_axis(size, kernel, dilation, padding, stride)
    if axis is None:
        return torch.ops.aten.col2im.default(x, size, kernel, dilation, padding, stride)  # type: ignore[no-any-return]
    channels = x.shape[-2] // kernel[axis]
    items = channels * math.prod(x.shape[:-2])
    signal = overlap_add(x.reshape(items, kernel[axis], x.shape[-1]).mT, stride[axis])
    signal = functional.pad(signal, [-padding[axis], padding[axis] + size[axis] - signal.shape[1]])
    return signal.reshape(*x.shape[:-2], channels, *size)


def _arange(start: float, end: float, step: float = 1, **options: Any) -> Tensor:
    """Range counts its elements in float32, and its values drift, because it adds step after step."""
    dtype = options.pop("dtype", None)
    is_whole = all(isinstance(number, int | torch.SymInt) for number in (start, end, step))
    if is_whole or (dtype is not None and not dtype.is_floating_point):
        return torch.arange(start, end, step, dtype=dtype, **options)
    steps = torch.arange(math.ceil((end - start) / step), **options)
    steps = steps.double() if dtype == torch.float64 else steps.float()
    return (steps * step + start).to(dtype or torch.float32)


_SMOOTH_RESIZES = [
    torch.ops.aten.upsample_linear1d.vec,
    torch.ops.aten.upsample_bilinear2d.vec,
    torch.ops.aten.upsample_bicubic2d.vec,
    torch.ops.aten.upsample_trilinear3d.vec,
    ANTIALIASED_BILINEAR.vec,
    ANTIALIASED_BICUBIC.vec,
]

RULES: dict[Any, Callable[..., Any]] = {
    torch.ops.blockwave.fft_conv.default: lower_fft_conv,
    TRANSFORM_OP: lower_transform,
    STFT_OP: lower_stft,
    ISTFT_OP: lower_istft,
    ROTATE_OP: rotate,
    RNN_LAYER_OP: lower_rnn_layer,
    torch.ops.aten.roll.default: roll,
    torch.ops.aten.col2im.default: _fold,
    CHECKED_WINDOW_OP: lambda window, hop, count, start, kept: window,  # an input, so the graph checks it
    space_to_depth_op: lower_space_to_depth,
    depth_to_space_op: lower_depth_to_space,
    torch.ops.aten.pixel_unshuffle.default: lambda x, side: lower_space_to_depth(x, (side, side), "crd", False),
    torch.ops.aten.atan2.default: _atan2,
    torch.ops.aten.arctan2.default: _atan2,
    torch.ops.aten.slice.Tensor: _slice,
    torch.ops.aten.upsample_nearest1d.vec: lower_nearest,
    torch.ops.aten.upsample_nearest2d.vec: lower_nearest,
    torch.ops.aten.upsample_nearest3d.vec: lower_nearest,
    **{resize: functools.partial(lower_smooth, resize) for resize in _SMOOTH_RESIZES},
    **VIEW_RULES,
    torch.ops.aten.arange.start: _arange,
    torch.ops.aten.arange.start_step: _arange,
    # A rule's result may have other strides than what it replaces.
    torch.ops.aten.view.default: reshape,
    UNSAFE_VIEW.default: reshape,
    # The imaginary part of a conjugate is a view with a change of sign pending.
    LAZY_NEGATION.default: lambda x: -x,
    torch.ops.aten.resolve_neg.default: lambda x: x,
}
