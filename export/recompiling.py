"""Runs the functions of one of the model's files with changes to their syntax tree, for the length of a block."""

import ast
import gc
import linecache
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any

Rewrite = Callable[[ast.Module], ast.Module]


@dataclass
class _File:
    rewrites: list[Rewrite] = field(default_factory=list)
    # For each code that has been swapped in, the one that it stands for.
    originals: dict[CodeType, CodeType] = field(default_factory=dict)


_files: dict[str, _File] = {}
# A syntax tree cannot hold a function, so a string stands for each until the code is compiled.
_referenced: dict[str, Callable[..., Any]] = {}


def reference(function: Callable[..., Any]) -> ast.expr:
    """An expression that a rewrite can call, with no name in the model's module."""
    stand_in = f"<{function.__module__}.{function.__qualname__}>"
    _referenced[stand_in] = function
    return ast.Attribute(ast.Constant(stand_in), "__call__", ast.Load())


@contextmanager
def recompiled(file: str, rewrite: Rewrite) -> Iterator[bool]:
    """Gives whether any function runs new code. A file's rewrites add up, and their blocks may end in any order."""
    state = _files.setdefault(file, _File())
    state.rewrites.append(rewrite)
    try:
        yield _swap(file, state)
    finally:
        state.rewrites.remove(rewrite)
        _swap(file, state)
        if not state.rewrites:
            del _files[file]


def _swap(file: str, state: _File) -> bool:
    codes, changed = replacements(file, state.rewrites) if state.rewrites else {}, False
    state.originals |= {new: old for old, new in codes.items()}
    for function in gc.get_objects() if state.originals else ():
        if type(function) is FunctionType and function.__code__.co_filename == file:
            original = state.originals.get(function.__code__, function.__code__)
            if (code := codes.get(original, original)) != function.__code__:
                function.__code__, changed = code, True
    return changed


def replacements(file: str, rewrites: Sequence[Rewrite]) -> dict[CodeType, CodeType]:
    """New code by the old. A function whose source is missing, or has changed since its import, matches no key."""
    source = "".join(linecache.getlines(file))
    try:
        with warnings.catch_warnings(action="ignore"):  # the import has given them already
            tree = ast.parse(source)
            # A notebook compiles each statement by itself, which gives slightly other code.
            wholes = [_compiled(part, file) for part in (tree, *(ast.Module([line], []) for line in tree.body))]
            unchanged = dict(_functions_in(wholes[0]))
            for rewrite in rewrites:
                tree = ast.fix_missing_locations(rewrite(tree))
            after = dict(_functions_in(_with_references(_compiled(tree, file))))
    except SyntaxError:  # the file has changed, or the result is nested too deeply
        return {}
    changed = {key: new for key, new in after.items() if new != unchanged.get(key, new)}
    pairs = [(old, changed[key]) for whole in wholes for key, old in _functions_in(whole) if key in changed]
    return {old: new for old, new in pairs if old.co_freevars == new.co_freevars}


def _compiled(tree: ast.Module, file: str) -> CodeType:
    return compile(tree, file, "exec", dont_inherit=True)


def _functions_in(code: CodeType) -> Iterator[tuple[Any, CodeType]]:
    """Each with a key that rewriting keeps. Lambdas on one line differ in where they end, or else in their depth."""
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            if inner.co_name == "<lambda>":
                end = max((line or 0, column or 0) for _, line, _, column in inner.co_positions())
                yield (inner.co_qualname, inner.co_varnames, end), inner
            elif not inner.co_name.startswith("<"):
                yield (inner.co_name, inner.co_firstlineno), inner
            yield from _functions_in(inner)


def _with_references(constant: Any) -> Any:
    if isinstance(constant, CodeType):
        return constant.replace(co_consts=tuple(map(_with_references, constant.co_consts)))
    return _referenced.get(constant, constant) if isinstance(constant, str) else constant
