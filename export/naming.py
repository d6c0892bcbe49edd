"""Names for the file's inputs and outputs, from `forward`'s parameters and the result's keys."""

import inspect
from collections.abc import Iterable, Sequence

from torch import nn

from blockwave.errors import InputError
from blockwave.torch_calls import ModelCall
from blockwave.trees import TreePath


def parameter_positions(model: nn.Module, call: ModelCall) -> dict[str, range]:
    """The positions among the arguments that each parameter of `forward` takes."""
    signature = inspect.signature(model.forward)
    try:
        bound = signature.bind(*call.arguments)
    except TypeError as error:
        parameters = ", ".join(signature.parameters)
        raise InputError(f"the example arguments do not fit forward({parameters}): {error}") from None
    positions, start = {}, 0
    for name, value in bound.arguments.items():
        variadic = signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL
        positions[name] = range(start, start + (len(value) if variadic else 1))
        start = positions[name].stop
    return positions


def input_names(model: nn.Module, call: ModelCall) -> list[str]:
    stems = {
        position: (name,) if len(positions) == 1 else (name, position - positions.start)
        for name, positions in parameter_positions(model, call).items()
        for position in positions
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
