"""One FftConv node at run time: its plans, its spectra, and the memory of the graphs that it is in."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence

import torch
from torch import Tensor

from blockwave.plugins.cuda import _capture
from blockwave.plugins.cuda._cufft import Cufft
from blockwave.plugins.cuda._plan import Plan, Problem
from blockwave.plugins.cuda._selection import SELECTOR, Selector
from blockwave.plugins.cuda._spectra import Spectra

_CACHED_PLANS = 256


class Convolver:
    """One thread at a time may use it. It must outlive the graphs that captured it."""

    def __init__(self, pads: Sequence[int], group: int, constant_weight: bool, selector: Selector = SELECTOR) -> None:
        self._pads = tuple(pads)
        self._group = group
        self._constant_weight = constant_weight
        self._selector = selector
        self._plans: OrderedDict[Hashable, Plan] = OrderedDict()
        self._spectra = Spectra()
        self._graph_memory = _capture.GraphMemory()
        self.last_method: str | None = None

    @torch.no_grad()
    def run(self, x: Tensor, weight: Tensor, out: Tensor) -> None:
        """Queue the work on the current stream. Only the first run at a shape may wait for it."""
        if not (x.is_contiguous() and out.is_contiguous() and x.dtype == weight.dtype == out.dtype):
            raise ValueError("the input and the output must be contiguous, and have the weight's dtype")
        capturing = _capture.is_capturing(x.device)
        key = x.shape, weight.shape, out.shape, x.dtype
        plan = self._plans.get(key)
        if plan is not None and not capturing:
            self._execute(plan, x, weight, out, capturing)
            return

        problem = Problem(
            tuple(x.shape), tuple(weight.shape), self._pads, self._group, self._constant_weight, x.dtype, x.device
        )
        if out.shape != problem.output:
            raise ValueError(f"the output has shape {tuple(out.shape)}, but the result has {problem.output}")
        if out.numel() == 0:
            return
        with _capture.relaxed(x.device):
            if capturing:
                # Autotuning cannot run during capture, so a new shape gets cuFFT in this graph.
                plan = plan or self._selector.recall(problem) or Cufft(problem)
                with self._graph_memory.in_use(x.device):
                    self._execute(plan, x, weight, out, capturing)
                return
            plan = self._plans[key] = self._selector.choose(problem)
            if len(self._plans) > _CACHED_PLANS:
                self._plans.popitem(last=False)
            self._execute(plan, x, weight, out, capturing)

    def _execute(self, plan: Plan, x: Tensor, weight: Tensor, out: Tensor, capturing: bool) -> None:
        self.last_method = plan.method
        spectrum = self._spectra.get(plan, weight, capturing) if self._constant_weight else plan.spectrum(weight)
        plan.run(x, spectrum, out)
