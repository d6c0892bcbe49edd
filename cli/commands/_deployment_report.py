"""The record of a deployment: report.json, and the table that shows it."""

from dataclasses import asdict, dataclass, fields, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

import click

from blockwave.cli.console import ExitCode, format_seconds, note, print_table
from blockwave.errors import reading_fields
from blockwave.files import dump_versioned, parse_versioned, replacing
from blockwave.runtime.validation import Check, describe_undecided

_FORMAT, _VERSION = "blockwave report", 1


class Verdict(StrEnum):
    PASSED = "passed"
    MISMATCH = "mismatch"
    FAILED = "failed"
    BUILT = "built, not run"
    NOT_RUN = "not run"


@dataclass(frozen=True)
class BackendResult:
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
    def from_dict(cls, stored: dict[str, Any]) -> "BackendResult":
        checks = tuple(Check(**check | {"shapes": tuple(map(tuple, check["shapes"]))}) for check in stored["checks"])
        return replace(
            cls(**stored), verdict=Verdict(stored["verdict"]), checks=checks, skipped=tuple(stored["skipped"])
        )


@dataclass(frozen=True)
class DeploymentReport:
    model: str
    versions: dict[str, str]
    pytorch_device: str
    pytorch_seconds: float
    backends: list[BackendResult]

    @property
    def exit_code(self) -> int:
        verdicts = {result.verdict for result in self.backends}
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
    def read(cls, path: Path) -> "DeploymentReport":
        with reading_fields(f"cannot read {path}"):
            stored = parse_versioned(_FORMAT, _VERSION, path.read_bytes())
            stored["backends"] = list(map(BackendResult.from_dict, stored["backends"]))
            return cls(**{field.name: stored[field.name] for field in fields(cls)})

    def show(self) -> None:
        rows = [
            [
                f"{result.backend} ({result.implementation})" if result.implementation else result.backend,
                "" if result.error is None else f"{result.error:.1e}",
                result.verdict.upper() if result.verdict in (Verdict.MISMATCH, Verdict.FAILED) else result.verdict,
                format_seconds(result.seconds) if result.seconds else "",
                f"{self.pytorch_seconds / result.seconds:.2f}x" if result.seconds else "",
            ]
            for result in self.backends
        ]
        rows.append(
            [f"PyTorch ({self.pytorch_device})", "", "reference", format_seconds(self.pytorch_seconds), "1.00x"]
        )
        print_table(["back end", "error", "verdict", "time", "speed against PyTorch"], rows)
        click.echo()
        for result in self.backends:
            failures = [str(check) for check in result.checks if check.problem]
            skipped = [f"skipped {reason}" for reason in result.skipped]
            for line in filter(None, [*failures[:3], result.reason, *describe_undecided(result.checks), *skipped]):
                click.echo(f"{result.backend}: {line}")
        if self.exit_code == ExitCode.UNAVAILABLE:
            note("no back end could run this file, so it is not validated")
