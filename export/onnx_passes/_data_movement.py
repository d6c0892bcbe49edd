"""Removes data movement that the ONNX optimizer leaves, most of it around stacked real and imaginary parts."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import onnx_ir as ir

from blockwave.graph.editing import ConstantPool, NodeReplacement, constant_of, is_standard, nodes_of

_RESHAPES = ("Reshape", "Squeeze", "Unsqueeze", "Identity")


def remove_data_movement(model: ir.Model) -> None:
    """Requires that constants are folded. Ensures the same values, and leaves unused nodes behind."""
    constants = ConstantPool(model)
    for node in nodes_of(model):
        if pattern := _MovedStack.match(node) or _MovedSelection.match(node):
            pattern.rewrite(NodeReplacement(node, constants, {}))
    _skip_idle_reshapes(model)


@dataclass(frozen=True)
class _MovedStack:
    """A stack whose new axis is then moved. It can be made where that axis ends up."""

    parts: list[ir.Value]
    final_axis: int

    @classmethod
    def match(cls, transpose: ir.Node) -> Self | None:
        permutation = _permutation_of(transpose)
        if not permutation or (concat := _producer(transpose.inputs[0], "Concat")) is None:
            return None
        axis = concat.attributes.get_int("axis", 0) % len(permutation)
        parts = [_before_new_axis(value, axis, len(permutation)) for value in concat.inputs]
        if None in parts or not _only_moves(permutation, axis):
            return None
        return cls([part for part in parts if part is not None], permutation.index(axis))

    def rewrite(self, replacement: NodeReplacement) -> None:
        stacked = [replacement.op("Unsqueeze", part, np.array([self.final_axis])) for part in self.parts]
        replacement.finish(replacement.op("Concat", *stacked, axis=self.final_axis), cast=False)


@dataclass(frozen=True)
class _MovedSelection:
    """One index of an axis that was just moved. It can be taken where that axis was."""

    source: ir.Value
    index: np.ndarray
    first_axis: int

    @classmethod
    def match(cls, gather: ir.Node) -> Self | None:
        if not is_standard(gather, "Gather") or (transpose := _producer(gather.inputs[0], "Transpose")) is None:
            return None
        source, index, permutation = transpose.inputs[0], constant_of(gather.inputs[1]), _permutation_of(transpose)
        if source is None or index is None or index.ndim or not permutation:
            return None
        axis = permutation[gather.attributes.get_int("axis", 0)]
        return cls(source, index, axis) if _only_moves(permutation, axis) else None

    def rewrite(self, replacement: NodeReplacement) -> None:
        replacement.finish(replacement.op("Gather", self.source, self.index, axis=self.first_axis), cast=False)


def _producer(value: ir.Value | None, op_type: str) -> ir.Node | None:
    producer = value.producer() if value is not None else None
    return producer if is_standard(producer, op_type) else None


def _permutation_of(node: ir.Node) -> list[int]:
    return list(node.attributes.get_ints("perm", ())) if is_standard(node, "Transpose") else []


def _before_new_axis(value: ir.Value | None, axis: int, rank: int) -> ir.Value | None:
    """What `value` was made from, if that was by adding only this axis."""
    unsqueeze = _producer(value, "Unsqueeze")
    if unsqueeze is None or (axes := constant_of(unsqueeze.inputs[1])) is None:
        return None
    return unsqueeze.inputs[0] if [added % rank for added in axes.flat] == [axis] else None


def _only_moves(permutation: list[int], axis: int) -> bool:
    others = [other for other in permutation if other != axis]
    return others == sorted(others)


def _skip_idle_reshapes(model: ir.Model) -> None:
    """A run of reshapes that ends at the shape it began with costs a copy where it makes an output."""
    for node in nodes_of(model):
        source = result = node.outputs[0]
        shape = result.shape
        if shape is None or shape.has_unknown_dim():
            continue
        while (producer := source.producer()) and producer.op_type in _RESHAPES and producer.inputs[0]:
            source = producer.inputs[0]
            if source.shape == shape and source.graph is result.graph:
                result.replace_all_uses_with(source, replace_graph_outputs=True)
                result = source
