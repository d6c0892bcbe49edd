"""Symbolic sizes: polynomials with integer coefficients. Two are equal only if they are so in every run."""

import hashlib
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

_SERIAL_NUMBERS = itertools.count()


class Symbol(NamedTuple):
    """A number that only a run knows. `whole` is false if it may be a fraction."""

    name: str
    least: float
    whole: bool
    depends_on_batch: bool


_Product: TypeAlias = tuple[Symbol, ...]


@dataclass(frozen=True)
class Size:
    """`terms` holds each product of symbols with its coefficient, the highest degree last."""

    terms: tuple[tuple[_Product, int], ...]

    @classmethod
    def of(cls, value: "Size | Symbol | int") -> "Size":
        if isinstance(value, Size):
            return value
        return _sum_of({(value,): 1} if isinstance(value, Symbol) else {(): int(value)})

    def __add__(self, other: "Size | int") -> "Size":
        total = Counter(dict(self.terms))
        total.update(dict(Size.of(other).terms))
        return _sum_of(total)

    def __sub__(self, other: "Size | int") -> "Size":
        return self + Size.of(other) * -1

    def __floordiv__(self, divisor: int) -> "Size":
        return floor_divide(self, divisor)

    def __mul__(self, other: "Size | int") -> "Size":
        total: Counter[_Product] = Counter()
        for (first, a), (second, b) in itertools.product(self.terms, Size.of(other).terms):
            total[tuple(sorted(first + second))] += a * b
        return _sum_of(total)

    @property
    def symbols(self) -> set[Symbol]:
        return {symbol for symbols, _ in self.terms for symbol in symbols}

    @property
    def constant(self) -> int | None:
        return None if self.symbols else sum(coefficient for _, coefficient in self.terms)

    @property
    def depends_on_batch(self) -> bool:
        return any(symbol.depends_on_batch for symbol in self.symbols)

    @property
    def whole(self) -> bool:
        return all(symbol.whole for symbol in self.symbols)

    @property
    def least(self) -> float:
        """A lower bound, which is known only if the size grows with each of its symbols."""
        if any(symbol.least < 0 for symbol in self.symbols) or any(symbols and c < 0 for symbols, c in self.terms):
            return -math.inf
        return sum(c * math.prod(symbol.least for symbol in symbols) for symbols, c in self.terms)

    def divided_by(self, divisor: "Size") -> "Size | None":
        """The quotient, if long division leaves no remainder."""
        if not divisor.terms:
            return None
        quotient, rest = ZERO, self
        lead, lead_coefficient = divisor.terms[-1]
        while rest.terms:
            symbols, coefficient = rest.terms[-1]
            if coefficient % lead_coefficient or Counter(lead) - Counter(symbols):
                return None
            others = tuple(sorted((Counter(symbols) - Counter(lead)).elements()))
            term = _sum_of({others: coefficient // lead_coefficient})
            quotient, rest = quotient + term, rest - term * divisor
        return quotient


def _sum_of(terms: Mapping[_Product, int]) -> Size:
    return Size(tuple(sorted((term for term in terms.items() if term[1]), key=lambda term: (len(term[0]), term[0]))))


ZERO, ONE = Size.of(0), Size.of(1)
BATCH = Size.of(Symbol("batch", least=1, whole=True, depends_on_batch=True))


def unknown(least: float = 0, whole: bool = True) -> Size:
    """A number that is the same at every batch size, and is not known to equal any other."""
    return Size.of(Symbol(f"unknown {next(_SERIAL_NUMBERS)}", least, whole, depends_on_batch=False))


def result_of(function: str, *arguments: Size, least: float = -math.inf, whole: bool = True) -> Size:
    """A number of which we know only that the same function of the same arguments gives it again."""
    name = hashlib.sha256(repr((function, arguments)).encode()).hexdigest()[:32]
    return Size.of(Symbol(name, least, whole, any(argument.depends_on_batch for argument in arguments)))


def product(sizes: Iterable[Size]) -> Size:
    return math.prod(sizes, start=ONE)


def floor_divide(size: Size, divisor: int) -> Size:
    """For a positive divisor. Multiples of it are taken out, so that (n - 1) // 2 + 1 equals (n + 1) // 2."""
    if size.symbols and size.terms[-1][1] < 0:
        return floor_divide(size * -1 + (divisor - 1), divisor) * -1
    quotient = _sum_of({symbols: c // divisor for symbols, c in size.terms if not symbols or c % divisor == 0})
    rest = size - quotient * divisor
    if rest.constant is not None:
        return quotient
    common = math.gcd(divisor, *(c for symbols, c in rest.terms if symbols))
    rest, divisor = _sum_of({symbols: c // common for symbols, c in rest.terms}), divisor // common
    least = rest.least // divisor if rest.least >= 0 else -math.inf
    return quotient + result_of("floor", rest, Size.of(divisor), least=least)


def at_least(first: Size, second: Size) -> bool:
    """Whether `first >= second` is certain."""
    return (first - second).least >= 0


def smaller(first: Size, second: Size) -> Size:
    if at_least(first, second):
        return second
    if at_least(second, first):
        return first
    return result_of("min", first, second, least=min(first.least, second.least), whole=first.whole and second.whole)


def larger(first: Size, second: Size) -> Size:
    if at_least(first, second):
        return first
    if at_least(second, first):
        return second
    return result_of("max", first, second, least=max(first.least, second.least), whole=first.whole and second.whole)


def broadcast(first: Size, second: Size) -> Size:
    """The size of an axis in which two tensors meet, given that the node runs."""
    if second in (first, ONE) or first.least > 1:
        return first
    if first == ONE or second.least > 1:
        return second
    return result_of("broadcast", first, second, least=max(0, min(first.least, second.least)))
