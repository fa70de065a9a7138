"""Keeping reductions over short rows away from YNNPACK, in a program for one CPU device.

XLA hands that library each large reduction, with the elementwise ops before it. It starts a loop
for each row, so rows of three take it up to 50 times as long as they take XLA's own code.
"""

from __future__ import annotations

import numpy as np
from jax import lax
from jax.extend import core

from jflow.graph.context import Array

# Each reduction's function and identity.
_KINDS = {
    "reduce_sum": (lax.add, 0.0),
    "reduce_max": (lax.max, -np.inf),
    "reduce_min": (lax.min, np.inf),
}
_LEAST_ELEMENTS = 4096
# The longest short rows, where they are added to each other and where each is summed.
_MOST_KEPT, _MOST_REDUCED = 15, 24


def lowered(eqn: core.JaxprEqn, arrays: list[Array]) -> Array | None:
    """Compute an equation, if it is such a reduction."""
    if eqn.primitive.name not in _KINDS:
        return None
    x, axes, (function, identity) = (
        eqn.invars[0].aval,
        eqn.params["axes"],
        _KINDS[eqn.primitive.name],
    )
    if x.dtype != np.float32 or x.size < _LEAST_ELEMENTS:
        return None
    if x.shape[-1] > (_MOST_REDUCED if x.ndim - 1 in axes else _MOST_KEPT):
        return None

    def combine(a: Array, b: Array) -> Array:
        """This rounds float32 to itself, which is free, but is no function that YNNPACK knows."""
        return lax.reduce_precision(function(a, b), exponent_bits=8, mantissa_bits=23)

    return lax.reduce(arrays[0], np.float32(identity), combine, axes)
