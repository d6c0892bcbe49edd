"""Runs an ONNX model on the CPU for the tensors inside it."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import onnx

from blockwave.graph import save_model
from blockwave.runtime.backends._onnxruntime import OnnxRuntimeSession
from blockwave.runtime.session import Session


def open_in_memory(model: onnx.ModelProto, exposed: Iterable[str] = ()) -> Session:
    """A session whose outputs are the model's, then those of `exposed` whose dtype is known."""
    probed = onnx.ModelProto()
    probed.CopyFrom(model)
    wanted = set(exposed) - {value.name for value in model.graph.output}
    for value in model.graph.value_info:
        if value.name in wanted and value.type.tensor_type.elem_type:
            probed.graph.output.append(
                onnx.helper.make_tensor_value_info(value.name, value.type.tensor_type.elem_type, None)
            )
    with tempfile.TemporaryDirectory(prefix="blockwave-") as folder:
        save_model(probed, Path(folder, "model.onnx"))
        return OnnxRuntimeSession(Path(folder, "model.onnx"), "cpu", None)


def run_by_name(session: Session, feeds: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    return dict(zip((spec.name for spec in session.outputs), session.run(*feeds), strict=True))
