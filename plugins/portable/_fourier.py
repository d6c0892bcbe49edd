"""Discrete Fourier transforms of any length, in natural order, as standard nodes."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from blockwave.plugins.portable import _stages
from blockwave.plugins.portable._graph import Dynamic, Ghost, Graph, Size, ceil_div, product, usual
from blockwave.plugins.portable._labelled import Label, Labelled, TooManyAxesError
from blockwave.plugins.portable._planner import radices_for
from blockwave.plugins.portable._stages import NEW_DIGIT, NEW_PART, PART, Transform

# A dynamic length gets a whole matrix, made on each run, only if it cannot pass this.
LONGEST_DYNAMIC_MATRIX = 4096
_LARGEST_MATRIX = 1 << 22
_LARGEST_FACTOR, _FACTORINGS_TRIED = 512, 6


@dataclass(frozen=True)
class Job:
    """One axis: out[k] is the sum of in[j] * exp(sign * 2 pi i * j * k / length).

    The data is in[first_input], in[first_input + 1] and so on, and the rest is zero. The result is
    `count` values from out[first_output]. With `hermitian`, the data is half of a real result's spectrum.
    """

    axis: int
    length: Size
    count: Size
    first_input: Size = 0
    first_output: Size = 0
    hermitian: bool = False
    bounded: bool = False


@dataclass(frozen=True)
class _Step:
    job: Job
    sign: int
    scale: Labelled | float
    part_first: bool
    home: list[Label]

    @property
    def make(self) -> np.ndarray:
        return _stages.MAKE_REAL if self.job.hermitian else _stages.MAKE_PAIR

    def on(self, graph: Graph) -> "_Step":
        sizes = {
            name: graph.adopt(getattr(self.job, name)) for name in ("length", "count", "first_input", "first_output")
        }
        return replace(self, job=replace(self.job, **sizes), scale=1.0)  # type: ignore[arg-type]


_Method = Callable[[Labelled, _Step], Labelled]


def in_cheapest_order(jobs: Sequence[Job], sizes: Sequence[Size], real_input: bool) -> list[Job]:
    """A real axis goes first or last. The others go by how much they shrink the data."""
    ends = [job for job in jobs[-1:] if real_input or job.hermitian]
    others = sorted(
        jobs[: len(jobs) - len(ends)], key=lambda job: (usual(job.count) / usual(sizes[job.axis]), -job.axis)
    )
    return others + ends if ends and ends[0].hermitian else ends + others


def transform(data: Labelled, jobs: Sequence[Job], sign: int, power: float) -> Labelled:
    """`data` has the labels 0, 1 and so on, and PART if complex. The result is divided by its length to `power`."""
    graph, rank = data.graph, max(label for label in data.sizes if isinstance(label, int)) + 1
    home: list[Label] = [label for axis in range(rank) for label in (axis, *((axis, level) for level in range(8)))]
    scale: Labelled | float = 1.0
    if power:
        scale = _stages.reciprocal(graph, product([job.length for job in jobs]))
        scale = scale.map("Sqrt") if power == 0.5 else scale
    for job, following in zip(jobs, [*jobs[1:], None], strict=True):
        step = _Step(job, sign, 1.0 if following else scale, following is None or following.axis < job.axis, home)
        method = min(_methods(job, data.sizes.get(job.axis, 1)), key=functools.partial(_price, data, step))
        data = method(data, step)
    return data


def _price(data: Labelled, step: _Step, method: _Method) -> float:
    graph = Graph()
    try:
        method(Labelled(graph, Ghost(False), {k: graph.adopt(v) for k, v in data.sizes.items()}), step.on(graph))
    except TooManyAxesError:
        return math.inf
    return graph.nanoseconds


def _methods(job: Job, size: Size) -> Iterator[_Method]:
    dynamic = isinstance(size, Dynamic) and isinstance(job.count, Dynamic)
    if job.bounded if dynamic else usual(size) * usual(job.count) <= _LARGEST_MATRIX:
        yield _by_matrix
    factorings = _factorings(job.length) if isinstance(job.length, int) else []
    for factors in factorings:
        yield functools.partial(_in_stages, factors=factors)
    if not factorings and (dynamic or usual(job.length) > _LARGEST_FACTOR):
        for rest in radices_for(usual(size) + usual(job.count)):
            yield functools.partial(_by_chirp, rest=rest)


def _factorings(length: int) -> list[tuple[int, ...]]:
    def extend(first: int, rest: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
        if rest and first <= _LARGEST_FACTOR:
            yield first, *rest
        if len(rest) < 6:
            for factor in range(4, min(rest[0] if rest else 128, first // 2) + 1):
                if first % factor == 0:
                    yield from extend(first // factor, (factor, *rest))

    # Each stage is a pass over the data, and the last one's width should fill whole vectors.
    def rough_cost(factors: tuple[int, ...]) -> float:
        return sum(factors) + 24 * len(factors) + 2 * (-factors[-1] % 16)

    return sorted(extend(length, ()), key=rough_cost)[:_FACTORINGS_TRIED] if length >= 64 else []


def _indices(graph: Graph, label: Label, count: Size, first: Size) -> Labelled:
    indices = Labelled.counting(graph, label, count)
    return indices if first == 0 else indices.combine("Add", first)


def _mirror_counts(job: Job, inputs: Labelled) -> Labelled:
    """2 for a bin that stands for its mirror image too, and 1 for the constant and Nyquist bins."""
    return inputs.combine("Mul", 2).combine("Mod", job.length).map("Sign").combine("Add", 1).to_float()


def _by_matrix(data: Labelled, step: _Step) -> Labelled:
    job, graph = step.job, data.graph
    inputs = _indices(graph, job.axis, data.sizes.get(job.axis, 1), job.first_input)
    turns = inputs.combine("Mul", _indices(graph, NEW_DIGIT, job.count, job.first_output))
    scale = _mirror_counts(job, inputs).combine("Mul", step.scale) if job.hermitian else step.scale
    matrix = _stages.rotations(turns, job.length, step.sign, _stages.planes_of(data), step.make, scale)
    return _stages.apply(data, matrix, job.axis, step.home, step.part_first)


def _weighted(data: Labelled, job: Job) -> Labelled:
    if not job.hermitian:
        return data
    return data.combine(
        "Mul", _mirror_counts(job, _indices(data.graph, job.axis, data.sizes.get(job.axis, 1), job.first_input))
    )


def _in_stages(data: Labelled, step: _Step, factors: tuple[int, ...]) -> Labelled:
    job, stages = step.job, Transform(step.job.axis, factors)
    needed = ceil_div(job.first_output + job.count, math.prod(factors[:-1]))
    data = stages.forward(
        stages.spread(_weighted(data, job)), step.home, step.make,
        sign=step.sign, start=job.first_input, scale=step.scale, last_digit=needed, part_first=True,
    )  # fmt: skip
    return _gathered(data, step, stages.digits[::-1]).crop({job.axis: (job.first_output, job.count)})


def _gathered(data: Labelled, step: _Step, digits: list[Label]) -> Labelled:
    """The digits as one axis again, with the others in their order and PART in front of it."""
    others = sorted((label for label in data.sizes if label not in digits and label != PART), key=step.home.index)
    place = sum(step.home.index(label) < step.home.index(step.job.axis) for label in others)
    order = [*others[:place], PART, step.job.axis, *others[place:]]
    return data.merge({label: digits if label == step.job.axis else [label] for label in order})


def _by_chirp(data: Labelled, step: _Step, rest: tuple[int, ...]) -> Labelled:
    """Bluestein: 2jk = j^2 + k^2 - (k - j)^2 makes the transform a convolution, at a length of our choice."""
    job, graph, size = step.job, data.graph, data.sizes.get(step.job.axis, 1)
    reach = size + job.count - 1
    stages = Transform(job.axis, (ceil_div(reach, math.prod(rest)), *rest))

    def chirp(
        count: Size, first: Size, sign: int, read: np.ndarray, make: np.ndarray, scale: Labelled | float
    ) -> Labelled:
        indices = _indices(graph, job.axis, count, first)
        return _stages.rotations(indices.combine("Mul", indices), job.length * 2, sign, read, make, scale)

    def twisted(data: Labelled, first: Size, make: np.ndarray, scale: Labelled | float) -> Labelled:
        factors = chirp(data.sizes.get(job.axis, 1), first, step.sign, _stages.planes_of(data), make, scale)
        data = _gathered(data, step, [job.axis])
        data = data.split(PART, {NEW_PART: 1, PART: data.sizes[PART]})
        return data.combine("Mul", factors).sum(PART).rename({NEW_PART: PART})

    lowest = job.first_output - job.first_input - (size - 1)
    kernel = chirp(
        reach, lowest, -step.sign, _stages.READ_REAL, _stages.MAKE_PAIR, _stages.reciprocal(graph, stages.length)
    )
    kernel = kernel.merge({PART: [NEW_PART], job.axis: [job.axis]})
    spectrum = stages.forward(stages.spread(kernel), step.home, _stages.MAKE_TRIPLE, start=1 - size)

    data = twisted(_weighted(data, job), job.first_input, _stages.MAKE_PAIR, 1.0)
    data = stages.forward(stages.spread(data), step.home, _stages.MAKE_TRIPLE).combine("Mul", spectrum)
    data = stages.inverse(data, step.home, stages.in_granules(job.count), _stages.READ_TRIPLE, _stages.MAKE_PAIR)
    return twisted(
        _gathered(data, step, stages.digits).crop({job.axis: (0, job.count)}), job.first_output, step.make, step.scale
    )
