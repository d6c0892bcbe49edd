"""Tensors as formulas of two spectra, in which every element follows the same rule.

A `Formula` says: the element at each index is one polynomial of one element of the signal's spectrum and one of the
kernel's, summed over some further indices. Each operation here gives the exact formula of its result, or raises
`NoFormulaError`. No operation can single out a bin, a channel or a batch item, so a formula holds for all of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import sympy

from blockwave.export.shapes import whole_quotient

SIGNAL, KERNEL = 0, 1
# The real and the imaginary part of one element of each spectrum.
ELEMENTS = [sympy.Symbol(f"{name}_re", real=True) + sympy.I * sympy.Symbol(f"{name}_im", real=True) for name in "xk"]
# A stack of two tensors is first * _SLOTS[0] + second * _SLOTS[1].
_SLOTS = sympy.symbols("slot0 slot1", real=True)


class NoFormulaError(Exception):
    """The operation's result does not follow one rule throughout, or that could not be shown."""


class Place(NamedTuple):
    """An index moves `stride` elements at a time along this axis of a spectrum."""

    axis: int
    stride: Any


@dataclass(frozen=True)
class Index:
    """One running index. An axis has several after a reshape has merged them, and none if its size is 1."""

    size: Any
    # By SIGNAL and KERNEL. None where the index does not move in that spectrum.
    places: tuple[Place | None, Place | None] = (None, None)
    is_stack: bool = False

    def split(self, outer_size: Any, inner_size: Any) -> tuple["Index", "Index"]:
        signal, kernel = (place and Place(place.axis, place.stride * inner_size) for place in self.places)
        return Index(outer_size, (signal, kernel)), Index(inner_size, self.places)


Indices = tuple[Index, ...]
STACK = Index(sympy.Integer(2), is_stack=True)


@dataclass(frozen=True)
class Formula:
    axes: tuple[Indices, ...]
    polynomial: Any
    summed: Indices = ()

    @classmethod
    def of_spectrum(cls, which: int, shape: Sequence[Any]) -> "Formula":
        def indices(axis: int, size: Any) -> Indices:
            place = Place(axis, sympy.Integer(1))
            return () if size == 1 else (Index(size, (place, None) if which == SIGNAL else (None, place)),)

        return cls(tuple(indices(axis, size) for axis, size in enumerate(shape)), ELEMENTS[which])

    @classmethod
    def of_zeros(cls, shape: Sequence[Any]) -> "Formula":
        return cls(tuple(() if size == 1 else (Index(size),) for size in shape), sympy.S.Zero)

    @property
    def rank(self) -> int:
        return len(self.axes)

    def mapped(self, function: Callable[[Any], Any]) -> "Formula":
        """`function` must be linear over the real numbers, so that it commutes with the sum."""
        return replace(self, polynomial=sympy.expand(function(self.polynomial)))

    def permuted(self, order: Sequence[int]) -> "Formula":
        return replace(self, axes=tuple(self.axes[axis] for axis in order))

    def reshaped(self, shape: Sequence[Any]) -> "Formula":
        waiting, axes = [index for axis in self.axes for index in axis], []
        for size in shape:
            axes.append(_take(waiting, size))
        _require(not waiting)
        return replace(self, axes=tuple(axes))

    def expanded(self, shape: Sequence[Any]) -> "Formula":
        own = self._at_rank(len(shape)).axes
        return replace(self, axes=tuple(a or b for a, b in zip(own, Formula.of_zeros(shape).axes, strict=True)))

    def plus(self, other: "Formula") -> "Formula":
        """The two must have been expanded to one shape, and read the same elements at each index."""
        if self.polynomial == 0 or other.polynomial == 0:
            return other if self.polynomial == 0 else self
        _require(self.axes == other.axes and self.summed == other.summed)
        return self.mapped(lambda polynomial: polynomial + other.polynomial)

    def times(self, other: "Formula") -> "Formula":
        """One must be of the signal alone, and the other of the kernel alone. So the product is bilinear."""
        _require(sorted([self._spectra(), other._spectra()]) == [[SIGNAL], [KERNEL]])
        _require(not self.summed and not other.summed)
        rank = max(self.rank, other.rank)
        axes = tuple(map(_joined, self._at_rank(rank).axes, other._at_rank(rank).axes))
        if not (self._has_stack() and other._has_stack()):
            return Formula(axes, sympy.expand(self.polynomial * other.polynomial))
        _require(sum(STACK in axis for axis in axes) == 1)
        slots = (self._slot(slot) * other._slot(slot) * _SLOTS[slot] for slot in range(2))
        return Formula(axes, sympy.expand(sum(slots)))

    def summed_over(self, axis: int) -> "Formula":
        """The axis stays, with a size of 1."""
        polynomial = self._slot(0) + self._slot(1) if STACK in self.axes[axis] else self.polynomial
        summed = (*self.summed, *(index for index in self.axes[axis] if not index.is_stack))
        return Formula((*self.axes[:axis], (), *self.axes[axis + 1 :]), polynomial, summed)

    def selected(self, axis: int, position: int) -> "Formula":
        """Only of a stack, or of an axis of size 1: anything else would single out part of a spectrum."""
        rest = self.axes[:axis] + self.axes[axis + 1 :]
        _require(self.axes[axis] in ((), (STACK,)) or self.polynomial == 0)
        return Formula(rest, self._slot(position) if self.axes[axis] else self.polynomial, self.summed)

    def stacked_with(self, other: "Formula", axis: int) -> "Formula":
        _require(not self._has_stack() and not other._has_stack())
        both = self.mapped(lambda first: first * _SLOTS[0]).plus(other.mapped(lambda second: second * _SLOTS[1]))
        return replace(both, axes=(*both.axes[:axis], (STACK,), *both.axes[axis:]))

    def _slot(self, slot: int) -> Any:
        return self.polynomial.subs({_SLOTS[slot]: 1, _SLOTS[1 - slot]: 0})

    def _has_stack(self) -> bool:
        return any(STACK in axis for axis in self.axes)

    def _spectra(self) -> list[int]:
        return [which for which in (SIGNAL, KERNEL) if self.polynomial.free_symbols & ELEMENTS[which].free_symbols]

    def _at_rank(self, rank: int) -> "Formula":
        return replace(self, axes=((),) * (rank - self.rank) + self.axes)


def _take(waiting: list[Index], size: Any) -> Indices:
    """Take the indices that make up an axis of this size from the front of `waiting`. The last may be split."""
    taken = []
    while size != 1:
        _require(bool(waiting))
        index = waiting.pop(0)
        if whole_quotient(size, index.size) is None:
            inner_size = whole_quotient(index.size, size)
            _require(inner_size is not None and not index.is_stack)
            index, inner = index.split(size, inner_size)
            waiting.insert(0, inner)
        taken.append(index)
        size = whole_quotient(size, index.size)
    return tuple(taken)


def _joined(first: Indices, second: Indices) -> Indices:
    """One axis of a product."""
    if not first or not second:
        return first or second
    # One may have been split more finely than the other.
    finer, coarser = sorted([first, second], key=len, reverse=True)
    waiting, joined = list(coarser), []
    for index in finer:
        other, *more = _take(waiting, index.size)
        _require(not more and index.is_stack == other.is_stack)
        signal, kernel = (ours or theirs for ours, theirs in zip(index.places, other.places, strict=True))
        joined.append(replace(index, places=(signal, kernel)))
    _require(not waiting)
    return tuple(joined)


def _require(condition: bool) -> None:
    if not condition:
        raise NoFormulaError
