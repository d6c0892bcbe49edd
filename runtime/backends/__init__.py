"""Sessions on ONNX Runtime and TensorRT, the engine builder, and the choice among them."""

from blockwave.runtime.backends._adapting import could_use_kernels, lowered, take_native_nodes
from blockwave.runtime.backends._choice import load, load_on_gpu
from blockwave.runtime.backends._devices import context_of
from blockwave.runtime.backends._engine_builder import build_engine
from blockwave.runtime.backends._inner_tensors import open_in_memory, run_by_name
from blockwave.runtime.backends._manifest import Manifest, engine_built_from, is_engine, manifest_path
from blockwave.runtime.backends._onnxruntime import native_operators
from blockwave.runtime.backends._optimization_profile import profile_shapes
from blockwave.runtime.backends._profiling import NodeTime, profile

__all__ = [
    "Manifest",
    "NodeTime",
    "build_engine",
    "context_of",
    "could_use_kernels",
    "engine_built_from",
    "is_engine",
    "load",
    "load_on_gpu",
    "lowered",
    "manifest_path",
    "native_operators",
    "open_in_memory",
    "profile",
    "profile_shapes",
    "run_by_name",
    "take_native_nodes",
]
