"""Writes "this size where a condition holds, and that one elsewhere" as arithmetic, in its simplest proved form."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import sympy
import torch

from blockwave.export.shapes import always_holds, first_sizes_where
from blockwave.torch_internals import (
    SIZE_LOG2,
    FloorDiv,
    recorded_guards,
    size_formula,
    size_in_example,
    with_known_sizes,
)

_CANDIDATES = 2**18
# In terms. Choices among earlier choices grow exponentially, and PyTorch reasons about each size again and again.
_LONGEST_CHOICE = 160
_LONGEST_LOOP = 4 * _LONGEST_CHOICE
# A stand-in's size goes through every layer of an arm.
_LONGEST_STAND_IN = _LONGEST_CHOICE // 2
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "Add": operator.add, "Mul": operator.mul, "FloorDiv": operator.floordiv, "CleanDiv": operator.floordiv,
    "Mod": operator.mod, "PythonMod": operator.mod, "Max": torch.sym_max, "Min": torch.sym_min, "Pow": operator.pow,
    "PowByNatural": operator.pow, "FloatPow": operator.pow, "IntTrueDiv": operator.truediv,
    "FloatTrueDiv": operator.truediv,
}  # fmt: skip
_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "ToFloat": torch.sym_float, "FloorToInt": math.floor, "CeilToInt": math.ceil, "TruncToInt": math.trunc,
    "RoundToInt": round, "Abs": lambda size: torch.sym_max(size, -size), "OpaqueUnaryFn_sqrt": torch.sym_sqrt,
    "OpaqueUnaryFn_log2": SIZE_LOG2,
}  # fmt: skip
_DOMAINS = {"OpaqueUnaryFn_sqrt": sympy.Ge, "OpaqueUnaryFn_log2": sympy.Gt}


class CannotMergeError(Exception):
    pass


class Choices:
    """Conditions are sympy formulas of one trace's symbols. Sizes are integers, which may be symbolic."""

    def __init__(self, asked: Mapping[Any, tuple[torch.SymInt, range]]) -> None:
        self._sizes = {symbol: size for symbol, (size, _) in asked.items()}
        self._ranges = {symbol: sizes for symbol, (_, sizes) in asked.items()}
        self._relied_on: set[Any] = set()
        # The conditions of the arms that are running.
        self.path: list[Any] = []

    @contextmanager
    def assuming(self, condition: Any) -> Iterator[None]:
        depth = len(self.path)
        self.path.append(condition)
        try:
            yield
        finally:
            del self.path[depth:]

    def knows(self, formula: Any) -> bool:
        """False if it depends on the values in a tensor."""
        return bool(formula.free_symbols <= self._ranges.keys())

    def is_constant(self, condition: Any) -> bool:
        """Whether the example's answer holds at every size asked for, so that its guard costs nothing."""
        return always_holds(condition, self._ranges) or always_holds(sympy.Not(condition), self._ranges)

    def proves(self, condition: Any, *given: Any) -> bool:
        """A proof holds within the ranges asked for, so they become guards."""
        premises = [*(part for part in self.path if part.free_symbols & condition.free_symbols), *given]
        if not always_holds(condition, self._ranges, premises):
            return False
        for symbol in set().union(*(part.free_symbols for part in (condition, *premises))) - self._relied_on:
            self._relied_on.add(symbol)
            size, sizes = self._sizes[symbol], self._ranges[symbol]
            if size < sizes[0] or size > sizes[-1]:
                raise CannotMergeError
        return True

    def answer(self, condition: Any) -> bool | None:
        """What it is in the running arm, if that is the same at every size."""
        return True if self.proves(condition) else False if self.proves(sympy.Not(condition)) else None

    def small_sizes_where(self, condition: Any) -> dict[Any, int] | None:
        """Values for its symbols at which it and the trace's guards hold. A model may not run at the least."""
        symbols = sorted(condition.free_symbols, key=str)
        anchor = self._sizes[symbols[0]]
        known = [*self.path, *(with_known_sizes(guard, anchor) for guard in recorded_guards(anchor))]
        count = int(_CANDIDATES ** (1 / len(symbols)))
        candidates = {}
        for symbol in symbols:
            sizes, start = self._ranges[symbol], (size_in_example(self._sizes[symbol]) + 1) // 2
            marks = [int(abs(number)) + step for number in condition.atoms(sympy.Integer) for step in (0, 1)]
            near = [*range(start, start + count), *range(start, start - count, -1), *marks, sizes[-1]]
            candidates[symbol] = [size for size in near if size in sizes]
        return first_sizes_where([condition, *(part for part in known if part.free_symbols <= {*symbols})], candidates)

    def choose(self, condition: Any, first: Any, second: Any) -> Any:
        """The size that is `first` where the condition holds, and `second` elsewhere."""
        a, b, otherwise = size_formula(first), size_formula(second), sympy.Not(condition)
        if a == b:
            return first
        a, b = self._simplified(a, condition), self._simplified(b, otherwise)
        for formula in itertools.filterfalse(_may_round_otherwise, _candidates(condition, a, b)):
            if self.proves(_equal(formula, a), condition) and self.proves(_equal(formula, b), otherwise):
                return self.size(formula)
        if _length(condition, a, b, b) > _LONGEST_CHOICE:
            raise CannotMergeError
        if _may_round_otherwise(a, b):
            self.require_finite(size_formula(first), size_formula(second))
            return second + self.flag(condition) * (first - second)
        return self.size(b) + self.flag(condition) * self.size(a - b)

    def stand_in(self, condition: Any, size: Any, numbers: Mapping[Any, Any]) -> Any:
        """`size` where the condition holds, and elsewhere what it is when its symbols are these numbers."""
        chosen = self.choose(condition, size, self.size(size_formula(size).xreplace(numbers)))
        if _length(size_formula(chosen)) > _LONGEST_STAND_IN:
            raise CannotMergeError
        return chosen

    def last_reached(self, exits: Sequence[tuple[Any, Any]], last: Any) -> Any:
        """The size of the first of `exits` whose condition fails, or `last` if none does."""
        conditions, sizes = [condition for condition, _ in exits], [*(size for _, size in exits), last]
        if not all(type(size) in (int, torch.SymInt) for size in sizes):
            raise CannotMergeError
        formulas = list(map(size_formula, sizes))
        if _may_round_otherwise(*formulas):
            raise CannotMergeError
        cases = [[*conditions[:turn], *map(sympy.Not, conditions[turn : turn + 1])] for turn in range(len(sizes))]
        for formula in _candidates(conditions[0], formulas[1], formulas[0]):
            if all(self.proves(_equal(formula, size), *case) for size, case in zip(formulas, cases, strict=True)):
                return self.size(formula)
        if _length(*conditions, *formulas) > _LONGEST_LOOP:
            raise CannotMergeError
        total = sizes[0]
        for turn, condition in enumerate(conditions):
            needed = [earlier for earlier in conditions[:turn] if not self.proves(earlier, condition)]
            total += self.flag(sympy.And(condition, *needed)) * self.size(formulas[turn + 1] - formulas[turn])
        return total

    def flag(self, condition: Any) -> Any:
        """A size that is 1 where it holds, and 0 elsewhere."""
        if isinstance(condition, sympy.Not):
            return 1 - self.flag(condition.args[0])
        if isinstance(condition, sympy.And | sympy.Or):
            combine = torch.sym_min if isinstance(condition, sympy.And) else torch.sym_max
            return functools.reduce(combine, map(self.flag, condition.args))
        if isinstance(condition, sympy.Eq | sympy.Le | sympy.Ge):
            return 1 - self.flag(condition.negated)
        if not condition.is_Relational:
            raise CannotMergeError
        larger, smaller = condition.args[::-1] if isinstance(condition, sympy.Lt) else condition.args
        excess = self.size(larger) - self.size(smaller)
        if not always_holds(sympy.Ge(larger, smaller, evaluate=False), dict.fromkeys(self._ranges, range(1, 2**31))):
            excess = torch.sym_max(excess, -excess if isinstance(condition, sympy.Ne) else 0)
        return torch.sym_min(1, math.ceil(excess) if isinstance(excess, torch.SymFloat) else excess)

    def size(self, formula: Any) -> Any:
        """Computes it in the trace."""
        kind = type(formula).__name__
        if formula.is_Integer or formula.is_Float:
            return int(formula) if formula.is_Integer else float(formula)
        if formula in self._sizes:
            return self._sizes[formula]
        if kind in _FUNCTIONS:
            return _FUNCTIONS[kind](self.size(formula.args[0]))
        # The file computes it on both sides of the branch.
        divides_by_zero = kind.endswith(("Div", "Mod")) and not always_holds(sympy.Ne(formula.args[1], 0), self._ranges)
        if kind not in _OPERATIONS or divides_by_zero:
            raise CannotMergeError
        return functools.reduce(_OPERATIONS[kind], map(self.size, formula.args))

    def require_finite(self, *formulas: Any) -> None:
        """The file computes them on both sides of the branch, where a NaN times 0 would still be a NaN."""
        for part in (part for formula in formulas for part in sympy.preorder_traversal(formula)):
            kind = type(part).__name__
            if kind.endswith(("Div", "Mod")):
                needed, operand = sympy.Ne, part.args[1]
            elif kind in _DOMAINS:
                needed, operand = _DOMAINS[kind], part.args[0]
            else:
                continue
            whole = operand.args[0] if type(operand).__name__ == "ToFloat" else operand
            if not always_holds(needed(whole, 0), self._ranges):
                raise CannotMergeError

    def _simplified(self, formula: Any, condition: Any) -> Any:
        """Without each min and max that the condition decides."""
        if not formula.args:
            return formula
        parts = [self._simplified(part, condition) for part in formula.args]
        if type(formula).__name__ in ("Min", "Max"):
            for value in (sympy.S.Zero, sympy.S.One, *parts):
                if self.proves(_equal(formula, value), condition):
                    return value
        return formula if tuple(parts) == formula.args else formula.func(*parts)


