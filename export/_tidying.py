"""Removes data movement that the ONNX optimizer leaves, most of it around stacked real and imaginary parts."""

import numpy as np
import onnx_ir as ir

from blockwave._graphs import nodes_of
from blockwave.plugins.portable._graph import Constants
from blockwave.plugins.portable._rewrite import Rewrite, constant_of

_RESHAPES = ("Reshape", "Squeeze", "Unsqueeze", "Identity")


def tidy(model: ir.Model) -> None:
    constants = Constants(model)
    for node in nodes_of(model):
        if node.domain == "" and node.op_type in ("Transpose", "Gather"):
            (_stack_in_place if node.op_type == "Transpose" else _select_in_place)(Rewrite(node, constants, {}), node)
    _skip_idle_reshapes(model)


def _made_by(value: ir.Value | None, op_type: str) -> ir.Node | None:
    producer = value.producer() if value is not None else None
    return producer if producer is not None and (producer.domain, producer.op_type) == ("", op_type) else None


def _only_moves(permutation: list[int], axis: int) -> bool:
    others = [other for other in permutation if other != axis]
    return others == sorted(others)


def _stack_in_place(rewrite: Rewrite, transpose: ir.Node) -> None:
    """A stack whose new axis is then moved can be made where that axis ends up."""
    permutation = list(transpose.attributes.get_ints("perm", ()))
    if not permutation or (concat := _made_by(transpose.inputs[0], "Concat")) is None:
        return
    axis = concat.attributes.get_int("axis", 0) % len(permutation)
    parts: list[ir.Value] = []
    for value in concat.inputs:
        unsqueeze = _made_by(value, "Unsqueeze")
        axes = constant_of(unsqueeze.inputs[1]) if unsqueeze else None
        if unsqueeze is None or axes is None or [a % len(permutation) for a in axes.flat] != [axis]:
            return
        parts += filter(None, unsqueeze.inputs[:1])
    if _only_moves(permutation, axis):
        place = permutation.index(axis)
        stacked = [rewrite.op("Unsqueeze", part, np.array([place])) for part in parts]
        rewrite.finish(rewrite.op("Concat", *stacked, axis=place), cast=False)


def _select_in_place(rewrite: Rewrite, gather: ir.Node) -> None:
    """One index of an axis that was just moved can be taken where that axis was."""
    transpose, index = _made_by(gather.inputs[0], "Transpose"), constant_of(gather.inputs[1])
    if transpose is None or transpose.inputs[0] is None or index is None or index.ndim:
        return
    permutation = list(transpose.attributes.get_ints("perm", ()))
    if permutation and _only_moves(permutation, axis := permutation[gather.attributes.get_int("axis", 0)]):
        rewrite.finish(rewrite.op("Gather", transpose.inputs[0], index, axis=axis), cast=False)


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
