"""One TensorRT execution context: gives it shapes and addresses, and queues its runs one after another."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from blockwave.plugins.cuda.driver import Context, Event, Stream
from blockwave.plugins.tensorrt import failures
from blockwave.plugins.tensorrt.bindings import import_tensorrt
from blockwave.runtime.backends._engine_memory import EngineTensor, Memory, Shape, aligned_array

# The handles of the null, legacy and per-thread streams.
_DEFAULT_STREAMS = (0, 1, 2)


@dataclass(frozen=True)
class Engine:
    """A deserialized engine, and what all its execution contexts share."""

    handle: Any
    runtime: Any  # which must outlive the engine
    inputs: Sequence[EngineTensor]
    outputs: Sequence[EngineTensor]
    cuda: Context
    stream: Stream

    def input_shapes(self, feeds: Mapping[str, Any]) -> list[Shape]:
        return [tuple(feeds[tensor.name].shape) for tensor in self.inputs]


class Execution:
    """One thread at a time may use it, with the engine's CUDA context current.

    Attributes:
        shapes: The input shapes of the last run, or None if it failed.
    """

    def __init__(self, engine: Engine, log: failures.FailureLog, profiler: Any = None) -> None:
        self._engine = engine
        self._inputs_ready, self._finished = Event(engine.cuda), Event(engine.cuda)
        self._context = engine.handle.create_execution_context()
        if self._context is None:
            raise log.error("there is no room on the GPU for an execution context")
        self._profiler = profiler  # which must outlive the context
        if profiler is not None:
            self._context.profiler = profiler
        self.shapes: list[Shape] | None = None
        self._output_shapes: list[Shape] = []
        self._has_shape_inputs = any(tensor.on_host for tensor in engine.inputs)
        self._allocators: dict[str, Any] = {}
        self._last_stream: int | None = None

    def __del__(self) -> None:
        if hasattr(self, "_context"):
            self._engine.cuda.release(self._destroy_context)

    def _destroy_context(self) -> None:
        """TensorRT frees a context's memory without waiting for its runs."""
        self._finished.wait_quietly()
        self._context = None

    @property
    def waits_for_gpu(self) -> bool:
        """Whether a run has to, in order to learn a shape. It is known after the first run."""
        return bool(self._allocators) or self._has_shape_inputs or any(t.on_host for t in self._engine.outputs)

    def run(
        self, feeds: Mapping[str, Any], memory: Memory, stream: int, log: failures.FailureLog, capturing: bool = False
    ) -> list[Any]:
        """Queue one run. Work that is queued on `stream` later sees its results."""
        shapes, earlier_shapes = self._engine.input_shapes(feeds), self.shapes
        self.shapes = None
        host_arrays: dict[str, np.ndarray] = {}

        for tensor, shape in zip(self._engine.inputs, shapes, strict=True):
            if tensor.on_host:
                array = host_arrays[tensor.name] = aligned_array(shape, tensor.dtype)
                array[...] = memory.to_host(feeds[tensor.name])
                self._set_address(tensor, array.ctypes.data, log)
            else:
                self._set_address(tensor, memory.place_input(tensor, feeds[tensor.name]), log)
        if shapes != earlier_shapes or self._has_shape_inputs:
            self._set_shapes(shapes, log)

        for tensor, shape in zip(self._engine.outputs, self._output_shapes, strict=True):
            if tensor.on_host:
                array = host_arrays[tensor.name] = aligned_array(shape, tensor.dtype)
                self._set_address(tensor, array.ctypes.data, log)
            elif tensor.name in self._allocators:
                self._allocators[tensor.name].start(memory)
            else:
                self._set_address(tensor, memory.allocate_output(tensor, shape), log)

        if capturing:
            self._enqueue(stream, log)
        elif stream in _DEFAULT_STREAMS and not self.waits_for_gpu:
            self._enqueue_beside(stream, log)
        else:
            self._enqueue_in_turn(stream, log)
        self.shapes = shapes

        results = []
        for tensor, shape in zip(self._engine.outputs, self._output_shapes, strict=True):
            if tensor.on_host:
                results.append(memory.from_host(host_arrays[tensor.name]))
            elif tensor.name in self._allocators:
                results.append(self._allocators[tensor.name].finish(log))
            else:
                results.append(memory.result(tensor, shape, 0))
        return results

    def _set_address(self, tensor: EngineTensor, address: int, log: failures.FailureLog) -> None:
        if not self._context.set_tensor_address(tensor.name, address):
            raise log.error(f"TensorRT refused the address of '{tensor.name}'")

    def _set_shapes(self, shapes: Sequence[Shape], log: failures.FailureLog) -> None:
        for tensor, shape in zip(self._engine.inputs, shapes, strict=True):
            if not self._context.set_input_shape(tensor.name, shape):
                raise log.error(f"TensorRT refused the shape {shape} for '{tensor.name}'")
        dimensions = [self._context.get_tensor_shape(tensor.name) for tensor in self._engine.outputs]
        if log.messages:
            raise log.error("")
        self._output_shapes = list(map(tuple, dimensions))
        for tensor, shape in zip(self._engine.outputs, self._output_shapes, strict=True):
            if -1 in shape and tensor.name not in self._allocators:
                allocator = _allocator_type()(tensor)
                if not self._context.set_output_allocator(tensor.name, allocator):
                    raise log.error(f"TensorRT refused an allocator for '{tensor.name}'")
                self._allocators[tensor.name] = allocator

    def _enqueue_beside(self, default_stream: int, log: failures.FailureLog) -> None:
        """On a default stream, TensorRT makes the host wait. So the run goes to our stream, between two events."""
        own_stream = self._engine.stream.handle
        self._inputs_ready.record(default_stream)
        self._inputs_ready.hold_back(own_stream)
        try:
            self._enqueue_in_turn(own_stream, log)
        finally:
            self._finished.hold_back(default_stream)

    def _enqueue_in_turn(self, stream: int, log: failures.FailureLog) -> None:
        """All runs use the context's one scratch memory, so two streams must not run it at once."""
        if stream != self._last_stream or stream in _DEFAULT_STREAMS:
            self._finished.hold_back(stream)
        try:
            self._enqueue(stream, log)
        finally:  # a run that fails may have queued some of its work
            self._finished.record(stream)
            self._last_stream = stream

    def _enqueue(self, stream: int, log: failures.FailureLog) -> None:
        # TensorRT may log a plugin's failure and still report success.
        if not self._context.execute_async_v3(stream) or log.messages:
            raise log.error("TensorRT gave no reason")


