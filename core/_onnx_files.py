"""Reading and writing ONNX files."""

import uuid
from pathlib import Path

import onnx

from blockwave._contract import check_nodes
from blockwave._errors import explained
from blockwave._files import StrPath, replacing

# Protobuf cannot hold 2 GiB in one message.
_LARGEST_INLINE_BYTES = 1900 << 20


def read_model(path: StrPath, external_data: bool = False) -> onnx.ModelProto:
    with explained(f"cannot read {path} as an ONNX file"):
        model = onnx.load(path, format="protobuf", load_external_data=external_data)
        if not model.HasField("graph") or not model.opset_import:
            raise ValueError("it is empty or cut short")
    check_nodes(model)
    return model


def write_model(model: onnx.ModelProto, path: StrPath) -> None:
    """Replace `path` with `model`, if it passes the full ONNX checker."""
    large = sum(tensor.ByteSize() for tensor in model.graph.initializer) > _LARGEST_INLINE_BYTES
    # A new name each time, so that the earlier model keeps its weights until it is replaced.
    weights = f"{Path(path).name}.{uuid.uuid4().hex[:8]}.data"
    with replacing(path) as staged:
        onnx.save(model, staged, format="protobuf", save_as_external_data=large, location=weights)
        onnx.checker.check_model(staged if large else model, full_check=True)
