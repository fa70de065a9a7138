"""The length to which each symbolic size is padded, and the conditions under which that holds."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping

from jflow.backends.xla.bounded import primitives
from jflow.graph import symbolic
from jflow.graph.context import Array, Untraceable
from jflow.graph.shape_rules import Shape
from jflow.graph.symbolic import Size, Symbol, SymbolicSize


class Bounds:
    """The symbols of one program.

    `lengths` has the greatest value that the interpreter has noted under each key, and `capacity`
    chooses the room for such a value. `open_ended` has the keys of the sizes that no shape limits.
    """

    def __init__(
        self, lengths: Mapping[Hashable, int], capacity: Callable[[Hashable], int]
    ) -> None:
        self.scope = symbolic.Scope(primitives.size_value)
        self.open_ended: set[Hashable] = set()
        self._lengths, self._capacity = lengths, capacity
        self._rooms: dict[Symbol, float] = {}
        self._checked: list[tuple[SymbolicSize, int]] = []

    def of(self, size: Size) -> int:
        if not isinstance(size, SymbolicSize):
            return size
        most = symbolic.extent(size, self._room)[1]
        most = min([most, *(room for other, room in self._checked if other.terms == size.terms)])
        if most == math.inf:
            raise Untraceable("has a size for which there is no bound")
        return max(int(most), 1)

    def of_shape(self, shape: Shape) -> tuple[int, ...]:
        return tuple(map(self.of, shape))

    def admit(self, sizes: Mapping[Symbol, int]) -> bool:
        """Say whether these sizes of the inputs pass every check that needs nothing else."""
        return all(self.conditions(0, sizes.__getitem__, symbolic.ON_NUMBERS))

    def tighten(self, size: SymbolicSize, room: int) -> None:
        """Pad a size no further than `room`, for which the program checks it anyway."""
        self._checked.append((size, room))

    def _room(self, symbol: Symbol) -> float:
        if symbol not in self._rooms:
            is_guessed = symbol.key in self._lengths or symbol.key in self.open_ended
            room = self._capacity(symbol.key) if is_guessed and symbol.key else math.inf
            self._rooms[symbol] = symbol.high if symbol.high <= 2 * room else room
        return min(self._rooms[symbol], symbol.high)

    def conditions(
        self,
        age: int,
        value_of: Callable[[Symbol], Array],
        functions: Mapping[str, Callable[..., Array]],
    ) -> Iterator[Array]:
        """Check all that can first be checked once the symbols of this age have values."""

        def value(size: Size) -> Array:
            return symbolic.evaluate(size, value_of, functions)

        for symbol in self.scope.symbols:
            alias = symbol.alias
            if symbol.function and alias is not None:
                if max(map(symbolic.age, (alias, *symbol.operands))) == age:
                    yield functions[symbol.function](*map(value, symbol.operands)) == value(alias)
            elif not symbol.function and symbol.age == age:
                yield value_of(symbol) >= symbol.low
                if (most := min(self._rooms.get(symbol, math.inf), symbol.high)) < math.inf:
                    yield value_of(symbol) <= most
                if alias is not None:
                    yield value_of(symbol) == value(alias)
        guards = {str(guard): guard for guard in self.scope.guards if symbolic.age(guard) == age}
        yield from (value(guard) >= 0 for guard in guards.values())
