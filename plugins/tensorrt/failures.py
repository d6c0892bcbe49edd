"""Carries failures across TensorRT, which may report success after a plugin or a Python callback has failed."""

import functools
import operator
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import ParamSpec, TypeVar

from blockwave.errors import BlockwaveError, summarize

_P = ParamSpec("_P")
_R = TypeVar("_R")
# How native/log.cpp starts a message.
_FROM_PLUGIN = "blockwave's "


@dataclass
class FailureLog:
    """What went wrong inside TensorRT during one call."""

    context: str
    exceptions: list[tuple[str, BaseException]] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    # Makes one reason of the messages, which come with the nearest to the cause first.
    explain: Callable[[list[str]], str] = operator.itemgetter(0)

    def plugin_messages(self) -> list[str]:
        return [message for message in self.messages if message.startswith(_FROM_PLUGIN)]

    def error(self, fallback: str) -> BlockwaveError:
        """For a call that says it failed. Our plugin's error, or else TensorRT's first, is the nearest to the cause."""
        reason = self.explain([*self.plugin_messages(), *self.messages, fallback])
        return BlockwaveError(f"{self.context}: {' '.join(reason.split())}")


_logs: dict[int, FailureLog] = {}


def _active_logs() -> list[FailureLog]:
    """This thread's log. A builder also calls back from threads of its own, whose failures go to every log."""
    own = _logs.get(threading.get_ident())
    return [own] if own else list(_logs.values())


def note(message: str) -> None:
    for log in _active_logs():
        log.messages.append(message)


def any_raised() -> bool:
    return any(log.exceptions for log in _active_logs())


def recorded(callback: Callable[_P, _R]) -> Callable[_P, _R]:
    """Decorates a callback, so that its exception is kept for `watching` to raise."""

    @functools.wraps(callback)
    def recording(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return callback(*args, **kwargs)
        except BaseException as error:
            for log in _active_logs():
                log.exceptions.append((callback.__name__, error))
            raise

    return recording


@contextmanager
def watching(context: str) -> Iterator[FailureLog]:
    """Raise at the end of the block if a callback raised or our plugin failed in it, whatever TensorRT returned."""
    thread = threading.get_ident()
    outer = _logs.get(thread)
    log = _logs[thread] = FailureLog(context)
    try:
        yield log
    finally:
        if outer is None:
            del _logs[thread]
        else:
            _logs[thread] = outer
        if log.exceptions:
            name, error = log.exceptions[0]
            if not isinstance(error, Exception):
                raise error
            raise BlockwaveError(f"{context}: the callback {name} failed: {summarize(error)}") from error
    if log.plugin_messages():
        raise log.error("")
