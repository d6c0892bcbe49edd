"""The result of a capture, on which the later steps work."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind

from blockwave.torch_internals import named_arguments
from blockwave.trees import TreePath, leaves

# A key of a node's `meta`: the modules whose result it is, each with the number of the call.
MODULES_OF_RESULT = "blockwave_modules"


@dataclass
class Captured:
    """A graph whose placeholders are constants or inputs. Passes change it in place."""

    program: ExportedProgram
    inputs: list[fx.Node]
    constants: dict[fx.Node, Tensor]
    # A constant's name in the model, by the name of its placeholder.
    labels: dict[str, str]
    output_paths: list[TreePath]
    # The place of each check on values, and whether the inputs could make it fail.
    checks_left_out: dict[str, bool] = field(default_factory=dict)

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


def after_complex_values(graph: fx.Graph) -> set[fx.Node]:
    """The nodes that take or give one, and all that follow them."""
    found: set[fx.Node] = set()
    for node in graph.nodes:
        if touches_complex(node) or found.intersection(node.all_input_nodes):
            found.add(node)
    return found


def value_users(node: fx.Node) -> list[fx.Node]:
    """Those that read more than its sizes."""
    return [user for user in node.users if user.target is not torch.ops.aten.sym_size.int]


def axis_order(node: fx.Node) -> list[int]:
    """For a node that reorders axes, the operand's axis that each of its own is. Empty for any other."""
    aten, given = torch.ops.aten, named_arguments(node)
    if node.target not in (aten.permute.default, aten.t.default, aten.transpose.int):
        return []
    order = list(range(node.meta["val"].ndim))
    if node.target is aten.transpose.int and order:
        order[given["dim0"]], order[given["dim1"]] = order[given["dim1"]], order[given["dim0"]]
        return order
    return [order[axis] for axis in given["dims"]] if node.target is aten.permute.default else order[::-1]


def user_outputs(program: ExportedProgram) -> list[fx.Node]:
    """Its results, without the new values of what it changed in place."""
    results = zip(program.graph.output_node().args[0], program.graph_signature.output_specs, strict=True)
    return [node for node, spec in results if spec.kind == OutputKind.USER_OUTPUT]
