"""`type(n) is int` and `flag is True` ask nothing of a symbolic number, so files that hold them are rewritten.

The new code asks for the number's `__class__`, which `passing_as_plain_numbers` answers as eager mode would.
"""

import ast
import dis
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType

from blockwave.export.capture import current_call_watch
from blockwave.export.recompiling import ADDED, Rewrite, current_recompiler

# These use no name that the model could have redefined, and no object of ours, which torch.cond could not compile.
_TYPE_OF = (
    f"lambda {ADDED}, x: x.__class__ if {ADDED} is ().__class__.__class__"
    f" and {ADDED}(x).__name__ in ('SymInt', 'SymFloat', 'SymBool') else {ADDED}(x)"
)
_DECIDED = f"lambda {ADDED}: (True if {ADDED} else False) if {ADDED}.__class__ is True.__class__ else {ADDED}"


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
    """`type(self)` is common, and no test of a number."""
    steps = list(dis.get_instructions(code))
    for first, second, third in zip(steps, steps[1:], steps[2:], strict=False):
        is_of_self = second.argval == "self" and "CALL" in third.opname
        if first.opname == "LOAD_GLOBAL" and first.argval == "type" and not is_of_self:
            return True
        if first.opname == "LOAD_CONST" and isinstance(first.argval, bool) and second.opname == "IS_OP":
            return True
    return False


def _is_flag(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant | ast.MatchSingleton) and isinstance(node.value, bool)


def _call(source: str, *arguments: ast.expr) -> ast.expr:
    function = ast.parse(source, mode="eval").body
    for node in ast.walk(function):
        ast.copy_location(node, arguments[-1])
    return ast.copy_location(ast.Call(function, list(arguments), []), arguments[-1])


class _Rewriter(ast.NodeTransformer):
    def visit_Call(self, call: ast.Call) -> ast.expr:
        self.generic_visit(call)
        has_one_operand = len(call.args) == 1 and not call.keywords and not isinstance(call.args[0], ast.Starred)
        is_test = has_one_operand and isinstance(call.func, ast.Name) and call.func.id == "type"
        return _call(_TYPE_OF, call.func, *call.args) if is_test else call

    def visit_Compare(self, test: ast.Compare) -> ast.Compare:
        self.generic_visit(test)
        if isinstance(test.ops[0], ast.Is | ast.IsNot) and _is_flag(test.comparators[0]):
            test.left = _call(_DECIDED, test.left)
        return test

    def visit_Match(self, match: ast.Match) -> ast.Match:
        self.generic_visit(match)
        if any(_is_flag(case.pattern) for case in match.cases):
            match.subject = _call(_DECIDED, match.subject)
        return match


_PLAIN_ANSWERS = Rewrite(_Rewriter().visit, {}, order=2)
