"""Times the plugin's arithmetic against other ways to convolve on a GPU. `scripts/gpu_check.py` runs this."""

import argparse
import math
import sys
import time
import warnings
from collections.abc import Iterable

import torch
import triton
from torch import Tensor

from benchmarks import gpu_peers
from benchmarks.gpu_peers import Run
from benchmarks.gpu_workloads import with_full_batches
from benchmarks.workloads import Workload
from blockwave.errors import summarize
from blockwave.plugins.cuda import Convolver, DeviceMemory
from blockwave.plugins.cuda._fused import SIDES, Fused
from blockwave.plugins.cuda._memory import HostMemory
from blockwave.plugins.cuda._plan import Problem
from blockwave.plugins.cuda._stopwatch import Timing, measure

# By dtype: our largest error, and the gain over torch.fft that is aimed at on an H100 where a kernel fits a tile.
_TOLERANCES = {torch.float32: 2e-6, torch.float16: 1e-3}
_TARGETS = {torch.float32: 2, torch.float16: 4}
# A peer gets much more room: this only rules out overflow and mistakes.
_PEER_TOLERANCE = 1e-2
_SLOW_SECONDS = 0.05
_HEADINGS = [
    "workload", "batch", "dtype", "method", "error", "blockwave", "its host side", *gpu_peers.PEERS, "copy",
    "gain over torch.fft", "gain with no graph", "target",
]  # fmt: skip


class Row:
    def __init__(self, workload: Workload, dtype: torch.dtype, device: torch.device, notes: list[str]) -> None:
        self.workload, self.notes = workload, notes
        self.name = [workload.name, str(workload.input[0]), str(dtype).removeprefix("torch.")]
        torch.manual_seed(0)
        self.x = torch.randn(workload.input, device=device).to(dtype)
        self.w = (torch.randn(workload.weight, device=device) / math.sqrt(math.prod(workload.weight[1:]))).to(dtype)
        self.expected = gpu_peers.reference(workload, self.x[[0, -1]], self.w)
        self.passed = False

    def cells(self) -> list[str]:
        workload, x, w = self.workload, self.x, self.w
        convolver, memory = (
            Convolver(workload.pads, workload.group, True),
            (DeviceMemory if x.is_cuda else HostMemory)(),
        )
        y = x.new_full(workload.output, math.nan)
        buffers = [(tensor.data_ptr(), tuple(tensor.shape), tensor.dtype) for tensor in (x, w, y)]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            memory.enqueue(convolver, buffers, 0)
        self.notes += [str(warning.message) for warning in caught]
        error = self._error(y)
        self.passed = error <= _TOLERANCES[x.dtype]
        ours = measure(lambda: memory.enqueue(convolver, buffers, 0), x.device)

        peers = {name: self._fastest(name, make(workload, x, w)) for name, make in gpu_peers.PEERS.items()}
        (copy,) = gpu_peers.copy(workload, x, w)
        copy()
        times = [ours.device, ours.host, *(t and t.device for t in peers.values()), self._time(copy).device]
        return [
            *self.name,
            str(convolver.last_method),
            f"{error:.1e}{'' if self.passed else ' FAILED'}",
            *("-" if seconds is None else f"{seconds * 1e6:.1f}" for seconds in times),
            *self._gains(ours, peers["torch.fft"]),
        ]

    def _gains(self, ours: Timing, bar: Timing | None) -> list[str]:
        if bar is None:
            return ["-"] * 3
        x, workload = self.x, self.workload
        problem = Problem(workload.input, workload.weight, workload.pads, workload.group, True, x.dtype, x.device)
        target = _TARGETS[x.dtype] if any(Fused.fits(problem, side) for side in SIDES) else 1
        gain = bar.device / ours.device
        verdict = f"{target}: {'met' if gain >= target else 'missed'}" if x.is_cuda else "-"
        return [f"{gain:.2f}", f"{bar.eager / ours.eager:.2f}", verdict]

    def _error(self, y: Tensor) -> float:
        return float((y[[0, -1]].double() - self.expected).norm() / self.expected.norm())

    def _fastest(self, name: str, variants: Iterable[Run]) -> Timing | None:
        timings, context = [], f"{name} on {', '.join(self.name)}"
        try:
            for run in variants:
                if (error := self._error(run())) <= _PEER_TOLERANCE:
                    timings.append(self._time(run))
                else:
                    self.notes.append(f"skipped a variant of {context}: its error is {error:.1e}")
        except gpu_peers.Skipped as reason:
            self.notes.append(f"skipped {name} on {self.workload.name} at batch {len(self.x)}: {reason}")
        except Exception as error:
            self.notes.append(f"{context} failed: {summarize(error)}")
        return min(timings, key=lambda timing: timing.device, default=None)

    def _time(self, run: Run) -> Timing:
        """`run` must have run before. One that is slow is timed once."""
        wait = torch.cuda.synchronize if self.x.is_cuda else torch.cpu.synchronize
        wait()
        start = time.perf_counter()
        run()
        wait()
        seconds = time.perf_counter() - start
        return Timing(0, seconds) if seconds > _SLOW_SECONDS else measure(run, self.x.device)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="run tiny workloads on the CPU")
    rehearse = parser.parse_args().rehearse
    device = torch.device("cpu") if rehearse else torch.device("cuda", torch.cuda.current_device())
    torch.set_grad_enabled(False)
    torch.backends.cudnn.conv.fp32_precision = "ieee"
    torch.backends.cudnn.benchmark = True
    place = "the CPU, so these times say nothing about a GPU" if rehearse else torch.cuda.get_device_name(device)
    print(f"torch {torch.__version__} and Triton {triton.__version__} on {place}. Times are in microseconds.\n")
    print(f"| {' | '.join(_HEADINGS)} |\n|---|{'--:|' * (len(_HEADINGS) - 1)}")
    notes: list[str] = []
    passed = True
    for workload in with_full_batches(rehearse):
        for dtype in _TOLERANCES:
            row = Row(workload, dtype, device, notes)
            print(f"| {' | '.join(row.cells())} |", flush=True)
            passed &= row.passed
            del row
            torch.cuda.empty_cache()
    print("", *dict.fromkeys(notes), sep="\n")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
