"""Finds which of the model's own functions run during a trace, wherever they are defined."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from blockwave.export.diagnosis import any_line
from blockwave.torch_internals import tree_leaves


class CallWatch(TorchFunctionMode):
    """It uses a profile hook. That is off inside PyTorch's calls, where a trace spends most of its time."""

    def __init__(self, on_first_call: Callable[[FrameType], None], has_dynamic_sizes: bool) -> None:
        super().__init__()
        self.model_code: list[CodeType] = []
        # Whether the model may hold a symbolic number: a dynamic size, or a tensor's item.
        self.has_given_symbols = has_dynamic_sizes
        self._on_first_call = on_first_call
        self._seen: dict[int, CodeType] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            # A thread has one profile hook, and a profiler that is running keeps it.
            with self, nullcontext() if sys.getprofile() else _profiled(self._note):
                yield
        finally:
            _current.reset(token)

    def _note(self, frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and id(code := frame.f_code) not in self._seen:
            self._seen[id(code)] = code
            if any_line([(code.co_filename, 0)]):
                self.model_code.append(code)
                self._on_first_call(frame)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return func(*args, **(kwargs or {}))
        with _profiled(None) if sys.getprofile() == self._note else nullcontext():
            result = func(*args, **(kwargs or {}))
        self.has_given_symbols = self.has_given_symbols or any(map(_is_symbolic, tree_leaves(result)))
        return result


def _is_symbolic(value: Any) -> bool:
    return type(value) in (torch.SymInt, torch.SymFloat, torch.SymBool)


_current: ContextVar[CallWatch | None] = ContextVar("call_watch", default=None)


def current_call_watch() -> CallWatch | None:
    return _current.get()


@contextmanager
def _profiled(hook: Callable[[FrameType, str, Any], None] | None) -> Iterator[None]:
    before = sys.getprofile()
    sys.setprofile(hook)
    try:
        yield
    finally:
        sys.setprofile(before)
