"""Computing on 16-bit floats in float32, so that a kernel rounds once, at its end."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from jflow.graph import dtypes
from jflow.graph.context import Array, Context


def is_narrow(dtype: np.dtype) -> bool:
    return dtype.itemsize == 2 and dtype.kind not in "iu"


def widen(x: Array) -> Array:
    return x.astype(np.float32) if is_narrow(x.dtype) else x


def restore(x: Array, dtype: np.dtype) -> Array:
    """Undo `widen`, without the copy that `astype` would make of any other array."""
    return x if x.dtype == dtype else x.astype(dtype)


def widened(body: Callable[..., Array]) -> Callable[..., Array]:
    """Wrap a kernel that has no attributes and whose result has the dtype of its first input."""

    def compute(cx: Context, *inputs: Array) -> Array:
        return restore(body(cx, *map(widen, inputs)), inputs[0].dtype)

    return compute


def is_integer(x: Array) -> bool:
    return x.dtype.kind in "iu"


def lowest(dtype: np.dtype) -> Array:
    """Return the maximum of no values."""
    return dtype.type(np.iinfo(dtype).min if dtype.kind in "iu" else -np.inf)


def highest(dtype: np.dtype) -> Array:
    """Return the minimum of no values."""
    return dtype.type(np.iinfo(dtype).max if dtype.kind in "iu" else np.inf)


def lowest_finite(dtype: np.dtype) -> Array:
    return lowest(dtype) if dtype.kind in "iu" else dtypes.finfo(dtype).min


def highest_finite(dtype: np.dtype) -> Array:
    return highest(dtype) if dtype.kind in "iu" else dtypes.finfo(dtype).max
