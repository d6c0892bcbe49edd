"""Chooses a plan by checking and timing the candidates on the device, once for each class of shape."""

import functools
import logging
import math
import os
import threading
import warnings
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from blockwave.errors import BlockwaveError, summarize
from blockwave.plugins.cuda._cufft import Cufft
from blockwave.plugins.cuda._plan import Plan, Problem
from blockwave.plugins.cuda._stopwatch import Timing, measure

_LOG = logging.getLogger("blockwave.cuda")
_REMEMBERED_CLASSES = 4096
# How far a result may be from cuFFT's in float32, by norm. In half precision, twice the result's own rounding.
_TOLERANCES = {torch.float32: 2e-6, torch.float16: 2**-10, torch.bfloat16: 2**-7}
# A smaller gain could be noise.
_CLEAR_GAIN = 0.95


def available_kernel_plans(problem: Problem) -> Sequence[Plan]:
    if os.environ.get("BLOCKWAVE_GPU_KERNELS") == "0" or not _has_triton(problem.device):
        return []
    from blockwave.plugins.cuda._candidates import kernel_plans

    return kernel_plans(problem)


@functools.cache
def _has_triton(device: torch.device) -> bool:
    if device.type != "cuda":
        return os.environ.get("TRITON_INTERPRET") == "1"
    try:
        if torch.cuda.get_device_capability(device) < (8, 0):
            raise BlockwaveError("they need compute capability 8.0")
        import blockwave.plugins.cuda._candidates  # noqa: F401
    except Exception as error:
        warnings.warn(f"FftConv uses cuFFT, not its Triton kernels: {summarize(error)}", RuntimeWarning, stacklevel=1)
        return False
    return True


class Selector:
    """Threads may share one. It holds no device memory, so forgetting a choice cannot harm a captured graph."""

    def __init__(
        self,
        candidates: Callable[[Problem], Sequence[Plan]] = available_kernel_plans,
        stopwatch: Callable[[Callable[[], object], torch.device], Timing] = measure,
    ) -> None:
        self._candidates, self._stopwatch = candidates, stopwatch
        self._choices: OrderedDict[Hashable, str] = OrderedDict()
        self._failed: set[Hashable] = set()
        # Also keeps two autotuning runs from slowing each other down.
        self._lock = threading.Lock()

    def recall(self, problem: Problem) -> Plan | None:
        """The plan, if it is known without autotuning."""
        plans = self._plans(problem)
        method = self._choices.get(_shape_class(problem, plans)) if len(plans) > 1 else plans[0].method
        return next((plan for plan in plans if plan.method == method), None)

    def choose(self, problem: Problem) -> Plan:
        """May compile, allocate and wait for the current stream, so it must not be captured."""
        if plan := self.recall(problem):
            return plan
        with self._lock:
            if plan := self.recall(problem):
                return plan
            plans = self._plans(problem)
            plan, complaints = self._autotune(problem, plans)
            self._choices[_shape_class(problem, plans)] = plan.method
            if len(self._choices) > _REMEMBERED_CLASSES:
                self._choices.popitem(last=False)
        for complaint in complaints:
            shapes = f"X {list(problem.x)} and W {list(problem.weight)}"
            warnings.warn(f"FftConv uses {plan.method} for {shapes}; {complaint}", RuntimeWarning, stacklevel=1)
        return plan

    def _plans(self, problem: Problem) -> list[Plan]:
        return [Cufft(problem), *self._candidates(problem)]

    def _autotune(self, problem: Problem, plans: Sequence[Plan]) -> tuple[Plan, list[str]]:
        baseline, *rivals = plans
        try:
            test = _TestProblem(problem)
            timings = {baseline: self._stopwatch(test.prepare(baseline), problem.device)}
        except Exception as error:  # most likely, there is no room for the scratch tensors
            return baseline, [f"nothing else could be tried: {_reason(error)}"]
        complaints = []
        for plan in (plan for plan in rivals if _kernel_of(plan) not in self._failed):
            try:
                call = test.prepare(plan)
                test.check()
                timings[plan] = self._stopwatch(call, problem.device)
            except Exception as error:
                complaints.append(f"'{plan.method}' failed: {_reason(error)}")
                if not isinstance(error, torch.OutOfMemoryError):
                    self._failed.add(_kernel_of(plan))
        _LOG.info("%s: %s", problem, {plan.method: timing for plan, timing in timings.items()})
        return _fastest(timings, baseline), complaints


