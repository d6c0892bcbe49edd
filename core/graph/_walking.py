"""Walks over an ONNX model's nested graphs and functions."""

from collections.abc import Iterator

import onnx

# The start of the name of the node that fails on illegal input sizes.
SIZE_CHECK_NAME = "blockwave size check"
# And the scope of those that work out its verdict.
SIZE_CHECK_SCOPE = "size check"


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """A graph and all those nested in it."""
    yield graph
    yield from _nested_graphs(graph)


def _nested_graphs(body: onnx.GraphProto | onnx.FunctionProto) -> Iterator[onnx.GraphProto]:
    for node in body.node:
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.GRAPH:
                yield from graphs_in(attribute.g)


def nodes_in(function: onnx.FunctionProto) -> list[onnx.NodeProto]:
    """With those of the graphs nested in it."""
    return [*function.node, *(node for graph in _nested_graphs(function) for node in graph.node)]


def all_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """The nodes of the main graph, of the graphs nested in it, and of the model's functions."""
    bodies = [*graphs_in(model.graph), *model.functions]
    return [node for body in bodies for node in body.node]


def has_size_checks(model: onnx.ModelProto) -> bool:
    return any(node.name.startswith(SIZE_CHECK_NAME) for node in model.graph.node)
