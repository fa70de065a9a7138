"""Padding a program's inputs on the host, and cutting its results back to their real shapes."""

from __future__ import annotations

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jflow.backends.xla.bounded import primitives
from jflow.backends.xla.bounded.packing import Packed
from jflow.backends.xla.bounded.tracing import BoundedTrace
from jflow.backends.xla.shape_arithmetic import is_symbolic
from jflow.graph import symbolic
from jflow.graph.context import Array, Untraceable
from jflow.graph.shape_rules import Shape
from jflow.graph.symbolic import Symbol
from jflow.ops.control.array_values import ArrayValue

LEAST_SIZE = 2
"""An input's size of 0 or 1 is never padded, since many ops treat those specially."""


class PaddedInputs:
    """The inputs have `shapes`, with None for each size that is padded to the one in `rooms`."""

    def __init__(
        self, shapes: Sequence[Shape], rooms: Sequence[Shape], typical: Sequence[Array]
    ) -> None:
        self._shapes, self._rooms = shapes, rooms
        self._axes = [
            (place, axis)
            for place, shape in enumerate(shapes)
            for axis, size in enumerate(shape or ())
            if size is None
        ]
        self._hints = self._sizes(typical)
        self._places = sorted({place for place, _ in self._axes})
        self._symbols: list[Symbol] = []

    def _sizes(self, inputs: Sequence[Array]) -> list[int]:
        return [inputs[place].shape[axis] for place, axis in self._axes]

    def padded(self, inputs: Sequence[Array]) -> list[Array]:
        """Give the inputs with their padding, and after them a vector of the real sizes."""
        found = [*inputs, np.array(self._sizes(inputs), np.int64)]
        for place in self._places:
            if (given := inputs[place]).shape != self._rooms[place]:
                found[place] = np.zeros(self._rooms[place], given.dtype)
                found[place][tuple(map(slice, given.shape))] = given
        return found

    def enter(self, cx: BoundedTrace, arguments: Sequence[Array]) -> list[Array]:
        """Undo `padded` in a trace."""
        *arrays, sizes = arguments
        shapes = {place: list(self._shapes[place]) for place in self._places}
        self._bounds = cx.bounds
        for at, ((place, axis), hint) in enumerate(zip(self._axes, self._hints)):
            symbol = cx.bounds.scope.add(hint, LEAST_SIZE, self._rooms[place][axis], fed=True)
            shapes[place][axis] = cx.define(symbol, sizes[at])
            self._symbols.append(symbol)
        return [
            primitives.resize(x, shapes[at]) if at in shapes else x for at, x in enumerate(arrays)
        ]

    def fit(self, inputs: Sequence[Array]) -> bool:
        """Say whether the sizes are within their bounds, and pass the guards of the trace."""
        return self._bounds.admit(dict(zip(self._symbols, self._sizes(inputs))))


def leaving(cx: BoundedTrace, result: Array) -> Array:
    """Give a result a fixed shape, with which it can leave a program."""
    if isinstance(result, ArrayValue):
        parts = jax.tree.leaves(result, is_leaf=lambda part: isinstance(part, Packed))
        if is_symbolic(result) or any(isinstance(x, Packed) for x in parts):
            raise Untraceable("gives a TensorArray whose shape changes")
        return result
    if not is_symbolic(result):
        return result
    sizes = enumerate(result.shape)
    rooms = {at: (cx.bounds.of(size), 0) for at, size in sizes if symbolic.is_symbolic(size)}
    return Packed.of(jnp.asarray(result), rooms)


def unpadded(result: Array) -> Array:
    """Undo `leaving` on the host."""
    if type(result) is not Packed:
        return result
    box = [slice(None)] * len(result.shape)
    for axis, size in zip(result.axes, result.sizes):
        box[axis] = slice(int(np.asarray(size)))
    return np.array(np.asarray(result.data)[tuple(box)])
