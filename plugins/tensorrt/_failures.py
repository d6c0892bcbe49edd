"""Carries failures across TensorRT, which prints a callback's exception and may then report success."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import ParamSpec, TypeVar

from blockwave._errors import BlockwaveError, summarize

_P = ParamSpec("_P")
_R = TypeVar("_R")


@dataclass
class Watch:
    """What went wrong inside TensorRT during one call."""

    context: str
    exceptions: list[tuple[str, BaseException]] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)

    def error(self, fallback: str) -> BlockwaveError:
        """For a call that says it failed. TensorRT's first logged error is the nearest to the cause."""
        return BlockwaveError(f"{self.context}: {' '.join(next(iter(self.messages), fallback).split())}")


_watches: dict[int, Watch] = {}


def _concerned() -> list[Watch]:
    """A builder also calls back from threads of its own, which could belong to any watch."""
    own = _watches.get(threading.get_ident())
    return [own] if own else list(_watches.values())


def note(message: str) -> None:
    for watch in _concerned():
        watch.messages.append(message)


def any_raised() -> bool:
    return any(watch.exceptions for watch in _concerned())


def recorded(callback: Callable[_P, _R]) -> Callable[_P, _R]:
    @functools.wraps(callback)
    def recording(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return callback(*args, **kwargs)
        except BaseException as error:
            for watch in _concerned():
                watch.exceptions.append((callback.__name__, error))
            raise

    return recording


@contextmanager
def watching(context: str) -> Iterator[Watch]:
    """Raise at the end of the block if a callback raised in it, whatever TensorRT returned."""
    watch = _watches[threading.get_ident()] = Watch(context)
    try:
        yield watch
    finally:
        del _watches[threading.get_ident()]
        for name, error in watch.exceptions[:1]:
            if not isinstance(error, Exception):
                raise error
            raise BlockwaveError(f"{context}: the callback {name} failed: {summarize(error)}") from error
