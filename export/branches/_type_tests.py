"""`type(n) is int` and `flag is True` ask nothing of a symbolic number, so functions that hold them are rewritten."""

import ast
import dis
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any

import torch

from blockwave.export.branches._plain_numbers import type_of
from blockwave.export.capture import current_call_watch
from blockwave.export.recompiling import Rewrite, current_recompiler


@contextmanager
def rewriting_type_tests() -> Iterator[None]:
    """For one trace, which is out of date if a function has been rewritten by its end."""
    try:
        yield
    finally:
        watch, recompiler = current_call_watch(), current_recompiler()
        if watch and recompiler and watch.has_given_symbols:
            for file in {code.co_filename for code in watch.model_code if _has_type_test(code)}:
                recompiler.apply(file, _PLAIN_ANSWERS)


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
