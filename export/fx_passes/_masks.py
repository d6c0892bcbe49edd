"""Turns work on the elements that a mask selects into work on all of them, and a `where`.

A selection's size depends on the data. That takes NonZero, which is slow, and which TensorRT-RTX does not have.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx

from blockwave.export.capture import Captured, dtype_of, operation_of, touches_complex
from blockwave.export.fx_passes._graph_edits import add_call, before_copies, calls, remove_dead_nodes, respell, shape_of
from blockwave.torch_internals import CAST, named_arguments, statically_known_true

aten = torch.ops.aten
_ALSO_POINTWISE = (aten.alias, aten.detach, aten.to, aten.full_like, aten.ones_like, aten.zeros_like, CAST)
# On integers that the mask leaves out, these could divide by zero.
_DIVISIONS = (aten.div, aten.floor_divide, aten.fmod, aten.remainder)


@dataclass(frozen=True)
class _Selection:
    """`mask` covers the axes from `axis` on, and `trailing` more follow them."""

    mask: fx.Node
    axis: int
    trailing: int


def replace_masked_selections(captured: Captured) -> None:
    changed = False
    for node in list(captured.graph.nodes):
        if node.target is aten.masked_select.default and _are_same_sizes(*map(shape_of, node.args)):
            respell(node, aten.index.Tensor, node.args[0], [node.args[1]])
        elif node.target is aten.index_put.default:
            changed |= _replace_assignment(node)
        elif node.target in _REDUCTIONS:
            changed |= _replace_reduction(node)
        elif node.target is aten.masked_scatter.default and not touches_complex(node):
            respell(node, _masked_scatter, *node.args)
    if changed:
        remove_dead_nodes(captured.graph)


def _replace_assignment(node: fx.Node) -> bool:
    given = named_arguments(node)
    target, selection = given["self"], _selection_of(given["self"], given["indices"])
    if selection is None or (values := _unmasked(given["values"], selection, node)) is None:
        return False
    shape, mask = shape_of(node), _aligned_mask(selection, node)
    if given["accumulate"]:
        values = add_call(node, aten.add.Tensor, (target, values), shape, node.meta["val"].dtype)
    respell(node, aten.where.self, mask, values, target)
    return True


def _replace_reduction(node: fx.Node) -> bool:
    operand: Any = node.args[0]
    is_extreme = node.target in (aten.max.default, aten.min.default)
    if touches_complex(node) or node.kwargs or (is_extreme and not node.meta["val"].is_floating_point()):
        return False
    selection = _selection_behind(operand)
    if selection is None or (values := _unmasked(operand, selection, node)) is None:
        return False
    respell(node, _REDUCTIONS[node.target], _aligned_mask(selection, node), values)
    return True


def _selection_of(tensor: fx.Node, indices: Sequence[fx.Node | None]) -> _Selection | None:
    given = [index for index in indices if index is not None]
    axis = list(indices).index(given[0])
    mask = given[0] if len(given) == 1 and dtype_of(given[0]) == torch.bool else _mask_of_coordinates(indices[axis:])
    if mask is None or dtype_of(mask) != torch.bool or not (sizes := shape_of(mask)):
        return None
    if not _are_same_sizes(sizes, shape_of(tensor)[axis : axis + len(sizes)]):
        return None
    return _Selection(mask, axis, len(shape_of(tensor)) - axis - len(sizes))


def _are_same_sizes(first: Sequence[Any], second: Sequence[Any]) -> bool:
    return len(first) == len(second) and all(statically_known_true(a == b) for a, b in zip(first, second, strict=True))


def _mask_of_coordinates(indices: Sequence[Any]) -> Any:
    """Where the indices are all of `torch.where(mask)` or `mask.nonzero(as_tuple=True)`, in order."""
    if not all(calls(index, operator.getitem) for index in indices):
        return None
    source = indices[0].args[0]
    if [index.args for index in indices] != [(source, axis) for axis in range(len(source.meta["val"]))]:
        return None
    if calls(source, aten.unbind) and named_arguments(source)["dim"] in (1, -1) and calls(source.args[0], aten.nonzero):
        return source.args[0].args[0]
    return source.args[0] if calls(source, aten.where.default, aten.nonzero_numpy) else None


def _read_through(node: Any) -> _Selection | None:
    """The selection, if the node reads its first operand through a mask."""
    return _selection_of(*node.args) if calls(node, aten.index.Tensor) else None


def _is_pointwise(node: fx.Node) -> bool:
    result = node.meta.get("val")
    if not isinstance(result, Tensor) or (
        calls(node, *_DIVISIONS) and not (result.is_floating_point() or result.is_complex())
    ):
        return False
    return torch.Tag.pointwise in getattr(node.target, "tags", ()) or calls(node, *_ALSO_POINTWISE)


def _selection_behind(node: fx.Node) -> _Selection | None:
    waiting, seen = [node], {node}
    while waiting:
        if selection := _read_through(node := waiting.pop()):
            return selection
        operands = [other for other in node.all_input_nodes if other not in seen] if _is_pointwise(node) else []
        seen.update(operands)
        waiting += operands
    return None


def _unmasked(result: fx.Node, selection: _Selection, before: fx.Node) -> fx.Node | None:
    """A node that has the values of `result` wherever the mask is true, or None if that cannot be shown."""
    made: dict[fx.Node, fx.Node | None] = {}

    def visit(node: fx.Node) -> fx.Node | None:
        if node not in made:
            made[node] = node if _is_same_for_all(node, selection) else rebuilt(node)
        return made[node]

    def rebuilt(node: fx.Node) -> fx.Node | None:
        if read := _read_through(node):
            fits = read.axis <= selection.axis and read.trailing == selection.trailing  # as broadcasting aligns them
            return node.all_input_nodes[0] if fits and _are_equal(read.mask, selection.mask) else None
        if not _is_pointwise(node) or not all(map(visit, node.all_input_nodes)):
            return None
        shape = shape_of(node)
        if (axis := len(shape) - selection.trailing - 1) > selection.axis:
            return None
        shape[axis : axis + 1] = shape_of(selection.mask)
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), made.__getitem__)
        whole = add_call(before, node.target, args, shape, node.meta["val"].dtype)
        whole.kwargs = kwargs
        whole.meta |= {key: node.meta.get(key) for key in ("stack_trace", "nn_module_stack")}
        return whole

    return visit(result)


def _is_same_for_all(node: fx.Node, selection: _Selection) -> bool:
    """Whether it is broadcast over the selected elements, and would be over the mask's axes as well."""
    if not isinstance(node.meta.get("val"), Tensor) or len(shape := shape_of(node)) <= selection.trailing:
        return True
    leading = shape[: len(shape) - selection.trailing]
    varying = leading[-1:] if len(shape_of(selection.mask)) == 1 else leading
    return len(leading) <= selection.axis + 1 and all(statically_known_true(size == 1) for size in varying)


