"""Determinants of small matrices, and Einsum's capital letters."""

import functools
import string

import onnx_ir as ir

from blockwave.plugins.tensorrt.rewrites._writer import Rewrite

# The number of minors doubles with each row.
_LARGEST_DETERMINANT = 6


def determinant(graph: Rewrite) -> None:
    """By cofactors, row after row."""
    size = graph.shape_of(graph.operand(0))[-1]
    if not isinstance(size, int) or not 1 <= size <= _LARGEST_DETERMINANT:
        return
    matrices = graph.cast(graph.operand(0), ir.DataType.FLOAT)

    @functools.cache
    def minor(columns: tuple[int, ...]) -> ir.Value:
        row = graph.op("Gather", matrices, size - len(columns), axis=-2)
        entries = [graph.op("Gather", row, column, axis=-1) for column in columns]
        if len(columns) == 1:
            return entries[0]
        terms = [graph.op("Mul", entry, minor(columns[:i] + columns[i + 1 :])) for i, entry in enumerate(entries)]
        return functools.reduce(lambda rest, term: graph.op("Sub", term, rest), reversed(terms))

    graph.finish(minor(tuple(range(size))))


def einsum(graph: Rewrite) -> None:
    """The letters keep their order, which is that of the result's axes where the equation does not give it."""
    equation: str = graph.attribute("equation")
    letters = sorted(set(filter(str.isalpha, equation)))
    if any(map(str.isupper, letters)) and len(letters) <= len(string.ascii_lowercase):
        renamed = equation.translate(str.maketrans("".join(letters), string.ascii_lowercase[: len(letters)]))
        graph.replace_with(graph.op("Einsum", *graph.node.inputs, equation=renamed))
