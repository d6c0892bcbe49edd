"""Helpers for tests."""

import importlib.util
import os
import subprocess
import sys

import onnx
import onnxruntime
import pytest
import torch

from blockwave.runtime._devices import gpu_count

can_build_engines = importlib.util.find_spec("tensorrt_rtx") or (importlib.util.find_spec("tensorrt") and gpu_count())
needs_tensorrt = pytest.mark.skipif(not can_build_engines, reason="needs tensorrt-rtx, or tensorrt and a GPU")
needs_no_gpu = pytest.mark.skipif(gpu_count() > 0, reason="is about machines with no GPU")


def require_tool(found, reason):
    """Skip on a contributor's machine, and fail in CI."""
    if not found:
        (pytest.fail if os.environ.get("BLOCKWAVE_REQUIRE_TOOLS") else pytest.skip)(reason)


def stock_session(model, library=None, threads=1):
    """ONNX Runtime as it comes, on a path or a ModelProto."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    if library:
        options.register_custom_ops_library(str(library))
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def op_types(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def run_python(code, *arguments, **options):
    result = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


class Function(torch.nn.Module):
    """A function of one input, and of buffers."""

    def __init__(self, function, **buffers):
        super().__init__()
        self.function = function
        for name, value in buffers.items():
            self.register_buffer(name, value)

    def forward(self, x):
        return self.function(x, *self.buffers())


class Binary(Function):
    def forward(self, x, k):
        return self.function(x, k)
