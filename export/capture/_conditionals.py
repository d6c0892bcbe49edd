"""A `torch.cond` with a transform or complex values in it becomes both of its branches, and a choice between them.

PyTorch traces a branch apart from the model, where none of blockwave's steps would reach it.
"""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram

from blockwave.errors import InputError
from blockwave.export.capture._captured import touches_complex
from blockwave.export.diagnosis import describe_node
from blockwave.torch_internals import LiveTrace, storage_of, tree_leaves, tree_map, written_operands


@contextmanager
def spectral_conditionals() -> Iterator[None]:
    """For use inside a trace."""
    trace, original = LiveTrace(), torch.cond

    def cond(pred: Any, true_fn: Callable[..., Any], false_fn: Callable[..., Any], operands: Any = ()) -> Any:
        if not trace.is_recording:
            return original(pred, true_fn, false_fn, operands)
        if isinstance(pred, bool | int | float):
            return (true_fn if pred else false_fn)(*operands)
        before = list(trace.graph.nodes)
        results = true_fn(*operands), false_fn(*operands)
        added = list(itertools.islice(trace.graph.nodes, len(before), None))
        written = {storage_of(t) for node in added for operand in written_operands(node) for t in _tensors(operand)}
        if written and not written.isdisjoint(storage_of(t) for node in before for t in _tensors(node)):
            raise InputError("a branch of torch.cond changes a tensor from outside it; clone that in the branch")
        if any(map(touches_complex, added)):
            return _chosen(pred, *results)
        with patch.object(torch, "cond", original):  # nothing reads the nodes just added, so they are dropped
            return original(pred, true_fn, false_fn, operands)

    with patch.object(torch, "cond", cond):
        yield


def refuse_complex_subgraphs(program: ExportedProgram) -> None:
    """Those of a loop, of a .pt2 file, or of a `cond` that was imported by its own name."""
    for node in program.graph.nodes:
        inner = [getattr(program.graph_module, str(n.target)) for n in node.all_input_nodes if n.op == "get_attr"]
        inner = [module for module in inner if isinstance(module, fx.GraphModule)]
        graphs = [part.graph for module in inner for part in module.modules() if isinstance(part, fx.GraphModule)]
        if any(touches_complex(step) for graph in graphs for step in graph.nodes):
            raise InputError(
                f"{describe_node(node)} holds a transform or complex values, which export only in a call that is "
                "written torch.cond(...); otherwise compute them outside it, and choose with torch.where"
            )


def _tensors(node: fx.Node) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(node.meta.get("val")) if isinstance(leaf, Tensor)]


def _chosen(pred: Any, if_true: Any, if_false: Any) -> Any:
    flag = pred.reshape(()).bool() if isinstance(pred, Tensor) else torch.scalar_tensor(pred, dtype=torch.bool)

    def choose(first: Any, second: Any) -> Tensor:
        are_tensors = isinstance(first, Tensor) and isinstance(second, Tensor)
        if not are_tensors or (first.dtype, first.shape) != (second.dtype, second.shape):
            raise InputError("the branches of a torch.cond with a transform must give tensors of one shape and dtype")
        return torch.where(flag, first, second)

    return tree_map(choose, if_true, if_false)
