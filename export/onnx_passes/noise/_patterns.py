"""Groups of nodes whose gain is bounded as a whole, though that of the root or the division in them is not."""

import math
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from blockwave.graph.editing import constant_of, is_standard

_GUESSED_SIZE = 1024


def producer(value: ir.Value | None, *op_types: str) -> ir.Node | None:
    """The node that makes `value`, if it is a standard one of these kinds."""
    node = None if value is None else value.producer()
    return node if is_standard(node, *op_types) else None


def stored(value: ir.Value | None) -> np.ndarray | None:
    """A constant's content, through the nodes that exporters leave between a weight and its use."""
    if node := producer(value, "Identity", "Cast", "CastLike", "Transpose"):
        array = stored(node.inputs[0])
        if array is not None and node.op_type == "Transpose":
            return array.transpose(node.attributes.get_ints("perm"))
        return array
    array = constant_of(value)
    return None if array is None or array.dtype.kind in "OSU" or not array.size else array.astype(np.float64)


def scalar(value: ir.Value | None) -> float | None:
    """The number that a constant holds throughout."""
    array = stored(value)
    return float(array.flat[0]) if array is not None and array.min() == array.max() else None


def reduced_axes(node: ir.Node) -> list[int] | None:
    """None if a reduction takes every axis, or only a run knows which."""
    given = stored(node.inputs[1]) if len(node.inputs) > 1 else node.attributes.get_ints("axes")
    return None if given is None else [int(axis) for axis in np.ravel(given)]


def terms_summed(node: ir.Node, axes: list[int] | None) -> int:
    """How many elements of the first input go into one result. A dynamic axis counts as a long one."""
    shape = node.inputs[0].shape if node.inputs[0] else None
    if shape is None:
        return int(_GUESSED_SIZE ** len(axes or (0, 1)))
    sizes = [shape[axis] for axis in axes or range(len(shape))]
    return math.prod(size if isinstance(size, int) else _GUESSED_SIZE for size in sizes)


def _same(first: ir.Value | None, second: ir.Value | None, depth: int = 3) -> bool:
    """Whether they are one value, or the same few nodes written twice, such as `x - x.mean()`."""
    if first is second:
        return True
    a, b = (producer(value, "Sub", "ReduceMean") for value in (first, second))
    if a is None or b is None or not depth:
        one, other = stored(first), stored(second)
        return one is not None and other is not None and np.array_equal(one, other)
    alike = (a.op_type, len(a.inputs), str(dict(a.attributes))) == (b.op_type, len(b.inputs), str(dict(b.attributes)))
    return alike and all(_same(x, y, depth - 1) for x, y in zip(a.inputs, b.inputs, strict=True))


@dataclass(frozen=True)
class Squares:
    """`epsilon` plus a sum or a mean of the squares of `values`. A sum has `terms` of them, over `axes`."""

    values: tuple[ir.Value, ...]
    epsilon: float = 0
    terms: int = 1
    axes: tuple[int, ...] = ()


def _squares(value: ir.Value | None) -> Squares | None:
    if (node := producer(value, "Pow", "Mul")) and (base := node.inputs[0]):
        if scalar(node.inputs[1]) == 2 if node.op_type == "Pow" else node.inputs[1] is base:
            magnitude = producer(base, "Abs")
            return Squares(((magnitude.inputs[0] if magnitude else None) or base,))
    elif (node := producer(value, "ReduceMean", "ReduceSum")) and (inner := _squares(node.inputs[0])):
        axes = reduced_axes(node)
        terms = terms_summed(node, axes) if node.op_type == "ReduceSum" else 1
        return replace(inner, terms=inner.terms * terms, axes=(*inner.axes, *(axes or ())))
    elif node := producer(value, "Add"):
        first, second = map(_squares, node.inputs)
        if first and second:
            return Squares(first.values + second.values, first.epsilon + second.epsilon, max(first.terms, second.terms))
        number = scalar(node.inputs[1 if first else 0])
        if (inner := first or second) and number is not None and number >= 0:
            return replace(inner, epsilon=inner.epsilon + number)
    return None


def euclidean_norm(value: ir.Value | None, power: float = 0.5) -> Squares | None:
    """The squares whose root `value` is. With a power of -0.5, one over that root."""
    if (node := producer(value, "Pow")) and scalar(node.inputs[1]) == power:
        return _squares(node.inputs[0])
    if power < 0:
        node = producer(value, "Reciprocal")
        return euclidean_norm(node.inputs[0]) if node else None
    if (node := producer(value, "ReduceL2")) and (source := node.inputs[0]):
        axes = reduced_axes(node)
        return Squares((source,), 0, terms_summed(node, axes), tuple(axes or ()))
    node = producer(value, "Sqrt")
    return _squares(node.inputs[0]) if node else None


def written_out_normalization(node: ir.Node) -> tuple[ir.Value, float] | None:
    """The x and epsilon of `x / sqrt(mean(x ** 2) + epsilon)`, which is also layer normalization if x is centred."""
    orders = [node.inputs] if node.op_type == "Div" else [node.inputs, node.inputs[::-1]]
    for source, scale in orders:
        squares = euclidean_norm(scale, 0.5 if node.op_type == "Div" else -0.5)
        if source and squares and squares.axes and len(squares.values) == 1 and _same(source, squares.values[0]):
            return source, squares.epsilon
    return None


def response_normalized(node: ir.Node) -> ir.Value | None:
    """The x of ConvNeXt V2's `x * (norm(x) / (mean(norm(x)) + epsilon))`, which may have been scaled first.

    The ratio is at most the number of channels, and averages 1. So where x is only noise, so is the product.
    """
    for source, ratio in (node.inputs, node.inputs[::-1]):
        division = producer(ratio, "Div")
        squares = division and euclidean_norm(division.inputs[0])
        shifted = division and producer(division.inputs[1], "Add")
        if not (division and squares and shifted):
            continue
        mean = producer(shifted.inputs[0], "ReduceMean")
        if not mean or mean.inputs[0] is not division.inputs[0] or (scalar(shifted.inputs[1]) or 0) <= 0:
            continue
        scaling = producer(source, "Mul")
        is_scaled = scaling and any(stored(value) is not None for value in scaling.inputs)
        if squares.values == (source,) or (scaling and is_scaled and set(squares.values) <= set(scaling.inputs)):
            return source
    return None
