"""FftConv in PyTorch: what `conv` computes with zero padding and groups, over any number of axes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from blockwave.models.functional._checks import require
from blockwave.ops import conv_output_shape, conv_output_sizes, transform_lengths


def fft_conv(x: Tensor, weight: Tensor, pads: Sequence[int], group: int) -> Tensor:
    """`pads` lists every axis's start, then every axis's end."""
    if not torch.compiler.is_compiling():
        return _correlate(x, weight, pads, group)
    for size in conv_output_sizes(x.shape[2:], weight.shape[2:], pads):
        require(size >= 1, lambda: f"the kernel {tuple(weight.shape[2:])} is larger than the padded input")
    # One opaque node: export can find it, and no transform length gets tied to a dynamic size.
    result: Tensor = fft_conv_op(x, weight, list(pads), group)
    return result


def torch_padding(pads: Sequence[int]) -> list[int]:
    """ONNX's order of pads, as `functional.pad` wants them."""
    rank = len(pads) // 2
    return [pads[side * rank + axis] for axis in reversed(range(rank)) for side in (0, 1)]


def _correlate(x: Tensor, weight: Tensor, pads: Sequence[int], group: int) -> Tensor:
    batch, _, *sizes = shape = conv_output_shape(x.shape, weight.shape, pads, group)
    if batch == 0:  # FFT libraries refuse an empty batch
        return (x.sum() + weight.sum()).expand(shape).clone()
    rank = len(sizes)
    axes = tuple(range(-rank, 0))
    lengths = transform_lengths(x.shape[2:], weight.shape[2:], pads)
    ends = [length - size - start for length, size, start in zip(lengths, x.shape[2:], pads, strict=False)]
    precision = torch.promote_types(x.dtype, torch.float32)

    signal = torch.fft.rfftn(functional.pad(x.to(precision), torch_padding([*pads[:rank], *ends])), dim=axes)
    # Not conj(), which only sets a flag that is ignored inside a custom op under torch.compile.
    filters = torch.fft.rfftn(weight.to(precision), lengths, axes).conj_physical()
    signal, filters = signal.unflatten(1, (group, -1)), filters.unflatten(0, (group, -1))
    if weight.shape[1] == 1:
        product = signal * filters.squeeze(2)
    else:
        product = torch.einsum("ngc...,gmc...->ngm...", signal, filters)
    result: Tensor = torch.fft.irfftn(product.flatten(1, 2), lengths, axes)
    return result[tuple(map(slice, shape))].to(x.dtype).contiguous()


@torch.library.custom_op("blockwave::fft_conv", mutates_args=())
def fft_conv_op(x: Tensor, weight: Tensor, pads: list[int], group: int) -> Tensor:
    result = _correlate(x, weight, pads, group)
    return result.clone(memory_format=torch.contiguous_format)


@fft_conv_op.register_fake
def _(x: Tensor, weight: Tensor, pads: list[int], group: int) -> Tensor:
    return x.new_empty(x.shape[0], weight.shape[0], *conv_output_sizes(x.shape[2:], weight.shape[2:], pads))


def _save_for_backward(ctx: Any, inputs: tuple[Tensor, Tensor, list[int], int], output: Tensor) -> None:
    x, weight, ctx.pads, ctx.group = inputs
    ctx.save_for_backward(x, weight)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None, None]:
    """Both gradients are correlations too, with batch and channels in other roles."""
    x, weight = ctx.saved_tensors
    pads, group, rank = ctx.pads, ctx.group, x.ndim - 2
    x_gradient = weight_gradient = None
    if ctx.needs_input_grad[0]:
        reverse = weight.unflatten(0, (group, -1)).transpose(1, 2).flatten(0, 1).flip(list(range(-rank, 0)))
        padded = fft_conv_op(gradient, reverse, [taps - 1 for taps in weight.shape[2:]] * 2, group)
        x_gradient = functional.pad(padded, [-pad for pad in torch_padding(pads)])
    if ctx.needs_input_grad[1]:
        by_channel = x.unflatten(1, (group, -1)).transpose(0, 2).flatten(1, 2)
        weight_gradient = fft_conv_op(by_channel, gradient.transpose(0, 1), pads, group).transpose(0, 1)
    return x_gradient, weight_gradient, None, None


fft_conv_op.register_autograd(_backward, setup_context=_save_for_backward)
