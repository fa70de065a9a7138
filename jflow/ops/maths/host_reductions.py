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
_MOST_INNER = 4
# Beyond this many elements, a transposed copy no longer fits in the cache.
_MOST_TRANSPOSED = 1 << 15
# Rows of these lengths are summed by `einsum`, as accurately as by NumPy's pairwise sum.
_CONTRACTED = range(8, 129)
_SEGMENTED = range(32, 257)
_FOLDED_WIDTH = 2048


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
    is_extreme = ufunc in (np.maximum, np.minimum)
    is_tall = 1 < width <= _FOLDED_WIDTH // 16 and length * width >= 4 * _FOLDED_WIDTH
    if are_leading and is_tall and is_extreme:
        return functools.partial(_folded, ufunc, width, reduced)
    if are_trailing and ufunc is np.add and length in _CONTRACTED and width >= _LEAST_ROWS:
        return functools.partial(_row_sums, (width, length), reduced)
    if are_trailing and is_extreme and length in _SEGMENTED and width >= _LEAST_ROWS:
        return functools.partial(_row_extremes, ufunc, length, reduced)
    if are_trailing and 1 < length <= _MOST_COLUMNS and width >= _LEAST_ROWS:
        return functools.partial(_by_columns, ufunc, (width, length, 1), reduced)
    stretches = [len(list(group)) for _, group in itertools.groupby(summed)]
    if len(stretches) == 3 and not summed[0]:
        inner = math.prod([n for n in shape if n > 1][-stretches[2] :])
        blocks = width // inner, length, inner
        if inner <= _MOST_INNER and length <= _MOST_COLUMNS and blocks[0] >= _LEAST_ROWS:
            return functools.partial(_by_columns, ufunc, blocks, reduced)
        if ufunc is np.add and dtype.char in "fd" and inner <= _MOST_COLUMNS <= length * inner:
            return functools.partial(_column_sums, blocks, reduced)
    return lambda x: ufunc.reduce(x, axes, keepdims=keep)


def _column_sums(matrix: tuple[int, ...], reduced: tuple[int, ...], x: Array) -> Array:
    ones = np.empty(matrix[-2], x.dtype)
    ones.fill(1)
    return blas.product(ones, np.ascontiguousarray(x).reshape(matrix)).reshape(reduced)


def _row_sums(matrix: tuple[int, int], reduced: tuple[int, ...], x: Array) -> Array:
    return np.einsum("ij->i", np.ascontiguousarray(x).reshape(matrix)).reshape(reduced)


def _row_extremes(ufunc: np.ufunc, length: int, reduced: tuple[int, ...], x: Array) -> Array:
    """`reduceat` starts on each row in half the time that `reduce` takes."""
    return ufunc.reduceat(x.reshape(-1), np.arange(0, x.size, length)).reshape(reduced)


def _folded(ufunc: np.ufunc, width: int, reduced: tuple[int, ...], x: Array) -> Array:
    """Reduce columns with many rows side by side, and then those and the rows left over."""
    flat, step = x.reshape(-1), _FOLDED_WIDTH // width * width
    whole = len(flat) // step * step
    rest = np.concatenate([ufunc.reduce(flat[:whole].reshape(-1, step)), flat[whole:]])
    return ufunc.reduce(rest.reshape(-1, width).T.copy(), 1).reshape(reduced)


def _by_columns(
    ufunc: np.ufunc, shape: tuple[int, int, int], reduced: tuple[int, ...], x: Array
) -> Array:
    """Reduce the middle axis of `shape`, with the first made the innermost."""
    rows, step = x.reshape(shape), _MOST_TRANSPOSED // (shape[1] * shape[2])
    result = np.empty((shape[2], shape[0]), x.dtype)
    for start in range(0, len(rows), step):
        columns = rows[start : start + step].transpose(1, 2, 0).copy()
        ufunc.reduce(columns, 0, out=result[:, start : start + step])
    return np.ascontiguousarray(result.T).reshape(reduced)
