"""Rewrites SpaceToDepth nodes that TensorRT would misread."""

import onnx_ir as ir

from blockwave.graph.editing import ConstantPool, NodeReplacement, nodes_of


def replace_crd_space_to_depth(model: ir.Model) -> int:
    """Ensures that none is in CRD order, which TensorRT silently reads as DCR. Returns how many were."""
    constants = ConstantPool(model)
    nodes = [n for n in nodes_of(model) if n.op_type == "SpaceToDepth" and n.attributes.get_string("mode") == "CRD"]
    for node in nodes:
        replacement, x, side = (
            NodeReplacement(node, constants, {}),
            node.inputs[0],
            node.attributes.get_int("blocksize", 1),
        )
        assert x is not None
        items, channels, height, width = replacement.sizes_of(x, [1] * 4)
        blocks = replacement.reshape(x, [items * channels, height // side, side, width // side, side])
        moved = replacement.op("Transpose", blocks, perm=[0, 2, 4, 1, 3])
        replacement.finish(
            replacement.reshape(moved, [items, channels * side * side, height // side, width // side]), cast=False
        )
    return len(nodes)
