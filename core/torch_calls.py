"""How a caller's PyTorch module is called, by export and validation alike.

torch is imported only once there is a module to call, so that serving never needs it.
"""

import itertools
import numbers
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from blockwave.errors import InputError
from blockwave.trees import TreePath, leaves, map_leaves

if TYPE_CHECKING:
    import torch


@contextmanager
def evaluating(model: "torch.nn.Module") -> Iterator[None]:
    """Put a module in evaluation mode, then give each of its parts its own mode back."""
    import torch

    if not isinstance(model, torch.nn.Module):
        raise InputError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    modes = [(module, module.training) for module in model.modules()]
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


class ModelCall:
    """The arguments of `forward`. Their tensors, in order, are the inputs of the exported model."""

    def __init__(self, arguments: Any) -> None:
        """A tuple or list holds the arguments; anything else is the one argument."""
        import torch

        given = tuple(arguments) if type(arguments) in (tuple, list) else (arguments,)
        self.arguments: tuple[Any, ...] = map_leaves(
            lambda leaf: to_tensor(leaf) if isinstance(leaf, np.ndarray) else leaf, given
        )
        found = [(path, leaf) for path, leaf in leaves(self.arguments) if isinstance(leaf, torch.Tensor)]
        self.paths = [path for path, _ in found]
        self.tensors = [tensor.detach() for _, tensor in found]

    def run(self, model: "torch.nn.Module", tensors: Sequence["torch.Tensor"]) -> dict[TreePath, "torch.Tensor"]:
        """ModelCall `model` with other tensors. Numbers in the result become tensors, and None is left out."""
        import torch

        remaining = iter(tensors)
        arguments = map_leaves(lambda v: next(remaining) if isinstance(v, torch.Tensor) else v, self.arguments)
        outputs = {}
        for path, value in leaves(model(*arguments)):
            if isinstance(value, numbers.Real | torch.SymInt | torch.SymFloat):
                value = torch.full((), value)  # type: ignore[call-overload]
            if isinstance(value, torch.Tensor):
                outputs[path] = value
            elif value is not None:
                raise InputError(f"the model returns a {type(value).__name__}; only tensors and numbers export")
        if not outputs:
            raise InputError("the model returns no tensor")
        return outputs


def to_tensor(array: np.ndarray) -> "torch.Tensor":
    """A copy, because torch takes no big-endian, reversed or read-only array."""
    import torch

    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.astype(np.float32)).bfloat16()
    return torch.from_numpy(np.array(array, array.dtype.newbyteorder("="), order="C"))


def weights_of(model: "torch.nn.Module") -> Iterator["torch.Tensor"]:
    return itertools.chain(model.parameters(), model.buffers())
