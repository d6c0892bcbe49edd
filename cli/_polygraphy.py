"""The Polygraphy extension.

Every `polygraphy` command loads this, whatever its model, so it imports nothing heavy until asked.
"""

import functools
import mmap
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from polygraphy.logger import G_LOGGER
from polygraphy.tools.args import DataLoaderArgs, ModelArgs, OnnxLoadArgs, RunnerSelectArgs, TrtLoadPluginsArgs
from polygraphy.tools.args.base import BaseRunnerArgs
from polygraphy.tools.script import make_invocable, safe

from blockwave._errors import BlockwaveError, explained

# The op's domain, which is also the plugin's namespace. Importing it would import onnx.
_MARK = b"ai.blockwave"
# Scripts that Polygraphy's --gen-script has written import from here.
_RUNNERS = "blockwave.cli._polygraphy_runners"
_REGISTRATION = "import blockwave.plugins.tensorrt\nblockwave.plugins.tensorrt.register()"


def argument_groups() -> list[Any]:
    _register_plugin_on_demand()
    return [SessionArgs(), TorchArgs()]


@contextmanager
def reported() -> Iterator[None]:
    """Polygraphy shows a traceback for any error but its own."""
    try:
        yield
    except BlockwaveError as error:
        G_LOGGER.critical(str(error))


@functools.cache
def _register_plugin_on_demand() -> None:
    """Only `run` takes extensions, but every tool asks this one method for its TensorRT plugins."""
    add_libraries = TrtLoadPluginsArgs.add_to_script_impl

    @functools.wraps(add_libraries)
    def add_plugins(group: Any, script: Any, *args: Any, **kwargs: Any) -> Any:
        if ModelArgs in group.arg_groups and _uses_plugin(group.arg_groups[ModelArgs].path):
            _add_registration(script, group.arg_groups[ModelArgs])
        return add_libraries(group, script, *args, **kwargs)

    TrtLoadPluginsArgs.add_to_script_impl = add_plugins


def _uses_plugin(path: str | None) -> bool:
    """For an ONNX file and an engine alike, without parsing either."""
    if path is None or not Path(path).is_file():
        return False
    try:
        with Path(path).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return content.rfind(_MARK) >= 0
    except (OSError, ValueError):
        return False  # Polygraphy says what is wrong with the file


def _add_registration(script: Any, model: Any) -> None:
    from blockwave._contract import check_constant_weights
    from blockwave._onnx_files import read_model
    from blockwave.plugins.tensorrt import register
    from blockwave.plugins.tensorrt._library import package_name, require_plugin_parsing

    # With no TensorRT, Polygraphy's own error says so.
    if package_name() is None or _REGISTRATION in script.preimport:
        return
    with reported():
        register()
        if package_name() == "tensorrt_rtx":
            _follow_switch_to_rtx()
        if model.model_type.is_onnx():
            check_constant_weights(read_model(model.path))
            require_plugin_parsing()
    # For a script that is saved and run later. TensorRT-RTX needs this before any other import.
    script.append_preimport(safe(_REGISTRATION))


def _follow_switch_to_rtx() -> None:
    """Registering switches Polygraphy to TensorRT-RTX, but the modules that it has loaded chose before."""
    from polygraphy.mod.trt_importer import lazy_import_trt

    for name, module in list(sys.modules.items()):
        if name.startswith("polygraphy.") and type(vars(module).get("trt")).__name__ == "LazyModule":
            vars(module)["trt"] = lazy_import_trt()


def _default_to_exported_shapes(groups: Any) -> None:
    """Polygraphy makes every dynamic axis 1, which is outside the range of most models."""
    model = groups[ModelArgs]
    if model.input_shapes or not groups[DataLoaderArgs].is_using_random_data():
        return
    # TensorRT's profile has been made by now, from the shapes as they were.
    if any(option == "trt" for option, _ in groups[RunnerSelectArgs].runners.items()) and model.model_type.is_onnx():
        return
    from blockwave.cli._polygraphy_runners import exported_shapes

    for name, shape in exported_shapes(model.path).items():
        model.input_shapes.add(name, None, shape)


