"""The rules that make, fill and cast complex tensors."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from blockwave.export.lowering._pairs import ComplexValue, Pair
from blockwave.export.lowering._pruned_transforms import BlockSparse


def convert(op: Any, x: Any, dtype: torch.dtype | None = None) -> Any:
    """To a complex value, unless `dtype` is real."""
    if dtype is None or dtype.is_complex:
        return x if isinstance(x, ComplexValue) else Pair.of(x)
    return ~x.pair().equals(Pair(0.0, None)) if dtype == torch.bool else x.pair().tensors()[0].to(dtype)


def _copy(op: Any, target: Any, source: Any) -> Any:
    if isinstance(target, Tensor):
        return op(target, convert(op, source, target.dtype))
    return Pair(*Pair.of(source).tensors(target.shape))


def _full(op: Any, size: Sequence[int], value: Any, dtype: torch.dtype | None = None) -> Any:
    if dtype is not None and not dtype.is_complex:
        return torch.full(size, value, dtype=dtype)
    if isinstance(value, int | float | complex) and value == 0:
        return BlockSparse(tuple(size))
    return Pair(*Pair.of(value).tensors(tuple(size)))


def _fill(op: Any, x: Any, value: Any) -> Any:
    return _copy(torch.ops.aten.copy.default, x, value)


def _filled_with(name: str, value: float) -> dict[str, Callable[..., Any]]:
    return {
        name: lambda op, size, dtype=None: _full(op, size, value, dtype),
        f"{name}_like": lambda op, x, dtype=None: _full(op, x.shape, value, dtype),
        f"new_{name}": lambda op, x, size, dtype=None: _full(op, size, value, dtype),
    }


def _random(name: str, draw: Callable[..., Tensor], scale: float) -> dict[str, Callable[..., Any]]:
    """The two parts are drawn apart."""

    def make(op: Any, size: Sequence[int], dtype: torch.dtype | None = None) -> Any:
        if dtype is not None and not dtype.is_complex:
            return draw(size, dtype=dtype)
        return Pair(draw(size), draw(size)) * Pair(scale, None)

    return {name: make, f"{name}_like": lambda op, x, dtype=None: make(op, x.shape, dtype)}


def _normal(op: Any, x: Any, mean: float = 0.0, std: float = 1.0) -> Pair:
    return Pair(*(torch.randn(x.shape) * (std * math.sqrt(0.5)) + mean for _ in range(2)))


# By the name of the operation.
FACTORY_RULES: dict[str, Callable[..., Any]] = {
    **_filled_with("empty", 0.0),
    **_filled_with("zeros", 0.0),
    **_filled_with("ones", 1.0),
    **_random("rand", torch.rand, 1.0),
    **_random("randn", torch.randn, math.sqrt(0.5)),
    "normal_functional": _normal,
    "full": _full,
    "full_like": lambda op, x, value, dtype=None: _full(op, x.shape, value, dtype),
    "new_full": lambda op, x, size, value, dtype=None: _full(op, size, value, dtype),
    "scalar_tensor": lambda op, value, dtype=None: _full(op, (), value, dtype),
    "fill": _fill,
    "copy": _copy,
}
