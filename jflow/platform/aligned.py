"""Arrays that XLA can use where they lie. On the CPU it copies any that start elsewhere."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

_ALIGNMENT = 64

# Copying fewer bytes than this takes less time than aligning them.
_LEAST_BYTES = 1 << 16


def empty(shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    if size < _LEAST_BYTES or dtype.hasobject:
        return np.empty(shape, dtype)
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _ALIGNMENT)


def stack(rows: Sequence[np.ndarray], dtype: np.dtype) -> np.ndarray:
    """Stack arrays of one shape, or scalars."""
    shape = (len(rows), *np.shape(rows[0]))
    if len(shape) == 1 or rows[0].nbytes * len(rows) < _LEAST_BYTES:
        return np.array(rows, dtype)
    batch = empty(shape, dtype)
    batch[...] = rows
    return batch


def concatenate(parts: Sequence[np.ndarray]) -> np.ndarray:
    shape = (sum(map(len, parts)), *parts[0].shape[1:])
    return np.concatenate(parts, out=empty(shape, parts[0].dtype))
