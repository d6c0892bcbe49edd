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
@click.option("--picture", type=_options.FILE, help="If an image-shaped output differs, show where in this PNG file.")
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
    from blockwave.runtime import load, validate

    session = load(file, backend, threads)
    model, example = open_model(**source)
    with step(f"Validating on {session.backend}"):
        report = validate(model, session, example, tolerance=tolerance, picture=picture)
    click.echo(report)
    if polygraphy is not None:
        from blockwave.runtime._polygraphy import save_for_polygraphy

        repeat = save_for_polygraphy(model, example, session, report, file, polygraphy)
        click.echo(f"wrote the inputs and PyTorch's outputs in {polygraphy}. To compare with Polygraphy:\n{repeat}")
    if not report.passed:
        click.get_current_context().exit(ExitCode.MISMATCH)
