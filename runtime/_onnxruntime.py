"""Sessions on ONNX Runtime's CPU and CUDA providers."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from blockwave._contract import fft_conv_nodes, implementation_of
from blockwave._errors import BlockwaveError, InputError, UnavailableError, explained, summarize
from blockwave._onnx_files import read_model
from blockwave._signature import Signature, read_signature, usual_sizes
from blockwave.plugins import cpu
from blockwave.runtime._devices import await_torch, current_gpu, require_gpu
from blockwave.runtime._session import Session

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_FATAL_MESSAGES_ONLY = 4


@contextmanager
def _translated(context: str, kind: type[BlockwaveError]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise kind(
            f"{context}: {re.sub(r'^.ONNXRuntimeError. : [0-9]+ : [A-Z_]+ : ', '', summarize(error))}"
        ) from error


def _write_portable(path: Path, signature: Signature, folder: Path) -> Path:
    import onnx_ir as ir

    from blockwave.plugins.portable._passes import replace_fft_convs

    with explained(f"cannot make the portable form of {path}"):
        model = ir.load(path, format="protobuf")
        replace_fft_convs(model, usual_sizes(signature.axes))
        ir.save(model, folder / "model.onnx", external_data="weights", size_threshold_bytes=1 << 20)
    return folder / "model.onnx"


class OnnxRuntimeSession(Session):
    def __init__(self, path: Path, backend: str, threads: int | None) -> None:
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

        self._gpu = current_gpu()
        providers: list[Any] = [_CPU]
        if backend == "cuda":
            require_gpu("the cuda back end")
            if _CUDA not in onnxruntime.get_available_providers():
                raise UnavailableError("the cuda back end needs onnxruntime-gpu in place of onnxruntime")
            onnxruntime.preload_dlls()
            providers.insert(0, (_CUDA, {"device_id": self._gpu, "use_tf32": 0}))

        native = backend == "cpu" and cpu.is_compiled()
        implementation = implementation_of(model, "native" if native else "portable")
        source = path
        if implementation == "native":
            cpu.instruction_set()
            options.register_custom_ops_library(str(cpu.library_path()))
        elif fft_conv_nodes(model):
            # The session may map the weights from their file, so the folder lives as long as it does.
            self._folder = tempfile.TemporaryDirectory(prefix="blockwave-")
            source = _write_portable(path, signature, Path(self._folder.name))

        with _translated(f"ONNX Runtime cannot load {path}", InputError):
            self._session = onnxruntime.InferenceSession(source, options, providers, enable_fallback=False)
        # Where CUDA fails to start, ONNX Runtime carries on with the CPU and raises nothing.
        if backend == "cuda" and _CUDA not in self._session.get_providers():
            raise UnavailableError(
                "ONNX Runtime could not start CUDA; install the CUDA and cuDNN that it was built for"
            )
        super().__init__(signature, backend, implementation, path.absolute())

    def _run_on_host(self, feeds: dict[str, np.ndarray]) -> Sequence[np.ndarray]:
        with _translated("the run failed", BlockwaveError):
            results: list[np.ndarray] = self._session.run(None, feeds)
        return results

    def _run_on_device(self, feeds: dict[str, Any], device: Any) -> Sequence[Any]:
        from torch.utils.dlpack import from_dlpack

        await_torch(device, self._gpu)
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
        await_torch(device, self._gpu)
        return results
