"""One FftConv as standard nodes, by a given plan."""

import math
from dataclasses import dataclass

import numpy as np

from blockwave.graph.editing import Builder, Operand, Size, ceil_div, product
from blockwave.ops import conv_output_size
from blockwave.plugins.portable.fourier import stages
from blockwave.plugins.portable.fourier.stages import PART, StagedTransform
from blockwave.plugins.portable.labelled import Label, LabelledTensor, contract

_ITEM, _GROUP, _IN, _OUT = "item", "group", "in", "out"
_OUT_PART, _WITHIN = "out part", "within block"


@dataclass(frozen=True)
class Extent:
    """One spatial axis of a convolution."""

    size: Size
    taps: Size
    start: int
    end: int

    @property
    def output(self) -> Size:
        return conv_output_size(self.size, self.taps, self.start, self.end)

    @property
    def unaliased_length(self) -> Size:
        """The two paddings meet when the axis wraps around, so only the longer needs room."""
        return self.size + max(self.start, self.end)


@dataclass(frozen=True)
class Problem:
    """`inputs` and `outputs` count the channels of one group."""

    batch: Size
    group: int
    inputs: Size
    outputs: Size
    extents: tuple[Extent, ...]


@dataclass(frozen=True)
class AxisPlan:
    """Tiles of `first` times the product of `rest`, each `step` further on.

    With no step the axis is one tile, and `first` is as large as that takes.
    """

    rest: tuple[int, ...] = ()
    first: int = 0
    step: int = 0


@dataclass(frozen=True)
class Plan:
    """An axis with one tap needs no transform, and has no plan."""

    axes: tuple[AxisPlan | None, ...]
    channels_last: bool


def convolve(graph: Builder, x: Operand, weight: Operand, problem: Problem, plan: Plan) -> Operand:
    """Overlap-save, one axis after the other, so that each stage skips the overlap of the axes after it."""
    axes = [
        _Axis(i, extent, chosen, plan)
        for i, (extent, chosen) in enumerate(zip(problem.extents, plan.axes, strict=True))
    ]
    transformed = [axis for axis in axes if axis.plan]
    channels, spatial = [_GROUP, _IN, _OUT], [label for axis in axes for label in axis.labels]
    home: list[Label] = [_ITEM, *spatial, *channels] if plan.channels_last else [_ITEM, *channels, *spatial]
    mixes = problem.inputs != 1

    sizes: dict[Label, Size] = {_ITEM: problem.batch, _GROUP: problem.group, _IN: problem.inputs}
    data = LabelledTensor(graph, x, sizes | {axis.index: axis.extent.size for axis in axes}).arrange(home)
    data = data.pad({axis.index: axis.padded_window() for axis in axes})
    for axis in transformed:
        last = axis is transformed[-1]
        make = stages.MAKE_TRIPLE if last and not mixes else stages.MAKE_PAIR
        data = axis.transform.forward(axis.cut(data), home, make)

    spectrum = _spectrum(graph, weight, problem, transformed, home)
    if mixes:
        spectrum = spectrum.split(PART, {PART: 2, _OUT_PART: 2})
        data = contract(data, spectrum, [PART, _IN], [_OUT_PART, _OUT], [*home, PART]).rename({_OUT_PART: PART})
    else:
        data = data.combine("Mul", spectrum.arrange([_OUT, *data.sizes]))

    for axis in reversed(transformed):
        read = stages.READ_TRIPLE if axis is transformed[-1] and not mixes else stages.READ_PAIR
        make = stages.MAKE_REAL if axis is transformed[0] else stages.MAKE_PAIR
        data = axis.transform.inverse(data, home, axis.kept(), read, make)

    merged = data.merge({_ITEM: [_ITEM], _OUT: [_GROUP, _OUT]} | {axis.index: axis.labels for axis in axes})
    result = merged.crop({axis.index: (0, axis.extent.output) for axis in axes})
    return result.shaped([label] for label in result.sizes)


def _spectrum(
    graph: Builder, weight: Operand, problem: Problem, axes: list["_Axis"], home: list[Label]
) -> LabelledTensor:
    """The conjugate, because Conv correlates. It also carries the inverse transform's scale."""
    sizes: dict[Label, Size] = {_GROUP: problem.group, _OUT: problem.outputs, _IN: problem.inputs}
    data = LabelledTensor(graph, weight, sizes | {axis.index: axis.extent.taps for axis in axes}).arrange(home)
    # Mixing takes each bin as the 2x2 real matrix that multiplies by it.
    make = np.outer(stages.READ_PAIR, stages.MAKE_PAIR).ravel() if problem.inputs != 1 else stages.MAKE_TRIPLE
    scale = stages.reciprocal(graph, product([axis.transform.length for axis in axes]) // 2)
    for axis in axes:
        data = axis.transform.spread(data)
    for axis in axes:
        start = 0 if axis.step else -axis.extent.start
        planes, factor = (make, scale) if axis is axes[-1] else (stages.MAKE_PAIR, 1.0)
        data = axis.transform.forward(data, home, planes, sign=1, start=start, scale=factor)
    return data


class _Axis:
    """A spatial axis under its plan."""

    def __init__(self, index: int, extent: Extent, plan: AxisPlan | None, whole: Plan) -> None:
        self.index, self.extent, self.plan = index, extent, plan
        plan = plan or AxisPlan()
        self.step = plan.step
        # The first axis to be transformed halves the spectrum, and needs an even factor for it.
        odd = not any(whole.axes[:index])
        multiple = 2 if odd else 1
        first = plan.first or ceil_div(extent.unaliased_length, multiple * math.prod(plan.rest)) * multiple
        self.transform = StagedTransform(index, (first, *plan.rest), odd)
        self.tile: Label = (index, "tile")
        self.tiles = ceil_div(extent.output, self.step) if self.step else 1
        self.labels: list[Label] = [index, self.tile, *self.transform.digits]

    def padded_window(self) -> tuple[Size, Size]:
        """One tile needs no padding as data: the kernel's spectrum is shifted instead."""
        if self.plan is None:
            return self.extent.start, self.extent.output
        if self.step:
            return self.extent.start, self.tiles * self.step + (self.transform.length - self.step)
        return 0, self.transform.in_granules(self.extent.size)

    def kept(self) -> Size:
        return self.step or self.transform.in_granules(self.extent.output)

    def cut(self, data: LabelledTensor) -> LabelledTensor:
        """Cut the padded axis into overlapping tiles, and each tile into digits."""
        size = self.padded_window()[1]
        if not self.step:
            return data.split(self.index, self.transform.in_digits(size))
        length = self.transform.length
        assert isinstance(length, int)
        # Gather copies whole blocks at a time, and moves PART past the new axis as it goes.
        block = math.gcd(self.step, length)
        data = data.split(self.index, {self.index: size // block, _WITHIN: block})
        indices = LabelledTensor.counting(data.graph, self.tile, self.tiles, self.step // block)
        order = list(data.sizes)
        labels = order[max(order.index(self.index) - 1, 0) :][:2]
        gathered = labels if labels == [PART, self.index] else [self.index]
        for label in gathered:
            count, stride = (2, size // block) if label == PART else (length // block, 1)
            indices = LabelledTensor.counting(data.graph, label, count, stride).combine("Add", indices)
        tiles = data.gather(gathered, indices.arrange([self.tile, *gathered]))
        sizes = {label: size for label, size in tiles.sizes.items() if label != _WITHIN}
        return LabelledTensor(data.graph, tiles.value, sizes).split(self.index, self.transform.in_digits(length))
