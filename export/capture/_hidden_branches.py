"""Makes the trace record the model's branches on sizes that are hidden inside a call of PyTorch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from blockwave.torch_internals import (
    OpOverload,
    OpOverloadPacket,
    has_free_unbacked_symbols,
    statically_known_true,
    tree_leaves,
    tree_map,
)

_SQUEEZES = ("squeeze", "squeeze_", "squeeze_copy")
_CHANGE_SHAPE_IN_PLACE = (
    "as_strided_", "resize_", "resize_as_", "set_", "squeeze_", "swapaxes_", "swapdims_", "t_", "transpose_",
    "unsqueeze_",
)  # fmt: skip
_RESHAPES = (Tensor.view, Tensor.reshape, torch.reshape)


@dataclass
class _OpenSqueeze:
    """A squeeze whose rank nothing has looked at yet. `result` is held so that its id is not used again."""

    source: Tensor
    result: Tensor
    ask_and_repeat: Callable[[], Tensor]
    settled: Tensor | None = None

    def settle(self) -> Tensor:
        if self.settled is None:
            self.settled = self.ask_and_repeat()
        return self.settled


class HiddenBranchesMode(TorchFunctionMode):
    """Asks each such question as the model would, so that it is not taken for PyTorch's own.

    A squeeze that is only reshaped gives the same at any rank. So its question waits for another use of the result.
    """

    def __init__(self) -> None:
        super().__init__()
        self._open: dict[int, _OpenSqueeze] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self._open:
            args, kwargs = tree_map(self.settled, (self._past_open_squeeze(func, args, kwargs), kwargs))
        operands = tree_leaves((args, kwargs))
        questions = _squeezed_sizes_are_one(func, operands) + _flags_from_sizes(func, operands)
        questions = [question for question in questions if not has_free_unbacked_symbols(question)]

        def ask_and_call() -> Any:
            for question in questions:
                bool(question)
            return func(*args, **(kwargs or {}))

        if func is Tensor.is_contiguous and not kwargs:
            _ask_if_contiguous(args[0])
        can_wait = func in (Tensor.squeeze, torch.squeeze) and not torch.compiler.is_dynamo_compiling()
        if not (can_wait and any(isinstance(question, torch.SymBool) for question in questions)):
            return ask_and_call()
        result = func(*args, **(kwargs or {}))
        source = next(operand for operand in operands if isinstance(operand, Tensor))
        self._open[id(result)] = _OpenSqueeze(source, result, ask_and_call)
        return result

    def settled(self, value: Any) -> Any:
        """`value`, with the rank that it has in the example. Each of the model's outputs must go through this."""
        return self._open[id(value)].settle() if id(value) in self._open else value

    def _past_open_squeeze(self, func: Any, args: Any, kwargs: Any) -> Any:
        """The arguments, with a squeeze's source in place of its result if the call only reshapes that."""
        if not args:
            return args
        if getattr(func, "__name__", "").partition(".")[0] in _CHANGE_SHAPE_IN_PLACE:
            for earlier in [squeeze for squeeze in self._open.values() if squeeze.source is args[0]]:
                earlier.settle()
        squeeze = self._open.get(id(args[0]))
        if squeeze and squeeze.settled is None and func in _RESHAPES and _are_sizes(args[1:], kwargs):
            return (squeeze.source, *args[1:])
        return args


def _are_sizes(args: Any, kwargs: Any) -> bool:
    """`view` also takes a dtype, and then keeps the rank."""
    return not any(isinstance(leaf, torch.dtype) for leaf in tree_leaves((args, kwargs)))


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


def _ask_if_contiguous(x: Tensor) -> None:
    """The stride of an axis of size 1 does not count, so a transposed tensor can be contiguous at some sizes."""
    if has_free_unbacked_symbols(x) or x.is_contiguous():
        return
    dense = 1
    for size, stride in reversed(list(zip(x.shape, x.stride(), strict=True))):
        if not statically_known_true(stride == dense) and size != 1:
            return
        dense *= size
