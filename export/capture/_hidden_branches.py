"""Makes the trace record the model's branches on sizes that are hidden inside a call of PyTorch."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from blockwave.torch_internals import OpOverload, OpOverloadPacket, has_free_unbacked_symbols, tree_leaves

_SQUEEZES = ("squeeze", "squeeze_", "squeeze_copy")


class HiddenBranchesMode(TorchFunctionMode):
    """Asks each such question before the call, as the model would, so that it is not taken for PyTorch's own."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operands = tree_leaves((args, kwargs))
        for question in _squeezed_sizes_are_one(func, operands) + _flags_from_sizes(func, operands):
            if not has_free_unbacked_symbols(question):
                bool(question)
        return func(*args, **(kwargs or {}))


def _squeezed_sizes_are_one(func: Any, operands: Sequence[Any]) -> list[Any]:
    """PyTorch assumes that a dynamic axis is not squeezed away, and records no guard."""
    # An ATen overload's name is like "squeeze.dim".
    if getattr(func, "__name__", "").partition(".")[0] not in _SQUEEZES:
        return []
    tensor = next(operand for operand in operands if isinstance(operand, Tensor))
    axes = [operand for operand in operands if isinstance(operand, int)] or range(tensor.ndim)
    return [tensor.shape[axis] == 1 for axis in axes if -tensor.ndim <= axis < tensor.ndim]


def _flags_from_sizes(func: Any, operands: Sequence[Any]) -> list[Any]:
    """An operator in `torch.ops` takes a comparison of sizes for a flag, and decides it in C++."""
    is_operator = isinstance(func, (OpOverload, OpOverloadPacket))
    return [operand for operand in operands if isinstance(operand, torch.SymBool)] if is_operator else []
