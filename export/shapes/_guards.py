"""Reads what a trace assumed about sizes, as sympy conditions on the caller's names for the axes."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram

from blockwave.errors import InputError
from blockwave.export.shapes._guard_log import GuardLog
from blockwave.signature import Expression, describe_condition
from blockwave.torch_internals import original_symbol, recorded_guards, with_known_sizes

_LONGEST_TEXT = 160
_OPERATORS = {
    "Add": "+", "Mul": "*", "FloorDiv": "//", "CleanDiv": "//", "Mod": "%", "PythonMod": "%",
    "IntTrueDiv": "/", "FloatTrueDiv": "/", "Pow": "**", "PowByNatural": "**", "FloatPow": "**",
    "Equality": "==", "Unequality": "!=", "StrictLessThan": "<", "LessThan": "<=",
    "StrictGreaterThan": ">", "GreaterThan": ">=", "And": "and", "Or": "or", "Not": "not",
    "Abs": "abs", "Min": "min", "Max": "max", "FloorToInt": "floor", "floor": "floor",
    "CeilToInt": "ceil", "ceiling": "ceil", "TruncToInt": "trunc", "RoundToInt": "round",
    "OpaqueUnaryFn_sqrt": "sqrt", "OpaqueUnaryFn_log2": "log2",
}  # fmt: skip


def axis_symbol(name: str) -> Any:
    return sympy.Symbol(name, integer=True, positive=True)


def input_shapes(program: ExportedProgram) -> list[torch.Size]:
    given = set(program.graph_signature.user_inputs)
    return [node.meta["val"].shape for node in program.graph.find_nodes(op="placeholder") if node.name in given]


@dataclass(frozen=True)
class Guard:
    """A sympy condition on the caller's axes. `place` is where the model needs it, or None if the caller gave it."""

    formula: Any
    place: str | None
    only_notes_a_one: bool = False

    def renamed(self, symbols: Mapping[Any, Any]) -> "Guard":
        return replace(self, formula=self.formula.xreplace(symbols))

    def __str__(self) -> str:
        condition = textwrap.shorten(describe_condition(to_expression(self.formula)), _LONGEST_TEXT, placeholder=" ...")
        return f"{condition}{self.place or ''}"


def guards_of(size: torch.SymInt, log: GuardLog, symbols: Mapping[Any, Any]) -> list[Guard]:
    """The guards of the trace that made `size`, rewritten by `symbols`. Those on values in tensors are left out."""
    return [
        Guard(_without_common_factor(part), log.places.get(guard, ""), guard in log.ones).renamed(symbols)
        for guard in recorded_guards(size)
        for part in sympy.And.make_args(with_known_sizes(guard, size))
        if part.free_symbols <= set(symbols)
    ]


def _without_common_factor(guard: Any) -> Any:
    """A reshape asks whether b * n equals b * m, or divides by it. Sizes are positive, so that does not depend on b."""
    if isinstance(guard, sympy.Or):
        return sympy.Or(*map(_without_common_factor, guard.args))
    if not isinstance(guard, sympy.Eq | sympy.Ne):
        return guard
    is_divisibility = guard.rhs == 0 and _OPERATORS.get(type(guard.lhs).__name__) == "%"
    first, second = guard.lhs.args if is_divisibility else guard.args
    factors = [set(sympy.Mul.make_args(side)) for side in (first, second) if side != 0]
    shared = sympy.Mul(*(term for term in set.intersection(*factors) if term.is_Symbol)) if factors else 1
    if shared == 1:
        return guard
    sides = first / shared, second / shared
    return guard.func(guard.lhs.func(*sides), 0) if is_divisibility else guard.func(*sides)


def place_that_solved(size: Any, log: GuardLog) -> str:
    """Where a trace found that an input's size must equal a number, or a formula of other sizes."""
    if (symbol := original_symbol(size)) is None:
        return ""
    # Each guard on the symbol came before it was solved for, so the last one did that.
    places = [log.places[guard] for guard in recorded_guards(size) if guard in log.places and guard.has(symbol)]
    return places[-1] if places else ""


def to_expression(formula: Any) -> Expression:
    if formula.is_Symbol:
        return str(formula.name)
    if formula.is_Number:
        return int(formula) if formula.is_Integer else float(formula)
    kind = type(formula).__name__
    if kind in ("ToFloat", "Identity"):
        return to_expression(formula.args[0])
    if kind not in _OPERATORS:
        raise InputError(f"the model branches on {formula}, which a file cannot record; make those axes static")
    return [_OPERATORS[kind], *map(to_expression, formula.args)]
