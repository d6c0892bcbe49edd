"""What a validation found."""

from dataclasses import dataclass

from blockwave._signature import describe_shape


@dataclass(frozen=True)
class Check:
    """One output at one set of input shapes. `problem` is None if it passed.

    `error` is the norm of the difference over the norm of PyTorch's result, and `largest_error` the
    greatest difference of one element. They are None where the two could not be compared.
    """

    shapes: tuple[tuple[int, ...], ...]
    output: str
    problem: str | None = None
    error: float | None = None
    tolerance: float | None = None
    largest_error: float | None = None
    largest_tolerance: float | None = None

    def __str__(self) -> str:
        found = self.problem or f"error {self.error:.1e}, within {self.tolerance:.1e}"
        return f"'{self.output}' at {', '.join(map(describe_shape, self.shapes))}: {found}"


@dataclass(frozen=True)
class Report:
    """`skipped` says which further sizes were left out, and why.

    After a failure, `module` is the first module to differ, `diagnosis` says how, and `picture` is the file that
    shows where. Each is None where it could not be had.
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
        return [check for check in self.checks if check.problem]

    @property
    def passed(self) -> bool:
        return bool(self.checks) and not self.failures

    @property
    def error(self) -> float | None:
        """The worst relative error of any check."""
        return max((check.error for check in self.checks if check.error is not None), default=None)

    def __bool__(self) -> bool:
        """So that `assert validate(...)` can fail."""
        return self.passed

    def __str__(self) -> str:
        place = f"on {self.backend} ({self.implementation})"
        if self.passed:
            lines = [f"passed {len(self.checks)} checks {place}, with error at most {self.error:.1e}"]
        else:
            lines = [f"FAILED {len(self.failures)} of {len(self.checks)} checks {place}", *map(str, self.failures[:5])]
            lines += filter(None, [self.diagnosis, self.picture and f"{self.picture} shows the difference"])
        return "\n  ".join([*lines, *(f"skipped {reason}" for reason in self.skipped)])
