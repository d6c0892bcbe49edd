"""Names each node after the module that it came from."""

from collections.abc import Iterator
from contextlib import contextmanager

import onnx_ir as ir

from blockwave.graph import ORIGIN_KEY, NodeOrigin
from blockwave.graph.editing import NodeNamer, copy_origin, graphs_of, nodes_of


@contextmanager
def keeping_origins(model: ir.Model) -> Iterator[None]:
    """For passes that know nothing of origins. A new node gets that of the one whose result it took over."""
    producers = {value.name: node for node in nodes_of(model) for value in node.outputs}
    yield
    for node in nodes_of(model):
        _inherit(node, [producers.get(value.name) for value in node.outputs])
    # Any that is left is a step towards another's result, or a copy of one.
    for node in reversed(nodes_of(model)):
        _inherit(node, list(node.successors()))
    for node in nodes_of(model):
        _inherit(node, list(node.predecessors()))
        for graph in graphs_of(node):
            for inner in graph:
                _inherit(inner, [node])


def _inherit(node: ir.Node, candidates: list[ir.Node | None]) -> None:
    for candidate in candidates:
        if candidate is not None and ORIGIN_KEY not in node.metadata_props:
            copy_origin(candidate, node)


def name_nodes(model: ir.Model) -> None:
    """Ensures that all names are distinct. The model itself has no name, so its class stands in."""
    namer = NodeNamer()
    for node in nodes_of(model):
        origin = NodeOrigin.parse(node.metadata_props.get(ORIGIN_KEY, ""))
        namer.name(node, (origin.module or origin.module_class) if origin else "")