class _TestProblem:
    """Random tensors of a problem's shapes, and cuFFT's result on them. The caller's tensors could be all zero."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        generator = torch.Generator(problem.device).manual_seed(0)
        self._x, self._weight = (
            torch.randn(shape, generator=generator, dtype=problem.dtype, device=problem.device)
            for shape in (problem.x, problem.weight)
        )
        # Results stay near 1, far from float16's limits.
        self._weight /= math.sqrt(math.prod(problem.weight[1:]))
        self._out = self._x.new_empty(problem.output)
        # In a tiny result, sums can cancel and errors can stray by chance, so it gets the most that is usual.
        energy = float(self._by_cufft(self._x.float() ** 2, self._weight.float() ** 2).sum().abs())
        self._usual_norm = math.sqrt(energy) * (1 + 2 / math.sqrt(self._out.numel()))
        self._expected = self._by_cufft(self._x, self._weight)

    def _by_cufft(self, x: Tensor, weight: Tensor) -> Tensor:
        plan = Cufft(replace(self._problem, dtype=torch.float32))
        result = x.new_empty(self._problem.output, dtype=torch.float32)
        plan.run(x, plan.spectrum(weight), result)
        return result

    def prepare(self, plan: Plan) -> Callable[[], None]:
        """Run `plan` once, and give the work that it would do on each later run."""
        x, weight, out = self._x, self._weight, self._out.fill_(math.nan)
        spectrum = plan.spectrum(weight)
        plan.run(x, spectrum, out)
        if self._problem.constant_weight:
            return lambda: plan.run(x, spectrum, out)
        return lambda: plan.run(x, plan.spectrum(weight), out)

    def check(self) -> None:
        """By norm, and by the worst element, which a large result's norm would hide."""
        difference, tolerance = self._out - self._expected, _TOLERANCES[self._problem.dtype]
        norm = max(float(self._expected.norm()), self._usual_norm)
        peak = max(float(self._expected.abs().max()), norm / math.sqrt(difference.numel()))
        error, worst = float(difference.norm()) / norm, float(difference.abs().max()) / peak
        if not (error <= tolerance and worst <= 4 * tolerance):
            raise BlockwaveError(f"it differs from cuFFT by {error:.1e} in norm and {worst:.1e} at worst")


def _fastest(timings: Mapping[Plan, Timing], baseline: Plan) -> Plan:
    """Nothing says whether a graph will be captured later, so a rival must be no slower either way."""
    bar = timings[baseline]
    better = [
        plan
        for plan, timing in timings.items()
        if timing.device <= _CLEAR_GAIN * bar.device and timing.eager <= bar.eager
    ]
    return min(better, key=lambda plan: timings[plan].device + timings[plan].eager, default=baseline)


def _shape_class(problem: Problem, plans: Sequence[Plan]) -> Hashable:
    """Sizes count by octave. So does each plan's work, which jumps where an axis needs another tile."""
    sizes = (problem.x[0], *problem.x[2:], *problem.weight[2:], *(plan.tiling.samples for plan in plans))
    octaves = tuple((size - 1).bit_length() for size in sizes)
    return tuple(map(_kernel_of, plans)), octaves, problem.weight[:2], problem.group, problem.constant_weight


def _kernel_of(plan: Plan) -> Hashable:
    """Plans that agree in this run the same compiled code."""
    problem = plan.problem
    return plan.method, problem.rank, problem.weight[1] > 1, problem.dtype, problem.device


def _reason(error: BaseException) -> str:
    """Triton's compiler starts its message with a listing, and chains the cause."""
    while error.__cause__ is not None:
        error = error.__cause__
    return str(getattr(error, "error_message", None) or summarize(error))


SELECTOR = Selector()
