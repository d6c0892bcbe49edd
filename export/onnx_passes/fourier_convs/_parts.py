"""Removes passes over a spectrum whose two parts come from an Stft node."""

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

from blockwave.export.onnx_passes.fourier_convs._matching import only_user
from blockwave.graph.editing import attributes_of, constant_of, copy_origin, is_standard, nodes_of_operators
from blockwave.ops import STFT, Form


def fuse_parts(model: ir.Model) -> None:
    """Ensures that parts are not joined only to be cut apart, and that the sum of their squares is the node's own."""
    for fuse in (_bypass_concat, _fuse_power):
        for node in nodes_of_operators(model, [STFT.name]):
            if attributes_of(node)["output_form"] == Form.SPLIT:
                fuse(node)
        common.RemoveUnusedNodesPass()(model)


def _unsigned(part: ir.Value) -> ir.Value:
    """The part, or its negative if that is all that is used."""
    user = only_user(part)
    return user.outputs[0] if user is not None and is_standard(user, "Neg") else part


def _bypass_concat(stft: ir.Node) -> None:
    given, parts = attributes_of(stft), list(map(_unsigned, stft.outputs))
    concat = only_user(parts[0])
    if concat is None or not is_standard(concat, "Concat") or list(concat.inputs) != parts or given["frames_first"]:
        return
    joined, bins = concat.outputs[0], given["bins"]
    if joined.shape is None or concat.attributes.get_int("axis", 0) % len(joined.shape) != len(joined.shape) - 2:
        return
    for user in joined.consumers():
        for result, kept in _pieces(user, len(joined.shape), 2 * bins):
            if kept in (range(bins), range(bins, 2 * bins)) and not result.is_graph_output():
                result.replace_all_uses_with(parts[kept[0] // bins])


def _pieces(node: ir.Node, rank: int, size: int) -> list[tuple[ir.Value, range]]:
    """The results of a Slice or a Split along the last axis but one, with the indices that each has."""
    if is_standard(node, "Split") and node.attributes.get_int("axis", 0) % rank == rank - 2 and len(node.outputs) == 2:
        sizes = constant_of(node.inputs[1]) if len(node.inputs) > 1 else np.array([size // 2])
        return [] if sizes is None else list(zip(node.outputs, [range(sizes[0]), range(sizes[0], size)], strict=True))
    limits = [constant_of(value) for value in node.inputs[1:]]
    numbers = [int(limit.item()) for limit in limits if limit is not None and limit.size == 1]
    if not is_standard(node, "Slice") or len(numbers) != len(limits) or len(numbers) < 3:
        return []
    start, end, axis, step = (*numbers, 1)[:4]
    return [(node.outputs[0], range(size)[start:end])] if axis % rank == rank - 2 and step == 1 else []


def _square_of(part: ir.Value) -> ir.Value | None:
    user = only_user(part)
    if user is None or user.inputs[0] is not part:
        return None
    exponent = constant_of(user.inputs[1]) if is_standard(user, "Pow") else None
    is_power = exponent is not None and exponent.shape in ((), (1,)) and exponent.item() == 2
    return user.outputs[0] if is_power or (is_standard(user, "Mul") and user.inputs[1] is part) else None


def _fuse_power(stft: ir.Node) -> None:
    squares = [square for part in stft.outputs if (square := _square_of(_unsigned(part))) is not None]
    total = only_user(squares[0]) if len(squares) == 2 else None
    if total is None or not is_standard(total, "Add") or only_user(squares[1]) is not total:
        return
    if total.graph is None or total.graph is not stft.graph:
        return
    attributes = {**stft.attributes, "output_form": ir.AttrInt64("output_form", int(Form.POWER))}
    power = ir.Node(stft.domain, stft.op_type, stft.inputs, attributes.values(), name=f"{stft.name}_power")
    copy_origin(stft, power)
    ir.convenience.replace_nodes_and_values(total.graph, total, [total], [power], total.outputs, power.outputs)
