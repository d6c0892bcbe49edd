"""Sessions on ONNX Runtime's CPU and CUDA providers."""

import functools
import re
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from blockwave.errors import BlockwaveError, InputError, UnavailableError, summarize
from blockwave.graph import implementation_of, operators_in, read_model
from blockwave.plugins import cpu, cuda
from blockwave.plugins.cuda.driver import require_gpu
from blockwave.runtime.backends._adapting import could_use_kernels, take_native_nodes, write_adapted
from blockwave.runtime.backends._devices import context_of, current_gpu, torch_stream
from blockwave.runtime.session import Origin, Session
from blockwave.signature import read_signature

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_FATAL_MESSAGES_ONLY = 4
# In a profiled session's folder, the graph that it really runs.
OPTIMIZED_MODEL = "optimized.onnx"


@contextmanager
def _translated(context: str, kind: type[BlockwaveError]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reason = re.sub(r"^\[ONNXRuntimeError\] : \d+ : [A-Z_]+ : ", "", summarize(error))
        raise kind(f"{context}: {reason}") from error


def native_operators(device: str) -> set[str]:
    """Those of blockwave's operators that ONNX Runtime has a kernel for, on "cpu" or "cuda". The others are lowered."""
    kernels = {"cpu": cpu, "cuda": cuda}[device]
    return set(kernels.IMPLEMENTED_OPERATORS) if kernels.is_compiled() else set()


def _usable_operators(backend: str, gpu: int) -> set[str]:
    """Warns where that leaves the slower portable form."""
    if backend == "cpu":
        if not cpu.is_compiled():
            _warn_once_of_missing_kernel()
        return native_operators(backend)
    try:
        with context_of(gpu):
            cuda.require_kernels()
    except UnavailableError as error:
        warnings.warn(f"the GPU runs the slower portable form: {error}", RuntimeWarning, stacklevel=1)
        return set()
    return native_operators(backend)


@functools.cache
def _warn_once_of_missing_kernel() -> None:
    warnings.warn(
        "blockwave's native kernel was not compiled, so the CPU runs the portable form, which is several times "
        "slower; install g++ or clang++, then reinstall blockwave",
        RuntimeWarning,
        stacklevel=1,
    )


class OnnxRuntimeSession(Session):
    def __init__(self, path: Path, backend: str, threads: int | None, profile_folder: Path | None = None) -> None:
        import onnxruntime

        model = read_model(path)
        signature = read_signature(model)
        if any(spec.dtype == "bfloat16" for spec in (*signature.inputs, *signature.outputs)):
            raise UnavailableError(f"{path} is in bfloat16, which only TensorRT runs; export it in float16 or float32")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        # Every error is raised, so logging it too would only repeat it.
        options.log_severity_level = _FATAL_MESSAGES_ONLY
        # A memory pattern is kept for every input shape ever seen.
        options.enable_mem_pattern = not signature.axes
        if profile_folder is not None:
            options.enable_profiling, options.profile_file_prefix = True, str(profile_folder / "profile")
            options.optimized_model_filepath = str(profile_folder / OPTIMIZED_MODEL)
            options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")

        self._gpu = 0
        providers: list[Any] = [_CPU]
        if backend == "cuda":
            require_gpu("the cuda back end")
            self._gpu = current_gpu()
            if _CUDA not in onnxruntime.get_available_providers():
                raise UnavailableError("the cuda back end needs onnxruntime-gpu in place of onnxruntime")
            onnxruntime.preload_dlls()
            providers.insert(0, (_CUDA, {"device_id": self._gpu, "use_tf32": 0}))

        native = _usable_operators(backend, self._gpu) if could_use_kernels(model) else set()
        source = path
        if take_native_nodes(model, native):
            # The session may map the weights from their file, so the folder lives as long as it does.
            self._folder = tempfile.TemporaryDirectory(prefix="blockwave-")
            source = write_adapted(model, path, native, Path(self._folder.name))
        uses_kernels = bool(operators_in(model) & native)
        implementation = implementation_of(model, "native" if uses_kernels else "portable")
        if uses_kernels:
            cpu.instruction_set()  # raises if BLOCKWAVE_CPU_ISA names one that this CPU lacks
            options.register_custom_ops_library(str(cpu.library_path()))
        del model  # or its weights would be in memory beside the session's

        with _translated(f"ONNX Runtime cannot load {path}", InputError):
            self._session = onnxruntime.InferenceSession(source, options, providers, enable_fallback=False)
        # Where CUDA fails to start, ONNX Runtime carries on with the CPU and raises nothing.
        if backend == "cuda" and _CUDA not in self._session.get_providers():
            raise UnavailableError(
                "ONNX Runtime could not start CUDA; install the CUDA and cuDNN that it was built for"
            )
        super().__init__(backend, implementation, Origin(signature, path.absolute()))

    def _run_on_host(self, feeds: dict[str, np.ndarray]) -> Sequence[np.ndarray]:
        with _translated("the run failed", BlockwaveError):
            results: list[np.ndarray] = self._session.run(None, feeds)
        return results

    def _run_on_device(self, feeds: dict[str, Any], device: Any) -> Sequence[Any]:
        from torch.utils.dlpack import from_dlpack

        self._wait_for_torch(device)
        binding, place = self._session.io_binding(), (device.type, device.index or 0)
        for name, tensor in feeds.items():
            dtype = np.dtype(str(tensor.dtype).removeprefix("torch."))
            binding.bind_input(name, *place, dtype, tuple(tensor.shape), tensor.data_ptr())
        for spec in self.outputs:
            binding.bind_output(spec.name, *place)
        with _translated("the run failed", BlockwaveError):
            self._session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        # Copied to torch's memory: ONNX Runtime would reuse its own without waiting for torch's streams.
        borrowed = [from_dlpack(value) for value in binding.get_outputs()]
        results = [  # DLPack carries bool as uint8
            tensor.bool().clone() if spec.dtype == "bool" else tensor.clone()
            for spec, tensor in zip(self.outputs, borrowed, strict=True)
        ]
        self._wait_for_torch(device)
        return results

    def _wait_for_torch(self, device: Any) -> None:
        """ONNX Runtime runs on streams of its own, which would not wait for torch's."""
        if device.type == "cuda":
            torch_stream(device, self._gpu).synchronize()


def end_profiling(session: OnnxRuntimeSession) -> Path:
    """The file of its events."""
    return Path(session._session.end_profiling())
