"""Which plans are worth timing. The costs here only prune: they are counts, fitted to no GPU."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from blockwave.plugins.cuda._fused import SIDES, Fused
from blockwave.plugins.cuda._plan import Plan, Problem
from blockwave.plugins.cuda._tiled import Tiled

_P = TypeVar("_P", bound=Plan)
# The kernels count along an axis, within a tile and over programs in 32 bits.
_LARGEST_COUNT = 1 << 30
# A fused plan that transforms this many times the samples that cuFFT does cannot win.
_HOPELESS_OVERLAP = 32
# How often cuFFT's plans move each sample: cutting, two transforms, multiplying and joining.
_PASSES = 5


def kernel_plans(problem: Problem) -> list[Plan]:
    """At most four plans, all of which need Triton."""
    if max(problem.whole_lengths) > _LARGEST_COUNT:
        return []
    whole = Tiled(problem, None)
    by_lengths = {plan.tiling.lengths: plan for plan in (Tiled(problem, 2), Tiled(problem, 8), whole)}
    tiled = [plan for plan in by_lengths.values() if _countable(plan)]
    fused = [Fused(problem, side) for side in SIDES if Fused.fits(problem, side)]
    fused = [p for p in fused if _countable(p) and p.tiling.samples < _HOPELESS_OVERLAP * whole.tiling.samples]
    return [*_cheapest(tiled, _traffic), *_cheapest(fused, _arithmetic)]


def _countable(plan: Plan) -> bool:
    """No kernel gives a program less than a tile or 128 samples."""
    volume, planes = math.prod(plan.tiling.lengths), plan.problem.x[0] * max(plan.problem.x[1], plan.problem.weight[0])
    return max(volume, planes * math.prod(plan.tiling.counts) * (volume // 128 + 1)) <= _LARGEST_COUNT


def _cheapest(plans: Sequence[_P], cost: Callable[[_P], int]) -> list[_P]:
    ranked = sorted(plans, key=cost)
    return [plan for plan in ranked[:2] if cost(plan) <= 3 * cost(ranked[0])]


def _traffic(plan: Tiled) -> int:
    (batch, channels, *_), (filters, inputs, *_) = plan.problem.x, plan.problem.weight
    spectrum = filters * inputs * math.prod(plan.tiling.lengths)
    return _PASSES * batch * (channels + filters) * plan.tiling.samples + spectrum


def _arithmetic(plan: Fused) -> int:
    """The products grow with the side. Everything else costs a sample about as much as a side of 64."""
    return plan.tiling.samples * (plan.side + 64)
