"""What a validation found."""

from collections.abc import Sequence
from dataclasses import dataclass

from blockwave.signature import describe_shape

# The kinds of input whose values are like the caller's. Stored checks from the first release name no kind.
GIVEN, DRAWN, BOUNDARY = "your inputs", "values drawn from your inputs", "sizes next to a condition"
_LIKE_THE_GIVEN = (GIVEN, DRAWN, BOUNDARY, "")


@dataclass(frozen=True)
class Check:
    """The comparison of one output, on one set of inputs. A number is None if the two could not be compared.

    Attributes:
        shapes: The shapes of the inputs.
        output: The output's name.
        problem: What is wrong, or None if the check passed.
        error: The norm of the difference, over the norm of the right result.
        tolerance: The `error` that was allowed.
        largest_error: The greatest difference of one element.
        largest_tolerance: The `largest_error` that was allowed, where the limit is widest.
        inputs: Which kind of inputs these were, such as "your inputs" or "inputs 1000 times louder".
        undecided: How many elements differ at a discontinuity, where rounding makes the reference itself jump. They
            are left out of the errors.
    """

    shapes: tuple[tuple[int, ...], ...]
    output: str
    problem: str | None = None
    error: float | None = None
    tolerance: float | None = None
    largest_error: float | None = None
    largest_tolerance: float | None = None
    inputs: str = ""
    undecided: int = 0

    def __str__(self) -> str:
        found = self.problem or f"error {self.error:.1e}, within {self.tolerance:.1e}"
        return f"'{self.output}' {describe_inputs(self.shapes, self.inputs)}: {found}"


def describe_inputs(shapes: Sequence[Sequence[int]], kind: str) -> str:
    return f"at {', '.join(map(describe_shape, shapes))}" + (f", on {kind}" if kind else "")


def describe_undecided(checks: Sequence[Check]) -> list[str]:
    """A line for each output that differs at a discontinuity, about the first check where it does."""
    first = {check.output: check for check in reversed(checks) if check.undecided and not check.problem}
    return [
        f"'{check.output}' {describe_inputs(check.shapes, check.inputs)}: {check.undecided} "
        f"{'element differs' if check.undecided == 1 else 'elements differ'} at a discontinuity, such as a phase of "
        "pi or a near tie, where the reference itself jumps with rounding; the rest agree"
        for check in reversed(first.values())
    ]


@dataclass(frozen=True)
class Report:
    """The result of `validate`. It is true if it passed, and prints as a summary.

    Attributes:
        backend: Where the exported model ran.
        implementation: As in `Session`.
        checks: One for each output and each set of inputs.
        skipped: Which further inputs were left out, and why.
        module: After a failure, the first module to differ, if one could be found.
        diagnosis: A sentence on how that module differs.
        picture: The file that shows where an output differs, if one was written.
    """

    backend: str
    implementation: str
    checks: tuple[Check, ...]
    skipped: tuple[str, ...] = ()
    module: str | None = None
    diagnosis: str | None = None
    picture: str | None = None

    @property
    def failures(self) -> list[Check]:
        """The checks that did not pass."""
        return [check for check in self.checks if check.problem]

    @property
    def passed(self) -> bool:
        """Whether there were checks, and all of them passed."""
        return bool(self.checks) and not self.failures

    @property
    def error(self) -> float | None:
        """The worst relative error on values like the given ones, or of any check that failed.

        On silence, say, a right result may be all rounding, and its relative error says nothing.
        """
        telling = [check for check in self.checks if check.problem or check.inputs in _LIKE_THE_GIVEN]
        return max((check.error for check in telling if check.error is not None), default=None)

    def __bool__(self) -> bool:
        """So that `assert validate(...)` can fail."""
        return self.passed

    def __str__(self) -> str:
        place = f"on {self.backend} ({self.implementation})"
        if self.passed:
            error = f"with error at most {self.error:.1e} on values like yours"
            lines = [f"passed {len(self.checks)} checks {place}, {error}"]
        else:
            lines = [f"FAILED {len(self.failures)} of {len(self.checks)} checks {place}", *map(str, self.failures[:5])]
            lines += filter(None, [self.diagnosis, self.picture and f"{self.picture} shows the difference"])
        return "\n  ".join(
            [*lines, *describe_undecided(self.checks), *(f"skipped {reason}" for reason in self.skipped)]
        )
