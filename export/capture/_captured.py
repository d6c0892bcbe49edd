"""The result of a capture, on which the later steps work."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind

from blockwave.trees import TreePath, leaves


@dataclass
class Captured:
    """A graph whose placeholders are constants or inputs. Passes change it in place."""

    program: ExportedProgram
    inputs: list[fx.Node]
    constants: dict[fx.Node, Tensor]
    # A constant's name in the model, by the name of its placeholder.
    labels: dict[str, str]
    output_paths: list[TreePath]

    @property
    def graph(self) -> fx.Graph:
        graph: fx.Graph = self.program.graph
        return graph

    @property
    def outputs(self) -> list[Tensor]:
        """Stand-ins that have the dtypes and shapes."""
        return [node.meta["val"] for node in self.graph.output_node().args[0]]  # type: ignore[union-attr]

    def uses(self, dtype: torch.dtype) -> bool:
        return any(dtype_of(node) == dtype for node in self.graph.nodes)


def operation_of(node: fx.Node) -> Any:
    """The operator that a node calls, whichever overload it is. None if it calls no operator."""
    return getattr(node.target, "overloadpacket", None)


def dtype_of(node: fx.Node) -> torch.dtype | None:
    return getattr(node.meta.get("val"), "dtype", None)


def touches_complex(node: fx.Node) -> bool:
    values = [leaf for other in (node, *node.all_input_nodes) for _, leaf in leaves(other.meta.get("val"))]
    return any(isinstance(value, Tensor) and value.is_complex() for value in values)


def user_outputs(program: ExportedProgram) -> list[fx.Node]:
    """Its results, without the new values of what it changed in place."""
    results = zip(program.graph.output_node().args[0], program.graph_signature.output_specs, strict=True)
    return [node for node, spec in results if spec.kind == OutputKind.USER_OUTPUT]
