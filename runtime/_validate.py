"""Checks an exported model against the PyTorch model that it came from."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from blockwave._errors import BlockwaveError, InputError, explained, summarize
from blockwave._files import StrPath
from blockwave._modules import Call
from blockwave._signature import describe_shape
from blockwave.runtime._cases import further_shapes, resample
from blockwave.runtime._compare import TOLERANCES, Tolerance, compare, describe_flaws
from blockwave.runtime._load import load
from blockwave.runtime._locate import locate
from blockwave.runtime._reference import Oracle, Reference
from blockwave.runtime._report import Check, Report
from blockwave.runtime._session import Session
from blockwave.runtime._tensors import as_input, kind_of

if TYPE_CHECKING:
    import torch


def validate(
    model: "torch.nn.Module",
    exported: StrPath | Session,
    args: Any,
    *,
    tolerance: float | None = None,
    picture: StrPath | None = None,
) -> Report:
    """Compare a file or a session with `model`, on `args` and at further sizes of each dynamic axis.

    A mismatch raises nothing: the report has not passed, and names the first module that differs.
    `tolerance` bounds the relative error; by default it follows the precision and the model's
    sensitivity to its inputs. If an image-shaped output differs, `picture` is written to show where.
    """
    session = exported if isinstance(exported, Session) else load(exported)
    call = Call(args)
    if len(call.tensors) != len(session.inputs):
        raise InputError(f"the exported model takes {len(session.inputs)} tensors, but {len(call.tensors)} were given")
    reference = Reference(model, call)
    comparison = _Comparison(reference, session, _tolerance_for(reference, session, tolerance))
    # Both sides get the values as the exported model holds them, so that rounding them is no error.
    report = comparison.run(list(map(as_input, call.tensors, session.inputs)))
    if comparison.first_failure is None:
        return report
    if picture is not None and comparison.differing_image is not None:
        from blockwave.runtime._picture import save_difference  # a server has no Pillow

        save_difference(*comparison.differing_image, picture)
        report = replace(report, picture=str(picture))
    if session._source is None:
        return report
    try:
        module, diagnosis = locate(
            reference, session._source, session.backend, comparison.first_failure, comparison.tolerance
        )
    except BlockwaveError as error:
        module, diagnosis = None, f"the module at fault could not be found: {error}"
    return replace(report, module=module, diagnosis=diagnosis)


def compare_with(oracle: Oracle, session: Session, given: Sequence[np.ndarray], tolerance: float | None) -> Report:
    return _Comparison(oracle, session, _tolerance_for(oracle, session, tolerance)).run(given)


def _tolerance_for(oracle: Oracle, session: Session, chosen: float | None) -> Tolerance:
    """By default, that of the coarsest type on either side. TF32 keeps as many digits as float16."""
    if chosen is not None:
        if not 0 <= chosen < float("inf"):
            raise InputError(f"tolerance is {chosen}, but must be a finite number from 0 up")
        return Tolerance(chosen, 0)
    dtypes = {spec.dtype for spec in (*session.inputs, *session.outputs)} | set(oracle.input_dtypes)
    dtypes.add("float16" if session._tf32 else "float32")
    return max((TOLERANCES[dtype] for dtype in dtypes & set(TOLERANCES)), key=lambda limits: limits.relative)


def _is_image_shaped(expected: np.ndarray, found: np.ndarray) -> bool:
    return (
        expected.shape == found.shape and expected.ndim in (3, 4) and expected.size > 0 and min(expected.shape[-2:]) > 1
    )


@dataclass
class _Comparison:
    oracle: Oracle
    session: Session
    tolerance: Tolerance
    first_failure: Sequence[np.ndarray] | None = None
    differing_image: tuple[np.ndarray, np.ndarray] | None = None

    def run(self, given: Sequence[np.ndarray]) -> Report:
        all_shapes, skipped = further_shapes(self.session._signature, [array.shape for array in given])
        with explained(f"{self.oracle.name} fails on the given inputs"):
            expected = self.oracle.run(given)
        checks = self._check(given, expected)

        random = np.random.default_rng(0)
        for shapes in all_shapes:
            arrays = [resample(array, shape, random) for array, shape in zip(given, shapes, strict=True)]
            try:
                expected = self.oracle.run(arrays)
                if any(np.isnan(output).any() for output in expected):
                    raise ValueError("its result holds NaN")
            except Exception as error:
                sizes = ", ".join(map(describe_shape, shapes))
                skipped.append(f"{sizes}: {self.oracle.name} fails there: {summarize(error)}")
            else:
                checks += self._check(arrays, expected)
        checks += self._check_silence(given)
        return Report(self.session.backend, self.session.implementation, tuple(checks), tuple(skipped))

    def _check_silence(self, given: Sequence[np.ndarray]) -> list[Check]:
        """Zeros find a lost epsilon. Rounding is all that the result then holds, so only NaN and Inf count."""
        zeros = [np.zeros_like(a) if kind_of(a.dtype.name) in ("float", "complex") else a for a in given]
        try:
            expected, found = self.oracle.run(zeros), self.session.run(*zeros)
        except Exception:  # the model need not take zeros, and other faults have been reported
            return []
        return [
            Check(
                tuple(a.shape for a in zeros),
                spec.name,
                f"NaN or Inf on inputs of zeros, and {self.oracle.name} has none",
            )
            for spec, theirs, ours in zip(self.session.outputs, expected, found, strict=False)
            if np.isfinite(theirs).all() and not np.isfinite(ours).all()
        ]

    def _check(self, arrays: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> list[Check]:
        checks = self._compare(arrays, expected)
        if self.first_failure is None and any(check.problem for check in checks):
            self.first_failure = arrays
        flaws = "".join(
            f"; input '{spec.name}' has {describe_flaws(~np.isfinite(array), 'NaN or Inf')}"
            for spec, array in zip(self.session.inputs, arrays, strict=True)
            if not np.isfinite(array).all()
        )
        return [replace(check, problem=check.problem + flaws) if check.problem else check for check in checks]

    def _compare(self, arrays: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> list[Check]:
        other = self.oracle.name
        blanks = [Check(tuple(array.shape for array in arrays), spec.name) for spec in self.session.outputs]
        if len(expected) != len(blanks):
            return [replace(blanks[0], problem=f"it has {len(blanks)} outputs, but {other} gives {len(expected)}")]
        try:
            found = self.session.run(*arrays)
        except BlockwaveError as error:
            return [replace(blanks[0], problem=str(error))]

        responses = functools.cache(lambda: self.oracle.responses(arrays, expected))
        checks = []
        for index, (blank, theirs, ours) in enumerate(zip(blanks, expected, found, strict=True)):
            if self._dtypes_agree(theirs.dtype.name, ours.dtype.name):
                check = compare(blank, theirs, ours, self.tolerance, lambda i=index: responses()[i], other)  # type: ignore[misc]
            else:
                check = replace(blank, problem=f"it is {ours.dtype.name}, but {other} gives {theirs.dtype.name}")
            if check.problem and self.differing_image is None and _is_image_shaped(theirs, ours):
                self.differing_image = theirs, ours
            checks.append(check)
        return checks

    def _dtypes_agree(self, expected: str, found: str) -> bool:
        """An export that was cast gives floats in the precision that it takes them."""
        if kind_of(expected) != kind_of(found):
            return False
        taken = {spec.dtype for spec in self.session.inputs if kind_of(spec.dtype) == "float"}
        return found in (expected, "complex64") or (kind_of(found) == "float" and (found in taken or not taken))
