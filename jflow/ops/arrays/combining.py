"""Combining values into an array at given positions, inside a kernel."""

from __future__ import annotations

import math

import numpy as np

from jflow.graph.context import Array, Context
from jflow.platform.loops import loop

_UFUNCS: dict[str, np.ufunc] = {"add": np.add, "min": np.minimum, "max": np.maximum}
_LOOPED: dict[np.ufunc, int] = {np.multiply: 0, np.maximum: 1, np.minimum: 2}
_ELEMENTS_PER_MICROSECOND = 300
_LEAST_PUT, _LEAST_COMBINED = 1024, 2048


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
    is_plain = rows.dtype == base.dtype and base.dtype.char in "fdil"
    if is_plain and width > 1 and rows.size >= _LEAST_COMBINED:
        base, rows = base.reshape(-1, width), np.ascontiguousarray(rows).reshape(-1, width)
        if ufunc in _LOOPED and _combine.earns(rows.size // _ELEMENTS_PER_MICROSECOND):
            _combine(_LOOPED[ufunc], base, ids.astype(np.int64), rows)
            return
        if ufunc in (np.add, np.subtract) and base.dtype.kind == "f" and width % 2 == 0:
            # A complex number is two sums for the price of one index.
            base, rows = (x.view(base.dtype.char.upper()) for x in (base, rows))
            width //= 2
    # `ufunc.at` is fast only on a vector, so every element gets an index of its own.
    if width != 1 and len(base) <= 2 * len(ids):
        cells = np.arange(base.size).reshape(len(base), width).take(ids, 0)
    elif width != 1:
        cells = ids.astype(np.intp)[:, None] * width + np.arange(width)
    ufunc.at(base.reshape(-1), cells.ravel(), rows.ravel())


@loop(steps=lambda kind, base, ids, rows: rows.size, checked=False)
def _combine(kind: int, base: np.ndarray, ids: np.ndarray, rows: np.ndarray) -> None:
    for at in range(min(len(ids), len(rows))):
        if 0 <= ids[at] < len(base):
            row = np.uint64(ids[at])  # Numba checks a signed index for wrapping around.
            for column in range(rows.shape[1]):
                old, new = base[row, column], rows[at, column]
                if kind == 0:
                    base[row, column] = old * new
                else:
                    stays = (old > new if kind == 1 else old < new) | (old != old)
                    base[row, column] = old if stays else new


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
