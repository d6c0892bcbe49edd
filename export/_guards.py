"""Reads what a trace assumed about sizes, as sympy conditions on the caller's names for the axes."""

from collections.abc import Mapping
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram

from blockwave._conditions import Expression
from blockwave._errors import InputError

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


def size_formula(size: Any) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt | torch.SymFloat) else sympy.sympify(size)


def usual_size(size: Any) -> Any:
    """Its value in the example, found without adding a guard."""
    if not isinstance(size, torch.SymInt | torch.SymFloat):
        return size
    if size.node.hint is None:
        raise InputError("a size here depends on the values in a tensor")
    return size.node.hint


def slice_range(size: int, start: int | None, end: int | None) -> tuple[int, int]:
    """A slice's start and count. On a dynamic size, which way each bound falls becomes a condition."""

    def bound(index: int | None, default: int) -> int:
        if index is None or (isinstance(index, int) and index >= 2**62):
            return default
        index = index + size if index < 0 else index
        return 0 if index < 0 else size if index > size else index

    first, last = bound(start, 0), bound(end, size)
    return first, last - first if last >= first else 0


def input_shapes(program: ExportedProgram) -> list[torch.Size]:
    given = set(program.graph_signature.user_inputs)
    return [node.meta["val"].shape for node in program.graph.find_nodes(op="placeholder") if node.name in given]


def guards_of(program: ExportedProgram, symbols: Mapping[Any, Any]) -> list[Any]:
    """The guards on input sizes, rewritten by `symbols`. Those on the values in tensors are left out."""
    sizes: list[Any] = [size for shape in input_shapes(program) for size in shape if isinstance(size, torch.SymInt)]
    if not sizes:
        return []
    environment = sizes[0].node.shape_env
    asserted = [check for checks in environment.deferred_runtime_asserts.values() for check in checks]
    guards = [environment.replace(guard.expr) for guard in [*environment.guards, *asserted]]
    # Where sizes of 1 are not traced, the tracer assumes that none is, and records no guard for that.
    guards += [symbol >= 2 for symbol in symbols if environment.var_to_range[symbol].lower == 2]
    parts = [part for guard in guards for part in sympy.And.make_args(guard)]
    return [part.xreplace(symbols) for part in parts if part.free_symbols <= set(symbols)]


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
