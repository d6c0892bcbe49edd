from pathlib import Path

import click

from blockwave.cli import options
from blockwave.cli.commands._profile_tables import print_profile
from blockwave.cli.console import format_seconds, print_table, step

# Enough for a steady median, and few enough for the profiler's memory.
_MOST_PROFILED_RUNS = 20


@click.command("bench")
@click.argument("file", type=options.FILE)
@options.inputs(required=False)
@options.shapes
@click.option("--seconds", type=click.FloatRange(0, 3600), default=3.0, show_default=True, help="How long to time.")
@click.option("--profile", "profiles", is_flag=True, help="Also show where the time goes, by module and by operator.")
@options.backend
@options.threads
def command(
    file: Path,
    input_files: list[str],
    shapes: dict[str, tuple[int, ...]],
    seconds: float,
    profiles: bool,
    backend: str,
    threads: int | None,
) -> None:
    """Time an ONNX file or an engine."""
    from blockwave.cli.inputs import given_or_random_feeds
    from blockwave.runtime.backends import load, profile
    from blockwave.runtime.timing import measure
    from blockwave.signature import describe_shape

    session = load(file, backend, threads)
    feeds = given_or_random_feeds(session, input_files, shapes)
    with step("Timing"):
        timing = measure(lambda: session.run(*feeds), seconds)

    items = len(feeds[0]) if feeds and feeds[0].ndim > 1 else 1
    place = f"{session.backend} ({session.implementation})"
    times = [format_seconds(time) for time in (timing.median, timing.p95)]
    row = [
        place,
        ", ".join(describe_shape(feed.shape) for feed in feeds),
        *times,
        f"{items / timing.mean:.4g}",
        str(timing.calls),
    ]
    print_table(["back end", "inputs", "median", "p95", "items a second", "runs"], [row])
    if session.backend != "cpu":
        click.echo("\nThe times include copies to and from the GPU.")
    if profiles:
        runs = min(timing.calls, _MOST_PROFILED_RUNS)
        with step("Profiling"):
            nodes = profile(session, feeds, runs, threads)
        print_profile(nodes)
        click.echo(f"\nThese add up each node's median over {runs} further runs, which the profiler slows.")
        if session.backend == "cuda":
            click.echo("ONNX Runtime times each node on the host, which may not wait for the GPU.")
