"""Versions of Python's and NumPy's functions of numbers that take symbolic sizes too."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from blockwave.torch_internals import SIZE_COS, SIZE_LOG2, SIZE_SIN

SYMBOLIC = (torch.SymInt, torch.SymFloat)
# An attribute of a scalar tensor that is computed from sizes alone: a function that gives its symbolic value.
FORMULA = "blockwave_formula"

# A trace has few operations on sizes, so two more are written with constants that the translation knows.
# A logarithm is one to base 2, times one of these.
LOGARITHMS = {math.log(2): math.log, math.log10(2): math.log10}
# A division by this, which changes no digit, also rounds to float32.
SINGLE_PRECISION_MARK = 2.0**-37


def formula_of(value: Any) -> Any:
    """The symbolic number in a scalar tensor that has one. Anything else is returned as it is."""
    return getattr(value, FORMULA)() if has_formula(value) else value


def has_formula(value: Any) -> bool:
    return isinstance(value, Tensor) and hasattr(value, FORMULA)


def in_single_precision(number: Any) -> Any:
    return torch.sym_float(number) / SINGLE_PRECISION_MARK / (1 / SINGLE_PRECISION_MARK)


def log2(size: Any) -> Any:
    return SIZE_LOG2(torch.sym_float(size))


def log(size: Any, base: Any = None) -> Any:
    natural = log2(size) * math.log(2) if isinstance(size, SYMBOLIC) else math.log(size)
    return natural if base is None else natural / log(base)


def bit_length(size: Any) -> Any:
    return math.ceil(log2(abs(size) + 1))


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
    np.float32: in_single_precision,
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
REPLACED_NAMES = {function.__name__ for function in (*_OF_SIZES, len, map)}


def size_aware(function: Any) -> Any:
    """What to call in place of `function`. For arguments that are no symbolic sizes, it does just the same."""
    return _REPLACEMENTS.get(id(function), function)


def _apply_ufunc(_: Any, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
    numbers = [
        value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value for value in operands
    ]
    is_plain = method == "__call__" and not options and all(isinstance(n, (int, float, *SYMBOLIC)) for n in numbers)
    if is_plain and ufunc.__name__ in ELEMENTWISE:
        return ELEMENTWISE[ufunc.__name__](*numbers)
    return getattr(ufunc, method)(*map(_as_array, operands), **options)


def _apply_function(_: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if function in (np.round, np.around) and len(args) == 1 and not kwargs:
        return ELEMENTWISE["round"](*args)
    return function(*map(_as_array, args), **{name: _as_array(value) for name, value in kwargs.items()})


def _as_array(value: Any) -> Any:
    """NumPy's own way with a number that it does not know."""
    return np.array(value, dtype=object) if isinstance(value, SYMBOLIC) else value


def _astype(size: Any, dtype: Any) -> Any:
    return size_aware(np.dtype(dtype).type)(size)


_BITWISE_AND, _BITWISE_OR = torch.SymInt.__and__, torch.SymInt.__or__


def _and(size: Any, mask: Any) -> Any:
    """Neither a trace nor TensorRT can reason about bits, but the lowest few are a remainder."""
    if _is_lowest_bits(mask):
        return size % (mask + 1)
    return size // -mask * -mask if isinstance(mask, int) and _is_lowest_bits(~mask) else _BITWISE_AND(size, mask)


def _or(size: Any, mask: Any) -> Any:
    return _and(size, ~mask) + mask if _is_lowest_bits(mask) else _BITWISE_OR(size, mask)


def _is_lowest_bits(mask: Any) -> bool:
    return isinstance(mask, int) and mask > 0 and (mask + 1).bit_count() == 1


def _with_complex_numbers(kind: type) -> dict[str, Any]:
    """No size is complex, so a result such as that of `2j * math.pi / n` is a scalar tensor."""

    def method(name: str) -> Any:
        original = getattr(kind, name)

        def call(size: Any, other: Any) -> Any:
            if isinstance(other, complex):
                return getattr(torch.scalar_tensor(size, dtype=torch.float32), name)(other)
            return original(size, other)

        return call

    return {name: method(name) for name in ("__mul__", "__rmul__", "__rtruediv__")}


_BIT_METHODS = {"bit_length": bit_length, "__invert__": lambda size: -size - 1, "__and__": _and, "__or__": _or}
# The methods by which a symbolic size stands in for an `int` or for one of NumPy's scalars.
_NUMPY_METHODS = {"__array_ufunc__": _apply_ufunc, "__array_function__": _apply_function, "astype": _astype}
METHODS: dict[type, dict[str, Any]] = {
    torch.SymInt: _NUMPY_METHODS | _BIT_METHODS | _with_complex_numbers(torch.SymInt),
    torch.SymFloat: _NUMPY_METHODS | _with_complex_numbers(torch.SymFloat),
}
