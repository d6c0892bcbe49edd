"""The record of a deployment: report.json, and the table that shows it."""

from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

import click

from blockwave._errors import explained
from blockwave._files import dump_versioned, parse_versioned, replacing
from blockwave.cli._console import ExitCode, format_seconds, note, print_table
from blockwave.runtime import Check

_FORMAT, _VERSION = "blockwave report", 1


class Verdict(StrEnum):
    PASSED = "passed"
    MISMATCH = "mismatch"
    FAILED = "failed"
    BUILT = "built, not run"
    NOT_RUN = "not run"


@dataclass(frozen=True)
class Trial:
    backend: str
    verdict: Verdict
    implementation: str | None = None
    reason: str | None = None
    error: float | None = None
    seconds: float | None = None
    checks: tuple[Check, ...] = ()
    skipped: tuple[str, ...] = ()
    module: str | None = None

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Trial":
        checks = tuple(Check(**check | {"shapes": tuple(map(tuple, check["shapes"]))}) for check in stored["checks"])
        return replace(
            cls(**stored), verdict=Verdict(stored["verdict"]), checks=checks, skipped=tuple(stored["skipped"])
        )


@dataclass(frozen=True)
class Record:
    model: str
    versions: dict[str, str]
    pytorch_device: str
    pytorch_seconds: float
    backends: list[Trial]

    @property
    def exit_code(self) -> int:
        verdicts = {trial.verdict for trial in self.backends}
        if Verdict.MISMATCH in verdicts:
            return ExitCode.MISMATCH
        if Verdict.FAILED in verdicts:
            return ExitCode.FAILED
        return 0 if Verdict.PASSED in verdicts else ExitCode.UNAVAILABLE

    def write(self, path: Path) -> None:
        with replacing(path) as staged:
            content = {"passed": self.exit_code == 0, **asdict(self)}
            staged.write_text(dump_versioned(_FORMAT, _VERSION, content), encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> "Record":
        with explained(f"cannot read {path}"):
            stored = parse_versioned(_FORMAT, _VERSION, path.read_bytes())
            fixed = (stored[key] for key in ("model", "versions", "pytorch_device", "pytorch_seconds"))
            return cls(*fixed, backends=list(map(Trial.from_dict, stored["backends"])))  # type: ignore[misc]

    def show(self) -> None:
        rows = [
            [
                f"{trial.backend} ({trial.implementation})" if trial.implementation else trial.backend,
                "" if trial.error is None else f"{trial.error:.1e}",
                trial.verdict.upper() if trial.verdict in (Verdict.MISMATCH, Verdict.FAILED) else trial.verdict,
                format_seconds(trial.seconds) if trial.seconds else "",
                f"{self.pytorch_seconds / trial.seconds:.2f}x" if trial.seconds else "",
            ]
            for trial in self.backends
        ]
        rows.append(
            [f"PyTorch ({self.pytorch_device})", "", "reference", format_seconds(self.pytorch_seconds), "1.00x"]
        )
        print_table(["back end", "error", "verdict", "time", "speed against PyTorch"], rows)
        click.echo()
        for trial in self.backends:
            failures = [str(check) for check in trial.checks if check.problem]
            for line in filter(None, [*failures[:3], trial.reason, *(f"skipped {s}" for s in trial.skipped)]):
                click.echo(f"{trial.backend}: {line}")
        if self.exit_code == ExitCode.UNAVAILABLE:
            note("no back end could run this file, so it is not validated")
