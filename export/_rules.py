"""The ONNX form of each of blockwave's operations."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import is_concrete_int
from torch.nn import functional

from blockwave import _contract
from blockwave._errors import InputError
from blockwave.export._nodes import onnx_node
from blockwave.export._rearrangements import depth_to_space, space_to_depth
from blockwave.models._fft_conv import torch_padding

# FftConv for each index of a further first axis. A later pass makes it a Scan.
FFT_CONV_EACH = "FftConvEach"


def _fft_conv(x: Tensor, weight: Tensor, pads: Sequence[int], group: int) -> Tensor:
    rank = x.ndim - 2
    if rank > _contract.MAX_SPATIAL_AXES:
        raise InputError(f"it convolves {rank} axes, and ONNX files convolve at most {_contract.MAX_SPATIAL_AXES}")
    if not all(map(is_concrete_int, pads)):
        x, pads = functional.pad(x, torch_padding(pads)), [0] * len(pads)
    sizes = [x.shape[2 + i] + pads[i] + pads[rank + i] - weight.shape[2 + i] + 1 for i in range(rank)]
    shape = [x.shape[0], weight.shape[0], *sizes]
    fixed = int(group.node.expr.as_coeff_Mul()[0]) if isinstance(group, torch.SymInt) else group
    attributes = _contract.attributes([int(pad) for pad in pads], fixed, constant_weight=False)
    if is_concrete_int(group):
        return onnx_node(f"{_contract.DOMAIN}::{_contract.OP_TYPE}", [x, weight], attributes, shape)

    # Each batch item has its own kernel. `group` is an attribute, so its dynamic factor is a loop.
    count, inputs, outputs = group // fixed, weight.shape[1] * fixed, weight.shape[0] // group * fixed
    operands = [x.unflatten(1, (count, inputs)).transpose(0, 1), weight.unflatten(0, (count, outputs))]
    each = onnx_node(f"{_contract.DOMAIN}::{FFT_CONV_EACH}", operands, attributes, [count, shape[0], outputs, *sizes])
    return each.transpose(0, 1).reshape(shape)


RULES: dict[Any, Callable[..., Any]] = {
    torch.ops.blockwave.fft_conv.default: _fft_conv,
    torch.ops.blockwave.space_to_depth.default: space_to_depth,
    torch.ops.blockwave.depth_to_space.default: depth_to_space,
}
