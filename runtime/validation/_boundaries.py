"""Finds legal sizes on both sides of a condition on the dynamic axes."""

import itertools
from collections.abc import Callable, Iterator

from blockwave.signature import Axis, Expression, Signature, axes_in, follow_equalities, holds

Sizes = dict[str, int]

# A search tries this many sizes one by one, and then doubles its steps until it passes the largest.
_NEARBY, _LARGEST = 2048, 1 << 31
_MOST_COMBINATIONS = 4096


def legal(signature: Signature, sizes: Sizes) -> Sizes | None:
    """`sizes`, with the axes that others define set accordingly, if the model takes them."""
    try:
        followed = follow_equalities(signature.conditions, sizes)
    except (ArithmeticError, ValueError):
        return None
    in_range = all(axis.allows(followed[name]) for name, axis in signature.axes.items())
    return followed if in_range and all(holds(condition, followed) for condition in signature.conditions) else None


def nearest_legal(signature: Signature, sizes: Sizes, name: str, steps: tuple[int, ...] = (1, -1)) -> Sizes | None:
    """Moves the one axis in the directions of `steps`."""
    for distance in range(_NEARBY):
        for step in steps:
            size = sizes[name] + step * distance
            if signature.axes[name].allows(size) and (found := legal(signature, sizes | {name: size})):
                return found
    return None


def sizes_around(signature: Signature, condition: Expression, base: Sizes, least: Sizes) -> Iterator[list[Sizes]]:
    """For each side of each place where the condition or a part of it turns, the sizes to choose from."""
    candidates = {name: {base[name], least[name]} for name in sorted(axes_in(condition))}
    for part in _comparisons(condition):
        for name in sorted(axes_in(part)):
            # The other axes shrink only if the part does not turn at their given sizes.
            for others in (base, least | {name: base[name]}):
                sides = list(_sides(signature.axes[name], part, others, name))
                for size, away in sides:
                    candidates[name].add(size)
                    options = [nearest_legal(signature, rest | {name: size}, name, (away,)) for rest in (others, least)]
                    yield [sizes for sizes in options if sizes is not None]
                if sides:
                    break

    # It may take several axes together to break a condition, as with `batch != 1 or length <= 1500`.
    combinations = itertools.islice(itertools.product(*map(sorted, candidates.values())), _MOST_COMBINATIONS)
    for combination in combinations:
        chosen = dict(zip(candidates, combination, strict=True))
        options = [legal(signature, rest | chosen) for rest in (base, least)]
        if breaking := [sizes for sizes in options if sizes is not None and not holds(condition, sizes)]:
            yield breaking
            return


def _comparisons(condition: Expression) -> Iterator[Expression]:
    if isinstance(condition, list) and condition[0] in ("and", "or", "not"):
        for part in condition[1:]:
            yield from _comparisons(part)
    else:
        yield condition


def _numbers_in(expression: Expression) -> Iterator[int]:
    if isinstance(expression, list):
        for operand in expression[1:]:
            yield from _numbers_in(operand)
    elif not isinstance(expression, str) and abs(expression) < _LARGEST:
        yield abs(int(expression))


def _sides(axis: Axis, part: Expression, sizes: Sizes, name: str) -> Iterator[tuple[int, int]]:
    """The two sizes at the nearest turn above the given size, and below. Each comes with the direction away from it."""
    start = sizes[name]

    def outcome(steps: int) -> bool:
        return holds(part, sizes | {name: start + steps * axis.divisor})

    numbers = set(_numbers_in(part))
    # An equality holds in one narrow place, which the numbers in it point to.
    marks = {mark for a, b in itertools.product(numbers, numbers | {0, 1}) for mark in (a * b, a + b, abs(a - b))}
    marks |= set(sizes.values())
    for direction, end in ((1, axis.maximum or _LARGEST), (-1, axis.minimum)):
        most = abs(end - start) // axis.divisor
        distances = {*range(1, _NEARBY), *(1 << power for power in range(32)), most}
        distances |= {direction * (mark - start) // axis.divisor for mark in marks}
        ordered = [direction * distance for distance in sorted(distances) if 0 < distance <= most]
        if (turn := _first_turn(outcome, ordered)) is not None:
            yield start + turn * axis.divisor, direction
            yield start + (turn - direction) * axis.divisor, -direction


def _first_turn(outcome: Callable[[int], bool], steps: list[int]) -> int | None:
    """A step whose outcome is not that of step 0, though its neighbour's is."""
    usual, same = outcome(0), 0
    for other in steps:
        if outcome(other) != usual:
            while abs(other - same) > 1:
                middle = (same + other) // 2
                same, other = (middle, other) if outcome(middle) == usual else (same, middle)
            return other
        same = other
    return None
