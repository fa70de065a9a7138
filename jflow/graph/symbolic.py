"""Sizes that are unknown while a program is traced, as polynomials in symbols.

A kernel can use one as it would an integer. Two sizes are equal only if they are the same
polynomial. Any other comparison that the symbols' ranges do not settle is answered for their
*hints*, the values in a typical run, and leaves a *guard* that the program checks.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import TypeVar

import numpy as np

from jflow.graph.context import Array

Number = TypeVar("Number")
Monomial = tuple["Symbol", ...]
Terms = dict[Monomial, int]
Range = tuple[float, float]

FLOOR_DIVIDE, MINIMUM, MAXIMUM = "floor_divide", "minimum", "maximum"


@dataclasses.dataclass(eq=False)
class Symbol:
    """An unknown integer from `low` to `high`, or else a `function` of two other sizes.

    Attributes:
      age: 0 for the size of an input or a function, and else its `number`.
      key: the name under which the interpreter notes the values that it takes.
      alias: the size that it has turned out to equal, and which then stands for it everywhere.
    """

    number: int
    age: int
    hint: int = 0
    low: int = 0
    high: float = math.inf
    key: Hashable = None
    function: str | None = None
    operands: tuple[Size, ...] = ()
    alias: Size | None = None


@dataclasses.dataclass
class Scope:
    """The symbols of one program.

    Attributes:
      as_array: traces the value of a size.
      guards: the sizes that must not be negative.
      mismatches: the last few pairs of sizes that have been compared and found unequal.
    """

    as_array: Callable[[SymbolicSize], Array]
    symbols: list[Symbol] = dataclasses.field(default_factory=list)
    guards: list[SymbolicSize] = dataclasses.field(default_factory=list)
    mismatches: deque[tuple[Size, Size]] = dataclasses.field(
        default_factory=lambda: deque(maxlen=32)
    )
    aliases: int = 0

    def add(
        self, hint: int, low: int, high: float, key: Hashable = None, fed: bool = False
    ) -> Symbol:
        number = len(self.symbols) + 1
        self.symbols.append(Symbol(number, 0 if fed else number, hint, low, high, key))
        return self.symbols[-1]

    def size(self, symbol: Symbol) -> SymbolicSize:
        return SymbolicSize(self, _resolved(symbol))

    def apply(self, function: str, *operands: Size) -> SymbolicSize:
        """Give a size that is no polynomial of its operands, the same one each time."""
        wanted = list(map(_terms, operands))
        for symbol in self.symbols:
            if symbol.function == function and list(map(_terms, symbol.operands)) == wanted:
                return self.size(symbol)
        self.symbols.append(Symbol(len(self.symbols) + 1, 0, function=function, operands=operands))
        return self.size(self.symbols[-1])

    def guard(self, margin: SymbolicSize) -> None:
        """Have the program check that a size is not negative."""
        terms = margin.terms.copy()
        constant = terms.pop((), 0)
        (monomial, factor), *others = terms.items()
        if others or len(monomial) > 1 or (symbol := monomial[0]).function:
            self.guards.append(margin)
        elif factor > 0:
            symbol.low = max(symbol.low, -(constant // factor))
        else:
            symbol.high = min(symbol.high, constant // -factor)

    def unify(self, newest: float = math.inf) -> bool:
        """Take the last two sizes that did not match to be equal, and say if any could be.

        Sizes with a symbol that is younger than `newest` are passed over.
        """
        # A comparison with 0 or 1 is more often a test for a special case than a demand.
        for a, b in sorted(self.mismatches, key=lambda pair: not _is_special(pair[1]))[::-1]:
            difference = a - b
            if not isinstance(difference, SymbolicSize):
                continue
            if age(difference) > newest or (not age(difference) and hint(difference)):
                continue
            common = (
                set.intersection(*map(set, difference.terms)) if len(difference.terms) > 1 else ()
            )
            factor = math.prod(map(self.size, common), start=math.gcd(*difference.terms.values()))
            reduced = _sized(self, _exact_quotient(difference.terms, _terms(factor)) or {})
            if not isinstance(reduced, SymbolicSize):
                continue
            for symbol in sorted(reduced.symbols, key=lambda each: -each.number):
                sign, own = reduced.terms.get((symbol,), 0), self.size(symbol)
                rest = own - sign * reduced
                if abs(sign) == 1 and age(own) >= age(rest) and symbol not in symbols_in(rest):
                    symbol.alias = rest
                    self.aliases += 1
                    return True
        return False


def _is_special(size: Size) -> bool:
    return isinstance(size, int) and size < 2


def _arithmetic(
    on_sizes: Callable[[Size, Size], object], on_arrays: Callable[[Array, Array], Array]
) -> tuple[Callable[[SymbolicSize, object], Array], Callable[[SymbolicSize, object], Array]]:
    """Make an operator and its reflection. Beside anything but an integer, a size is an array."""

    def forward(size: SymbolicSize, other: object) -> Array:
        found = _as_size(other)
        return on_arrays(size.as_array(), other) if found is None else on_sizes(size, found)

    def reflected(size: SymbolicSize, other: object) -> Array:
        found = _as_size(other)
        return on_arrays(other, size.as_array()) if found is None else on_sizes(found, size)

    return forward, reflected


def _scope_of(*sizes: Size) -> Scope:
    return next(size.scope for size in sizes if isinstance(size, SymbolicSize))


def _add(a: Size, b: Size, sign: int = 1) -> Size:
    return _sized(_scope_of(a, b), _sum(_terms(a), _terms(b), sign))


def _multiply(a: Size, b: Size) -> Size:
    return _sized(_scope_of(a, b), _product(_terms(a), _terms(b)))


def _floor_divide(a: Size, b: Size) -> Size:
    scope = _scope_of(a, b)
    if isinstance(b, int) and b < 0:
        return (-a) // -b
    if isinstance(b, int):
        whole = _sized(scope, {key: n // b for key, n in _terms(a).items() if n // b})
        rest = a - whole * b
        is_small = isinstance(rest, int) or (extent(rest)[0] >= 0 and extent(rest)[1] < b)
        return whole if is_small else whole + scope.apply(FLOOR_DIVIDE, rest, b)
    if (quotient := _exact_quotient(_terms(a), b.terms)) is not None:
        return _sized(scope, quotient)
    if not (b >= 1 and a >= 0):
        raise ArithmeticError(f"cannot divide the sizes {a} and {b}")
    return scope.apply(FLOOR_DIVIDE, a, b)


def _at_least(a: Size, b: Size, gap: int = 0) -> bool:
    margin = a - b - gap
    if isinstance(margin, int):
        return margin >= 0
    low, high = extent(margin)
    if low >= 0 or high < 0:
        return low >= 0
    holds = hint(margin) >= 0
    margin.scope.guard(margin if holds else -1 - margin)
    return holds


def _extreme(function: str, a: Size, b: Size) -> Size:
    low, high = extent(a - b)
    if low >= 0 or high <= 0:
        return a if (low >= 0) == (function == MAXIMUM) else b
    return _scope_of(a, b).apply(function, *sorted([a, b], key=str))


class SymbolicSize:
    """JAX takes this for a symbolic dimension, by the methods that it has."""

    __slots__ = ("_aliases", "_hash", "_terms", "scope")
    __array_priority__ = 1000

    def __init__(self, scope: Scope, terms: Terms) -> None:
        self.scope, self._terms = scope, terms
        self._aliases, self._hash = scope.aliases, hash(frozenset(terms.items()))

    @property
    def terms(self) -> Terms:
        """The coefficient of each product of symbols, none of which has an alias."""
        if self._aliases != self.scope.aliases:
            self._terms = _substituted(self._terms, _resolved)
            self._aliases = self.scope.aliases
        return self._terms

    @property
    def symbols(self) -> set[Symbol]:
        return {symbol for monomial in self.terms for symbol in monomial}

    def as_array(self) -> Array:
        return self.scope.as_array(self)

    dimension_as_value = __jax_array__ = as_array

    def __hash__(self) -> int:
        """Never change, though a size that is unified later then equals one with another hash."""
        return self._hash

    def __eq__(self, other: object) -> bool:
        if (found := _as_size(other)) is None:
            return NotImplemented
        if isinstance(found, SymbolicSize) and found.scope is not self.scope:
            return False
        if self.terms == _terms(found):
            return True
        if not isinstance(found, int) or found >= 0:
            self.scope.mismatches.append((self, found))
        return False

    __add__, __radd__ = _arithmetic(_add, operator.add)
    __sub__, __rsub__ = _arithmetic(lambda a, b: _add(a, b, -1), operator.sub)
    __mul__, __rmul__ = _arithmetic(_multiply, operator.mul)
    __floordiv__, __rfloordiv__ = _arithmetic(_floor_divide, operator.floordiv)
    __mod__, __rmod__ = _arithmetic(lambda a, b: a - a // b * b, operator.mod)
    __divmod__, __rdivmod__ = _arithmetic(lambda a, b: (a // b, a % b), divmod)
    __ge__, __le__ = _arithmetic(_at_least, operator.ge)
    __gt__, __lt__ = _arithmetic(lambda a, b: _at_least(a, b, 1), operator.gt)
    max, rmax = _arithmetic(lambda a, b: _extreme(MAXIMUM, a, b), np.maximum)
    min, rmin = _arithmetic(lambda a, b: _extreme(MINIMUM, a, b), np.minimum)

    def __neg__(self) -> Size:
        return self * -1

    def __truediv__(self, other: object) -> Array:
        return self.as_array() / other

    def __rtruediv__(self, other: object) -> Array:
        return other / self.as_array()

    def __repr__(self) -> str:
        products = ([n] * (n != 1 or not key) + [*map(_name, key)] for key, n in self.terms.items())
        return " + ".join("*".join(map(str, factors)) for factors in products) or "0"


Size = int | SymbolicSize


def is_symbolic(size: object) -> bool:
    """Say whether a size is one of these, or one of `jax.export`'s."""
    return getattr(size, "dimension_as_value", None) is not None


