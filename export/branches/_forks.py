"""What a rewritten function calls at a branch. It runs both arms, and merges what they leave."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from types import FrameType
from typing import Any, NoReturn

import sympy
import torch
from torch import Tensor

from blockwave.export.branches._choices import CannotMergeError
from blockwave.export.branches._effects import Effects
from blockwave.export.branches._questions import Refused, Trace, current_trace, refusing
from blockwave.export.branches._resizing import ResizingMode
from blockwave.export.branches._source import Site
from blockwave.export.branches._values import Merge, with_shape
from blockwave.torch_internals import size_formula
from blockwave.trees import refill

_MOST_TURNS = 64


def either_way(site: Site, expression: Callable[[], Any]) -> Any:
    """The value of an expression such as `max(sizes)`, or `h % 2 == 1 or w % 2 == 1`."""
    if (trace := current_trace()) is None:
        return expression()

    def merge(condition: Any, first: Any, second: Any) -> Any:
        return trace.merge_at(site, condition)(first, second)

    return trace.explore(site, expression, merge)


def conditional(site: Site, test: Callable[[], Any], body: Any, orelse: Any) -> Any:
    """`body if test else orelse`. The variables that the two use are their keyword arguments."""
    values = body.__kwdefaults__ or {}
    fork = Fork(site, list(values), [], test)
    for arm in fork.arms(values):
        with arm:
            arm.end_with((body if arm.side else orelse)(**arm.values))
    return fork.result


class _Returned(BaseException):
    pass


class Arm:
    """One side of an `if` whose condition has one answer."""

    def __init__(self, side: bool) -> None:
        self.side = side
        # What the function's variables are to be at the start, and then what they were at the end.
        self.values: dict[str, Any] = {}
        self.returned = False
        self.result: Any = None

    def end_with(self, result: Any) -> NoReturn:
        self.returned, self.result = True, result
        raise _Returned(self)

    def finish(self, variables: Mapping[str, Any]) -> None:
        self.values = dict(variables)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool:
        return isinstance(error, _Returned) and error.args[0] is self


class _OpenArm(Arm):
    """One that the file runs at every size, though its results count only where `condition` holds."""

    def __init__(self, trace: Trace, site: Site, side: bool, condition: Any, values: Mapping[str, Any]) -> None:
        super().__init__(side)
        self._trace, self._site, self.condition = trace, site, condition if side else sympy.Not(condition)
        self.values = dict(values)
        self.resizing: ResizingMode | None = ResizingMode(trace.choices, self.condition)
        self.does_more = False
        self.changes: dict[int, tuple[Any, Any]] = {}
        self._originals: dict[int, tuple[Any, Any]] = {}
        self._blocks = ExitStack()

    def stand_in(self) -> "_OpenArm":
        """Where it is not taken, the arm then works on small stand-ins, of sizes at which it would be."""
        self.resizing, choices = None, self._trace.choices
        if (sizes := choices.small_sizes_where(self.condition)) is None:
            raise CannotMergeError
        numbers, made = {symbol: sympy.Integer(size) for symbol, size in sizes.items()}, {}

        def fitted(value: Any) -> Any:
            if id(value) not in made:
                made[id(value)] = value, fit(value)
                self._originals[id(made[id(value)][1])] = made[id(value)]
            return made[id(value)][1]

        def fit(value: Any) -> Any:
            if isinstance(value, torch.SymInt) and size_formula(value).free_symbols & sizes.keys():
                return choices.stand_in(self.condition, value, numbers)
            if isinstance(value, Tensor):
                return fit_tensor(value)
            return type(value)(map(fitted, value)) if type(value) in (tuple, torch.Size) else value

        def fit_tensor(tensor: Tensor) -> Tensor:
            if (result := with_shape(tensor, fitted(tensor.shape))) is tensor:
                return tensor
            if tensor.dtype in (torch.int32, torch.int64):  # an index must lie within the other stand-ins
                result = result * choices.flag(self.condition)
            self._trace.sharing.may_be_one(self._site, result, tensor)
            return result

        self.values = {name: fitted(value) for name, value in self.values.items()}
        return self

    def original(self, value: Any) -> Any:
        """What a stand-in stands for."""
        if id(value) in self._originals and not isinstance(value, int):
            return self._originals[id(value)][0]
        return type(value)(map(self.original, value)) if type(value) in (tuple, torch.Size) else value

    def _refuse(self) -> NoReturn:
        raise Refused(self._site)

    def __enter__(self) -> None:
        self.effects = Effects(self.values.values(), self._refuse)
        # Stand-ins make the condition true by themselves. To assume it would simplify them away.
        self._blocks.enter_context(self._trace.in_arm(self.condition if self.resizing else sympy.true))
        self._blocks.enter_context(self.effects.watching(sys._getframe(1)))
        if self.resizing:
            self._blocks.enter_context(self.resizing)

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool:
        self._blocks.close()
        self.changes, clean = self.effects.undo()
        if not clean:
            self._refuse()
        if (self.resizing and self.resizing.has_stopped) or isinstance(error, Exception):
            self.does_more = True
            if not self.resizing:
                self._refuse()
        return self.does_more or super().__exit__(kind, error, traceback)


class _ArmMerge(Merge):
    def __init__(self, trace: Trace, site: Site, first: _OpenArm, second: _OpenArm) -> None:
        super().__init__(trace.choices, first.condition, trace.sharing, site)
        self._arms = first, second

    def __call__(self, first: Any, second: Any) -> Any:
        return super().__call__(self._arms[0].original(first), self._arms[1].original(second))

    def tensors(self, first: Tensor, second: Tensor) -> Tensor:
        (source, _), (other_source, steps) = (
            arm.resizing.origin(tensor) if arm.resizing else (tensor, [])
            for arm, tensor in zip(self._arms, (first, second), strict=True)
        )
        if source is other_source:
            merged = first
            for step in steps:
                merged = step(merged)
            self._sharing.may_be_one(self._site, merged, source)
            return merged
        return super().tensors(first, second)


class Fork:
    """An `if`. Its arms mention the variables `used`, and those of `kept` are assigned there and read afterwards."""

    def __init__(self, site: Site, used: Sequence[str], kept: Sequence[str], test: Callable[[], Any]) -> None:
        self._site, self._used, self._kept = site, used, kept
        self._trace = current_trace()
        self._condition = self._trace.condition(site, test) if self._trace else bool(test())
        self.values: dict[str, Any] = {}
        self.returned = False
        self.result: Any = None

    def arms(self, variables: Mapping[str, Any]) -> Iterator[Arm]:
        if self._trace is None or isinstance(self._condition, bool):
            yield (only := Arm(self._condition))
            self.returned, self.result = only.returned, only.result
            return
        before = {name: variables[name] for name in self._used if name in variables}
        finished = []
        with refusing(self._site):
            for side in (True, False):
                yield (arm := _OpenArm(self._trace, self._site, side, self._condition, before))
                if arm.does_more:
                    yield (arm := _OpenArm(self._trace, self._site, side, self._condition, before).stand_in())
                finished.append(arm)
            self._merge(self._trace, before, *finished)

    def _merge(self, trace: Trace, before: Mapping[str, Any], first: _OpenArm, second: _OpenArm) -> None:
        if first.returned != second.returned:
            raise CannotMergeError
        merge = _ArmMerge(trace, self._site, first, second)
        contents = [
            (container, merge.contents(*(arm.changes.get(key, (None, container))[1] for arm in (first, second))))
            for key, (container, _) in (first.changes | second.changes).items()
        ]
        for container, content in contents:
            refill(container, content)
        self.returned, self.result, self.values = first.returned, merge(first.result, second.result), dict(before)
        for name in () if self.returned else self._kept:
            # One that only one arm defines is an error to read on the other's path.
            if defined := [arm.values[name] for arm in (first, second) if name in arm.values]:
                self.values[name] = merge(defined[0], defined[-1])


class Loop:
    """A `while` that only computes sizes, such as the next power of two."""

    def __init__(self, site: Site, used: Sequence[str], kept: Sequence[str]) -> None:
        self._site, self._used, self._kept = site, used, kept
        self._trace = current_trace()
        # Each condition for going on, with the variables of a loop that ends there instead.
        self._exits: list[tuple[Any, dict[str, Any]]] = []
        self._blocks = ExitStack()
        self._effects: Effects | None = None
        self.values: dict[str, Any] = {}

    def goes_on(self, test: Callable[[], Any], variables: Mapping[str, Any]) -> bool:
        if self._trace is None:
            return bool(test())
        self.values = {name: variables[name] for name in self._kept if name in variables}
        if isinstance(condition := self._trace.condition(self._site, test), bool):
            return condition
        if len(self._trace.loops) > 1:  # each turn of the outer one would go through every turn of this one
            raise Refused(self._trace.loops[0])
        if len(self._exits) == _MOST_TURNS:
            self._refuse()
        if self._effects is None:
            self._watch([variables.get(name) for name in self._used], sys._getframe(1))
        self._exits.append((condition, self.values))
        self._blocks.enter_context(self._trace.in_arm(condition))
        return True

    def _watch(self, values: Sequence[Any], frame: FrameType) -> None:
        if any(isinstance(value, Tensor) for value in self.values.values()):
            self._refuse()
        self._effects = Effects(values, self._refuse)
        self._blocks.enter_context(self._effects.watching(frame))

    def _refuse(self) -> NoReturn:
        raise Refused(self._site)

    def __enter__(self) -> "Loop":
        if self._trace:
            self._trace.loops.append(self._site)
            self._blocks.callback(self._trace.loops.pop)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._blocks.close()
        if self._trace is None or self._effects is None:
            return
        if not self._effects.is_unchanged() or isinstance(error, Exception):
            self._refuse()
        with refusing(self._site):
            for name in () if error else list(self.values):
                cases = [(condition, values.get(name)) for condition, values in self._exits]
                self.values[name] = self._trace.choices.last_reached(cases, self.values[name])
