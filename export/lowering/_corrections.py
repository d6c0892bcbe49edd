"""Replaces those of the exporter's translations that give other values than PyTorch.

They apply after the exporter has decomposed the graph, so they also reach every alias and composite of an operation.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import onnx_ir as ir
import torch
from onnxscript.function_libs.torch_lib.ops import core as stock
from onnxscript.function_libs.torch_lib.ops import nn as stock_nn
from torch import fx
from torch.export import ExportedProgram

from blockwave.errors import InputError
from blockwave.export.lowering import _accurate_math as accurate
from blockwave.export.lowering._accurate_math import constant, op
from blockwave.export.lowering._float64_translations import FLOAT64_TRANSLATIONS
from blockwave.export.lowering._size_arithmetic import FLOAT_SIZE_TRANSLATIONS
from blockwave.torch_internals import ANTIALIASED_BICUBIC, ANTIALIASED_BILINEAR, statically_known_true

aten = torch.ops.aten


def corrected_translations(program: ExportedProgram) -> dict[Any, Callable[..., Any]]:
    """A `custom_translation_table` for `torch.onnx.export`."""
    graphs = [module.graph for module in program.graph_module.modules() if isinstance(module, fx.GraphModule)]
    divisions = [node for graph in graphs for node in graph.find_nodes(op="call_function", target=operator.floordiv)]
    table = CORRECTIONS | FLOAT64_TRANSLATIONS | FLOAT_SIZE_TRANSLATIONS
    # Sizes keep their plain Div, unless one may be negative, as in the ceiling -(-n // 4).
    if not all(_is_never_negative(operand) for node in divisions for operand in node.args):
        table[operator.floordiv] = accurate.floor_divide
    return table


def _is_never_negative(operand: Any) -> bool:
    value = operand.meta["val"] if isinstance(operand, fx.Node) else operand
    return isinstance(value, int | torch.SymInt) and statically_known_true(value >= 0)


def _integer(value: int) -> Any:
    return constant(value, ir.DataType.INT64)


def _copy(target: Any, source: Any, non_blocking: bool = False) -> Any:
    """The exporter's does not broadcast."""
    cast = op.CastLike(source, target)
    same_shape = isinstance(source, ir.Value) and source.shape == target.shape
    return cast if same_shape else op.Expand(cast, op.Shape(target))


