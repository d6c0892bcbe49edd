"""Checks an exported model against the PyTorch model that it came from."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from blockwave.errors import BlockwaveError, InputError, explained, summarize
from blockwave.files import StrPath
from blockwave.runtime.backends import load
from blockwave.runtime.session import Session, origin_of
from blockwave.runtime.tensors import as_input, kind_of
from blockwave.runtime.validation._cases import further_shapes, resample
from blockwave.runtime.validation._compare import TOLERANCES, Tolerance, compare, describe_flaws
from blockwave.runtime.validation._locate import locate
from blockwave.runtime.validation._reference import Reference, TorchReference
from blockwave.runtime.validation._report import Check, Report
from blockwave.signature import describe_shape
from blockwave.torch_calls import ModelCall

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
    """Compare an exported model with the PyTorch model, on `args` and at further sizes of each dynamic axis.

    Args:
        model: The PyTorch model. It runs in evaluation mode.
        exported: An ONNX file, an engine, or a session from `load`.
        args: Arguments of `forward`, as for `export`. Real data makes the best test.
        tolerance: The relative error allowed. By default it follows the precision and the model's sensitivity.
        picture: A PNG file to write if an image-shaped output differs, which shows where.

    Returns:
        The report. A mismatch raises nothing: the report has not passed, and names the first module that differs.

    Raises:
        InputError: If `args` do not fit the exported model, or the PyTorch model fails on them.
    """
    session = exported if isinstance(exported, Session) else load(exported)
    call = ModelCall(args)
    if len(call.tensors) != len(session.inputs):
        raise InputError(f"the exported model takes {len(session.inputs)} tensors, but {len(call.tensors)} were given")
    reference = TorchReference(model, call)
    comparison = _Comparison(reference, session, _tolerance_for(reference, session, tolerance))
    # Both sides get the values as the exported model holds them, so that rounding them is no error.
    report = comparison.run(list(map(as_input, call.tensors, session.inputs)))
    if comparison.first_failure is None:
        return report
    if picture is not None and comparison.differing_image is not None:
        from blockwave.runtime.validation._picture import save_difference

        save_difference(*comparison.differing_image, picture)
        report = replace(report, picture=str(picture))
    if (onnx_file := origin_of(session).onnx_file) is None:
        return report
    try:
        module, diagnosis = locate(
            reference, onnx_file, session.backend, comparison.first_failure, comparison.tolerance
        )
    except BlockwaveError as error:
        module, diagnosis = None, f"the module at fault could not be found: {error}"
    return replace(report, module=module, diagnosis=diagnosis)


def compare_with(
    reference: Reference, session: Session, given: Sequence[np.ndarray], tolerance: float | None
) -> Report:
    return _Comparison(reference, session, _tolerance_for(reference, session, tolerance)).run(given)


def _tolerance_for(reference: Reference, session: Session, chosen: float | None) -> Tolerance:
    """By default, that of the coarsest type on either side. TF32 keeps as many digits as float16."""
    if chosen is not None:
        if not 0 <= chosen < float("inf"):
            raise InputError(f"tolerance is {chosen}, but must be a finite number from 0 up")
        return Tolerance(chosen, 0)
    dtypes = {spec.dtype for spec in (*session.inputs, *session.outputs)} | set(reference.input_dtypes)
    dtypes.add("float16" if origin_of(session).tf32 else "float32")
    return max((TOLERANCES[dtype] for dtype in dtypes & set(TOLERANCES)), key=lambda limits: limits.relative)


def _is_image_shaped(expected: np.ndarray, found: np.ndarray) -> bool:
    return (
        expected.shape == found.shape and expected.ndim in (3, 4) and expected.size > 0 and min(expected.shape[-2:]) > 1
    )


@dataclass
class _Comparison:
    reference: Reference
    session: Session
    tolerance: Tolerance
    first_failure: Sequence[np.ndarray] | None = None
    differing_image: tuple[np.ndarray, np.ndarray] | None = None

    def run(self, given: Sequence[np.ndarray]) -> Report:
        all_shapes, skipped = further_shapes(origin_of(self.session).signature, [array.shape for array in given])
        with explained(f"{self.reference.name} fails on the given inputs"):
            expected = self.reference.run(given)
        checks = self._check(given, expected)

        random = np.random.default_rng(0)
        for shapes in all_shapes:
            arrays = [resample(array, shape, random) for array, shape in zip(given, shapes, strict=True)]
            try:
                expected = self.reference.run(arrays)
                if any(np.isnan(output).any() for output in expected):
                    raise ValueError("its result holds NaN")
            except Exception as error:
                sizes = ", ".join(map(describe_shape, shapes))
                skipped.append(f"{sizes}: {self.reference.name} fails there: {summarize(error)}")
            else:
                checks += self._check(arrays, expected)
        checks += self._check_silence(given)
        return Report(self.session.backend, self.session.implementation, tuple(checks), tuple(skipped))

    def _check_silence(self, given: Sequence[np.ndarray]) -> list[Check]:
        """Zeros find a lost epsilon. Rounding is all that the result then holds, so only NaN and Inf count."""
        zeros = [np.zeros_like(a) if kind_of(a.dtype.name) in ("float", "complex") else a for a in given]
        try:
            expected, found = self.reference.run(zeros), self.session.run(*zeros)
        except Exception:  # the model need not take zeros, and other faults have been reported
            return []
        return [
            Check(
                tuple(a.shape for a in zeros),
                spec.name,
                f"NaN or Inf on inputs of zeros, and {self.reference.name} has none",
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
        other = self.reference.name
        blanks = [Check(tuple(array.shape for array in arrays), spec.name) for spec in self.session.outputs]
        if len(expected) != len(blanks):
            return [replace(blanks[0], problem=f"it has {len(blanks)} outputs, but {other} gives {len(expected)}")]
        try:
            found = self.session.run(*arrays)
        except BlockwaveError as error:
            return [replace(blanks[0], problem=str(error))]

        responses = functools.cache(lambda: self.reference.responses(arrays, expected))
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
