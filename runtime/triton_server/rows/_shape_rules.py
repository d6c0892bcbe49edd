"""Rules for the nodes that read a shape, make a tensor of a given shape, or give a tensor a new one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from blockwave.runtime.triton_server.rows._arithmetic_rules import broadcast_together
from blockwave.runtime.triton_server.rows._size_arithmetic import constant_tensor
from blockwave.runtime.triton_server.rows._sizes import BATCH, ONE, ZERO, Size, floor_divide, larger, product, unknown
from blockwave.runtime.triton_server.rows._tensors import (
    ANY_INPUT,
    MOST_ELEMENTS,
    USES_BATCH_SIZE,
    NotProvedError,
    Position,
    Rows,
    Rule,
    Step,
    SymbolicTensor,
    alike_in_every_row,
    per_row,
)

_NOT_WHOLE_ROWS = "reshapes the batch axis so that rows may not stay apart"


def _constant(step: Step) -> SymbolicTensor:
    stored = ir.convenience.get_const_tensor(step.node.outputs[0])
    if stored is None:
        raise NotProvedError("holds a kind of constant that the analysis does not know")
    return constant_tensor(stored)


def _shape(step: Step) -> SymbolicTensor:
    return SymbolicTensor.holding(list(step.input().shape[step.attribute("start", 0) : step.attribute("end")]))


def _constant_of_shape(step: Step) -> SymbolicTensor:
    result, fill = alike_in_every_row(step.sizes(0)), step.attribute("value")
    count = product(result.shape).constant
    if fill is None or count is None or not 0 <= count <= MOST_ELEMENTS or result.rows:
        return result
    value = constant_tensor(fill)
    if value.elements is None or any(size.constant is None for size in result.shape):
        return result
    return SymbolicTensor.holding(np.full(step.constants(0), value.elements.item(), object), value.floating)


def _range(step: Step) -> SymbolicTensor:
    (start,), (limit,), (delta,) = (step.sizes(index) for index in range(3))
    if (start, limit, delta) == (ZERO, BATCH, ONE):
        return SymbolicTensor((BATCH,), Rows(0, ONE), Position.ROW_NUMBER)
    if any(size.depends_on_batch for size in (start, limit, delta)):
        raise NotProvedError(USES_BATCH_SIZE)
    if start.whole and limit.whole and delta.constant is not None and delta.constant > 0:
        return SymbolicTensor((larger(floor_divide(limit - start + delta - 1, delta.constant), ZERO),))
    return SymbolicTensor((unknown(),))


def _moved(source: SymbolicTensor, shape: Sequence[Size], rows: Rows | None) -> SymbolicTensor:
    """The same elements in other places. Row numbers stay so, but a first column may not."""
    keeps = source.position in (None, Position.ROW_NUMBER)
    return SymbolicTensor(tuple(shape), rows, source.position if keeps else Position.OTHER)


def _reshaped(step: Step, shape: Sequence[Size]) -> SymbolicTensor:
    """In memory the tensor is (before, batch, after). The batch stays a factor of one new axis if, of the new axes,
    those ahead of it divide `before` and those behind it divide `after`.
    """
    source = step.input()
    growing = [axis for axis, size in enumerate(shape) if size.depends_on_batch]
    if source.rows is None:
        if growing:
            raise NotProvedError(USES_BATCH_SIZE)
        return SymbolicTensor(tuple(shape))
    if len(growing) != 1:
        raise NotProvedError(_NOT_WHOLE_ROWS)
    old_axis, axis = source.rows.axis, growing[0]
    share, old_share = per_row(shape[axis]), per_row(source.shape[old_axis])
    ahead, behind = product(shape[:axis]), product(shape[axis + 1 :])
    old_outer = step.quotient(old_share, source.rows.inner)
    outer = old_outer and step.quotient(product(source.shape[:old_axis]) * old_outer, ahead)
    # The two element counts are equal, or the node fails. So either side is enough to place the batch.
    inner = outer and step.quotient(share, outer)
    if inner is None:
        inner = step.quotient(source.rows.inner * product(source.shape[old_axis + 1 :]), behind)
        if inner is None or (outer is None and step.quotient(share, inner) is None):
            raise NotProvedError(_NOT_WHOLE_ROWS)
    counts = (per_row(product(source.shape)), ahead * share * behind)
    if counts[0] != counts[1] and counts not in step.equations:
        step.equations.append(counts)
    return _moved(source, shape, Rows(axis, inner))


def _reshape(step: Step) -> SymbolicTensor:
    """A formula of the inputs' sizes is taken for a size, and not for the codes 0 and -1."""
    source, shape = step.input(), []
    for axis, size in enumerate(step.sizes(1)):
        if size == ZERO and not step.attribute("allowzero"):
            shape.append(source.shape[axis])
        else:
            shape.append(size if size.whole or size.depends_on_batch else unknown())
    if Size.of(-1) in shape:
        axis = shape.index(Size.of(-1))
        count, others = product(source.shape), product(shape[:axis] + shape[axis + 1 :])
        rest = count.divided_by(others)
        if rest is None and source.rows and not others.depends_on_batch:
            # Two rows together might divide evenly where one alone does not.
            rest = step.quotient(count, others)
            if rest is None:
                raise NotProvedError(_NOT_WHOLE_ROWS)
        shape[axis] = rest or unknown()
    return _reshaped(step, shape)


