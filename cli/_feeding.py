"""Matches the files on a command line to a session's inputs."""

from collections.abc import Sequence

import numpy as np

from blockwave._errors import InputError
from blockwave._signature import TensorSpec, describe_shape
from blockwave.cli._arrays import Given
from blockwave.cli._console import note
from blockwave.runtime import Session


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
    assigned = assign(given, [spec.name for spec in session.inputs])
    if missing := [spec.name for spec in session.inputs if spec.name not in assigned]:
        raise InputError(f"no --input is given for {', '.join(missing)}")
    return [_reading_for(spec, assigned[spec.name]) for spec in session.inputs]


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
