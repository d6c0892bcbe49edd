"""The sizes at which a model with dynamic axes is validated."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from blockwave.runtime.validation._boundaries import Sizes, legal, nearest_legal, sizes_around
from blockwave.signature import Axis, Signature, describe_shape

# A case may always have this many input elements, or four times as many as were given.
_ELEMENTS = 1 << 22

Shapes = list[tuple[int, ...]]


@dataclass
class FurtherShapes:
    """`usual` has each axis at its bounds and between, `boundaries` are next to conditions, `corners` mix extremes."""

    usual: list[Shapes] = field(default_factory=list)
    boundaries: list[Shapes] = field(default_factory=list)
    corners: list[Shapes] = field(default_factory=list)
    too_large: list[str] = field(default_factory=list)


def further_shapes(signature: Signature, given: Shapes) -> FurtherShapes:
    base, found = signature.sizes_of(given), FurtherShapes()
    if not signature.axes:
        return found
    budget = max(_ELEMENTS, 4 * elements_of(given))
    least = {name: axis.minimum for name, axis in signature.axes.items()}
    seen = [given]

    def add(options: list[Sizes], to: list[Shapes], wanted: bool = True) -> None:
        """The first option that is legal and small enough. The others let other axes shrink or follow."""
        followed = (legal(signature, sizes) for sizes in options)
        possible = [signature.shapes_at(sizes) for sizes in followed if sizes is not None]
        affordable = [shapes for shapes in possible if elements_of(shapes) <= budget]
        if affordable and affordable[0] not in seen:
            seen.append(affordable[0])
            to.append(affordable[0])
        elif possible and not affordable and wanted and possible[0] not in seen:
            seen.append(possible[0])
            sizes = ", ".join(map(describe_shape, possible[0]))
            found.too_large.append(f"{sizes}: over {budget} elements; give inputs of that size")

    def with_size(others: Sizes, name: str, size: int) -> Iterator[Sizes]:
        if (near := nearest_legal(signature, others | {name: size}, name)) is not None:
            yield near

    add([least], found.usual)
    add([{name: axis.maximum or base[name] for name, axis in signature.axes.items()}], found.usual)
    for name, axis in signature.axes.items():
        for size in _sizes_of(axis, base[name]):
            # Axes of the same size may have to stay equal, as a square's do.
            alike = {other: size for other in base if base[other] == base[name]}
            add([base | {name: size}, least | {name: size}, base | alike, *with_size(base, name, size)], found.usual)

    for condition in [*signature.dropped_conditions, *signature.conditions]:
        for options in sizes_around(signature, condition, base, least):
            add(options, found.boundaries)

    for name, axis in signature.axes.items():
        large = [size for size in (axis.maximum, 3 * base[name] + 1, 2 * base[name] + 1) if size]
        add(list(itertools.chain(*(with_size(least, name, size) for size in large))), found.corners, wanted=False)
    # Code that pads to a block or to a fast length has a branch for when it need not.
    powers = {name: 1 << (size - 1).bit_length() for name, size in base.items()}
    add(
        [base | {name: size for name, size in powers.items() if signature.axes[name].allows(size)}],
        found.corners,
        False,
    )
    return found


def elements_of(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes))


def _sizes_of(axis: Axis, given: int) -> list[int]:
    """The next size has the other parity, where the divisor lets it."""
    half_again = given + max(2, given // 2 // axis.divisor) * axis.divisor
    sizes = [axis.minimum, given + axis.divisor, given - axis.divisor, half_again, axis.maximum or given]
    wanted = sizes if given == axis.maximum else sizes[:2] + sizes[3:]
    return [size for size in dict.fromkeys(wanted) if size != given and axis.allows(size)]
