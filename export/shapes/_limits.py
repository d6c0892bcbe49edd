"""Gathers the conditions on an export's dynamic axes.

A trace follows one path through the model. A file that ran at sizes where the model takes another
path, or raises, would be silently wrong, so every guard ends up as a range or a stored condition.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram

from blockwave.errors import InputError
from blockwave.export.shapes._axis_search import (
    LARGEST_SIZE,
    can_vary,
    find_axis,
    in_steps,
    is_ever_broken,
    is_implied,
    ranges_of,
)
from blockwave.export.shapes._guard_log import GuardLog
from blockwave.export.shapes._guards import (
    Guard,
    axis_symbol,
    guards_of,
    input_shapes,
    place_that_solved,
    to_expression,
)
from blockwave.export.shapes._proofs import always_holds
from blockwave.export.shapes._requests import AxisRequest
from blockwave.signature import Axis, Expression, axes_in, holds
from blockwave.torch_internals import FloorDiv, Mod, size_formula, with_known_sizes

_LISTED_GUARDS = 3


@dataclass(frozen=True)
class ValidSizes:
    """The sizes for which an export is the model."""

    axes: dict[str, Axis]
    # What the axes' ranges do not express.
    conditions: list[Expression]
    dropped_conditions: list[Expression]
    # All that the graph must check for itself, in any runtime.
    graph_conditions: list[Expression]
    # An input and an axis of it, by their numbers, for each name.
    places: dict[str, tuple[int, int]]
    # A sentence for each axis that takes fewer sizes than were asked for.
    narrowings: list[str]
    # The caller's name for each of the exporter's.
    exporter_names: dict[str, str]


class Limits:
    """The limits that the caller, the captured model and its lowered form put on the dynamic axes."""

    def __init__(self, requests: Sequence[AxisRequest], log: GuardLog) -> None:
        self._requests = requests
        self._log = log
        # The axes that are still dynamic. Several may share a symbol.
        self._symbols = {request: axis_symbol(request.name) for request in requests}
        self._fixed_at: dict[AxisRequest, str] = {}
        self._guards: list[Guard] = []
        self._dropped: set[Any] = set()
        self._declare_relations()

    def add_trace(self, program: ExportedProgram) -> dict[Any, Any]:
        """Take in its guards. Returns the axis that each of its symbols stands for."""
        shapes = input_shapes(program)
        sizes = {request: shapes[request.input][request.axis] for request in self._symbols}
        symbols: dict[Any, Any] = {}
        for request in sorted(sizes, key=lambda request: not request.named):
            if (formula := size_formula(sizes[request])).is_Symbol:
                symbols.setdefault(formula, self._symbols[request])
        for request, size in sizes.items():
            self._equate(request, size_formula(size).xreplace(symbols), place_that_solved(size, self._log))
        symbolic: list[Any] = [size for shape in shapes for size in shape if isinstance(size, torch.SymInt)]
        if symbolic:
            self._guards += guards_of(symbolic[0], self._log, symbols)
            dropped = (with_known_sizes(guard, symbolic[0]) for guard in self._log.dropped)
            self._dropped |= {guard.xreplace(symbols) for guard in dropped if guard.free_symbols <= set(symbols)}
        return symbols

    def including(self, program: ExportedProgram) -> "Limits":
        """A copy that has also taken in this trace."""
        other = copy.copy(self)
        other._symbols, other._fixed_at = dict(self._symbols), dict(self._fixed_at)
        other._guards, other._dropped = list(self._guards), set(self._dropped)
        other.add_trace(program)
        return other

    def held_by_a_one(self) -> dict[AxisRequest, int]:
        """A larger size for each axis that is limited because it, or a size made of it, is 1 in the example."""
        ones = [request for request in self._requests if request.size == 1 and request.maximum != 1]
        axes = self._find_axes() if ones else {}
        held = [r for r in ones if r not in self._symbols or axes[self._symbols[r].name].maximum == 1]
        asked = self._asked_axes()
        notes = [g.formula for g in self._open_guards() if g.only_notes_a_one and _excludes_sizes(g, asked, asked)]
        held += [request for request, symbol in self._symbols.items() if any(note.has(symbol) for note in notes)]
        return {request: min(2 * request.size, request.maximum or LARGEST_SIZE) for request in held}

    def allows_example(self) -> bool:
        sizes = {symbol.name: request.size for request, symbol in self._symbols.items()}
        still_dynamic = all(request in self._symbols for request in self._requests if request.size == 1)
        return still_dynamic and all(holds(to_expression(guard.formula), sizes) for guard in self._open_guards())

    def solve(self, lowered: ExportedProgram) -> ValidSizes:
        """Raises if an axis is in truth fixed, unless the caller allowed that."""
        symbols = self.add_trace(lowered)
        guards, asked, axes = self._open_guards(), self._asked_axes(), self._find_axes()
        unexpressed = [guard for guard in guards if not is_implied(guard.formula, axes)]
        # Two of PyTorch's functions may be written alike.
        conditions = list({str(e): e for e in (to_expression(guard.formula) for guard in unexpressed)}.values())
        limiting = [guard for guard in guards if _excludes_sizes(guard, asked, axes)]
        for request in self._requests:
            self._refuse_if_fixed(request, axes, conditions, limiting)
        dropped = [guard for guard in self._dropped if guard.free_symbols and not is_implied(guard, axes)]
        return ValidSizes(
            axes=axes,
            conditions=conditions,
            dropped_conditions=sorted(map(to_expression, dropped), key=str),
            graph_conditions=[*_needed_bounds(axes, [g for g in guards if g not in unexpressed]), *conditions],
            places={symbol.name: (request.input, request.axis) for request, symbol in reversed(self._symbols.items())},
            narrowings=_describe_narrowings(axes, limiting),
            exporter_names=_exporter_names(lowered, symbols, axes),
        )

    def _declare_relations(self) -> None:
        """Keep the caller's own relations: a name used twice, or an axis derived from another."""
        roots = {request.name: (request, 1, 0) for request in reversed(self._requests) if request.named}
        for request, symbol in self._symbols.items():
            root, factor, offset = request.derived or (request.name, 1, 0)
            base, base_factor, base_offset = roots.setdefault(root, (request, factor, offset))
            if request.size != (base.size - base_offset) // base_factor * factor + offset:
                raise InputError(f"{request.label} has size {request.size}, which does not agree with '{root}'")
            if request.derived and base is request:
                self._guards.append(Guard(sympy.Eq(Mod(symbol, factor), offset % factor), None))
            elif request.derived:
                steps = FloorDiv(self._symbols[base] - base_offset, base_factor)
                self._guards.append(Guard(sympy.Eq(symbol, factor * steps + offset, evaluate=False), None))

    def _equate(self, request: AxisRequest, formula: Any, place: str) -> None:
        """A trace has found that this axis is `formula`: itself, a number, another axis, or a function of others."""
        symbol = self._symbols[request]
        if formula.is_number or (formula.is_Symbol and not request.named):
            self._guards = [guard.renamed({symbol: formula}) for guard in self._guards]
            self._dropped = {guard.xreplace({symbol: formula}) for guard in self._dropped}
            self._symbols[request] = formula
        elif formula != symbol:
            self._guards.append(Guard(sympy.Eq(symbol, formula, evaluate=False), place))
        if formula.is_number:
            del self._symbols[request]
            self._fixed_at[request] = place

    def _open_guards(self) -> list[Guard]:
        """One for each condition that still depends on a size, with the first place that is known for it."""
        by_formula: dict[Any, Guard] = {}
        for guard in self._guards:
            if guard.formula.free_symbols and (
                guard.formula not in by_formula or by_formula[guard.formula].place == ""
            ):
                by_formula[guard.formula] = guard
        return list(by_formula.values())

    def _asked_axes(self) -> dict[str, Axis]:
        axes: dict[str, Axis] = {}
        for request, symbol in self._symbols.items():
            other = axes.get(symbol.name, Axis())
            maximum = min(filter(None, (request.maximum, other.maximum)), default=None)
            axes[symbol.name] = Axis(max(request.minimum or 1, other.minimum), maximum, 1, request.size)
        return axes

    def _find_axes(self) -> dict[str, Axis]:
        ranges = ranges_of(self._asked_axes())
        # Trying a deep formula size by size is far slower than proving it.
        formulas = [guard.formula for guard in self._open_guards() if len(guard.formula.free_symbols) == 1]
        conditions = [to_expression(formula) for formula in formulas if not always_holds(formula, ranges)]
        return {
            name: find_axis(name, asked, [condition for condition in conditions if axes_in(condition) == {name}])
            for name, asked in self._asked_axes().items()
        }

    def _refuse_if_fixed(
        self, request: AxisRequest, axes: dict[str, Axis], conditions: list[Expression], limiting: list[Guard]
    ) -> None:
        if request.optional or (request.minimum or 1) == request.maximum:
            return
        if request in self._fixed_at:
            cause = self._fixed_at[request] and f", because of the code{self._fixed_at[request]}"
        elif not can_vary(name := self._symbols[request].name, axes, conditions):
            cause = f", because it needs {_listing(limiting, name)}"
        else:
            return
        raise InputError(
            f"{request.label} cannot be dynamic: the export is tied to size {request.size}{cause}. "
            "If the model runs at other sizes, write that line so that it neither loops over the size nor takes it out "
            "of PyTorch; otherwise leave the axis fixed"
        )