def _factory_arguments(texts: list[str]) -> dict[str, Any]:
    import click

    from blockwave.cli._options import _parse_arguments

    with reported(), explained("--blockwave-arg"):
        return _parse_arguments(click.Context(click.Command(None)), click.Option(["--arg"]), texts)


class SessionArgs(BaseRunnerArgs):  # type: ignore[misc]
    """
    blockwave Inference: running an ONNX file or an engine with blockwave's runtime.

    Depends on:

        - ModelArgs
        - OnnxLoadArgs
    """

    def get_name_opt_impl(self) -> tuple[str, str]:
        return "blockwave", "blockwave"

    def add_parser_args_impl(self) -> None:
        backends = ["auto", "cpu", "cuda", "tensorrt"]
        self.group.add_argument("--blockwave-backend", choices=backends, help="Where blockwave runs the model.")
        self.group.add_argument("--blockwave-threads", type=int, help="CPU threads. By default, one a core.")

    def parse_impl(self, args: Any) -> None:
        self.options = {"backend": args.blockwave_backend, "threads": args.blockwave_threads}

    def add_to_script_impl(self, script: Any) -> None:
        _default_to_exported_shapes(self.arg_groups)
        model, loading = self.arg_groups[ModelArgs], self.arg_groups[OnnxLoadArgs]
        # Options such as --onnx-outputs edit the graph first.
        edited = not model.model_type.is_trt() and loading.must_use_onnx_loader()
        script.add_import(imports=["SessionRunner"], frm=_RUNNERS)
        source = loading.add_to_script(script) if edited else model.path
        script.add_runner(make_invocable("SessionRunner", source, **self.options))


class TorchArgs(BaseRunnerArgs):  # type: ignore[misc]
    """
    PyTorch Inference: running the PyTorch model that blockwave exported.

    Depends on:

        - ModelArgs
        - RunnerSelectArgs
    """

    def get_name_opt_impl(self) -> tuple[str, str]:
        return "PyTorch", "blockwave-torch"

    def get_extra_help_text_impl(self) -> str:
        return "Needed only to place it among the runners: --blockwave-model alone makes it the last."

    def add_parser_args_impl(self) -> None:
        add = self.group.add_argument
        add("--blockwave-model", metavar="MODEL", help="Add this PyTorch model, named as for `blockwave validate`.")
        add("--blockwave-weights", metavar="FILE", help="A .safetensors, .pt or .pth checkpoint.")
        add("--blockwave-weights-key", metavar="KEY", help="Which entry of the checkpoint holds the weights.")
        add("--blockwave-arg", action="append", metavar="NAME=VALUE", help="An argument for the factory.")

    def parse_impl(self, args: Any) -> None:
        self.model_name = args.blockwave_model
        self.options = {
            "weights": args.blockwave_weights,
            "weights_key": args.blockwave_weights_key,
            "arguments": _factory_arguments(args.blockwave_arg) if args.blockwave_arg else None,
        }
        runners = self.arg_groups[RunnerSelectArgs].runners
        name, option = self.get_name_opt()
        selected = (option, name) in runners.items()
        if self.model_name is None and (selected or any(self.options.values())):
            G_LOGGER.critical("the PyTorch runner needs --blockwave-model, such as file.py:factory")
        if self.model_name is not None and not selected:
            runners.append((option, name))

    def add_to_script_impl(self, script: Any) -> None:
        _default_to_exported_shapes(self.arg_groups)
        script.add_import(imports=["TorchRunner"], frm=_RUNNERS)
        script.add_runner(
            make_invocable("TorchRunner", self.arg_groups[ModelArgs].path, self.model_name, **self.options)
        )
