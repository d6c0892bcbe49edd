"""Names that say what a node does and where it came from, such as `encoder.0/Conv_1`."""

from collections import Counter
from collections.abc import Iterable

import onnx_ir as ir

from blockwave.graph import ORIGIN_KEY
from blockwave.graph.editing._walking import graphs_of


class NodeNamer:
    """Numbers the nodes of each scope and type apart, so that a change in one scope renames nothing in another."""

    def __init__(self, taken: Iterable[str | None] = ()) -> None:
        self._taken = set(taken)
        self._counts: Counter[str] = Counter()

    def name(self, node: ir.Node, scope: str) -> None:
        stem = name = f"{scope}/{node.op_type}" if scope else node.op_type
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        node.name = name

    def name_parts(self, parts: Iterable[ir.Node], whole: ir.Node) -> None:
        """The nodes that replace `whole` are named after it, and have its origin."""
        for part in parts:
            self.name(part, whole.name or whole.op_type)
            copy_origin(whole, part)
            for graph in graphs_of(part):
                self.name_parts(graph, whole)


def copy_origin(source: ir.Node, target: ir.Node) -> None:
    if ORIGIN_KEY in source.metadata_props:
        target.metadata_props[ORIGIN_KEY] = source.metadata_props[ORIGIN_KEY]
