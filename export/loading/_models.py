"""Makes a model from the way that a command line names it."""

import functools
import importlib.machinery
import importlib.util
import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import nn

from blockwave.errors import InputError
from blockwave.export.diagnosis import running_user_code
from blockwave.export.loading._arguments import parse_argument
from blockwave.export.loading._checkpoints import load_weights
from blockwave.export.loading._programs import open_program
from blockwave.export.loading._scripts import is_script, open_script
from blockwave.models import CSNet
from blockwave.models.restore import trained_restore

_FORMS = "module:factory, file.py:factory, a .pt2 or TorchScript file, restore or csnet"


def load_model(
    name: str,
    weights: Path | None = None,
    weights_key: str | None = None,
    arguments: Mapping[str, Any] = {},
    argument_texts: Mapping[str, str] = {},
) -> nn.Module:
    """The factory gets `arguments` as they are, and `argument_texts` as a command line means them."""
    if weights_key is not None and weights is None:
        raise InputError("--weights-key needs --weights")
    opener = open_program if name.lower().endswith(".pt2") else open_script if is_script(Path(name)) else None
    has_no_factory = opener is not None or (weights is not None and weights.suffix.lower() == ".mat")
    if has_no_factory and (arguments or argument_texts):
        raise InputError(f"{name} is not made by a factory here, so it takes no --arg")
    if name == "csnet" and weights is None:
        raise InputError("csnet has no bundled weights; give its authors' .mat file, or a checkpoint, as --weights")
    if name == "csnet" and weights is not None and weights.suffix.lower() == ".mat":
        return CSNet.from_matconvnet(weights)
    # Seeded, so that separate commands make the same model even where weights are left random.
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = opener(Path(name)) if opener else _construct(name, arguments, argument_texts)
    if weights is not None:
        load_weights(model, weights, weights_key)
    return model


def _construct(name: str, arguments: Mapping[str, Any], argument_texts: Mapping[str, str]) -> nn.Module:
    bundled: dict[str, Any] = {"restore": trained_restore, "csnet": CSNet}
    source, _, attribute = name.rpartition(":")
    if name not in bundled and not (source and attribute):
        is_checkpoint = Path(name).suffix.lower() in (".pt", ".pth", ".ckpt", ".safetensors")
        hint = "; a checkpoint goes in --weights" if is_checkpoint else ""
        raise InputError(f"the model '{name}' must be {_FORMS}{hint}")
    with running_user_code(f"cannot make the model {name}"):
        factory = bundled.get(name) or _attribute(_import(source), attribute)
        if (arguments or argument_texts) and isinstance(factory, nn.Module):
            raise InputError("it is a model already, so it takes no --arg")
        model = factory if isinstance(factory, nn.Module) else _call(factory, arguments, argument_texts)
        if not isinstance(model, nn.Module):
            raise InputError(f"it gives a {type(model).__name__}, not a torch.nn.Module")
    return model


def _attribute(module: ModuleType, dotted_name: str) -> Any:
    try:
        return functools.reduce(getattr, dotted_name.split("."), module)
    except AttributeError as error:
        raise InputError(str(error)) from None


def _call(factory: Any, values: Mapping[str, Any], texts: Mapping[str, str]) -> Any:
    try:
        signature = inspect.signature(factory)
        signature.bind(**values, **texts)
    except TypeError as error:
        raise InputError(f"{error}; arguments are given as --arg NAME=VALUE") from None
    parsed = {name: parse_argument(name, text, signature.parameters.get(name)) for name, text in texts.items()}
    return factory(**values, **parsed)


def _import(source: str) -> ModuleType:
    """As `python -m module` and `python file.py` would, so that the model's own imports work."""
    if not source.lower().endswith(".py"):
        sys.path.insert(0, str(Path.cwd()))
        return importlib.import_module(source)
    path = Path(source).resolve(strict=True)
    sys.path.insert(0, str(path.parent))
    name = f"blockwave_model_{path.stem}"
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module
