"""Reducing and copying many short rows, such as the class scores of every pixel, in NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow._src.graph.context import Array

_MOST_COLUMNS = 12
_MOST_COPIED = 4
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


def forwards(x: Array) -> Array:
    """Copy a view whose short rows run backwards, as a mirrored image's pixels do.

    NumPy would start a loop for each row in every op that reads it.
    """
    runs_backwards = type(x) is np.ndarray and x.ndim > 1 and x.strides[-2] < 0
    if not runs_backwards or x.shape[-1] > _MOST_COPIED or not applies(x):
        return x
    result = np.empty(x.shape, x.dtype)
    for column in range(x.shape[-1]):
        result[..., column] = x[..., column]
    return result
