"""Finds the sizes that an export is valid for.

A trace follows one path through the model. A file that ran at sizes where the model takes another
path, or raises, would be silently wrong, so every guard ends up as a range or a stored condition.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy
from torch.export import ExportedProgram

from blockwave.errors import InputError
from blockwave.export.shapes._guards import axis_symbol, guards_of, input_shapes, to_expression
from blockwave.export.shapes._requests import AxisRequest
from blockwave.plugins.portable.fourier import LONGEST_DYNAMIC_MATRIX
from blockwave.signature import Axis, Expression, holds
from blockwave.torch_internals import FloorDiv, Mod, holds_throughout, size_formula

_SEARCHED_SIZES = 2048
_LARGEST_SIZE = 2**31


class Limits:
    """The limits that the caller, the captured model and its lowered form put on the dynamic axes."""

    def __init__(self, requests: Sequence[AxisRequest], captured: ExportedProgram) -> None:
        self._requests = requests
        self._axes = {request: axis_symbol(request.name) for request in requests}
        self._conditions: list[Any] = []
        self._declare(requests)
        self._take_in(captured)

    def solve(self, lowered: ExportedProgram) -> tuple[dict[str, Axis], list[Expression], dict[str, str]]:
        """The axes, the conditions that those do not express, and our names for the exporter's sizes."""
        # The replay has no branches of the model's, so what it asks about sizes of 1 is about strides.
        symbols = self._take_in(lowered, keep=lambda guard: not _is_about_one(guard))
        conditions = [condition for condition in dict.fromkeys(self._conditions) if condition.free_symbols]
        axes = self._find_axes(conditions)
        for request in self._requests:
            _check_axis(request, axes.get(self._axes.get(request)))
        names = {str(theirs): ours.name for theirs, ours in symbols.items()}
        for output in lowered.graph.output_node().all_input_nodes:
            for formula in map(size_formula, output.meta["val"].shape):
                counted = _in_steps(formula.xreplace(symbols), axes)
                names |= {str(formula): symbol.name for symbol in axes if counted == _in_steps(symbol, axes)}
        unexpressed = [to_expression(condition) for condition in conditions if not _is_implied(condition, axes)]
        return {symbol.name: axis for symbol, axis in axes.items()}, unexpressed, names

    def held_at_one(self) -> list[AxisRequest]:
        """The axes that are 1 in the example, and that the trace allows no other size."""
        if all(request.size != 1 for request in self._requests):
            return []
        axes = self._find_axes(self._conditions)
        held = [r for r in self._requests if r.size == 1 and (r not in self._axes or axes[self._axes[r]].maximum == 1)]
        return [request for request in held if request.maximum != 1]

    def allow_sizes_of_one(self, agrees: Callable[[Mapping[AxisRequest, int]], bool]) -> None:
        """Drop the guards against them, if the graph `agrees` with the model wherever that lets it run."""
        doubtful = [condition for condition in self._conditions if _is_about_one(condition)]
        firm = [condition for condition in self._conditions if condition not in doubtful]
        if not doubtful:
            return
        axes = self._find_axes(firm)
        usual = {symbol.name: axis.usual or 1 for symbol, axis in axes.items()}
        tests, certain = ([to_expression(c) for c in group if c.free_symbols] for group in (doubtful, firm))
        rows = [[{symbol.name: axis.minimum for symbol, axis in axes.items()}]]
        for symbol, axis in axes.items():
            sizes = range(axis.minimum, usual[symbol.name] + 1, axis.divisor)[:_SEARCHED_SIZES]
            rows.append([usual | {symbol.name: size} for size in sizes])
        probes = []
        for row in rows:
            legal = (sizes for sizes in row if all(holds(test, sizes) for test in certain))
            barred = [sizes for sizes in legal if not all(holds(test, sizes) for test in tests)]
            probes += [sizes for sizes in barred[:1] + barred[1:][-1:] if sizes not in probes]
        if probes and all(agrees({r: sizes[symbol.name] for r, symbol in self._axes.items()}) for sizes in probes):
            self._conditions = firm

    def _find_axes(self, conditions: Sequence[Any]) -> dict[Any, Axis]:
        return {
            symbol: _find_axis(
                [request for request, other in self._axes.items() if other == symbol],
                [condition for condition in conditions if condition.free_symbols == {symbol}],
            )
            for symbol in dict.fromkeys(self._axes.values())
        }

    def allows_example(self) -> bool:
        sizes = {symbol.name: request.size for request, symbol in self._axes.items()}
        return all(holds(to_expression(condition), sizes) for condition in self._conditions if condition.free_symbols)

    def _declare(self, requests: Sequence[AxisRequest]) -> None:
        """Keep the caller's own relations: a name used twice, or an axis derived from another."""
        roots = {request.name: (request, 1, 0) for request in reversed(requests) if request.named}
        for request in requests:
            root, factor, offset = request.derived or (request.name, 1, 0)
            base, base_factor, base_offset = roots.setdefault(root, (request, factor, offset))
            if request.size != (base.size - base_offset) // base_factor * factor + offset:
                raise InputError(f"{request.label} has size {request.size}, which does not agree with '{root}'")
            if request.derived and base is request:
                self._conditions.append(sympy.Eq(Mod(self._axes[request], factor), offset % factor))
            elif request.derived:
                steps = FloorDiv(self._axes[base] - base_offset, base_factor)
                self._conditions.append(sympy.Eq(self._axes[request], factor * steps + offset, evaluate=False))

    def _take_in(self, program: ExportedProgram, keep: Callable[[Any], bool] = lambda guard: True) -> dict[Any, Any]:
        """Add a trace's guards. Returns the axis that each of its symbols stands for."""
        shapes = input_shapes(program)
        formulas = {request: size_formula(shapes[request.input][request.axis]) for request in self._axes}
        symbols: dict[Any, Any] = {}
        for request in sorted(formulas, key=lambda request: not request.named):
            if formulas[request].is_Symbol:
                symbols.setdefault(formulas[request], self._axes[request])
        for request, theirs in formulas.items():
            formula = theirs.xreplace(symbols)
            if formula.is_number or (formula.is_Symbol and not request.named):
                self._conditions = [c.xreplace({self._axes[request]: formula}) for c in self._conditions]
                self._axes[request] = formula
            elif formula != self._axes[request]:
                self._conditions.append(sympy.Eq(self._axes[request], formula, evaluate=False))
        self._axes = {request: symbol for request, symbol in self._axes.items() if symbol.is_Symbol}
        self._conditions += filter(keep, guards_of(program, symbols))
        return symbols


