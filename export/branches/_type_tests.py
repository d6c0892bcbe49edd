"""`type(n) is int` and `flag is True` ask nothing of the number itself, so the functions that hold them are rewritten.

Any function that the model calls may be given a symbolic number. A profile hook finds those that run.
"""

import ast
import dis
import itertools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from types import CodeType, FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from blockwave.export.branches._effects import is_model_code
from blockwave.export.branches._plain_numbers import PLAIN_TYPES, type_of
from blockwave.export.recompiling import Rewrite, current_recompiler


@contextmanager
def rewriting_type_tests(has_dynamic_sizes: bool) -> Iterator[None]:
    """For one trace, which is out of date if a function has been rewritten by its end."""
    watch = _CallWatch()
    try:
        # A thread has one profile hook, and a profiler that is running keeps it.
        with nullcontext() if sys.getprofile() else watch.watching():
            yield
    finally:
        if (recompiler := current_recompiler()) and (has_dynamic_sizes or watch.has_seen_symbols):
            for file in watch.files:
                recompiler.apply(file, _PLAIN_ANSWERS)


class _CallWatch(TorchFunctionMode):
    """The hook is off inside PyTorch's calls, where a trace spends most of its time."""

    def __init__(self) -> None:
        super().__init__()
        self.files: set[str] = set()
        self.has_seen_symbols = False
        self._seen: dict[int, CodeType] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        with self, _profiled(self._note):
            yield

    def _note(self, frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and id(code := frame.f_code) not in self._seen:
            self._seen[id(code)] = code
            if is_model_code(frame) and _has_type_test(code):
                self.files.add(code.co_filename)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return func(*args, **(kwargs or {}))
        with _profiled(None):
            result = func(*args, **(kwargs or {}))
        self.has_seen_symbols |= type(result) in PLAIN_TYPES or func is torch.Tensor.tolist
        return result


@contextmanager
def _profiled(hook: Callable[[FrameType, str, Any], None] | None) -> Iterator[None]:
    before = sys.getprofile()
    sys.setprofile(hook)
    try:
        yield
    finally:
        sys.setprofile(before)


def _has_type_test(code: CodeType) -> bool:
    for first, second in itertools.pairwise(dis.get_instructions(code)):
        if first.opname == "LOAD_GLOBAL" and first.argval == "type" and second.argval != "self":
            return True
        if first.opname == "LOAD_CONST" and isinstance(first.argval, bool) and second.opname == "IS_OP":
            return True
    return False


def _decided(value: Any) -> Any:
    return bool(value) if type(value) is torch.SymBool else value


def _is_flag(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant | ast.MatchSingleton) and isinstance(node.value, bool)


def _call(stand_in: str, *arguments: ast.expr) -> ast.expr:
    call = ast.Call(ast.Attribute(ast.Constant(stand_in), "__call__", ast.Load()), list(arguments), [])
    return ast.fix_missing_locations(ast.copy_location(call, arguments[-1]))


class _Rewriter(ast.NodeTransformer):
    def visit_Call(self, call: ast.Call) -> ast.expr:
        self.generic_visit(call)
        has_one_operand = len(call.args) == 1 and not call.keywords and not isinstance(call.args[0], ast.Starred)
        is_test = has_one_operand and isinstance(call.func, ast.Name) and call.func.id == "type"
        return _call("<type_of>", call.func, *call.args) if is_test else call

    def visit_Compare(self, test: ast.Compare) -> ast.Compare:
        self.generic_visit(test)
        if isinstance(test.ops[0], ast.Is | ast.IsNot) and _is_flag(test.comparators[0]):
            test.left = _call("<decided>", test.left)
        return test

    def visit_Match(self, match: ast.Match) -> ast.Match:
        self.generic_visit(match)
        if any(_is_flag(case.pattern) for case in match.cases):
            match.subject = _call("<decided>", match.subject)
        return match


_PLAIN_ANSWERS = Rewrite(_Rewriter().visit, {"<type_of>": type_of, "<decided>": _decided}, order=2)
