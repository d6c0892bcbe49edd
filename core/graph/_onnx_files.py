"""Reading and writing ONNX files."""

import uuid
from pathlib import Path

import onnx

from blockwave.errors import explained
from blockwave.files import StrPath, file_digest, replacing
from blockwave.graph._operators import check_operators
from blockwave.graph._walking import all_nodes, graphs_in

# Protobuf cannot hold 2 GiB in one message.
_LARGEST_INLINE_BYTES = 1900 << 20


def read_model(path: StrPath, external_data: bool = False) -> onnx.ModelProto:
    with explained(f"cannot read {path} as an ONNX file"):
        model = onnx.load(path, format="protobuf", load_external_data=external_data)
        if not model.HasField("graph") or not model.opset_import:
            raise ValueError("it is empty or cut short")
    check_operators(model)
    return model


def save_model(model: onnx.ModelProto, path: Path) -> None:
    """A large model's weights go to a file beside it, and are gone from `model` afterwards."""
    large = sum(tensor.ByteSize() for tensor in model.graph.initializer) > _LARGEST_INLINE_BYTES
    # A new name each time, so that the earlier model keeps its weights until it is replaced.
    weights = f"{path.name}.blockwave-{uuid.uuid4().hex[:8]}.data"
    onnx.save(model, path, format="protobuf", save_as_external_data=large, location=weights)


def write_model(model: onnx.ModelProto, path: StrPath) -> None:
    """Replace `path` with `model`, if it passes the full ONNX checker."""
    with replacing(path) as staged:
        save_model(model, staged)
        onnx.checker.check_model(staged, full_check=True)


def external_files(model: onnx.ModelProto) -> set[Path]:
    """The files that hold the model's weights, relative to its folder."""
    tensors = [tensor for graph in graphs_in(model.graph) for tensor in graph.initializer]
    tensors += [attribute.t for node in all_nodes(model) for attribute in node.attribute if attribute.HasField("t")]
    return {Path(entry.value) for tensor in tensors for entry in tensor.external_data if entry.key == "location"}


def model_digest(path: Path) -> str:
    """The file's own digest, then those of its weight files: new weights can leave the file itself the same."""
    weights = sorted(external_files(read_model(path)))
    return " ".join(file_digest(file) for file in (path, *(path.parent / location for location in weights)))
