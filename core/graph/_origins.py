"""Where in the PyTorch model a node came from. Each node of an export holds that in its own metadata."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Self

import onnx

from blockwave.files import dump_versioned, parse_versioned
from blockwave.graph._walking import all_nodes, nodes_in

ORIGIN_KEY = "blockwave.origin"
_VERSION = 1


@dataclass(frozen=True)
class NodeOrigin:
    """`module` is as in `named_modules`, so the model itself is "". `file` has no folder."""

    module: str
    module_class: str
    file: str | None = None
    line: int | None = None

    def dump(self) -> str:
        return dump_versioned(ORIGIN_KEY, _VERSION, asdict(self), None)

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """None if it is damaged or from a later release: no result depends on it, so the file must still open."""
        try:
            stored = parse_versioned(ORIGIN_KEY, _VERSION, text)
            return cls(str(stored["module"]), str(stored["module_class"]), stored["file"], stored["line"])
        except (ValueError, KeyError, TypeError):
            return None

    def describe(self) -> str:
        module = f"'{self.module}' ({self.module_class})" if self.module else self.module_class
        return f"{module} at {self.file}:{self.line}" if self.file else module


def node_origins(model: onnx.ModelProto) -> dict[str, NodeOrigin]:
    """By the node's name. The body of a function that has one call shares that call's origin."""
    nodes = all_nodes(model)
    texts = {node.name: entry.value for node in nodes for entry in node.metadata_props if entry.key == ORIGIN_KEY}
    for function in model.functions:
        calls = [node.name for node in nodes if (node.domain, node.op_type) == (function.domain, function.name)]
        if len(calls) == 1 and calls[0] in texts:
            texts = {node.name: texts[calls[0]] for node in nodes_in(function)} | texts
    return {name: origin for name, text in texts.items() if name and (origin := NodeOrigin.parse(text))}


def first_name_in(text: str, names: Collection[str]) -> str | None:
    """For a runtime's message, or its name for a node. The parts of a rewritten node have its name in theirs."""
    if text in names:
        return text
    return min((name for name in names if name in text), key=lambda name: (text.find(name), -len(name)), default=None)
