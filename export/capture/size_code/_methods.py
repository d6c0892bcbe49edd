"""The methods by which a symbolic size stands in for an `int`, or for one of NumPy's scalars."""

from typing import Any

import numpy as np
import torch

from blockwave.export.capture.size_code._bits import BIT_METHODS
from blockwave.export.capture.size_code._numbers import ELEMENTWISE, SYMBOLIC, in_single_precision, size_aware
from blockwave.export.capture.size_code._whole_floats import ROUNDINGS, noting_whole_factor


def _apply_ufunc(_: Any, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
    numbers = [
        value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value for value in operands
    ]
    is_plain = method == "__call__" and not options and all(isinstance(n, (int, float, *SYMBOLIC)) for n in numbers)
    if is_plain and ufunc.__name__ in ELEMENTWISE:
        result = ELEMENTWISE[ufunc.__name__](*numbers)
        samples = ({torch.SymInt: 1, torch.SymFloat: 1.0}.get(type(value), value) for value in operands)
        is_single = isinstance(ufunc(*samples), np.float32)
        return in_single_precision(result) if is_single and isinstance(result, torch.SymFloat) else result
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


_DIVISIONS = {
    "__divmod__": lambda size, other: (size // other, size % other),
    "__rdivmod__": lambda size, other: (other // size, other % size),
}
_NUMPY_METHODS = {"__array_ufunc__": _apply_ufunc, "__array_function__": _apply_function, "astype": _astype}
_PRODUCTS = _with_complex_numbers(torch.SymInt)
_PRODUCTS |= {name: noting_whole_factor(_PRODUCTS[name]) for name in ("__mul__", "__rmul__")}
METHODS: dict[type, dict[str, Any]] = {
    torch.SymInt: _NUMPY_METHODS | _DIVISIONS | BIT_METHODS | _PRODUCTS,
    torch.SymFloat: _NUMPY_METHODS | ROUNDINGS | _with_complex_numbers(torch.SymFloat),
}
