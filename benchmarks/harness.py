"""Times several calls against each other on a machine whose speed drifts."""

import ctypes
import logging
import os
import platform
import re
import statistics
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnx
import onnxruntime
import torch

from blockwave.plugins import cpu

Key = TypeVar("Key")
THREADS = min(2, os.cpu_count() or 1)
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
# Longer than OpenMP's and ONNX Runtime's threads spin after their last job.
_SETTLE_SECONDS = 0.06


def prepare(threads: int) -> None:
    """Set the process up for timing, and say what it runs on."""
    warnings.simplefilter("ignore")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    packages = ["torch", "onnxruntime", "onnxruntime-gpu", "scipy", "fft-conv-pytorch", "pyFFTW", "ducc0"]
    print(f"{describe_machine(packages)}; {cpu.instruction_set()}; {threads} threads")
    keep_freed_memory()


def keep_freed_memory() -> None:
    """By default glibc returns large blocks to the system, and the peers then pay for page faults on every call."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_M_MMAP_MAX, 0)


def stock_runner(model: onnx.ModelProto, feeds: Mapping[str, np.ndarray], threads: int) -> Callable[[], np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return lambda: session.run(None, feeds)[0]


def in_turns(calls: Mapping[Key, Callable[[], object]], rounds: int, turn_seconds: float = 0.12) -> dict[Key, float]:
    """Each call's median seconds: the median, over its turns, of each turn's median."""
    turns: dict[Key, list[float]] = {key: [] for key in calls}
    for _ in range(rounds):
        for key, call in calls.items():
            if sum(turns[key]) > 2:
                continue  # so slow that noise does not matter
            time.sleep(_SETTLE_SECONDS)
            times: list[float] = []
            while len(times) < 2 or sum(times) < turn_seconds:
                start = time.perf_counter()
                call()
                times.append(time.perf_counter() - start)
            turns[key].append(statistics.median(times[1:]))  # the first call refills the caches
    return {key: statistics.median(times) for key, times in turns.items()}


def relative_error(found: object, expected: np.ndarray) -> float:
    result = np.asarray(found)
    if result.shape != expected.shape:
        raise ValueError(f"a result has shape {result.shape}, not {expected.shape}")
    return float(np.linalg.norm(result - expected) / np.linalg.norm(expected))


def milliseconds(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds * 1e3:.0f}" if seconds >= 1 else f"{seconds * 1e3:.3g}"


def describe_machine(packages: Sequence[str]) -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    versions = {package.name: package.version for package in metadata.distributions()}
    return "; ".join(
        [name[1] if name else platform.machine(), *(f"{p} {versions[p]}" for p in packages if p in versions)]
    )
