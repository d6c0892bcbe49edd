"""Follows a trace as it grows, to tell what a tensor depends on, and what it holds for the example."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, fx

from blockwave.torch_internals import (
    LiveTrace,
    size_formula,
    size_in_example,
    storage_of,
    tree_leaves,
    written_operands,
)

# Among the causes of a value: the inputs' values, or chance. Every other cause is the symbol of a dynamic size.
DATA = "data"

aten = torch.ops.aten
_SIZES = (torch.SymInt, torch.SymFloat, torch.SymBool)
# These take only the sizes and the dtype from their first operand, or from their second.
_LIKE_FIRST = (
    aten.empty_like, aten.full_like, aten.new_empty, aten.new_full, aten.new_ones, aten.new_zeros, aten.ones_like,
    aten.sym_numel, aten.sym_size, aten.sym_stride, aten.zeros_like,
)  # fmt: skip
_LIKE_SECOND = (aten.expand_as, aten.reshape_as, aten.type_as, aten.view_as)


class ExampleRun:
    """The graph still has its views and its changes in place. So such a change belongs to the tensor's storage."""

    def __init__(
        self,
        trace: LiveTrace,
        inputs: Mapping[fx.Node, Tensor],
        weights: Mapping[fx.Node, Tensor],
        before_cast: Callable[[Tensor], Tensor],
    ) -> None:
        self._before_cast = before_cast
        self._trace, self._inputs, self._given = trace, inputs, {**weights, **inputs}
        self._causes: dict[fx.Node, frozenset[Any]] = {}
        self._writers: dict[Any, list[fx.Node]] = {}
        self._sizes = {size_formula(size): size for node in inputs for size in _sizes_in(node)}

    def causes(self, node: fx.Node) -> frozenset[Any]:
        self._follow()
        return self._causes_now(node)

    def sizes(self, causes: frozenset[Any]) -> list[torch.SymInt]:
        return [size for symbol, size in self._sizes.items() if symbol in causes]

    def value(self, wanted: fx.Node, instead: Mapping[fx.Node, Tensor] = {}) -> Any:
        """Runs only the nodes that it takes. A constant comes from the weights as they were before a cast."""
        is_constant = DATA not in self.causes(wanted)
        needed, waiting = set(), [wanted]
        while waiting:
            if (node := waiting.pop()) not in needed:
                needed.add(node)
                waiting += [*_operands(node), *self._writers_of(node)]
        order = sorted(needed)
        last_use = {operand: node for node in order for operand in _operands(node) if operand is not wanted}
        values: dict[fx.Node, Any] = {}
        with self._trace.paused():
            for node in order:
                if node in instead:
                    values[node] = instead[node].clone()
                elif node.op == "call_function":
                    values[node] = self._run(node, values)
                else:
                    values[node] = self._stored(node, is_constant)
                for operand in _operands(node):
                    if last_use.get(operand) is node:
                        del values[operand]
        return values[wanted]

    def _stored(self, node: fx.Node, is_before_cast: bool) -> Any:
        value = self._given[node] if node.op == "placeholder" else self._trace.attribute(node)
        value = self._before_cast(value) if is_before_cast and isinstance(value, Tensor) else value
        is_copied = node in self._inputs or self._writers_of(node)
        return value.clone(memory_format=torch.contiguous_format) if is_copied else value

    def _run(self, node: fx.Node, values: dict[fx.Node, Any]) -> Any:
        pattern = _pattern_of(node)
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), lambda n: _blank(n) if n is pattern else values[n])
        return node.target(*args, **kwargs)  # type: ignore[operator]

    def _follow(self) -> None:
        new = itertools.takewhile(lambda node: node not in self._causes, reversed(self._trace.graph.nodes))
        for node in reversed(list(new)):
            is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
            is_unknown = node.op == "placeholder" and node not in self._given
            own = {
                symbol for size in _sizes_in(node) for symbol in size_formula(size).free_symbols
            } & self._sizes.keys()
            own |= {DATA} if is_random or is_unknown or node in self._inputs else set()
            self._causes[node] = frozenset(own).union(*map(self._causes_now, _operands(node)))
            for operand in written_operands(node):
                for storage in storages_of(operand):
                    self._writers.setdefault(storage, []).append(node)

    def _causes_now(self, node: fx.Node) -> frozenset[Any]:
        return self._causes[node].union(*(self._causes[writer] for writer in self._writers_of(node)))

    def _writers_of(self, node: fx.Node) -> list[fx.Node]:
        return [writer for storage in storages_of(node) for writer in self._writers.get(storage, ())]


def _operands(node: fx.Node) -> list[fx.Node]:
    """Those whose values it reads."""
    pattern = _pattern_of(node)
    return [operand for operand in node.all_input_nodes if operand is not pattern]


def _pattern_of(node: fx.Node) -> fx.Node | None:
    """The operand whose values do not matter, unless values decided its sizes."""
    operation = getattr(node.target, "overloadpacket", None)
    is_second = operation in _LIKE_SECOND or node.target is aten.to.other
    pattern = node.args[is_second] if is_second or operation in _LIKE_FIRST else None
    if not isinstance(pattern, fx.Node) or tree_leaves((node.args, node.kwargs)).count(pattern) > 1:
        return None
    return pattern if all(size_in_example(size) is not None for size in _sizes_in(pattern)) else None


def _blank(node: fx.Node) -> Tensor:
    stand_in = node.meta["val"]
    sizes, strides = ([size_in_example(size) for size in part] for part in (stand_in.shape, stand_in.stride()))
    return torch.empty_strided(sizes, strides, dtype=stand_in.dtype, device=stand_in.device)


def _sizes_in(node: fx.Node) -> Iterator[Any]:
    for leaf in tree_leaves(node.meta.get("val")):
        yield from (size for size in (leaf.shape if isinstance(leaf, Tensor) else [leaf]) if isinstance(size, _SIZES))


def storages_of(node: fx.Node) -> list[Any]:
    return [storage_of(leaf) for leaf in tree_leaves(node.meta.get("val")) if isinstance(leaf, Tensor)]
