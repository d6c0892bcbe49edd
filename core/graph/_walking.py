"""Walks over an ONNX model's nested graphs and functions."""

from collections.abc import Iterator

import onnx

# The start of the name of the node that fails on illegal input sizes.
SIZE_CHECK_NAME = "blockwave size check"


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """A graph and all those nested in it."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.GRAPH:
                yield from graphs_in(attribute.g)


def all_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """The nodes of the main graph, of the graphs nested in it, and of the model's functions."""
    bodies = [*graphs_in(model.graph), *model.functions]
    return [node for body in bodies for node in body.node]


def has_size_checks(model: onnx.ModelProto) -> bool:
    return any(node.name.startswith(SIZE_CHECK_NAME) for node in model.graph.node)
