"""Options that several commands share."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

import click

from blockwave.backend_names import BACKENDS

_Command = TypeVar("_Command", bound=Callable[..., Any])

FILE = click.Path(dir_okay=False, path_type=Path)
MODEL_HELP = (
    "MODEL is module:factory, file.py:factory, a .pt2 or TorchScript file, or a bundled name: restore or csnet."
)


@dataclass(frozen=True)
class DynamicAxis:
    input: str | None
    axis: int
    minimum: int | None
    maximum: int | None


def _parse_dynamic(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> list[DynamicAxis]:
    axes = []
    for text in texts:
        if not (match := re.fullmatch(r"(?:(.+):)?(-?\d+)(?:=(\d+)?\.\.(\d+)?)?", text)):
            raise click.BadParameter(f"'{text}' is not like 0, 2=64..1024 or x:0=1..8")
        axes.append(DynamicAxis(match[1], int(match[2]), *(int(n) if n else None for n in (match[3], match[4]))))
    return axes


def factory_arguments(texts: Sequence[str]) -> dict[str, str]:
    """From NAME=VALUE. A value stays text until the factory is known, since its parameter says how to read it."""
    arguments = {}
    for name, equals, text in (text.partition("=") for text in texts):
        if not equals:
            raise click.BadParameter(f"'{name}' is not like NAME=VALUE")
        arguments[name] = text
    return arguments


def _parse_shapes(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for text in texts:
        if not (match := re.fullmatch(r"(.+)=(\d+(?:x\d+)*)", text)):
            raise click.BadParameter(f"'{text}' is not like x=8x3x512x512")
        shapes[match[1]] = tuple(map(int, match[2].split("x")))
    return shapes


def _together(*decorators: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def inputs(required: bool = True) -> Callable[[_Command], _Command]:
    return click.option(
        "--input", "-i", "input_files", multiple=True, required=required, metavar="[NAME=]FILE",
        help="A .npy file, an image, WAV or FLAC audio, or a .npz of several inputs. Repeat it for more.",
    )  # fmt: skip


model = _together(
    click.argument("model_name", metavar="MODEL"),
    click.option("--weights", "-w", type=FILE, help="A .safetensors, .pt, .pth or .ckpt checkpoint."),
    click.option("--weights-key", metavar="KEY", help="Which entry of the checkpoint holds the weights."),
    click.option(
        "--arg", "arguments", multiple=True, metavar="NAME=VALUE",
        callback=lambda context, option, texts: factory_arguments(texts),
        help="An argument for the factory, such as taps=33, causal=false or sizes=[3,5].",
    ),
    inputs(),
)  # fmt: skip

shapes = click.option(
    "--shape", "shapes", multiple=True, callback=_parse_shapes, metavar="NAME=SHAPE",
    help="Use random values of this shape, such as x=8x3x512x512.",
)  # fmt: skip
portable = click.option("--portable", is_flag=True, help="Write only standard nodes, which need no plugin or library.")
native = click.option(
    "--native", type=click.Choice(["cpu", "cuda", "tensorrt"]),
    help="Write transforms as this back end's native nodes, for a C++ program that loads blockwave's library.",
)  # fmt: skip
keep_convs = click.option("--keep-convs", is_flag=True, help="Leave ordinary convolutions as they are, however large.")

_EXPORT_OPTIONS = _together(
    click.option(
        "--dynamic", "-d", multiple=True, callback=_parse_dynamic, metavar="[INPUT:]AXIS[=MIN..MAX]",
        help="Let an axis change in size, such as 0=1..8. An engine needs the MAX.",
    ),
    click.option(
        "--dtype", type=click.Choice(["float32", "float16", "bfloat16"]), help="Cast the model to this precision."
    ),
    portable,
    native,
    keep_convs,
)  # fmt: skip


@dataclass(frozen=True)
class ExportOptions:
    dynamic: list[DynamicAxis]
    dtype: str | None
    portable: bool
    keep_convs: bool
    native: str | None


def exporting(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options of an export, and hands them to the command as its one argument `export_options`."""

    @functools.wraps(command)
    def gathering(**given: Any) -> None:
        command(export_options=ExportOptions(*(given.pop(field.name) for field in fields(ExportOptions))), **given)

    return _EXPORT_OPTIONS(gathering)


tf32 = click.option("--tf32", is_flag=True, help="Let TensorRT round float32 products to three digits, for speed.")
tolerance = click.option(
    "--tolerance",
    type=click.FloatRange(min=0),
    help="The relative error allowed. By default, each element may be off by what rounding explains.",
)
threads = click.option("--threads", type=click.IntRange(min=1), help="CPU threads. By default, one a core.")
backend = click.option("--backend", type=click.Choice(BACKENDS), default="auto", show_default=True)
