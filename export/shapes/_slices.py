"""Where a slice lies on a dynamic axis. PyTorch's own rule loses its size if it cannot tell a bound's sign."""

from typing import Any

import sympy
import torch

from blockwave.export.shapes._proofs import always_holds
from blockwave.export.shapes._sizes import is_open_end
from blockwave.torch_internals import size_formula, statically_known_true

_EVERY_SIZE = range(1, 2**31)


def clamped_range(size: Any, start: Any, end: Any) -> tuple[Any, Any]:
    """The start and the count. Only whether a bound counts from the end can become a condition."""
    signs: list[Any] = []

    def from_start(index: Any) -> tuple[Any, bool]:
        counts_back = bool(index < 0)
        signs.append(size_formula(index) < 0 if counts_back else size_formula(index) >= 0)
        return (index + size if counts_back else index), counts_back

    def is_at_most(low: Any, high: Any) -> bool:
        if statically_known_true(low <= high):
            return True
        condition = sympy.Le(size_formula(low), size_formula(high))
        given = [sign for sign in signs if sign.free_symbols]
        symbols = condition.free_symbols.union(*(sign.free_symbols for sign in given))
        return bool(symbols) and always_holds(condition, dict.fromkeys(symbols, _EVERY_SIZE), given)

    def clamped(index: Any, counts_back: bool) -> Any:
        if counts_back:
            return index if is_at_most(0, index) else torch.sym_max(index, 0)
        return index if is_at_most(index, size) else torch.sym_min(index, size)

    bounds = [None if start is None else from_start(start), None if is_open_end(end) else from_start(end)]
    first, last = (clamped(*bound) if bound else default for bound, default in zip(bounds, (0, size), strict=True))
    is_in_order = not all(bounds) or statically_known_true(first == 0) or is_at_most(first, last)
    return first, last - first if is_in_order else torch.sym_max(last - first, 0)
