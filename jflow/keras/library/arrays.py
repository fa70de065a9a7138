"""Preparing labels and rows with NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, DTypeLike


def to_categorical(
    y: ArrayLike, num_classes: int | None = None, dtype: DTypeLike = "float32"
) -> np.ndarray:
    y = np.asarray(y, int)
    y = y[..., 0] if y.ndim > 1 and y.shape[-1] == 1 else y
    rows = np.zeros((y.size, num_classes or y.max() + 1), dtype)
    rows[np.arange(y.size), y.ravel()] = 1
    return rows.reshape(*y.shape, rows.shape[1])


def normalize(x: ArrayLike, axis: int = -1, order: int = 2) -> np.ndarray:
    norms = np.atleast_1d(np.linalg.norm(x, order, axis))
    return x / np.expand_dims(np.where(norms == 0, 1, norms), axis)
