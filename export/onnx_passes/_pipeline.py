"""The passes that every export goes through, in order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import onnx_ir as ir
from onnx_ir.passes import common

from blockwave import __version__
from blockwave.export.onnx_passes._data_movement import remove_data_movement
from blockwave.export.onnx_passes._markers import expand_per_item_convolutions, remove_module_markers
from blockwave.export.onnx_passes._naming import drop_tracing_notes, name_axes, name_tensors
from blockwave.export.onnx_passes._node_names import keeping_origins, name_nodes
from blockwave.export.onnx_passes._simplify import simplify
from blockwave.graph.editing import nodes_of_operators
from blockwave.ops import DOMAIN, OPERATORS
from blockwave.plugins.tensorrt.rewrites import drop_scalar_reductions
from blockwave.signature import MODULES_KEY, dump_modules


@dataclass(frozen=True)
class Names:
    """The caller's names. `weights` and `axes` are by the exporter's names."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    weights: Mapping[str, str]
    axes: Mapping[str, str]


def clean_up(model: ir.Model, names: Names) -> None:
    """Requires the raw graph of a lowered program. Ensures that its constants are initializers, and its names final."""
    modules = remove_module_markers(model)
    with keeping_origins(model):
        expand_per_item_convolutions(model)
        simplify(model)
        remove_data_movement(model)
        drop_scalar_reductions(model)
        common.RemoveUnusedNodesPass()(model)
        common.OutputFixPass()(model)

    by_old_name = {value.name: value for node in model.graph for value in node.outputs}
    name_tensors(model, names.inputs, names.outputs, names.weights)
    name_axes(model, names.axes)
    name_nodes(model)
    mark_constant_inputs(model)
    drop_tracing_notes(model)

    surviving = [(module, call, str(by_old_name[name].name)) for module, call, name in modules if name in by_old_name]
    model.metadata_props[MODULES_KEY] = dump_modules(surviving)
    model.opset_imports.pop(DOMAIN, None)  # it comes back with the operators' definitions
    model.producer_name, model.producer_version = "blockwave", __version__


def mark_constant_inputs(model: ir.Model) -> None:
    """Requires that constants are initializers. Ensures that attributes such as `constant_weight` are true."""
    for node in nodes_of_operators(model):
        for attribute, index in OPERATORS[node.op_type].constant_inputs.items():
            value = node.inputs[index]
            node.attributes[attribute] = ir.AttrInt64(attribute, int(value is not None and value.is_initializer()))
