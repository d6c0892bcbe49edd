"""What `deploy` tries on each back end."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from blockwave import __version__
from blockwave.cli.commands._deployment_report import BackendResult, DeploymentReport, Verdict
from blockwave.cli.console import step
from blockwave.errors import BlockwaveError, InputError, UnavailableError
from blockwave.plugins.tensorrt.bindings import package_name
from blockwave.runtime.backends import Manifest, build_engine, load
from blockwave.runtime.tensors import as_input
from blockwave.runtime.timing import measure
from blockwave.runtime.validation import validate
from blockwave.torch_calls import ModelCall, evaluating

_TIMING_SECONDS = 0.5


@dataclass
class Deployment:
    model: torch.nn.Module
    example: tuple[Any, ...]
    threads: int | None
    tolerance: float | None
    results: list[BackendResult] = field(default_factory=list)

    def try_engine(self, source: Path, wanted: bool, tf32: bool, timing_cache: Path) -> None:
        if not wanted or package_name() is None:
            reason = "TensorRT is not installed; see `blockwave doctor`" if wanted else "--no-engine was given"
            self.results.append(BackendResult("tensorrt", Verdict.NOT_RUN, reason=reason))
            return
        engine = source.with_suffix(".engine")
        try:
            with step("Building the engine") as progress:
                build_engine(source, engine, tf32=tf32, timing_cache=timing_cache, progress=progress)
        except InputError as error:
            raise InputError(f"{error} (--dynamic AXIS=MIN..MAX, or else --no-engine)") from error
        except BlockwaveError as error:
            verdict = Verdict.NOT_RUN if isinstance(error, UnavailableError) else Verdict.FAILED
            self.results.append(BackendResult("tensorrt", verdict, reason=_without_folder(error, source)))
            return
        self._try("tensorrt", engine, Verdict.BUILT, Manifest.read(engine).implementation)

    def try_onnx_runtime(self, source: Path) -> None:
        for backend in ("cuda", "cpu"):
            self._try(backend, source, Verdict.NOT_RUN)

    def record(self, model_name: str) -> DeploymentReport:
        """Also times PyTorch, on the same threads."""
        torch.set_num_threads(self.threads or torch.get_num_threads())
        call = ModelCall(self.example)

        def run() -> None:
            for output in call.run(self.model, call.tensors).values():
                output.cpu()  # waits for a GPU

        with step("Timing PyTorch"), evaluating(self.model), torch.no_grad():
            seconds = measure(run, _TIMING_SECONDS).median
        device = next((tensor.device.type for tensor in call.tensors), "cpu")
        return DeploymentReport(
            model_name, {"blockwave": __version__, "torch": str(torch.__version__)}, device, seconds, self.results
        )

    def _try(self, backend: str, path: Path, if_unavailable: Verdict, implementation: str | None = None) -> None:
        try:
            session = load(path, backend, self.threads)
        except BlockwaveError as error:
            verdict = if_unavailable if isinstance(error, UnavailableError) else Verdict.FAILED
            self.results.append(BackendResult(backend, verdict, implementation, _without_folder(error, path)))
            return
        with step(f"Validating on {backend}"):
            report = validate(
                self.model,
                session,
                self.example,
                tolerance=self.tolerance,
                picture=path.with_name(f"difference-{backend}.png"),
            )
            feeds = list(map(as_input, ModelCall(self.example).tensors, session.inputs))
            seconds = measure(lambda: session.run(*feeds), _TIMING_SECONDS).median if report.passed else None
        verdict = Verdict.PASSED if report.passed else Verdict.MISMATCH
        self.results.append(
            BackendResult(
                backend,
                verdict,
                session.implementation,
                reason=report.diagnosis,
                error=report.error,
                seconds=seconds,
                checks=report.checks,
                skipped=report.skipped,
                module=report.module,
            )
        )


def _without_folder(error: BlockwaveError, staged: Path) -> str:
    """The staging folder is gone by the time that anybody reads this."""
    return str(error).replace(f"{staged.parent}{os.sep}", "")
