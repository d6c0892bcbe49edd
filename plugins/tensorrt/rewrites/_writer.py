"""What the rewrites write their nodes with."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from blockwave.graph.editing import ConstantPool, DynamicSize, NodeReplacement, Operand, Size, constant_of


class Rewrite(NodeReplacement):
    """An operand may be an int or a list of them, which are int64, or a float, which is float32."""

    def __init__(self, node: ir.Node, constants: ConstantPool, largest_sizes: Mapping[str, int] | None = None) -> None:
        super().__init__(node, constants, {}, largest_sizes)
        self.node = node

    def op(self, name: str, *inputs: Any, **attributes: Any) -> ir.Value:
        """Nothing is computed here: NumPy divides integers otherwise than ONNX does."""
        return self.value_of(super().op(name, *map(self._as_value, inputs), **attributes))

    def _as_value(self, operand: Any) -> ir.Value:
        if isinstance(operand, int | list):
            operand = np.array(operand, np.int64)
        return operand if isinstance(operand, ir.Value) else self.value_of(np.asarray(operand))

    def new_value(self) -> ir.Value:
        return ir.Value(name=self._constants.fresh_name())

    def operand(self, index: int) -> ir.Value:
        value = self.node.inputs[index]
        assert value is not None
        return value

    def optional_operand(self, index: int) -> ir.Value | None:
        return self.node.inputs[index] if index < len(self.node.inputs) else None

    def attribute(self, name: str, default: Any = None) -> Any:
        return self.node.attributes[name].value if name in self.node.attributes else default

    @property
    def dtype(self) -> ir.DataType:
        """The first operand's."""
        dtype = self.operand(0).dtype
        assert dtype is not None
        return dtype

    def shape_of(self, value: ir.Value) -> list[Size]:
        assert value.shape is not None
        return self.sizes_of(value, [1] * len(value.shape))

    def sizes_in(self, vector: ir.Value, count: int) -> list[Size]:
        if (constant := constant_of(vector)) is not None:
            return list(map(int, constant))
        return [DynamicSize(self.op("Gather", vector, [index], axis=0), 1, self) for index in range(count)]

    def quotient(self, dividend: Size, divisor: Size) -> Size:
        if isinstance(dividend, int) and isinstance(divisor, int):
            return dividend // divisor
        return DynamicSize(self.op("Div", self.vector([dividend]), self.vector([divisor])), 1, self)

    def number(self, value: float) -> np.ndarray:
        """In the first operand's type."""
        return np.array(value, self.dtype.numpy())

    def cast(self, operand: Operand, dtype: ir.DataType) -> ir.Value:
        return self.op("Cast", operand, to=int(dtype))

    def positions(self, count: Size) -> ir.Value:
        return self.op("Range", 0, self.scalar(count), 1)

    def is_within(self, index: Operand, count: Size) -> ir.Value:
        return self.op("And", self.op("GreaterOrEqual", index, 0), self.op("Less", index, self.scalar(count)))

    def remainder(self, dividend: Any, divisor: Any) -> ir.Value:
        """Of integers, with the dividend's sign."""
        return self.op("Sub", dividend, self.op("Mul", self.op("Div", dividend, divisor), divisor))

    def replace_with(self, *results: Operand) -> None:
        self.finish(*results, cast=False)
