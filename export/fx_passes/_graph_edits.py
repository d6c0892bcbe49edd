"""Small changes to a captured graph. None may ask a question about a size, as its guard would not be recorded."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import fx

from blockwave.export.capture import operation_of
from blockwave.torch_internals import ASSERT_SCALAR

aten = torch.ops.aten


def shape_of(node: fx.Node) -> list[Any]:
    return list(node.meta["val"].shape)


def value_of(argument: Any) -> Any:
    """With each node replaced by the stand-in for its result."""
    return fx.node.map_arg(argument, lambda node: node.meta["val"])


def add_call(
    before: fx.Node, target: Any, args: Sequence[Any], shape: Sequence[Any], dtype: torch.dtype = torch.float32
) -> fx.Node:
    with before.graph.inserting_before(before):
        node = before.graph.call_function(target, tuple(args))
    node.meta |= {
        "val": before.meta["val"].new_empty(shape, dtype=dtype),
        "stack_trace": before.meta.get("stack_trace"),
        "nn_module_stack": before.meta.get("nn_module_stack"),
    }
    return node


def size_argument(before: fx.Node, tensor: fx.Node, axis: int) -> Any:
    """A number, or a node that gives it."""
    if isinstance(size := shape_of(tensor)[axis], int):
        return size
    with before.graph.inserting_before(before):
        node = before.graph.call_function(aten.sym_size.int, (tensor, axis % len(shape_of(tensor))))
    node.meta["val"] = size
    return node


def respell(node: fx.Node, target: Any, *args: Any, **kwargs: Any) -> None:
    """Another way to compute the same value."""
    node.target, node.args, node.kwargs = target, args, kwargs


def before_copies(node: Any) -> Any:
    while isinstance(node, fx.Node) and operation_of(node) in (aten.alias, aten.clone, aten.detach):
        node = node.args[0]
    return node


def calls(node: Any, *targets: Any) -> bool:
    """Whether an argument is a node that calls one of these operators or overloads."""
    return isinstance(node, fx.Node) and (node.target in targets or operation_of(node) in targets)


def remove_dead_nodes(graph: fx.Graph) -> None:
    graph.eliminate_dead_code(lambda node: node.op != "call_function" or node.target == ASSERT_SCALAR)
