"""Tensors over memory that somebody else owns, and work queued on their stream."""

import ctypes
import functools
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace

import torch
from torch import Tensor

from blockwave.errors import UnavailableError
from blockwave.plugins.cuda._convolver import Convolver

Buffer = tuple[int, tuple[int, ...], torch.dtype]  # address, shape, dtype
_CACHED_VIEWS = 64


class Memory:
    def __init__(self) -> None:
        # A view owns nothing and holds no values, and making three takes about as long as a fused kernel runs.
        self._view = functools.lru_cache(_CACHED_VIEWS)(functools.partial(_view, type(self)))

    def enqueue(self, convolver: Convolver, buffers: Sequence[Buffer], stream: int) -> None:
        """Run on X, W and Y, as a plugin is given them."""
        if math.prod(buffers[-1][1]) == 0:
            return
        # What is cached under a caller's inference mode could not be written outside it.
        with self.on_stream(stream), torch.inference_mode():
            x, weight, out = (self._view(*buffer) for buffer in buffers)
            try:
                convolver.run(x, weight, out)
            except BaseException:
                # A caller who ignores TensorRT's status must not read the last run's values.
                out.fill_(math.nan)
                raise

    def on_stream(self, stream: int) -> AbstractContextManager[object]:
        raise NotImplementedError

    @staticmethod
    def bytes_at(address: int, count: int) -> Tensor:
        raise NotImplementedError


def _view(memory: type[Memory], address: int, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    return memory.bytes_at(address, math.prod(shape) * dtype.itemsize).view(dtype).view(*shape)


class DeviceMemory(Memory):
    def __init__(self) -> None:
        require_cuda()
        super().__init__()

    def on_stream(self, stream: int) -> AbstractContextManager[object]:
        return torch.cuda.stream(torch.cuda.ExternalStream(stream) if stream else torch.cuda.default_stream())

    @staticmethod
    def bytes_at(address: int, count: int) -> Tensor:
        # As bytes, because the interface has no bfloat16. Version 2 has no stream to wait for.
        interface = {"data": (address, False), "shape": (count,), "typestr": "|u1", "version": 2}
        view = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")
        if view.data_ptr() != address:  # torch made a copy, and the result would never arrive
            raise ValueError("the engine's tensors are on another GPU than the current one")
        return view


class HostMemory(Memory):
    """Lets the plugin's callbacks be driven where there is no GPU."""

    def on_stream(self, stream: int) -> AbstractContextManager[object]:
        return nullcontext()

    @staticmethod
    def bytes_at(address: int, count: int) -> Tensor:
        return torch.frombuffer((ctypes.c_uint8 * count).from_address(address), dtype=torch.uint8)


def require_cuda() -> None:
    if not torch.cuda.is_available():
        raise UnavailableError(
            f"the FftConv plugin runs on torch's CUDA build, and torch {torch.__version__} sees no GPU"
        )
