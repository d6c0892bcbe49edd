"""Follows the elements of `torch.arange(n)` and `torch.tensor(x.shape)`, so that one taken out is still a size."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from blockwave.export.capture.size_code._numbers import set_formula
from blockwave.torch_internals import times_changed

_ELEMENTS = "blockwave_elements"
_REDUCTIONS: dict[str, Callable[[Sequence[Any]], Any]] = {
    "max": functools.partial(functools.reduce, torch.sym_max),
    "min": functools.partial(functools.reduce, torch.sym_min),
    "prod": math.prod,
    "sum": sum,
}


@dataclass(frozen=True)
class _Elements:
    at: Callable[[Any], Any]
    is_range: bool
    changes: int


def follow_vector(name: str, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any) -> None:
    # First, since a look at any other result would settle the rank of a `squeeze()`.
    is_followed = args and (name in ("arange", "tensor", "as_tensor") or hasattr(args[0], _ELEMENTS))
    if not (is_followed and isinstance(result, Tensor) and result.dtype == torch.int64):
        return
    if name == "arange" and _are_sizes(args) and not kwargs.keys() & {"end", "step", "out"}:
        start, step = args[0] if len(args) > 1 else 0, args[2] if len(args) > 2 else 1
        setattr(result, _ELEMENTS, _Elements(lambda index: start + step * index, True, times_changed(result)))
    elif name in ("tensor", "as_tensor") and isinstance(args[0], tuple | list) and _are_sizes(args[0]):
        setattr(result, _ELEMENTS, _Elements(list(args[0]).__getitem__, False, times_changed(result)))
    elif result.ndim == 0 and not kwargs and (number := _picked(name, *args)):
        set_formula(result, number)


def _picked(name: str, vector: Any, *rest: Any) -> Callable[[], Any] | None:
    elements: _Elements | None = getattr(vector, _ELEMENTS, None)
    if elements is None or elements.changes != times_changed(vector):
        return None
    length = vector.shape[0]
    if name == "__getitem__" and type(rest[0]) is int:
        return lambda: elements.at(rest[0] if rest[0] >= 0 else length + rest[0])
    if rest or name not in (("max", "min") if elements.is_range else _REDUCTIONS):
        return None
    return lambda: _REDUCTIONS[name](
        [elements.at(i) for i in ((0, length - 1) if elements.is_range else range(length))]
    )


def _are_sizes(values: Sequence[Any]) -> bool:
    return {type(value) for value in values} in ({torch.SymInt}, {torch.SymInt, int})
