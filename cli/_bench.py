import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from blockwave._errors import InputError
from blockwave.cli import _options
from blockwave.cli._console import format_seconds, print_table, step

if TYPE_CHECKING:
    import numpy as np

    from blockwave.runtime import Session

_Shapes = dict[str, tuple[int, ...]]


def _parse_shapes(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> _Shapes:
    shapes = {}
    for text in texts:
        if not (match := re.fullmatch(r"(.+)=(\d+(?:x\d+)*)", text)):
            raise click.BadParameter(f"'{text}' is not like x=8x3x512x512")
        shapes[match[1]] = tuple(map(int, match[2].split("x")))
    return shapes


@click.command("bench")
@click.argument("file", type=_options.FILE)
@_options.inputs(required=False)
@click.option(
    "--shape", "shapes", multiple=True, callback=_parse_shapes, metavar="NAME=SHAPE",
    help="Time random values of this shape, such as x=8x3x512x512. By default, that of the export's example.",
)  # fmt: skip
@click.option("--seconds", type=click.FloatRange(0, 3600), default=3.0, show_default=True, help="How long to time.")
@_options.backend
@_options.threads
def command(
    file: Path, input_files: list[str], shapes: _Shapes, seconds: float, backend: str, threads: int | None
) -> None:
    """Time an ONNX file or an engine."""
    from blockwave._signature import describe_shape
    from blockwave.cli._arrays import read_inputs
    from blockwave.cli._feeding import feeds_for
    from blockwave.runtime import load
    from blockwave.runtime._tensors import as_input
    from blockwave.runtime._timing import measure

    if input_files and shapes:
        raise InputError("give --input or --shape, not both")
    session = load(file, backend, threads)
    arrays = feeds_for(session, read_inputs(input_files)) if input_files else _random_inputs(session, shapes)
    feeds = list(map(as_input, arrays, session.inputs))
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


def _random_inputs(session: "Session", shapes: _Shapes) -> list["np.ndarray"]:
    import numpy as np

    from blockwave._signature import usual_sizes

    if unknown := set(shapes) - {spec.name for spec in session.inputs}:
        raise InputError(f"the model has no input {', '.join(map(repr, sorted(unknown)))}")
    sizes = usual_sizes(session._signature.axes)
    for spec in session.inputs:
        sizes |= {d: n for d, n in zip(spec.shape or (), shapes.get(spec.name, ()), strict=False) if isinstance(d, str)}
    arrays = []
    for spec in session.inputs:
        if spec.name not in shapes and any(isinstance(d, str) and d not in sizes for d in spec.shape or ()):
            raise InputError(f"input '{spec.name}' has a dynamic shape; give --shape or --input")
        shape = shapes.get(spec.name) or [sizes[d] if isinstance(d, str) else d for d in spec.shape or ()]
        # Integers come out as 0, which is a legal index into any table.
        arrays.append(np.asarray(np.random.default_rng(0).random(shape)).astype(spec.dtype))
    return arrays
