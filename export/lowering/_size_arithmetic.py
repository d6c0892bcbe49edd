"""ONNX forms of Python's arithmetic on sizes, where it involves a float or a size's bits.

Python computes in float64 and the exporter in float32, so `int(90 * 0.7)` would be 63 in the graph and 62 in the model.
TensorRT has no float64, so a float that is rounded takes one of the integer forms of `_whole_sizes` where it can.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir
import torch

from blockwave.errors import InputError
from blockwave.export.capture.size_code import LOGARITHMS, SINGLE_PRECISION_MARK
from blockwave.export.lowering import _whole_sizes as whole
from blockwave.export.lowering._accurate_math import constant, op
from blockwave.torch_internals import SIZE_COS, SIZE_LOG2, SIZE_SIN

_DOUBLE = ir.DataType.DOUBLE
# The exporter declares every float size as float32. So each result is a Cast to that, which remembers its input.
_EXACT_VALUE = "blockwave.exact_value"
# For a logarithm to base 2, what it was taken of.
_ANTILOGARITHM = "blockwave.antilogarithm"


def _is_float(operand: Any) -> bool:
    if isinstance(operand, ir.Value):
        return operand.dtype is not None and operand.dtype.is_floating_point()
    return isinstance(operand, float)


def _exact(operand: Any) -> Any:
    if not isinstance(operand, ir.Value):
        return constant(float(operand), _DOUBLE)
    return operand.meta[_EXACT_VALUE] if _EXACT_VALUE in operand.meta else op.Cast(operand, to=_DOUBLE)


def _float_size(exact: Any, function: Callable[..., Any], *operands: Any) -> Any:
    """`exact` is Python's `function` of the operands."""
    rounded = op.Cast(exact, to=ir.DataType.FLOAT)
    rounded.meta[_EXACT_VALUE] = exact
    whole.describe(rounded, function, operands)
    return rounded


def _arithmetic(function: Callable[..., Any], node: Callable[..., Any]) -> Callable[..., Any]:
    def translate(first: Any, second: Any) -> Any:
        if _is_float(first) or _is_float(second):
            return _float_size(node(_exact(first), _exact(second)), function, first, second)
        return node(first, second)

    return translate


def _rounding(function: Callable[[float], int], node: Callable[..., Any]) -> Callable[..., Any]:
    def translate(size: Any) -> Any:
        if not _is_float(size):
            return op.Identity(size)
        result = whole.rounded(size, function)
        return op.Cast(node(_exact(size)), to=ir.DataType.INT64) if result is None else result

    return translate


def _round(size: Any, ndigits: int | None = None) -> Any:
    if ndigits is not None:
        raise InputError("round does not export with ndigits, where it is given a dynamic size")
    return _rounding(round, op.Round)(size)


def _unary(function: Callable[..., Any], node: Callable[..., Any]) -> Callable[..., Any]:
    def translate(size: Any) -> Any:
        return _float_size(node(_exact(size)), function, size) if _is_float(size) else node(size)

    return translate


def _periodic(function: Callable[..., Any], node: Callable[..., Any]) -> Callable[..., Any]:
    """ONNX Runtime lacks some of them in float64."""
    return _unary(function, lambda exact: op.Cast(node(op.Cast(exact, to=ir.DataType.FLOAT)), to=_DOUBLE))


def _log2(size: Any) -> Any:
    result = _float_size(op.Div(op.Log(_exact(size)), _exact(math.log(2))), math.log2, size)
    result.meta[_ANTILOGARITHM] = size
    return result


def _multiply(first: Any, second: Any) -> Any:
    if isinstance(second, float) and second in LOGARITHMS and _ANTILOGARITHM in first.meta:
        return _float_size(op.Mul(_exact(first), _exact(second)), LOGARITHMS[second], first.meta[_ANTILOGARITHM])
    return _arithmetic(operator.mul, op.Mul)(first, second)


def _divide(first: Any, second: Any) -> Any:
    quotient = op.Div(_exact(first), _exact(second))
    if isinstance(second, float) and second == SINGLE_PRECISION_MARK:
        single = op.Cast(op.Cast(quotient, to=ir.DataType.FLOAT), to=_DOUBLE)
        return _float_size(single, lambda number: float(np.float32(number / second)), first)
    return _float_size(quotient, operator.truediv, first, second)


def _power(base: Any, exponent: Any) -> Any:
    if _is_float(base) or _is_float(exponent):
        return _arithmetic(operator.pow, op.Pow)(base, exponent)
    return whole.power(base, exponent)


def _remainder(dividend: Any, divisor: Any) -> Any:
    """For floats, Mod gives the dividend's sign, and Python the divisor's."""
    if not (_is_float(dividend) or _is_float(divisor)):
        return op.Mod(dividend, divisor)
    left = op.Mod(_exact(dividend), _exact(divisor), fmod=1)
    exact = op.Sub(left, op.Mul(op.Floor(op.Div(left, _exact(divisor))), _exact(divisor)))
    return _float_size(exact, operator.mod, dividend, divisor)


def _to_float(size: Any) -> Any:
    return _float_size(_exact(size), float, size)


def in_float64(number: Any) -> Any:
    """A float size gets back the digits that the exporter drops."""
    return _exact(number)


FLOAT_SIZE_TRANSLATIONS: dict[Any, Callable[..., Any]] = {
    torch.sym_float: _to_float,
    operator.truediv: _divide,
    operator.neg: _unary(operator.neg, op.Neg),
    operator.abs: _unary(abs, op.Abs),
    operator.add: _arithmetic(operator.add, op.Add),
    operator.sub: _arithmetic(operator.sub, op.Sub),
    operator.mul: _multiply,
    operator.mod: _remainder,
    operator.pow: _power,
    torch.sym_max: _arithmetic(max, op.Max),
    torch.sym_min: _arithmetic(min, op.Min),
    torch.sym_sqrt: _unary(math.sqrt, op.Sqrt),
    SIZE_LOG2: _log2,
    SIZE_SIN: _periodic(math.sin, op.Sin),
    SIZE_COS: _periodic(math.cos, op.Cos),
    math.floor: _rounding(math.floor, op.Floor),
    math.ceil: _rounding(math.ceil, op.Ceil),
    math.trunc: _rounding(math.trunc, op.Identity),
    round: _round,
}
