"""The sizes of a signature as symbols, and whether its conditions care how large the batch is."""

import functools
import math
from collections.abc import Mapping

from blockwave.runtime.triton_server.rows._size_arithmetic import SIZE_FUNCTIONS
from blockwave.runtime.triton_server.rows._sizes import BATCH, ONE, ZERO, Size, Symbol, floor_divide, result_of, unknown
from blockwave.signature import Axis, Expression, Signature

_NODE_TYPES = {"+": "Add", "*": "Mul", "%": "Mod", "and": "And", "or": "Or", "min": "Min", "max": "Max"}


def symbolic_sizes(signature: Signature, batch_axis: str) -> dict[str, Size]:
    return {name: _size_of_axis(name, axis) for name, axis in signature.axes.items()} | {batch_axis: BATCH}


def _size_of_axis(name: str, axis: Axis) -> Size:
    steps = Symbol(f"axis {name}", axis.minimum // axis.divisor, whole=True, depends_on_batch=False)
    return Size.of(steps) * axis.divisor + axis.minimum % axis.divisor


def conditions_ignore_batch(signature: Signature, batch_axis: str) -> bool:
    """Whether requests are legal together just if they are legal alone. Often the batch is a factor of both sides."""
    sizes = symbolic_sizes(signature, batch_axis)
    return not any(_evaluate(condition, sizes).depends_on_batch for condition in signature.conditions)


def _evaluate(expression: Expression, sizes: Mapping[str, Size]) -> Size:
    if isinstance(expression, str):
        return sizes[expression]
    if not isinstance(expression, list):
        return Size.of(expression) if isinstance(expression, int) else unknown(-math.inf, whole=False)
    name, operands = expression[0], [_evaluate(operand, sizes) for operand in expression[1:]]
    if name in _NODE_TYPES:
        return functools.reduce(SIZE_FUNCTIONS[_NODE_TYPES[name]], operands)
    if name in ("==", "!=", "<", "<=", ">", ">="):
        return _compare(name, operands[0] - operands[1])
    if name == "//" and operands[0].whole and operands[1].whole:
        if (exact := operands[0].divided_by(operands[1])) is not None:
            return exact
        if (divisor := operands[1].constant or 0) > 0:
            return floor_divide(operands[0], divisor)
    return result_of(name, *operands, whole=False)


def _compare(name: str, difference: Size) -> Size:
    """1 if it holds, and 0 if not. The batch is positive, so as a factor it leaves the sign alone."""
    while difference != ZERO and (share := difference.divided_by(BATCH)) is not None:
        difference = share
    below, same, above = (SIZE_FUNCTIONS[kind](difference, ZERO) for kind in ("Less", "Equal", "Greater"))
    return {"==": same, "!=": ONE - same, "<": below, ">=": ONE - below, ">": above, "<=": ONE - above}[name]