def _flatten(step: Step) -> SymbolicTensor:
    shape, axis = step.input().shape, step.axis(1)
    return _reshaped(step, [product(shape[:axis]), product(shape[axis:])])


def _squeeze(step: Step) -> SymbolicTensor:
    source, axes = step.input(), step.axes(1)
    if not axes:
        if any(size.constant is None and size.least < 2 for size in source.shape):
            raise NotProvedError("drops every axis of size 1, so its result's rank depends on the sizes")
        axes = [axis for axis, size in enumerate(source.shape) if size == ONE]
    result = source
    for axis in sorted(axes, reverse=True):
        result = result.replacing_axes(axis, axis + 1, [])
    return _moved(source, result.shape, result.rows)


def _unsqueeze(step: Step) -> SymbolicTensor:
    source, axes = step.input(), step.constants(1, "axes")
    result = source
    for axis in sorted(axis % (source.rank + len(axes)) for axis in axes):
        result = result.replacing_axes(axis, axis, [ONE])
    return _moved(source, result.shape, result.rows)


def _transpose(step: Step) -> SymbolicTensor:
    source = step.input()
    order = list(step.attribute("perm") or reversed(range(source.rank)))
    rows = source.rows and replace(source.rows, axis=order.index(source.rows.axis))
    return _moved(source, [source.shape[axis] for axis in order], rows)


def _expand(step: Step) -> SymbolicTensor:
    source, wanted = step.input(), alike_in_every_row(step.sizes(1))
    if source.rows and wanted.rows:
        # The second operand has no content, so its rows lie however the first one's do.
        wanted = replace(wanted, rows=replace(wanted.rows, inner=source.rows.inner))
    result = broadcast_together(step, [source, wanted])
    return _moved(source, result.shape, result.rows)


def _tile(step: Step) -> SymbolicTensor:
    source = step.input()
    shape = [size * count for size, count in zip(source.shape, step.sizes(1), strict=True)]
    if source.rows:
        return SymbolicTensor(tuple(shape), source.rows)
    return alike_in_every_row(shape)


SHAPE_RULES = {
    "Constant": Rule(_constant),
    "ConstantOfShape": Rule(_constant_of_shape, rows=(), batch_size=(0,)),
    "Expand": Rule(_expand, batch_size=(1,), position=(0,)),
    "Flatten": Rule(_flatten, position=(0,)),
    "Range": Rule(_range, rows=(), batch_size=ANY_INPUT),
    "Reshape": Rule(_reshape, batch_size=(1,), position=(0,)),
    "Shape": Rule(_shape, batch_size=(0,), position=(0,)),
    "Size": Rule(lambda step: SymbolicTensor.holding(product(step.input().shape)), batch_size=(0,), position=(0,)),
    "Squeeze": Rule(_squeeze, position=(0,)),
    "Tile": Rule(_tile, batch_size=(1,)),
    "Transpose": Rule(_transpose, position=(0,)),
    "Unsqueeze": Rule(_unsqueeze, position=(0,)),
}