def _excludes_sizes(guard: Guard, asked: Mapping[str, Axis], axes: Mapping[str, Axis]) -> bool:
    """A guard on several axes counts only if their own ranges do not already make it true."""
    within = asked if len(guard.formula.free_symbols) == 1 else axes
    if guard.place is None or is_implied(guard.formula, within):
        return False
    return is_ever_broken(to_expression(guard.formula), within)


def _listing(guards: Sequence[Guard], name: str) -> str:
    """The guards on an axis. Those with no known place mostly repeat the others."""
    own = [guard for guard in guards if guard.formula.has(axis_symbol(name))]
    listed = [guard for guard in own if guard.place] or own
    # A trace records only what it does not know yet, so the last are the strictest.
    return ", and ".join(map(str, listed[-_LISTED_GUARDS:]))


def _describe_narrowings(axes: Mapping[str, Axis], limiting: Sequence[Guard]) -> list[str]:
    narrowings = []
    for name in axes:
        if causes := _listing(limiting, name):
            narrowings.append(f"axis {name} takes fewer sizes than were asked for, because the export needs {causes}")
    return narrowings


def _needed_bounds(axes: Mapping[str, Axis], implied: Sequence[Guard]) -> list[Expression]:
    """The parts of the axes' ranges on which a guard rests. Outside the other parts, the graph is still right."""
    needed = dict(axes)
    for name, axis in axes.items():
        lowest = (axis.minimum - 1) % axis.divisor + 1
        for relaxed in ({"maximum": None}, {"minimum": lowest}):
            trial = needed | {name: replace(needed[name], **relaxed)}
            if all(is_implied(guard.formula, trial) for guard in implied if guard.formula.has(axis_symbol(name))):
                needed = trial
    return [condition for name, axis in needed.items() for condition in axis.as_conditions(name)]


def _exporter_names(lowered: ExportedProgram, symbols: Mapping[Any, Any], axes: Mapping[str, Axis]) -> dict[str, str]:
    """An output's size gets an axis's name where the two are equal at every legal size."""
    names = {str(theirs): ours.name for theirs, ours in symbols.items()}
    for output in lowered.graph.output_node().all_input_nodes:
        for formula in map(size_formula, output.meta["val"].shape):
            counted = in_steps(formula.xreplace(symbols), axes)
            names |= {str(formula): name for name in axes if counted == in_steps(axis_symbol(name), axes)}
    return names
