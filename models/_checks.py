"""Checks on sizes, which may be symbolic while a graph is captured."""

from collections.abc import Callable

from torch.fx.experimental.symbolic_shapes import statically_known_true

from blockwave._errors import InputError


def require(condition: bool, message: Callable[[], str]) -> None:
    """On a dynamic size, the captured graph keeps the condition as a limit on that size."""
    if not condition:
        raise InputError(message())


def is_one(size: int) -> bool:
    """A dynamic size does not count, even if it is 1 in the example."""
    return statically_known_true(size == 1)