def _are_equal(first: Any, second: Any) -> bool:
    """Also where the model has worked the same mask out twice."""
    first, second = before_copies(first), before_copies(second)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_are_equal, first, second))
    if first is second or not (isinstance(first, fx.Node) and isinstance(second, fx.Node)):
        return type(first) is type(second) and bool(first == second)
    if operation_of(first) is None or torch.Tag.nondeterministic_seeded in getattr(first.target, "tags", ()):
        return False
    operands = [[*node.args, *node.kwargs.items()] for node in (first, second)]
    return first.target is second.target and _are_equal(*operands)


def _aligned_mask(selection: _Selection, before: fx.Node) -> fx.Node:
    mask = selection.mask
    for _ in range(selection.trailing):
        mask = add_call(before, aten.unsqueeze.default, (mask, -1), [*shape_of(mask), 1], torch.bool)
    return mask


def _masked_scatter(target: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """The number of true elements so far says which of the source's comes next."""
    target, mask = torch.broadcast_tensors(target, mask)
    taken = torch.cat([source.new_zeros(1), source.flatten()])[mask.flatten().long().cumsum(0)].reshape(target.shape)
    return torch.where(mask, taken, target)


def _sum(mask: Tensor, values: Tensor) -> Tensor:
    return torch.where(mask, values if values.is_floating_point() else values.long(), 0).sum()


def _mean(mask: Tensor, values: Tensor) -> Tensor:
    return (_sum(mask, values.float()) / mask.expand_as(values).long().sum()).to(values.dtype)


_REDUCTIONS: dict[Any, Callable[[Tensor, Tensor], Tensor]] = {
    aten.sum.default: _sum,
    aten.mean.default: _mean,
    aten.max.default: lambda mask, values: torch.where(mask, values, -math.inf).max(),
    aten.min.default: lambda mask, values: torch.where(mask, values, math.inf).min(),
}
