"""Integer nodes for sizes that Python works out with floats, powers or bits. They are exact on every back end."""

import bisect
import functools
import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from blockwave.export.lowering._accurate_math import constant, op

_INT = ir.DataType.INT64
_RATIO, _CURVE, _QUOTIENT = "blockwave.ratio", "blockwave.curve", "blockwave.quotient"
# For a float that is always whole, the same number as an integer.
_AS_INTEGER = "blockwave.as_integer"
_KEEP_WHOLE: dict[Any, Callable[..., Any]] = {
    float: op.Identity, operator.neg: op.Neg, operator.add: op.Add, operator.sub: op.Sub, operator.mul: op.Mul,
}  # fmt: skip
_LARGEST_SIZE = 2**48
# TensorRT computes a shape only from tensors of up to this many elements.
_LONGEST_TABLE = 64
_LOGARITHMS = (math.log, math.log2, math.log10)
_NO_REAL_NUMBER = (ArithmeticError, ValueError, TypeError)
_NOT_MONOTONIC = (abs, operator.mod, math.sin, math.cos)


class _Ratio(NamedTuple):
    """A float that is the nearest to an integer times `factor`. If `is_exact`, it is just that."""

    size: Any
    factor: Fraction
    is_exact: bool


class _Curve(NamedTuple):
    """A number that is a monotonic function of one integer."""

    size: Any
    function: Callable[[int], Any]
    has_logarithm: bool


def describe(result: Any, function: Callable[..., Any], operands: Sequence[Any]) -> None:
    """Notes what is known of a float that is Python's `function` of the operands."""
    places = [place for place, operand in enumerate(operands) if isinstance(operand, ir.Value)]
    integers = [_as_integer(operand) for operand in operands]
    if function in _KEEP_WHOLE and all(integer is not None for integer in integers):
        result.meta[_AS_INTEGER] = _KEEP_WHOLE[function](*map(_integer, integers))
        result.meta[_AS_INTEGER].dtype = _INT
    if function is operator.truediv and 1 in places and all(map(_is_integer, operands)):
        result.meta[_QUOTIENT] = operands
    if len(places) != 1:
        return
    place = places[0]
    source, before, after = operands[place], operands[:place], operands[place + 1 :]
    is_integer = source.dtype == _INT
    curve = source.meta.get(_CURVE, _Curve(source, int, False) if is_integer else None)
    has_pole = function is operator.truediv and place == 1
    if curve and function not in _NOT_MONOTONIC and not has_pole and (function is not operator.pow or place == 1):
        has_logarithm = curve.has_logarithm or function in _LOGARITHMS
        result.meta[_CURVE] = _Curve(curve.size, lambda n: function(*before, curve.function(n), *after), has_logarithm)
    ratio = _Ratio(source, Fraction(1), True) if is_integer else source.meta.get(_RATIO)
    if ratio and ratio.is_exact and not has_pole and function in (float, operator.mul, operator.truediv):
        result.meta[_RATIO] = _scaled(ratio, function, *before, *after)


def _is_integer(operand: Any) -> bool:
    return operand.dtype == _INT if isinstance(operand, ir.Value) else isinstance(operand, int)


def _as_integer(operand: Any) -> Any:
    """None unless it is known to be whole. A large constant could make a product that float64 rounds."""
    if isinstance(operand, ir.Value):
        return operand if operand.dtype == _INT else operand.meta.get(_AS_INTEGER)
    return int(operand) if float(operand).is_integer() and abs(operand) <= 2**24 else None


def _scaled(ratio: _Ratio, function: Callable[..., Any], number: float = 1) -> _Ratio | None:
    """None for a number such as 0.7, which has so many binary digits that the product's rounding can show."""
    if not 0 < number < math.inf or max(number.as_integer_ratio()) > 2**24:
        return None
    factor = ratio.factor / Fraction(number) if function is operator.truediv else ratio.factor * Fraction(number)
    is_small = max(factor.as_integer_ratio()) <= 2**24
    return _Ratio(ratio.size, factor, factor.denominator.bit_count() == 1) if is_small else None


