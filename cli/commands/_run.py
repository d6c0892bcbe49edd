from pathlib import Path

import click

from blockwave.cli import options
from blockwave.cli.console import step


@click.command("run")
@click.argument("file", type=options.FILE)
@options.inputs()
@click.option("--out", "-o", type=options.FILE, required=True, help="A .npy, .npz, .wav or .flac file, or an image.")
@click.option(
    "--sample-rate", type=click.IntRange(1, 2**20 - 1), metavar="HZ",
    help="The rate to label audio output with. By default, the input's. Nothing is resampled.",
)  # fmt: skip
@options.backend
@options.threads
def command(
    file: Path, input_files: list[str], out: Path, sample_rate: int | None, backend: str, threads: int | None
) -> None:
    """Run an ONNX file or an engine, and save what it gives."""
    from blockwave.cli.audio_outputs import input_lengths, output_rate, write_audio
    from blockwave.cli.inputs import AUDIO_SUFFIXES, feeds_for, fit_recordings, read_inputs
    from blockwave.cli.outputs import check_output_path, write_outputs
    from blockwave.runtime.backends import load

    session = load(file, backend, threads)
    check_output_path(out, len(session.outputs))
    given = read_inputs(input_files)
    rate = output_rate(out, given, sample_rate) if out.suffix.lower() in AUDIO_SUFFIXES else None
    if sample_rate and not rate:
        raise click.UsageError("--sample-rate is for a .wav or .flac output")
    fitted = fit_recordings(session, given)
    feeds = feeds_for(session, fitted)
    with step("Running"):
        results = session.run(*feeds)
    outputs, written = {spec.name: result for spec, result in zip(session.outputs, results, strict=True)}, [out]
    if rate:
        written = write_audio(out, outputs, rate, input_lengths(given, fitted))
    else:
        write_outputs(out, outputs)
    click.echo(f"ran on {session.backend} ({session.implementation}) and wrote {', '.join(map(str, written))}")
