"""Rules for the nodes that cut, join, pad, gather and scatter."""

import itertools
from dataclasses import replace

from blockwave.graph.editing import is_standard
from blockwave.runtime.triton_server.rows._sizes import (
    BATCH,
    ONE,
    ZERO,
    Size,
    floor_divide,
    larger,
    result_of,
    smaller,
    unknown,
)
from blockwave.runtime.triton_server.rows._tensors import (
    ACROSS_ROWS,
    ANY_INPUT,
    USES_BATCH_SIZE,
    USES_POSITION,
    NotProvedError,
    Position,
    Rule,
    Step,
    SymbolicTensor,
)

# Exporters write the largest integer of 32 or 64 bits for "to the end".
_ENDLESS = 2**31 - 1
_CUTS_THE_BATCH = "cuts, pads or reorders the batch axis"


def _concat(step: Step) -> SymbolicTensor:
    parts, axis = step.given, step.axis(0)
    first = parts[0]
    shape = (*first.shape[:axis], sum((part.shape[axis] for part in parts), ZERO), *first.shape[axis + 1 :])
    if first.has_rows_in([axis]):
        # Whole batches, one after the other, only add to the axis's outer factor.
        assert first.rows
        if not all(part.rows and part.rows.axis == axis and part.rows.inner == first.rows.inner for part in parts):
            raise NotProvedError(_CUTS_THE_BATCH)
    else:
        step.require_same_rows(*((part, first.rows.axis if first.rows else 0) for part in parts))
    if first.position is None:
        return SymbolicTensor(shape, first.rows)
    is_column = first.position == Position.ROW_NUMBER and axis == first.rank - 1 and first.shape[axis] == ONE
    return SymbolicTensor(shape, first.rows, Position.ROW_NUMBER_IN_FIRST_COLUMN if is_column else Position.OTHER)


def _clamped(index: Size, size: Size) -> Size:
    """Where a forward slice's start or end falls."""
    if index == ZERO or (index.constant or 0) <= -_ENDLESS:
        return ZERO
    if index == size or (index.constant or 0) >= _ENDLESS:
        return size
    if index.least >= 0:
        return smaller(index, size)
    if (index * -1).least >= 1:
        return larger(size + index, ZERO)
    return result_of("clamped", index, size, least=0)


def _part(step: Step, source: SymbolicTensor, axis: int, start: Size, end: Size) -> SymbolicTensor:
    """From `start` to `end`, which lie within the axis. The batch axis can be cut only between whole batches."""
    size = end if start == ZERO else larger(end - start, ZERO)
    if source.rows is None or source.rows.axis != axis:
        if start.depends_on_batch or end.depends_on_batch:
            raise NotProvedError(USES_BATCH_SIZE)
        return source.resized({axis: size})
    for edge in {start, end} - {source.shape[axis]}:
        batches = step.quotient(edge, BATCH * source.rows.inner)
        if batches is None or batches.depends_on_batch:
            raise NotProvedError(_CUTS_THE_BATCH)
    return SymbolicTensor((*source.shape[:axis], size, *source.shape[axis + 1 :]), source.rows)


def _slice(step: Step) -> SymbolicTensor:
    result, starts, ends = step.input(), step.sizes(1, "starts"), step.sizes(2, "ends")
    axes, strides = step.axes(3) or range(len(starts)), step.sizes(4) or [ONE] * len(starts)
    for axis, start, end, stride in zip(axes, starts, ends, strides, strict=True):
        size = result.shape[axis]
        if stride == ONE:
            result = _part(step, result, axis, _clamped(start, size), _clamped(end, size))
        elif result.has_rows_in([axis]):
            raise NotProvedError(_CUTS_THE_BATCH)
        elif start.depends_on_batch or end.depends_on_batch:
            raise NotProvedError(USES_BATCH_SIZE)
        else:
            result = result.resized({axis: _strided_count(size, start, end, stride.constant)})
    return result.resized({})


def _strided_count(size: Size, start: Size, end: Size, stride: int | None) -> Size:
    if stride is not None and stride > 0:
        return floor_divide(larger(_clamped(end, size) - _clamped(start, size), ZERO) + (stride - 1), stride)
    is_flip = stride == -1 and start == Size.of(-1) and (end.constant or 0) <= -_ENDLESS
    return size if is_flip else unknown()


def _split(step: Step) -> list[SymbolicTensor]:
    source, axis, count = step.input(), step.axis(0), len(step.node.outputs)
    sizes = step.sizes(1, "split")
    if not sizes:
        each = floor_divide(source.shape[axis] + (count - 1), count)
        sizes = [*[each] * (count - 1), source.shape[axis] - each * (count - 1)]
    edges = itertools.accumulate(sizes, initial=ZERO)
    return [_part(step, source, axis, start, end) for start, end in itertools.pairwise(edges)]


def _split_to_sequence(step: Step) -> SymbolicTensor:
    """The sequence is described by what all its pieces share. `_sequence_at` adds a piece's own size."""
    source, axis, split = step.input(), step.axis(0), step.optional(1)
    if split is None:
        return source.replacing_axes(axis, axis + 1, [ONE] if step.attribute("keepdims", 1) else [])
    is_even = split.rank == 0 and source.shape[axis].divided_by(step.sizes(1)[0]) is not None
    return source.resized({axis: step.sizes(1)[0] if is_even else _PIECE_SIZE})


