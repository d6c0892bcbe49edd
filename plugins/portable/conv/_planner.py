"""Chooses a plan by predicting the time of the nodes that each candidate would write."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from blockwave.graph.editing import Builder, CostEstimator, DynamicSize, Placeholder, usual
from blockwave.plugins.portable.conv._overlap_save import AxisPlan, Extent, Plan, Problem, convolve
from blockwave.plugins.portable.fourier.stages import radices_for
from blockwave.plugins.portable.labelled import TooManyAxesError, costs

# A plan whose constants pass this many bytes has its price raised steeply, so that a smaller one wins.
CONSTANT_BYTES = 128 << 20
# The two predictions err separately, so a transform must promise a clear gain over Conv.
_CLEAR_GAIN = 1.2
# Shared, so that equal problems compare equal in the cache.
_PRICING = CostEstimator()


def choose_plan(problem: Problem, constant_weight: bool) -> Plan | None:
    """None stands for a plain Conv."""
    return _choose(_for_pricing(problem, _PRICING), constant_weight)


def _for_pricing(problem: Problem, graph: Builder) -> Problem:
    extents = tuple(replace(e, size=graph.adopt(e.size), taps=graph.adopt(e.taps)) for e in problem.extents)
    return Problem(
        graph.adopt(problem.batch), problem.group, graph.adopt(problem.inputs), graph.adopt(problem.outputs), extents
    )


@functools.lru_cache(maxsize=256)
def _choose(problem: Problem, constant_weight: bool) -> Plan | None:
    if all(extent.taps == 1 for extent in problem.extents):
        return None
    price = functools.cache(functools.partial(price_of, problem, constant_weight))
    best = min((_descend(problem, channels_last, price) for channels_last in (False, True)), key=price)
    # TensorRT's Conv needs a kernel of fixed size, and such a kernel could grow to any cost.
    if any(isinstance(size, DynamicSize) for size in (problem.outputs, *(e.taps for e in problem.extents))):
        return best
    return best if _CLEAR_GAIN * price(best) < price_of_conv(problem, constant_weight) else None


def _descend(problem: Problem, channels_last: bool, price: Callable[[Plan], float]) -> Plan:
    """Improve one axis at a time: the axes interact too little for a full search to pay."""
    options = [list(_options(extent)) for extent in problem.extents]
    starts = (min(each, key=functools.partial(_guess, e)) for e, each in zip(problem.extents, options, strict=True))
    plan = Plan(tuple(starts), channels_last)
    for index in [*range(len(options)), *range(len(options) - 1)]:
        variants = (replace(plan, axes=(*plan.axes[:index], o, *plan.axes[index + 1 :])) for o in options[index])
        plan = min(variants, key=price)
    return plan


def _guess(extent: Extent, option: AxisPlan | None) -> float:
    """A rough cost for each output, to start the search from."""
    if option is None:
        return 0
    granule = math.prod(option.rest)
    length = option.first * granule or usual(extent.unaliased_length) + granule
    return (
        length
        / min(option.step or math.inf, usual(extent.output))
        * (length / granule + sum(option.rest) + 60 * len(option.rest) + 150)
    )


def _options(extent: Extent) -> Iterator[AxisPlan | None]:
    if extent.taps == 1:
        yield None
        return
    whole, taps = usual(extent.unaliased_length), usual(extent.taps)
    # A constant spectrum needs a fixed length, so a dynamic size is tiled unless the kernel is dynamic too.
    if isinstance(extent.size, int) or isinstance(extent.taps, DynamicSize):
        yield from (AxisPlan(rest) for rest in radices_for(whole))
    if isinstance(extent.taps, DynamicSize):
        return
    found = set()
    for growth in (1.3, 1.6, 2, 2.5, 3.2, 4, 6, 10):
        wanted = min(round(growth * max(taps, 8)), usual(extent.output) + taps - 1)
        for rest in radices_for(wanted):
            granule = math.prod(rest) if rest else 8 if wanted > 24 else 2
            # Even the tiles out over the usual output, so that the last is not mostly padding.
            tiles = math.ceil(usual(extent.output) / max(wanted - taps + 1, 1))
            step = _round_up(math.ceil(usual(extent.output) / tiles), granule)
            length = _round_up(step + taps - 1, 2 * granule if rest else granule)
            found.add((rest, length // math.prod(rest), step))
    yield from (AxisPlan(*option) for option in sorted(found))


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def price_of(problem: Problem, constant_weight: bool, plan: Plan) -> float:
    graph = CostEstimator()
    try:
        convolve(graph, Placeholder(False), Placeholder(constant_weight), _for_pricing(problem, graph), plan)
    except TooManyAxesError:
        return math.inf
    return graph.nanoseconds * max(1, graph.constant_bytes / CONSTANT_BYTES) ** 4


def price_of_conv(problem: Problem, constant_weight: bool) -> float:
    points = usual(problem.batch) * math.prod(usual(extent.output) for extent in problem.extents)
    taps = math.prod(usual(extent.taps) for extent in problem.extents)
    group, inputs, outputs = problem.group, usual(problem.inputs), usual(problem.outputs)
    aligned = group == 1 or (inputs == outputs == 1 and group % 4 == 0) or inputs % 8 == outputs % 8 == 0
    if blocked := constant_weight and len(problem.extents) == 2 and aligned:
        outputs = _round_up(outputs, 8) if group == 1 else outputs
    return costs.direct_conv(points, group, inputs, outputs, taps, blocked)
