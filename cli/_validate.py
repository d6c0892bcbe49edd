from pathlib import Path
from typing import Any

import click

from blockwave.cli import _options
from blockwave.cli._console import ExitCode, step
from blockwave.cli._export import open_model


@click.command("validate", epilog=_options.MODEL_HELP)
@_options.model
@click.argument("file", type=_options.FILE)
@_options.backend
@_options.threads
@_options.tolerance
def command(file: Path, backend: str, threads: int | None, tolerance: float | None, **source: Any) -> None:
    """Compare an ONNX file or an engine with its PyTorch model."""
    from blockwave.runtime import load, validate

    session = load(file, backend, threads)
    model, example = open_model(**source)
    with step(f"Validating on {session.backend}"):
        report = validate(model, session, example, tolerance=tolerance)
    click.echo(report)
    if not report.passed:
        click.get_current_context().exit(ExitCode.MISMATCH)
