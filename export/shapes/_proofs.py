"""Proves a condition at every size of some ranges, exactly.

A short range is gone through whole. A long one is split into its first sizes, and classes `first + period * k` for
every k >= 0. On a class, arithmetic with `//`, `%`, min and max is a polynomial in k, whose signs can be read off.
"""

import bisect
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy

_FEW_CASES, _MOST_CASES = 2**16, 2**22
_FIRST_SIZES = (16, 256, 1024, 2**14, 2**18)
_EXACT_INTEGERS = 2**53

# For each product of the symbols' k, its coefficient in every class. The constant term's key is ().
_Polynomial = dict[tuple[str, ...], Any]

_ROUNDINGS = {"FloorToInt": np.floor, "floor": np.floor, "CeilToInt": np.ceil, "ceiling": np.ceil}
_OF_FLOATS: dict[str, Callable[..., Any]] = {
    "IntTrueDiv": np.true_divide,
    "FloatTrueDiv": np.true_divide,
    "ToFloat": np.float64,
    "OpaqueUnaryFn_sqrt": np.sqrt,
    "OpaqueUnaryFn_log2": np.log2,
    "FloatPow": np.float_power,
}
_TO_INTEGERS = _ROUNDINGS | {"TruncToInt": np.trunc, "RoundToInt": np.rint}


class _UndecidedError(Exception):
    pass


class _ShortPeriodError(Exception):
    def __init__(self, name: str, factor: int) -> None:
        self.name, self.factor = name, factor


def always_holds(condition: Any, ranges: Mapping[Any, range], given: Sequence[Any] = ()) -> bool:
    """Whether it is proved for all the symbols' values at which each of `given` holds."""
    symbols = sorted(set().union(*(part.free_symbols for part in (condition, *given))), key=str)
    if not set(symbols) <= set(ranges):
        return False
    # Its counterexamples are within any plain bound among these.
    limited = {
        symbol: functools.reduce(_where_true(symbol), (sympy.Not(condition), *given), ranges[symbol])
        for symbol in symbols
    }
    named = tuple((symbol.name, sizes) for symbol, sizes in limited.items())
    return not all(limited.values()) or _always_holds(condition, tuple(given), named)


def _where_true(symbol: Any) -> Callable[[range, Any], range]:
    def narrowed(sizes: range, bound: Any) -> range:
        if not isinstance(bound, sympy.Lt | sympy.Le | sympy.Gt | sympy.Ge):
            return sizes
        is_strict = isinstance(bound, sympy.Lt | sympy.Gt)
        if bound.gts == symbol and bound.lts.is_Integer:
            return sizes[bisect.bisect_left(sizes, int(bound.lts) + is_strict) :]
        if bound.lts == symbol and bound.gts.is_Integer:
            return sizes[: bisect.bisect_right(sizes, int(bound.gts) - is_strict)]
        return sizes

    return narrowed


def first_sizes_where(conditions: Sequence[Any], candidates: Mapping[Any, Sequence[int]]) -> dict[Any, int] | None:
    """The symbols' earliest candidates at which all hold, if there are any."""
    grids = np.meshgrid(*map(np.asarray, candidates.values()), indexing="ij", sparse=True)
    cases = _Cases({symbol.name: {(): grid} for symbol, grid in zip(candidates, grids, strict=True)})
    found = np.ones([len(sizes) for sizes in candidates.values()], bool)
    try:
        for condition in conditions:
            found &= cases.truth(condition)[0]
    except _UndecidedError:
        return None
    place = np.unravel_index(found.argmax(), found.shape)
    return {s: int(candidates[s][int(i)]) for s, i in zip(candidates, place, strict=True)} if found.any() else None


@functools.lru_cache(maxsize=4096)
def _always_holds(condition: Any, given: tuple[Any, ...], named_ranges: tuple[tuple[str, range], ...]) -> bool:
    ranges = dict(named_ranges)

    def attempt(first: int) -> bool | None:
        """None if more single sizes might decide it."""
        periods = dict.fromkeys(ranges, 1)
        while math.prod(min(len(ranges[name]), first + periods[name]) for name in ranges) <= _MOST_CASES:
            cases = _Cases.covering(ranges, first, periods)
            try:
                true, false = cases.truth(condition)
                for premise in given:
                    holds, fails = cases.truth(premise)
                    true, false = true | fails, false & holds
            except _ShortPeriodError as short:
                periods[short.name] *= short.factor
            except _UndecidedError:
                return None
            else:
                return True if np.all(true) else False if np.any(false) else None
        return None

    count = math.prod(map(len, ranges.values()))
    firsts = [*(_FIRST_SIZES if count > _FEW_CASES else ()), count]
    return next((answer for answer in map(attempt, firsts) if answer is not None), False)


