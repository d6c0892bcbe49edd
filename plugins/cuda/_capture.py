"""What makes torch's work safe in a CUDA graph that somebody else captures, as TensorRT's callers do."""

import ctypes
import functools
import sys
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_RELAXED = 2  # CU_STREAM_CAPTURE_MODE_RELAXED

# Pools are handed on and never destroyed: torch aborts if that happens while any capture is under way.
_spare_pools: defaultdict[torch.device, list["torch.cuda.MemPool"]] = defaultdict(list)


def is_capturing(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_current_stream_capturing()


@functools.cache
def driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


@contextmanager
def relaxed(device: torch.device) -> Iterator[None]:
    """Let this thread allocate, as a new cuFFT plan does, without spoiling its own or another thread's capture."""
    if device.type != "cuda":
        yield
        return
    mode = ctypes.c_int(_RELAXED)
    exchanged = driver().cuThreadExchangeStreamCaptureMode(ctypes.byref(mode)) == 0
    try:
        yield
    finally:
        if exchanged:
            driver().cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))


class GraphMemory:
    """Scratch memory that nothing else gets while this object lives.

    torch does not know of a capture that it did not start. It would give a freed temporary to the next
    tensor, or back to the driver, while the graph still writes to it on every launch.
    """

    def __init__(self) -> None:
        self._pool: torch.cuda.MemPool | None = None

    @contextmanager
    def in_use(self, device: torch.device) -> Iterator[None]:
        # With cudaMallocAsync, allocations are nodes of the graph itself.
        if device.type != "cuda" or torch.cuda.get_allocator_backend() != "native":
            yield
            return
        if self._pool is None:
            try:
                self._pool = _spare_pools[device].pop()
            except IndexError:
                self._pool = torch.cuda.MemPool()
            weakref.finalize(self, _spare_pools[device].append, self._pool)
        with torch.cuda.use_mem_pool(self._pool, device):
            yield
