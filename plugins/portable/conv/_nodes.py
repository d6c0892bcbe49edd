"""Replaces an FftConv node with standard nodes."""

from dataclasses import replace

import onnx_ir as ir

from blockwave.errors import InputError
from blockwave.graph.editing import DynamicSize, NodeReplacement, Size, constant_of, is_constant, usual
from blockwave.ops import conv_output_shape
from blockwave.plugins.portable.conv._overlap_save import Extent, Problem, convolve
from blockwave.plugins.portable.conv._planner import choose_plan
from blockwave.plugins.portable.labelled import Label, LabelledTensor

# By rank: the size to plan for where a model gives a dynamic axis no usual one.
_GUESSED_SIZES = {1: 16384, 2: 256, 3: 64}


def replace_fft_conv(replacement: NodeReplacement, node: ir.Node) -> None:
    x, w = node.inputs
    assert x is not None
    assert w is not None
    problem = problem_of(replacement, node, list(node.attributes.get_ints("pads", ())))
    trimmed, windows = _trim(problem)
    plan = choose_plan(trimmed, constant_of(w) is not None)
    if plan is None:
        pads = [extent.start for extent in problem.extents] + [extent.end for extent in problem.extents]
        replacement.finish(replacement.op("Conv", x, w, pads=pads, group=problem.group), cast=False)
        return
    sizes: dict[Label, Size] = {"filter": problem.group * problem.outputs * problem.inputs}
    sizes |= {index: extent.taps for index, extent in enumerate(problem.extents)}
    weight = LabelledTensor(replacement, replacement.as_float32(w), sizes).crop(windows).value
    data = replacement.as_float32(x)
    replacement.finish(
        convolve(replacement, replacement.value_of(data) if is_constant(data) else data, weight, trimmed, plan)
    )


def problem_of(replacement: NodeReplacement, node: ir.Node, pads: list[int]) -> Problem:
    """The sizes of an FftConv or Conv node."""
    x, w = node.inputs[:2]
    assert x is not None
    assert w is not None
    group = node.attributes.get_int("group", 1)
    rank = len(pads) // 2 or len(w.shape or ()) - 2
    if rank not in _GUESSED_SIZES or any(v.shape is not None and len(v.shape) != rank + 2 for v in (x, w)):
        raise InputError(f"node '{node.name}': X, W and pads must agree on one to three spatial axes")
    pads = pads or [0] * (2 * rank)
    outputs, inputs, *taps = replacement.sizes_of(w, [group, 1, *[_GUESSED_SIZES[rank] // 8] * rank])
    batch, channels, *sizes = replacement.sizes_of(
        x, [1, usual(inputs) * group, *[max(_GUESSED_SIZES[rank], 2 * usual(k)) for k in taps]]
    )
    # A usual size is only a hint, and may not even fit the kernel.
    sizes = [
        replace(n, usual=max(n.usual, usual(k))) if isinstance(n, DynamicSize) else n
        for n, k in zip(sizes, taps, strict=True)
    ]
    taps = [
        replace(k, usual=min(k.usual, usual(n))) if isinstance(k, DynamicSize) else k
        for n, k in zip(sizes, taps, strict=True)
    ]
    x_shape, w_shape = (list(map(usual, shape)) for shape in ([batch, channels, *sizes], [outputs, inputs, *taps]))
    conv_output_shape(x_shape, w_shape, pads, group)
    extents = tuple(map(Extent, sizes, taps, pads[:rank], pads[rank:]))
    return Problem(batch, group, inputs, outputs // group, extents)


def _trim(problem: Problem) -> tuple[Problem, dict[Label, tuple[Size, Size]]]:
    """Drop the taps that only ever meet padding, as most of a long kernel's do on a short input."""
    extents = list(problem.extents)
    windows: dict[Label, tuple[Size, Size]] = {}
    for index, extent in enumerate(extents):
        if isinstance(extent.size, int) and isinstance(extent.taps, int):
            first, last = (max(0, pad - usual(extent.output) + 1) for pad in (extent.start, extent.end))
            extents[index] = Extent(extent.size, extent.taps - first - last, extent.start - first, extent.end - last)
            windows[index] = (first, extents[index].taps)
    return Problem(problem.batch, problem.group, problem.inputs, problem.outputs, tuple(extents)), windows