def rounded(size: Any, rounding: Callable[[float], int]) -> Any:
    """None if there is no integer form."""
    if _AS_INTEGER in size.meta:
        return op.Identity(size.meta[_AS_INTEGER])
    if ratio := size.meta.get(_RATIO):
        return _rounded_ratio(ratio, rounding)
    if (operands := size.meta.get(_QUOTIENT)) and rounding is not round:
        return _rounded_quotient(_integer(operands[0]), operands[1], rounding)
    curve = size.meta.get(_CURVE)
    return _looked_up(curve.size, lambda n: rounding(curve.function(n))) if curve and curve.has_logarithm else None


def _rounded_quotient(dividend: Any, divisor: Any, rounding: Callable[[float], int]) -> Any:
    """Below 2**53, the nearest float to a quotient is whole only if the quotient is."""
    if rounding is math.ceil:
        return op.Sub(_integer(0), _floor_divide(op.Sub(_integer(0), dividend), divisor))
    return _floor_divide(dividend, divisor) if rounding is math.floor else op.Div(dividend, divisor)


def _rounded_ratio(ratio: _Ratio, rounding: Callable[[float], int]) -> Any:
    factor, divisor = ratio.factor.as_integer_ratio()
    dividend = op.Mul(ratio.size, _integer(factor))
    if rounding is math.trunc:
        return op.Div(dividend, _integer(divisor))
    if rounding is round:  # a half goes to the even side
        is_odd = op.Mod(_floor_divide(dividend, divisor), _integer(2))
        return _floor_divide(op.Add(op.Add(op.Add(dividend, dividend), _integer(divisor - 1)), is_odd), 2 * divisor)
    return _floor_divide(op.Add(dividend, _integer(divisor - 1)) if rounding is math.ceil else dividend, divisor)


def _looked_up(size: Any, function: Callable[[int], int]) -> Any:
    """A logarithm has few steps. Python itself is asked where they lie, so even its rounding errors are kept."""
    # The integer may be a difference of sizes, and so zero or negative.
    below = range(-_LARGEST_SIZE, 2)
    starts = [below.start + bisect.bisect_left(below, True, key=lambda n: _is_defined(function, n))]
    try:
        while starts[-1] < _LARGEST_SIZE and len(starts) <= _LONGEST_TABLE:
            value, later = function(starts[-1]), range(starts[-1], _LARGEST_SIZE)
            starts.append(later.start + bisect.bisect(later, False, key=lambda n: function(n) != value))
        values = np.array([function(start) for start in starts[:-1]], np.int64)
    except _NO_REAL_NUMBER:
        return None
    if starts[-1] < _LARGEST_SIZE:
        return None
    passed = op.Min(op.Max(op.Sub(size, _table(np.array(starts[1:]) - 1)), _integer(0)), _integer(1))
    result = op.Gather(_table(values), op.ReduceSum(passed, keepdims=0))
    result.meta[_CURVE] = _Curve(size, function, True)
    return result


def _is_defined(function: Callable[[int], int], size: int) -> bool:
    try:
        function(size)
    except _NO_REAL_NUMBER:
        return False
    return True


def power(base: Any, exponent: Any) -> Any:
    """TensorRT has no power of integers. The exponent is not negative, or Python's result would be a float."""
    if isinstance(exponent, int):
        return functools.reduce(op.Mul, [base] * exponent, _integer(1))
    if isinstance(base, int) and base > 1:
        return op.Gather(_table([base**count for count in range(63) if base**count < 2**63]), exponent)
    return op.Pow(_integer(base), exponent)


def _floor_divide(size: Any, divisor: Any) -> Any:
    return op.Div(op.Sub(_integer(size), op.Mod(_integer(size), _integer(divisor))), _integer(divisor))


def _integer(value: Any) -> Any:
    return value if isinstance(value, ir.Value) else constant(value, _INT)


def _table(values: Any) -> Any:
    return op.Constant(value=ir.tensor(np.array(values, np.int64)))