def _equal(first: Any, second: Any) -> Any:
    return sympy.Eq(first, second, evaluate=False)


def _may_round_otherwise(*formulas: Any) -> bool:
    """A formula has `7.0 * n` for `n * 0.7 * 10`, so only the model's own steps give the model's number."""
    parts = (part for formula in formulas for part in formula.atoms(sympy.Add, sympy.Mul))
    return any(operand.is_Float for part in parts for operand in part.args)


def _length(*formulas: Any) -> int:
    return sum(1 for formula in formulas for _ in sympy.preorder_traversal(formula))


def _remainders(*formulas: Any) -> list[Any]:
    parts = (part for formula in formulas for part in sympy.preorder_traversal(formula))
    return list(dict.fromkeys(p for p in parts if type(p).__name__ in ("Mod", "PythonMod") and p.args[1].is_Integer))


def _candidates(condition: Any, a: Any, b: Any) -> Iterator[Any]:
    """A size rounded to a multiple is written as a product, which PyTorch can divide again."""
    sides: Sequence[Any] = sorted((b, a), key=sympy.count_ops)
    yield from (side for side in sides if not _remainders(side))
    for remainder in _remainders(condition, a, b)[::-1]:
        size, step = remainder.args
        if not _remainders(size):
            up, down = step * FloorDiv(size + step - 1, step) - size, step * FloorDiv(size, step) - size
            yield from (side + change for side in sides for change in (up, -up, down, -down))
            yield FloorDiv(size + step - 1, step)
    yield from sides
    if _length(a, b) <= _LONGEST_CHOICE:
        yield from (sympy.Max(a, b, evaluate=False), sympy.Min(a, b, evaluate=False))
