"""Reductions of too few axes or of truth values, and the losses."""

import onnx_ir as ir

from blockwave.plugins.tensorrt.rewrites._writer import Rewrite

OF_A_SCALAR = {
    **dict.fromkeys(["ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"], "Identity"),
    **dict.fromkeys(["ReduceL1", "ReduceL2"], "Abs"),
}


def reduction_of_scalar(graph: Rewrite) -> None:
    if graph.operand(0).shape == ir.Shape([]):
        graph.replace_with(graph.op(OF_A_SCALAR[graph.node.op_type], graph.operand(0)))


def reduction(graph: Rewrite) -> None:
    x, *axes = (value for value in graph.node.inputs if value is not None)
    if graph.dtype != ir.DataType.BOOL or not x.shape:
        reduction_of_scalar(graph)
        return
    options = {name: graph.attribute(name) for name in graph.node.attributes}
    extreme = graph.op(graph.node.op_type, graph.cast(x, ir.DataType.FLOAT), *axes, **options)
    graph.replace_with(graph.op("Greater", extreme, 0.0))


def along_a_vector(graph: Rewrite) -> None:
    """TensorRT-RTX wants two axes."""
    x = graph.operand(0)
    if len(x.shape or ()) == 1:
        options = {name: graph.attribute(name) for name in graph.node.attributes} | {"axis": 1}
        row = graph.op(graph.node.op_type, graph.op("Unsqueeze", x, [0]), **options)
        graph.replace_with(graph.op("Squeeze", row, [0]))


def classification_loss(graph: Rewrite) -> None:
    scores, labels, weights = (
        graph.operand(0),
        graph.cast(graph.operand(1), ir.DataType.INT64),
        graph.optional_operand(2),
    )
    scores = graph.cast(scores, ir.DataType.FLOAT)
    if graph.node.op_type == "SoftmaxCrossEntropyLoss":
        scores = graph.op("LogSoftmax", scores, axis=1)
    counted = graph.op("Not", graph.op("Equal", labels, graph.attribute("ignore_index", -(2**31))))
    labels = graph.op("Where", counted, labels, 0)
    picked = graph.op("Squeeze", graph.op("GatherElements", scores, graph.op("Unsqueeze", labels, [1]), axis=1), [1])
    weight = 1.0 if weights is None else graph.op("Gather", graph.cast(weights, ir.DataType.FLOAT), labels, axis=0)
    loss = graph.op("Where", counted, graph.op("Neg", graph.op("Mul", picked, weight)), 0.0)
    if graph.attribute("reduction", "mean") != "none":
        loss = graph.op("ReduceSum", loss, keepdims=0)
    if graph.attribute("reduction", "mean") == "mean":
        loss = graph.op("Div", loss, graph.op("ReduceSum", graph.op("Where", counted, weight, 0.0), keepdims=0))
    graph.finish(*[loss, scores][: len(graph.node.outputs)])
