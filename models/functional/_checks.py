"""Checks on sizes, which may be symbolic while a graph is captured."""

from collections.abc import Callable

from blockwave.errors import InputError
from blockwave.torch_internals import statically_known_true


def require(condition: bool, message: Callable[[], str]) -> None:
    """Raise `InputError` unless it holds. On a dynamic size, the captured graph keeps it as a limit on that size."""
    if not condition:
        raise InputError(message())


def is_one(size: int) -> bool:
    """A dynamic size does not count, even if it is 1 in the example."""
    return statically_known_true(size == 1)
