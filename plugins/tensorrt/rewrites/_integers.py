"""Bitwise operators and matrix products of integers, as plain arithmetic."""

import numpy as np
import onnx_ir as ir

from blockwave.graph.editing import constant_of
from blockwave.plugins.tensorrt.rewrites._writer import Rewrite

_INTEGERS = (ir.DataType.INT32, ir.DataType.INT64)


def bitwise_not(graph: Rewrite) -> None:
    if graph.dtype in _INTEGERS:
        graph.replace_with(graph.op("Sub", graph.number(-1), graph.operand(0)))


def bitwise(graph: Rewrite) -> None:
    """Subtracting the shared bits first keeps every step in range."""
    if graph.dtype not in _INTEGERS:
        return
    first, second = graph.operand(0), graph.operand(1)
    result = shared = _shared_bits(graph, first, second)
    if graph.node.op_type == "BitwiseOr":
        result = graph.op("Add", graph.op("Sub", first, shared), second)
    if graph.node.op_type == "BitwiseXor":
        result = graph.op("Add", graph.op("Sub", first, shared), graph.op("Sub", second, shared))
    graph.replace_with(result)


def _shared_bits(graph: Rewrite, *operands: ir.Value) -> ir.Value:
    zero, two, sign_bit = graph.number(0), graph.number(2), graph.number(np.iinfo(graph.dtype.numpy()).min)
    constants = [constant for constant in map(constant_of, operands) if constant is not None]
    powers = [1 << bit for bit in range(graph.dtype.bitwidth - 1)]
    negative = [graph.op("Less", x, zero) for x in operands]
    rests = [
        graph.op("Sub", x, graph.op("Where", less, sign_bit, zero)) for x, less in zip(operands, negative, strict=True)
    ]
    result = graph.op("Where", graph.op("And", *negative), sign_bit, zero)
    for power in (graph.number(power) for power in powers if all((constant & power).any() for constant in constants)):
        bits = [graph.remainder(graph.op("Div", rest, power), two) for rest in rests]
        result = graph.op("Add", result, graph.op("Mul", graph.op("Mul", *bits), power))
    return result


def matrix_product(graph: Rewrite) -> None:
    left, right = graph.operand(0), graph.operand(1)
    if graph.dtype not in _INTEGERS or right.shape is None:
        return
    if len(right.shape) == 1:
        terms, axis = graph.op("Mul", left, right), -1
    else:
        rows = right if len(left.shape or ()) == 1 else graph.op("Unsqueeze", right, [-3])
        terms, axis = graph.op("Mul", graph.op("Unsqueeze", left, [-1]), rows), -2
    graph.replace_with(graph.op("ReduceSum", terms, [axis], keepdims=0))
