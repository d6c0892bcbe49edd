"""Matches the files on a command line to a session's inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from blockwave.cli.console import note
from blockwave.cli.inputs._files import InputFile, read_inputs
from blockwave.errors import InputError
from blockwave.runtime.session import Session, origin_of
from blockwave.runtime.tensors import as_input, kind_of
from blockwave.signature import TensorSpec, describe_shape, usual_sizes


def assign_to_names(given: Sequence[InputFile], names: Sequence[str]) -> dict[str, InputFile]:
    """Named inputs go to their names, and the others to the remaining names in order."""
    named = [one.name for one in given if one.name is not None]
    if len(given) == 1 and named and named[0] not in names and given[0].source.suffix.lower() == ".npz":
        return dict(zip(names, given, strict=False))  # there is nothing to confuse it with
    free = [name for name in names if name not in named]
    if len(set(named)) < len(named) or not set(named) <= set(names) or len(given) > len(names):
        offered = ", ".join(one.name or str(one.source) for one in given)
        raise InputError(f"the model takes {', '.join(names) or 'nothing'}, but was given {offered}")
    return {one.name or free.pop(0): one for one in given}


def feeds_for(session: Session, given: Sequence[InputFile]) -> list[np.ndarray]:
    in_order = _in_order(session, fit_recordings(session, given))
    return [_reading_for(spec, one) for spec, one in zip(session.inputs, in_order, strict=True)]


def fit_recordings(session: Session, given: Sequence[InputFile]) -> list[InputFile]:
    """The same files, with audio fitted to the axes of the session's inputs."""
    if not any(one.recording for one in given):
        return list(given)
    fitted = {}
    for spec, one in zip(session.inputs, _in_order(session, given), strict=True):
        if one.recording:
            array, remark = one.recording.fitted_to(spec, origin_of(session).signature.axes)
            note(remark)
            fitted[id(one.recording)] = array
    return [
        replace(one, array=fitted[id(one.recording)], recording=None, is_fitted=True) if one.recording else one
        for one in given
    ]


def _in_order(session: Session, given: Sequence[InputFile]) -> list[InputFile]:
    names = [spec.name for spec in session.inputs]
    assigned = assign_to_names([replace(one, name=_in_full(one.name, names)) for one in given], names)
    if missing := [spec.name for spec in session.inputs if spec.name not in assigned]:
        raise InputError(f"no --input is given for {', '.join(missing)}")
    return [assigned[name] for name in names]


def _in_full(key: str | None, names: Sequence[str]) -> str | None:
    """The entry `a` of a dict argument `batch` is the input `batch_a`."""
    matches = [name for name in names if name.endswith(f"_{key}")]
    return matches[0] if key is not None and key not in names and len(matches) == 1 else key


def _reading_for(spec: TensorSpec, given: InputFile) -> np.ndarray:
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
        f"but input '{spec.name}' takes {describe_shape(spec.shape)}{given.hint()}"
    )


def given_or_random_feeds(
    session: Session, files: Sequence[str], shapes: Mapping[str, Sequence[int]], guess: bool = False
) -> list[np.ndarray]:
    """A dynamic axis takes its size from `shapes`, or else from the export's example, or else from a `guess`."""
    if files and shapes:
        raise InputError("give --input or --shape, not both")
    if files:
        return list(map(as_input, feeds_for(session, read_inputs(files)), session.inputs))
    if unknown := set(shapes) - {spec.name for spec in session.inputs}:
        raise InputError(f"the model has no input {', '.join(map(repr, sorted(unknown)))}")
    sizes = usual_sizes(origin_of(session).signature.axes)
    for spec in session.inputs:
        sizes |= {d: n for d, n in zip(spec.shape or (), shapes.get(spec.name, ()), strict=False) if isinstance(d, str)}
    feeds, random = [], np.random.default_rng(0)
    for spec in session.inputs:
        for axis, name in enumerate(spec.shape or ()):
            if isinstance(name, str) and name not in sizes:
                if not guess:
                    raise InputError(f"input '{spec.name}' has a dynamic shape; give --shape or --input")
                sizes[name] = _guessed_size(spec, axis)
                note(f"took {sizes[name]} for axis {axis} of '{spec.name}'; --shape gives its usual size")
        shape = shapes.get(spec.name) or [sizes[d] if isinstance(d, str) else d for d in spec.shape or ()]
        # Integers come out as 0, which is a legal index into any table.
        feeds.append(np.asarray(random.random(shape)).astype(spec.dtype))
    return feeds


def _guessed_size(spec: TensorSpec, axis: int) -> int:
    if axis == 0:
        return 2
    looks_like_audio = len(spec.shape or ()) == 2 and kind_of(spec.dtype) == "float"
    return 4096 if looks_like_audio else 64
