"""Dft and FftFilter in standard nodes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx_ir as ir

from blockwave.graph.editing import DynamicSize, NodeReplacement, Operand, Size, product
from blockwave.ops import Form, Norm
from blockwave.plugins.portable.fourier._algorithms import AxisTransform, in_cheapest_order, transform
from blockwave.plugins.portable.fourier._operands import Operands, in_form
from blockwave.plugins.portable.fourier.stages import PART, reciprocal
from blockwave.plugins.portable.labelled import LabelledTensor


def replace_dft(graph: NodeReplacement, node: ir.Node) -> None:
    operands = Operands(graph, node)
    given, sizes = operands.attributes, operands.sizes()
    transforms = list(map(AxisTransform, given["axes"], *sizes.values()))
    transforms[-1] = replace(transforms[-1], hermitian=bool(given["hermitian"]))
    data, transforms = _read_signal(operands, transforms)
    sign, is_real = 1 if given["inverse"] else -1, given["output_form"] == Form.REAL
    graph.finish(*_results(operands, data, transform(data, transforms, sign, _scale(operands, transforms), is_real)))


def replace_fft_filter(graph: NodeReplacement, node: ir.Node) -> None:
    operands = Operands(graph, node)
    given, sizes = operands.attributes, operands.sizes()
    forward = list(map(AxisTransform, given["axes"], sizes["lengths"], sizes["lengths"]))
    if given["half"]:
        forward[-1] = replace(forward[-1], count=forward[-1].length // 2 + 1)
    data, forward = _read_signal(operands, forward)
    bins = data.sizes | {wanted.axis: wanted.count for wanted in forward}
    parts = [_broadcastable(operands.read(Form.REAL, {}), bins) for _ in range(1 + given["filter_form"])]
    wanted = dict(zip(given["axes"], zip(sizes["counts"], sizes["first_outputs"], strict=True), strict=True))
    inverse = [replace(one, count=wanted[one.axis][0], first_output=wanted[one.axis][1]) for one in reversed(forward)]
    inverse[-1] = replace(inverse[-1], hermitian=bool(given["half"]))
    filtered = _times(transform(data, forward, -1), *parts)
    result = transform(filtered, inverse, 1, _scale(operands, forward), given["output_form"] == Form.REAL)
    graph.finish(*_results(operands, data, result))


def _read_signal(operands: Operands, transforms: list[AxisTransform]) -> tuple[LabelledTensor, list[AxisTransform]]:
    """The samples of X that are used, and the transforms in the order to do them."""
    given, x = operands.attributes, operands.node.inputs[0]
    assert x is not None
    guesses = dict(zip(given["axes"], given["lengths"], strict=True))
    if given.get("hermitian"):
        guesses[given["axes"][-1]] = given["lengths"][-1] // 2 + 1
    shape = operands.shape_of(x, given["input_form"], guesses)
    ordered = in_cheapest_order(transforms, shape, real_input=given["input_form"] == Form.REAL)
    data = operands.read(given["input_form"], guesses, part_before=ordered[0].axis)
    stated_shape = x.shape or shape
    for wanted, length in zip(transforms, operands.stated_sizes("lengths"), strict=True):
        used = wanted.length // 2 + 1 - wanted.first_input if wanted.hermitian else wanted.length
        first_of_half = operands.stated_sizes("first_inputs")[-1] if wanted.hermitian else None
        if not _is_all_used(stated_shape[wanted.axis], length, first_of_half):
            data = data.crop({wanted.axis: (0, operands.graph.smaller(shape[wanted.axis], used))})
    return data, ordered


def _is_all_used(size: Any, length: Any, first_of_half: Any) -> bool:
    """As far as the model's shapes show."""
    try:
        spare = (length if first_of_half is None else length // 2 + 1 - first_of_half) - size
        spare = spare if isinstance(spare, int) else spare.simplify().evaluate({})
    except ValueError:  # a name that is no formula
        return False
    return isinstance(spare, int) and spare >= 0


def _scale(operands: Operands, transforms: Sequence[AxisTransform]) -> LabelledTensor | float:
    norm, scale = operands.attributes["norm"], float(operands.attributes["scale"])
    if norm == Norm.NONE:
        return scale
    share = reciprocal(operands.graph, product([wanted.length for wanted in transforms]))
    share = share.map("Sqrt") if norm == Norm.ROOT_OF_LENGTH else share
    return share if scale == 1 else share.combine("Mul", scale)


def _broadcastable(part: LabelledTensor, bins: dict[Any, Size]) -> LabelledTensor:
    """Axes are merged for a product, so a dynamic one must have the spectrum's size even in a run that gives it 1."""
    sizes = {axis: 1 if size == 1 else bins[axis] for axis, size in part.sizes.items()}
    if not any(isinstance(size, DynamicSize) for size in part.sizes.values()):
        return replace(part, sizes=sizes)
    return LabelledTensor(part.graph, part.graph.op("Expand", part.value, part.graph.vector([*sizes.values()])), sizes)


def _times(spectrum: LabelledTensor, real: LabelledTensor, imaginary: LabelledTensor | None = None) -> LabelledTensor:
    graph, result = spectrum.graph, spectrum.combine("Mul", real)
    if imaginary is None:
        return result
    swapped = spectrum.gather([PART], LabelledTensor(graph, np.array([1, 0]), {PART: 2}))
    signed = imaginary.combine("Mul", LabelledTensor(graph, np.array([-1.0, 1.0]), {PART: 2}))
    return result.combine("Add", swapped.combine("Mul", signed))


def _results(operands: Operands, signal: LabelledTensor, result: LabelledTensor) -> list[Operand]:
    axes = [label for label in signal.sizes if label != PART]
    return in_form(result, operands.attributes["output_form"], axes, [result.sizes.get(axis, 1) for axis in axes])
