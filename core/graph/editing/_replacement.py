"""Replacing one node of a model with others: its operands, their sizes, and its result."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from blockwave.graph.editing._builder import ConstantPool, DynamicSize, NodeWriter, Operand, Size, usual
from blockwave.graph.editing._walking import constant_of
from blockwave.ops import DOMAIN, Operator


class NodeReplacement(NodeWriter):
    """Collects the nodes that replace `node`. `usual_sizes` gives the model's dynamic axes the sizes to plan for."""

    def __init__(
        self,
        node: ir.Node,
        constants: ConstantPool,
        usual_sizes: Mapping[str, int],
        largest_sizes: Mapping[str, int] | None = None,
    ) -> None:
        super().__init__(constants)
        self.opset = constants.opset
        self._node = node
        self._stated: dict[Any, ir.SymbolicDim] = {}
        self._usual_sizes, self._largest_sizes = usual_sizes, largest_sizes or {}

    def operator(self, operator: Operator, *inputs: Operand, **attributes: Any) -> list[ir.Value]:
        """The results of one of blockwave's operators. Its size attributes may be dynamic, and `S` is then added."""
        given, shape_of_s = operator.with_dynamic_sizes(attributes, usual, lambda size: isinstance(size, int))
        if shape_of_s:
            stated = [self._stated.get(size.value) if isinstance(size, DynamicSize) else size for size in shape_of_s]
            inputs += (self.stating(self.op("ConstantOfShape", self.vector(shape_of_s)), stated),)
        names = operator.operands({**operator.attributes, **given})[1]
        outputs = [ir.Value(name=self._constants.fresh_name()) for _ in names]
        for output in outputs:
            if operator.definition is None:
                output.dtype = ir.DataType.FLOAT
        values = list(map(self.value_of, inputs))
        self.nodes.append(ir.node(operator.name, values, given, domain=DOMAIN, outputs=outputs, name=outputs[0].name))
        return outputs

    def stating(self, operand: Operand, shape: Sequence[Any]) -> ir.Value:
        """A float32 operand as a value whose shape the model states, which an operator's portable form needs."""
        value = self.value_of(operand)
        value.dtype, value.shape = ir.DataType.FLOAT, ir.Shape(shape)
        return value

    def as_float32(self, value: ir.Value) -> Operand:
        """Half precision would overflow on large sums."""
        if (constant := constant_of(value)) is not None:
            return constant.astype(np.float64)
        return value if value.dtype == ir.DataType.FLOAT else self.to_float(value)

    def sizes_of(self, value: ir.Value, guesses: Sequence[int]) -> list[Size]:
        """`guesses` stand in for the usual sizes where the model does not give them."""
        if (constant := constant_of(value)) is not None:
            return list(constant.shape)
        stated = value.shape or [ir.SymbolicDim(None)] * len(guesses)
        sizes: list[Size] = []
        for axis, (size, guess) in enumerate(zip(stated, guesses, strict=True)):
            if isinstance(size, int):
                sizes.append(size)
            else:
                sizes.append(
                    DynamicSize(self.size_at_run_time(value, axis), _evaluate(size, self._usual_sizes) or guess, self)
                )
                self._stated[self.size_at_run_time(value, axis)] = size
        return sizes

    def size_at_run_time(self, value: ir.Value, axis: int) -> Operand:
        return self.op("Gather", self.op("Shape", value), np.array([axis]), axis=0)

    def largest_of(self, size: ir.SymbolicDim) -> float:
        """Its value where every dynamic axis is at its upper bound."""
        return _evaluate(size, self._largest_sizes) or math.inf

    def finish(self, *results: Operand, cast: bool = True) -> None:
        """Put the nodes in, with `results` in place of the old outputs. `cast` takes float32 to their dtype."""
        node, values = self._node, []
        for result, old in zip(results, node.outputs, strict=True):
            dtype = old.dtype or next(value.dtype for value in node.inputs if value is not None)
            value = self.value_of(result)
            if cast and dtype not in (None, ir.DataType.FLOAT):
                value = self.value_of(self.op("Cast", value, to=int(dtype or 0)))
            values.append(value if value.producer() in self.nodes else self.value_of(self.op("Identity", value)))
        assert node.graph is not None
        self._constants.node_namer.name_parts(self.nodes, node)
        ir.convenience.replace_nodes_and_values(node.graph, node, [node], self.nodes, node.outputs, values)


def _evaluate(size: ir.SymbolicDim, axes: Mapping[str, int]) -> int | None:
    if size.value in axes:
        return axes[str(size.value)]
    try:
        found = size.evaluate(axes)
    except ValueError:  # a name that is no formula
        return None
    return max(found, 1) if isinstance(found, int) else None
