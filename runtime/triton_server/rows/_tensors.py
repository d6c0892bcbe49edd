"""What the proof knows of a tensor, and the form of a rule that carries this knowledge through a node."""

import math
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np
import onnx_ir as ir

from blockwave.runtime.triton_server.rows._sizes import BATCH, Size, unknown

# The proof follows the elements of tensors up to this size, because they may be shapes.
MOST_ELEMENTS = 64
ACROSS_ROWS = "works across the batch axis"
USES_BATCH_SIZE = "depends on the batch's size"
USES_POSITION = "depends on a row's position in the batch"


class NotProvedError(Exception):
    """The message completes a sentence whose subject is the node."""


@dataclass(frozen=True)
class Rows:
    """Where the batch is: `axis` could be reshaped to (outer, batch, inner).

    The part at index b of that middle axis is the whole tensor of a run on row b alone.
    """

    axis: int
    inner: Size


class Position(Enum):
    """How a tensor's elements depend on their row's position, as those of `arange(batch)` do."""

    ROW_NUMBER = auto()
    ROW_NUMBER_IN_FIRST_COLUMN = auto()
    OTHER = auto()


@dataclass(frozen=True, eq=False)
class SymbolicTensor:
    """With no `rows`, it is the same in every batch, but for any `elements` that hold the batch's size.

    `elements` is an array of `Size`, and `floating` says that a floating-point type holds them.
    """

    shape: tuple[Size, ...]
    rows: Rows | None = None
    position: Position | None = None
    elements: np.ndarray | None = None
    floating: bool = False

    @classmethod
    def holding(cls, elements: Any, floating: bool = False) -> "SymbolicTensor":
        array = np.asarray(elements, object)
        return cls(tuple(map(Size.of, array.shape)), elements=array, floating=floating)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def holds_batch_size(self) -> bool:
        return self.elements is not None and any(size.depends_on_batch for size in self.elements.flat)

    def has_rows_in(self, axes: Container[int]) -> bool:
        return self.rows is not None and self.rows.axis in axes

    def small_elements(self) -> np.ndarray | None:
        """Its elements if it is small, with a symbol for each that is not known."""
        if self.elements is not None:
            return self.elements
        shape = [size.constant for size in self.shape if size.constant is not None]
        if len(shape) < self.rank or math.prod(shape) > MOST_ELEMENTS:
            return None
        return np.array([unknown(-math.inf, whole=False) for _ in range(math.prod(shape))], object).reshape(shape)

    def resized(self, sizes: Mapping[int, Size]) -> "SymbolicTensor":
        """The result of a node that works along these axes, and gives them new sizes."""
        if self.has_rows_in(sizes):
            raise NotProvedError(ACROSS_ROWS)
        return SymbolicTensor(tuple(sizes.get(axis, size) for axis, size in enumerate(self.shape)), self.rows)

    def worked_along(self, axes: Sequence[int]) -> "SymbolicTensor":
        return self.resized({axis: self.shape[axis] for axis in axes})

    def replacing_axes(self, start: int, end: int, sizes: Sequence[Size]) -> "SymbolicTensor":
        """The result of a node that works along the axes from `start` to `end`, and puts others in their place."""
        rows = self.worked_along(range(start, end)).rows
        if rows and rows.axis >= end:
            rows = Rows(rows.axis + len(sizes) - (end - start), rows.inner)
        return SymbolicTensor((*self.shape[:start], *sizes, *self.shape[end:]), rows)


def per_row(size: Size) -> Size:
    """An axis's size in a run on one row."""
    share = size.divided_by(BATCH)
    if share is None or share.depends_on_batch:
        raise NotProvedError("makes an axis whose size depends on the batch's, and is no multiple of it")
    return share


def alike_in_every_row(shape: Sequence[Size]) -> SymbolicTensor:
    """A tensor whose content only repeats along any axis that grows with the batch."""
    for axis, size in enumerate(shape):
        if size.depends_on_batch:
            return SymbolicTensor(tuple(shape), Rows(axis, per_row(size)))
    return SymbolicTensor(tuple(shape))


