"""Finding the axes that vary between the branches of a conditional, or the trips of a loop."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax

from jflow.backends.xla.bounded.packing import Packed
from jflow.graph import symbolic
from jflow.graph.context import DEAD, Array, Untraceable
from jflow.graph.symbolic import Size, SymbolicSize
from jflow.ir.values import Value
from jflow.ops.control._buffers import Buffer

if TYPE_CHECKING:
    from jflow.backends.xla.tracing import Trace

Rooms = dict[int, tuple[int, int]]


def packed(x: Array, rooms: Rooms) -> Array:
    return Packed.of(x, rooms) if rooms else x


class Varying:
    """Serves one conditional or loop. In a trace that cannot pad, it finds that nothing varies."""

    def __init__(self, cx: Trace) -> None:
        self._cx, self._bounds = cx, cx.bounds
        self._outer_age = len(cx.bounds.scope.symbols) if cx.bounds else 0

    def _is_inner(self, size: Size) -> bool:
        return isinstance(size, SymbolicSize) and symbolic.age(size) > self._outer_age

    def rooms(self, *choices: Array) -> Rooms:
        """Give the room that makes some arrays alike, free of the sizes computed inside."""
        if self._bounds is None or any(each is DEAD for each in choices):
            return {}
        if any(isinstance(each, Buffer) for each in choices):
            leaves = jax.tree.leaves(choices)
            if any(self._is_inner(size) for leaf in leaves for size in leaf.shape):
                raise Untraceable("fills a TensorArray with elements whose shapes differ")
            return {}
        if len({len(each.shape) for each in choices}) > 1:
            return {}
        return {
            axis: (max(map(self._bounds.of, sizes)), max(map(symbolic.hint, sizes)))
            for axis, sizes in enumerate(zip(*(each.shape for each in choices)))
            if self._is_inner(sizes[0]) or any(size != sizes[0] for size in sizes)
        }

    def recorded(self, x: Array) -> Array:
        return packed(x, self.rooms(x))

    def carried(self, x: Array, model: Array) -> Array:
        """Give a loop variable's next value the form of its last."""
        if not isinstance(model, Packed) or self._bounds is None:
            self.rooms(x)
            return x
        if len(x.shape) != len(model.shape):
            raise Untraceable("is a loop whose variables change rank")
        for axis in model.axes:
            if self._is_inner(size := x.shape[axis]):
                # The next trip checks this, and a `concat` can then add to its operand in place.
                self._bounds.tighten(size, model.shape[axis])
        return Packed.of(x, model.rooms)

    def widened(self, variable: Value, first: Array, last: Array, new: Array, trips: int) -> Array:
        """Give a loop variable room on each axis that a trip has changed from `last` to `new`."""
        bounds, lengths = self._bounds, self._cx.lengths
        if bounds is None or lengths is None or not (found := self.rooms(last, new)):
            return last
        rooms = last.rooms if isinstance(last, Packed) else {}
        for axis in found:
            old, size = last.shape[axis], new.shape[axis]
            if variable.shape and variable.shape[axis] is not None:
                raise Untraceable("is a loop whose variables change their declared shapes")
            is_fed = not symbolic.age(size - old) and symbolic.hint(size) == symbolic.hint(old)
            if is_fed and (old == size or bounds.scope.unify()):
                continue
            least, key = found[axis][0], (variable.tensor, "axis", axis)
            room = bounds.of(old) + (least - bounds.of(old)) * max(trips, 1)
            if key in lengths and not lengths[key] <= room <= 2 * self._cx.capacity(key):
                room = max(least, self._cx.capacity(key))
            self._cx.capacities[key] = room
            rooms[axis] = max(room, 1), found[axis][1]
        return packed(first, rooms) if rooms else last
