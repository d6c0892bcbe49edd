from pathlib import Path
from typing import Any

import click

from blockwave.cli import _options
from blockwave.cli._console import note
from blockwave.cli._export import export_model, open_model


@click.command("deploy", epilog=_options.MODEL_HELP)
@_options.model
@click.option(
    "--out", "-o", type=click.Path(file_okay=False, path_type=Path), required=True,
    help="The folder for model.onnx, model.engine and report.json.",
)  # fmt: skip
@_options.exporting
@click.option("--no-engine", is_flag=True, help="Build no engine, even if TensorRT is installed.")
@_options.tf32
@_options.threads
@_options.tolerance
def command(
    out: Path,
    how: _options.Exporting,
    no_engine: bool,
    tf32: bool,
    threads: int | None,
    tolerance: float | None,
    **source: Any,
) -> None:
    """Export, build and validate on each back end."""
    from blockwave._files import staging
    from blockwave.cli._trials import Trials

    model, example = open_model(**source)
    trials = Trials(model, example, threads, tolerance)
    # Nothing reaches the folder until all of it is made.
    with staging(out) as folder:
        export_model(model, example, folder / "model.onnx", how)
        trials.try_engine(folder / "model.onnx", not no_engine, tf32, out / "timing.cache")
        trials.try_onnx_runtime(folder / "model.onnx")
        record = trials.record(source["model_name"])
        record.write(folder / "report.json")
        written = sorted(file.name for file in folder.iterdir())

    record.show()
    click.echo(f"\nwrote {', '.join(written)} in {out}")
    if "model.engine" not in written and (out / "model.engine").exists():
        note(f"{out / 'model.engine'} is left from an earlier run, and is not of this export")
    click.get_current_context().exit(record.exit_code)
