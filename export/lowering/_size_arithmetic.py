"""ONNX forms of Python's arithmetic on sizes, where it involves a float.

Python computes in float64 and the exporter in float32, so `int(90 * 0.7)` would be 63 in the graph and 62 in the model.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import onnx_ir as ir
import torch

from blockwave.errors import InputError
from blockwave.export.lowering._accurate_math import constant, op

_DOUBLE = ir.DataType.DOUBLE
# The exporter declares every float size as float32. So each result is a Cast to that, which remembers its input.
_EXACT_VALUE = "blockwave.exact_value"


def _is_float(operand: Any) -> bool:
    if isinstance(operand, ir.Value):
        return operand.dtype is not None and operand.dtype.is_floating_point()
    return isinstance(operand, float)


def _exact(operand: Any) -> Any:
    if not isinstance(operand, ir.Value):
        return constant(float(operand), _DOUBLE)
    return operand.meta[_EXACT_VALUE] if _EXACT_VALUE in operand.meta else op.Cast(operand, to=_DOUBLE)


def _float_size(exact: Any) -> Any:
    rounded = op.Cast(exact, to=ir.DataType.FLOAT)
    rounded.meta[_EXACT_VALUE] = exact
    return rounded


def _arithmetic(of_floats: Callable[..., Any], of_integers: Callable[..., Any]) -> Callable[..., Any]:
    def translate(first: Any, second: Any) -> Any:
        if _is_float(first) or _is_float(second):
            return _float_size(of_floats(_exact(first), _exact(second)))
        return of_integers(first, second)

    return translate


def _rounding(node: Callable[..., Any]) -> Callable[..., Any]:
    def translate(size: Any) -> Any:
        return op.Cast(node(_exact(size)), to=ir.DataType.INT64) if _is_float(size) else op.Identity(size)

    return translate


def _round(size: Any, ndigits: int | None = None) -> Any:
    if ndigits is not None:
        raise InputError("round does not export with ndigits, where it is given a dynamic size")
    return _rounding(op.Round)(size)


def _negate(size: Any) -> Any:
    return _float_size(op.Neg(_exact(size))) if _is_float(size) else op.Neg(size)


def _divide(first: Any, second: Any) -> Any:
    return _float_size(op.Div(_exact(first), _exact(second)))


def _to_float(size: Any) -> Any:
    return _float_size(_exact(size))


FLOAT_SIZE_TRANSLATIONS: dict[Any, Callable[..., Any]] = {
    torch.sym_float: _to_float,
    operator.truediv: _divide,
    operator.neg: _negate,
    operator.add: _arithmetic(op.Add, op.Add),
    operator.sub: _arithmetic(op.Sub, op.Sub),
    operator.mul: _arithmetic(op.Mul, op.Mul),
    operator.pow: _arithmetic(op.Pow, op.Pow),
    torch.sym_max: _arithmetic(op.Max, op.Max),
    torch.sym_min: _arithmetic(op.Min, op.Min),
    math.floor: _rounding(op.Floor),
    math.ceil: _rounding(op.Ceil),
    math.trunc: _rounding(op.Identity),
    round: _round,
}
