"""Says in one line why TensorRT refused a model, and where in the PyTorch model that is."""

import re
from collections.abc import Sequence
from typing import Any

import onnx

from blockwave.graph import first_name_in, node_origins
from blockwave.plugins.tensorrt.bindings import import_tensorrt

# TensorRT's messages name places in its own source, and repeat themselves.
_NOISE = re.compile(
    r" In \w+ at /[^\s)]+|\[checkMacros\.cpp.*|Invalid Node - \S+|\w+::\w+: Error Code \d+: ", re.DOTALL
)
_DEPENDS_ON_DATA = "TensorRT-RTX has no tensors whose size depends on the data; keep the size, as torch.where does"
_RTX_REASONS = {
    **dict.fromkeys(["Loop", "Scan"], "TensorRT-RTX has no loops"),
    **dict.fromkeys(["Compress", "NonZero", "Unique"], _DEPENDS_ON_DATA),
}


def describe_parser_error(error: Any) -> str:
    reason = _RTX_REASONS.get(error.node_operator()) if import_tensorrt().__name__ == "tensorrt_rtx" else None
    if reason is None:
        # An operator that the parser only knows by name gives the text of a failed assertion.
        reason = "TensorRT does not have this operator" if error.desc() == "false" else error.desc()
    return f"{error.node_operator()} node '{error.node_name()}': {reason}" if error.node_name() else reason


def locate_failure(model: onnx.ModelProto, messages: Sequence[str]) -> str:
    """The first message, after the origin of the first node that any of them names."""
    origins = node_origins(model)
    name = first_name_in("\n".join(messages), origins)
    return (f"in {origins[name].describe()}: " if name else "") + _NOISE.sub("", messages[0])
