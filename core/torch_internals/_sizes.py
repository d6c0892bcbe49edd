"""Symbolic sizes, as sympy formulas."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import sympy
import torch
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

# Functions of a symbolic float.
SIZE_COS, SIZE_LOG2, SIZE_SIN = (getattr(torch, f"_sym_{name}") for name in ("cos", "log2", "sin"))


def size_formula(size: Any) -> Any:
    """A number or a symbolic size, as a sympy expression."""
    return size.node.expr if isinstance(size, torch.SymInt | torch.SymFloat) else sympy.sympify(size)


def condition_formula(question: torch.SymBool) -> Any:
    return question.node.expr


def size_in_example(size: Any) -> Any:
    """Its value during the trace, found without adding a guard. None if it depends on the values in a tensor."""
    return size.node.hint if isinstance(size, torch.SymInt | torch.SymFloat) else size


def original_symbol(size: Any) -> Any:
    """The symbol that a trace gave an input's size, even if it has since found that size to be fixed."""
    return size.node._expr if isinstance(size, torch.SymInt) else None


def recorded_guards(size: torch.SymInt) -> list[Any]:
    """All that the trace which made `size` has assumed about its symbols, as sympy conditions."""
    environment = size.node.shape_env
    asserted = [check for checks in environment.deferred_runtime_asserts.values() for check in checks]
    guards = [guard.expr for guard in [*environment.guards, *asserted]]
    # `torch.sym_constrain_range` narrows these, and records no guard.
    for symbol, bounds in environment.var_to_range.items():
        guards += [symbol >= bounds.lower] if bounds.lower.is_Integer and bounds.lower > 1 else []
        guards += [symbol <= bounds.upper] if bounds.upper.is_Integer else []
    return guards


def with_known_sizes(formula: Any, size: torch.SymInt) -> Any:
    """`formula`, with each symbol that the trace which made `size` has solved for replaced by its solution."""
    return size.node.shape_env.replace(formula)


def holds_throughout(condition: Any, ranges: Mapping[Any, tuple[int, int]]) -> bool:
    """Whether interval arithmetic proves a sympy condition, for each symbol's least and greatest value."""
    intervals = {symbol: ValueRanges(*bounds) for symbol, bounds in ranges.items()}
    return bool(bound_sympy(condition, intervals).lower == sympy.true)


@contextmanager
def allowing_size_functions() -> Iterator[None]:
    """A trace records these, but the check of an exported program does not list them."""
    from torch._export.verifier import Verifier

    class Listing(type):
        def __instancecheck__(cls, operation: Any) -> bool:
            return operation in (SIZE_COS, SIZE_LOG2, SIZE_SIN)

    allowed, listed = Verifier.allowed_op_types, Listing("SizeFunction", (), {})
    with patch.object(Verifier, "allowed_op_types", lambda verifier: (*allowed(verifier), listed)):
        yield
