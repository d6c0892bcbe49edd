"""Assignment to a slice or to one index, as a Concat. That is several times as fast as the exporter's scatter."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from blockwave.export.shapes import proven_range
from blockwave.torch_internals import is_concrete_int, statically_known_true


def with_part_replaced(x: Tensor, source: Tensor, dim: int, first: int, count: int) -> Tensor:
    before, after = (
        [] if statically_known_true(length == 0) else [x.narrow(dim, at, length)]
        for at, length in ((0, first), (first + count, x.shape[dim] - first - count))
    )
    return torch.cat([*before, source, *after], dim)


def _around(x: Tensor, source: Tensor, dim: int, first: int, count: int) -> Tensor | None:
    """None if what is kept on one side may be empty at only some sizes, as that could become a condition."""
    kept = first, x.shape[dim] - first - count
    if not all(statically_known_true(length == 0) or statically_known_true(length > 0) for length in kept):
        return None
    return with_part_replaced(x, source.to(x.dtype), dim, first, count)


def _slice_scatter(
    op: Any, x: Tensor, source: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Any:
    found = proven_range(x.shape[dim], start, end) if is_concrete_int(step) and step == 1 else None
    result = _around(x, source, dim, *found) if found else None
    return op(x, source, dim, start, end, step) if result is None else result


def _select_scatter(op: Any, x: Tensor, source: Tensor, dim: int, index: int) -> Any:
    result = None
    if is_concrete_int(index):
        result = _around(x, source.unsqueeze(dim), dim, index + x.shape[dim] if index < 0 else index, 1)
    return op(x, source, dim, index) if result is None else result


# By the name of the operation.
ASSIGNMENT_RULES: dict[str, Callable[..., Any]] = {"select_scatter": _select_scatter, "slice_scatter": _slice_scatter}
