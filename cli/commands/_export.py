from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from blockwave.cli import options
from blockwave.cli.console import noting, step

if TYPE_CHECKING:
    from torch import nn

    from blockwave.runtime import Session


def open_model(
    model_name: str,
    weights: Path | None,
    weights_key: str | None,
    arguments: dict[str, Any],
    input_files: list[str],
    exported: "Session | None" = None,
) -> tuple["nn.Module", tuple[Any, ...]]:
    """The model and its example arguments, from the options of `options.model`. Audio is fitted to `exported`."""
    from blockwave.cli.inputs import fit_recordings, read_inputs

    given = read_inputs(input_files)
    if exported is not None:
        given = fit_recordings(exported, given)
    with step(f"Loading {model_name}"), noting("blockwave.export"):
        from blockwave.cli.inputs.examples import example_arguments
        from blockwave.export.loading import load_model

        model = load_model(model_name, weights, weights_key, argument_texts=arguments)
        return model, example_arguments(model, given)


def export_model(
    model: "nn.Module", example: tuple[Any, ...], path: Path, export_options: options.ExportOptions
) -> None:
    with step("Exporting"), noting("blockwave.export"):
        from blockwave.cli.inputs.examples import dynamic_shapes
        from blockwave.export import export

        shapes = dynamic_shapes(model, example, export_options.dynamic)
        export(
            model,
            example,
            path,
            shapes,
            export_options.dtype,
            export_options.portable,
            keep_convs=export_options.keep_convs,
            native=export_options.native,
        )


@click.command("export", epilog=options.MODEL_HELP)
@options.model
@click.option("--out", "-o", type=options.FILE, required=True, help="The ONNX file to write.")
@options.exporting
def command(out: Path, export_options: options.ExportOptions, **source: Any) -> None:
    """Write a model as an ONNX file."""
    export_model(*open_model(**source), out, export_options)
    click.echo(f"wrote {out}")
