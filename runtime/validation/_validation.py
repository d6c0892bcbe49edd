"""Takes a session and its reference through the given inputs and the further ones."""

import time
from dataclasses import dataclass, field, replace

import numpy as np

from blockwave.errors import BlockwaveError, explained, summarize
from blockwave.runtime.session import Session, origin_of
from blockwave.runtime.tensors import is_inexact, kind_of
from blockwave.runtime.validation._cases import Case, Variant, further_cases
from blockwave.runtime.validation._compare import FEWER_PROBES, MOST_PROBES, Comparison
from blockwave.runtime.validation._messages import describe_flaws
from blockwave.runtime.validation._precision import TOLERANCES, Precision, as_real
from blockwave.runtime.validation._reference import Arrays, Reference
from blockwave.runtime.validation._report import GIVEN, Check, Report, describe_inputs
from blockwave.runtime.validation._sizes import elements_of, further_shapes
from blockwave.runtime.validation._spectrogram import as_waveforms
from blockwave.signature import describe_shape

# The cases that are not essential may go on until the validation has taken this many times as long as the others.
_BUDGET_FACTOR, _LEAST_BUDGET_SECONDS = 1.5, 10.0
# A failure costs many runs of the reference, and more of them say little that is new.
_MOST_FAILED_CASES = 3
# A check says too little if more than this share of the elements are undecided, unless they are only a few.
_MOST_UNDECIDED_SHARE, _FEW_UNDECIDED = 0.25, 4


# The expected output, the one that was found, and whether they are waveforms.
_Drawable = tuple[np.ndarray, np.ndarray, bool]


class _UnfitError(Exception):
    """Inputs that validation made are outside what the model or its dtype accepts."""


def precision_for(reference: Reference, session: Session, chosen: float | None) -> Precision:
    """That of the coarsest type on either side. TF32 keeps as many digits as float16."""
    dtypes = {spec.dtype for spec in (*session.inputs, *session.outputs)} | set(reference.input_dtypes)
    dtypes.add("float16" if origin_of(session).tf32 else "float32")
    return Precision(max(dtypes & set(TOLERANCES), key=TOLERANCES.__getitem__), chosen, origin_of(session).tf32)


def compare_with(reference: Reference, session: Session, given: Arrays, tolerance: float | None) -> Report:
    return Validation(reference, session, precision_for(reference, session, tolerance)).run(given)


