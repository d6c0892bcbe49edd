"""Conditions on the sizes of dynamic axes, in a form that JSON holds and no `eval` runs.

An expression is a number, the name of an axis, or a list: an operator, then its operands.
"""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

Expression: TypeAlias = int | float | str | list[Any]

_INFIX: dict[str, Callable[..., Any]] = {
    "+": lambda *terms: sum(terms),
    "*": lambda *factors: math.prod(factors),
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": math.pow,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "and": lambda *parts: all(parts),
    "or": lambda *parts: any(parts),
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "not": operator.not_,
    "abs": abs,
    "min": min,
    "max": max,
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "round": round,
    "sqrt": math.sqrt,
    "log2": math.log2,
}
_PRECEDENCE = [("or",), ("and",), ("==", "!=", "<", "<=", ">", ">="), ("+",), ("*", "/", "//", "%"), ("**",)]


def evaluate(expression: Expression, sizes: Mapping[str, int]) -> Any:
    if not isinstance(expression, list):
        return sizes[expression] if isinstance(expression, str) else expression
    name, *operands = expression
    return (_INFIX.get(name) or _FUNCTIONS[name])(*(evaluate(operand, sizes) for operand in operands))


def holds(condition: Expression, sizes: Mapping[str, int]) -> bool:
    try:
        return bool(evaluate(condition, sizes))
    except (ArithmeticError, ValueError):
        return False


def axes_in(expression: Expression) -> set[str]:
    if isinstance(expression, list):
        return set().union(*map(axes_in, expression[1:]))
    return {expression} if isinstance(expression, str) else set()


def describe_condition(expression: Expression) -> str:
    """As Python would write it, such as `n % 4 == 0`."""
    if not isinstance(expression, list):
        return str(expression)
    name, *operands = expression
    if name in _FUNCTIONS:
        return f"{name}({', '.join(map(describe_condition, operands))})"
    if name == "+":  # sympy puts the constant first
        operands.sort(key=lambda operand: isinstance(operand, int | float))
    texts = [f"({describe_condition(o)})" if _needs_brackets(o, name) else describe_condition(o) for o in operands]
    return f" {name} ".join(texts).replace(" + -", " - ")


def _needs_brackets(operand: Expression, inside: str) -> bool:
    if not isinstance(operand, list) or operand[0] in _FUNCTIONS:
        return False
    return _binding(operand[0]) <= _binding(inside)


def _binding(name: str) -> int:
    return next(level for level, names in enumerate(_PRECEDENCE) if name in names)


def follow_equalities(conditions: list[Expression], sizes: Mapping[str, int]) -> dict[str, int]:
    """`sizes`, with each axis that a condition defines from others set accordingly."""
    followed = dict(sizes)
    for condition in conditions:
        if isinstance(condition, list) and condition[0] == "==" and isinstance(condition[1], str):
            followed[condition[1]] = evaluate(condition[2], followed)
    return followed