def _diagonal(x: Any, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Any:
    """The exporter's multiplies by an identity matrix, so an infinity elsewhere makes a NaN."""
    rank = len(x.shape)
    others = [axis for axis in range(rank) if axis not in (dim1 % rank, dim2 % rank)]
    matrices = op.Transpose(x, perm=[*others, dim1 % rank, dim2 % rank])
    rows, columns = (op.Gather(op.Shape(x), _integer(axis)) for axis in (dim1, dim2))
    first_row, first_column = _integer(max(-offset, 0)), _integer(max(offset, 0))
    steps = op.Range(_integer(0), op.Min(op.Sub(rows, first_row), op.Sub(columns, first_column)), _integer(1))
    places = op.Add(op.Mul(op.Add(steps, first_row), columns), op.Add(steps, first_column))
    return op.Gather(op.Reshape(matrices, op.Constant(value_ints=[0] * len(others) + [-1])), places, axis=-1)


def _any(x: Any, dim: int | Sequence[int] | None = None, keepdim: bool = False) -> Any:
    """The exporter's is true of an empty tensor."""
    axes = [dim] if isinstance(dim, int) else list(range(len(x.shape))) if dim is None else list(dim)
    truths = op.Cast(x, to=ir.DataType.BOOL)
    if not axes or not len(x.shape):
        return truths
    largest = op.ReduceMax(op.Cast(truths, to=ir.DataType.INT64), op.Constant(value_ints=axes), keepdims=keepdim)
    return op.Greater(largest, _integer(0))


def _add_to_product(translation: Callable[..., Any]) -> Callable[..., Any]:
    """With a beta of 0, PyTorch does not read the addend, which may hold anything."""

    def translate(addend: Any, first: Any, second: Any, beta: float = 1.0, alpha: float = 1.0) -> Any:
        return translation(constant(0, first.dtype) if beta == 0 else addend, first, second, beta=beta, alpha=alpha)

    return translate


def _cast_to(x: Any, dtype: int | None) -> Any:
    """PyTorch casts before it reduces, and the exporter after. It writes a missing dtype as -1."""
    return x if dtype in (None, -1) else op.Cast(x, to=dtype)


def _mean(x: Any, dim: Sequence[int] | None, keepdim: bool = False, dtype: int | None = None) -> Any:
    if not len(x.shape):
        return op.Identity(_cast_to(x, dtype))
    axes = op.Constant(value_ints=list(dim or range(len(x.shape))))
    return op.ReduceMean(_cast_to(x, dtype), axes, keepdims=keepdim)


def _softmax(node: Callable[..., Any]) -> Callable[..., Any]:
    def translate(x: Any, dim: int, dtype: int | None = None) -> Any:
        if len(x.shape):
            return node(_cast_to(x, dtype), axis=dim)
        return op.Squeeze(node(op.Unsqueeze(_cast_to(x, dtype), op.Constant(value_ints=[0])), axis=0))

    return translate


def _elu(x: Any, alpha: float = 1.0, scale: float = 1.0, input_scale: float = 1.0) -> Any:
    """`input_scale` is for negative values alone."""
    result = stock_nn.aten_elu(x, alpha, scale, input_scale)
    if input_scale == 1:
        return result
    return op.Where(op.Greater(x, constant(0, x.dtype)), op.Mul(x, constant(scale, x.dtype)), result)


def _attention(query: Any, key: Any, value: Any, attn_mask: Any = None, *args: Any, **options: Any) -> Any:
    """A query that may attend to no key gives zeros, where the exporter's gives the mean of the values."""
    result = stock_nn.aten_scaled_dot_product_attention(query, key, value, attn_mask, *args, **options)
    if attn_mask is None:
        return result
    is_boolean = attn_mask.dtype == ir.DataType.BOOL
    allowed = attn_mask if is_boolean else op.Greater(attn_mask, constant(-math.inf, attn_mask.dtype))
    most = op.ReduceMax(op.Cast(allowed, to=ir.DataType.FLOAT), op.Constant(value_ints=[-1]))
    return op.Where(op.Cast(most, to=ir.DataType.BOOL), result, constant(0, query.dtype))


def _bernoulli(chances: Any) -> Any:
    """Two Bernoulli nodes of one input would be merged as a common subexpression."""
    single = op.Cast(chances, to=ir.DataType.FLOAT)
    return op.CastLike(op.Less(op.RandomUniformLike(single), single), chances)


def _shift(translation: Callable[..., Any], by_power: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """The exporter's goes through unsigned types, which TensorRT does not have."""

    def translate(x: Any, other: Any) -> Any:
        if not isinstance(other, int):
            return translation(x, op.CastLike(other, x))
        if x.dtype in (ir.DataType.INT32, ir.DataType.INT64) and 0 <= other < x.dtype.bitwidth - 1:
            return by_power(x, constant(1 << other, x.dtype))
        return translation(x, constant(other, x.dtype))

    return translate


def _antialiased(translation: Callable[..., Any], **filter_attributes: Any) -> Callable[..., Any]:
    """The exporter's ignores the factors, which matter where they do not give a whole size."""

    def translate(
        x: Any, size: Any, align_corners: bool, scales_h: float | None = None, scales_w: float | None = None
    ) -> Any:
        if align_corners:
            raise InputError("interpolate does not export with both antialias=True and align_corners=True")
        if scales_h is None or scales_w is None:
            return translation(x, size, align_corners)
        factors = op.Constant(value_floats=[1.0, 1.0, scales_h, scales_w])
        return op.Resize(x, None, factors, antialias=1, exclude_outside=1, **filter_attributes)

    return translate


CORRECTIONS: dict[Any, Callable[..., Any]] = {
    aten.signbit.default: accurate.signbit,
    aten.log1p.default: accurate.log1p,
    aten.expm1.default: accurate.expm1,
    aten.special_expm1.default: accurate.expm1,
    aten.log_sigmoid.default: accurate.log_sigmoid,
    aten.logaddexp.default: accurate.logaddexp,
    aten.logaddexp2.default: accurate.logaddexp2,
    aten.logcumsumexp.default: accurate.logcumsumexp,
    **dict.fromkeys([aten.floor_divide.default, aten.floor_divide.Scalar], accurate.floor_divide),
    **dict.fromkeys([aten.remainder.Tensor, aten.remainder.Scalar, aten.remainder.Scalar_Tensor], accurate.remainder),
    **dict.fromkeys([aten.div.Tensor_mode, aten.div.Scalar_mode], accurate.divide),
    **dict.fromkeys([aten.any.default, aten.any.dim, aten.any.dims], _any),
    **dict.fromkeys([aten.diagonal.default, aten.diagonal_copy.default], _diagonal),
    **dict.fromkeys(
        [aten.__lshift__.Scalar, aten.bitwise_left_shift.Tensor_Scalar], _shift(stock.aten_bitwise_left_shift, op.Mul)
    ),
    **dict.fromkeys(
        [aten.__rshift__.Scalar, aten.bitwise_right_shift.Tensor_Scalar],
        _shift(stock.aten_bitwise_right_shift, accurate.floor_divide),
    ),
    aten.copy.default: _copy,
    aten.addbmm.default: _add_to_product(stock.aten_addbmm),
    aten.addmv.default: _add_to_product(stock.aten_addmv),
    aten.baddbmm.default: _add_to_product(stock.aten_baddbmm),
    aten.mean.dim: _mean,
    aten.softmax.int: _softmax(op.Softmax),
    aten.log_softmax.int: _softmax(op.LogSoftmax),
    aten.elu.default: _elu,
    aten.scaled_dot_product_attention.default: _attention,
    aten.bernoulli.default: _bernoulli,
    ANTIALIASED_BILINEAR.default: _antialiased(stock_nn.aten__upsample_bilinear2d_aa, mode="linear"),
    ANTIALIASED_BICUBIC.default: _antialiased(stock_nn.aten__upsample_bicubic2d_aa, mode="cubic", cubic_coeff_a=-0.5),
}
