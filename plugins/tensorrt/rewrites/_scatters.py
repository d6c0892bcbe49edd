"""Scatters that add, multiply or compare, as gathers: each place collects the updates that are meant for it."""

import math

import numpy as np
import onnx_ir as ir

from blockwave.graph.editing import Operand, Size, constant_of, product
from blockwave.plugins.tensorrt.rewrites._writer import Rewrite

# For each reduction, the node that joins two values, and the one that joins those along an axis.
_NODES = {
    "add": ("Add", "ReduceSum"),
    "mul": ("Mul", "ReduceProd"),
    "max": ("Max", "ReduceMax"),
    "min": ("Min", "ReduceMin"),
}


def scatter_nd(graph: Rewrite) -> None:
    data, indices, updates = map(graph.operand, range(3))
    if not _reduces(graph) or not indices.shape or not isinstance(depth := indices.shape[-1], int):
        return
    shape, count = graph.shape_of(data), product(graph.shape_of(indices)[:-1])
    places, width = product(shape[:depth]), product(shape[depth:])
    rows = graph.reshape(updates, [count, width])
    fixed_sizes = [size for size in shape[:depth] if isinstance(size, int)]
    if (known := constant_of(indices)) is not None and len(fixed_sizes) == depth:
        targets = np.ravel_multi_index(tuple(known.reshape(-1, depth).T), fixed_sizes, mode="wrap")
        collected = _collect_by_table(graph, rows, targets, math.prod(fixed_sizes))
        _finish(graph, graph.reshape(collected, shape))
    else:  # TensorRT has a plugin for ScatterElements
        steps = graph.vector([product(shape[axis + 1 : depth]) for axis in range(depth)])
        positive = _from_the_start(graph, graph.reshape(indices, [count, depth]), graph.vector(shape[:depth]))
        flat = graph.op("ReduceSum", graph.op("Mul", positive, steps), [1], keepdims=1)
        matrix = _as_matrix(graph.value_of(graph.reshape(data, [places, width])), graph.dtype)
        everywhere = _as_matrix(graph.op("Expand", flat, graph.vector([count, width])), ir.DataType.INT64)
        scattered = graph.op("ScatterElements", matrix, everywhere, rows, reduction=graph.attribute("reduction"))
        graph.replace_with(graph.reshape(scattered, shape))


def scatter_elements(graph: Rewrite) -> None:
    data, indices, updates = map(graph.operand, range(3))
    if not _reduces(graph) or indices.shape is None:
        return
    shape = graph.shape_of(data)
    axis, fixed_sizes = graph.attribute("axis", 0) % len(shape), [size for size in shape if isinstance(size, int)]
    if (known := constant_of(indices)) is not None and fixed_sizes == shape:
        coordinates = np.indices(known.shape)
        coordinates[axis] = known
        targets = np.ravel_multi_index(tuple(coordinates), fixed_sizes, mode="wrap").ravel()
        collected = _collect_by_table(graph, graph.reshape(updates, [known.size, 1]), targets, math.prod(fixed_sizes))
        _finish(graph, graph.reshape(collected, shape))
        return
    positive = _from_the_start(graph, graph.cast(indices, ir.DataType.INT64), graph.scalar(shape[axis]))
    collected = _collect_by_comparing(graph, updates, positive, shape[axis], axis, len(shape))
    # On the other axes, the updates may cover only the start of the data.
    short = [0 if i == axis else shape[i] - size for i, size in enumerate(graph.shape_of(indices))]
    _finish(graph, graph.op("Pad", collected, graph.vector([*[0] * len(shape), *short]), _neutral(graph)))


def _as_matrix(value: ir.Value, dtype: ir.DataType) -> ir.Value:
    """A further rewrite needs to know that much."""
    value.dtype, value.shape = dtype, ir.Shape([None, None])
    return value


def _reduces(graph: Rewrite) -> bool:
    return graph.attribute("reduction") in _NODES and graph.dtype != ir.DataType.BOOL


def _neutral(graph: Rewrite) -> np.ndarray:
    limits = np.iinfo(graph.dtype.numpy()) if graph.dtype.is_integer() else None
    least, most = (limits.min, limits.max) if limits else (-math.inf, math.inf)
    return graph.number({"add": 0, "mul": 1, "max": least, "min": most}[graph.attribute("reduction")])


def _from_the_start(graph: Rewrite, indices: Operand, sizes: Operand) -> ir.Value:
    return graph.op("Where", graph.op("Less", indices, 0), graph.op("Add", indices, sizes), indices)


def _collect_by_table(graph: Rewrite, rows: Operand, targets: np.ndarray, places: int) -> ir.Value:
    """For fixed targets. Each place that has any lists its rows, and a neutral row fills the shorter lists."""
    order = np.argsort(targets, kind="stable")
    used, starts, counts = np.unique(targets[order], return_index=True, return_counts=True)
    table = np.full((len(used) + 1, counts.max(initial=1)), len(targets))
    table[np.repeat(np.arange(len(used)), counts), np.arange(len(targets)) - np.repeat(starts, counts)] = order
    lists = graph.op("Gather", graph.op("Pad", rows, [0, 0, 1, 0], _neutral(graph)), table, axis=0)
    list_of_place = np.full(places, len(used))
    list_of_place[used] = np.arange(len(used))
    joined = graph.op(_NODES[graph.attribute("reduction")][1], lists, [1], keepdims=0)
    return graph.op("Gather", joined, list_of_place, axis=0)


def _collect_by_comparing(
    graph: Rewrite, updates: Operand, targets: Operand, places: Size, axis: int, rank: int
) -> ir.Value:
    """Every place is compared with every target, so the work is the product of their numbers."""
    numbers = graph.reshape(graph.positions(places), [places, *[1] * (rank - axis)])
    is_meant = graph.op("Equal", graph.op("Unsqueeze", targets, [axis]), numbers)
    chosen = graph.op("Where", is_meant, graph.op("Unsqueeze", updates, [axis]), _neutral(graph))
    return graph.op(_NODES[graph.attribute("reduction")][1], chosen, [axis + 1], keepdims=0)


def _finish(graph: Rewrite, collected: Operand) -> None:
    graph.replace_with(graph.op(_NODES[graph.attribute("reduction")][0], graph.operand(0), collected))
