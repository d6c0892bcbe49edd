"""FftConv's arithmetic for GPUs, on torch tensors. The same code runs on host memory in tests."""

from blockwave.plugins.cuda._convolver import Convolver
from blockwave.plugins.cuda._memory import DeviceMemory, Memory, require_cuda

__all__ = ["Convolver", "DeviceMemory", "Memory", "require_cuda"]
