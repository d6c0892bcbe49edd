"""Names for the file's inputs and outputs, from `forward`'s parameters and the result's keys."""

from collections.abc import Iterable, Sequence
from typing import Any

from torch import nn

from blockwave.errors import InputError
from blockwave.torch_calls import ModelCall, forward_signature
from blockwave.trees import TreePath


def parameter_keys(model: nn.Module, call: ModelCall) -> dict[str, list[Any]]:
    """The positions or keywords of the arguments that each parameter of `forward` takes."""
    signature = forward_signature(model)
    try:
        bound = signature.bind(*range(len(call.arguments)), **{name: name for name in call.keywords})
    except TypeError as error:
        parameters = ", ".join(signature.parameters)
        raise InputError(f"the example arguments do not fit forward({parameters}): {error}") from None
    return {name: list(keys) if isinstance(keys, tuple | dict) else [keys] for name, keys in bound.arguments.items()}


def input_names(model: nn.Module, call: ModelCall) -> list[str]:
    stems = {
        key: (key,) if isinstance(key, str) else (name,) if len(keys) == 1 else (name, key - keys[0])
        for name, keys in parameter_keys(model, call).items()
        for key in keys
    }
    return _distinct((*stems[first], *rest) for first, *rest in call.paths)


def output_names(paths: Sequence[TreePath], inputs: Sequence[str]) -> list[str]:
    """An output is named after its key or field. One that has only a position is "output", or "output_0" and so on."""
    if len(paths) == 1 and not any(isinstance(key, str) for key in paths[0]):
        paths = [()]
    named = [path if path and isinstance(path[0], str) else ("output", *path) for path in paths]
    return _distinct(named, inputs)


def _distinct(paths: Iterable[TreePath], taken: Sequence[str] = ()) -> list[str]:
    names = list(taken)
    for path in paths:
        name = stem = "_".join(map(str, path)) or "output"
        copies = 0
        while name in names:
            copies += 1
            name = f"{stem}_{copies}"
        names.append(name)
    return names[len(taken) :]
