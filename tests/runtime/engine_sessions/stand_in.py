"""Stands in for TensorRT's runtime, engine and execution context, which cannot be made without a real driver.

All else is the real package's. These refuse what TensorRT refuses, and queue real work on the stand-in driver.
test_engine_sessions.py holds their names and signatures to the real bindings. Nothing here imports torch.
"""

import ctypes
import math
from ctypes import c_size_t, c_uint64, c_void_p
from dataclasses import dataclass

import numpy as np

from blockwave.files import file_digest
from blockwave.plugins.cuda import driver
from blockwave.plugins.tensorrt.bindings import import_tensorrt, logger
from blockwave.runtime.backends import Manifest

trt = import_tensorrt()
TYPES = {"float32": "FLOAT", "float16": "HALF", "bfloat16": "BF16"}
# The network that each serialized engine stands for.
NETWORKS = {}
# What would be undefined behaviour in TensorRT, which reports nothing.
MISUSES = []


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    # An input's largest shape. Outputs have none.
    largest: tuple | None = None
    on_host: bool = False

    def size(self, shape):
        return math.prod(shape) * np.dtype(self.dtype).itemsize


def write_engine(path, network, signature, plugin_layers=0, embeds_plugin=False, onnx_sha256=""):
    path.write_bytes(str(path).encode())
    NETWORKS[path.read_bytes()] = network
    Manifest(
        package=trt.__name__,
        package_version=trt.__version__,
        engine_sha256=file_digest(path),
        onnx_sha256=onnx_sha256,
        implementation="plugin" if plugin_layers else "standard",
        plugin_layers=plugin_layers,
        tf32=False,
        signature=signature,
        embeds_plugin=embeds_plugin,
    ).write(path)
    return path


def copy(target, source, size, stream):
    driver.call("cuMemcpyDtoDAsync_v2", c_uint64(target), c_uint64(source), c_size_t(size), c_void_p(stream))


def upload(target, array, stream):
    source = c_void_p(array.ctypes.data)
    driver.call("cuMemcpyHtoDAsync_v2", c_uint64(target), source, c_size_t(array.nbytes), c_void_p(stream))


def download(array, source, stream):
    target = c_void_p(array.ctypes.data)
    driver.call("cuMemcpyDtoHAsync_v2", target, c_uint64(source), c_size_t(array.nbytes), c_void_p(stream))


def refuse(message):
    logger().log(trt.ILogger.Severity.ERROR, message)
    return False


def current_context():
    context = c_void_p()
    driver.call("cuCtxGetCurrent", ctypes.byref(context))
    return context.value


class Runtime:
    def __init__(self, logger):
        self._host_code_allowed, self._tempfile_flags = False, 3

    @property
    def tempfile_control_flags(self):
        return self._tempfile_flags

    @tempfile_control_flags.setter
    def tempfile_control_flags(self, flags):
        self._tempfile_flags = flags

    @property
    def engine_host_code_allowed(self):
        return self._host_code_allowed

    @engine_host_code_allowed.setter
    def engine_host_code_allowed(self, allowed):
        self._host_code_allowed = allowed

    def deserialize_cuda_engine(self, serialized_engine):
        if serialized_engine not in NETWORKS:
            refuse("The engine plan file is generated on an incompatible device")
            return None
        network = NETWORKS[serialized_engine]
        if getattr(network, "has_host_code", False) and not self._host_code_allowed:
            refuse("Cannot deserialize engine with host code, since engine_host_code_allowed is false")
            return None
        return ICudaEngine(network)


class ICudaEngine:
    def __init__(self, network):
        self._network, self._cuda = network, current_context()
        self._tensors = {tensor.name: tensor for tensor in network.tensors}

    @property
    def num_io_tensors(self):
        return len(self._tensors)

    def get_tensor_name(self, index):
        # TensorRT promises no order.
        return sorted(self._tensors, reverse=True)[index]

    def get_tensor_dtype(self, name):
        dtype = self._tensors[name].dtype
        return getattr(trt.DataType, TYPES.get(dtype, dtype.upper()))

    def get_tensor_location(self, name):
        return trt.TensorLocation.HOST if self._tensors[name].on_host else trt.TensorLocation.DEVICE

    def create_execution_context(self):
        return IExecutionContext(self)


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._tensors = engine, engine._tensors
        self._shapes, self._addresses, self._allocators = {}, {}, {}
        self._shapes_changed, self._captured = True, False
        self._profiler = None
        self._check_gpu()
        self._cuda = driver.Context(driver.current_gpu())
        self._runner = engine._network.start(self._cuda)
        # Each run reads its predecessor's number from the device, then writes its own.
        self._turn, self._numbers_read = driver.Buffer(self._cuda, 8), []

    def __del__(self):
        self._check_gpu()
        # A run that has not finished by now has read nothing.
        if [number[0] for number in self._numbers_read] != list(range(len(self._numbers_read))):
            MISUSES.append("a context ran on two streams at once, or was destroyed while it ran")

    @property
    def profiler(self):
        return self._profiler

    @profiler.setter
    def profiler(self, profiler):
        assert isinstance(profiler, trt.IProfiler)
        self._profiler = profiler

    def set_input_shape(self, name, shape):
        largest = self._tensors[name].largest
        if len(shape) != len(largest) or any(size > most for size, most in zip(shape, largest, strict=True)):
            return refuse(f"Set dimension {shape} for tensor {name} does not satisfy any optimization profiles.")
        if self._shapes.get(name) != tuple(shape):
            if self._captured:
                MISUSES.append("a context's shapes changed after a graph captured it")
            self._shapes[name], self._shapes_changed = tuple(shape), True
        return True

    def set_tensor_address(self, name, memory):
        if name not in self._tensors or memory % 256:
            return refuse(f"the address of {name} must be aligned on 256 bytes")
        self._addresses[name] = memory
        return True

    def set_output_allocator(self, name, output_allocator):
        assert isinstance(output_allocator, trt.IOutputAllocator)
        self._allocators[name] = output_allocator
        return True

    def get_tensor_shape(self, name):
        return trt.Dims(self._runner.output_shapes(self._shapes, self._addresses)[name])

    def execute_async_v3(self, stream_handle):
        self._check_gpu()
        shapes = self._shapes | self._runner.output_shapes(self._shapes, self._addresses)
        for name in self._tensors:
            if name not in self._allocators and (not self._addresses.get(name) or -1 in shapes[name]):
                return refuse(f"Neither address or allocator is set for tensor {name}")
        if driver.capture_id(stream_handle) is not None:
            if self._shapes_changed:
                MISUSES.append("the first run at new shapes was captured")
            self._captured = True
        else:
            if self._captured:
                MISUSES.append("a context ran while a graph could be replaying it")
            self._take_turn(stream_handle)
        self._shapes_changed = False
        succeeded = self._runner.enqueue(shapes, self._addresses, self._allocators, stream_handle)
        for layer in self._engine._network.layer_times() if self._profiler else ():
            self._profiler.report_layer_time(*layer)
        if stream_handle == 0:
            driver.call("cuStreamSynchronize", None)
        return succeeded

    def _take_turn(self, stream):
        self._numbers_read.append(np.full(1, -1))
        if len(self._numbers_read) == 1:
            upload(self._turn.address, np.array([0]), stream)
        download(self._numbers_read[-1], self._turn.address, stream)
        upload(self._turn.address, np.array([len(self._numbers_read)]), stream)

    def _check_gpu(self):
        if not self._engine._cuda or current_context() != self._engine._cuda:
            MISUSES.append("an engine was used outside the CUDA context that it was opened in")