@functools.cache
def _allocator_type() -> Any:
    trt = import_tensorrt()

    class OutputAllocator(trt.IOutputAllocator):  # type: ignore[misc,name-defined]
        """For an output whose shape depends on data. TensorRT calls it in the middle of a run."""

        def __init__(self, tensor: EngineTensor) -> None:
            trt.IOutputAllocator.__init__(self)
            self._tensor = tensor

        def start(self, memory: Memory) -> None:
            self._memory = memory
            self._offset: int | None = None
            self._shape: Shape | None = None

        @failures.recorded
        def reallocate_output_async(self, name: str, current: int, size: int, alignment: int, stream: int) -> int:
            elements = (size + alignment) // self._tensor.dtype.itemsize + 1
            address = self._memory.allocate_output(self._tensor, (elements,))
            self._offset = -address % max(alignment, 1)
            return address + self._offset

        def reallocate_output(self, name: str, current: int, size: int, alignment: int) -> int:
            return self.reallocate_output_async(name, current, size, alignment, 0)

        @failures.recorded
        def notify_shape(self, name: str, shape: Any) -> None:
            self._shape = tuple(shape)

        def finish(self, log: failures.FailureLog) -> Any:
            memory = self._memory
            del self._memory  # which holds the caller's results
            if self._shape is None or (self._offset is None and 0 not in self._shape):
                raise log.error(f"TensorRT did not produce '{self._tensor.name}'")
            if self._offset is None:
                memory.allocate_output(self._tensor, self._shape)
            return memory.result(self._tensor, self._shape, self._offset or 0)

    return OutputAllocator
