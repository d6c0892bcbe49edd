from pathlib import Path
from typing import Any

import click

from blockwave.cli import options
from blockwave.cli.commands._export import export_model, open_model
from blockwave.cli.console import note


@click.command("deploy", epilog=options.MODEL_HELP)
@options.model
@click.option(
    "--out", "-o", type=click.Path(file_okay=False, path_type=Path), required=True,
    help="The folder for model.onnx, model.engine and report.json.",
)  # fmt: skip
@options.exporting
@click.option("--no-engine", is_flag=True, help="Build no engine, even if TensorRT is installed.")
@options.tf32
@options.threads
@options.tolerance
def command(
    out: Path,
    export_options: options.ExportOptions,
    no_engine: bool,
    tf32: bool,
    threads: int | None,
    tolerance: float | None,
    **source: Any,
) -> None:
    """Export, build and validate on each back end."""
    from blockwave.cli.commands._deployment import Deployment
    from blockwave.files import staging

    model, example = open_model(**source)
    deployment = Deployment(model, example, threads, tolerance)
    # Nothing reaches the folder until all of it is made.
    with staging(out) as folder:
        export_model(model, example, folder / "model.onnx", export_options)
        deployment.try_engine(folder / "model.onnx", not no_engine, tf32, out / "timing.cache")
        deployment.try_onnx_runtime(folder / "model.onnx")
        record = deployment.record(source["model_name"])
        record.write(folder / "report.json")
        written = sorted(file.name for file in folder.iterdir())

    record.show()
    click.echo(f"\nwrote {', '.join(written)} in {out}")
    if "model.engine" not in written and (out / "model.engine").exists():
        note(f"{out / 'model.engine'} is left from an earlier run, and is not of this export")
    click.get_current_context().exit(record.exit_code)
