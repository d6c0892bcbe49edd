"""From the exporter's raw ONNX graph to the one that is saved."""

import re
from collections.abc import Mapping, Sequence

import onnx_ir as ir
from onnx_ir.passes import common

from blockwave import __version__, _contract
from blockwave._graphs import fft_conv_nodes, nodes_of, values_of
from blockwave._signature import MODULES_KEY, dump_modules
from blockwave.export._lowering import MODULE_OUTPUT
from blockwave.export._rules import FFT_CONV_EACH
from blockwave.export._simplify import simplify
from blockwave.export._tidying import tidy


def finish(
    model: ir.Model, inputs: Sequence[str], outputs: Sequence[str], weights: Mapping[str, str], axes: Mapping[str, str]
) -> ir.Model:
    """`weights` and `axes` map the exporter's names to the caller's."""
    modules = _take_out_markers(model)
    _loop_over_kernels(model)
    simplify(model)
    tidy(model)
    common.RemoveUnusedNodesPass()(model)
    common.OutputFixPass()(model)
    by_old_name = {value.name: value for node in model.graph for value in node.outputs}
    _name_tensors(model, inputs, outputs, weights)
    _name_axes(model, axes)
    _mark_constant_weights(model)
    _drop_tracing_notes(model)
    surviving = [(module, call, str(by_old_name[name].name)) for module, call, name in modules if name in by_old_name]
    model.metadata_props[MODULES_KEY] = dump_modules(surviving)
    model.opset_imports.pop(_contract.DOMAIN, None)  # it comes back with the definition of FftConv
    model.producer_name, model.producer_version = "blockwave", __version__
    return model


def _take_out_markers(model: ir.Model) -> list[tuple[str, int, str | None]]:
    """The module, call and tensor of each. The optimizer keeps a tensor's name where it keeps its value."""
    found = []
    for node in nodes_of(model):
        if (node.domain, node.op_type) == (_contract.DOMAIN, MODULE_OUTPUT):
            (source,), graph = node.inputs, node.graph
            assert source is not None
            assert graph is not None
            node.outputs[0].replace_all_uses_with(source, replace_graph_outputs=True)
            graph.remove(node, safe=True)
            found.append((node.attributes.get_string("module", ""), node.attributes.get_int("call", 0), source.name))
    return found


def _loop_over_kernels(model: ir.Model) -> None:
    for node in nodes_of(model):
        if (node.domain, node.op_type) == (_contract.DOMAIN, FFT_CONV_EACH):
            x, w, y = (
                ir.Value(name=f"{node.name}.{name}", type=whole.type, shape=ir.Shape(whole.shape[1:]))
                for name, whole in zip("XWY", [*node.inputs, *node.outputs], strict=True)
                if whole is not None and whole.shape is not None
            )
            step = ir.Node(node.domain, _contract.OP_TYPE, [x, w], node.attributes.values(), outputs=[y])
            body = ir.Graph([x, w], [y], nodes=[step], name=f"{node.name}.body")
            node.domain, node.op_type, node.version = "", "Scan", None
            node.attributes.clear()
            node.attributes.update(body=ir.AttrGraph("body", body), num_scan_inputs=ir.AttrInt64("num_scan_inputs", 2))


def _name_tensors(model: ir.Model, inputs: Sequence[str], outputs: Sequence[str], weights: Mapping[str, str]) -> None:
    graph = model.graph
    ends = dict(zip([*graph.inputs, *graph.outputs], [*inputs, *outputs], strict=True))
    taken = {*inputs, *outputs, *(value.name for value in values_of(model))}
    for value in values_of(model):
        wanted = weights.get(str(value.name), value.name) if value.is_initializer() else value.name
        if value not in ends and (wanted != value.name or wanted in ends.values()):
            while wanted in taken:
                wanted = f"{wanted}_"
            taken.add(wanted)
            value.name = wanted
    for value, name in ends.items():
        value.name = name


def _name_axes(model: ir.Model, axes: Mapping[str, str]) -> None:
    def renamed(size: int | ir.SymbolicDim) -> int | str | None:
        if isinstance(size, int) or size.value is None:
            return size if isinstance(size, int) else None
        if size.value.isdigit():
            return int(size.value)
        return axes.get(size.value) or re.sub(r"\bs\d+\b", lambda found: axes.get(found[0], found[0]), size.value)

    for value in values_of(model):
        if value.shape is not None:
            value.shape = ir.Shape([renamed(size) for size in value.shape])


def _mark_constant_weights(model: ir.Model) -> None:
    for node in fft_conv_nodes(model):
        constant = node.inputs[1] is not None and node.inputs[1].is_initializer()
        node.attributes["constant_weight"] = ir.AttrInt64("constant_weight", int(constant))


def _drop_tracing_notes(model: ir.Model) -> None:
    """They describe the replay, not the caller's model, and hold paths of the exporting machine."""
    parts: list[ir.Model | ir.Graph | ir.Node | ir.Value] = [
        model,
        *model.graphs(),
        *nodes_of(model),
        *values_of(model),
    ]
    for part in parts:
        part.metadata_props.clear()
