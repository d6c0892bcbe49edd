"""Wall-clock time of a call that has finished its work when it returns."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_WARM_UP_CALLS = 2
_LEAST_CALLS = 3


@dataclass(frozen=True)
class Timing:
    """In seconds."""

    median: float
    p95: float
    mean: float
    calls: int


def measure(call: Callable[[], object], seconds: float = 1.0) -> Timing:
    """Warm up for a fifth of `seconds`, then time calls for the whole of it."""
    _repeat(call, seconds / 5, _WARM_UP_CALLS)
    times = _repeat(call, seconds, _LEAST_CALLS)
    return Timing(float(np.median(times)), float(np.percentile(times, 95)), float(np.mean(times)), len(times))


def _repeat(call: Callable[[], object], seconds: float, least: int) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < least or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times
