"""The options that the extension adds to `polygraphy run`."""

from typing import Any

import click
from polygraphy.logger import G_LOGGER
from polygraphy.tools.args import DataLoaderArgs, ModelArgs, OnnxLoadArgs, RunnerSelectArgs
from polygraphy.tools.args.base import BaseRunnerArgs
from polygraphy.tools.script import make_invocable

from blockwave.backend_names import BACKENDS
from blockwave.cli.options import factory_arguments

# Scripts that Polygraphy's --gen-script has written import from here.
_RUNNERS = "blockwave.cli._polygraphy_runners"


def _default_to_exported_shapes(groups: Any) -> None:
    """Polygraphy makes every dynamic axis 1, which is outside the range of most models."""
    model = groups[ModelArgs]
    if model.input_shapes or not groups[DataLoaderArgs].is_using_random_data():
        return
    # TensorRT's profile has been made by now, from the shapes as they were.
    if any(option == "trt" for option, _ in groups[RunnerSelectArgs].runners.items()) and model.model_type.is_onnx():
        return
    from blockwave.cli.polygraphy.runners import exported_shapes

    for name, shape in exported_shapes(model.path).items():
        model.input_shapes.add(name, None, shape)


def _factory_arguments(texts: list[str]) -> dict[str, Any]:
    try:
        return factory_arguments(texts)
    except click.BadParameter as error:
        G_LOGGER.critical(f"--blockwave-arg: {error}")
        raise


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
        self.group.add_argument("--blockwave-backend", choices=BACKENDS, help="Where blockwave runs the model.")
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
            "argument_texts": _factory_arguments(args.blockwave_arg) if args.blockwave_arg else None,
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
