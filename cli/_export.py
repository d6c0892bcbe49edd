from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from blockwave.cli import _options
from blockwave.cli._console import noting, step

if TYPE_CHECKING:
    from torch import nn


def open_model(
    model_name: str, weights: Path | None, weights_key: str | None, arguments: dict[str, Any], input_files: list[str]
) -> tuple["nn.Module", tuple[Any, ...]]:
    """The model and its example arguments, from the options of `_options.model`."""
    from blockwave.cli._arrays import read_inputs

    given = read_inputs(input_files)
    with step(f"Loading {model_name}"):
        from blockwave.cli._examples import example_arguments
        from blockwave.export._loading import load_model

        model = load_model(model_name, weights, weights_key, arguments)
        return model, example_arguments(model, given)


def export_model(model: "nn.Module", example: tuple[Any, ...], path: Path, how: _options.Exporting) -> None:
    with step("Exporting"), noting("blockwave.export"):
        from blockwave.cli._examples import dynamic_shapes
        from blockwave.export import export

        shapes = dynamic_shapes(model, example, how.dynamic)
        export(model, example, path, shapes, how.dtype, how.portable, keep_convs=how.keep_convs)


@click.command("export", epilog=_options.MODEL_HELP)
@_options.model
@click.option("--out", "-o", type=_options.FILE, required=True, help="The ONNX file to write.")
@_options.exporting
def command(out: Path, how: _options.Exporting, **source: Any) -> None:
    """Write a model as an ONNX file."""
    export_model(*open_model(**source), out, how)
    click.echo(f"wrote {out}")
