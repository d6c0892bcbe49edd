"""Computes the elements of small tensors symbolically, so that the proof knows the shapes that a graph works out."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from blockwave.runtime.triton_server.rows._sizes import (
    ONE,
    ZERO,
    Size,
    at_least,
    floor_divide,
    larger,
    product,
    result_of,
    smaller,
    unknown,
)
from blockwave.runtime.triton_server.rows._tensors import MOST_ELEMENTS, Step, SymbolicTensor

# The types that hold any real size exactly.
_INTEGERS = (ir.DataType.INT64, ir.DataType.INT32)
_FLOATS = (ir.DataType.FLOAT, ir.DataType.DOUBLE)


def constant_tensor(stored: ir.TensorProtocol) -> SymbolicTensor:
    if stored.size > MOST_ELEMENTS or stored.dtype not in (*_INTEGERS, *_FLOATS, ir.DataType.BOOL):
        return SymbolicTensor(tuple(map(Size.of, stored.shape.numpy())))
    return SymbolicTensor.holding(np.frompyfunc(_number, 1, 1)(stored.numpy()), floating=stored.dtype in _FLOATS)


def _number(value: float) -> Size:
    return Size.of(int(value)) if float(value).is_integer() else unknown(-math.inf, whole=False)


def compute_elements(step: Step) -> SymbolicTensor | None:
    """None if the node is not one of those below, or its inputs are not all small and free of rows."""
    name = step.node.op_type
    if name not in SIZE_FUNCTIONS and name not in _REARRANGING and name != "Cast":
        return None
    arrays = [array for tensor in step.given if (array := tensor.small_elements()) is not None]
    if len(arrays) < len(step.inputs):
        return None
    if name == "Cast":
        return _cast(arrays[0], ir.DataType(step.attribute("to")))
    floating = any(tensor.floating for tensor in step.given)
    if name in SIZE_FUNCTIONS:
        function = _real_quotient if name == "Div" and floating else SIZE_FUNCTIONS[name]
        if name == "Mod" and (floating or step.attribute("fmod")):
            function = functools.partial(result_of, "fmod", whole=False)
        return SymbolicTensor.holding(np.frompyfunc(function, len(arrays), 1)(*arrays), floating)
    if name != "Concat" and any(size.constant is None for array in arrays[1:] for size in array.flat):
        return None
    result = _REARRANGING[name](step, *arrays)
    return None if result is None else SymbolicTensor.holding(result, floating)


def _cast(elements: np.ndarray, to: ir.DataType) -> SymbolicTensor | None:
    if to in _FLOATS:
        return SymbolicTensor.holding(elements, floating=True)
    if to in _INTEGERS:
        return SymbolicTensor.holding(np.frompyfunc(functools.partial(_rounded, "trunc"), 1, 1)(elements))
    if to == ir.DataType.BOOL:
        return SymbolicTensor.holding(np.frompyfunc(lambda size: ONE - _equal(size, ZERO), 1, 1)(elements))
    return None


def _rounded(function: str, size: Size) -> Size:
    return size if size.whole else result_of(function, size)


def _real_quotient(size: Size, divisor: Size) -> Size:
    exact = size.divided_by(divisor) if size.whole and divisor.whole else None
    return exact or result_of("divide", size, divisor, whole=False)


def _integer_quotient(size: Size, divisor: Size) -> Size:
    """ONNX rounds it towards zero."""
    if not (size.whole and divisor.whole):
        return result_of("divide of unknown type", size, divisor, whole=False)
    if (exact := size.divided_by(divisor)) is not None:
        return exact
    if divisor.constant is not None and divisor.constant > 0:
        if size.least >= 0:
            return floor_divide(size, divisor.constant)
        if (size * -1).least >= 0:
            return floor_divide(size * -1, divisor.constant) * -1
    return result_of("truncated quotient", size, divisor, least=0 if min(size.least, divisor.least) >= 0 else -math.inf)


def _remainder(size: Size, divisor: Size) -> Size:
    if size.whole and divisor.whole and size.divided_by(divisor) is not None:
        return ZERO
    if size.whole and divisor.constant is not None and divisor.constant > 0:
        return size - floor_divide(size, divisor.constant) * divisor
    return result_of("remainder", size, divisor)


def _less(first: Size, second: Size) -> Size:
    if at_least(first, second):
        return ZERO
    return ONE if at_least(second, first + 1) else result_of("less", first, second, least=0)


def _equal(first: Size, second: Size) -> Size:
    if first == second and first.whole:
        return ONE
    differ = at_least(first, second + 1) or at_least(second, first + 1)
    return ZERO if differ else result_of("equal", first, second, least=0)


def _where(condition: Size, chosen: Size, other: Size) -> Size:
    if condition.constant is not None or chosen == other:
        return other if condition == ZERO else chosen
    least, whole = min(chosen.least, other.least), chosen.whole and other.whole
    return result_of("where", condition, chosen, other, least=least, whole=whole)


SIZE_FUNCTIONS: dict[str, Callable[..., Size]] = {
    "Identity": lambda a: a,
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Div": _integer_quotient,
    "Mod": _remainder,
    "Neg": lambda a: a * -1,
    "Abs": lambda a: larger(a, a * -1),
    "Sign": lambda a: _less(ZERO, a) - _less(a, ZERO),
    "Floor": functools.partial(_rounded, "floor"),
    "Ceil": functools.partial(_rounded, "ceil"),
    "Min": lambda *sizes: functools.reduce(smaller, sizes),
    "Max": lambda *sizes: functools.reduce(larger, sizes),
    "Equal": _equal,
    "Less": _less,
    "Greater": lambda a, b: _less(b, a),
    "Not": lambda a: ONE - a,
    "And": lambda a, b: a * b,
    "Or": lambda a, b: a + b - a * b,
    "Where": _where,
}


def _concat(step: Step, *parts: np.ndarray) -> Any:
    return np.concatenate(parts, step.axis(0))


def _squeeze(step: Step, elements: np.ndarray, *_: np.ndarray) -> Any:
    return elements.squeeze(tuple(step.axes(1)) or None)


def _slice(step: Step, elements: np.ndarray, *_: np.ndarray) -> Any:
    starts, ends = step.constants(1, "starts"), step.constants(2, "ends")
    axes, strides = step.axes(3) or range(len(starts)), step.constants(4) or [1] * len(starts)
    index = [slice(None)] * elements.ndim
    for axis, start, end, stride in zip(axes, starts, ends, strides, strict=True):
        # Going backwards from before the first element, ONNX starts at the first, and NumPy gives nothing.
        index[axis] = slice(max(start, -elements.shape[axis]), end, stride)
    return elements[tuple(index)]


def _reshape(step: Step, elements: np.ndarray, _: np.ndarray) -> Any:
    copies = not step.attribute("allowzero")
    return elements.reshape([elements.shape[i] if copies and not n else n for i, n in enumerate(step.constants(1))])


def _gather(step: Step, elements: np.ndarray, indices: np.ndarray) -> Any:
    wanted, axis = np.array(step.constants(1), np.int64).reshape(indices.shape), step.axis(0)
    in_range = ((-elements.shape[axis] <= wanted) & (wanted < elements.shape[axis])).all()
    return elements.take(wanted, axis) if in_range else None


def _repeated(elements: np.ndarray, shape: list[int]) -> Any:
    whole = np.broadcast_shapes(elements.shape, tuple(shape))
    return np.broadcast_to(elements, whole) if math.prod(whole) <= MOST_ELEMENTS else None


def _product(step: Step, elements: np.ndarray, *_: np.ndarray) -> Any:
    if elements.ndim != 1 or step.attribute("noop_with_empty_axes"):
        return None
    return [product(elements)] if step.attribute("keepdims", 1) else product(elements)


_REARRANGING: dict[str, Callable[..., Any]] = {
    "Concat": _concat,
    "Expand": lambda step, elements, _: _repeated(elements, step.constants(1)),
    "Gather": _gather,
    "ReduceProd": _product,
    "Reshape": _reshape,
    "Slice": _slice,
    "Squeeze": _squeeze,
    "Transpose": lambda step, elements: elements.transpose(step.attribute("perm")),
    "Unsqueeze": lambda step, elements, *_: np.expand_dims(elements, tuple(step.constants(1, "axes"))),
}
