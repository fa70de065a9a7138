"""Computing on 16-bit floats in float32, so that a kernel rounds once, at its end."""

from __future__ import annotations

from collections.abc import Callable

import ml_dtypes
import numpy as np

from jflow._src.graph import dtypes
from jflow._src.graph.context import Array, Context

NARROW = frozenset([dtypes.float16._numpy, dtypes.bfloat16._numpy])


def widen(x: Array) -> Array:
    return x.astype(np.float32) if x.dtype in NARROW else x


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
    return lowest(dtype) if dtype.kind in "iu" else ml_dtypes.finfo(dtype).min


def highest_finite(dtype: np.dtype) -> Array:
    return highest(dtype) if dtype.kind in "iu" else ml_dtypes.finfo(dtype).max
