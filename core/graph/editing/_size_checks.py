"""Conditions on input sizes as nodes of the graph, so that any runtime fails on an illegal size instead of answering.

ONNX has no assertion. So one input passes through a Reshape: to its own shape where the conditions hold, and to a
larger one where they do not. That cannot be optimized away, and it copies nothing.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

from blockwave.graph import SIZE_CHECK_NAME, SIZE_CHECK_SCOPE
from blockwave.graph.editing._builder import ConstantPool, NodeWriter, Operand, is_constant
from blockwave.graph.editing._walking import is_standard, nodes_of
from blockwave.signature import Expression, describe_condition

_INT, _FLOAT = int(ir.DataType.INT64), int(ir.DataType.DOUBLE)
_COMPARISONS = {"==": "Equal", "<": "Less", "<=": "LessOrEqual", ">": "Greater", ">=": "GreaterOrEqual"}
_ARITHMETIC = {"+": "Add", "*": "Mul", "min": "Min", "max": "Max", "abs": "Abs"}
_ROUNDINGS = {"floor": "Floor", "ceil": "Ceil", "round": "Round", "trunc": "Identity"}
_POWERS_OF_TWO = 2 ** np.arange(63, dtype=np.int64)


def add_size_checks(
    model: ir.Model, conditions: Sequence[Expression], places: Mapping[str, tuple[int, int]] | None = None
) -> None:
    """Axes that share a name must also be equal.

    `places` gives the input and the axis for a name in `conditions` that the inputs' shapes lack, as they do where the
    model has made two axes one.
    """
    writer = _ConditionWriter(model, places or {})
    checked = next((value for value in model.graph.inputs if value.uses() and value.shape), None)
    verdicts = [*map(writer.value_of_expression, conditions), *writer.equalities()]
    if checked is None or checked.shape is None or not verdicts:
        return
    legal = functools.reduce(lambda first, second: writer.op("And", first, second), (term.value for term in verdicts))
    # TensorRT must still see that the fixed axes are fixed, so a dynamic one grows if there is one.
    axis = next((i for i, size in enumerate(checked.shape) if not isinstance(size, int)), 0)
    growth = writer.op("Cast", writer.op("Not", legal), to=_INT)
    growth = writer.op("Mul", growth, np.eye(len(checked.shape), dtype=np.int64)[axis])
    uses = [use for use in checked.uses() if use.node not in writer.nodes]
    result = writer.value_of(
        writer.op("Reshape", checked, writer.op("Add", writer.op("Shape", checked), growth), allowzero=1)
    )
    result.type, result.shape = checked.type, checked.shape.copy()
    writer.name_nodes()
    # A runtime's error gives the name of the node that failed.
    rules = [*map(describe_condition, conditions), *(f"every {name} is equal" for name in writer.repeated_axes)]
    writer.nodes[-1].name = f"{SIZE_CHECK_NAME}: the model was exported only for sizes where {' and '.join(rules)}"
    model.graph.insert_before(model.graph[0], writer.nodes)
    for node, index in uses:
        node.replace_input_with(index, result)


def remove_size_checks(model: ir.Model) -> None:
    """For an analysis of the graph: at every legal size, the model is the same without them."""
    for node in nodes_of(model):
        if is_standard(node, "Reshape") and str(node.name).startswith(SIZE_CHECK_NAME) and node.inputs[0] is not None:
            node.outputs[0].replace_all_uses_with(node.inputs[0])
    common.RemoveUnusedNodesPass()(model)


def _unscaled(expression: Expression) -> Expression:
    """Without two divisions by powers of two that cancel, which is how a trace marks a float32."""
    match expression:
        case ["/", ["/", inner, float(first)], float(second)] if first * second == 1 and math.frexp(first)[0] == 0.5:
            return _unscaled(inner)
    return expression


@dataclass(frozen=True)
class _Term:
    """A tensor of one element. Like Python, it is an integer or a truth value until it meets a division or a float."""

    value: Operand
    is_float: bool = False


class _ConditionWriter(NodeWriter):
    def __init__(self, model: ir.Model, places: Mapping[str, tuple[int, int]]) -> None:
        super().__init__(ConstantPool(model))
        self._places: dict[str, list[tuple[ir.Value, int]]] = defaultdict(list)
        for value in model.graph.inputs:
            for axis, size in enumerate(value.shape or ()):
                if not isinstance(size, int):
                    self._places[str(size.value)].append((value, axis))
        for name, (index, axis) in places.items():
            self._places.setdefault(name, [(model.graph.inputs[index], axis)])
        self.repeated_axes = [name for name, found in self._places.items() if len(found) > 1]

    def name_nodes(self) -> None:
        for node in self.nodes:
            self._constants.node_namer.name(node, SIZE_CHECK_SCOPE)

    def equalities(self) -> list[_Term]:
        pairs = [pair for places in self._places.values() for pair in itertools.pairwise(places)]
        return [_Term(self.op("Equal", self._size(*first), self._size(*second))) for first, second in pairs]

    def value_of_expression(self, expression: Expression) -> _Term:
        if isinstance(expression, str):
            return _Term(self._size(*self._places[expression][0]))
        if isinstance(expression, int):
            return _Term(np.array([expression], np.int64))
        if isinstance(expression, float):
            return _Term(self.op("Constant", value=ir.tensor(np.array([expression]))), is_float=True)
        if whole := self._in_integers(expression):
            return whole
        name, *operands = expression
        if name == "**" and isinstance(operands[1], int) and operands[1] > 0:
            return self.value_of_expression(["*", *[operands[0]] * operands[1]])
        terms = list(map(self.value_of_expression, operands))
        if name in ("and", "or", "not"):
            return _Term(self._chain(name.capitalize(), [term.value for term in terms]))
        if name in _ROUNDINGS:
            (term,) = terms
            return _Term(self.op("Cast", self.op(_ROUNDINGS[name], term.value), to=_INT)) if term.is_float else term
        is_float = name in ("/", "**", "sqrt", "log2") or any(term.is_float for term in terms)
        values = [self._as_float(term) if is_float else term.value for term in terms]
        if is_float and name in (*_COMPARISONS, "!="):
            values = [self._integer_of_same_sign(self.op("Sub", *values)), np.array([0])]
        if name == "!=":
            return _Term(self.op("Not", self.op("Equal", *values)))
        if name in _COMPARISONS:
            return _Term(self.op(_COMPARISONS[name], *values))
        if name in _ARITHMETIC:
            return _Term(self._chain(_ARITHMETIC[name], values), is_float)
        return _Term(
            self._float_function(name, *values) if is_float else self._integer_division(name, *values), is_float
        )

    def _in_integers(self, expression: Expression) -> _Term | None:
        """For a rounded logarithm, and 2 to that power. These stay exact in TensorRT, which has no float64."""
        if (inner := _unscaled(expression)) is not expression:
            return self.value_of_expression(inner)
        match expression:
            case ["**", 2, exponent] if logarithm := self._rounded_logarithm(_unscaled(exponent)):
                return _Term(self.op("Gather", _POWERS_OF_TWO, logarithm.value, axis=0))
        return self._rounded_logarithm(expression)

    def _rounded_logarithm(self, expression: Expression) -> _Term | None:
        match expression:
            case ["ceil" | "floor" | "trunc" as rounding, operand]:
                match _unscaled(operand):
                    case ["log2", size] if not (term := self.value_of_expression(size)).is_float:
                        steps = _POWERS_OF_TWO[:-1] if rounding == "ceil" else _POWERS_OF_TWO[1:] - 1
                        excess = self.op("Max", self.op("Sub", self.value_of(term.value), steps), np.array([0]))
                        return _Term(self.op("ReduceSum", self.op("Min", excess, np.array([1])), keepdims=1))
        return None

    def _size(self, value: ir.Value, axis: int) -> Operand:
        return self.op("Gather", self.op("Shape", value), np.array([axis]), axis=0)

    def _chain(self, op_type: str, values: Sequence[Operand]) -> Operand:
        if op_type in ("Not", "Abs"):
            return self.op(op_type, *values)
        return functools.reduce(lambda first, second: self.op(op_type, first, second), values)

    def _as_float(self, term: _Term) -> Operand:
        # As a graph value, because the builder would store a float64 array in float32.
        return term.value if term.is_float else self.op("Cast", self.value_of(term.value), to=_FLOAT)

    def _integer_of_same_sign(self, value: Operand) -> Operand:
        """In a shape, TensorRT-RTX can neither compare floats nor take their sign."""
        return self.op("Add", *(self.op("Cast", self.op(rounding, value), to=_INT) for rounding in ("Floor", "Ceil")))

    def _integer_division(self, name: str, dividend: Operand, divisor: Operand) -> Operand:
        if not is_constant(divisor):  # a division by zero could end the process
            divisor = self.op("Add", divisor, self.op("Cast", self.op("Equal", divisor, np.array([0])), to=_INT))
        remainder = self.op("Mod", dividend, divisor)
        # Div rounds towards zero, where Python rounds down.
        return remainder if name == "%" else self.op("Div", self.op("Sub", dividend, remainder), divisor)

    def _float_function(self, name: str, *values: Operand) -> Operand:
        if name in ("//", "%"):
            quotient = self.op("Floor", self.op("Div", *values))
            return quotient if name == "//" else self.op("Sub", values[0], self.op("Mul", quotient, values[1]))
        if name == "log2":
            return self._log2(*values)
        return self.op({"/": "Div", "**": "Pow", "sqrt": "Sqrt"}[name], *values)

    def _log2(self, value: Operand) -> Operand:
        """Exact at a power of two, as Python's is."""
        two = self.value_of_expression(2.0).value
        estimate = self.op("Div", self.op("Log", value), self.op("Log", two))
        nearest = self.op("Round", estimate)
        sign = self._integer_of_same_sign(self.op("Sub", self.op("Pow", two, nearest), value))
        is_power = self.op("Cast", self.op("Cast", self.op("Equal", sign, np.array([0])), to=_INT), to=_FLOAT)
        return self.op("Add", estimate, self.op("Mul", is_power, self.op("Sub", nearest, estimate)))
