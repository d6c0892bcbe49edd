from pathlib import Path
from typing import Any

import click

from blockwave.cli import options
from blockwave.cli.commands._export import open_model
from blockwave.cli.console import ExitCode, step


@click.command("validate", epilog=options.MODEL_HELP)
@options.model
@click.argument("file", type=options.FILE)
@options.backend
@options.threads
@options.tolerance
@click.option("--picture", type=options.FILE, help="If an image or a waveform differs, show where in this PNG file.")
@click.option(
    "--polygraphy", type=click.Path(file_okay=False, path_type=Path), metavar="DIR",
    help="Save the inputs and PyTorch's outputs there, and print the Polygraphy command that uses them.",
)  # fmt: skip
def command(
    file: Path,
    backend: str,
    threads: int | None,
    tolerance: float | None,
    picture: Path | None,
    polygraphy: Path | None,
    **source: Any,
) -> None:
    """Compare an ONNX file or an engine with its PyTorch model."""
    from blockwave.runtime.backends import load
    from blockwave.runtime.validation import validate

    session = load(file, backend, threads)
    model, example = open_model(**source, exported=session)
    with step(f"Validating on {session.backend}"):
        report = validate(model, session, example, tolerance=tolerance, picture=picture)
    click.echo(report)
    if polygraphy is not None:
        from blockwave.cli.polygraphy.handover import save_for_polygraphy

        repeat = save_for_polygraphy(model, example, session, report, file, polygraphy)
        click.echo(f"wrote the inputs and PyTorch's outputs in {polygraphy}. To compare with Polygraphy:\n{repeat}")
    if not report.passed:
        click.get_current_context().exit(ExitCode.MISMATCH)
