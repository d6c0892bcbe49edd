"""Finds where a model computes in float64, which TensorRT does in float32."""

import math

import onnx

from blockwave.graph import graphs_in, node_origins

_DOUBLE = onnx.TensorProto.DOUBLE
# They make a tensor of sizes.
_FACTORIES = ("ConstantOfShape", "Expand", "Range", "Tile")


def first_float64_step(model: onnx.ModelProto) -> str | None:
    """Where it is, for a message. Arithmetic on sizes is no such step."""
    graphs = list(graphs_in(model.graph))
    doubles = {v.name for g in graphs for v in (*g.input, *g.value_info) if v.type.tensor_type.elem_type == _DOUBLE}
    weights = {t.name for g in graphs for t in g.initializer if t.data_type == _DOUBLE and math.prod(t.dims) > 1}
    data = {value.name for value in model.graph.input} | weights
    for node in (node for graph in graphs for node in graph.node):
        has_graph = any(attribute.HasField("g") for attribute in node.attribute)
        reads_data = node.op_type not in ("Shape", "Size") and data.intersection(node.input)
        if reads_data or has_graph or node.op_type in _FACTORIES:
            data.update(filter(None, node.output))
            is_cast = node.op_type == "Cast" and any(a.name == "to" and a.i == _DOUBLE for a in node.attribute)
            if is_cast or doubles.intersection(node.output):
                origin = node_origins(model).get(node.name)
                return origin.describe() if origin else f"node '{node.name}'"
    return None
