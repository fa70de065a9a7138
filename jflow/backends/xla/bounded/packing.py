"""Passing an array out of a branch or from trip to trip, when its shape is computed in there."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from jflow.backends.xla.bounded import primitives
from jflow.graph.context import Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Packed:
    """`data` is padded to a fixed length on some `axes`, whose real `sizes` travel with it."""

    data: Array
    sizes: tuple[Array, ...]
    axes: tuple[int, ...] = dataclasses.field(metadata={"static": True})
    hints: tuple[int, ...] = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, x: Array, rooms: Mapping[int, tuple[int, int]]) -> Packed:
        """`rooms` has the length to pad each of those axes to, and a hint of its real one."""
        shape = [rooms[axis][0] if axis in rooms else size for axis, size in enumerate(x.shape)]
        sizes = tuple(jnp.asarray(x.shape[axis]).astype(np.int64) for axis in rooms)
        hints = tuple(hint for _, hint in rooms.values())
        return cls(primitives.resize(x, shape), sizes, tuple(rooms), hints)

    @property
    def shape(self) -> tuple[Array, ...]:
        return self.data.shape

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    @property
    def rooms(self) -> dict[int, tuple[int, int]]:
        return {axis: (self.shape[axis], hint) for axis, hint in zip(self.axes, self.hints)}
