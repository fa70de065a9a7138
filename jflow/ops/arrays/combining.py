"""Combining values into an array at given positions, inside a kernel."""

from __future__ import annotations

import math

import numpy as np

from jflow.graph.context import Array, Context

_UFUNCS: dict[str, np.ufunc] = {"add": np.add, "min": np.minimum, "max": np.maximum}
_LEAST_PUT = 1024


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


def combine_rows(ufunc: np.ufunc, base: np.ndarray, ids: np.ndarray, rows: np.ndarray) -> None:
    """Accumulate `rows` into those of a contiguous `base` that a vector of valid `ids` names."""
    width, cells = math.prod(base.shape[1:]), ids
    # `ufunc.at` is fast only on a vector, so every element gets an index of its own.
    if width != 1 and len(base) <= 2 * len(ids):
        cells = np.arange(base.size).reshape(len(base), width).take(ids, 0)
    elif width != 1:
        cells = ids.astype(np.intp)[:, None] * width + np.arange(width)
    ufunc.at(base.reshape(-1), cells.ravel(), rows.ravel())


def put_rows(base: np.ndarray, ids: np.ndarray, rows: np.ndarray) -> None:
    """Do `base[ids] = rows`. NumPy copies a short row much faster as one element."""
    if (
        base.ndim == 2
        and rows.size >= _LEAST_PUT
        and base.shape[1] > 1
        and rows.shape == (*ids.shape, base.shape[1])
        and rows.dtype == base.dtype != object
        and base.flags.c_contiguous
    ):
        whole_row = f"V{base.shape[1] * base.itemsize}"
        base.view(whole_row).put(ids, np.ascontiguousarray(rows).view(whole_row))
    else:
        base[ids] = rows
