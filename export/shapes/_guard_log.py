"""Decides which of a trace's questions about sizes become guards, and remembers the model's line for each.

PyTorch's operators ask whether a size is 1, to choose strides or a shortcut. Their general way is right at 1 too, so
those questions need no guard. Every other question keeps its guard: above all, any that the model's own code asks.
"""

import functools
import itertools
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any

import sympy
from torch import fx, nn

from blockwave.export.capture.size_code import keeping_sizes_symbolic
from blockwave.export.diagnosis import model_line, node_line
from blockwave.export.shapes._contraction_order import ordering_contractions_by_example
from blockwave.export.shapes._sizes import whole_quotient
from blockwave.export.shapes._slices import clamped_range
from blockwave.torch_internals import Asker, asker_of, fewer_guards, slicing_by, watching_guards

# While a captured graph is replayed, the model's code is no longer on the stack.
_replayed_node: ContextVar[fx.Node | None] = ContextVar("replayed_node", default=None)


class GuardLog:
    def __init__(self) -> None:
        # For each guard, words such as " at model.py:12".
        self.places: dict[Any, str] = {}
        self.dropped: set[Any] = set()
        # Those by which PyTorch's own code notes that a size is 1. A larger example may do without them.
        self.ones: set[Any] = set()

    @contextmanager
    def recording(self) -> Iterator[None]:
        with (
            fewer_guards(),
            slicing_by(clamped_range),
            ordering_contractions_by_example(),
            keeping_sizes_symbolic(),
            watching_guards(self._drop_if_needless, self._note_place),
        ):
            yield

    def _drop_if_needless(self, condition: Any, frame: FrameType) -> bool:
        if _says_not_one(condition):
            needless = asker_of(frame) is not Asker.OTHER
        elif isinstance(condition, sympy.Ne):  # as whether a slice is less than the whole, and so has gaps
            needless = 0 not in condition.args and asker_of(frame) is Asker.OVERLAP_CODE
        elif _says_least_is_one_of_them(condition):  # as whether `x[: min(n, 24)]` is the whole, and so has none
            needless = asker_of(frame) is Asker.OVERLAP_CODE
        else:
            # Elsewhere this form is a real limit, as when a window of 2 must fit.
            needless = _says_at_least_two(condition) and asker_of(frame) in (Asker.LAYOUT_CODE, Asker.OVERLAP_CODE)
        if needless:
            self.dropped.add(condition)
        return needless

    def _note_place(self, guard: Any, frame: FrameType) -> None:
        node = _replayed_node.get()
        if _says_not_one(sympy.Not(guard)) and asker_of(frame) is not Asker.OTHER:
            self.ones.add(guard)
        if not self.places.get(guard):
            self.places[guard] = node_line(node) if node else _place_in_model(frame)


@contextmanager
def replaying(node: fx.Node) -> Iterator[None]:
    """Guards that arise in the block belong to the line of the model that made `node`."""
    token = _replayed_node.set(node)
    try:
        yield
    finally:
        _replayed_node.reset(token)


@functools.lru_cache(maxsize=4096)
def _says_not_one(condition: Any) -> bool:
    """Such as `n != 1`. A comparison of strides says the same as `8 * n != 8`."""
    if not isinstance(condition, sympy.Ne) or 0 in condition.args:
        return False
    return any(whole_quotient(first, second) is not None for first, second in itertools.permutations(condition.args))


def _says_least_is_one_of_them(condition: Any) -> bool:
    pairs = itertools.permutations(condition.args) if isinstance(condition, sympy.Eq) else ()
    return any(type(least).__name__ == "Min" and other in least.args for least, other in pairs)


def _says_at_least_two(condition: Any) -> bool:
    strict, weak = (sympy.Gt, sympy.Lt), (sympy.Ge, sympy.Le)
    return (isinstance(condition, strict) and condition.lts == 1) or (
        isinstance(condition, weak) and condition.lts == 2
    )


def _place_in_model(innermost: FrameType) -> str:
    """The model's line or, in a model made only of library layers, the layer's class."""
    frames = []
    for frame, _ in traceback.walk_stack(innermost):
        if frame.f_globals.get("__name__") == "blockwave.export._export":
            break  # beyond this is the code that called `export`
        frames.append(frame)
    if line := model_line((frame.f_code.co_filename, frame.f_lineno) for frame in reversed(frames)):
        return line
    layers = [frame.f_locals.get("self") for frame in frames if frame.f_code.co_name == "forward"]
    layers = [layer for layer in layers if isinstance(layer, nn.Module) and not isinstance(layer, fx.GraphModule)]
    return f" in {type(layers[0]).__name__}" if layers else ""
