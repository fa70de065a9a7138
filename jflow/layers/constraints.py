"""Projections that an optimizer applies to a weight after each step."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from jflow.graph import raw
from jflow.graph.tensor import Tensor
from jflow.layers.keras import state
from jflow.layers.keras.objects import deserialize_keras_object
from jflow.layers.naming import snake_case
from jflow.ops.arrays.gathering import gather_nd
from jflow.ops.maths.casts import cast
from jflow.ops.maths.clipping import clip_by_value
from jflow.ops.maths.reductions import reduce_sum


class Constraint:
    def __call__(self, w: Any) -> Any:
        return w

    def get_config(self) -> dict[str, Any]:
        return dataclasses.asdict(self) if dataclasses.is_dataclass(self) else {}


def _rescaled(w: Any, axis: Any, desired: Any) -> Tensor:
    norms = raw.Sqrt(reduce_sum(raw.Square(w), axis, keepdims=True))
    return w * (desired(norms) / (state.epsilon() + norms))


@dataclasses.dataclass(eq=False)
class MaxNorm(Constraint):
    max_value: float = 2
    axis: Any = 0

    def __call__(self, w: Any) -> Tensor:
        return _rescaled(w, self.axis, lambda norms: raw.Minimum(norms, self.max_value))


@dataclasses.dataclass(eq=False)
class UnitNorm(Constraint):
    axis: Any = 0

    def __call__(self, w: Any) -> Tensor:
        return _rescaled(w, self.axis, lambda _: 1.0)


@dataclasses.dataclass(eq=False)
class MinMaxNorm(Constraint):
    min_value: float = 0.0
    max_value: float = 1.0
    rate: float = 1.0
    axis: Any = 0

    def __call__(self, w: Any) -> Tensor:
        def desired(norms: Tensor) -> Tensor:
            clipped = clip_by_value(norms, self.min_value, self.max_value)
            return self.rate * clipped + (1 - self.rate) * norms

        return _rescaled(w, self.axis, desired)


class NonNeg(Constraint):
    def __call__(self, w: Any) -> Tensor:
        return w * cast(w >= 0.0, w.dtype.base_dtype)


class RadialConstraint(Constraint):
    """Give each square ring of a 2-D kernel one value, taken from the kernel's diagonal."""

    def __call__(self, w: Any) -> Tensor:
        if w.shape.ndims != 4:
            raise ValueError(f"RadialConstraint needs a kernel of rank 4, not of shape {w.shape}.")
        size = int(w.shape[0])
        distances = np.abs(2 * np.arange(size) - size + 1) // 2
        rings = np.maximum.outer(distances, distances)
        places = size // 2 + np.where(rings, rings - size % 2, -1)
        return gather_nd(w, np.stack([places, places], -1))


_KNOWN = {
    name: kind
    for kind in (MaxNorm, MinMaxNorm, NonNeg, RadialConstraint, UnitNorm)
    for name in (kind.__name__, kind.__name__.lower(), snake_case(kind.__name__))
}


def get(identifier: Any, custom_objects: Any = None) -> Any:
    return deserialize_keras_object(identifier, _KNOWN, custom_objects, "constraint")
