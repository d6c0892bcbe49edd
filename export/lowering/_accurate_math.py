"""ONNX forms of elementwise functions, for those where the exporter's own overflows, cancels or rounds otherwise.

Each takes the arguments of the ATen operator, after the exporter has promoted them to one type.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import onnx_ir as ir
from onnxscript import opset18
from onnxscript.function_libs.torch_lib.ops import core as stock

op: Any = opset18
# Below this, four terms of a series are exact to float32. Above it, adding 1 costs at most five bits.
_SMALL = 1 / 32


def constant(value: float, dtype: ir.DataType = ir.DataType.FLOAT) -> Any:
    return op.Constant(value=ir.tensor(value, dtype=dtype))


def _as_tensors(*operands: Any) -> tuple[ir.DataType, list[Any]]:
    """An operand may be a Python number."""
    dtype: Any = next(operand.dtype for operand in operands if isinstance(operand, ir.Value))
    return dtype, [operand if isinstance(operand, ir.Value) else constant(operand, dtype) for operand in operands]


def _in_float32(function: Callable[..., Any], keeps_double: bool = False) -> Callable[..., Any]:
    """PyTorch too computes these in float32, and rounds once."""

    @functools.wraps(function)
    def widened(*operands: Any) -> Any:
        dtype, tensors = _as_tensors(*operands)
        if keeps_double and dtype == ir.DataType.DOUBLE:
            return function(*(op.Cast(tensor, to=dtype) for tensor in tensors))
        result = function(*(op.Cast(tensor, to=ir.DataType.FLOAT) for tensor in tensors))
        return op.Cast(result, to=dtype) if dtype.is_floating_point() else result

    return widened


def signbit(x: Any) -> Any:
    """The reciprocal of -0 is -inf."""
    if not x.dtype.is_floating_point():
        return stock.aten_signbit(x)
    x = op.Cast(x, to=ir.DataType.FLOAT)
    return op.Less(op.Add(x, op.Reciprocal(x)), constant(0))


def _series_if_small(x: Any, coefficients: Sequence[float], otherwise: Any) -> Any:
    """The coefficients are those of x, x**2 and so on."""
    series = op.Mul(x, constant(coefficients[-1]))
    for coefficient in reversed(coefficients[:-1]):
        series = op.Mul(x, op.Add(series, constant(coefficient)))
    return op.Where(op.Greater(op.Abs(x), constant(_SMALL)), otherwise, series)


@_in_float32
def log1p(x: Any) -> Any:
    return _series_if_small(x, [1, -1 / 2, 1 / 3, -1 / 4], op.Log(op.Add(x, constant(1))))


@_in_float32
def expm1(x: Any) -> Any:
    return _series_if_small(x, [1, 1 / 2, 1 / 6, 1 / 24], op.Sub(op.Exp(x), constant(1)))


@_in_float32
def log_sigmoid(x: Any) -> Any:
    return op.Neg(op.Softplus(op.Neg(x)))


def _log_of_sum(x: Any, y: Any, log_of_base: float = 1.0) -> Any:
    gap = op.Where(op.Equal(x, y), constant(0), op.Abs(op.Sub(x, y)))  # equal infinities have none
    return op.Add(op.Max(x, y), op.Div(op.Softplus(op.Mul(gap, constant(-log_of_base))), constant(log_of_base)))


@_in_float32
def logaddexp(x: Any, y: Any) -> Any:
    return _log_of_sum(x, y)


@_in_float32
def logaddexp2(x: Any, y: Any) -> Any:
    return _log_of_sum(x, y, math.log(2))


def logcumsumexp(x: Any, dim: int) -> Any:
    """Each step doubles the run that is summed. One shift for the whole axis would lose the early, small terms."""
    rank = len(x.shape)
    if rank == 0:
        return op.Identity(x)
    # With a dynamic size, the steps that reach past its start add nothing.
    longest = x.shape[dim] if isinstance(x.shape[dim], int) else 2**31
    axis, total = op.Constant(value_ints=[dim % rank]), op.Cast(x, to=ir.DataType.FLOAT)
    size = op.Gather(op.Shape(x), axis)
    for step in range(max(longest - 1, 0).bit_length()):
        distance = op.Min(size, op.Constant(value_ints=[2**step]))
        kept = op.Slice(total, op.Constant(value_ints=[0]), op.Sub(size, distance), axis)
        gap = op.Expand(constant(-math.inf), op.Shape(op.Slice(total, op.Constant(value_ints=[0]), distance, axis)))
        total = _log_of_sum(total, op.Concat(gap, kept, axis=dim))
    return op.Cast(total, to=x.dtype)


def _truncated_remainder(x: Any, y: Any) -> tuple[Any, Any]:
    """C's fmod, which is exact, and where its sign is not the divisor's, as Python's % has it."""
    rest = op.Mod(x, y, fmod=1)
    return rest, op.Less(op.Mul(op.Sign(rest), op.Sign(y)), op.CastLike(constant(0), x))


@functools.partial(_in_float32, keeps_double=True)
def _float_remainder(x: Any, y: Any) -> Any:
    rest, wrong_sign = _truncated_remainder(x, y)
    return op.Where(wrong_sign, op.Add(rest, y), rest)


@functools.partial(_in_float32, keeps_double=True)
def _float_floor_divide(x: Any, y: Any) -> Any:
    """1 // 0.1 is 9, though the quotient rounds to 10."""
    rest, wrong_sign = _truncated_remainder(x, y)
    quotient = op.Sub(op.Div(op.Sub(x, rest), y), op.CastLike(wrong_sign, x))
    return op.Where(op.Equal(y, op.CastLike(constant(0), y)), op.Div(x, y), op.Round(quotient))


def remainder(x: Any, y: Any) -> Any:
    dtype, tensors = _as_tensors(x, y)
    return _float_remainder(x, y) if dtype.is_floating_point() else op.Mod(*tensors)


def floor_divide(x: Any, y: Any) -> Any:
    """ONNX's Div rounds integers towards zero."""
    dtype, (dividend, divisor) = _as_tensors(x, y)
    if dtype.is_floating_point():
        return _float_floor_divide(x, y)
    return op.Div(op.Sub(dividend, op.Mod(dividend, divisor)), divisor)


def divide(x: Any, y: Any, rounding_mode: str | None = None) -> Any:
    """The exporter divides integers in float32, which holds them only up to 2**24."""
    dtype, tensors = _as_tensors(x, y)
    if rounding_mode == "floor":
        return floor_divide(x, y)
    if rounding_mode == "trunc" and dtype.is_integer():
        return op.Div(*tensors)
    return stock.aten_div_mode(x if isinstance(x, ir.Value) else tensors[0], tensors[1], rounding_mode)
