"""Rewrites the functions of a model that branch on a size, so that `_forks.py` decides how each branch runs."""

import ast
import copy
from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum
from typing import Any

from blockwave.export.recompiling import ADDED, Rewrite

# A file and a line of it.
Site = tuple[str, int]

_STAND_IN = "<forks>"
_FORKS = repr(_STAND_IN)
_ASK = f"lambda {ADDED}=0: True if TEST else False"
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_SCOPES = (*_FUNCTIONS, ast.ClassDef, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# These would mean something else inside a lambda.
_TIED_TO_SCOPE = (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)
_CANNOT_RUN_TWICE = (
    ast.Yield, ast.YieldFrom, ast.Await, ast.Delete, ast.Try, ast.Match, ast.Import, ast.ImportFrom, ast.FunctionDef,
    ast.ClassDef,
)  # fmt: skip
_ASKING_BUILTINS = ("all", "any", "bool", "int", "max", "min", "sorted")


class Reach(IntEnum):
    """How much of a function runs once for each side of a branch. Each is tried if the one before fails."""

    ARMS = 0
    REST_OF_FUNCTION = 1
    NOTHING = 2


def branch_rewrite(file: str, lines: Mapping[int, Reach], forks: object) -> Rewrite:
    merged = {line: reach for line, reach in lines.items() if reach < Reach.NOTHING}
    return Rewrite(_Rewriter(file, merged).visit, {_STAND_IN: forks}, order=0)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, file: str, lines: Mapping[int, Reach]) -> None:
        self._file, self._lines = file, lines
        self._function: Any = None
        self._variables: set[str] = set()

    def visit(self, node: Any) -> Any:
        if hasattr(node, "lineno") and not self._asked(node.lineno, node.end_lineno):
            return node
        if isinstance(node, _FUNCTIONS):
            return self._visit_function(node)
        if self._function is None:
            return self.generic_visit(node)
        if isinstance(node, ast.Assert):
            return node
        if isinstance(node, ast.If | ast.While):
            return self._visit_statement(node)
        if isinstance(node, ast.IfExp) and _can_be_deferred(node):
            return self._conditional_expression(node)
        if _may_ask(node) and _can_be_deferred(node):
            site = self._site(node.lineno, node.end_lineno)
            return _filled(f"{_FORKS}.either_way({site}, lambda {ADDED}=0: VALUE)", node, VALUE=node)[0].value
        return self.generic_visit(node)

    def _asked(self, first: int, last: int) -> list[int]:
        return [line for line in self._lines if first <= line <= last]

    def _site(self, first: int, last: int) -> Site:
        return self._file, self._asked(first, last)[0]

    def _visit_function(self, node: Any) -> Any:
        outer = self._function, self._variables
        own = list(_in_scope(node.body if isinstance(node.body, list) else [node.body]))
        parameters = {part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)}
        self._variables = parameters | _names(own, ast.Store)
        self._function = None if any(map(_sees_through_merging, own)) else copy.deepcopy(node)
        if self._function and isinstance(node, ast.FunctionDef):
            node.body = self._with_rest_in_arms([*node.body, *_filled("return", node.body[-1])])
        self.generic_visit(node)
        self._function, self._variables = outer
        return node

    def _is_fork(self, node: Any) -> bool:
        """One that only checks, and raises, has nothing to merge."""
        arms = node.body + node.orelse
        return (
            bool(self._asked(node.lineno, node.test.end_lineno))
            and not any(arm and isinstance(arm[-1], ast.Raise) for arm in (node.body, node.orelse))
            and not any(isinstance(part, _CANNOT_RUN_TWICE) for part in _in_scope(arms))
            and not any(map(_leaves_a_loop, arms))
        )

    def _needs_the_rest(self, node: Any) -> bool:
        if not isinstance(node, ast.If):
            return False
        if self._is_fork(node):
            reaches = [self._lines[line] for line in self._asked(node.lineno, node.test.end_lineno or 0)]
            if Reach.REST_OF_FUNCTION in reaches or any(isinstance(part, ast.Return) for part in _in_scope([node])):
                return True
        return any(map(self._needs_the_rest, node.body + node.orelse))

    def _with_rest_in_arms(self, block: list[Any]) -> list[Any]:
        """`block` ends the function. So where one arm returns, both come to."""
        for index, node in enumerate(block):
            if isinstance(node, ast.Return | ast.Raise):
                return block[: index + 1]
            if self._needs_the_rest(node):
                rest = block[index + 1 :]
                node.body = self._with_rest_in_arms(node.body + copy.deepcopy(rest))
                node.orelse = self._with_rest_in_arms(node.orelse + copy.deepcopy(rest))
                node.end_lineno = self._function.end_lineno
                return block[: index + 1]
        return block

    def _visit_statement(self, node: Any) -> Any:
        is_fork, test = self._is_fork(node), node.test
        arms = [part for statement in node.body + node.orelse for part in ast.walk(statement)]
        used = sorted(_names(arms, ast.expr_context) & self._variables)
        kept = sorted(_names(arms, ast.Store) & self._variables & self._read_after(node))
        node.test = ast.Constant(True)
        self.generic_visit(node)
        node.test = test
        returns = any(isinstance(part, ast.Return) for part in arms)
        if not is_fork or (isinstance(node, ast.While) and (returns or node.orelse or not _can_be_deferred(test))):
            return node
        fork, arm = f"{ADDED}fork{node.lineno}", f"{ADDED}arm{node.lineno}"
        arguments = f"{self._site(node.lineno, test.end_lineno)}, {used}, {kept}"
        ask = _ASK if _can_be_deferred(test) else f"lambda {ADDED}=TEST: not not {ADDED}"

        def assignments(holder: str, indent: str = "") -> str:
            return "".join(f"{indent}if '{n}' in {holder}.values: {n} = {holder}.values['{n}']\n" for n in used)

        if isinstance(node, ast.While):
            template = f"with {_FORKS}.Loop({arguments}) as {fork}:\n while {fork}.goes_on({ask}, locals()): BODY\n"
            return _filled(template + assignments(fork), test, TEST=test, BODY=node.body)
        template = (
            f"{fork} = {_FORKS}.Fork({arguments}, {ask})\n"
            f"for {arm} in {fork}.arms(locals()):\n"
            f" with {arm}:\n{assignments(arm, '  ')}"
            f"  if {arm}.side: BODY\n"
            f"  else: ORELSE\n"
            f"  {arm}.finish(locals())\n"
            f"if {fork}.returned: return {fork}.result\n{assignments(fork)}"
        )
        body, orelse = ([_Returns(arm).visit(part) for part in block] for block in (node.body, node.orelse))
        return _filled(template, test, TEST=test, BODY=body, ORELSE=orelse or [ast.Pass()])

    def _read_after(self, node: Any) -> set[str]:
        """The names whose values may matter once the statement is over."""
        found: set[str] = set()
        for part in ast.walk(self._function):
            is_around = isinstance(part, ast.For | ast.While) and part.lineno <= node.lineno <= (part.end_lineno or 0)
            if is_around or (isinstance(part, _SCOPES) and part is not self._function):
                found |= _names(ast.walk(part), ast.expr_context)
            elif isinstance(part, ast.Name) and part.lineno > node.end_lineno:
                found.add(part.id)
        return found

    def _conditional_expression(self, node: Any) -> Any:
        used = sorted(_names([*ast.walk(node.body), *ast.walk(node.orelse)], ast.Load) & self._variables)
        parameters = ", ".join([f"{ADDED}=0", *(["*"] if used else []), *(f"{name}={name}" for name in used)])
        template = (
            f"{_FORKS}.conditional({self._site(node.lineno, node.end_lineno)}, {_ASK}, "
            f"lambda {parameters}: BODY, lambda {parameters}: ORELSE)"
        )
        parts = {"TEST": node.test, "BODY": self.visit(node.body), "ORELSE": self.visit(node.orelse)}
        return _filled(template, node, **parts)[0].value


