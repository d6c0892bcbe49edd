"""Compares one output with PyTorch's. docs/validation.md gives the reasons for the tolerances."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from blockwave.runtime.tensors import kind_of
from blockwave.runtime.validation._report import Check
from blockwave.signature import describe_shape

# How far one element may be off, in relative tolerances times the largest element.
_PEAK_ALLOWANCE = 4


@dataclass(frozen=True)
class Tolerance:
    """`relative` is of the result. `rounding` is of the input, and matters where the result cancels."""

    relative: float
    rounding: float


TOLERANCES = {"float32": Tolerance(2e-5, 2e-6), "float16": Tolerance(5e-3, 1e-3), "bfloat16": Tolerance(4e-2, 8e-3)}


def widen(array: np.ndarray) -> np.ndarray:
    return array.astype(np.complex128 if kind_of(array.dtype.name) == "complex" else np.float64)


def describe_flaws(flawed: np.ndarray, what: str) -> str:
    """Such as "3 NaN in rows 0, 2". A row is an index of the first axis, which is usually the batch."""
    if flawed.ndim == 0:
        return what
    rows = np.flatnonzero(flawed.reshape(len(flawed), -1).any(1))
    listed = ", ".join(map(str, rows[:8])) + (", ..." if len(rows) > 8 else "")
    return f"{np.count_nonzero(flawed)} {what} in row{'s' if len(rows) > 1 else ''} {listed}"


def compare(
    check: Check,
    expected: np.ndarray,
    found: np.ndarray,
    tolerance: Tolerance,
    response: Callable[[], float],
    other: str,
) -> Check:
    """Fill in `check`. `expected` comes from `other`, and moves by `response` for each unit of input noise."""
    if found.shape != expected.shape:
        return replace(
            check, problem=f"shape {describe_shape(found.shape)}, but {other} gives {describe_shape(expected.shape)}"
        )
    exact = kind_of(expected.dtype.name) in ("bool", "int")
    differing = found != expected
    expected, found = widen(expected), widen(found)
    if problem := _non_finite(expected, found, other):
        return replace(check, problem=problem)
    finite = np.isfinite(expected)
    expected, difference = expected[finite], found[finite] - expected[finite]

    distance, peak = float(np.linalg.norm(difference)), float(np.abs(difference).max(initial=0))
    norm = float(np.linalg.norm(expected))
    allowed = 0.0 if exact else tolerance.relative * norm
    allowed_peak = 0.0 if exact else _PEAK_ALLOWANCE * tolerance.relative * float(np.abs(expected).max(initial=0))
    if not exact and tolerance.rounding and (distance > allowed or peak > allowed_peak):
        floor = tolerance.rounding * response()
        allowed += floor
        allowed_peak += _PEAK_ALLOWANCE**2 * floor / np.sqrt(expected.size)

    scale = norm or 1.0
    if exact and differing.any():
        problem = describe_flaws(differing, "different values")
    elif distance > allowed:
        problem = f"error {distance / scale:.1e}, over the tolerance of {allowed / scale:.1e}"
    elif peak > allowed_peak:
        place = np.argwhere(finite)[np.abs(difference).argmax()]
        problem = f"element {describe_shape(place.tolist())} is off by {peak:.1e}, over the {allowed_peak:.1e} allowed"
    if problem and not exact and abs(peak - 2 * np.pi) < 1e-3:
        problem += "; the largest difference is 2 pi, as where rounding flips a phase between pi and -pi"
    return Check(check.shapes, check.output, problem, distance / scale, allowed / scale, peak, float(allowed_peak))


def _non_finite(expected: np.ndarray, found: np.ndarray, other: str) -> str | None:
    """An infinity passes where PyTorch has the same one. A NaN never does: it would hide any error."""
    if np.isnan(found).any():
        theirs = describe_flaws(np.isnan(expected), "NaN") if np.isnan(expected).any() else "none"
        return f"{describe_flaws(np.isnan(found), 'NaN')}; {other} has {theirs}"
    if np.isnan(expected).any():
        return f"{other} has {describe_flaws(np.isnan(expected), 'NaN')}"
    if (unmatched := (np.isinf(found) | np.isinf(expected)) & (found != expected)).any():
        owner = "this back end" if np.isinf(found[unmatched]).any() else other
        return f"{describe_flaws(unmatched, 'Inf')} that only {owner} has"
    return None
