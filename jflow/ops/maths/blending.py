"""`where` without a branch for each element."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from jflow.graph.context import Array, Context

# Below this, one call of NumPy's own costs less than three.
_LEAST_ELEMENTS = 2048


def blend(cx: Context, condition: Array, x: Array, y: Array) -> Array:
    """Give `xp.where(condition, x, y)`, bit for bit, for `x` and `y` of one dtype.

    NumPy's takes ten times as long when the condition is hard to predict, as are the signs of a
    layer's activations.
    """
    return (cx.xp.where if cx.traced else blender(condition, x))(condition, x, y)


def blender(condition: Array, x: Array) -> Callable[[Array, Array, Array], Array]:
    """Choose NumPy's form of `blend` from shapes and dtypes."""
    return np.where if condition.size < _LEAST_ELEMENTS or x.dtype.kind != "f" else _by_bits


def _by_bits(condition: Array, x: Array, y: Array) -> Array:
    bits = np.dtype(f"i{x.dtype.itemsize}")
    otherwise = y.view(bits)
    chosen = (x.view(bits) ^ otherwise) * condition
    chosen ^= otherwise
    return chosen.view(x.dtype)
