"""Holds narrow integers as int32. TensorRT has no int16, and uses 8 bits only at the ends or to quantize."""

import re

import numpy as np
import onnx_ir as ir

from blockwave.graph.editing import ConstantPool, graphs_of, is_standard, nodes_of
from blockwave.plugins.tensorrt.rewrites._writer import Rewrite

_NARROW = (ir.DataType.INT8, ir.DataType.UINT8, ir.DataType.INT16, ir.DataType.UINT16)
_WIDE = ir.DataType.INT32
# Their result is in range if their operands are.
_KEEP_RANGE = re.compile(
    r"Bitwise(And|Or|Xor)|Clip|Concat|Expand|Flatten|Gather.*|Identity|(Reduce)?(Max|Min)|Mod|Pad|Reshape|Slice|Split"
    r"|Squeeze|Tile|Transpose|Unsqueeze|Where"
)


def widen_narrow_integers(model: ir.Model) -> bool:
    """Returns whether anything changed. A result that overflows wraps round, as it did."""
    nodes = nodes_of(model)
    narrow = {v: v.dtype for n in nodes for v in (*n.inputs, *n.outputs) if v is not None and v.dtype in _NARROW}
    touching = [node for node in nodes if any(value in narrow for value in (*node.inputs, *node.outputs))]
    if all(map(_is_cast_at_an_end, touching)) or any(_needs_its_type(node) for node in touching):
        return False
    constants = ConstantPool(model)
    outputs = {value: value.name for value in model.graph.outputs if value in narrow}
    for value in narrow:
        if value.is_graph_input() and value.graph is model.graph:
            _widen_input(model.graph, value, constants)
        else:
            value.type = ir.TensorType(_WIDE)
            if value.const_value is not None:
                value.const_value = ir.tensor(value.const_value.numpy().astype(np.int32), name=value.name)
    for node in touching:
        if node.outputs[0] in narrow and not _KEEP_RANGE.fullmatch(node.op_type):
            _compute_wrapped(Rewrite(node, constants), narrow[node.outputs[0]])
    types = {name: narrow[value] for value, name in outputs.items()}
    for index, value in enumerate(model.graph.outputs):
        if value.name in types and value.dtype == _WIDE:
            narrowed = _cast_through_float(model.graph, value, types[value.name], constants)
            narrowed.name, value.name = value.name, narrowed.name
            model.graph.outputs[index] = narrowed
    model.graph.sort()
    return True


def _is_cast_at_an_end(node: ir.Node) -> bool:
    """Which TensorRT has, from and to floats."""
    if not is_standard(node, "Cast") or (source := node.inputs[0]) is None:
        return False
    result = node.outputs[0]
    ends = [(source.is_graph_input(), result.dtype), (result.is_graph_output() and not result.uses(), source.dtype)]
    return any(is_end and other in (ir.DataType.FLOAT, ir.DataType.FLOAT16) for is_end, other in ends)


def _needs_its_type(node: ir.Node) -> bool:
    """Or may, for all that is known."""
    if any(value is not None and value.name and value.dtype is None for value in (*node.inputs, *node.outputs)):
        return True
    return bool(node.domain or graphs_of(node) or re.search("Quantize|QLinear|Integer|BitCast|BitShift", node.op_type))


def _widen_input(graph: ir.Graph, value: ir.Value, constants: ConstantPool) -> None:
    uses = list(value.uses())
    wide = _cast_through_float(graph, value, _WIDE, constants)
    for node, index in uses:
        node.replace_input_with(index, wide)


def _cast_through_float(graph: ir.Graph, value: ir.Value, dtype: ir.DataType, constants: ConstantPool) -> ir.Value:
    scope = str(value.name)
    for step in (ir.DataType.FLOAT, dtype):
        result = ir.val(constants.fresh_name(), step, value.shape)
        cast = ir.node("Cast", [value], {"to": int(step)}, outputs=[result])
        constants.node_namer.name(cast, scope)
        graph.append(cast)
        value = result
    return value


def _compute_wrapped(graph: Rewrite, dtype: ir.DataType) -> None:
    node = graph.node
    if node.op_type in ("Cast", "CastLike"):
        exact = graph.cast(graph.operand(0), ir.DataType.INT64)
    elif node.op_type in ("Constant", "ConstantOfShape"):
        wide = ir.tensor(graph.attribute("value").numpy().astype(np.int32))
        node.attributes["value"] = ir.AttrTensor("value", wide)
        return
    elif len(node.outputs) == 1:
        copy = ir.node(node.op_type, node.inputs, dict(node.attributes), outputs=[graph.new_value()])
        copy.outputs[0].type, copy.outputs[0].shape = ir.TensorType(_WIDE), node.outputs[0].shape
        graph.nodes.append(copy)
        exact = graph.cast(copy.outputs[0], ir.DataType.INT64)
    else:  # such as TopK, which only selects
        return
    least, count = int(np.iinfo(dtype.numpy()).min), 1 << dtype.bitwidth
    above_least = graph.remainder(graph.op("Add", graph.remainder(exact, count), count - least), count)
    graph.replace_with(graph.cast(graph.op("Add", above_least, least), _WIDE))
