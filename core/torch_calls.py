"""How a caller's PyTorch module is called, by export and validation alike.

torch is imported only once there is a module to call, so that serving never needs it.
"""

import inspect
import itertools
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from blockwave.errors import InputError
from blockwave.trees import TreePath, leaves, map_leaves

if TYPE_CHECKING:
    import torch


@contextmanager
def evaluating(model: "torch.nn.Module") -> Iterator[None]:
    """Put a module in evaluation mode, then give each of its parts its own mode back."""
    _require_module(model)
    # A frozen TorchScript module has no mode.
    modes = [(module, module.training) for module in model.modules() if hasattr(module, "training")]
    if not any(training for _, training in modes):
        yield
        return
    # The module of an exported program refuses both calls: its mode was fixed when it was captured.
    with suppress(NotImplementedError):
        model.eval()
    try:
        yield
    finally:
        with suppress(NotImplementedError):
            model.train(modes[0][1])
        for module, training in modes:
            module.training = training


class Arguments(tuple[Any, ...]):
    """Arguments by position, which carry those by keyword along."""

    keywords: Mapping[str, Any]

    def __new__(cls, positional: Iterable[Any], keywords: Mapping[str, Any] = {}) -> Self:
        arguments = super().__new__(cls, positional)
        arguments.keywords = keywords
        return arguments


class ModelCall:
    """The arguments of `forward`. Their tensors, in order, are the inputs of the exported model."""

    def __init__(self, arguments: Any, keywords: Mapping[str, Any] | None = None, order: Sequence[str] = ()) -> None:
        """A tuple or list holds the arguments; anything else is the one argument.

        The keywords follow them, sorted as in `order`. Those that it lacks come last.
        """
        import torch

        given = tuple(arguments) if type(arguments) in (tuple, list, Arguments) else (arguments,)
        if keywords is None:
            keywords = arguments.keywords if isinstance(arguments, Arguments) else {}
        if not isinstance(keywords, Mapping) or not all(isinstance(name, str) for name in keywords):
            raise InputError("kwargs must be a dict from the names of forward's parameters to their values")
        in_order = {name: keywords[name] for name in (*order, *keywords) if name in keywords}
        self.arguments: tuple[Any, ...]
        self.keywords: dict[str, Any]
        self.arguments, self.keywords = map_leaves(
            lambda leaf: to_tensor(leaf) if isinstance(leaf, np.ndarray) else leaf, (given, in_order)
        )
        # Each argument, by its position or its keyword. A path starts with one of those.
        self.by_key: dict[Any, Any] = {**dict(enumerate(self.arguments)), **self.keywords}
        found = [(path, leaf) for path, leaf in leaves(self.by_key) if isinstance(leaf, torch.Tensor)]
        self.paths = [path for path, _ in found]
        self.tensors = [tensor.detach() for _, tensor in found]

    def run(self, model: "torch.nn.Module", tensors: Sequence["torch.Tensor"]) -> dict[TreePath, "torch.Tensor"]:
        """Call `model` with other tensors. Numbers in the result become tensors, and None is left out."""
        import torch

        remaining = iter(tensors)
        arguments, keywords = map_leaves(
            lambda leaf: next(remaining) if isinstance(leaf, torch.Tensor) else leaf, (self.arguments, self.keywords)
        )
        outputs = {}
        for path, value in leaves(model(*arguments, **keywords)):
            if isinstance(value, numbers.Real | torch.SymInt | torch.SymFloat):
                value = torch.full((), value)  # type: ignore[call-overload]
            if isinstance(value, torch.Tensor):
                outputs[path] = value
            elif value is not None:
                raise InputError(f"the model returns a {type(value).__name__}; only tensors and numbers export")
        if not outputs:
            raise InputError("the model returns no tensor")
        return outputs


def call_for_inputs(model: "torch.nn.Module", arguments: Any, keywords: Any, inputs: Sequence[str]) -> ModelCall:
    """With its keywords in the order of an exported file's inputs."""
    call = ModelCall(arguments, keywords, list(forward_signature(model).parameters))
    # The tensors inside a container are inputs with longer names, such as `batch_image`.
    starts = [[key for key in call.keywords if f"{name}_".startswith(f"{key}_")] for name in inputs]
    by_keyword = starts[sum(isinstance(path[0], int) for path in call.paths) :]
    return ModelCall(Arguments(call.arguments), call.keywords, [max(keys, key=len) for keys in by_keyword if keys])


def forward_signature(model: "torch.nn.Module") -> inspect.Signature:
    """TorchScript has a schema in place of a signature."""
    import torch

    _require_module(model)
    if not isinstance(model, torch.jit.ScriptModule):
        return inspect.signature(model.forward)
    schema = getattr(getattr(model, "forward", None), "schema", None)
    if schema is None:
        raise InputError("this TorchScript module has no forward; wrap it in a module that calls the method you want")
    return inspect.Signature(
        [
            inspect.Parameter(
                argument.name,
                inspect.Parameter.KEYWORD_ONLY if argument.kwarg_only else inspect.Parameter.POSITIONAL_OR_KEYWORD,
                default=argument.default_value if argument.has_default_value() else inspect.Parameter.empty,
            )
            for argument in schema.arguments[1:]
        ]
    )


def _require_module(model: Any) -> None:
    import torch

    if isinstance(model, torch.jit.ScriptFunction):
        raise InputError("the model is a TorchScript function; wrap it in a torch.nn.Module whose forward calls it")
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"the model must be a torch.nn.Module, not {type(model).__name__}")


def to_tensor(array: np.ndarray) -> "torch.Tensor":
    """A copy, because torch takes no big-endian, reversed or read-only array."""
    import torch

    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.astype(np.float32)).bfloat16()
    return torch.from_numpy(np.array(array, array.dtype.newbyteorder("="), order="C"))


def weights_of(model: "torch.nn.Module") -> Iterator["torch.Tensor"]:
    return itertools.chain(model.parameters(), model.buffers())
