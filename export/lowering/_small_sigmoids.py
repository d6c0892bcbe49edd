"""ONNX Runtime's Sigmoid is right to about 1e-7, so a result near 0 has no correct digit.

That shows only where a logarithm, a root or a division follows. There the sigmoid is written with Exp.
"""

import torch
from torch import Tensor, fx

from blockwave.export.capture import operation_of

aten = torch.ops.aten
_MAGNIFY = (aten.log, aten.log2, aten.log10, aten.logit, aten.reciprocal, aten.rsqrt, aten.sqrt, aten.xlogy)
_MIX = (aten.addmm, aten.conv1d, aten.conv2d, aten.conv3d, aten.convolution, aten.linear)


def sigmoids_whose_digits_matter(graph: fx.Graph) -> set[fx.Node]:
    found: set[fx.Node] = set()
    for node in reversed(graph.nodes):
        operation = operation_of(node)
        is_root = operation is aten.pow and not (isinstance(node.args[1], int | float) and node.args[1] >= 1)
        if operation in _MAGNIFY or is_root or (node in found and not _hides_small_values(node)):
            found.update(node.all_input_nodes)
        elif operation is aten.div and isinstance(node.args[1], fx.Node):
            found.add(node.args[1])
    return {node for node in found if node.target is aten.sigmoid.default}


def _hides_small_values(node: fx.Node) -> bool:
    """A layer or a residual connection, after which no result is small just because a sigmoid is."""
    operation, sources = operation_of(node), node.all_input_nodes
    is_sum = operation in (aten.add, aten.sub) and len(sources) == 2
    return operation in _MIX or (is_sum and all(source.target is not aten.sigmoid.default for source in sources))


def accurate_sigmoid(x: Tensor) -> Tensor:
    result = torch.reciprocal(1 + torch.exp(-x.float()))
    return result.to(x.dtype) if x.is_floating_point() else result
