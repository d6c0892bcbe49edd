"""Writes ONNX nodes. What depends only on constants is computed at once, in float64."""

import hashlib
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import onnx_ir as ir

from blockwave.graph.editing._node_names import NodeNamer
from blockwave.graph.editing._walking import nodes_of, values_of


@dataclass(frozen=True)
class Placeholder:
    """Stands for a tensor in a `CostEstimator`, which writes no nodes."""

    constant: bool


Operand: TypeAlias = np.ndarray | ir.Value | Placeholder

_FOLDS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Mod": np.mod,
    "Cos": np.cos,
    "Sin": np.sin,
    "Sqrt": np.sqrt,
    "Sign": np.sign,
    "ReduceSum": lambda x, axes, keepdims: x.sum(tuple(axes)),
    "MatMul": np.matmul,
    "Range": np.arange,
    "Cast": lambda x, to: x.astype(np.float64 if to == ir.DataType.FLOAT else ir.DataType(to).numpy()),
    "Reshape": lambda x, shape, allowzero: x.reshape(shape),
    "Transpose": lambda x, perm: x.transpose(perm),
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Gather": lambda x, indices, axis: x.take(indices, axis),
    "Pad": lambda x, pads, mode="constant": np.pad(x, pads.reshape(2, -1).T, mode),
    "Slice": lambda x, starts, ends: x[tuple(map(slice, starts, ends))],
}


def is_constant(operand: Operand) -> bool:
    return operand.constant if isinstance(operand, Placeholder) else isinstance(operand, np.ndarray)


class Builder(ABC):
    """Takes the nodes of an algorithm, and adds up their predicted time and the size of their constants."""

    def __init__(self) -> None:
        self.nanoseconds = 0.0
        self.constant_bytes = 0

    @abstractmethod
    def op(self, name: str, *inputs: Operand, **attributes: Any) -> Operand:
        """The result of one standard node."""

    def charge(self, result: Operand, nanoseconds: float) -> None:
        self.nanoseconds += 0 if is_constant(result) else nanoseconds

    def adopt(self, size: "Size") -> "Size":
        """A size that computes on this graph, so that pricing a plan writes nothing to another."""
        return DynamicSize(Placeholder(False), size.usual, self) if isinstance(size, DynamicSize) else size

    def smaller(self, first: "Size", second: "Size") -> "Size":
        if isinstance(first, int) and isinstance(second, int):
            return min(first, second)
        value = self.op("Min", self.vector([first]), self.vector([second]))
        return DynamicSize(value, min(usual(first), usual(second)), self, min(largest(first), largest(second)))

    def larger(self, first: "Size", second: "Size") -> "Size":
        return self.smaller(first * -1, second * -1) * -1

    def vector(self, sizes: Sequence["Size"]) -> Operand:
        if all(isinstance(size, int) for size in sizes):
            return np.array(sizes, np.int64)
        parts = [size.value if isinstance(size, DynamicSize) else np.array([size], np.int64) for size in sizes]
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=0)

    def scalar(self, size: "Size") -> Operand:
        return self.reshape(self.vector([size]), [])

    def reshape(self, operand: Operand, shape: Sequence["Size"]) -> Operand:
        return self.op("Reshape", operand, self.vector(shape), allowzero=1)

    def to_float(self, operand: Operand) -> Operand:
        return self.op("Cast", operand, to=int(ir.DataType.FLOAT))


class CostEstimator(Builder):
    """Writes nothing, so that an algorithm can be priced by running the code that would write it."""

    def op(self, name: str, *inputs: Operand, **attributes: Any) -> Operand:
        return Placeholder(all(map(is_constant, inputs)))


class ConstantPool:
    """A model's new initializers, one for each distinct content, and fresh names."""

    def __init__(self, model: ir.Model) -> None:
        self.opset = model.opset_imports.get("", 0)
        self._graph = model.graph
        self._by_content: dict[Any, ir.Value] = {}
        taken = {part.name for parts in (values_of(model), nodes_of(model)) for part in parts}
        self._names = (name for index in itertools.count() if (name := f"portable_{index}") not in taken)
        self.node_namer = NodeNamer(node.name for node in nodes_of(model))

    def fresh_name(self) -> str:
        return next(self._names)

    def value_of(self, array: np.ndarray) -> ir.Value:
        stored = np.array(array, np.float32 if array.dtype == np.float64 else array.dtype, order="C")
        key = (stored.dtype.name, stored.shape, hashlib.sha256(stored.tobytes()).digest())
        if key not in self._by_content:
            self._by_content[key] = ir.val(self.fresh_name(), const_value=ir.tensor(stored))
            self._graph.register_initializer(self._by_content[key])
        return self._by_content[key]