@dataclass(frozen=True)
class Step:
    """A node, and what is known of its inputs.

    `equations` holds pairs of sizes that are equal, because an earlier Reshape would otherwise have failed.
    `run_graph` follows one of the node's own graphs from the given inputs to its outputs.
    """

    node: ir.Node
    inputs: Sequence[SymbolicTensor | None]
    opset: int
    equations: list[tuple[Size, Size]]
    run_graph: Callable[[str, Sequence[SymbolicTensor]], list[SymbolicTensor]]

    @property
    def given(self) -> list[SymbolicTensor]:
        return [tensor for tensor in self.inputs if tensor is not None]

    def optional(self, index: int) -> SymbolicTensor | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def input(self, index: int = 0) -> SymbolicTensor:
        tensor = self.optional(index)
        if tensor is None:
            raise NotProvedError(f"has no input {index}")
        return tensor

    def attribute(self, name: str, default: Any = None) -> Any:
        return self.node.attributes[name].value if name in self.node.attributes else default

    def axis(self, default: int) -> int:
        """The attribute of that name, counted from the first input's first axis."""
        axis: int = self.attribute("axis", default)
        return axis + self.input().rank if axis < 0 else axis

    def sizes(self, index: int, attribute: str = "") -> list[Size]:
        """The elements of a small input, or of the attribute that older opsets have for it. Empty if it is absent."""
        tensor = self.optional(index)
        if tensor is None:
            return [Size.of(value) for value in self.attribute(attribute, ())]
        elements = tensor.small_elements()
        if elements is None:
            raise NotProvedError(f"has an input {index} of unknown length")
        return list(elements.flat)

    def constants(self, index: int, attribute: str = "") -> list[int]:
        sizes = self.sizes(index, attribute)
        if any(size.constant is None for size in sizes):
            raise NotProvedError(f"has an input {index} that only a run knows")
        return [size.constant or 0 for size in sizes]

    def axes(self, index: int) -> list[int]:
        return [axis % self.input().rank for axis in self.constants(index, "axes")]

    def quotient(self, size: Size, divisor: Size) -> Size | None:
        """None unless it is known to be a whole number."""
        if (found := size.divided_by(divisor)) is not None:
            return found
        for first, second in reversed(self.equations):
            for above, below in ((first, second), (second, first)):
                if (found := (size * above).divided_by(divisor * below)) is not None:
                    return found
        return None

    def equal(self, first: Size, second: Size) -> bool:
        return first == second or self.quotient(first, second) == Size.of(1)

    def require_same_rows(self, *places: tuple[SymbolicTensor, int]) -> None:
        """Each place is a tensor and an axis. Either none of the tensors has rows, or they line up in those axes."""
        if not any(tensor.rows for tensor, _ in places):
            return
        first, first_axis = places[0]
        for tensor, axis in places:
            if tensor.rows is None or first.rows is None:
                raise NotProvedError("pairs the batch axis with an axis that does not follow the batch")
            if tensor.rows.axis != axis:
                raise NotProvedError(ACROSS_ROWS)
            same_size = self.equal(tensor.shape[axis], first.shape[first_axis])
            if not (same_size and self.equal(tensor.rows.inner, first.rows.inner)):
                raise NotProvedError("pairs axes whose rows may not line up")


ANY_INPUT = range(2**31)


@dataclass(frozen=True)
class Rule:
    """`apply` gives a node's outputs. It may leave out later ones, and the graph must then not use them.

    The other fields list the inputs that may have rows, hold the batch's size, or depend on a row's position.
    The proof fails at any other input that does, so a rule cannot overlook one.
    """

    apply: Callable[[Step], SymbolicTensor | list[SymbolicTensor]]
    rows: Container[int] = (0,)
    batch_size: Container[int] = ()
    position: Container[int] = ()


def rules_for(op_types: str, rule: Rule) -> dict[str, Rule]:
    return dict.fromkeys(op_types.split(), rule)
