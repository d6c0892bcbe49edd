"""Replaces the temporary nodes that lowering left in the graph."""

import onnx_ir as ir

from blockwave.export.lowering import FFT_CONV_EACH, MODULE_OUTPUT
from blockwave.graph.editing import nodes_of
from blockwave.ops import DOMAIN, FFT_CONV


def remove_module_markers(model: ir.Model) -> list[tuple[str, int, str | None]]:
    """Returns the module, call and tensor of each marker. Simplifying keeps the name of any tensor that it keeps."""
    found = []
    for node in nodes_of(model):
        if (node.domain, node.op_type) == (DOMAIN, MODULE_OUTPUT):
            (source,), graph = node.inputs, node.graph
            assert source is not None
            assert graph is not None
            node.outputs[0].replace_all_uses_with(source, replace_graph_outputs=True)
            graph.remove(node, safe=True)
            found.append((node.attributes.get_string("module", ""), node.attributes.get_int("call", 0), source.name))
    return found


def expand_per_item_convolutions(model: ir.Model) -> None:
    """Ensures that each convolution with a kernel for each batch item is a Scan over FftConv."""
    for node in nodes_of(model):
        if (node.domain, node.op_type) == (DOMAIN, FFT_CONV_EACH):
            x, w, y = (
                ir.Value(name=f"{node.name}.{name}", type=whole.type, shape=ir.Shape(whole.shape[1:]))
                for name, whole in zip("XWY", [*node.inputs, *node.outputs], strict=True)
                if whole is not None and whole.shape is not None
            )
            step = ir.Node(node.domain, FFT_CONV.name, [x, w], node.attributes.values(), outputs=[y])
            body = ir.Graph([x, w], [y], nodes=[step], name=f"{node.name}.body")
            node.domain, node.op_type, node.version = "", "Scan", None
            node.attributes.clear()
            node.attributes.update(body=ir.AttrGraph("body", body), num_scan_inputs=ir.AttrInt64("num_scan_inputs", 2))
