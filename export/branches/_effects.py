"""Watches what an arm changes besides its function's variables, so that the other arm can start from the same state."""

import copy
import dis
import functools
import logging
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import BuiltinMethodType, CodeType, FrameType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from blockwave.export.diagnosis import is_model_file
from blockwave.torch_internals import storage_of, times_changed, tree_leaves
from blockwave.trees import refill, same_items

_LIBRARIES = sys.stdlib_module_names | {"mpmath", "numpy", "typing_extensions"}
_UNCHANGING = (Tensor, torch.SymInt, torch.SymFloat, torch.SymBool, str, int, float, logging.Logger, type(None))
_ABSENT = object()


def is_model_code(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package not in _LIBRARIES and is_model_file(frame.f_code.co_filename)


class Effects(TorchFunctionMode):
    """Calls `refuse`, which may raise, at a change that cannot be merged with another arm's."""

    def __init__(self, values: Iterable[Any], refuse: Callable[[], None]) -> None:
        super().__init__()
        self._refuse = refuse
        self._seen: dict[int, Any] = {}
        self._containers: dict[int, tuple[Any, Any]] = {}
        self._attributes: list[tuple[Any, str, Any]] = []
        self._arrays: list[tuple[np.ndarray, np.ndarray]] = []
        # With how often each had been written to, or None if the block made it.
        self._tensors: dict[int, tuple[Tensor, int | None]] = {}
        self._outer: Any = None
        self._names: set[str] = set()
        self._namespaces: list[Any] = []
        self._see(list(values))
        self._known_at_start = set(self._containers)

    @contextmanager
    def watching(self, frame: FrameType | None = None) -> Iterator[None]:
        """`frame` is the running function whose globals the block may use."""
        if frame:
            self._see_globals(frame)
        self._outer = sys.getprofile()
        sys.setprofile(self._on_event)
        try:
            with self:
                yield
        finally:
            if hasattr(self._outer, "enable"):  # cProfile's
                self._outer.enable()
            else:
                sys.setprofile(self._outer)

    def undo(self) -> tuple[dict[int, tuple[Any, Any]], bool]:
        """Returns each changed list or dict with what it had come to hold, and whether nothing else changed."""
        changes, clean = {}, True
        for key, (container, before) in self._containers.items():
            if not same_items(container, before):
                changes[key] = container, _content(container)
                clean &= key in self._known_at_start and isinstance(container, list | dict)
                refill(container, before)
        for owner, name, before in self._attributes:
            if _attribute(owner, name) is not before:
                clean = False
                delattr(owner, name) if before is _ABSENT else setattr(owner, name, before)
        for array, before in self._arrays:
            if array.tobytes() != before.tobytes():
                clean, array[...] = False, before
        return changes, clean and self.left_tensors_alone()

    def is_unchanged(self) -> bool:
        changes, clean = self.undo()
        return clean and not changes

    def left_tensors_alone(self) -> bool:
        return all(count in (None, times_changed(tensor)) for tensor, count in self._tensors.values())

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operands = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        for tensor in operands:
            self._tensors.setdefault(id(tensor), (tensor, times_changed(tensor)))
        hook = sys.getprofile()
        sys.setprofile(None)  # PyTorch's own calls are many, and change nothing of the model's
        try:
            result = func(*args, **(kwargs or {}))
        finally:
            sys.setprofile(hook)
        older = [tensor for tensor in operands if self._tensors[id(tensor)][1] is not None]
        for tensor in tree_leaves(result):
            if isinstance(tensor, Tensor):
                is_view = any(storage_of(tensor) == storage_of(other) for other in older)
                self._tensors.setdefault(id(tensor), (tensor, times_changed(tensor) if is_view else None))
        return result

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> None:
        if event == "call" and is_model_code(frame):
            if isinstance(getattr(self._outer, "__self__", None), Effects):
                self._outer(frame, event, argument)
            if _assigns_outside(frame.f_code):
                self._refuse()
            self._see(tuple(value for name, value in frame.f_locals.items() if name.isidentifier()))
            self._see_globals(frame)

    def _see_globals(self, frame: FrameType) -> None:
        names = set(frame.f_code.co_names) - self._names
        self._names |= names
        for namespace in list(self._namespaces):
            self._see_attributes(namespace, names)
        self._see(tuple(frame.f_globals.get(name) for name in frame.f_code.co_names))

    def _see_attributes(self, owner: Any, names: Iterable[str]) -> None:
        found = [(owner, name, _attribute(owner, name)) for name in names]
        self._attributes += found
        self._see(tuple(value for _, _, value in found))

    def _see(self, value: Any) -> None:
        if isinstance(value, _UNCHANGING) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, list | dict | set | deque):
            self._containers[id(value)] = value, _content(value)
        if isinstance(value, list | dict | set | deque | tuple):
            for part in list(value.values() if isinstance(value, dict) else value):
                self._see(part)
        elif isinstance(value, np.ndarray):
            self._arrays.append((value, copy.copy(value)))
        elif isinstance(value, Iterator):
            self._refuse()
        elif isinstance(value, MethodType | BuiltinMethodType):
            self._see(value.__self__)
        elif isinstance(value, type | ModuleType):
            package = (value.__module__ if isinstance(value, type) else value.__name__).partition(".")[0]
            if package not in _LIBRARIES | {"torch", "blockwave"}:
                # Only the attributes that running code names, since a module may lead to every other.
                self._namespaces.append(value)
                self._see_attributes(value, list(self._names))
        else:
            self._see((getattr(value, "__dict__", None), *type(value).__mro__))
            self._see_attributes(value, vars(type(value)).get("__slots__", ()))


def _content(container: Any) -> Any:
    return dict(container) if isinstance(container, dict) else list(container)


def _attribute(owner: Any, name: str) -> Any:
    return vars(owner).get(name, _ABSENT) if isinstance(owner, type | ModuleType) else getattr(owner, name, _ABSENT)


@functools.lru_cache(maxsize=1024)
def _assigns_outside(code: CodeType) -> bool:
    return any(
        step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL")
        or (step.opname in ("STORE_DEREF", "DELETE_DEREF") and step.argval in code.co_freevars)
        for step in dis.get_instructions(code)
    )
