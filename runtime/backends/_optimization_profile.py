"""An engine's optimization profile: the caller's ranges, or else the file's own."""

import itertools
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from blockwave.errors import InputError
from blockwave.signature import Axis, Signature, TensorSpec, axes_in, describe_condition, describe_shape, holds

Shapes = Mapping[str, Sequence[Sequence[int]]]


_CORNERS = ("smallest", "usual", "largest")
_TRIED_STEPS = 4096


def with_profile(signature: Signature, shapes: Shapes, corners_must_be_legal: bool) -> Signature:
    """`signature` with a smallest, usual and largest size for every axis.

    TensorRT evaluates the graph's shapes at those three corners of the profile. So where the graph checks its own
    sizes, they must meet the conditions between axes too.
    """
    given = _given_ranges(signature, shapes)
    bounded = {name: axis for name, axis in signature.axes.items() if axis.maximum is not None}
    ranges = {name: (axis.minimum, axis.usual or axis.maximum, axis.maximum) for name, axis in bounded.items()} | given
    _refuse_missing_ranges(signature, ranges)

    corners: list[dict[str, Any]] = [{name: sizes[index] for name, sizes in ranges.items()} for index in range(3)]
    smallest, usual, largest = corners
    if corners_must_be_legal:
        movable = [name for name in ranges if name not in given]
        smallest, largest = (_legal_near(corner, usual, movable, signature) for corner in (smallest, largest))
    for label, corner in zip(_CORNERS, (smallest, usual, largest), strict=True):
        rules = signature if corners_must_be_legal else replace(signature, conditions=[])
        try:
            rules.sizes_of(signature.shapes_at(corner))
        except InputError as error:
            raise InputError(f"the engine cannot have that {label} size: {error}") from None
    axes = {name: Axis(smallest[name], largest[name], signature.axes[name].divisor, usual[name]) for name in ranges}
    return replace(signature, axes=axes)


def _given_ranges(signature: Signature, shapes: Shapes) -> dict[str, tuple[int, ...]]:
    specs = {spec.name: spec for spec in signature.inputs}
    ranges: dict[str, tuple[int, ...]] = {}
    for name, triple in shapes.items():
        if name not in specs:
            raise InputError(f"shapes names '{name}', but the model's inputs are {', '.join(map(repr, specs))}")
        for label, sizes in _ranges_of(specs[name], triple):
            if ranges.setdefault(label, sizes) != sizes:
                raise InputError(f"axis '{label}' is given two ranges, {ranges[label]} and {sizes}")
    return ranges


def _refuse_missing_ranges(signature: Signature, known: Collection[str]) -> None:
    for spec in signature.inputs:
        if spec.shape is None:
            raise InputError(f"input '{spec.name}' has no stated rank, which TensorRT needs")
        if missing := [f"{i} ({d})" for i, d in enumerate(spec.shape) if isinstance(d, str) and d not in known]:
            raise InputError(
                f"input '{spec.name}' has no range for its dynamic axes {', '.join(missing)}; "
                "give its smallest, usual and largest shape, or export it with upper bounds"
            )


def _legal_near(
    corner: dict[str, int], usual: dict[str, int], movable: Sequence[str], signature: Signature
) -> dict[str, int]:
    """The corner itself if it is legal. Otherwise the file's own bounds move towards the usual size until it is."""
    broken = [condition for condition in signature.conditions if not holds(condition, corner)]
    names = [name for name in movable if any(name in axes_in(condition) for condition in broken)]
    for step, group in itertools.product(range(1, _TRIED_STEPS + 1), [*([name] for name in names), names]):
        moved = dict(corner)
        for name in group:
            divisor = signature.axes[name].divisor
            moved[name] += round((usual[name] - corner[name]) // divisor * step / _TRIED_STEPS) * divisor
        if all(holds(condition, moved) for condition in signature.conditions):
            if moved != corner:
                changes = ", ".join(f"{name} at {moved[name]}" for name in group)
                reason = describe_condition(broken[0])
                warnings.warn(
                    f"the engine's profile ends with {changes}, because the model needs {reason}", stacklevel=4
                )
            return moved
    return corner


def _ranges_of(spec: TensorSpec, triple: Sequence[Sequence[int]]) -> list[tuple[str, tuple[int, ...]]]:
    shape = spec.shape or ()
    if len(triple) != 3 or not all(hasattr(one, "__len__") and len(one) == len(shape) for one in triple):
        raise InputError(f"shapes for '{spec.name}' must be the smallest, usual and largest of {describe_shape(shape)}")
    ranges = []
    for index, (wanted, *given) in enumerate(zip(shape, *triple, strict=True)):
        sizes = tuple(map(int, given))
        if isinstance(wanted, int) and set(sizes) != {wanted}:
            raise InputError(f"axis {index} of '{spec.name}' is fixed at {wanted}, so it cannot take {sizes}")
        if list(sizes) != sorted(sizes):
            raise InputError(f"axis {index} of '{spec.name}' has the sizes {sizes}, which must not decrease")
        if isinstance(wanted, str):
            ranges.append((wanted, sizes))
    return ranges


def profile_shapes(signature: Signature) -> dict[str, list[tuple[int, ...]]]:
    """Each dynamic input's smallest, usual and largest shape, for a signature from `with_profile`."""
    corners = [
        signature.shapes_at({name: getattr(axis, corner) for name, axis in signature.axes.items()})
        for corner in ("minimum", "usual", "maximum")
    ]
    return {
        spec.name: triple
        for spec, *triple in zip(signature.inputs, *corners, strict=True)
        if any(isinstance(size, str) for size in spec.shape or ())
    }
