"""Matches the files on a command line to a session's inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from blockwave._errors import InputError
from blockwave._signature import TensorSpec, describe_shape, usual_sizes
from blockwave.cli._arrays import Given, read_inputs
from blockwave.cli._console import note
from blockwave.runtime import Session
from blockwave.runtime._tensors import as_input, kind_of


def assign(given: Sequence[Given], names: Sequence[str]) -> dict[str, Given]:
    """Named inputs go to their names, and the others to the remaining names in order."""
    named = [one.name for one in given if one.name is not None]
    if len(given) == 1 and named and named[0] not in names and given[0].source.suffix.lower() == ".npz":
        return dict(zip(names, given, strict=False))  # there is nothing to confuse it with
    free = [name for name in names if name not in named]
    if len(set(named)) < len(named) or not set(named) <= set(names) or len(given) > len(names):
        offered = ", ".join(one.name or str(one.source) for one in given)
        raise InputError(f"the model takes {', '.join(names) or 'nothing'}, but was given {offered}")
    return {one.name or free.pop(0): one for one in given}


def feeds_for(session: Session, given: Sequence[Given]) -> list[np.ndarray]:
    names = [spec.name for spec in session.inputs]
    assigned = assign([replace(one, name=_in_full(one.name, names)) for one in given], names)
    if missing := [spec.name for spec in session.inputs if spec.name not in assigned]:
        raise InputError(f"no --input is given for {', '.join(missing)}")
    return [_reading_for(spec, assigned[spec.name]) for spec in session.inputs]


def _in_full(key: str | None, names: Sequence[str]) -> str | None:
    """The entry `a` of a dict argument `batch` is the input `batch_a`."""
    matches = [name for name in names if name.endswith(f"_{key}")]
    return matches[0] if key is not None and key not in names and len(matches) == 1 else key


def _reading_for(spec: TensorSpec, given: Given) -> np.ndarray:
    if spec.shape is None:
        return given.array
    for array, remark in given.readings():
        fixed = zip(array.shape, spec.shape, strict=False)
        if array.ndim == len(spec.shape) and all(isinstance(want, str) or have == want for have, want in fixed):
            if remark:
                note(remark)
            return array
    raise InputError(
        f"{given.source} has shape {describe_shape(given.array.shape)}, "
        f"but input '{spec.name}' takes {describe_shape(spec.shape)}{given.doubt()}"
    )


def given_or_random_feeds(
    session: Session, files: Sequence[str], shapes: Mapping[str, Sequence[int]], guesses: tuple[int, int] | None = None
) -> list[np.ndarray]:
    """A dynamic axis takes its size from `shapes`, or else from the export's example, or else from `guesses`."""
    if files and shapes:
        raise InputError("give --input or --shape, not both")
    if files:
        return list(map(as_input, feeds_for(session, read_inputs(files)), session.inputs))
    if unknown := set(shapes) - {spec.name for spec in session.inputs}:
        raise InputError(f"the model has no input {', '.join(map(repr, sorted(unknown)))}")
    sizes = usual_sizes(session._signature.axes)
    for spec in session.inputs:
        sizes |= {d: n for d, n in zip(spec.shape or (), shapes.get(spec.name, ()), strict=False) if isinstance(d, str)}
    feeds, random = [], np.random.default_rng(0)
    for spec in session.inputs:
        for axis, name in enumerate(spec.shape or ()):
            if isinstance(name, str) and name not in sizes:
                if guesses is None:
                    raise InputError(f"input '{spec.name}' has a dynamic shape; give --shape or --input")
                is_audio = axis == 1 and len(spec.shape or ()) == 2 and kind_of(spec.dtype) == "float"
                sizes[name] = guesses[1] ** 2 if is_audio else guesses[axis > 0]
                note(f"took {sizes[name]} for axis {axis} of '{spec.name}'; --shape gives its usual size")
        shape = shapes.get(spec.name) or [sizes[d] if isinstance(d, str) else d for d in spec.shape or ()]
        # Integers come out as 0, which is a legal index into any table.
        feeds.append(np.asarray(random.random(shape)).astype(spec.dtype))
    return feeds
