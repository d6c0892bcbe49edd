"""Nodes that slide a window. Each goes one axis at a time, and gathers the elements that make each result."""

import math
from typing import Any

import numpy as np
import onnx_ir as ir

from blockwave.graph.editing import Operand, Size, constant_of, product
from blockwave.plugins.tensorrt.rewrites._writer import Rewrite

# How many elements each filter reaches on either side, before it is stretched.
_RADII = {"linear": 1, "cubic": 2}


def _geometry(graph: Rewrite, rank: int) -> list[tuple[int, int, int, int]]:
    """Each spatial axis's stride, dilation, and padding before and after."""
    strides, dilations = graph.attribute("strides", [1] * rank), graph.attribute("dilations", [1] * rank)
    pads = graph.attribute("pads", [0] * 2 * rank)
    return list(zip(strides, dilations, pads[:rank], pads[rank:], strict=True))


def _column(graph: Rewrite, count: Size) -> ir.Value:
    return graph.op("Unsqueeze", graph.positions(count), [1])


def col2im(graph: Rewrite) -> None:
    x, kernel = graph.operand(0), constant_of(graph.operand(2))
    if kernel is None:
        return
    taps, geometry = kernel.tolist(), _geometry(graph, len(kernel))
    image = graph.sizes_in(graph.operand(1), len(taps))
    spans = [(count - 1) * dilation + 1 for count, (_, dilation, _, _) in zip(taps, geometry, strict=True)]
    frames = [
        (size + before + after - span) // stride + 1
        for size, span, (stride, _, before, after) in zip(image, spans, geometry, strict=True)
    ]
    items, rows, _ = graph.shape_of(x)
    channels, rank = rows // math.prod(taps), len(taps)
    # Each axis's taps and frames become one axis.
    order = [0, *(axis for first in range(1, rank + 1) for axis in (first, first + rank))]
    y: Operand = graph.op("Transpose", graph.reshape(x, [items * channels, *taps, *frames]), perm=order)
    y = graph.reshape(y, [items * channels, *(frames[axis] * taps[axis] for axis in range(rank))])
    for axis, (stride, dilation, before, _) in enumerate(geometry):
        place = graph.op("Add", _column(graph, image[axis]), before)
        frame = graph.op("Sub", graph.op("Div", place, stride), list(range(-(-spans[axis] // stride))))
        offset = graph.op("Sub", place, graph.op("Mul", frame, stride))
        tap = graph.op("Div", offset, dilation)
        is_tap = graph.op(
            "And", graph.op("Equal", graph.op("Mul", tap, dilation), offset), graph.op("Less", tap, taps[axis])
        )
        source = graph.op("Add", graph.op("Mul", tap, graph.scalar(frames[axis])), frame)
        # What no frame gives is read from an added zero.
        covers = graph.op("And", is_tap, graph.is_within(frame, frames[axis]))
        source = graph.op("Where", covers, source, graph.scalar(frames[axis] * taps[axis]))
        padded = graph.op("Pad", y, [int(index == rank + axis + 2) for index in range(2 * rank + 2)])
        y = graph.op("ReduceSum", graph.op("Gather", padded, source, axis=axis + 1), [axis + 2], keepdims=0)
    graph.replace_with(graph.reshape(y, [items, channels, *image]))


def max_pool(graph: Rewrite) -> None:
    """For one with indices or dilations. The last axis goes first, so that a tie goes to the first element."""
    node, x, taps = graph.node, graph.operand(0), graph.attribute("kernel_shape")
    geometry = _geometry(graph, len(taps))
    if len(node.outputs) == 1 and all(dilation == 1 for _, dilation, _, _ in geometry):
        return
    if graph.attribute("auto_pad", "NOTSET") != "NOTSET" or graph.attribute("storage_order"):
        return
    shape = graph.shape_of(x)
    total = product(shape)
    values, indices = x, graph.reshape(graph.positions(total), shape)
    for axis in reversed(range(2, len(shape))):
        places = _pooled_places(graph, shape[axis], taps[axis - 2], *geometry[axis - 2])
        windows, sources = (graph.op("Gather", tensor, places, axis=axis) for tensor in (values, indices))
        largest = graph.op("ReduceMax", windows, [axis + 1], keepdims=1)
        candidates = graph.op("Where", graph.op("Less", windows, largest), graph.scalar(total), sources)
        values, indices = (
            graph.op("Squeeze", largest, [axis + 1]),
            graph.op("ReduceMin", candidates, [axis + 1], keepdims=0),
        )
    graph.replace_with(*[values, indices][: len(node.outputs)])


def _pooled_places(
    graph: Rewrite, size: Size, taps: int, stride: int, dilation: int, before: int, after: int
) -> Operand:
    """By window and tap. A tap in the padding repeats the nearest one that is not."""
    room = size + (before + after - (taps - 1) * dilation - 1)
    count = room // stride + 1
    if graph.attribute("ceil_mode"):
        count = graph.smaller((room + (stride - 1)) // stride + 1, (size + (before - 1)) // stride + 1)
    starts = graph.op("Sub", graph.op("Mul", _column(graph, count), stride), before)
    first = graph.op("Div", graph.op("Sub", dilation - 1, graph.op("Min", starts, 0)), dilation)
    last = graph.op("Div", graph.op("Sub", graph.scalar(size - 1), starts), dilation)
    tap = graph.op("Min", graph.op("Max", list(range(taps)), first), last)
    return graph.op("Add", starts, graph.op("Mul", tap, dilation))


def antialiased_resize(graph: Rewrite) -> None:
    """As PyTorch's, which is all that an export writes."""
    x, scales, sizes = graph.operand(0), graph.optional_operand(2), graph.optional_operand(3)
    factors, shape = constant_of(scales), graph.shape_of(x)
    usual = {"coordinate_transformation_mode": "half_pixel", "keep_aspect_ratio_policy": "stretch", "axes": None}
    if (
        not (graph.attribute("antialias") and graph.attribute("exclude_outside"))
        or graph.attribute("mode") not in _RADII
    ):
        return
    if any(graph.attribute(name, value) != value for name, value in usual.items()) or (
        sizes is None and factors is None
    ):
        return
    if sizes is None:
        sizes = graph.op("Shape", graph.op("Resize", x, graph.value_of(np.zeros(0, np.float32)), scales))
    stated = graph.node.outputs[0].shape or [None] * len(shape)
    y = graph.cast(x, ir.DataType.FLOAT)
    for axis, count in reversed(list(enumerate(graph.sizes_in(sizes, len(shape))))):
        factor = None if factors is None or not factors.size else float(factors[axis])
        if factor == 1 or (factor is None and _is_same_size(stated[axis], (x.shape or ())[axis])):
            continue
        places, weights = _filter_taps(graph, shape[axis], count, factor)
        if later := len(shape) - axis - 1:
            weights = graph.op("Unsqueeze", weights, list(range(2, 2 + later)))
        y = graph.op(
            "ReduceSum", graph.op("Mul", graph.op("Gather", y, places, axis=axis), weights), [axis + 1], keepdims=0
        )
    graph.finish(y)


def _is_same_size(first: Any, second: Any) -> bool:
    return bool(first == second and getattr(first, "value", first) is not None)


def _filter_taps(graph: Rewrite, size: Size, count: Size, factor: float | None) -> tuple[ir.Value, ir.Value]:
    """The places and their weights, by result and tap."""
    radius = _RADII[graph.attribute("mode")]
    if factor is None:
        step: Any = graph.op("Div", *(graph.to_float(graph.scalar(number)) for number in (size, count)))
        taps = graph.quotient(graph.larger(size, count) * (2 * radius), count) + 2
    else:
        step, taps = 1 / factor, int(2 * radius * max(1 / factor, 1)) + 2
    width = graph.op("Max", step, 1.0)
    centres = graph.op("Mul", graph.op("Add", graph.to_float(_column(graph, count)), 0.5), step)
    first = graph.op("Floor", graph.op("Add", graph.op("Sub", centres, graph.op("Mul", width, float(radius))), 0.5))
    places = graph.op("Add", graph.cast(first, ir.DataType.INT64), graph.positions(taps))
    distances = graph.op("Div", graph.op("Add", graph.op("Sub", graph.to_float(places), centres), 0.5), width)
    weights = graph.op("Where", graph.is_within(places, size), _filter(graph, graph.op("Abs", distances)), 0.0)
    inside = graph.op("Min", graph.op("Max", places, 0), graph.scalar(size - 1))
    return inside, graph.op("Div", weights, graph.op("ReduceSum", weights, [1], keepdims=1))


def _filter(graph: Rewrite, distance: ir.Value) -> ir.Value:
    def polynomial(*coefficients: float) -> Any:
        result: Any = float(coefficients[0])
        for coefficient in coefficients[1:]:
            result = graph.op("Add", graph.op("Mul", result, distance), float(coefficient))
        return result

    if graph.attribute("mode") == "linear":
        return graph.op("Max", polynomial(-1, 1), 0.0)
    a = graph.attribute("cubic_coeff_a", -0.75)
    outer = graph.op("Where", graph.op("Less", distance, 2.0), polynomial(a, -5 * a, 8 * a, -4 * a), 0.0)
    return graph.op("Where", graph.op("Less", distance, 1.0), polynomial(a + 2, -a - 3, 0, 1), outer)


def dilated_conv_transpose(graph: Rewrite) -> None:
    """TensorRT-RTX takes strides or dilations, but not both. So the kernel gets its gaps as zeros."""
    dilations = graph.attribute("dilations", [1])
    if max(dilations) == 1 or max(graph.attribute("strides", [1])) == 1:
        return
    if (weight := constant_of(graph.operand(1))) is None:
        return
    spans = [(taps - 1) * dilation + 1 for taps, dilation in zip(weight.shape[2:], dilations, strict=True)]
    spread = np.zeros((*weight.shape[:2], *spans), weight.dtype)
    spread[tuple(slice(None, None, step) for step in (1, 1, *dilations))] = weight
    options = {name: graph.attribute(name) for name in set(graph.node.attributes) - {"dilations", "kernel_shape"}}
    bias = [value for value in graph.node.inputs[2:] if value is not None]
    graph.replace_with(graph.op("ConvTranspose", graph.operand(0), spread, *bias, **options))
