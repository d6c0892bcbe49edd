"""Rules for elementwise nodes, products and reductions."""

import functools
from collections.abc import Hashable, Sequence
from dataclasses import replace

import onnx_ir as ir

from blockwave.runtime.triton_server.rows._sizes import ONE, Size, broadcast, product
from blockwave.runtime.triton_server.rows._tensors import (
    ACROSS_ROWS,
    ANY_INPUT,
    NotProvedError,
    Position,
    Rows,
    Rule,
    Step,
    SymbolicTensor,
    rules_for,
)

_ELEMENTWISE = """
    Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Ceil Celu Clip Cos
    Cosh Div Elu Equal Erf Exp Floor Gelu Greater GreaterOrEqual HardSigmoid HardSwish IsInf IsNaN LeakyRelu Less
    LessOrEqual Log Max Mean Min Mish Mod Mul Neg Not Or PRelu Pow Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin
    Sinh Softplus Softsign Sqrt Sub Sum Swish Tan Tanh ThresholdedRelu Where Xor
"""
_REDUCTIONS = """
    ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare
"""

_Labels = Sequence[Hashable]


def _combine(step: Step, operands: Sequence[tuple[SymbolicTensor, _Labels]], result: _Labels) -> SymbolicTensor:
    """As in Einsum: axes with the same label meet, and a label that the result lacks is summed over."""

    def places(label: Hashable) -> list[tuple[SymbolicTensor, int]]:
        return [(tensor, axis) for tensor, labels in operands for axis, other in enumerate(labels) if other == label]

    rows = None
    for tensor, labels in operands:
        if tensor.rows:
            label = labels[tensor.rows.axis]
            if label not in result or (rows and result[rows.axis] != label):
                raise NotProvedError(ACROSS_ROWS)
            step.require_same_rows(*((other, axis) for other, axis in places(label) if other.shape[axis] != ONE))
            rows = Rows(result.index(label), tensor.rows.inner)

    def size_of(label: Hashable) -> Size:
        sizes = [tensor.shape[axis] for tensor, axis in places(label)]
        return next((size for size in sizes if size.depends_on_batch), None) or functools.reduce(broadcast, sizes)

    return SymbolicTensor(tuple(map(size_of, result)), rows)


def _from_the_right(count: int) -> list[Hashable]:
    return list(range(-count, 0))


def broadcast_together(step: Step, tensors: Sequence[SymbolicTensor]) -> SymbolicTensor:
    operands = [(tensor, _from_the_right(tensor.rank)) for tensor in tensors]
    return _combine(step, operands, _from_the_right(max(tensor.rank for tensor in tensors)))


def _elementwise(step: Step) -> SymbolicTensor:
    """Exporters combine indices only to learn their common shape, so a position is not yet a failure here."""
    position = Position.OTHER if any(tensor.position for tensor in step.given) else None
    return replace(broadcast_together(step, step.given), position=position)


def _cast(step: Step) -> SymbolicTensor:
    source = step.input()
    if source.position and step.attribute("to") in (ir.DataType.INT64, ir.DataType.INT32):
        return source
    return _elementwise(step)


def _matmul(step: Step, left: int = 0, right: int = 1) -> SymbolicTensor:
    first, second = step.input(left), step.input(right)
    row = ["row"] if first.rank > 1 else []
    column = ["column"] if second.rank > 1 else []
    operands = [
        (first, [*_from_the_right(first.rank - 2), *row, "inner"]),
        (second, [*_from_the_right(second.rank - 2), "inner", *column]),
    ]
    return _combine(step, operands, [*_from_the_right(max(first.rank, second.rank) - 2), *row, *column])


def _gemm(step: Step) -> SymbolicTensor:
    if (step.input(0).rank, step.input(1).rank) != (2, 2):
        raise NotProvedError("has operands that are not matrices")
    operands = [
        (step.input(0), "ki" if step.attribute("transA") else "ik"),
        (step.input(1), "jk" if step.attribute("transB") else "kj"),
    ]
    return broadcast_together(step, [_combine(step, operands, "ij"), *step.given[2:]])


