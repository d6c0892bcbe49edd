"""The table of rewrites, and the pass that applies it."""

from collections.abc import Callable, Mapping

import onnx_ir as ir
from onnx_ir.passes import common

from blockwave.graph.editing import ConstantPool, nodes_of
from blockwave.plugins.tensorrt.rewrites import (
    _algebra,
    _integers,
    _reductions,
    _scans,
    _scatters,
    _sequences,
    _windows,
)
from blockwave.plugins.tensorrt.rewrites._narrow_types import widen_narrow_integers
from blockwave.plugins.tensorrt.rewrites._writer import Rewrite

# Before it, reductions take their axes as an attribute. Exports have 20 or 22.
_LEAST_OPSET = 18

# Each leaves alone a node that TensorRT takes as it is, and one that it cannot rewrite.
_Rules = Mapping[str, Callable[[Rewrite], None]]
_RULES: _Rules = {
    **dict.fromkeys(_reductions.OF_A_SCALAR, _reductions.reduction),
    **dict.fromkeys(["ArgMax", "ArgMin", "LogSoftmax", "Softmax"], _reductions.along_a_vector),
    **dict.fromkeys(["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"], _reductions.classification_loss),
    **dict.fromkeys(["BitwiseAnd", "BitwiseOr", "BitwiseXor"], _integers.bitwise),
    "BitwiseNot": _integers.bitwise_not,
    "Col2Im": _windows.col2im,
    "ConvTranspose": _windows.dilated_conv_transpose,
    "Det": _algebra.determinant,
    "Einsum": _algebra.einsum,
    "MatMul": _integers.matrix_product,
    "MaxPool": _windows.max_pool,
    "Resize": _windows.antialiased_resize,
    "ScatterND": _scatters.scatter_nd,
    "SequenceAt": _sequences.part_of_split,
}
_RULES_FOR_RTX: _Rules = {"Scan": _scans.convolution_of_each_item, "ScatterElements": _scatters.scatter_elements}


def rewrite_for_tensorrt(model: ir.Model, for_rtx: bool, largest_sizes: Mapping[str, int] | None = None) -> bool:
    """Returns whether anything changed. A node is left alone unless its operands' types and ranks are known.

    TensorRT-RTX also lacks some nodes that TensorRT runs as NVIDIA's plugins.
    """
    if model.opset_imports.get("", 0) < _LEAST_OPSET:
        return False
    changes = [
        widen_narrow_integers(model),
        _apply(model, _RULES),
        for_rtx and _apply(model, _RULES_FOR_RTX, largest_sizes),
    ]
    if any(changes):
        common.RemoveUnusedNodesPass()(model)
    return any(changes)


def drop_scalar_reductions(model: ir.Model) -> None:
    """The one rewrite that costs no back end anything, so that every export has it."""
    _apply(model, dict.fromkeys(_reductions.OF_A_SCALAR, _reductions.reduction_of_scalar))


def _apply(model: ir.Model, rules: _Rules, largest_sizes: Mapping[str, int] | None = None) -> bool:
    nodes, constants = [n for n in nodes_of(model) if n.domain == "" and n.op_type in rules], ConstantPool(model)
    for node in nodes:
        first = node.inputs[0]
        if node.op_type == "SequenceAt" or (first is not None and first.shape is not None and first.dtype is not None):
            rules[node.op_type](Rewrite(node, constants, largest_sizes))
    return any(node.graph is None for node in nodes)
