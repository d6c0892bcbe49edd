"""Chooses a back end for a file."""

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

from blockwave._errors import BlockwaveError, InputError
from blockwave._files import StrPath
from blockwave._onnx_files import model_digest
from blockwave.runtime._build import build_engine
from blockwave.runtime._devices import gpu_count, require_gpu
from blockwave.runtime._engine import EngineSession
from blockwave.runtime._manifest import Manifest, manifest_path
from blockwave.runtime._onnxruntime import OnnxRuntimeSession
from blockwave.runtime._session import Session

BACKENDS = ("auto", "cpu", "cuda", "tensorrt")


def is_engine(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in (".engine", ".plan", ".trt") or (suffix != ".onnx" and manifest_path(path).exists())


def load(path: StrPath, backend: str = "auto", threads: int | None = None) -> Session:
    """Open an ONNX file or an engine. A back end that is named is used, or else this raises.

    "tensorrt" takes the engine beside an ONNX file if it was built from that file, and otherwise
    builds one for this session. "auto" takes such an engine, then "cuda", then "cpu", as this
    machine allows. `threads` is ONNX Runtime's thread count: by default, one for each core.
    """
    path = Path(path)
    if backend not in BACKENDS:
        raise InputError(f"backend is {backend!r}, but must be one of {', '.join(BACKENDS)}")
    if threads is not None and threads < 1:
        raise InputError(f"threads is {threads}, but must be at least 1")
    if is_engine(path):
        if backend not in ("auto", "tensorrt"):
            raise InputError(f"{path} is a TensorRT engine; the {backend} back end takes the ONNX file")
        source = path.with_suffix(".onnx")
        return EngineSession(path, source if engine_built_from(source) == path else None)
    if backend == "tensorrt":
        return _open_with_tensorrt(path)
    if backend == "auto" and gpu_count():
        candidates: list[tuple[str, Callable[[], Session]]] = [("cuda", lambda: load(path, "cuda", threads))]
        if engine := engine_built_from(path):
            candidates.insert(0, ("tensorrt", lambda: EngineSession(engine, path)))
        for name, open_session in candidates:
            try:
                return open_session()
            except BlockwaveError as error:
                warnings.warn(f"not using the {name} back end: {error}", stacklevel=2)
    return OnnxRuntimeSession(path, "cuda" if backend == "cuda" else "cpu", threads)


def engine_built_from(source: Path) -> Path | None:
    engine = source.with_suffix(".engine")
    try:
        return engine if Manifest.read(engine).onnx_sha256 == model_digest(source) else None
    except InputError:
        return None


def _open_with_tensorrt(source: Path) -> Session:
    require_gpu("the tensorrt back end")
    if engine := engine_built_from(source):
        return EngineSession(engine, source)
    with tempfile.TemporaryDirectory() as folder:
        build_engine(source, Path(folder, "model.engine"))
        return EngineSession(Path(folder, "model.engine"), source)
