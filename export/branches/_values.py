"""Makes one value of the two that a branch's arms give."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from blockwave.export.branches._choices import CannotMergeError, Choices
from blockwave.export.branches._plain_numbers import mark_as_merged
from blockwave.export.branches._sharing import Sharing
from blockwave.export.branches._source import Site
from blockwave.torch_internals import condition_formula, size_formula

_INTEGERS, _FLOATS, _TRUTHS = (int, torch.SymInt), (float, torch.SymFloat), (bool, torch.SymBool)


def with_shape(tensor: Tensor, shape: Sequence[Any]) -> Tensor:
    """Cropped, or padded with zeros. Its values matter only at the sizes where that changes nothing."""
    amounts = [size_formula(new) - size_formula(old) for old, new in zip(tensor.shape, shape, strict=True)]
    if not any(amount != 0 for amount in amounts):
        return tensor
    first = next(axis for axis, amount in enumerate(amounts) if amount != 0)
    ends = [new - old if amount != 0 else 0 for old, new, amount in zip(tensor.shape, shape, amounts, strict=True)]
    return functional.pad(tensor, [amount for end in reversed(ends[first:]) for amount in (0, end)])


class Merge:
    """Gives the first value where `condition` holds, and the second elsewhere."""

    def __init__(self, choices: Choices, condition: Any, sharing: Sharing, site: Site) -> None:
        self._choices, self._condition, self._sharing, self._site = choices, condition, sharing, site
        self._merged: dict[tuple[int, int], tuple[Any, Any, Any]] = {}

    def __call__(self, first: Any, second: Any) -> Any:
        if first is second:
            return first
        if (key := (id(first), id(second))) not in self._merged:
            self._merged[key] = first, second, (merged := self._merge(first, second))
            mark_as_merged(merged, first, second, self._site)
        return self._merged[key][2]

    def contents(self, first: Any, second: Any) -> Any:
        if isinstance(first, dict) and list(first) == list(second):
            return {key: self(first[key], second[key]) for key in first}
        if isinstance(first, dict) or len(first) != len(second):
            raise CannotMergeError
        return [self(a, b) for a, b in zip(first, second, strict=True)]

    def _merge(self, first: Any, second: Any) -> Any:
        def both(kind: Any) -> bool:
            return isinstance(first, kind) and isinstance(second, kind)

        if both(Tensor):
            return self.tensors(first, second)
        if both(_TRUTHS):
            a, b = (
                int(v) if isinstance(v, bool) else self._choices.flag(condition_formula(v)) for v in (first, second)
            )
            return self._choices.choose(self._condition, a, b) != 0
        if both(_INTEGERS):
            return self._choices.choose(self._condition, first, second)
        if both(_INTEGERS + _FLOATS):
            return self._floats(first, second)
        if both(slice):
            return slice(*self.contents(*((part.start, part.stop, part.step) for part in (first, second))))
        if both(tuple) and {type(first), type(second)} <= {tuple, torch.Size}:
            return type(first)(self.contents(first, second))
        if type(first) is not type(second):
            raise CannotMergeError
        if both(tuple) and hasattr(first, "_make"):
            return first._make(self.contents(first, second))
        if type(first) in (list, dict):
            merged = self.contents(first, second)
            self._sharing.must_not_change(self._site, first, second, merged)
            return merged
        if both(str | torch.dtype | torch.device) and first == second:
            return first
        raise CannotMergeError

    def _floats(self, first: Any, second: Any) -> Any:
        if any(isinstance(value, float) and not math.isfinite(value) for value in (first, second)):
            raise CannotMergeError
        flag = torch.sym_float(self._choices.flag(self._condition))
        self._choices.require_finite(size_formula(first), size_formula(second))
        return flag * torch.sym_float(first) + (1.0 - flag) * torch.sym_float(second)

    def tensors(self, first: Tensor, second: Tensor) -> Tensor:
        if (first.dtype, first.ndim) != (second.dtype, second.ndim):
            raise CannotMergeError
        shape = [self._choices.choose(self._condition, a, b) for a, b in zip(first.shape, second.shape, strict=True)]
        taken = torch.full((1,) * first.ndim, self._choices.flag(self._condition), dtype=torch.int64) > 0
        merged = torch.where(taken.to(first.device), with_shape(first, shape), with_shape(second, shape))
        self._sharing.may_be_one(self._site, merged, first, second)
        return merged