class _Cases:
    """Evaluates formulas in many classes of sizes at once. Each symbol has an axis of the arrays."""

    def __init__(self, symbols: Mapping[str, _Polynomial]) -> None:
        self._symbols = symbols
        self._known: dict[Any, _Polynomial] = {}

    @classmethod
    def covering(cls, ranges: Mapping[str, range], first: int, periods: Mapping[str, int]) -> "_Cases":
        symbols: dict[str, _Polynomial] = {}
        for axis, (name, sizes) in enumerate(ranges.items()):
            count = min(len(sizes), first + periods[name])
            index = np.arange(count).reshape([-1] + [1] * axis)
            symbols[name] = {(): sizes.start + sizes.step * index}
            if count < len(sizes):
                symbols[name][name,] = (index >= first) * periods[name] * sizes.step
        return cls(symbols)

    def truth(self, formula: Any) -> tuple[Any, Any]:
        """The classes in which it holds throughout, and those in which it fails throughout."""
        if formula in (sympy.true, sympy.false):
            return np.bool_(bool(formula)), np.bool_(not formula)
        if isinstance(formula, sympy.Not):
            return self.truth(formula.args[0])[::-1]
        if isinstance(formula, sympy.And | sympy.Or):
            true, false = zip(*map(self.truth, formula.args), strict=True)
            return (_all(true), _any(false)) if isinstance(formula, sympy.And) else (_any(true), _all(false))
        if not formula.is_Relational:
            raise _UndecidedError
        excess = _difference(*map(self.number, formula.args))
        at_least, at_most = _never_negative(excess), _never_negative(_scaled(excess, -1))
        above, below, equal = at_least & (excess[()] > 0), at_most & (excess[()] < 0), at_least & at_most
        return {
            "==": (equal, above | below),
            "!=": (above | below, equal),
            "<": (below, at_least),
            "<=": (at_most, above),
            ">": (above, at_most),
            ">=": (at_least, below),
        }[formula.rel_op]

    def number(self, formula: Any) -> _Polynomial:
        if formula not in self._known:
            with np.errstate(all="ignore"):
                terms = self._compute(formula)
            if not all(_largest(value) < _EXACT_INTEGERS for value in terms.values()):
                raise _UndecidedError
            self._known[formula] = {key: value for key, value in terms.items() if not key or np.any(value)}
        return self._known[formula]

    def _compute(self, formula: Any) -> _Polynomial:
        kind = type(formula).__name__
        if formula.is_Symbol:
            return self._symbols[formula.name]
        if formula.is_Integer and abs(formula) < _EXACT_INTEGERS:
            return {(): np.int64(int(formula))}
        if formula.is_Float:
            return {(): np.float64(float(formula))}
        if kind in _ROUNDINGS and type(formula.args[0]).__name__ == "IntTrueDiv":
            sign = -1 if _ROUNDINGS[kind] is np.ceil else 1
            dividend, divisor = map(self.number, formula.args[0].args)
            return _scaled(_quotient(_scaled(dividend, sign), divisor), sign)
        operands = [self.number(operand) for operand in formula.args]
        if kind in _FOLDED:
            return functools.reduce(_FOLDED[kind], operands)
        if kind == "Abs":
            return _larger(operands[0], _scaled(operands[0], -1))
        if kind in ("Pow", "PowByNatural") and formula.args[1].is_Integer and formula.args[1] > 0:
            return functools.reduce(_product, [operands[0]] * int(formula.args[1]))
        values = list(map(_constant, operands))
        if kind in _OF_FLOATS:
            return {(): _OF_FLOATS[kind](*values)}
        if kind in _TO_INTEGERS:
            return {(): _TO_INTEGERS[kind](*values).astype(np.int64)}
        if kind == "PowByNatural" and np.all(values[1] >= 0) and _largest(np.float_power(*values)) < _EXACT_INTEGERS:
            return {(): np.power(*values)}
        raise _UndecidedError


def _all(parts: Sequence[Any]) -> Any:
    return functools.reduce(np.logical_and, parts)


def _any(parts: Sequence[Any]) -> Any:
    return functools.reduce(np.logical_or, parts)


def _largest(values: Any) -> float:
    return float(np.abs(values).max())


def _constant(terms: _Polynomial) -> Any:
    if len(terms) > 1:
        raise _UndecidedError
    return terms[()]


def _never_negative(terms: _Polynomial) -> Any:
    return _all([value >= 0 for value in terms.values()])


def _scaled(terms: _Polynomial, factor: int) -> _Polynomial:
    return {key: value * factor for key, value in terms.items()}


def _sum(first: _Polynomial, second: _Polynomial) -> _Polynomial:
    return {key: first.get(key, 0) + second.get(key, 0) for key in first | second}


def _difference(first: _Polynomial, second: _Polynomial) -> _Polynomial:
    return _sum(first, _scaled(second, -1))


def _product(first: _Polynomial, second: _Polynomial) -> _Polynomial:
    result: _Polynomial = {}
    for key, value in first.items():
        for other_key, other in second.items():
            if _largest(value) * _largest(other) >= _EXACT_INTEGERS:
                raise _UndecidedError
            result = _sum(result, {tuple(sorted(key + other_key)): value * other})
    return result


def _quotient(dividend: _Polynomial, divisor: _Polynomial) -> _Polynomial:
    by = _constant(divisor)
    if not np.all(by) or any(np.asarray(value).dtype.kind != "i" for value in (by, *dividend.values())):
        raise _UndecidedError
    for key, value in dividend.items():
        if key and np.any(value % by):
            raise _ShortPeriodError(key[0], int(np.abs(by // np.gcd(value, by)).max()))
    return {key: value // by for key, value in dividend.items()}


def _remainder(dividend: _Polynomial, divisor: _Polynomial) -> _Polynomial:
    return _difference(dividend, _product(_quotient(dividend, divisor), divisor))


def _larger(first: _Polynomial, second: _Polynomial) -> _Polynomial:
    first_wins = _never_negative(_difference(first, second))
    if not np.all(first_wins | _never_negative(_difference(second, first))):
        raise _UndecidedError
    return {key: np.where(first_wins, first.get(key, 0), second.get(key, 0)) for key in first | second}


def _smaller(first: _Polynomial, second: _Polynomial) -> _Polynomial:
    return _scaled(_larger(_scaled(first, -1), _scaled(second, -1)), -1)


_FOLDED: dict[str, Callable[[_Polynomial, _Polynomial], _Polynomial]] = {
    "Add": _sum, "Mul": _product, "FloorDiv": _quotient, "CleanDiv": _quotient, "Mod": _remainder,
    "PythonMod": _remainder, "Max": _larger, "Min": _smaller, "Identity": _sum,
}  # fmt: skip
