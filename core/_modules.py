"""Borrowing a caller's PyTorch module without changing it. Nothing here imports torch."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """Put a module in evaluation mode, then give each of its parts its own mode back."""
    modes = [(module, module.training) for module in model.modules()]
    if not any(training for _, training in modes):
        yield
        return
    # The module of an exported program refuses both calls: its mode was fixed when it was captured.
    with suppress(NotImplementedError):
        model.eval()
    try:
        yield
    finally:
        with suppress(NotImplementedError):
            model.train(modes[0][1])
        for module, training in modes:
            module.training = training


def as_arguments(inputs: Any) -> tuple[Any, ...]:
    """A tuple or list holds the arguments of `forward`; anything else is its one argument."""
    return tuple(inputs) if type(inputs) in (tuple, list) else (inputs,)
