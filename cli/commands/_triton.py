import json
from pathlib import Path
from typing import Any

import click

from blockwave.cli.console import note, step
from blockwave.errors import InputError, reading_fields


@click.command("triton")
@click.argument("model", metavar="DIR_OR_FILE", type=click.Path(path_type=Path))
@click.option(
    "--repository", "-r", type=click.Path(file_okay=False, path_type=Path), required=True,
    help="The model repository to make, or to add a version to.",
)  # fmt: skip
@click.option("--name", help="The name that clients ask for. By default, that of DIR_OR_FILE.")
@click.option(
    "--backend", type=click.Choice(["python", "onnxruntime", "tensorrt"]),
    help="Triton's back end. By default python, which is blockwave's own runtime.",
)  # fmt: skip
@click.option(
    "--device", type=click.Choice(["cpu", "gpu"]),
    help="By default, python takes the server's GPUs if it has any, and onnxruntime takes the CPU.",
)  # fmt: skip
@click.option(
    "--max-batch", type=click.IntRange(0, 2**31 - 1), metavar="ROWS",
    help="The most rows in one call, or 0 for no batching. By default, the most that the model takes.",
)  # fmt: skip
@click.option(
    "--assume-independent-rows", is_flag=True,
    help="Batch requests even without proof that one row cannot affect another. Later versions of the same graph "
    "keep this.",
)  # fmt: skip
@click.option(
    "--max-delay", type=float, metavar="MS",
    help="How long a request may wait for others to join it. By default, only while the model is busy.",
)  # fmt: skip
@click.option("--instances", type=click.IntRange(1, 1024), metavar="N", help="Copies of the model on each device.")
@click.option("--threads", type=click.IntRange(min=1), metavar="N", help="CPU threads for each instance.")
def command(model: Path, repository: Path, name: str | None, max_delay: float | None, **settings: Any) -> None:
    """Add a model to a Triton Inference Server repository.

    DIR_OR_FILE is a folder from `blockwave deploy`, an ONNX file or an engine. A second run adds a
    version, and keeps the model's settings but for those that are given again.
    """
    _refuse_mismatch(model / "report.json")
    with step("Writing the repository"):
        from blockwave.runtime.triton_server.repository import Settings, add_version, server_command

        delay = None if max_delay is None else max_delay / 1e3
        version = add_version(model, repository, name, Settings(max_delay_seconds=delay, **settings))
    for remark in version.notes:
        note(remark)
    rows = version.config.max_batch_size
    batching = f"batches of up to {rows}" if rows else "no batching"
    click.echo(f"wrote {version.folder} for the {version.config.backend} back end, with {batching}. To serve it:")
    click.echo(server_command(repository))


def _refuse_mismatch(report: Path) -> None:
    if report.is_file():
        with reading_fields(f"cannot read {report}"):
            verdicts = [result["verdict"] for result in json.loads(report.read_bytes()).get("backends", [])]
        if "mismatch" in verdicts:
            raise InputError(
                f"{report} says that the model does not match PyTorch; "
                f"to serve it even so, give {report.with_name('model.onnx')}"
            )
