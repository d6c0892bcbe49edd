"""Further inputs for a validation: other legal sizes, filled with the given inputs' values."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from blockwave.errors import InputError
from blockwave.runtime.tensors import kind_of
from blockwave.signature import Axis, Signature, describe_shape, follow_equalities

# A case may always have this many input elements, or four times as many as were given.
_ELEMENTS = 1 << 22

Shapes = list[tuple[int, ...]]


def further_shapes(signature: Signature, given: Shapes) -> tuple[list[Shapes], list[str]]:
    """The given shapes, then each axis at its bounds and at sizes between. Also, what was too large."""
    base = signature.sizes_of(given)
    least = {name: axis.minimum for name, axis in signature.axes.items()}
    budget = max(_ELEMENTS, 4 * sum(map(math.prod, given)))
    # Each case lists its options. The other axes shrink where that is needed to reach a bound.
    cases = [[least], [{name: axis.maximum or base[name] for name, axis in signature.axes.items()}]]
    for name, axis in signature.axes.items():
        for size in _sizes_of(axis, base[name]):
            # Axes of the same size may have to stay equal, as a square's do.
            alike = {other: size for other in base if base[other] == base[name]}
            cases.append([base | {name: size}, least | {name: size}, base | alike])

    found, too_large = [given], []
    for options in cases if signature.axes else []:
        legal = list(_legal_shapes(signature, options))
        affordable = [shapes for shapes in legal if sum(map(math.prod, shapes)) <= budget]
        if affordable and affordable[0] not in found:
            found.append(affordable[0])
        elif legal and not affordable:
            too_large.append(
                f"{', '.join(map(describe_shape, legal[0]))}: over {budget} elements; give inputs of that size"
            )
    return found, too_large


def _sizes_of(axis: Axis, given: int) -> list[int]:
    """The next size has the other parity, where the divisor lets it."""
    half_again = given + max(2, given // 2 // axis.divisor) * axis.divisor
    sizes = [axis.minimum, given + axis.divisor, given - axis.divisor, half_again, axis.maximum or given]
    wanted = sizes if given == axis.maximum else sizes[:2] + sizes[3:]
    return [size for size in dict.fromkeys(wanted) if size != given and axis.allows(size)]


def _legal_shapes(signature: Signature, options: Sequence[dict[str, int]]) -> Iterator[Shapes]:
    for sizes in options:
        shapes = signature.shapes_at(follow_equalities(signature.conditions, sizes))
        try:
            signature.sizes_of(shapes)
        except InputError:
            continue
        yield shapes


def resample(array: np.ndarray, shape: Sequence[int], random: np.random.Generator) -> np.ndarray:
    """Drawing from the given values keeps them in the model's domain. A constant array tests nothing."""
    if kind_of(array.dtype.name) not in ("float", "complex"):
        # Indices and masks often have a structure, which repeating keeps and shuffling would not.
        return (
            array[np.ix_(*(np.arange(new) % old for new, old in zip(shape, array.shape, strict=True)))]
            if shape
            else array
        )
    values = array[np.isfinite(array)]
    if values.size == 0 or (values == values[0]).all():
        return np.asarray(random.random(shape)).astype(array.dtype)
    return np.asarray(values[random.integers(values.size, size=shape)])
