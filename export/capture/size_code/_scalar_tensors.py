"""Follows scalar tensors that are computed from sizes alone, as in `torch.tensor(n / 3).ceil().long()`.

Used as a size, such a tensor would otherwise count as data, about which a trace knows nothing.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from blockwave.export.capture.size_code._numbers import (
    ELEMENTWISE,
    FORMULA,
    SYMBOLIC,
    formula_of,
    has_formula,
    in_single_precision,
    set_formula,
)
from blockwave.export.capture.size_code._size_vectors import follow_vector

_SPELLINGS = {
    "sub": "subtract", "mul": "multiply", "div": "divide", "truediv": "divide", "true_divide": "divide",
    "floordiv": "floor_divide", "mod": "remainder", "pow": "power", "neg": "negative", "abs": "absolute",
    "max": "maximum", "min": "minimum", "eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal",
    "gt": "greater", "ge": "greater_equal",
}  # fmt: skip
_SAME_NUMBER = {"tensor", "as_tensor", "scalar_tensor", "to", "type", "int", "long", "float", "double", "clone", "cpu"}
_WHOLE_ALREADY = (ELEMENTWISE["ceil"], ELEMENTWISE["floor"], ELEMENTWISE["trunc"], ELEMENTWISE["round"])
# Its value is PyTorch's to the last bit, which a float32 logarithm's or sine's need not be. But log2 is only rounded.
_EXACT = set(ELEMENTWISE) - {"log", "log10", "exp", "sin", "cos"}
_INTEGERS = (torch.int32, torch.int64)
_NUMBERS = (*_INTEGERS, torch.float32, torch.float64)
_TAKES_SIZES = {
    "arange", "chunk", "empty", "expand", "full", "linspace", "narrow", "new_empty", "new_ones", "new_zeros", "ones",
    "pad", "repeat", "reshape", "roll", "split", "unflatten", "unfold", "view", "zeros", "istft", "interpolate",
}  # fmt: skip

# Gives the number in a scalar tensor that nothing affects, such as a buffer, or else None.
_Constant = Callable[[Tensor], Any]


def follow(name: str, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any, constant: _Constant) -> None:
    """Gives the result of the call its formula, if it has one. That is worked out only if something asks for it."""
    is_in_place = (name.endswith("_") and not name.endswith("__")) or name == "__setitem__" or _is_augmented(name)
    written = [value for value in args[:is_in_place] if hasattr(value, FORMULA)]
    for tensor in written:  # the call read it before it wrote to it
        getattr(tensor, FORMULA).changes += 1
    formula = _formula(name[3:-2] if _is_augmented(name) else name.strip("_"), args, kwargs, result, constant)
    for tensor in written:
        delattr(tensor, FORMULA)
    if formula:
        set_formula(result, formula)
    follow_vector(name, args, kwargs, result)


def _formula(
    name: str, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any, constant: _Constant
) -> Callable[[], Any] | None:
    has_size = any(isinstance(value, SYMBOLIC) or has_formula(value) for value in args)
    if not (has_size and isinstance(result, Tensor) and result.ndim == 0):
        return None
    dtype = result.dtype
    if name in _SAME_NUMBER:
        source = _operand(args[0], None, constant)
        return (lambda: _stored(source(), dtype)) if source and dtype in _NUMBERS else None
    function, given = _function(name, len(args), kwargs), [_operand(value, dtype, constant) for value in args]
    operands = [operand for operand in given if operand]
    if not function or operands != given or dtype not in (*_NUMBERS, torch.bool):
        return None
    if dtype == torch.bool or function in _WHOLE_ALREADY:
        return lambda: function(*(operand() for operand in operands))
    return lambda: _stored(function(*(operand() for operand in operands)), dtype)


def _operand(value: Any, dtype: torch.dtype | None, constant: _Constant) -> Callable[[], Any] | None:
    """What gives its number, as an operation with a result of `dtype` reads it. None if it holds no number."""
    is_scalar = isinstance(value, Tensor) and value.ndim == 0 and value.dtype in _NUMBERS
    number = constant(value) if is_scalar and not has_formula(value) else value
    if not (isinstance(number, (int, float, *SYMBOLIC)) or (is_scalar and has_formula(value))):
        return None
    read: Callable[[], Any] = getattr(value, FORMULA).number if has_formula(value) else lambda: number
    is_narrowed = dtype == torch.float32 and getattr(value, "dtype", None) != dtype
    return (lambda: _stored(read(), torch.float32)) if is_narrowed else read


def _stored(number: Any, dtype: torch.dtype) -> Any:
    if dtype == torch.float32:
        return in_single_precision(number) if isinstance(number, SYMBOLIC) else float(np.float32(number))
    return torch.sym_int(number) if dtype in _INTEGERS else torch.sym_float(number)


def with_sizes_for_tensors(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, Any]:
    """The arguments, with its formula for each integer tensor that stands for a size."""

    def as_size(value: Any) -> Any:
        if isinstance(value, slice):
            return slice(as_size(value.start), as_size(value.stop), as_size(value.step))
        if type(value) in (tuple, list):
            return type(value)(map(as_size, value))
        return formula_of(value) if has_formula(value) and value.dtype in _INTEGERS else value

    if name in ("__getitem__", "__setitem__"):
        return (args[0], as_size(args[1]), *args[2:]), kwargs
    if name not in _TAKES_SIZES and not name.startswith("fft_"):
        return args, kwargs
    operand = args[:1] if name not in ("arange", "empty", "full", "linspace", "ones", "zeros") else ()
    options = {key: value if key == "input" else as_size(value) for key, value in kwargs.items()}
    return (*operand, *map(as_size, args[len(operand) :])), options


def _is_augmented(name: str) -> bool:
    return name.startswith("__i") and _SPELLINGS.get(name[3:-2], name[3:-2]) in ELEMENTWISE


def _function(name: str, count: int, options: Mapping[str, Any]) -> Callable[..., Any] | None:
    if name == "div" and options == {"rounding_mode": "floor"}:
        return ELEMENTWISE["floor_divide"]
    if options or (name in ("max", "min") and count == 1):
        return None
    if (known := _SPELLINGS.get(name, name)) in _EXACT:
        return ELEMENTWISE[known]
    # PyTorch divides a number by a tensor as a product with the reciprocal, which rounds otherwise.
    if name in ("radd", "rsub", "rmul", "rpow"):
        return lambda second, first: ELEMENTWISE[_SPELLINGS.get(name[1:], name[1:])](first, second)
    return None
