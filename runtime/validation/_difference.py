"""The difference between one output and the reference's, and how much of it rounding explains."""

from dataclasses import replace

import numpy as np

from blockwave.runtime.tensors import is_inexact
from blockwave.runtime.validation._allowance import GROUP_SHARE, MARGIN, Allowance
from blockwave.runtime.validation._groups import Groups
from blockwave.runtime.validation._messages import describe_flaws, describe_group_over_limit, describe_non_finite
from blockwave.runtime.validation._precision import PEAK_ALLOWANCE, Precision, as_real
from blockwave.runtime.validation._report import Check
from blockwave.signature import describe_shape

# An element's outcomes may lie in clusters, as a phase's do at -pi, 0 and pi. This many gaps between them are jumps.
_MOST_JUMPS = 3
# How many of the widest gap that is no jump an element may be from the nearest outcome.
_GAPS_ALLOWED = 16
# A difference of this share of the largest element is more than a lack of digits.
_JUMP_SHARE = 1 / 8


class Difference:
    """Takes in further results of the reference, until they explain the difference or there are no more."""

    def __init__(self, expected: np.ndarray, found: np.ndarray, precision: Precision, may_be_infinite: bool) -> None:
        """The two have one shape. `may_be_infinite` lets `found` be so where the reference is unstable."""
        self.expected, self.found, self.precision = expected, found, precision
        self._is_float, self._may_be_infinite = is_inexact(expected), may_be_infinite
        self._theirs, self._ours = as_real(expected), as_real(found)
        self._groups = Groups(np.where(np.isfinite(self._theirs), self._theirs, 0))
        self._errors = _distance(self._ours, self._theirs)
        if not self._is_float:  # float64 does not hold every int64
            self._errors = np.maximum(self._errors, np.atleast_1d(found != expected))
        self._allowance = Allowance(self._groups, precision, found.dtype if self._is_float else np.dtype(np.float32))
        self._limits = self._allowance.limits if self._is_float else np.zeros(self._errors.shape)
        self._own_rounding = 0.0
        # The elements that are over their limit, and what each run of the reference gave for them.
        self._suspects = np.flatnonzero(self._errors > self._limits)
        self._outcomes = [self._theirs.ravel()[self._suspects]]
        # Where the reference moves by more than noise, and which of those elements are over their limit but explained.
        self._unstable = np.zeros(self._errors.shape, bool)
        self._excused = np.zeros(self._errors.shape, bool)
        self._smooth = np.zeros(self._errors.shape, bool)

    @property
    def suspects(self) -> int:
        return len(self._suspects)

    @property
    def undecided(self) -> np.ndarray:
        """The elements that differ at a discontinuity, on one of whose sides the reference itself may land."""
        return np.asarray(self._excused & ~self._smooth & (self._errors > self._limits))

    def add_probe(self, result: np.ndarray, gain: float) -> None:
        moves = self._add_outcome(result)
        self._allowance.add_probe(moves / max(1, abs(gain)))

    def add_other_precision(self, result: np.ndarray) -> None:
        """Either precision is right: float64 is the truth, unless the model reads its constants off its dtype."""
        moves = self._add_outcome(result)
        if self._is_float:
            self._allowance.allow_own_rounding(moves)
            # Where the two are far apart, neither has decided anything, and the report should say so.
            nearer = np.minimum(self._errors, _distance(self._ours, as_real(result)))
            self._errors = np.where(moves > self._allowance.peak * _JUMP_SHARE, self._errors, nearer)
            self._own_rounding = float(moves[~self._unstable].max(initial=0))

    def add_other_algorithms(self, result: np.ndarray) -> None:
        if self._is_float:
            self._allowance.allow_other_algorithms(_finite(_distance(as_real(result), self._theirs)))

    def add_approximations(self, result: np.ndarray) -> None:
        """This is no outcome: a jump that only an approximation causes is not a discontinuity of the model."""
        if self._is_float:
            self._allowance.allow_approximations(_finite(_distance(as_real(result), self._theirs)))

    def add_amplified(self, result: np.ndarray, gain: float) -> None:
        """A move that grows with the noise is no discontinuity, however large: the result cancels there."""
        if self._is_float:
            self._smooth |= self._errors <= MARGIN * _finite(_distance(as_real(result), self._theirs)) / gain

    def is_within(self, tolerance: float) -> bool:
        """By the plain rule, which takes the output as a whole."""
        return self._over_tolerance(tolerance) is None

    def allow_tolerance(self, tolerance: float) -> None:
        if self._is_float and self.is_within(tolerance):
            self._allowance.allow_tolerance(tolerance)

    def review(self) -> bool:
        """Clear the suspects that the evidence now explains. Returns whether the whole difference is explained."""
        if self._is_float:
            self._allowance.allow_probes()
        self._keep_suspects(self._errors.ravel()[self._suspects] > self._limits.ravel()[self._suspects])
        explained = self._unstable.ravel()[self._suspects]
        explained[explained] = self._is_near_an_outcome(explained)
        self._excused.ravel()[self._suspects[explained]] = True
        self._keep_suspects(~explained)
        return not self.suspects and describe_group_over_limit(self._groups, *self._compared()) is None

    def fill_in(self, check: Check, other: str, holds_to_chosen: bool) -> Check:
        """`holds_to_chosen` also applies the caller's tolerance to the whole output, with no allowance for noise."""
        unexplained = np.zeros(self._errors.shape, bool)
        unexplained.ravel()[self._suspects] = True
        if (unexplained & np.isinf(self._errors)).any():
            flawed = self._per_element(unexplained & np.isinf(self._errors))
            return replace(check, problem=describe_non_finite(self.expected, self.found, flawed, other))

        errors, limits = self._compared()
        norm = float(np.linalg.norm(self._groups.values)) or 1.0
        tolerance = float(np.sqrt(GROUP_SHARE**2 * np.sum(limits**2) + np.sqrt(np.sum(limits**4)))) / norm
        largest = float(np.where(self._unstable, np.maximum(errors, self._limits), limits).max()) + self._own_rounding
        if not self._is_float:
            problem = describe_flaws(self._per_element(unexplained), "different values") if self.suspects else None
            tolerance = largest = 0.0
        else:
            problem = describe_group_over_limit(self._groups, errors, limits)
            if problem is None and self.suspects:
                problem = self._describe_worst(np.where(unexplained, errors, 0), limits)
            if holds_to_chosen and (chosen := self.precision.chosen) is not None:
                problem = self._over_tolerance(chosen) or problem
                tolerance, largest = chosen, PEAK_ALLOWANCE * chosen * self._allowance.peak + self._own_rounding
        return replace(
            check,
            problem=problem,
            error=float(np.linalg.norm(errors)) / norm,
            tolerance=tolerance,
            largest_error=float(errors.max()),
            largest_tolerance=largest,
            undecided=int(self._per_element(self.undecided).sum()),
        )

    def _add_outcome(self, result: np.ndarray) -> np.ndarray:
        values = as_real(result)
        self._outcomes.append(values.ravel()[self._suspects])
        moves = _distance(values, self._theirs)
        self._unstable |= moves > (self._allowance.largest_noise if self._is_float else 0)
        return _finite(moves)

    def _keep_suspects(self, kept: np.ndarray) -> None:
        self._suspects = self._suspects[kept]
        self._outcomes = [outcome[kept] for outcome in self._outcomes]

    def _is_near_an_outcome(self, chosen: np.ndarray) -> np.ndarray:
        """So a phase may be pi or -pi where the reference gives both, but nothing between."""
        places = self._suspects[chosen]
        outcomes, ours = np.stack([outcome[chosen] for outcome in self._outcomes]), self._ours.ravel()[places]
        reach = self._limits.ravel()[places]
        if len(outcomes) > _MOST_JUMPS + 1:
            ordered = np.sort(outcomes, axis=0)
            gaps = np.sort(_finite(_distance(ordered[1:], ordered[:-1])), axis=0)
            reach = np.maximum(reach, _GAPS_ALLOWED * gaps[-1 - _MOST_JUMPS])
        near = _distance(outcomes, ours).min(axis=0) <= reach
        return np.asarray(np.where(np.isfinite(ours), near, self._may_be_infinite))

    def _compared(self) -> tuple[np.ndarray, np.ndarray]:
        """The errors and their limits, without the undecided elements."""
        if not self._unstable.any():
            return _finite(self._errors), self._limits
        errors = np.where(self.undecided, 0, _finite(self._errors))
        # The limit of an unstable element is less than its noise, so it must not count against its groups.
        cleared = self._unstable & (self._excused | (errors <= self._limits))
        return errors, np.where(cleared, np.maximum(self._limits, errors / GROUP_SHARE), self._limits)

    def _over_tolerance(self, tolerance: float) -> str | None:
        errors = self._compared()[0]
        distance, norm = float(np.linalg.norm(errors)), float(np.linalg.norm(self._groups.values))
        if distance > tolerance * norm:
            return f"error {distance / (norm or 1):.1e}, over the tolerance of {tolerance:.1e}"
        limit = PEAK_ALLOWANCE * tolerance * self._allowance.peak
        return self._describe_worst(errors, np.full(errors.shape, limit)) if errors.max() > limit else None

    def _describe_worst(self, errors: np.ndarray, limits: np.ndarray) -> str:
        place = np.unravel_index(errors.argmax(), errors.shape)
        index = describe_shape([int(i) for i in place[: self.expected.ndim]])
        return f"element {index} is off by {errors[place]:.1e}, over the {limits[place]:.1e} allowed"

    def _per_element(self, flags: np.ndarray) -> np.ndarray:
        """From the real form back to the output's shape."""
        return np.asarray(flags.reshape(*self.expected.shape, -1).any(-1))


def _distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Zero between equal infinities, and infinite from a NaN."""
    with np.errstate(invalid="ignore", over="ignore"):
        distance = np.abs(first - second)
    if np.isnan(distance).any():
        distance = np.where(first == second, 0, np.where(np.isnan(distance), np.inf, distance))
    return np.asarray(distance)


def _finite(distances: np.ndarray) -> np.ndarray:
    """Without what is beyond the range of float32, such as the least float64 in a masked score."""
    beyond = distances > 1e39
    return np.where(beyond, 0, distances) if beyond.any() else distances
