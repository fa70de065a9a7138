"""Computing on 16-bit floats in float32, so that a kernel rounds once, at its end."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from jflow._src.graph import dtypes
from jflow._src.graph.context import Array, Context

NARROW = frozenset([dtypes.float16._numpy, dtypes.bfloat16._numpy])


def widen(x: Array) -> Array:
    return x.astype(np.float32) if x.dtype in NARROW else x


def widened(body: Callable[..., Array]) -> Callable[..., Array]:
    """Wrap a kernel that has no attributes and whose result has the dtype of its first input."""

    def compute(cx: Context, *inputs: Array) -> Array:
        dtype = inputs[0].dtype
        if dtype in NARROW:
            return body(cx, *map(widen, inputs)).astype(dtype)
        return body(cx, *inputs)

    return compute


def is_integer(x: Array) -> bool:
    return x.dtype.kind in "iu"


def lowest(dtype: np.dtype) -> Array:
    """Return the maximum of no values."""
    return dtype.type(np.iinfo(dtype).min if dtype.kind in "iu" else -np.inf)


def highest(dtype: np.dtype) -> Array:
    """Return the minimum of no values."""
    return dtype.type(np.iinfo(dtype).max if dtype.kind in "iu" else np.inf)