@dataclass
class Validation:
    reference: Reference
    session: Session
    precision: Precision
    first_failure: Arrays | None = None
    differing_image: _Drawable | None = None
    _checks: list[Check] = field(default_factory=list)
    _skipped: list[str] = field(default_factory=list)
    _failed_cases: int = 0

    def run(self, given: Arrays) -> Report:
        started, shapes = time.monotonic(), [array.shape for array in given]
        further = further_shapes(origin_of(self.session).signature, shapes)
        zeros = [np.zeros_like(array) if is_inexact(array) else array for array in given]
        with explained(f"{self.reference.name} fails on the given inputs"):
            expected = self.reference.run(given)
        on_zeros = self._run_on_zeros(zeros)
        with explained(f"{self.reference.name} fails when it is given the same inputs again"):
            again = self.reference.run(given)
        if changes := self._check_repeatable(given, expected, again):
            return Report(self.session.backend, self.session.implementation, tuple(changes))

        self._skipped += further.too_large
        saw_inside = self.reference.sees_inside
        self._record(given, self._compare(given, expected, GIVEN))
        self._run_cases(further_cases(shapes, further, self.precision.dtype), given, started)
        self._checks += self._check_zeros(zeros, on_zeros)
        if saw_inside and not self.reference.sees_inside:
            self._skipped.append(
                "the limits of single elements: the model fails with noise, so channels set the limits"
            )
        return Report(self.session.backend, self.session.implementation, tuple(self._checks), tuple(self._skipped))

    def _run_cases(self, cases: list[Case], given: Arrays, started: float) -> None:
        budget, seconds_per_element = _LEAST_BUDGET_SECONDS, 0.0
        for index, case in enumerate(cases):
            if self._failed_cases >= _MOST_FAILED_CASES:
                self._skipped.append(f"the remaining inputs, since {self._failed_cases} sets have failed already")
                return
            before, elements = time.monotonic(), max(1, elements_of(case.shapes))
            if not case.essential and before - started + seconds_per_element * elements > budget:
                self._skip(case, case.variants[0], f"it would not fit in the time budget of {budget:.0f} s")
                continue
            self._run_case(case, given, seed=index)
            if index == 0:
                seconds_per_element = (time.monotonic() - before) / elements
            if case.essential:
                budget = max(budget, _BUDGET_FACTOR * (time.monotonic() - started))

    def _run_case(self, case: Case, given: Arrays, seed: int) -> None:
        for variant in case.variants:
            arrays = case.arrays(variant, given, seed)
            try:
                checks = self._try(arrays, variant)
            except _UnfitError as error:
                # A milder form of the same kind may stand in without a word.
                if not variant.is_loud or variant is case.variants[-1]:
                    self._skip(case, variant, str(error))
            else:
                self._record(arrays, checks)
                return

    def _try(self, arrays: Arrays, variant: Variant) -> list[Check]:
        other, dtype = self.reference.name, self.precision.dtype
        if not all(np.isfinite(array).all() for array in arrays):
            raise _UnfitError("the inputs' type cannot hold them")
        try:
            expected = self.reference.run(arrays)
        except Exception as error:
            raise _UnfitError(f"{other} fails there: {summarize(error)}") from error
        if any(np.isnan(output).any() for output in expected):
            raise _UnfitError(f"{other} fails there: its result holds NaN")

        image = self.differing_image
        checks = self._compare(arrays, expected, variant.kind)
        failures = [check for check in checks if check.problem]
        if failures and variant.is_loud and dtype == "float16":
            # An overflow inside a fused kernel, which the reference does not see, leaves NaN or Inf and so no error.
            is_not_finite = any(check.error is None for check in failures)
            if is_not_finite or self.reference.overflows(arrays, self.precision):
                self.differing_image = image
                raise _UnfitError("float16 overflows there")
        return checks

    def _skip(self, case: Case, variant: Variant, reason: str) -> None:
        self._skipped.append(f"{', '.join(map(describe_shape, case.shapes))}, {variant.kind}: {reason}")

    def _record(self, arrays: Arrays, checks: list[Check]) -> None:
        if any(check.problem for check in checks):
            self._failed_cases += 1
            self.first_failure = self.first_failure or arrays
        flaws = "".join(
            f"; input '{spec.name}' has {describe_flaws(~np.isfinite(array), 'NaN or Inf')}"
            for spec, array in zip(self.session.inputs, arrays, strict=True)
            if not np.isfinite(array).all()
        )
        self._checks += [replace(check, problem=check.problem + flaws) if check.problem else check for check in checks]

    def _blanks(self, arrays: Arrays, kind: str) -> list[Check]:
        shapes = tuple(array.shape for array in arrays)
        return [Check(shapes, spec.name, inputs=kind) for spec in self.session.outputs]

    def _compare(self, arrays: Arrays, expected: Arrays, kind: str) -> list[Check]:
        other, blanks = self.reference.name, self._blanks(arrays, kind)
        if len(expected) != len(blanks):
            return [replace(blanks[0], problem=f"it has {len(blanks)} outputs, but {other} gives {len(expected)}")]
        try:
            found = self.session.run(*arrays)
        except BlockwaveError as error:
            return [replace(blanks[0], problem=str(error))]

        for index, (theirs, ours) in enumerate(zip(expected, found, strict=True)):
            if not self._dtypes_agree(theirs.dtype.name, ours.dtype.name):
                problem = f"it is {ours.dtype.name}, but {other} gives {theirs.dtype.name}"
                blanks[index] = replace(blanks[index], problem=problem)
        comparable = [None if blank.problem else ours for blank, ours in zip(blanks, found, strict=True)]
        probes = FEWER_PROBES if self._failed_cases else MOST_PROBES
        comparison = Comparison(self.reference, arrays, self.precision, kind == GIVEN, probes)
        checks = comparison.run(blanks, expected, comparable)

        kept = []
        for check, theirs, ours in zip(checks, expected, found, strict=True):
            if not check.problem and check.undecided > max(_FEW_UNDECIDED, _MOST_UNDECIDED_SHARE * theirs.size):
                reason = f"{check.undecided} of {theirs.size} elements differ where {other} itself jumps with rounding"
                if kind != GIVEN:
                    self._skipped.append(f"'{check.output}' {describe_inputs(check.shapes, kind)}: {reason}")
                    continue
                check = replace(check, problem=f"{reason}, which leaves too little to check")
            if check.problem and self.differing_image is None:
                self.differing_image = _drawable(theirs, ours, arrays)
            kept.append(check)
        return kept

    def _dtypes_agree(self, expected: str, found: str) -> bool:
        """An export that was cast gives floats in the precision that it takes them."""
        if kind_of(expected) != kind_of(found):
            return False
        taken = {spec.dtype for spec in self.session.inputs if kind_of(spec.dtype) == "float"}
        return found in (expected, "complex64") or (kind_of(found) == "float" and (found in taken or not taken))

    def _check_repeatable(self, given: Arrays, first: Arrays, second: Arrays) -> list[Check]:
        """Otherwise what changes from call to call would pass for the noise of rounding."""
        problem = (
            f"{self.reference.name} gives another result when it is called again on the same inputs, so the model "
            "keeps state between calls or draws random numbers; make the state or the noise an input"
        )
        return [
            replace(blank, problem=problem)
            for blank, before, after in zip(self._blanks(given, GIVEN), first, second, strict=False)
            if not _is_repeated(before, after)
        ]

    def _run_on_zeros(self, zeros: Arrays) -> Arrays:
        try:
            return self.reference.run(zeros)
        except Exception:  # the model need not take zeros
            return []

    def _check_zeros(self, zeros: Arrays, expected: Arrays) -> list[Check]:
        """Zeros find a lost epsilon. Rounding is all that the result then holds, so only NaN and Inf count."""
        try:
            found = self.session.run(*zeros)
        except BlockwaveError:  # the model need not take zeros, and other faults have been reported
            return []
        return [
            replace(blank, problem=f"NaN or Inf, and {self.reference.name} has none")
            for blank, theirs, ours in zip(self._blanks(zeros, "inputs of zeros"), expected, found, strict=False)
            if np.isfinite(theirs).all() and not np.isfinite(ours).all()
        ]


def _is_repeated(first: np.ndarray, second: np.ndarray) -> bool:
    """A GPU may add in another order each time."""
    if first.shape != second.shape or not is_inexact(first):
        return np.array_equal(first, second)
    before, after = as_real(first), as_real(second)
    if np.array_equal(before, after, equal_nan=True):
        return True
    tolerance = TOLERANCES.get(first.dtype.name, TOLERANCES["float32"])
    magnitudes = np.abs(before[np.isfinite(before) & (before != 0)])
    typical = float(np.median(magnitudes)) if magnitudes.size else 0.0
    return np.allclose(after, before, rtol=tolerance, atol=tolerance * typical, equal_nan=True)


def _drawable(expected: np.ndarray, found: np.ndarray, inputs: Arrays) -> _Drawable | None:
    if expected.shape != found.shape:
        return None
    theirs, ours = as_waveforms(expected, inputs), as_waveforms(found, inputs)
    if theirs is not None and ours is not None:
        return theirs, ours, True
    is_image_shaped = expected.ndim in (3, 4) and expected.size > 0 and min(expected.shape[-2:]) > 1
    return (expected, found, False) if is_image_shaped else None
