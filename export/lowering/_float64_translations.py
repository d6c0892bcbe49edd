"""Translations for steps in float64. The exporter's take a Python number through float32."""

import math
from collections.abc import Callable
from typing import Any

import onnx_ir as ir
import torch
from onnxscript.function_libs.torch_lib.ops import core as stock

from blockwave.export.lowering._accurate_math import constant, op
from blockwave.export.lowering._size_arithmetic import in_float64

aten = torch.ops.aten
_DOUBLE = ir.DataType.DOUBLE


def _with_exact_number(translation: Callable[..., Any], place: int) -> Callable[..., Any]:
    def translate(*args: Any, **options: Any) -> Any:
        dtype, operands = options.get("dtype", -1), list(args)
        is_double = (getattr(args[0], "dtype", None) if dtype in (None, -1) else dtype) == _DOUBLE
        if is_double and isinstance(args[place], int | float):
            operands[place] = constant(args[place], _DOUBLE)
        return translation(*operands, **options)

    return translate


def _cos(x: Any) -> Any:
    """Not every release of ONNX Runtime has Cos in float64."""
    if x.dtype != _DOUBLE:
        return op.Cos(x)
    sine = op.Sin(op.Mul(x, constant(0.5, _DOUBLE)))
    return op.Sub(constant(1, _DOUBLE), op.Mul(sine, op.Add(sine, sine)))


def _power_of_number(base: Any, exponent: Any) -> Any:
    if exponent.dtype == _DOUBLE and isinstance(base, int | float):
        return op.Pow(constant(base, _DOUBLE), exponent)
    return stock.aten_pow_scalar(base, exponent)


def _divide(x: Any, y: Any) -> Any:
    """A variance along a dynamic axis divides by a float size."""
    is_mixed = getattr(x, "dtype", None) == _DOUBLE and getattr(y, "dtype", None) != _DOUBLE
    return stock.aten_div(x, in_float64(y) if is_mixed else y)


def _logarithm(translation: Callable[..., Any], base: int) -> Callable[..., Any]:
    def translate(x: Any) -> Any:
        return op.Div(op.Log(x), constant(math.log(base), _DOUBLE)) if x.dtype == _DOUBLE else translation(x)

    return translate


FLOAT64_TRANSLATIONS: dict[Any, Callable[..., Any]] = {
    aten.scalar_tensor.default: _with_exact_number(stock.aten_scalar_tensor, 0),
    aten.full.default: _with_exact_number(stock.aten_full, 1),
    aten.full_like.default: _with_exact_number(stock.aten_full_like, 1),
    aten.new_full.default: _with_exact_number(stock.aten_new_full, 2),
    aten.masked_fill.Scalar: _with_exact_number(stock.aten_masked_fill, 2),
    aten.pow.Scalar: _power_of_number,
    **dict.fromkeys([aten.div.Tensor, aten.div.Scalar, torch.ops.prims.div.default], _divide),
    aten.log2.default: _logarithm(stock.aten_log2, 2),
    aten.log10.default: _logarithm(stock.aten_log10, 10),
    aten.cos.default: _cos,
}
