"""Carries each operation's module and line through the replay and the exporter, to the ONNX nodes that it becomes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath

import onnx_ir as ir
from torch import fx
from torch.export import ExportedProgram
from torch.fx import traceback

from blockwave.export.diagnosis import node_line
from blockwave.graph import ORIGIN_KEY, NodeOrigin
from blockwave.graph.editing import nodes_of

# The exporter copies an FX node's "stack_trace" into this entry of each ONNX node that it makes of it.
_EXPORTED_TRACE = "pkg.torch.onnx.stack_trace"


@contextmanager
def originating_from(node: fx.Node) -> Iterator[None]:
    """Whatever is traced in the block gets the origin of `node`, which is in the captured graph."""
    origin = _origin_of(node)
    # In the other order, an inner block would leave its origin behind.
    with traceback.annotate({ORIGIN_KEY: origin.dump() if origin else ""}), traceback.preserve_node_meta():
        yield


def _origin_of(node: fx.Node) -> NodeOrigin | None:
    # The capture holds the model as its attribute "model".
    stack = [call for call in (node.meta.get("nn_module_stack") or {}).values() if f"{call[0]}.".startswith("model.")]
    if not stack:
        return None
    path, module_class = stack[-1]
    file, _, line = node_line(node).removeprefix(" at ").rpartition(":")
    place = (PurePath(file).name, int(line)) if file else (None, None)
    return NodeOrigin(path.partition(".")[2], module_class.rpartition(".")[2], *place)


def hand_origins_to_exporter(program: ExportedProgram) -> None:
    for module in program.graph_module.modules():
        for node in module.graph.nodes if isinstance(module, fx.GraphModule) else ():
            if origin := node.meta.get("custom", {}).get(ORIGIN_KEY):
                node.meta["stack_trace"] = origin


def take_origins_from_exporter(model: ir.Model) -> None:
    for node in nodes_of(model):
        if NodeOrigin.parse(text := node.metadata_props.get(_EXPORTED_TRACE, "")):
            node.metadata_props[ORIGIN_KEY] = text
