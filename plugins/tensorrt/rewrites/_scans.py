"""TensorRT-RTX has no loops. An export has one where each item of a dynamic batch has its own kernel."""

import math
import re

from blockwave.graph.editing import Operand, attributes_of
from blockwave.ops import DOMAIN, FFT_CONV
from blockwave.plugins.tensorrt.rewrites._writer import Rewrite


def convolution_of_each_item(graph: Rewrite) -> None:
    """`group` cannot change between runs, so the items are padded to the most that the profile allows."""
    body, x = graph.attribute("body"), graph.operand(0)
    if [(node.domain, node.op_type) for node in body] != [(DOMAIN, FFT_CONV.name)] or len(graph.node.attributes) != 2:
        return
    if graph.attribute("num_scan_inputs") != 2 or list(body[0].inputs) != list(body.inputs):
        return
    w, stated = graph.operand(1), (x.shape or [0])[0]
    # Only a product of sizes is sure to be largest where they are.
    if w.shape is None or isinstance(stated, int) or not re.fullmatch(r"[\w*]+", str(stated.value)):
        return
    if math.isinf(largest := graph.largest_of(stated)):
        return
    (count, items, channels, *sizes), (_, filters, *taps) = graph.shape_of(x), graph.shape_of(w)
    most, given = int(largest), attributes_of(body[0])

    def padded(index: int, rank: int) -> Operand:
        return graph.op("Pad", graph.operand(index), graph.vector([*[0] * rank, most - count, *[0] * (rank - 1)]))

    swap = [1, 0, *range(2, 3 + len(sizes))]
    signals = graph.reshape(graph.op("Transpose", padded(0, len(swap)), perm=swap), [items, channels * most, *sizes])
    kernels = graph.reshape(padded(1, len(w.shape)), [filters * most, *taps])
    (y,) = graph.operator(FFT_CONV, signals, kernels, pads=list(given["pads"]), group=given["group"] * most)
    kept = graph.op("Slice", y, [0], graph.vector([count * filters]), [1])
    shape = graph.op("Concat", graph.vector([items, count, filters]), graph.op("Shape", y, start=2), axis=0)
    graph.replace_with(graph.op("Transpose", graph.op("Reshape", kept, shape, allowzero=1), perm=swap))
