"""Sessions on a TensorRT engine."""

import functools
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from blockwave.errors import BlockwaveError, InputError, UnavailableError, explained
from blockwave.plugins.cuda import driver
from blockwave.plugins.tensorrt import failures
from blockwave.plugins.tensorrt.bindings import import_tensorrt
from blockwave.runtime.backends._devices import context_of, current_gpu, torch_stream
from blockwave.runtime.backends._engine_loader import deserialize_engine, prepare_plugins
from blockwave.runtime.backends._engine_memory import EngineTensor, SessionBuffers, Shape, TorchTensors
from blockwave.runtime.backends._execution import Engine, Execution
from blockwave.runtime.backends._manifest import Manifest
from blockwave.runtime.session import Origin, Session
from blockwave.signature import Signature

_DTYPES = {"FLOAT": "float32", "HALF": "float16", "BF16": "bfloat16"}
_FAILED = "the run failed"


class EngineSession(Session):
    def __init__(self, path: Path, source: Path | None = None) -> None:
        manifest = Manifest.read(path)
        trt = import_tensorrt()
        manifest.check_library(trt, path)
        prepare_plugins(path, manifest)
        driver.require_gpu(f"running {path}")

        self._gpu = current_gpu()
        cuda = context_of(self._gpu)
        with cuda, failures.watching(f"TensorRT cannot open {path}") as log:
            handle, runtime = deserialize_engine(path, manifest, log)
            inputs, outputs = _tensors_of(handle, manifest.signature, path)
            self._engine = Engine(handle, runtime, inputs, outputs, cuda, driver.Stream(cuda))
            self._execution: Execution | None = Execution(self._engine, log)
        self._device_buffers = SessionBuffers(cuda, self._engine.stream)
        # A CUDA graph holds its execution context's state, so later runs and other graphs leave that context alone.
        self._captured: dict[tuple[int, int, tuple[Shape, ...]], Execution] = {}
        self._lock = threading.Lock()
        super().__init__("tensorrt", manifest.implementation, Origin(manifest.signature, source, manifest.tf32))

    def _run_on_host(self, feeds: dict[str, np.ndarray]) -> Sequence[np.ndarray]:
        stream = self._engine.stream
        with self._lock, self._engine.cuda, explained(_FAILED, BlockwaveError), failures.watching(_FAILED) as log:
            try:
                return self._uncaptured(log).run(feeds, self._device_buffers, stream.handle, log)
            finally:
                stream.synchronize()

    def _run_on_device(self, feeds: dict[str, Any], device: Any) -> Sequence[Any]:
        stream = torch_stream(device, self._gpu)
        handle, memory = stream.cuda_stream, TorchTensors(stream, device, self._torch_dtypes)
        with self._lock, self._engine.cuda, explained(_FAILED, BlockwaveError), failures.watching(_FAILED) as log:
            # The null stream cannot be captured.
            if handle and (capture := driver.capture_id(handle)) is not None:
                return self._for_capture(feeds, capture, handle).run(feeds, memory, handle, log, capturing=True)
            return self._uncaptured(log).run(feeds, memory, handle, log)

    @functools.cached_property
    def _torch_dtypes(self) -> dict[str, Any]:
        return {tensor.name: getattr(sys.modules["torch"], tensor.dtype.name) for tensor in self._engine.outputs}

    def _uncaptured(self, log: failures.FailureLog) -> Execution:
        if self._execution is None:
            self._execution = Execution(self._engine, log)
        return self._execution

    def _for_capture(self, feeds: dict[str, Any], capture: int, stream: int) -> Execution:
        """TensorRT's first run at new shapes cannot be captured, so a graph takes the context that has just run."""
        shapes = self._engine.input_shapes(feeds)
        key = (capture, stream, tuple(shapes))
        if key not in self._captured:
            if self._execution is None or self._execution.shapes != shapes:
                raise InputError("before capturing each CUDA graph, run the session once on inputs of the same shapes")
            if self._execution.waits_for_gpu:
                raise InputError("a CUDA graph cannot hold this engine, because it has shapes that depend on values")
            self._captured[key], self._execution = self._execution, None
        return self._captured[key]


@contextmanager
def reporting_layers(session: EngineSession, report: Callable[[str, float], None]) -> Iterator[None]:
    """Each run in the block reports every layer's name and milliseconds. A context keeps a profiler, so it is new."""
    trt = import_tensorrt()

    class Profiler(trt.IProfiler):  # type: ignore[misc,name-defined]
        @failures.recorded
        def report_layer_time(self, layer_name: str, ms: float) -> None:
            report(layer_name, ms)

    with session._lock, session._engine.cuda, failures.watching("cannot profile the engine") as log:
        session._execution = None  # to make room
        session._execution = Execution(session._engine, log, Profiler())
    try:
        yield
    finally:
        session._execution = None


def _tensors_of(engine: Any, signature: Signature, path: Path) -> tuple[list[EngineTensor], list[EngineTensor]]:
    """The inputs and the outputs, in the signature's order. TensorRT's parser may have changed their names or types."""
    trt = import_tensorrt()
    specs = {spec.name: spec for spec in (*signature.inputs, *signature.outputs)}
    names = {engine.get_tensor_name(index) for index in range(engine.num_io_tensors)}
    if strangers := (names - set(specs)) | ({spec.name for spec in signature.outputs} - names):
        raise UnavailableError(f"{path} and its model differ in the tensor '{min(strangers)}'; run the ONNX file")
    tensors = {}
    for name in names:
        type_name = engine.get_tensor_dtype(name).name
        found = _DTYPES.get(type_name, type_name.lower())
        if found != ("float32" if specs[name].dtype == "complex64" else specs[name].dtype):
            raise UnavailableError(
                f"'{name}' is {specs[name].dtype}, which TensorRT made {found} in {path}; run the ONNX file"
            )
        tensors[name] = EngineTensor(name, np.dtype(found), engine.get_tensor_location(name) == trt.TensorLocation.HOST)
    inputs = [tensors[spec.name] for spec in signature.inputs if spec.name in tensors]
    return inputs, [tensors[spec.name] for spec in signature.outputs]
