"""An engine's optimization profile: the caller's ranges, or else the file's own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from blockwave.errors import InputError
from blockwave.signature import Axis, Signature, TensorSpec, describe_shape

Shapes = Mapping[str, Sequence[Sequence[int]]]


def with_profile(signature: Signature, shapes: Shapes) -> Signature:
    """`signature` with a smallest, usual and largest size for every axis."""
    specs = {spec.name: spec for spec in signature.inputs}
    ranges: dict[str, tuple[int, ...]] = {}
    for name, triple in shapes.items():
        if name not in specs:
            raise InputError(f"shapes names '{name}', but the model's inputs are {', '.join(map(repr, specs))}")
        for label, sizes in _ranges_of(specs[name], triple):
            if ranges.setdefault(label, sizes) != sizes:
                raise InputError(f"axis '{label}' is given two ranges, {ranges[label]} and {sizes}")
    for name, axis in signature.axes.items():
        if axis.maximum is not None:
            ranges.setdefault(name, (axis.minimum, axis.usual or axis.maximum, axis.maximum))

    for spec in signature.inputs:
        if spec.shape is None:
            raise InputError(f"input '{spec.name}' has no stated rank, which TensorRT needs")
        if missing := [f"{i} ({d})" for i, d in enumerate(spec.shape) if isinstance(d, str) and d not in ranges]:
            raise InputError(
                f"input '{spec.name}' has no range for its dynamic axes {', '.join(missing)}; "
                "give its smallest, usual and largest shape, or export it with upper bounds"
            )
    for corner in range(3):
        # Conditions between axes need not hold at a corner of the box.
        sizes_there = {name: sizes[corner] for name, sizes in ranges.items()}
        replace(signature, conditions=[]).sizes_of(signature.shapes_at(sizes_there))
    axes = {name: Axis(low, high, signature.axes[name].divisor, usual) for name, (low, usual, high) in ranges.items()}
    return replace(signature, axes=axes)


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
