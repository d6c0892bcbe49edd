"""What `deploy` tries on each back end, and its record of that as a table and as report.json."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

import click
import torch

from blockwave import __version__
from blockwave._errors import BlockwaveError, InputError, UnavailableError
from blockwave._files import dump_versioned, replacing
from blockwave._modules import Call, evaluating
from blockwave.cli._console import format_seconds, print_table, step
from blockwave.plugins.tensorrt._library import package_name
from blockwave.runtime import Check, build_engine, load, validate
from blockwave.runtime._manifest import Manifest
from blockwave.runtime._tensors import as_input
from blockwave.runtime._timing import measure

_FORMAT, _VERSION = "blockwave report", 1
_TIMING_SECONDS = 0.5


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


@dataclass
class Trials:
    model: torch.nn.Module
    example: tuple[Any, ...]
    threads: int | None
    tolerance: float | None
    results: list[Trial] = field(default_factory=list)
    pytorch_seconds: float = 0.0

    def try_engine(self, source: Path, wanted: bool, tf32: bool, timing_cache: Path) -> None:
        if not wanted or package_name() is None:
            reason = "TensorRT is not installed; see `blockwave doctor`" if wanted else "--no-engine was given"
            self.results.append(Trial("tensorrt", Verdict.NOT_RUN, reason=reason))
            return
        engine = source.with_suffix(".engine")
        try:
            with step("Building the engine") as progress:
                build_engine(source, engine, tf32=tf32, timing_cache=timing_cache, progress=progress)
        except InputError as error:
            raise InputError(f"{error} (--dynamic AXIS=MIN..MAX, or else --no-engine)") from error
        except BlockwaveError as error:
            verdict = Verdict.NOT_RUN if isinstance(error, UnavailableError) else Verdict.FAILED
            self.results.append(Trial("tensorrt", verdict, reason=_without_folder(error, source)))
            return
        self._try("tensorrt", engine, Verdict.BUILT, Manifest.read(engine).implementation)

    def try_onnx_runtime(self, source: Path) -> None:
        for backend in ("cuda", "cpu"):
            self._try(backend, source, Verdict.NOT_RUN)
        torch.set_num_threads(self.threads or torch.get_num_threads())
        call = Call(self.example)

        def run() -> None:
            for output in call.run(self.model, call.tensors).values():
                output.cpu()  # waits for a GPU

        with step("Timing PyTorch"), evaluating(self.model), torch.no_grad():
            self.pytorch_seconds = measure(run, _TIMING_SECONDS).median

    def _try(self, backend: str, path: Path, if_unavailable: Verdict, implementation: str | None = None) -> None:
        try:
            session = load(path, backend, self.threads)
        except BlockwaveError as error:
            verdict = if_unavailable if isinstance(error, UnavailableError) else Verdict.FAILED
            self.results.append(Trial(backend, verdict, implementation, _without_folder(error, path)))
            return
        with step(f"Validating on {backend}"):
            report = validate(
                self.model,
                session,
                self.example,
                tolerance=self.tolerance,
                picture=path.with_name(f"difference-{backend}.png"),
            )
            feeds = list(map(as_input, Call(self.example).tensors, session.inputs))
            seconds = measure(lambda: session.run(*feeds), _TIMING_SECONDS).median if report.passed else None
        findings = report.checks, report.skipped, report.module
        verdict = Verdict.PASSED if report.passed else Verdict.MISMATCH
        self.results.append(
            Trial(backend, verdict, session.implementation, report.diagnosis, report.error, seconds, *findings)
        )

    def write_report(self, path: Path, model_name: str) -> None:
        verdicts = {trial.verdict for trial in self.results}
        content = {
            "model": model_name,
            "passed": Verdict.PASSED in verdicts and not verdicts & {Verdict.MISMATCH, Verdict.FAILED},
            "versions": {"blockwave": __version__, "torch": torch.__version__},
            "pytorch_seconds": self.pytorch_seconds,
            "backends": [asdict(trial) for trial in self.results],
        }
        with replacing(path) as staged:
            staged.write_text(dump_versioned(_FORMAT, _VERSION, content), encoding="utf-8")

    def print_results(self) -> None:
        rows = [
            [
                f"{trial.backend} ({trial.implementation})" if trial.implementation else trial.backend,
                "" if trial.error is None else f"{trial.error:.1e}",
                trial.verdict.upper() if trial.verdict in (Verdict.MISMATCH, Verdict.FAILED) else trial.verdict,
                format_seconds(trial.seconds) if trial.seconds else "",
                f"{self.pytorch_seconds / trial.seconds:.2f}x" if trial.seconds else "",
            ]
            for trial in self.results
        ]
        device = next((tensor.device.type for tensor in Call(self.example).tensors), "cpu")
        rows.append([f"PyTorch ({device})", "", "reference", format_seconds(self.pytorch_seconds), "1.00x"])
        print_table(["back end", "error", "verdict", "time", "speed against PyTorch"], rows)
        click.echo()
        for trial in self.results:
            failures = [str(check) for check in trial.checks if check.problem]
            for line in filter(None, [*failures[:3], trial.reason, *(f"skipped {s}" for s in trial.skipped)]):
                click.echo(f"{trial.backend}: {line}")


def _without_folder(error: BlockwaveError, staged: Path) -> str:
    """The staging folder is gone by the time that anybody reads this."""
    return str(error).replace(str(staged.parent / "_")[:-1], "")
