"""Reducing many short rows, such as the class scores of every pixel, in NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow._src.graph.context import Array

_MOST_COLUMNS = 12
_LEAST_ROWS = 512


def applies(x: Array) -> bool:
    return 2 <= x.shape[-1] <= _MOST_COLUMNS and x.size >= _LEAST_ROWS * x.shape[-1]


def reduce_last(ufunc: np.ufunc, x: Array, **options: Any) -> Array:
    """Reduce the last axis to a size of 1. NumPy alone would start a loop for each row."""
    if not applies(x):
        return ufunc.reduce(x, -1, keepdims=True, **options)
    result = ufunc(x[..., 0], x[..., 1])
    for column in range(2, x.shape[-1]):
        ufunc(result, x[..., column], out=result)
    return result[..., None]
