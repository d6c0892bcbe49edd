"""Reads what a trace assumed about sizes, as sympy conditions on the caller's names for the axes."""

from collections.abc import Mapping
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram

from blockwave.errors import InputError
from blockwave.signature import Expression
from blockwave.torch_internals import recorded_guards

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


def guards_of(program: ExportedProgram, symbols: Mapping[Any, Any]) -> list[Any]:
    """The guards on input sizes, rewritten by `symbols`. Those on the values in tensors are left out."""
    sizes: list[Any] = [size for shape in input_shapes(program) for size in shape if isinstance(size, torch.SymInt)]
    if not sizes:
        return []
    parts = [part for guard in recorded_guards(sizes[0]) for part in sympy.And.make_args(guard)]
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
