"""Views of many short rows, such as an image's pixels, in NumPy."""

from __future__ import annotations

import numpy as np

from jflow.graph.context import Array

_MOST_COPIED = 4
_LEAST_ROWS = 512


def forwards(x: Array) -> Array:
    """Copy a view whose short rows run backwards, as a mirrored image's pixels do.

    NumPy would start a loop for each row in every op that reads it.
    """
    runs_backwards = type(x) is np.ndarray and x.ndim > 1 and x.strides[-2] < 0
    if not runs_backwards or not 2 <= x.shape[-1] <= min(_MOST_COPIED, x.size // _LEAST_ROWS):
        return x
    result = np.empty(x.shape, x.dtype)
    for column in range(x.shape[-1]):
        result[..., column] = x[..., column]
    return result