def _is_about_one(guard: Any) -> bool:
    if isinstance(guard, sympy.Ne):
        return guard.rhs in (0, 1)
    least = {sympy.Gt: 1, sympy.Lt: 1, sympy.Ge: 2, sympy.Le: 2}
    return type(guard) in least and guard.lts == least[type(guard)]


def _check_axis(request: AxisRequest, axis: Axis | None) -> None:
    """`axis` is None if the trace fixed it."""
    lowest, highest = request.minimum or 1, request.maximum or _LARGEST_SIZE
    if axis is None or axis.minimum == axis.maximum:
        if lowest != highest and not request.optional:
            raise InputError(f"{request.label} cannot be dynamic: the model works only at size {request.size}")
        return
    # A lower bound of 2 is how torch.export's users say "any".
    too_high = 2 < lowest <= axis.minimum - axis.divisor
    too_low = (axis.maximum or _LARGEST_SIZE) + axis.divisor <= highest < _LARGEST_SIZE
    if too_high or too_low:
        raise InputError(
            f"{request.label} cannot have the range that was asked for: "
            f"the model runs as it does on the example only where that size is {axis}"
            + f"; a longer transform needs an example over {LONGEST_DYNAMIC_MATRIX // 2} long"
            * (axis.maximum == LONGEST_DYNAMIC_MATRIX)
        )


def _find_axis(requests: list[AxisRequest], conditions: list[Any]) -> Axis:
    """By trying sizes, because guards are too varied to solve as algebra."""
    usual = requests[0].size
    lowest = max(request.minimum or 1 for request in requests)
    highest = min(request.maximum or _LARGEST_SIZE for request in requests)
    tests = [(str(*condition.free_symbols), to_expression(condition)) for condition in conditions]

    def is_legal(size: int) -> bool:
        return all(holds(test, {name: size}) for name, test in tests)

    near = range(max(lowest, usual - _SEARCHED_SIZES), min(highest, usual + _SEARCHED_SIZES) + 1)
    divisor = math.gcd(*(size - usual for size in near if is_legal(size))) or 1
    minimum = _farthest(is_legal, range(usual, lowest - 1, -divisor))
    maximum = _farthest(is_legal, range(usual, highest + 1, divisor))

    return Axis(minimum, None if maximum + divisor > highest == _LARGEST_SIZE else maximum, divisor, usual)


def _farthest(is_legal: Callable[[int], bool], sizes: range) -> int:
    """The last legal size, given that the first is legal. A gap of one or two does not end the run."""
    good, bad = 0, len(sizes)
    while bad - good > 1:
        middle = (good + bad) // 2
        legal = [index for index in range(middle, min(bad, middle + 3)) if is_legal(sizes[index])]
        good, bad = (legal[-1], bad) if legal else (good, middle)
    return sizes[good]


def _in_steps(formula: Any, axes: Mapping[Any, Axis]) -> Any:
    """Let each symbol count its axis's legal sizes from 1, so that algebra sees the divisor."""
    return formula.xreplace({s: axis.divisor * (s - 1) + axis.minimum for s, axis in axes.items()})


def _is_implied(condition: Any, axes: Mapping[Any, Axis]) -> bool:
    counts = {
        symbol: (1, ((axis.maximum or _LARGEST_SIZE) - axis.minimum) // axis.divisor + 1)
        for symbol, axis in axes.items()
    }
    return holds_throughout(_in_steps(condition, axes), counts)
