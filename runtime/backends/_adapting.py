"""The form of an ONNX file that a back end is given."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import onnx

from blockwave.errors import explained, internal
from blockwave.graph import external_files, operators_in, save_model, stored_calls
from blockwave.plugins.choice import use_kernels
from blockwave.signature import Signature, largest_sizes, read_signature, usual_sizes

if TYPE_CHECKING:
    import onnx_ir as ir


def could_use_kernels(model: onnx.ModelProto) -> bool:
    return bool(operators_in(model) or stored_calls(model))


def take_native_nodes(model: onnx.ModelProto, implemented: Collection[str], but_for: Collection[str] = ()) -> bool:
    """Put native nodes in place of stored calls. Returns whether the back end cannot be given the file as it was."""
    return bool(use_kernels(model, implemented, but_for) or operators_in(model) - set(implemented))


def lowered(model: onnx.ModelProto, source: Path, implemented: Collection[str]) -> "ir.Model":
    """With its weights, and only standard nodes but for those of `implemented`. `model` was read from `source`."""
    import onnx_ir as ir

    from blockwave.plugins.portable import lower_operators

    axes = read_signature(model).axes
    with explained(f"cannot read {source}"):
        graph = ir.from_proto(model)
        ir.external_data.set_base_dir(graph.graph, source.parent)
        ir.external_data.load_to_model(graph)
    with internal(f"cannot make the portable form of {source}"):
        lower_operators(graph, usual_sizes(axes), implemented, largest_sizes(axes))
    return graph


def write_adapted(model: onnx.ModelProto, source: Path, implemented: Collection[str], folder: Path) -> Path:
    """Write a model that `take_native_nodes` has been through."""
    target = folder / "model.onnx"
    if operators_in(model) - set(implemented) or external_files(model):
        return _write_graph(lowered(model, source, implemented), target)
    with explained(f"cannot write to {folder}"):
        save_model(model, target)
    return target


def write_rewritten(
    model: onnx.ModelProto, source: Path, implemented: Collection[str], folder: Path, for_rtx: bool, profile: Signature
) -> Path | None:
    """As `write_adapted`, with other nodes for those that TensorRT lacks. None if the model has none of those."""
    from onnx_ir.passes import common

    from blockwave.graph.editing import values_of
    from blockwave.plugins.tensorrt.rewrites import rewrite_for_tensorrt

    graph = lowered(model, source, implemented)
    with internal(f"cannot rewrite {source} for TensorRT"):
        if any(value.shape is None or value.dtype is None for value in values_of(graph)):
            common.ShapeInferencePass(check_type=False, strict_mode=False, data_prop=False)(graph)
        is_changed = rewrite_for_tensorrt(graph, for_rtx, largest_sizes(profile.axes))
    return _write_graph(graph, folder / "model.onnx") if is_changed else None


def _write_graph(graph: "ir.Model", target: Path) -> Path:
    import onnx_ir as ir

    with explained(f"cannot write to {target.parent}"):
        ir.save(graph, target, external_data="weights", size_threshold_bytes=1 << 20)
    return target