_PIECE_SIZE = unknown()


def _sequence_at(step: Step) -> SymbolicTensor:
    sequence = step.node.inputs[0]
    if sequence is None or not is_standard(sequence.producer(), "SplitToSequence"):
        raise NotProvedError("reads a sequence that the analysis cannot follow")
    pieces = step.input()
    return pieces.resized({axis: unknown() for axis, size in enumerate(pieces.shape) if size == _PIECE_SIZE})


def _pad(step: Step) -> SymbolicTensor:
    source, pads = step.input(), step.sizes(1, "pads")
    axes = step.axes(3) or range(source.rank)
    sizes = {}
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        if (before, after) != (ZERO, ZERO):
            sizes[axis] = source.shape[axis] + before + after
    if source.has_rows_in(sizes):
        raise NotProvedError(_CUTS_THE_BATCH)
    return source.resized(sizes)


def _picks_own_row(data: SymbolicTensor, axis: int, indices: SymbolicTensor, columns: Size = ONE) -> bool:
    """As in `x[arange(batch), ...]`. `columns` is the number of axes that each index addresses."""
    numbered = indices.position == Position.ROW_NUMBER_IN_FIRST_COLUMN and columns != ONE
    numbered |= indices.position == Position.ROW_NUMBER and columns == ONE
    return numbered and data.shape[axis] == BATCH


def _looked_up(data: SymbolicTensor, start: int, end: int, indices: SymbolicTensor, own_row: bool) -> SymbolicTensor:
    """`data`, with the axes of `indices` in place of those from `start` to `end`."""
    if indices.position and not own_row:
        raise NotProvedError(USES_POSITION)
    if indices.rows is None:
        return data.replacing_axes(start, end, indices.shape)
    if data.rows and not own_row:
        raise NotProvedError(ACROSS_ROWS)
    shape = (*data.shape[:start], *indices.shape, *data.shape[end:])
    return SymbolicTensor(shape, replace(indices.rows, axis=start + indices.rows.axis))


def _gather(step: Step) -> SymbolicTensor:
    data, indices, axis = step.input(0), step.input(1), step.axis(0)
    return _looked_up(data, axis, axis + 1, indices, _picks_own_row(data, axis, indices))


def _gather_nd(step: Step) -> SymbolicTensor:
    """Also the shape of ScatterND's updates."""
    data, indices, shared = step.input(0), step.input(1), step.attribute("batch_dims", 0)
    columns = indices.shape[-1].constant
    if columns is None:
        raise NotProvedError("indexes an unknown number of axes")
    points = replace(indices, shape=indices.shape[:-1], elements=None)
    if data.has_rows_in(range(shared)) or indices.has_rows_in(range(shared)):
        axis = indices.rows.axis if indices.rows else 0
        step.require_same_rows((data, axis), (indices, axis))
        data = SymbolicTensor(data.shape)
    own_row = not shared and _picks_own_row(data, 0, indices, Size.of(columns))
    return _looked_up(data, 0, shared + columns, points, own_row)


def _scatter_nd(step: Step) -> SymbolicTensor:
    data, indices, updates = step.given
    if data.rows is None and indices.rows:
        raise NotProvedError(ACROSS_ROWS)
    target = _gather_nd(step)
    axis = target.rows.axis if target.rows else 0
    step.require_same_rows((target, axis), (updates, axis))
    return data.resized({})


def _require_rows_beside_axis(step: Step) -> None:
    data = step.input().worked_along([step.axis(0)])
    step.require_same_rows(*((tensor, data.rows.axis if data.rows else 0) for tensor in step.given))


def _gather_elements(step: Step) -> SymbolicTensor:
    data, indices = step.given
    is_table_lookup = data.rows is None and indices.has_rows_in([step.axis(0)])
    if not is_table_lookup:
        _require_rows_beside_axis(step)
    return indices.resized({})


def _scatter_elements(step: Step) -> SymbolicTensor:
    _require_rows_beside_axis(step)
    return step.input().resized({})


def _one_hot(step: Step) -> SymbolicTensor:
    source, (depth,) = step.input(), step.sizes(1)
    axis = step.attribute("axis", -1) % (source.rank + 1)
    return source.replacing_axes(axis, axis, [depth if depth.whole else unknown()])


INDEXING_RULES = {
    "Concat": Rule(_concat, rows=ANY_INPUT, position=(0,)),
    "Gather": Rule(_gather, rows=(0, 1), position=(1,)),
    "GatherElements": Rule(_gather_elements, rows=(0, 1)),
    "GatherND": Rule(_gather_nd, rows=(0, 1), position=(1,)),
    "OneHot": Rule(_one_hot),
    "Pad": Rule(_pad),
    "ScatterElements": Rule(_scatter_elements, rows=ANY_INPUT),
    "ScatterND": Rule(_scatter_nd, rows=ANY_INPUT, position=(1,)),
    "SequenceAt": Rule(_sequence_at),
    "Slice": Rule(_slice, batch_size=(1, 2)),
    "Split": Rule(_split, batch_size=(1,)),
    "SplitToSequence": Rule(_split_to_sequence),
}
