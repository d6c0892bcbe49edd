"""A size or a merged number is symbolic where the model's own is plain. That must not send the model another way."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any
from unittest.mock import patch

import torch

from blockwave.export.branches._effects import is_model_code
from blockwave.export.branches._source import Site

_PLAIN_TYPES = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
# Attributes of a merged number, which hold the place of its branch.
_WAS_PLAIN, _HAD_TWO_TYPES = "blockwave_was_plain", "blockwave_had_two_types"


def mark_as_merged(merged: Any, first: Any, second: Any, site: Site) -> None:
    if type(merged) not in _PLAIN_TYPES:
        return
    if not {type(first), type(second)} & _PLAIN_TYPES.keys():
        setattr(merged, _WAS_PLAIN, site)
    if len({_PLAIN_TYPES.get(type(side), type(side)) for side in (first, second)}) > 1:
        setattr(merged, _HAD_TWO_TYPES, site)


@contextmanager
def passing_as_plain_numbers(refuse: Callable[[Site], None]) -> Iterator[None]:
    """`isinstance` answers the model as it would eagerly. A branch is refused where no one answer is right."""

    def attribute(number: Any, name: str) -> Any:
        if name == "__class__" and _is_asked_by_model(frame := sys._getframe(1)):
            if hasattr(number, _HAD_TWO_TYPES) and {"isinstance", "__class__"} & {*frame.f_code.co_names}:
                refuse(getattr(number, _HAD_TWO_TYPES))
            return _PLAIN_TYPES.get(type(number), type(number))
        return object.__getattribute__(number, name)

    def watched(original: Callable[[Any], str]) -> Callable[[Any], str]:
        def text(number: Any) -> str:
            if hasattr(number, _WAS_PLAIN) and _is_asked_by_model(sys._getframe(1)):
                refuse(getattr(number, _WAS_PLAIN))
            return original(number)

        return text

    with ExitStack() as stack:
        for kind in _PLAIN_TYPES:
            methods: dict[str, Any] = {"__getattribute__": attribute, "__repr__": watched(kind.__repr__)}
            stack.enter_context(patch.multiple(kind, **methods))
        yield


def _is_asked_by_model(frame: FrameType) -> bool:
    """A test for `numbers.Integral` passes through the module `abc`."""
    return is_model_code(frame.f_back if frame.f_globals.get("__name__") == "abc" and frame.f_back else frame)
