"""TensorRT has no sequences. The exporter makes one for a split of a dynamic axis."""

from typing import Any

from blockwave.graph.editing import constant_of, is_standard
from blockwave.plugins.tensorrt.rewrites._writer import Rewrite


def part_of_split(graph: Rewrite) -> None:
    split, position = graph.operand(0).producer(), constant_of(graph.operand(1))
    if split is None or not is_standard(split, "SplitToSequence") or position is None or position.item() < 0:
        return
    x, lengths = (*split.inputs, None)[:2]
    index, axis = int(position.item()), split.attributes.get_int("axis", 0)
    if lengths is None:
        graph.replace_with(
            graph.op("Gather", x, [index] if split.attributes.get_int("keepdims", 1) else index, axis=axis)
        )
    elif lengths.shape is not None:
        if len(lengths.shape):
            bounds: list[Any] = [[0]]
            for part in range(index + 1):
                bounds.append(graph.op("Add", bounds[-1], graph.op("Gather", lengths, [part], axis=0)))
        else:
            bounds = [graph.op("Mul", lengths, [index]), graph.op("Mul", lengths, [index + 1])]
        graph.replace_with(graph.op("Slice", x, *bounds[-2:], [axis]))
