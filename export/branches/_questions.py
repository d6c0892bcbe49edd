"""Answers the questions that a model's own code asks about sizes during one trace."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import sympy
import torch

from blockwave.export.branches._choices import Choices
from blockwave.export.branches._effects import Effects, is_model_code
from blockwave.export.branches._sharing import Sharing
from blockwave.export.branches._source import Site
from blockwave.export.branches._values import Merge
from blockwave.torch_internals import (
    answering_questions,
    condition_formula,
    keeping_module_stack,
    statically_known_true,
)

_MOST_PATHS = 32
_trace: ContextVar["Trace | None"] = ContextVar("trace", default=None)


class Refused(BaseException):
    """A branch cannot be merged. The trace notes that at once, since a bare `except` in the model could hide it."""

    def __init__(self, site: Site) -> None:
        if trace := _trace.get():
            trace.refused.append(site)


@contextmanager
def refusing(site: Site) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise Refused(site) from error


def current_trace() -> "Trace | None":
    return _trace.get()


@dataclass
class _Path:
    """One run of an expression. Its first questions get the answers `planned`, and the others get True."""

    site: Site
    planned: list[bool]
    asked: list[Any] = field(default_factory=list)
    has_lasting_effects: bool = False

    def refuse(self) -> None:
        self.has_lasting_effects = True
        if self.asked:
            raise Refused(self.site)


class Trace:
    def __init__(self, choices: Choices) -> None:
        self.choices = choices
        # Where the model asked something whose answer differs between the sizes asked for, and got the example's.
        self.guarded: dict[Site, None] = {}
        self.refused: list[Site] = []
        self.sharing = Sharing()
        # The running loops that ask about sizes, from the outermost.
        self.loops: list[Site] = []
        self._path: _Path | None = None

    @contextmanager
    def answering(self) -> Iterator[None]:
        def answer(question: torch.SymBool, frame: FrameType) -> bool | None:
            return self._answer(question, frame) if _trace.get() is self and is_model_code(frame) else None

        token = _trace.set(self)
        try:
            with answering_questions(answer):
                yield
        finally:
            _trace.reset(token)

    @contextmanager
    def in_arm(self, condition: Any) -> Iterator[None]:
        outer, self._path = self._path, None
        try:
            with self.choices.assuming(condition), keeping_module_stack():
                yield
        finally:
            self._path = outer

    def merge_at(self, site: Site, condition: Any) -> Merge:
        return Merge(self.choices, condition, self.sharing, site)

    def condition(self, site: Site, test: Callable[[], Any]) -> Any:
        """A formula for where `test` gives True, or a bool if that is the same at every size."""

        def merge(condition: Any, first: Any, second: Any) -> Any:
            if first is True or second is True:
                return sympy.Or(condition, second) if first is True else sympy.Or(sympy.Not(condition), first)
            return sympy.Or(sympy.And(condition, first), sympy.And(sympy.Not(condition), second))

        formula = self.explore(site, test, merge)
        if isinstance(formula, bool) or not formula.free_symbols:
            return bool(formula)
        answer = self.choices.answer(formula)
        return formula if answer is None else answer

    def explore(self, site: Site, expression: Callable[[], Any], merge: Callable[[Any, Any, Any], Any]) -> Any:
        """Runs it once for each way to answer its questions, and merges the values."""
        runs = 0

        def after(planned: list[bool]) -> Any:
            nonlocal runs
            if (runs := runs + 1) > _MOST_PATHS:
                raise Refused(site)
            path = _Path(site, planned)
            value = self._run(path, expression)
            for index in reversed(range(len(planned), len(path.asked))):
                other = after([*planned, *[True] * (index - len(planned)), False])
                with refusing(site):
                    value = merge(path.asked[index], value, other)
            return value

        return after([])

    def _run(self, path: _Path, expression: Callable[[], Any]) -> Any:
        effects, outer, self._path = Effects((), path.refuse), self._path, path
        try:
            with effects.watching(), self.choices.assuming(sympy.true):
                return expression()
        except Exception as error:
            if path.asked:
                raise Refused(path.site) from error
            raise
        finally:
            self._path = outer
            if path.asked and not effects.is_unchanged():
                raise Refused(path.site)

    def _answer(self, question: torch.SymBool, frame: FrameType) -> bool | None:
        """None for the example's answer, with its guard."""
        formula, path = condition_formula(question), self._path
        if not self.choices.knows(formula) or statically_known_true(question):
            return None
        if statically_known_true(torch.sym_not(question)) or self.choices.is_constant(formula):
            return None
        if self.choices.path and (answer := self.choices.answer(formula)) is not None:
            return answer
        if path is None:
            self.guarded[frame.f_code.co_filename, frame.f_lineno] = None
            return None
        if path.has_lasting_effects:
            raise Refused(path.site)
        answer = path.planned[len(path.asked)] if len(path.asked) < len(path.planned) else True
        path.asked.append(formula)
        self.choices.path.append(formula if answer else sympy.Not(formula))
        return answer
