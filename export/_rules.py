"""The ONNX form of each of blockwave's operations."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import is_concrete_int
from torch.nn import functional

from blockwave import _contract
from blockwave._errors import InputError
from blockwave.models import _rearrange
from blockwave.models._checks import is_one
from blockwave.models._fft_conv import torch_padding

# FftConv for each index of a further first axis. A later pass makes it a Scan.
FFT_CONV_EACH = "FftConvEach"


def _node(op: str, inputs: Sequence[Tensor], attributes: dict[str, Any], shape: Sequence[int]) -> Tensor:
    version = _contract.VERSION if op.startswith(_contract.DOMAIN) else None
    return torch.onnx.ops.symbolic(op, inputs, attributes, dtype=inputs[0].dtype, shape=shape, version=version)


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
        return _node(f"{_contract.DOMAIN}::{_contract.OP_TYPE}", [x, weight], attributes, shape)

    # Each batch item has its own kernel. `group` is an attribute, so its dynamic factor is a loop.
    count, inputs, outputs = group // fixed, weight.shape[1] * fixed, weight.shape[0] // group * fixed
    operands = [x.unflatten(1, (count, inputs)).transpose(0, 1), weight.unflatten(0, (count, outputs))]
    each = _node(f"{_contract.DOMAIN}::{FFT_CONV_EACH}", operands, attributes, [count, shape[0], outputs, *sizes])
    return each.transpose(0, 1).reshape(shape)


def _has_standard_node(x: Tensor, block: Sequence[int], column_major: bool) -> bool:
    square = len(block) == 2 and block[0] == block[1]
    return square and x.ndim == 4 and not column_major and x.dtype in (torch.float32, torch.float16)


def _space_to_depth(x: Tensor, block: Sequence[int], order: str, column_major: bool) -> Tensor:
    # ONNX's node has DCR order. Opset 28 adds CRD, which TensorRT silently reads as DCR.
    if _has_standard_node(x, block, column_major) and (order == "dcr" or is_one(x.shape[1])):
        shape = [x.shape[0], x.shape[1] * math.prod(block), x.shape[2] // block[0], x.shape[3] // block[1]]
        return _node("SpaceToDepth", [x], {"blocksize": block[0]}, shape)
    return _rearrange.space_to_depth(x, block, order, column_major)


def _depth_to_space(x: Tensor, block: Sequence[int], order: str, column_major: bool) -> Tensor:
    if _has_standard_node(x, block, column_major):
        shape = [x.shape[0], x.shape[1] // math.prod(block), x.shape[2] * block[0], x.shape[3] * block[1]]
        return _node("DepthToSpace", [x], {"blocksize": block[0], "mode": order.upper()}, shape)
    return _rearrange.depth_to_space(x, block, order, column_major)


RULES: dict[Any, Callable[..., Any]] = {
    torch.ops.blockwave.fft_conv.default: _fft_conv,
    torch.ops.blockwave.space_to_depth.default: _space_to_depth,
    torch.ops.blockwave.depth_to_space.default: _depth_to_space,
}