class _Returns(ast.NodeTransformer):
    """An arm's result must wait for the other arm's."""

    def __init__(self, arm: str) -> None:
        self._arm = arm

    def visit_Return(self, node: ast.Return) -> Any:
        return _filled(f"return {self._arm}.end_with(VALUE)", node, VALUE=node.value or ast.Constant(None))[0]


def _filled(template: str, place: Any, **parts: Any) -> list[Any]:
    """The template's statements, on the line of `place`, with `parts` for its names in capitals."""

    class Filler(ast.NodeTransformer):
        def visit(self, node: Any) -> Any:
            name = node.value if isinstance(node, ast.Expr) else node
            if isinstance(name, ast.Name) and isinstance(parts.get(name.id), ast.AST if name is node else list):
                return parts[name.id]
            return self.generic_visit(ast.copy_location(node, place))

    statements: list[Any] = Filler().visit(ast.parse(template)).body
    return statements


def _in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        if not isinstance(node, _SCOPES):
            yield from _in_scope(ast.iter_child_nodes(node))


def _names(nodes: Iterable[ast.AST], context: type) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, context)}


def _called_name(node: ast.AST) -> str | None:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def _may_ask(node: ast.AST) -> bool:
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.Not)
    return isinstance(node, ast.BoolOp | ast.Compare) or _called_name(node) in _ASKING_BUILTINS


def _can_be_deferred(node: ast.AST) -> bool:
    return not any(isinstance(part, _TIED_TO_SCOPE) or _called_name(part) == "super" for part in ast.walk(node))


def _leaves_a_loop(node: ast.AST) -> bool:
    inner = node.orelse if isinstance(node, ast.For | ast.While) else ast.iter_child_nodes(node)
    return isinstance(node, ast.Break | ast.Continue) or any(map(_leaves_a_loop, inner))


def _sees_through_merging(node: ast.AST) -> bool:
    """A merged value is equal to the model's own, but it is another object."""
    if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is | ast.IsNot):
        other = node.comparators[0]
        is_flag = isinstance(getattr(other, "value", None), bool)
        return isinstance(node.left, ast.Name) and (is_flag or isinstance(other, ast.Name))
    return isinstance(node, ast.Global | ast.Nonlocal) or _called_name(node) in ("locals", "eval", "exec", "id")
