from pathlib import Path

import click

from blockwave.cli import options
from blockwave.cli.console import step


@click.command("run")
@click.argument("file", type=options.FILE)
@options.inputs()
@click.option("--out", "-o", type=options.FILE, required=True, help="A .npy file, a .npz file or an image.")
@options.backend
@options.threads
def command(file: Path, input_files: list[str], out: Path, backend: str, threads: int | None) -> None:
    """Run an ONNX file or an engine, and save what it gives."""
    from blockwave.cli.inputs import feeds_for, read_inputs
    from blockwave.cli.outputs import check_output_path, write_outputs
    from blockwave.runtime.backends import load

    session = load(file, backend, threads)
    check_output_path(out, len(session.outputs))
    feeds = feeds_for(session, read_inputs(input_files))
    with step("Running"):
        results = session.run(*feeds)
    write_outputs(out, {spec.name: result for spec, result in zip(session.outputs, results, strict=True)})
    click.echo(f"ran on {session.backend} ({session.implementation}) and wrote {out}")
