"""Notices where the model's code forces a size into a plain number, recompiles that file, and traces again."""

import functools
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, TypeVar
from unittest.mock import patch

import torch

from blockwave.export.capture.size_code._methods import METHODS
from blockwave.export.capture.size_code._numbers import REPLACED_NAMES
from blockwave.export.capture.size_code._recompiling import SIZE_AWARE_CALLS
from blockwave.export.diagnosis import is_model_file
from blockwave.export.recompiling import Recompiler, current_recompiler, recompiling
from blockwave.torch_internals import allowing_size_functions, size_formula

_Result = TypeVar("_Result")
_CONVERSIONS: dict[type, Any] = {torch.SymInt: ("__int__", "__index__"), torch.SymFloat: ("__int__", "__float__")}


class _Recompiled(Exception):
    """Ends a trace that began with the old code."""


@dataclass
class _Recompilations:
    recompiler: Recompiler
    tried: set[str] = field(default_factory=set)


_current: ContextVar[_Recompilations | None] = ContextVar("recompilations", default=None)


@contextmanager
def keeping_sizes_symbolic() -> Iterator[None]:
    """For all the traces of one export. Everything is put back at the end."""
    with allowing_size_functions(), recompiling() as recompiler, ExitStack() as stack:
        for kind, methods in METHODS.items():
            watched: dict[str, Any] = {name: _watched(getattr(kind, name)) for name in _CONVERSIONS[kind]}
            stack.enter_context(patch.multiple(kind, create=True, **methods, **watched))
        stack.callback(_current.reset, _current.set(_Recompilations(recompiler)))
        yield


def traced_with_symbolic_sizes(trace: Callable[[], _Result]) -> _Result:
    """Repeats `trace` until it runs through with no file recompiled. The model may catch the signal, so this counts."""
    if (recompiler := current_recompiler()) is None:
        return trace()
    while True:
        count = recompiler.changes
        try:
            result = trace()
        except Exception:
            if recompiler.changes == count:
                raise
        else:
            if recompiler.changes == count:
                return result


def note_forced_tensor() -> None:
    """The model has asked for the number in a tensor that is computed from sizes."""
    if frame := next((frame for frame, _ in traceback.walk_stack(sys._getframe()) if _is_models(frame)), None):
        _recompile(frame)


def _watched(conversion: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(conversion)
    def convert(size: Any) -> Any:
        if _current.get() and size_formula(size).free_symbols and _is_models(caller := sys._getframe(1)):
            _recompile(caller)
        return conversion(size)

    return convert


def _is_models(frame: FrameType) -> bool:
    return is_model_file(frame.f_code.co_filename)


def _recompile(frame: FrameType) -> None:
    state, file = _current.get(), frame.f_code.co_filename
    if state is None or file in state.tried or REPLACED_NAMES.isdisjoint(frame.f_code.co_names):
        return
    state.tried.add(file)
    if state.recompiler.apply(file, SIZE_AWARE_CALLS):
        raise _Recompiled
