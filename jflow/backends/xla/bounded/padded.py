"""A padded array beside its real shape, and the ways to move and mask its real elements."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from jflow.backends.xla.bounded.bounds import Bounds
from jflow.graph import symbolic
from jflow.graph.context import Array, Untraceable
from jflow.graph.shape_rules import Shape
from jflow.graph.symbolic import Size, Symbol, is_symbolic

_ON_ARRAYS: dict[str, Callable[..., Array]] = {
    symbolic.FLOOR_DIVIDE: jnp.floor_divide,
    symbolic.MINIMUM: jnp.minimum,
    symbolic.MAXIMUM: jnp.maximum,
}


class Values:
    """The traced values of the sizes in one branch or body, and in those around it."""

    def __init__(self, bounds: Bounds) -> None:
        self.bounds = bounds
        self._symbols: dict[Symbol, Array] = {}
        self._sizes: dict[str, Array] = {}

    def nested(self) -> Values:
        inner = Values(self.bounds)
        inner._symbols, inner._sizes = self._symbols.copy(), self._sizes.copy()
        return inner

    def define(self, symbol: Symbol, value: Array) -> Iterator[Array]:
        """Give the conditions on a symbol's value. Those on the size of an input have been met."""
        self._symbols[symbol] = jnp.asarray(value, np.int64)
        yield np.True_
        if symbol.age:
            yield from self.bounds.conditions(symbol.age, self._of_symbol, _ON_ARRAYS)

    def of(self, size: Size) -> Array:
        if not isinstance(size, symbolic.SymbolicSize):
            return int(size)
        if (name := str(size)) not in self._sizes:
            self._sizes[name] = symbolic.evaluate(size, self._of_symbol, _ON_ARRAYS)
        return self._sizes[name]

    def _of_symbol(self, symbol: Symbol) -> Array:
        if symbol not in self._symbols:
            raise Untraceable("uses a size outside the branch or loop that computes it")
        return self._symbols[symbol]


def fit(x: Array, shape: Sequence[int]) -> Array:
    """Cut or extend each axis at its end."""
    if tuple(shape) == x.shape:
        return x
    margins = [(0, new - old, 0) for old, new in zip(x.shape, shape)]
    if all(margin <= 0 for _, margin, _ in margins):
        return lax.slice(x, [0] * x.ndim, shape)
    return lax.pad(x, np.zeros((), x.dtype), margins)


def positions(shape: Sequence[int], axis: int) -> Array:
    """Number the places along one axis, in a form that broadcasts against `shape`."""
    return lax.broadcasted_iota(
        np.int32, [n if at == axis else 1 for at, n in enumerate(shape)], axis
    )


@dataclasses.dataclass(frozen=True)
class Padded:
    """`data` has the real elements, as many as `shape` says, at the start of each axis."""

    data: Array
    shape: Shape
    values: Values

    def is_real(self, axes: Iterable[int]) -> Array | None:
        """Mark the elements that are not padding on these axes, unless all are."""
        masks = [
            positions(self.data.shape, axis) < jnp.asarray(self.values.of(size), np.int32)
            for axis in axes
            if is_symbolic(size := self.shape[axis])
        ]
        return functools.reduce(operator.and_, masks) if masks else None

    def masked(self, axes: Iterable[int], fill: Array = 0) -> Array:
        """Give the data with `fill` in place of the padding on these axes."""
        if (mask := self.is_real(axes)) is None:
            return self.data
        return jnp.where(mask, self.data, jnp.asarray(fill, self.data.dtype))

    def window(self, starts: Sequence[Array], sizes: Shape) -> Array:
        """Take a box that lies among the real elements, with padding after it."""
        rooms = self.values.bounds.of_shape(sizes)
        # XLA would move a box whose padding reaches past the end.
        reach = [
            max(old, room + start) if type(start) is int else max(old, room) + room * is_symbolic(n)
            for old, room, start, n in zip(self.data.shape, rooms, starts, sizes)
        ]
        data = fit(self.data, reach)
        if all(type(start) is int for start in starts):
            return lax.slice(data, starts, list(map(operator.add, starts, rooms)))
        return lax.dynamic_slice(data, as_starts(starts), rooms, allow_negative_indices=False)

    def spread(self, fill: Array, margins: Sequence[tuple[Size, int]], rooms: Shape) -> Array:
        """Put `(before, between)` elements of `fill` on each axis, and more to fill `rooms`."""
        befores = [before for before, _ in margins]
        leads = [self.values.bounds.of(before) for before in befores]
        config = []
        for old, lead, room, (before, between) in zip(self.data.shape, leads, rooms, margins):
            length = max(old - 1, 0) * (between + 1) + min(old, 1)
            config.append((lead, room if is_symbolic(before) else room - lead - length, between))
        data = self.masked(range(len(self.shape)), fill)
        data = lax.pad(data, jnp.asarray(fill, data.dtype), config)
        if not any(map(is_symbolic, befores)):
            return data
        starts = [lead - self.values.of(before) for lead, before in zip(leads, befores)]
        return lax.dynamic_slice(data, as_starts(starts), rooms, allow_negative_indices=False)


def as_starts(starts: Iterable[Array]) -> list[Array]:
    return [jnp.asarray(start).astype(np.int32) for start in starts]
