"""Versions of Python's and NumPy's functions of numbers that take symbolic sizes too."""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from types import BuiltinMethodType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from blockwave.torch_internals import SIZE_COS, SIZE_LOG2, SIZE_SIN, times_changed

SYMBOLIC = (torch.SymInt, torch.SymFloat)
# An attribute of a scalar tensor that is computed from sizes alone. It holds a `Formula`.
FORMULA = "blockwave_formula"

# A trace has few operations on sizes, so two more are written with constants that the translation knows.
# A logarithm is one to base 2, times one of these.
LOGARITHMS = {math.log(2): math.log, math.log10(2): math.log10}
# A division by this, which changes no digit, also rounds to float32.
SINGLE_PRECISION_MARK = 2.0**-37


@dataclass
class Formula:
    number: Callable[[], Any]
    # How often the tensor had been written to. A later write, also through a view, ends the formula.
    changes: int


def set_formula(tensor: Tensor, number: Callable[[], Any]) -> None:
    setattr(tensor, FORMULA, Formula(functools.cache(number), times_changed(tensor)))


def formula_of(value: Any) -> Any:
    """The symbolic number in a scalar tensor that has one. Anything else is returned as it is."""
    return getattr(value, FORMULA).number() if has_formula(value) else value


def has_formula(value: Any) -> bool:
    formula = getattr(value, FORMULA, None) if isinstance(value, Tensor) else None
    return formula is not None and formula.changes == times_changed(value)


def in_single_precision(number: Any) -> Any:
    return torch.sym_float(number) / SINGLE_PRECISION_MARK / (1 / SINGLE_PRECISION_MARK)


def log2(size: Any) -> Any:
    return SIZE_LOG2(torch.sym_float(size))


def log(size: Any, base: Any = None) -> Any:
    natural = log2(size) * math.log(2) if isinstance(size, SYMBOLIC) else math.log(size)
    return natural if base is None else natural / log(base)


def _log10(size: Any) -> Any:
    return log2(size) * math.log10(2)


def _exp(size: Any) -> Any:
    return math.e ** torch.sym_float(size)


def _whole(rounding: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda size: size if isinstance(size, torch.SymInt) else rounding(size)


def _keeping_type(rounding: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda size: size if isinstance(size, torch.SymInt) else torch.sym_float(rounding(size))


def _length(sized: Any) -> Any:
    return sized.shape[0] if isinstance(sized, Tensor) and sized.ndim else len(sized)


# By NumPy's name, which is also PyTorch's. As in those, rounding a float gives a float.
ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv,
    "floor_divide": operator.floordiv, "remainder": operator.mod, "power": operator.pow, "negative": operator.neg,
    "absolute": abs, "maximum": torch.sym_max, "minimum": torch.sym_min, "square": lambda size: size * size,
    "equal": operator.eq, "not_equal": operator.ne, "less": operator.lt, "less_equal": operator.le,
    "greater": operator.gt, "greater_equal": operator.ge,
    "ceil": _keeping_type(math.ceil), "floor": _keeping_type(math.floor), "trunc": _keeping_type(math.trunc),
    "rint": lambda size: torch.sym_float(round(size)), "round": _keeping_type(round),
    "sqrt": torch.sym_sqrt, "log2": log2, "log": log, "log10": _log10, "exp": _exp, "sin": SIZE_SIN, "cos": SIZE_COS,
}  # fmt: skip

# Each of these would force a plain number.
_OF_SIZES: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys([int, np.int32, np.int64], torch.sym_int),
    **dict.fromkeys([float, np.float64], torch.sym_float),
    **{getattr(math, name): ELEMENTWISE[name] for name in ("sqrt", "log2", "log", "log10", "exp", "sin", "cos")},
    math.ceil: _whole(math.ceil),
    math.floor: _whole(math.floor),
    math.trunc: _whole(math.trunc),
    math.isqrt: lambda size: math.floor(torch.sym_sqrt(size)),
    math.fabs: lambda size: torch.sym_float(abs(size)),
}


def _for_sizes_too(original: Callable[..., Any], of_sizes: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        numbers = [formula_of(value) for value in args]
        has_size = any(isinstance(number, SYMBOLIC) for number in numbers)
        return of_sizes(*numbers) if has_size and not kwargs else original(*args, **kwargs)

    return call


_REPLACEMENTS = {id(original): _for_sizes_too(original, of_sizes) for original, of_sizes in _OF_SIZES.items()}
_REPLACEMENTS[id(len)] = _length
_REPLACEMENTS[id(map)] = lambda function, *items, **options: map(size_aware(function), *items, **options)
REPLACED_NAMES = {function.__name__ for function in (*_OF_SIZES, len, map, torch.Size.numel)}


def size_aware(function: Any) -> Any:
    """What to call in place of `function`. For arguments that are no symbolic sizes, it does just the same."""
    shape = function.__self__ if isinstance(function, BuiltinMethodType) else None
    if isinstance(shape, torch.Size) and function.__name__ == "numel":
        return lambda: math.prod(shape)
    return _REPLACEMENTS.get(id(function), function)
