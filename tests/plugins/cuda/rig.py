"""Drives the plugin's arithmetic as TensorRT does: on raw pointers, on a stream and in graphs that are not torch's.

The `check_` files run on this. With TRITON_INTERPRET=1 the same lines run on host memory, in a process of their own.
"""

import ctypes
import functools
import math
import os
from unittest import mock

import torch

from blockwave.ops import conv_output_shape
from blockwave.plugins.cuda import Convolver, DeviceMemory, _capture
from blockwave.plugins.cuda._memory import HostMemory
from blockwave.plugins.cuda._selection import Selector

ON_GPU = os.environ.get("TRITON_INTERPRET") != "1"
# Odd, so that no tensor is aligned to more than its element.
_GUARD = 257


class Gpu:
    device, memory = "cuda", DeviceMemory
    _NON_BLOCKING, _STRICTEST_CAPTURE = 1, 0

    def __init__(self):
        torch.zeros(1, device="cuda")  # makes torch's context the current one
        self._stream = ctypes.c_void_p()
        self._call("cuStreamCreate", ctypes.byref(self._stream), self._NON_BLOCKING)
        self.stream = self._stream.value

    def _call(self, name, *arguments):
        status = getattr(_capture.driver(), name)(*arguments)
        assert status == 0, f"{name} gave CUDA error {status}"

    def wait(self):
        torch.cuda.synchronize()

    def release_memory(self):
        torch.cuda.empty_cache()

    def memory_in_use(self):
        return torch.cuda.memory_allocated(), torch.cuda.memory_reserved()

    def capture(self, enqueue):
        """Gives a function that launches the graph."""
        graph, launchable = ctypes.c_void_p(), ctypes.c_void_p()
        self._call("cuStreamBeginCapture_v2", self._stream, self._STRICTEST_CAPTURE)
        try:
            enqueue()
        finally:
            self._call("cuStreamEndCapture", self._stream, ctypes.byref(graph))
        self._call("cuGraphInstantiateWithFlags", ctypes.byref(launchable), graph, ctypes.c_ulonglong(0))
        self._call("cuGraphDestroy", graph)
        return lambda: self._call("cuGraphLaunch", launchable, self._stream)


class Host:
    """There are no graphs here, so a launch runs again what a capture would have recorded."""

    device, memory, stream = "cpu", HostMemory, 0

    def __init__(self):
        from tests.plugins.cuda import interpreter

        interpreter.speed_up()

    def wait(self):
        pass

    def release_memory(self):
        pass

    def memory_in_use(self):
        return ()

    def capture(self, enqueue):
        def launch():
            with mock.patch.object(_capture, "is_capturing", return_value=True):
                enqueue()

        return launch


@functools.cache
def rig():
    return Gpu() if ON_GPU else Host()


class Forcing(Selector):
    def __init__(self, make_plan):
        self.choose = self.recall = make_plan


class Buffers:
    """X, W and Y, each between two runs of NaN, which a stray read would spread and a stray write would change."""

    def __init__(self, node, x_shape, w_shape, dtype):
        self.node = node
        shapes = x_shape, w_shape, conv_output_shape(x_shape, w_shape, node.pads, node.group)
        self._blocks = [
            torch.full((math.prod(shape) + 2 * _GUARD,), math.nan, dtype=dtype, device=rig().device) for shape in shapes
        ]
        self.x, self.w, self.y = (b[_GUARD:-_GUARD].view(shape) for b, shape in zip(self._blocks, shapes, strict=True))

    def enqueue(self):
        described = [(tensor.data_ptr(), tuple(tensor.shape), tensor.dtype) for tensor in (self.x, self.w, self.y)]
        self.node.memory.enqueue(self.node.convolver, described, rig().stream)

    def run(self, x, w, launch=None):
        self.x.copy_(x)
        self.w.copy_(w)
        self.y.fill_(math.nan)
        rig().wait()
        (launch or self.enqueue)()
        rig().wait()
        assert all(block[:_GUARD].isnan().all() and block[-_GUARD:].isnan().all() for block in self._blocks)
        return self.y.to("cpu", copy=True)


class Node:
    """One plugin of one execution context. With `graphs`, every result comes from a graph's launch."""

    def __init__(self, pads, group, constant, selector, graphs=False):
        self.pads, self.group, self._constant, self._graphs = tuple(pads), group, constant, graphs
        self.convolver, self.memory = Convolver(pads, group, constant, selector), rig().memory()
        self._launches = {}

    def __call__(self, x, w):
        if not self._graphs or not len(x):
            return Buffers(self, x.shape, w.shape, x.dtype).run(x, w)
        if x.shape not in self._launches:
            buffers = Buffers(self, x.shape, w.shape, x.dtype)
            if ON_GPU:  # on other values, so that the graph cannot pass by this run's work
                buffers.run(torch.ones_like(x), w if self._constant else torch.ones_like(w))
            self._launches[x.shape] = buffers, rig().capture(buffers.enqueue)
        buffers, launch = self._launches[x.shape]
        return buffers.run(x, w, launch)
