"""Chooses a plan by pricing the very nodes that it would write."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from blockwave.plugins.portable import _costs
from blockwave.plugins.portable._convolution import AxisPlan, Extent, Plan, Problem, convolve
from blockwave.plugins.portable._graph import Dynamic, Ghost, Graph, usual
from blockwave.plugins.portable._labelled import TooManyAxesError

# One node's constants. Past this a plan is priced out in proportion, so that the smallest wins.
CONSTANT_BYTES = 128 << 20
_RADICES: tuple[tuple[int, ...], ...] = (
    (),
    (8,),
    (16,),
    (32,),
    (64,),
    (16, 16),
    (32, 16),
    (32, 32),
    (16, 16, 16),
    (32, 32, 16),
    (32, 32, 32, 16),
)
_LARGEST_FIRST_FACTOR = 512
# The two predictions err separately, so a transform must promise a clear gain over Conv.
_CLEAR_GAIN = 1.2
# One for all, so that equal problems compare equal in the cache.
_PRICING = Graph()


def choose_plan(problem: Problem, constant_weight: bool) -> Plan | None:
    """None stands for a plain Conv."""
    return _choose(_for_pricing(problem, _PRICING), constant_weight)


def _for_pricing(problem: Problem, graph: Graph) -> Problem:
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
    if any(isinstance(size, Dynamic) for size in (problem.outputs, *(e.taps for e in problem.extents))):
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
    if isinstance(extent.size, int) or isinstance(extent.taps, Dynamic):
        yield from (AxisPlan(rest) for rest in radices_for(whole))
    if isinstance(extent.taps, Dynamic):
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


def radices_for(length: int) -> list[tuple[int, ...]]:
    fitting = [rest for rest in _RADICES if not rest or length >= 6 * math.prod(rest)]
    return [rest for rest in fitting if length <= _LARGEST_FIRST_FACTOR * math.prod(rest)] or fitting[-1:]


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def price_of(problem: Problem, constant_weight: bool, plan: Plan) -> float:
    graph = Graph()
    try:
        convolve(graph, Ghost(False), Ghost(constant_weight), _for_pricing(problem, graph), plan)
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
    return _costs.direct_conv(points, group, inputs, outputs, taps, blocked)
