"""Tensors over memory that somebody else owns, and work queued on their stream."""

import ctypes
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace

import torch
from torch import Tensor

from blockwave._errors import UnavailableError


class Memory:
    def tensor(self, address: int, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        return self._bytes(address, math.prod(shape) * dtype.itemsize).view(dtype).view(*shape)

    def on_stream(self, stream: int) -> AbstractContextManager[object]:
        raise NotImplementedError

    def _bytes(self, address: int, count: int) -> Tensor:
        raise NotImplementedError


class DeviceMemory(Memory):
    def on_stream(self, stream: int) -> AbstractContextManager[object]:
        require_cuda()
        return torch.cuda.stream(torch.cuda.ExternalStream(stream) if stream else torch.cuda.default_stream())

    def _bytes(self, address: int, count: int) -> Tensor:
        # As bytes, because the interface has no bfloat16. Version 2 has no stream to wait for.
        interface = {"data": (address, False), "shape": (count,), "typestr": "|u1", "version": 2}
        return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")


class HostMemory(Memory):
    """Lets the plugin's callbacks be driven where there is no GPU."""

    def on_stream(self, stream: int) -> AbstractContextManager[object]:
        return nullcontext()

    def _bytes(self, address: int, count: int) -> Tensor:
        return torch.frombuffer((ctypes.c_uint8 * count).from_address(address), dtype=torch.uint8)


def require_cuda() -> None:
    if not torch.cuda.is_available():
        raise UnavailableError(
            f"the FftConv plugin runs on torch's CUDA build, and torch {torch.__version__} sees no GPU"
        )
