"""What export does after tracing, for an ONNX file that has no source."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common

from blockwave import _contract
from blockwave._graphs import nodes_of, values_of
from blockwave.export._large_convs import swap_large_convs
from blockwave.plugins.portable._graph import Constants
from blockwave.plugins.portable._passes import LEAST_OPSET, replace_fft_convs
from blockwave.plugins.portable._rewrite import Rewrite
from blockwave.plugins.portable._transform_nodes import replace_transforms

# The nodes whose first input's size decides how they are best replaced.
PLANNED = ("Conv", "DFT", "STFT", _contract.OP_TYPE)
_FUNCTIONS_IR_VERSION = 8


@dataclass(frozen=True)
class Optimized:
    model: onnx.ModelProto
    changes: list[str]
    left: list[str]


def prepare(model: onnx.ModelProto) -> onnx.ModelProto:
    """The same computation, with no functions but FftConv's, and only sizes that can be trusted."""
    if next(opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx")) < LEAST_OPSET:
        model = onnx.version_converter.convert_version(model, LEAST_OPSET)
    graph = ir.from_proto(model)
    common.InlinePass(lambda function: function.domain != _contract.DOMAIN)(graph)
    for value in values_of(graph):
        # PyTorch's exporter gives an irfft of dynamic size a wrong one, which ONNX Runtime then trips over.
        if value.shape is not None and value.producer() is not None and not value.is_graph_output():
            value.shape = ir.Shape([size if isinstance(size, int) else None for size in value.shape])
    graph.ir_version = max(graph.ir_version, _FUNCTIONS_IR_VERSION)
    common.ShapeInferencePass(check_type=False, strict_mode=False)(graph)
    return ir.to_proto(graph)


def optimize(model: onnx.ModelProto, seen: Mapping[str, Sequence[int]], portable: bool, keep_convs: bool) -> Optimized:
    """`model` comes from `prepare`. `seen` holds the shapes that tensors had in one run, to plan for."""
    graph, kept = ir.from_proto(model), len(_contract.fft_conv_nodes(model))
    usual_sizes = {}
    for value in values_of(graph):
        for size, found in zip(value.shape or (), seen.get(str(value.name), ()), strict=False):
            if not isinstance(size, int) and size.value:
                usual_sizes[size.value] = found

    transforms, left = replace_transforms(graph, usual_sizes)
    counts = Counter(f"{node.op_type} became matrix products" for node in transforms)
    counts["SpaceToDepth in CRD order became a Transpose"] = _replace_crd(graph)
    counts["Conv became FftConv"] = 0 if keep_convs else len(swap_large_convs(graph, usual_sizes))
    if portable:
        counts["FftConv became standard nodes"] = kept + counts["Conv became FftConv"]
        replace_fft_convs(graph, usual_sizes)
    else:
        counts["FftConv was kept"] = kept
    result = ir.to_proto(graph)
    if _contract.fft_conv_nodes(result) and not any(f.domain == _contract.DOMAIN for f in result.functions):
        _contract.add_definition(result)
    return Optimized(result, [f"{count} x {change}" for change, count in counts.items() if count], left)


def _replace_crd(model: ir.Model) -> int:
    """TensorRT silently reads this order as DCR."""
    constants = Constants(model)
    nodes = [n for n in nodes_of(model) if n.op_type == "SpaceToDepth" and n.attributes.get_string("mode") == "CRD"]
    for node in nodes:
        rewrite, x, side = Rewrite(node, constants, {}), node.inputs[0], node.attributes.get_int("blocksize", 1)
        assert x is not None
        items, channels, height, width = rewrite.sizes_of(x, [1] * 4)
        blocks = rewrite.reshape(x, [items * channels, height // side, side, width // side, side])
        moved = rewrite.op("Transpose", blocks, perm=[0, 2, 4, 1, 3])
        rewrite.finish(
            rewrite.reshape(moved, [items, channels * side * side, height // side, width // side]), cast=False
        )
    return len(nodes)


def in_double_precision(model: onnx.ModelProto) -> onnx.ModelProto:
    """With float64 transforms: in float32, ONNX Runtime's own err by up to 5e-2, and could vouch for nothing."""
    graph = ir.from_proto(model)
    constants = Constants(graph)
    for node in nodes_of(graph):
        if (node.domain, node.op_type) in (("", "DFT"), ("", "STFT")):
            rewrite = Rewrite(node, constants, {})
            inputs = [
                rewrite.value_of(rewrite.op("Cast", value, to=int(ir.DataType.DOUBLE)))
                if value is not None and (index == 0 or (node.op_type, index) == ("STFT", 2))
                else value
                for index, value in enumerate(node.inputs)
            ]
            wide = ir.node(node.op_type, inputs, dict(node.attributes), outputs=[ir.Value(name=constants.fresh_name())])
            rewrite.nodes.append(wide)
            rewrite.finish(rewrite.op("CastLike", wide.outputs[0], node.inputs[0] or np.empty(0)), cast=False)
    return ir.to_proto(graph)
