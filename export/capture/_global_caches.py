"""Takes a trace's stand-ins out of the caches that outlive it, where they would break the model's next call."""

import copy
import functools
import gc
import inspect
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from types import FrameType, FunctionType, ModuleType
from typing import Any

import torch
from torch import Tensor

from blockwave.export.diagnosis import any_line
from blockwave.torch_internals import LiveTrace
from blockwave.trees import refill

_CONTAINERS = (dict, OrderedDict, defaultdict, list, deque, set)
_CACHED_FUNCTION = type(functools.cache(print))
_ABSENT = object()
# How far inside a cached value a stand-in is looked for, as in a dict of layers with buffers.
_DEPTH = 5


@dataclass
class _Contents:
    name: str
    container: Any
    before: Any

    def new_values(self) -> list[Any]:
        old = set(map(id, _parts(self.before)))
        return [value for value in _parts(self.container) if id(value) not in old]

    def restore(self) -> None:
        refill(self.container, self.before)


@dataclass
class _Variable:
    """`owner` is a module's globals, a class or an object."""

    name: str
    owner: Any
    before: Any

    def new_values(self) -> list[Any]:
        value = _variables(self.owner).get(self.name, _ABSENT)
        return [] if value is self.before else [value]

    def restore(self) -> None:
        if isinstance(self.owner, type):
            delattr(self.owner, self.name) if self.before is _ABSENT else setattr(self.owner, self.name, self.before)
        elif self.before is _ABSENT:
            del _variables(self.owner)[self.name]
        else:
            _variables(self.owner)[self.name] = self.before


class GlobalCaches:
    """What the model's functions name outside the model: globals, their attributes, and those of classes."""

    def __init__(self) -> None:
        # By the file whose code first named them.
        self._places: dict[str, list[_Contents | _Variable]] = defaultdict(list)
        self._noted: set[tuple[int, str | None]] = set()
        self._global_values: set[int] = set()
        # For each `lru_cache`, its entries and the keys that it had before.
        self._memos: list[tuple[dict[Any, Any], list[Any]]] = []

    def note(self, frame: FrameType) -> None:
        """To be called as each function first starts."""
        code = frame.f_code
        if not code.co_flags & inspect.CO_OPTIMIZED:  # the body of a module or a class, which must not be undone
            return
        places, names = self._places[code.co_filename], [*code.co_names, *code.co_qualname.split(".")]
        values = self._note_variables(places, frame.f_globals, names)
        self._global_values.update(map(id, values))
        owners: dict[int, Any] = {}
        for value in (*values, *frame.f_locals.values()):
            if type(value) is _CACHED_FUNCTION:
                self._note_value(places, "", value)
            classes = (value if issubclass(type(value), type) else type(value)).__mro__
            outlives_call = id(value) in self._global_values
            owners |= {id(owner): owner for owner in ((value, *classes) if outlives_call else classes)}
        for owner in filter(_is_models_own, owners.values()):
            self._note_variables(places, owner, names)

    def _note_variables(self, places: list[Any], owner: Any, names: Iterable[str]) -> list[Any]:
        values = {name: _variables(owner).get(name, _ABSENT) for name in names}
        for name, value in values.items():
            if self._is_new(owner, name):
                places.append(_Variable(name, owner, value))
                self._note_value(places, name, value)
        return list(values.values())

    def _note_value(self, places: list[Any], name: str, value: Any, depth: int = _DEPTH) -> None:
        value = value.__func__ if type(value) in (staticmethod, classmethod) else value
        if type(value) is _CACHED_FUNCTION and self._is_new(value, None):
            self._memos.append((entries := _entries_of(value), list(entries)))
        elif type(value) in _CONTAINERS and depth and self._is_new(value, None):
            places.append(_Contents(name, value, copy.copy(value)))
            for part in _parts(value):
                if type(part) in _CONTAINERS:
                    self._note_value(places, name, part, depth - 1)
        elif type(value) is FunctionType and _is_models_own(value) and self._is_new(value, None):
            # Where a decorator, or a mutable default argument, keeps a cache.
            for held in (*(value.__defaults__ or ()), *gc.get_referents(*value.__closure__ or ())):
                self._note_value(places, name, held)

    def _is_new(self, owner: Any, name: str | None) -> bool:
        is_new = (id(owner), name) not in self._noted
        self._noted.add((id(owner), name))
        return is_new

    def restore(self) -> list[str]:
        """Returns the names of the variables that held a stand-in."""
        for entries, keys in self._memos:
            for key in entries.keys() - keys:
                del entries[key]
        names = []
        for places in self._places.values():
            changed = [place for place in places if place.new_values()]
            if spoiled := [place.name for place in changed if _holds_stand_in(place.new_values(), _DEPTH)]:
                names += spoiled
                for place in changed:  # all of a file's, since another may say how long the cached table is
                    place.restore()
        return names


def _entries_of(cached_function: Any) -> dict[Any, Any]:
    """`cache_clear` would also drop the older ones, and a random table among them would not come back the same."""
    held = [part for part in gc.get_referents(cached_function) if type(part) is dict]
    return [part for part in held if part is not vars(cached_function)][-1]


def _variables(owner: Any) -> Any:
    return owner if type(owner) is dict else vars(owner)


def _is_models_own(owner: Any) -> bool:
    """Whether it has attributes, and is no part of Python, PyTorch or blockwave."""
    if type(owner) is not ModuleType:
        definition = owner if issubclass(type(owner), type | FunctionType) else type(owner)
        if definition is not owner and not type(owner).__dictoffset__:
            return False
        owner = sys.modules.get(definition.__module__)
    if owner is None or owner.__name__ == "__main__":
        return True
    return bool((file := vars(owner).get("__file__")) and any_line([(file, 0)]))


def _parts(container: Any) -> Iterable[Any]:
    return container.values() if isinstance(container, dict) else container


def _holds_stand_in(value: Any, depth: int) -> bool:
    if isinstance(value, Tensor | torch.SymInt | torch.SymFloat | torch.SymBool):
        return not isinstance(value, Tensor) or LiveTrace.is_stand_in(value)
    if depth == 0 or isinstance(value, ModuleType | type):
        return False
    parts = _parts(value if isinstance(value, (*_CONTAINERS, tuple)) else getattr(value, "__dict__", ()))
    return any(_holds_stand_in(part, depth - 1) for part in parts)