class NodeWriter(Builder):
    """Collects real nodes. It computes those that have only constant inputs, and writes a repeated one once."""

    def __init__(self, constants: ConstantPool) -> None:
        super().__init__()
        self.nodes: list[ir.Node] = []
        self._constants = constants
        self._written: dict[Any, ir.Value] = {}
        self._folds_ranges = True

    def op(self, name: str, *inputs: Operand, **attributes: Any) -> Operand:
        if name in _FOLDS and inputs and all(map(is_constant, inputs)) and (name != "Range" or self._folds_ranges):
            return np.asarray(_FOLDS[name](*inputs, **attributes))
        values = tuple(map(self.value_of, inputs))
        key = (name, values, repr(attributes))
        if key not in self._written:
            result = self._written[key] = ir.Value(name=self._constants.fresh_name())
            self.nodes.append(ir.node(name, values, attributes, outputs=[result], name=result.name))
        return self._written[key]

    @contextmanager
    def storing_tables(self, stored: bool) -> Iterator[None]:
        """Every table starts from a Range. One that is not stored is computed by the runtime, once, as it loads."""
        before, self._folds_ranges = self._folds_ranges, stored
        try:
            yield
        finally:
            self._folds_ranges = before

    def either(self, condition: Operand, if_true: Callable[[], Operand], if_false: Callable[[], Operand]) -> Operand:
        """An If node, whose branches hold what the two functions write. Each gives a float32 tensor."""
        return self.op("If", condition, then_branch=self._branch(if_true), else_branch=self._branch(if_false))

    def _branch(self, write: Callable[[], Operand]) -> ir.Graph:
        outer = self.nodes, self._written
        self.nodes, self._written = [], dict(self._written)
        result = self.value_of(write())
        result.dtype = ir.DataType.FLOAT
        branch = ir.Graph([], [result], nodes=self.nodes, name=self._constants.fresh_name())
        self.nodes, self._written = outer
        return branch

    def value_of(self, operand: Operand) -> ir.Value:
        assert not isinstance(operand, Placeholder)
        return self._constants.value_of(operand) if isinstance(operand, np.ndarray) else operand


@dataclass(frozen=True)
class DynamicSize:
    """A size that only a run knows: a tensor of one integer. Plans are made for its `usual` value.

    `largest` is only for plans too: no result may depend on it.
    """

    value: Operand
    usual: int
    graph: Builder = field(compare=False)
    largest: float = field(default=math.inf, compare=False)

    def _with(self, name: str, other: "Size", result: int) -> "DynamicSize":
        return DynamicSize(self.graph.op(name, self.value, self.graph.vector([other])), result, self.graph)

    def __add__(self, other: "Size") -> "Size":
        return self if other == 0 else self._with("Add", other, self.usual + usual(other))

    def __mul__(self, other: "Size") -> "Size":
        return self if other == 1 else self._with("Mul", other, self.usual * usual(other))

    def __floordiv__(self, other: "Size") -> "Size":
        return self if other == 1 else self._with("Div", other, self.usual // usual(other))

    def __sub__(self, other: "Size") -> "Size":
        return self + other * -1

    def __rsub__(self, other: int) -> "Size":
        return self * -1 + other

    __radd__, __rmul__ = __add__, __mul__


Size: TypeAlias = int | DynamicSize


def usual(size: Size) -> int:
    """The size that plans are made for."""
    return size if isinstance(size, int) else size.usual


def largest(size: Size) -> float:
    return size if isinstance(size, int) else size.largest


def product(sizes: Sequence[Size]) -> Size:
    """The fixed factors go together first, which keeps the nodes few."""
    result: Size = 1
    for size in sorted(sizes, key=lambda size: isinstance(size, DynamicSize)):
        result = result * size
    return result


def ceil_div(size: Size, divisor: int) -> Size:
    return (size + (divisor - 1)) // divisor
