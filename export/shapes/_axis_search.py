"""Describes the sizes that some conditions allow, by trying sizes, because guards are too varied to solve as algebra.

Nothing here can let a wrong size through: a condition is left out of a file only where `is_implied` proves it.
"""

import itertools
import math
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy

from blockwave.export.shapes._guards import axis_symbol
from blockwave.export.shapes._proofs import always_holds
from blockwave.export.shapes._sizes import whole_quotient
from blockwave.signature import Axis, Expression, axes_in, follow_equalities, holds, usual_sizes
from blockwave.torch_internals import holds_throughout
from blockwave.trees import leaves

LARGEST_SIZE = 2**31
_SEARCHED_SIZES = 2048
_SEARCHED_PAIRS = 48
_RANDOM_TRIES = 1000

Sizes = dict[str, int]


def find_axis(name: str, asked: Axis, conditions: Sequence[Expression]) -> Axis:
    """The part of `asked` around its usual size in which conditions on this one axis hold."""
    assert asked.usual is not None
    usual, lowest, highest = asked.usual, asked.minimum, asked.maximum or LARGEST_SIZE

    def is_legal(size: int) -> bool:
        return all(holds(condition, {name: size}) for condition in conditions)

    near = range(max(lowest, usual - _SEARCHED_SIZES), min(highest, usual + _SEARCHED_SIZES) + 1)
    divisor = math.gcd(*(size - usual for size in near if is_legal(size)))
    # A divisor larger than the searched range divides the usual size, if it is one of the common kind.
    divisor = divisor or next((step for step in _divisors(usual) if is_legal(usual + step)), 1)
    minimum = _farthest(is_legal, range(usual, lowest - 1, -divisor))
    maximum = _farthest(is_legal, range(usual, highest + 1, divisor))
    unbounded = asked.maximum is None and maximum + divisor > LARGEST_SIZE
    return Axis(minimum, None if unbounded else maximum, divisor, usual)


def _divisors(number: int) -> list[int]:
    return list(map(int, sympy.divisors(number)))


def _farthest(is_legal: Callable[[int], bool], sizes: range) -> int:
    """The last legal size, given that the first is legal. A gap of one or two does not end the run."""
    good, bad = 0, len(sizes)
    while bad - good > 1:
        middle = (good + bad) // 2
        legal = [index for index in range(middle, min(bad, middle + 3)) if is_legal(sizes[index])]
        good, bad = (legal[-1], bad) if legal else (good, middle)
    return sizes[good]


def in_steps(formula: Any, axes: Mapping[str, Axis]) -> Any:
    """Let each symbol count its axis's legal sizes from 1, so that algebra sees the divisor."""
    steps = {axis_symbol(name): axis.divisor * (axis_symbol(name) - 1) + axis.minimum for name, axis in axes.items()}
    return formula.xreplace(steps)


def ranges_of(axes: Mapping[str, Axis]) -> dict[Any, range]:
    return {
        axis_symbol(name): range(axis.minimum, (axis.maximum or LARGEST_SIZE) + 1, axis.divisor)
        for name, axis in axes.items()
    }


def is_implied(formula: Any, axes: Mapping[str, Axis]) -> bool:
    """Whether it is proved to hold at every size of `axes`."""
    ranges = ranges_of(axes)
    if always_holds(formula, ranges):
        return True
    counts = {symbol: (1, len(sizes)) for symbol, sizes in ranges.items()}
    counted = in_steps(formula, axes)
    if isinstance(counted, sympy.Eq) and _is_always_zero(counted.lhs - counted.rhs):
        return True
    return holds_throughout(counted, counts)


def _is_always_zero(formula: Any) -> bool:
    """A reshape to -1 asks whether a product divides by some of its own factors."""
    if type(formula).__name__ in ("Mod", "PythonMod"):
        return whole_quotient(*formula.args) is not None
    return bool(sympy.expand(formula) == 0)


def is_ever_broken(condition: Expression, axes: Mapping[str, Axis]) -> bool:
    """Whether sizes of `axes` could be found at which it does not hold."""
    usual, generator = usual_sizes(axes), random.Random(0)
    candidates = {name: _candidates(axes[name], condition) for name in sorted(axes_in(condition))}
    alone = (usual | {name: size} for name, sizes in candidates.items() for size in sizes)
    ends = ({name: sizes[end] for name, sizes in candidates.items()} for end in (0, -1))
    # Each axis is at one of its ends half of the time, since a condition on several often needs that.
    mixed = (
        {name: generator.choice(generator.choice([sizes, [sizes[0], sizes[-1]]])) for name, sizes in candidates.items()}
        for _ in range(_RANDOM_TRIES if len(candidates) > 1 else 0)
    )
    return not all(holds(condition, sizes) for sizes in itertools.chain(alone, ends, mixed))


def can_vary(name: str, axes: Mapping[str, Axis], conditions: Sequence[Expression]) -> bool:
    """Whether legal sizes could be found at which this axis differs from the example, alone or with other axes."""
    usual = usual_sizes(axes)
    others = [size for size in _candidates(axes[name], *conditions) if size != usual[name]]
    others.sort(key=lambda size: abs(size - usual[name]))
    alone = (usual | {name: size} for size in others)
    scaled = ({other: usual[other] * size // usual[name] for other in usual} for size in others)
    in_pairs = (
        usual | {name: size, partner: partners_size}
        for partner in set().union(*(axes_in(c) for c in conditions if name in axes_in(c))) - {name}
        for partners_size in _candidates(axes[partner], *conditions)
        for size in others[:_SEARCHED_PAIRS]
    )
    for tried in itertools.chain(alone, scaled, in_pairs):
        sizes = follow_equalities(list(conditions), tried)
        within = sizes[name] != usual[name] and all(axes[other].allows(size) for other, size in sizes.items())
        if within and all(holds(condition, sizes) for condition in conditions):
            return True
    return False


def _candidates(axis: Axis, *conditions: Expression) -> list[int]:
    """Legal sizes near the places where conditions tend to change, in order."""
    assert axis.usual is not None
    numbers = [abs(int(leaf)) for _, leaf in leaves(conditions) if isinstance(leaf, int | float)]
    marks = {axis.usual // 2, axis.usual * 2, *numbers, *(2**power for power in range(21)), axis.maximum or 0}
    steps = {(mark - axis.minimum) // axis.divisor + offset for mark in marks for offset in range(-2, 3)}
    for centre in (0, (axis.usual - axis.minimum) // axis.divisor):
        steps.update(range(centre - 64, centre + 65))
    return sorted(filter(axis.allows, (axis.minimum + step * axis.divisor for step in steps)))
