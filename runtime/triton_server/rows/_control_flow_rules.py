"""Rules for the nodes that hold graphs. A condition or a trip count must be the same for every batch."""

from collections.abc import Sequence
from dataclasses import replace

from blockwave.runtime.triton_server.rows._sizes import unknown
from blockwave.runtime.triton_server.rows._tensors import (
    ACROSS_ROWS,
    ANY_INPUT,
    USES_BATCH_SIZE,
    USES_POSITION,
    NotProvedError,
    Rule,
    Step,
    SymbolicTensor,
)


def _plain(tensor: SymbolicTensor) -> SymbolicTensor:
    """Without its elements, which differ between branches and between turns of a loop."""
    if tensor.holds_batch_size:
        raise NotProvedError(USES_BATCH_SIZE)
    if tensor.position:
        raise NotProvedError(USES_POSITION)
    return tensor.resized({})


def _if(step: Step) -> list[SymbolicTensor]:
    (condition,) = step.sizes(0)
    if condition.constant is not None:
        return step.run_graph("then_branch" if condition.constant else "else_branch", [])
    results = []
    for first, second in zip(step.run_graph("then_branch", []), step.run_graph("else_branch", []), strict=True):
        if (first.rank, first.rows) != (second.rank, second.rows):
            raise NotProvedError("has branches whose results are laid out differently")
        differing = [axis for axis in range(first.rank) if first.shape[axis] != second.shape[axis]]
        _plain(second)
        results.append(_plain(first).resized({axis: unknown() for axis in differing}))
    return results


def _require_steady(before: Sequence[SymbolicTensor], after: Sequence[SymbolicTensor]) -> None:
    """If one turn keeps the state's layout, then by induction every turn does."""
    for old, new in zip(before, map(_plain, after), strict=True):
        if (old.shape, old.rows) != (new.shape, new.rows):
            raise NotProvedError("has a state whose layout may change from turn to turn")


def _loop(step: Step) -> list[SymbolicTensor]:
    states = [_plain(step.input(index)) for index in range(2, len(step.inputs))]
    condition, *results = step.run_graph("body", [SymbolicTensor(()), SymbolicTensor(()), *states])
    if _plain(condition).rows:
        raise NotProvedError("stops on a condition that comes from the rows")
    _require_steady(states, results[: len(states)])
    turns = unknown()
    return [*states, *(_plain(result).replacing_axes(0, 0, [turns]) for result in results[len(states) :])]


def _scan(step: Step) -> list[SymbolicTensor]:
    if step.opset < 9:
        raise NotProvedError("is of an opset that the analysis does not know")
    count = step.attribute("num_scan_inputs")
    states, scanned = [_plain(tensor) for tensor in step.given[:-count]], step.given[-count:]
    axes = step.attribute("scan_input_axes") or [0] * count
    places = [(tensor, axis % tensor.rank) for tensor, axis in zip(scanned, axes, strict=True)]
    over_rows = any(tensor.has_rows_in([axis]) for tensor, axis in places)
    if over_rows:
        step.require_same_rows(*places)
        reverses = any([*step.attribute("scan_input_directions", ()), *step.attribute("scan_output_directions", ())])
        if states or reverses:
            raise NotProvedError(ACROSS_ROWS)
        # Each turn sees a part of one row, and passes nothing on.
        places = [(SymbolicTensor(tensor.shape), axis) for tensor, axis in places]
    slices = [tensor.replacing_axes(axis, axis + 1, []) for tensor, axis in places]
    results = step.run_graph("body", [*states, *slices])
    _require_steady(states, results[: len(states)])

    turns, rows = scanned[0].shape[places[0][1]], scanned[0].rows
    parts = [_plain(result) for result in results[len(states) :]]
    outputs = list(states)
    for part, given_axis in zip(parts, step.attribute("scan_output_axes") or [0] * len(parts), strict=True):
        axis = given_axis % (part.rank + 1)
        stacked = part.replacing_axes(axis, axis, [turns])
        if over_rows:
            assert rows
            if part.rows:
                raise NotProvedError(ACROSS_ROWS)
            stacked = replace(stacked, rows=replace(rows, axis=axis))
        outputs.append(stacked)
    return outputs


CONTROL_FLOW_RULES = {
    "If": Rule(_if, rows=()),
    "Loop": Rule(_loop, rows=ANY_INPUT[2:]),
    "Scan": Rule(_scan, rows=ANY_INPUT),
}
