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


def describe_condition(expression: Expression, nested: bool = False) -> str:
    if not isinstance(expression, list):
        return str(expression)
    name, *operands = expression
    if name in _FUNCTIONS:
        return f"{name}({', '.join(map(describe_condition, operands))})"
    text = f" {name} ".join(describe_condition(operand, nested=True) for operand in operands)
    return f"({text})" if nested else text


def follow_equalities(conditions: list[Expression], sizes: Mapping[str, int]) -> dict[str, int]:
    """`sizes`, with each axis that a condition defines from others set accordingly."""
    followed = dict(sizes)
    for condition in conditions:
        if isinstance(condition, list) and condition[0] == "==" and isinstance(condition[1], str):
            followed[condition[1]] = evaluate(condition[2], followed)
    return followed
