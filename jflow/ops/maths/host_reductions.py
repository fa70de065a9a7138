"""Reducing float arrays whose rows are short, where NumPy alone would start a loop for each row."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np

from jflow.graph.context import Array
from jflow.ops.maths import blas

_MOST_COLUMNS = 32
_LEAST_ROWS = 32
# Beyond this many elements, a transposed copy no longer fits in the cache.
_MOST_TRANSPOSED = 1 << 17


@functools.lru_cache(1024)
def reducer(
    ufunc: np.ufunc, shape: tuple[int, ...], dtype: np.dtype, axes: tuple[int, ...], keep: bool
) -> Callable[[Array], Array]:
    """Return a function that reduces arrays of this shape and dtype along the sorted `axes`."""
    reduced = tuple(1 if at in axes else n for at, n in enumerate(shape) if keep or at not in axes)
    length, width = math.prod(shape[axis] for axis in axes), math.prod(reduced)
    # Axes of size 1 make no difference.
    summed = [at in axes for at, n in enumerate(shape) if n > 1]
    are_leading, are_trailing = summed == sorted(summed, reverse=True), summed == sorted(summed)
    if are_leading and ufunc is np.add and dtype.char in "fd" and width > 1 and length > 1:
        return functools.partial(_column_sums, (length, width), reduced)
    if are_trailing and 1 < length <= _MOST_COLUMNS and width >= _LEAST_ROWS:
        return functools.partial(_by_columns, ufunc, (width, length), reduced)
    stretches = [len(list(group)) for _, group in itertools.groupby(summed)]
    if len(stretches) == 3 and not summed[0] and ufunc is np.add and dtype.char in "fd":
        inner = math.prod([n for n in shape if n > 1][-stretches[2] :])
        if inner <= _MOST_COLUMNS <= length * inner:
            return functools.partial(_column_sums, (width // inner, length, inner), reduced)
    return lambda x: ufunc.reduce(x, axes, keepdims=keep)


def _column_sums(matrix: tuple[int, ...], reduced: tuple[int, ...], x: Array) -> Array:
    ones = np.empty(matrix[-2], x.dtype)
    ones.fill(1)
    return blas.product(ones, np.ascontiguousarray(x).reshape(matrix)).reshape(reduced)


def _by_columns(
    ufunc: np.ufunc, matrix: tuple[int, int], reduced: tuple[int, ...], x: Array
) -> Array:
    rows, step = x.reshape(matrix), _MOST_TRANSPOSED // matrix[1]
    result = np.empty(len(rows), x.dtype)
    for start in range(0, len(rows), step):
        columns = rows[start : start + step].T.copy()
        ufunc.reduce(columns, 0, out=result[start : start + step])
    return result.reshape(reduced)
