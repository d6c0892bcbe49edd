"""Compiles a model's functions again from their rewritten source, for the length of one export.

File names and line numbers stay. A function is left alone unless its file still compiles to the very code that it runs.
"""

import ast
import copy
import gc
import linecache
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

# The first parameter of each lambda that a rewrite adds, and the start of each name.
ADDED = "_blockwave_"


@dataclass(frozen=True)
class Rewrite:
    """A syntax tree cannot hold an object, so `constants` gives the one that each of some strings stands for."""

    change: Callable[[ast.Module], ast.Module]
    constants: Mapping[str, Any]
    # Those of a lower order come first. A file has at most one of each.
    order: int


class Recompiler:
    def __init__(self) -> None:
        # How often the code has changed. A trace during which it did is out of date.
        self.changes = 0
        self._rewrites: dict[str, dict[int, Rewrite]] = {}
        self._originals: dict[str, dict[CodeType, CodeType]] = {}

    def apply(self, file: str, rewrite: Rewrite) -> bool:
        """Whether that changed any function."""
        rewrites = self._rewrites.setdefault(file, {})
        if rewrites.get(rewrite.order) is rewrite:
            return False
        rewrites[rewrite.order] = rewrite
        codes = _recompiled(file, [rewrites[order] for order in sorted(rewrites)])
        self._originals[file] = {new: old for old, new in codes.items()} | self._originals.get(file, {})
        changed = self._swap({file}, codes)
        self.changes += changed
        return changed

    def restore(self) -> None:
        if self._originals:
            self._swap(set(self._originals), {})

    def _swap(self, files: set[str], codes: Mapping[CodeType, CodeType]) -> bool:
        changed = False
        for function in gc.get_objects():
            if type(function) is FunctionType and (running := function.__code__).co_filename in files:
                original = self._originals[running.co_filename].get(running, running)
                if (code := codes.get(original, original)) != running:
                    # Two ways of compiling can give one new code, and it must go back to the one that it replaced.
                    self._originals[running.co_filename][code] = original
                    function.__code__, changed = code, True
        return changed


_current: ContextVar[Recompiler | None] = ContextVar("recompiler", default=None)


@contextmanager
def recompiling() -> Iterator[Recompiler]:
    """Every function has its own code again at the end."""
    token = _current.set(recompiler := Recompiler())
    try:
        yield recompiler
    finally:
        _current.reset(token)
        recompiler.restore()


def current_recompiler() -> Recompiler | None:
    return _current.get()


def _recompiled(file: str, rewrites: list[Rewrite]) -> dict[CodeType, CodeType]:
    constants = {text: value for rewrite in rewrites for text, value in rewrite.constants.items()}
    codes: dict[CodeType, CodeType] = {}

    def compiled(statements: list[ast.stmt]) -> dict[Any, CodeType]:
        code = compile(ast.Module(statements, []), file, "exec", dont_inherit=True)
        return dict(_functions_in(_completed(code, constants)))

    try:
        with warnings.catch_warnings(action="ignore"):  # the import has given them already
            before = ast.parse("".join(linecache.getlines(file)))
            after = copy.deepcopy(before)
            for rewrite in rewrites:
                after = ast.fix_missing_locations(rewrite.change(after))
            # A notebook compiles each statement by itself, which gives slightly other code.
            alone = (([old], [new]) for old, new in zip(before.body, after.body, strict=True))
            for old, new in ((before.body, after.body), *alone):
                rewritten = compiled(new)
                codes |= {code: rewritten.get(key, code) for key, code in compiled(old).items()}
    except SyntaxError:  # the file has changed, or the result is nested too deeply
        return {}
    return {old: new for old, new in codes.items() if old != new and old.co_freevars == new.co_freevars}


def _functions_in(code: CodeType) -> Iterator[tuple[Any, CodeType]]:
    """Each with a key that rewriting keeps. Lambdas on one line differ in where they end."""
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            if inner.co_name == "<lambda>" and ADDED not in inner.co_varnames:
                yield (inner.co_firstlineno, _end_of(inner), _depth_of(inner)), inner
            elif not inner.co_name.startswith("<"):
                yield (inner.co_firstlineno, inner.co_name), inner
            yield from _functions_in(inner)


def _end_of(code: CodeType) -> tuple[int, int]:
    return max((line or 0, column or 0) for _, line, _, column in code.co_positions())


def _depth_of(code: CodeType) -> int:
    """A lambda ends where one that it returns does."""
    return sum(1 for _ in _functions_in(code))


def _completed(constant: Any, constants: Mapping[str, Any]) -> Any:
    if isinstance(constant, CodeType):
        return constant.replace(co_consts=tuple(_completed(part, constants) for part in constant.co_consts))
    return constants.get(constant, constant) if isinstance(constant, str) else constant
