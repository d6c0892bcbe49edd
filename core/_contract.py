"""ai.blockwave::FftConv: ONNX Conv with `pads` and `group`, by a faster algorithm.

docs/fftconv.md is the specification.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from blockwave._errors import InputError

DOMAIN = "ai.blockwave"
OP_TYPE = "FftConv"
VERSION = 1
MAX_SPATIAL_AXES = 3
# A metadata key, present where FftConv nodes have been replaced with standard ones.
PORTABLE_KEY = "blockwave.portable"


def opset_for(dtype: str) -> int:
    """Every TensorRT 10 reads opset 20, but Conv has bfloat16 only from 22."""
    return 22 if dtype == "bfloat16" else 20


def attributes(pads: Sequence[int], group: int, constant_weight: bool) -> dict[str, int | str | list[int]]:
    return {
        "pads": list(pads),
        "group": group,
        "constant_weight": int(constant_weight),
        # Without a namespace, TensorRT silently inlines the body instead of using the plugin.
        "plugin_namespace": DOMAIN,
        "plugin_version": str(VERSION),
    }


def add_definition(model: onnx.ModelProto) -> None:
    """Define the op as a local function. Do this last: optimizers inline local functions."""
    # TensorRT can bind a function's tensor to an outer one of the same name, hence the prefix.
    x, w, y = (f"{DOMAIN}.{name}" for name in "XWY")
    conv = helper.make_node("Conv", [x, w], [y])
    conv.attribute.add(name="pads", ref_attr_name="pads", type=onnx.AttributeProto.INTS)
    conv.attribute.add(name="group", ref_attr_name="group", type=onnx.AttributeProto.INT)
    standard = [opset for opset in model.opset_import if opset.domain == ""]
    names = list(attributes([], 1, False))
    model.functions.append(helper.make_function(DOMAIN, OP_TYPE, [x, w], [y], [conv], standard, names))
    if all(opset.domain != DOMAIN for opset in model.opset_import):
        model.opset_import.add(domain=DOMAIN, version=VERSION)


def single_node_model(
    x: Sequence[int | str],
    w: np.ndarray | Sequence[int | str],
    pads: Sequence[int],
    group: int,
    dtype: DTypeLike = np.float32,
) -> onnx.ModelProto:
    """A model of one FftConv. `w` is a constant weight, or the shape of a run-time one."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    shapes = {"x": x} if isinstance(w, np.ndarray) else {"x": x, "w": w}
    weights = [numpy_helper.from_array(w.astype(dtype), "w")] if isinstance(w, np.ndarray) else []
    node = helper.make_node(
        OP_TYPE, ["x", "w"], ["y"], "conv", None, DOMAIN, None, **attributes(pads, group, bool(weights))
    )
    inputs = [helper.make_tensor_value_info(name, element, shape) for name, shape in shapes.items()]
    output = helper.make_tensor_value_info("y", element, [None] * len(x))
    graph = helper.make_graph([node], OP_TYPE, inputs, [output], weights)
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", opset_for(np.dtype(dtype).name))], ir_version=10
    )
    add_definition(model)
    return model


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """A graph and all those nested in it."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.GRAPH:
                yield from graphs_in(attribute.g)


def fft_conv_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    bodies = [graph.node for graph in graphs_in(model.graph)] + [f.node for f in model.functions]
    return [node for body in bodies for node in body if (node.domain, node.op_type) == (DOMAIN, OP_TYPE)]


def implementation_of(model: onnx.ModelProto, with_nodes: str) -> str:
    """What a session reports: `with_nodes` names its back end's way to run FftConv."""
    if fft_conv_nodes(model):
        return with_nodes
    return "portable" if any(entry.key == PORTABLE_KEY for entry in model.metadata_props) else "standard"


def check_nodes(model: onnx.ModelProto) -> None:
    """Refuse FftConv nodes that an implementation could misread."""
    for opset in model.opset_import:
        if opset.domain == DOMAIN and opset.version > VERSION:
            raise InputError(
                f"the model uses {DOMAIN} version {opset.version}, "
                f"and this blockwave runs up to version {VERSION}; upgrade blockwave"
            )
    known = attributes([], 1, False)
    for node in fft_conv_nodes(model):
        if unknown := [a.name for a in node.attribute if a.name not in known]:
            raise InputError(f"{OP_TYPE} node '{node.name}' has unknown attributes: {', '.join(unknown)}")


def check_constant_weights(model: onnx.ModelProto) -> None:
    """A plugin caches the spectrum on the word of `constant_weight`, so it must be true."""
    constants = {tensor.name for graph in graphs_in(model.graph) for tensor in graph.initializer}
    constants -= {value.name for value in model.graph.input}
    for node in fft_conv_nodes(model):
        claimed = any(a.name == "constant_weight" and a.i for a in node.attribute)
        if claimed and node.input[1] not in constants:
            raise InputError(
                f"{OP_TYPE} node '{node.name}' has constant_weight=1, but its weight "
                f"'{node.input[1]}' is not a fixed initializer; set the attribute to 0"
            )
