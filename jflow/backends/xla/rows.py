"""Replacing some rows of an array on its device, without copying the others."""

from __future__ import annotations

import functools

import jax
import numpy as np

from jflow.backends.xla import x64
from jflow.graph.context import Array
from jflow.platform import subnormals

_LEAST_ROWS = 64


@functools.partial(jax.jit, donate_argnums=0)
def _set(table: Array, indices: Array, rows: Array) -> Array:
    return table.at[indices].set(rows, mode="drop")


@subnormals.kept
def replace_rows(table: Array, indices: np.ndarray, rows: np.ndarray) -> Array:
    """Give the new array. The old one is used up."""
    # Few programs serve every number of rows, since an index past the end is dropped.
    count = max(1 << (len(indices) - 1).bit_length(), _LEAST_ROWS)
    padded_indices = np.full(count, len(table), np.int64)
    padded_rows = np.zeros((count, *rows.shape[1:]), rows.dtype)
    padded_indices[: len(indices)], padded_rows[: len(rows)] = indices, rows
    with x64.enabled():
        return _set(table, padded_indices, padded_rows)
