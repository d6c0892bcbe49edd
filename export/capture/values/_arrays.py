"""A tensor may share its memory with a NumPy array, but in a trace neither sees a change to the other."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn

from blockwave.export.capture.values._bytecode import flow_of
from blockwave.export.capture.values._example_run import storages_of
from blockwave.torch_internals import LiveTrace, storage_of, tree_leaves, written_operands


@dataclass
class _Sharing:
    """`constant` is what the trace keeps of an array that became a tensor. `seen` is what it held when first used."""

    storage: Any
    array: np.ndarray
    constant: Tensor | None = None
    seen: bytes | None = None


class SharedArrays:
    """Finds where the model changes one of the two, and may then read the other."""

    def __init__(self, trace: LiveTrace, model: nn.Module, frames: Callable[[], Sequence[FrameType]]) -> None:
        self._trace, self._model, self._frames = trace, model, frames
        self._sharings: list[_Sharing] = []

    def add(self, tensor: Tensor, array: np.ndarray) -> None:
        self._sharings.append(_Sharing(storage_of(tensor), array))

    def go_apart(self, node: fx.Node) -> bool:
        """To be called for each new node."""
        if node.target is torch.ops.aten.lift_fresh_copy.default:
            self._add_constant(node)
        if not self._sharings:
            return False
        written = {storage for operand in written_operands(node) for storage in storages_of(operand)}
        read = {storage for operand in node.all_input_nodes for storage in storages_of(operand)}
        read -= set(storages_of(node)) - written  # a view reads nothing
        return any(
            self._has_changed(sharing) or (sharing.storage in written and self._is_still_used(sharing))
            for sharing in self._sharings
            if sharing.storage in read
        )

    def _add_constant(self, node: fx.Node) -> None:
        (source,) = node.all_input_nodes
        if source.op == "get_attr":
            constant = self._trace.attribute(source)
            with self._trace.paused():
                if not constant.untyped_storage().resizable():  # the memory is not PyTorch's
                    self._sharings.append(_Sharing(storages_of(node)[0], constant.numpy(), constant))

    def _has_changed(self, sharing: _Sharing) -> bool:
        """At its first use the constant gets memory of its own, so that the model is free to fill the array again."""
        if sharing.constant is None:
            return False
        if sharing.seen is None:
            sharing.seen = sharing.array.tobytes()
            with self._trace.paused():
                sharing.constant.set_(sharing.constant.clone())  # type: ignore[call-overload]
        return sharing.seen != sharing.array.tobytes()

    def _is_still_used(self, sharing: _Sharing) -> bool:
        arrays = [other.array for other in self._sharings if other.storage != sharing.storage]
        for value in (*self._model.modules(), *(value for frame in self._frames() for value in _still_read(frame))):
            parts = tree_leaves([value, [*getattr(value, "__dict__", {}).values()]])
            arrays += [part for part in parts if isinstance(part, np.ndarray)]
        return any(np.may_share_memory(array, sharing.array) for array in arrays)


def _still_read(frame: FrameType) -> Iterator[Any]:
    code, flow = frame.f_code, flow_of(frame.f_code)
    yield from (frame.f_globals.get(name) for name in code.co_names)
    for name, value in frame.f_locals.items():
        if name in code.co_cellvars + code.co_freevars or flow.may_load(name, flow.place_of(frame)):
            yield value
