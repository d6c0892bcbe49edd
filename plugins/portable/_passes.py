"""Makes a whole model portable."""

from collections.abc import Mapping
from dataclasses import replace

import onnx_ir as ir
from onnx_ir.passes import common

from blockwave import _contract
from blockwave._errors import InputError
from blockwave._graphs import fft_conv_nodes
from blockwave._shapes import conv_output_shape
from blockwave.plugins.portable._convolution import Extent, Problem, convolve
from blockwave.plugins.portable._graph import Constants, Dynamic, Size, is_constant, usual
from blockwave.plugins.portable._labelled import Label, Labelled
from blockwave.plugins.portable._planner import choose_plan
from blockwave.plugins.portable._rewrite import Rewrite, constant_of

# By rank: the size to plan for where a model gives a dynamic axis no usual one.
_GUESSED_SIZES = {1: 16384, 2: 256, 3: 64}
LEAST_OPSET = 14


def replace_fft_convs(model: ir.Model, usual_sizes: Mapping[str, int]) -> None:
    """Afterwards the model has only standard nodes, and no trace of blockwave's domain."""
    common.InlinePass(lambda function: function.domain != _contract.DOMAIN)(model)
    if not fft_conv_nodes(model):
        return
    if model.opset_imports.get("", 0) < LEAST_OPSET:
        raise InputError(f"the portable form needs ONNX opset {LEAST_OPSET} or later")
    if any(v is not None and (v.shape is None or v.dtype is None) for n in fft_conv_nodes(model) for v in n.inputs):
        common.ShapeInferencePass(check_type=False, strict_mode=False)(model)
    constants = Constants(model)
    for node in fft_conv_nodes(model):
        _replace(Rewrite(node, constants, usual_sizes), node)
    common.RemoveUnusedNodesPass()(model)
    common.RemoveUnusedFunctionsPass()(model)
    model.opset_imports.pop(_contract.DOMAIN, None)
    model.metadata_props[_contract.PORTABLE_KEY] = "1"


def _replace(rewrite: Rewrite, node: ir.Node) -> None:
    x, w = node.inputs
    assert x is not None
    assert w is not None
    problem = problem_of(rewrite, node, list(node.attributes.get_ints("pads", ())))
    trimmed, windows = _trim(problem)
    plan = choose_plan(trimmed, constant_of(w) is not None)
    if plan is None:
        pads = [extent.start for extent in problem.extents] + [extent.end for extent in problem.extents]
        rewrite.finish(rewrite.op("Conv", x, w, pads=pads, group=problem.group), cast=False)
        return
    sizes: dict[Label, Size] = {"filter": problem.group * problem.outputs * problem.inputs}
    sizes |= {index: extent.taps for index, extent in enumerate(problem.extents)}
    weight = Labelled(rewrite, rewrite.as_float32(w), sizes).crop(windows).value
    data = rewrite.as_float32(x)
    rewrite.finish(convolve(rewrite, rewrite.value_of(data) if is_constant(data) else data, weight, trimmed, plan))


def problem_of(rewrite: Rewrite, node: ir.Node, pads: list[int]) -> Problem:
    """The sizes of an FftConv or Conv node."""
    x, w = node.inputs[:2]
    assert x is not None
    assert w is not None
    group = node.attributes.get_int("group", 1)
    rank = len(pads) // 2 or len(w.shape or ()) - 2
    if rank not in _GUESSED_SIZES or any(v.shape is not None and len(v.shape) != rank + 2 for v in (x, w)):
        raise InputError(f"node '{node.name}': X, W and pads must agree on one to three spatial axes")
    pads = pads or [0] * (2 * rank)
    outputs, inputs, *taps = rewrite.sizes_of(w, [group, 1, *[_GUESSED_SIZES[rank] // 8] * rank])
    batch, channels, *sizes = rewrite.sizes_of(
        x, [1, usual(inputs) * group, *[max(_GUESSED_SIZES[rank], 2 * usual(k)) for k in taps]]
    )
    # A usual size is only a hint, and may not even fit the kernel.
    sizes = [
        replace(n, usual=max(n.usual, usual(k))) if isinstance(n, Dynamic) else n
        for n, k in zip(sizes, taps, strict=True)
    ]
    taps = [
        replace(k, usual=min(k.usual, usual(n))) if isinstance(k, Dynamic) else k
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