def _einsum(step: Step) -> SymbolicTensor:
    terms, arrow, wanted = step.attribute("equation").replace(" ", "").partition("->")
    if not arrow:
        wanted = "..." + "".join(sorted(letter for letter in terms if letter.isalpha() and terms.count(letter) == 1))

    def labels(term: str, dotted_axes: int) -> list[Hashable]:
        before, dots, after = term.partition("...")
        return [*before, *_from_the_right(dotted_axes if dots else 0), *after]

    pairs = list(zip(step.given, terms.split(","), strict=True))
    dotted = [tensor.rank - len(term.replace("...", "")) for tensor, term in pairs]
    operands = [(tensor, labels(term, count)) for (tensor, term), count in zip(pairs, dotted, strict=True)]
    return _combine(step, operands, labels(wanted, max(dotted)))


def _reduced(step: Step, axes: Sequence[int]) -> SymbolicTensor:
    result = step.input().worked_along(axes)
    for axis in sorted(set(axes), reverse=True):
        result = result.replacing_axes(axis, axis + 1, [ONE] if step.attribute("keepdims", 1) else [])
    return result


def _reduce(step: Step) -> SymbolicTensor:
    by_default = range(0 if step.attribute("noop_with_empty_axes") else step.input().rank)
    return _reduced(step, step.axes(1) or by_default)


def _softmax(step: Step) -> SymbolicTensor:
    """Before opset 13 it takes in the later axes too."""
    source = step.input()
    return source.worked_along([step.axis(-1)] if step.opset >= 13 else range(step.axis(1), source.rank))


def _top_k(step: Step) -> list[SymbolicTensor]:
    (count,) = step.sizes(1) or [Size.of(step.attribute("k"))]
    return [step.input().resized({step.axis(-1): count})] * 2


def _quantize(step: Step) -> SymbolicTensor:
    per_axis = product(step.input(1).shape) != ONE
    blocked = range(step.input().rank) if step.attribute("block_size") else [step.axis(1)]
    return step.input().worked_along(blocked if per_axis else [])


def _integer_matmul(step: Step, right: int) -> SymbolicTensor:
    """A scale or a zero point for each row of the first matrix would tie it to a position."""
    if any(product(tensor.shape) != ONE for tensor in step.given[1:3] if tensor is not step.input(right)):
        raise NotProvedError("has a scale or a zero point for each row")
    return _matmul(step, 0, right)


ARITHMETIC_RULES = {
    **rules_for(_ELEMENTWISE, Rule(_elementwise, rows=ANY_INPUT, position=ANY_INPUT)),
    **rules_for(_REDUCTIONS, Rule(_reduce)),
    **rules_for("ArgMax ArgMin", Rule(lambda step: _reduced(step, [step.axis(0)]))),
    **rules_for("CumProd CumSum", Rule(lambda step: step.input().worked_along(step.axes(1)))),
    **rules_for("DequantizeLinear QuantizeLinear", Rule(_quantize)),
    **rules_for("Hardmax LogSoftmax Softmax", Rule(_softmax)),
    "Cast": Rule(_cast, position=(0,)),
    "CastLike": Rule(lambda step: step.input().resized({}), rows=(0, 1), batch_size=(1,), position=(1,)),
    "Einsum": Rule(_einsum, rows=ANY_INPUT),
    "Gemm": Rule(_gemm, rows=ANY_INPUT),
    "Identity": Rule(lambda step: step.input(), position=(0,)),
    "MatMul": Rule(_matmul, rows=(0, 1)),
    "MatMulInteger": Rule(functools.partial(_integer_matmul, right=1)),
    "QLinearMatMul": Rule(functools.partial(_integer_matmul, right=3)),
    "TopK": Rule(_top_k),
    "Trilu": Rule(lambda step: step.input().worked_along(range(step.input().rank - 2, step.input().rank))),
}