def larger(a: Size, b: Size) -> Size:
    """Like `max`, which would leave a guard."""
    return a.max(b) if is_symbolic(a) else b.rmax(a) if is_symbolic(b) else max(a, b)  # type: ignore[union-attr]


def smaller(a: Size, b: Size) -> Size:
    return a.min(b) if is_symbolic(a) else b.rmin(a) if is_symbolic(b) else min(a, b)  # type: ignore[union-attr]


ON_NUMBERS: dict[str, Callable[..., int]] = {
    FLOOR_DIVIDE: lambda a, b: a // b if b else 0,
    MINIMUM: min,
    MAXIMUM: max,
}
ON_SIZES: dict[str, Callable[..., Size]] = {
    FLOOR_DIVIDE: ON_NUMBERS[FLOOR_DIVIDE],
    MINIMUM: smaller,
    MAXIMUM: larger,
}


def picked(entry: slice, size: Size) -> tuple[Size, Size, int]:
    """Give the first index, the count and the step of what a slice picks from an axis."""
    step = entry.step or 1
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def end(index: Size | None, default: Size) -> Size:
        if index is None:
            return default
        # Such an index is seldom out of range, and a guard keeps `x[i : i + 3]` at three rows.
        is_safe = isinstance(index, SymbolicSize) or abs(index) <= 1
        index = index + size if index < 0 else index
        if is_safe and hint(low) <= hint(index) <= hint(high) and low <= index <= high:
            return index
        return smaller(larger(index, low), high)

    start = end(entry.start, low if step > 0 else high)
    span = (end(entry.stop, high if step > 0 else low) - start) * (1 if step > 0 else -1)
    is_filled = isinstance(span, SymbolicSize) and hint(span) > 0 and span >= 0
    return start, -(-(span if is_filled else larger(span, 0)) // abs(step)), step


def evaluate(
    size: Size, value_of: Callable[[Symbol], Number], functions: Mapping[str, Callable[..., Number]]
) -> Number | int:
    """Compute a size from the value of each plain symbol."""

    def factor(symbol: Symbol) -> Number:
        if symbol.function is None:
            return value_of(symbol)
        operands = (evaluate(each, value_of, functions) for each in symbol.operands)
        return functions[symbol.function](*operands)

    products = []
    for monomial, coefficient in _terms(size).items():
        factors: list[Array] = list(map(factor, monomial))
        factors += [coefficient] * (coefficient != 1 or not monomial)
        products.append(functools.reduce(operator.mul, factors))
    return sum(products[1:], products[0]) if products else 0


def hint(size: Size) -> int:
    """Give the value of a size in a typical run."""
    if not isinstance(size, SymbolicSize):
        return size
    return evaluate(size, operator.attrgetter("hint"), ON_NUMBERS)


def age(size: Size) -> int:
    """Give the age of the symbol that a program computes last, of those in a size."""
    return max((symbol.age for symbol in symbols_in(size)), default=0)


def symbols_in(size: Size) -> Iterator[Symbol]:
    """List the symbols of a size, with those in their operands."""
    for symbol in size.symbols if isinstance(size, SymbolicSize) else ():
        yield symbol
        for operand in symbol.operands:
            yield from symbols_in(operand)


def extent(size: Size, high_of: Callable[[Symbol], float] = operator.attrgetter("high")) -> Range:
    """Give the least and the greatest value that a size can have."""

    def of_symbol(symbol: Symbol) -> Range:
        if symbol.function is None:
            return symbol.low, high_of(symbol)
        (a, b), (c, d) = (extent(operand, high_of) for operand in symbol.operands)
        if symbol.function == FLOOR_DIVIDE:
            return (_floor(a / c), _floor(b / c)) if c == d else (0, _floor(b / max(c, 1)))
        return ON_NUMBERS[symbol.function](a, c), ON_NUMBERS[symbol.function](b, d)

    def of_terms(terms: Terms) -> Range:
        low: float = 0
        high: float = 0
        for monomial, coefficient in terms.items():
            ends: list[float] = [coefficient]
            for symbol in monomial:
                ends = [x * y if x and y else 0 for x in ends for y in of_symbol(symbol)]
            low, high = low + min(ends), high + max(ends)
        return low, high

    terms = _terms(size)
    low, high = of_terms(terms)
    if len(terms) > 1 and any(each.function == FLOOR_DIVIDE for key in terms for each in key):
        # With its quotients written out, the terms of such a size as `n - n // 2` cancel.
        other_low, other_high = of_terms(_substituted(terms, _written_out))
        low, high = max(low, -_floor(-other_low)), min(high, _floor(other_high))
    return low, high


def _floor(x: float) -> float:
    return x if x in (math.inf, -math.inf) else math.floor(x)


def _written_out(symbol: Symbol) -> Terms:
    if symbol.function != FLOOR_DIVIDE or not isinstance(divisor := symbol.operands[1], int):
        return {(symbol,): 1}
    remainder = Symbol(-symbol.number, symbol.age, high=divisor - 1)
    whole = _sum(_substituted(_terms(symbol.operands[0]), _written_out), {(remainder,): 1}, -1)
    from fractions import Fraction

    return _product(whole, {(): Fraction(1, divisor)})  # type: ignore[dict-item]


def _name(symbol: Symbol) -> str:
    return f"{symbol.function}{symbol.operands}" if symbol.function else f"n{symbol.number}"


def _as_size(value: object) -> Size | None:
    if isinstance(value, int | SymbolicSize):
        return value
    is_scalar = isinstance(value, np.generic | np.ndarray) and not value.ndim
    return value.item() if is_scalar and value.dtype.kind in "iuO" else None  # type: ignore[attr-defined]


# Polynomials


def _terms(size: Size) -> Terms:
    return size.terms if isinstance(size, SymbolicSize) else {(): size} if size else {}


def _sized(scope: Scope, terms: Terms) -> Size:
    return SymbolicSize(scope, terms) if any(terms) else terms.get((), 0)


def _resolved(symbol: Symbol) -> Terms:
    return {(symbol,): 1} if symbol.alias is None else _terms(symbol.alias)


def _sum(a: Terms, b: Terms, sign: int = 1) -> Terms:
    return {key: n for key in a | b if (n := a.get(key, 0) + sign * b.get(key, 0))}


def _product(a: Terms, b: Terms) -> Terms:
    total: Terms = {}
    for left, m in a.items():
        for right, n in b.items():
            key = tuple(sorted(left + right, key=operator.attrgetter("number")))
            total[key] = total.get(key, 0) + m * n
    return {key: n for key, n in total.items() if n}


def _substituted(terms: Terms, replacement: Callable[[Symbol], Terms]) -> Terms:
    total: Terms = {}
    for monomial, coefficient in terms.items():
        product: Terms = {(): coefficient}
        for symbol in monomial:
            product = _product(product, replacement(symbol))
        total = _sum(total, product)
    return total


def _exact_quotient(dividend: Terms, divisor: Terms) -> Terms | None:
    def leading(terms: Terms) -> Monomial:
        return max(terms, key=lambda key: (len(key), [symbol.number for symbol in key[::-1]]))

    quotient: Terms = {}
    while dividend and divisor:
        top, bottom = leading(dividend), leading(divisor)
        factors = list(top)
        for symbol in bottom:
            if symbol not in factors:
                return None
            factors.remove(symbol)
        count, remainder = divmod(dividend[top], divisor[bottom])
        if remainder:
            return None
        quotient[tuple(factors)] = count
        dividend = _sum(dividend, _product({tuple(factors): count}, divisor), -1)
    return None if dividend else quotient
