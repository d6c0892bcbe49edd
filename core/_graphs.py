"""Walks over an ONNX model in onnx-ir's form. Each is a list, so the model may change meanwhile."""

import onnx_ir as ir

from blockwave._contract import DOMAIN, OP_TYPE


def nodes_of(model: ir.Model) -> list[ir.Node]:
    return list(model.graph.all_nodes())


def values_of(model: ir.Model) -> list[ir.Value]:
    given = [value for graph in model.graphs() for value in (*graph.inputs, *graph.initializers.values())]
    return list(dict.fromkeys([*given, *(value for node in nodes_of(model) for value in node.outputs)]))


def fft_conv_nodes(model: ir.Model) -> list[ir.Node]:
    return [node for node in nodes_of(model) if (node.domain, node.op_type) == (DOMAIN, OP_TYPE)]
