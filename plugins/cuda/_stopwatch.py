"""Times a call on the host and on the device apart, because a CUDA graph removes the first."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

from blockwave.torch_internals import stall_cuda_stream

_ROUNDS, _CALLS = 3, 4
_HEAD_START_CYCLES = 4_000_000  # about 2 ms


@dataclass(frozen=True)
class Timing:
    """Seconds for one call."""

    host: float
    device: float

    @property
    def eager(self) -> float:
        """With no graph, the slower side sets the pace."""
        return max(self.host, self.device)


def measure(call: Callable[[], object], device: torch.device) -> Timing:
    """The best of a few rounds, on the current stream. `call` must have run before."""
    if device.type != "cuda":
        start = time.perf_counter()
        call()
        seconds = time.perf_counter() - start
        return Timing(seconds, seconds)
    rounds = [_measure_round(call) for _ in range(_ROUNDS)]
    return Timing(min(timing.host for timing in rounds), min(timing.device for timing in rounds))


def _measure_round(call: Callable[[], object]) -> Timing:
    first, last = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    # The stream is held up while the calls are queued, or the events would time Python.
    stall_cuda_stream(_HEAD_START_CYCLES)
    first.record()
    start = time.perf_counter()
    for _ in range(_CALLS):
        call()
    host = time.perf_counter() - start
    last.record()
    last.synchronize()
    return Timing(host / _CALLS, first.elapsed_time(last) / 1e3 / _CALLS)
