"""Finds what is wrong with an output, and says it."""

import numpy as np

from blockwave.runtime.validation._allowance import GROUP_SHARE
from blockwave.runtime.validation._groups import Groups


def describe_flaws(flawed: np.ndarray, what: str) -> str:
    """Such as "3 NaN in rows 0, 2". A row is an index of the first axis, which is usually the batch."""
    if flawed.ndim == 0:
        return what
    rows = np.flatnonzero(flawed.reshape(len(flawed), -1).any(1))
    listed = ", ".join(map(str, rows[:8])) + (", ..." if len(rows) > 8 else "")
    return f"{np.count_nonzero(flawed)} {what} in row{'s' if len(rows) > 1 else ''} {listed}"


def describe_non_finite(expected: np.ndarray, found: np.ndarray, flawed: np.ndarray, other: str) -> str:
    """An infinity passes where the reference has the same one. A NaN does not: it would hide any error."""
    if np.isnan(found[flawed]).any():
        theirs = describe_flaws(np.isnan(expected), "NaN") if np.isnan(expected).any() else "none"
        return f"{describe_flaws(np.isnan(found), 'NaN')}; {other} has {theirs}"
    if np.isnan(expected).any():
        return f"{other} has {describe_flaws(np.isnan(expected), 'NaN')}"
    owner = "this back end" if np.isinf(found[flawed]).any() else other
    return f"{describe_flaws(flawed, 'Inf')} that only {owner} has"


def describe_group_over_limit(groups: Groups, errors: np.ndarray, limits: np.ndarray) -> str | None:
    """The whole output, or else its worst channel or band, if its error is more than its elements' limits allow."""
    if (errors <= GROUP_SHARE * limits).all():
        return None
    squared_errors, squared_limits = errors**2, limits**2
    fourth_powers = squared_limits**2

    def allowed(squares: np.ndarray, fourths: np.ndarray) -> np.ndarray:
        # The second term is about the largest limit, which one element of any group may use in full.
        return np.asarray(GROUP_SHARE**2 * squares + np.sqrt(fourths))

    def sentence(error: float, limit: float, size: float, where: str) -> str:
        size = size or 1.0
        return f"error {np.sqrt(error / size):.1e}{where}, over the tolerance of {np.sqrt(limit / size):.1e}"

    error, limit = float(squared_errors.sum()), float(allowed(squared_limits.sum(), fourth_powers.sum()))
    if error > limit:
        return sentence(error, limit, float(np.sum(groups.values**2)), "")
    worst, problem = 0.0, None
    for grouping in (*groups.by_channel(), groups.by_band):
        group_errors = grouping.sums(squared_errors)
        group_limits = allowed(grouping.sums(squared_limits), grouping.sums(fourth_powers))
        excess = np.where(group_errors > group_limits, group_errors - group_limits, 0)
        if excess[index := int(excess.argmax())] > worst:
            worst, size = float(excess[index]), float(grouping.sums(groups.values**2)[index])
            problem = sentence(group_errors[index], group_limits[index], size, f" {grouping.describe(index)}")
    return problem
