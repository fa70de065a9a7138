"""Combining values into an array at given positions, inside a kernel."""

from __future__ import annotations

import numpy as np

from jflow.graph.context import Array, Context

_UFUNCS: dict[str, np.ufunc] = {"add": np.add, "min": np.minimum, "max": np.maximum}


def combine_at(
    cx: Context, base: Array, key: Array | tuple[Array, ...], values: Array, mode: str = "set"
) -> Array:
    """Set or accumulate `values` at `base[key]`. NumPy changes `base`, so it must be a new array.

    While tracing, a position past the end is dropped.
    """
    if cx.traced:
        return getattr(cx.xp.asarray(base).at[key], mode)(values, mode="drop")
    if mode == "set":
        base[key] = values
    else:
        _UFUNCS[mode].at(base, key, values)
    return base
