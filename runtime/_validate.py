"""Checks an exported model against the PyTorch model that it came from."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from blockwave._errors import BlockwaveError, InputError, explained, summarize
from blockwave._files import StrPath
from blockwave._modules import Call
from blockwave._signature import describe_shape
from blockwave.runtime._cases import further_shapes, resample
from blockwave.runtime._compare import TOLERANCES, Tolerance, compare, describe_flaws
from blockwave.runtime._load import load
from blockwave.runtime._report import Check, Report
from blockwave.runtime._session import Session
from blockwave.runtime._tensors import as_input, dtype_name, kind_of

if TYPE_CHECKING:
    import torch

    from blockwave.runtime._reference import Reference


def validate(
    model: "torch.nn.Module", exported: StrPath | Session, args: Any, *, tolerance: float | None = None
) -> Report:
    """Compare a file or a session with `model`, on `args` and at further sizes of each dynamic axis.

    A mismatch makes a report that has not passed, and raises nothing. `tolerance` bounds the
    relative error; by default it follows the precision and the model's sensitivity to its inputs.
    """
    from blockwave.runtime._reference import Reference

    if tolerance is not None and not 0 <= tolerance < float("inf"):
        raise InputError(f"tolerance is {tolerance}, but must be a finite number from 0 up")
    session = exported if isinstance(exported, Session) else load(exported)
    call = Call(args)
    if len(call.tensors) != len(session.inputs):
        raise InputError(f"the exported model takes {len(session.inputs)} tensors, but {len(call.tensors)} were given")
    # Both sides get the values as the exported model holds them, so that rounding them is no error.
    given = list(map(as_input, call.tensors, session.inputs))
    all_shapes, skipped = further_shapes(session._signature, [array.shape for array in given])

    reference = Reference(model, call)
    limits = _default_tolerance(session, call) if tolerance is None else Tolerance(tolerance, 0)
    with explained("the PyTorch model fails on the given inputs"):
        expected = reference.run(given)
    checks = _check(session, reference, given, expected, limits)

    random = np.random.default_rng(0)
    for shapes in all_shapes:
        arrays = [resample(array, shape, random) for array, shape in zip(given, shapes, strict=True)]
        try:
            expected = reference.run(arrays)
            if any(np.isnan(output).any() for output in expected):
                raise ValueError("its result holds NaN")
        except Exception as error:
            skipped.append(f"{', '.join(map(describe_shape, shapes))}: PyTorch fails there: {summarize(error)}")
        else:
            checks += _check(session, reference, arrays, expected, limits)
    return Report(session.backend, session.implementation, tuple(checks), tuple(skipped))


def _default_tolerance(session: Session, call: Call) -> Tolerance:
    """That of the coarsest type on either side. TF32 keeps as many digits as float16."""
    dtypes = {spec.dtype for spec in (*session.inputs, *session.outputs)} | set(map(dtype_name, call.tensors))
    dtypes.add("float16" if session._tf32 else "float32")
    return max((TOLERANCES[dtype] for dtype in dtypes & set(TOLERANCES)), key=lambda limits: limits.relative)


def _check(
    session: Session,
    reference: "Reference",
    arrays: Sequence[np.ndarray],
    expected: Sequence[np.ndarray],
    tolerance: Tolerance,
) -> list[Check]:
    blanks = [Check(tuple(array.shape for array in arrays), spec.name) for spec in session.outputs]
    if len(expected) != len(blanks):
        return [replace(blanks[0], problem=f"it has {len(blanks)} outputs, but PyTorch gives {len(expected)}")]
    try:
        found = session.run(*arrays)
    except BlockwaveError as error:
        return [replace(blanks[0], problem=str(error))]

    responses = functools.cache(lambda: reference.responses(arrays, expected))
    checks = []
    for index, (blank, theirs, ours) in enumerate(zip(blanks, expected, found, strict=True)):
        if _dtypes_agree(session, theirs.dtype.name, ours.dtype.name):
            check = compare(blank, theirs, ours, tolerance, lambda index=index: responses()[index])  # type: ignore[misc]
        else:
            check = replace(blank, problem=f"it is {ours.dtype.name}, but PyTorch gives {theirs.dtype.name}")
        checks.append(
            replace(check, problem=check.problem + _flawed_inputs(session, arrays)) if check.problem else check
        )
    return checks


def _dtypes_agree(session: Session, expected: str, found: str) -> bool:
    """An export that was cast gives floats in the precision that it takes them."""
    if kind_of(expected) != kind_of(found):
        return False
    taken = {spec.dtype for spec in session.inputs if kind_of(spec.dtype) == "float"}
    return found in (expected, "complex64") or (kind_of(found) == "float" and (found in taken or not taken))


def _flawed_inputs(session: Session, arrays: Sequence[np.ndarray]) -> str:
    return "".join(
        f"; input '{spec.name}' has {describe_flaws(~np.isfinite(array), 'NaN or Inf')}"
        for spec, array in zip(session.inputs, arrays, strict=True)
        if not np.isfinite(array).all()
    )
