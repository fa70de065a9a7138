"""LAPACK on NumPy arrays. A batch is shared among threads, and each matrix gets one.

NumPy takes a whole batch in a call, but computes in double precision. SciPy takes one matrix in
its own precision, which for a large one in float32 is two or three times as quick.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from jflow.platform import threads

Factors = Sequence[np.ndarray]
Result = TypeVar("Result")

# From this side, a matrix has work enough for BLAS's own threads.
_LEAST_THREADED = 1024
_LEAST_FOR_SCIPY = 128
# With fewer elements, NumPy's BLAS uses no threads.
_LEAST_PINNED = 1024
_SECONDS_PER_MULTIPLICATION = 1e-10
# Tiny matrices gain from threads only in the methods that iterate.
_SECONDS_PER_ITERATED_MATRIX = 2e-6


def call(function: Callable[..., Result], *matrices: np.ndarray) -> Result:
    if min(matrices[0].shape[-2:]) >= _LEAST_THREADED:
        return function(*matrices)
    return threads.on_one_thread(function, *matrices)


def on_batch(
    function: Callable[..., Factors], *batches: np.ndarray, iterates: bool = False
) -> Factors:
    """Call a function that takes batches of matrices, and gives a sequence of batches."""
    x = batches[0]
    if x.size + batches[-1].size < _LEAST_PINNED:
        return function(*batches)
    batch, count = x.shape[:-2], math.prod(x.shape[:-2])
    seconds = x.size * x.shape[-1] * _SECONDS_PER_MULTIPLICATION
    seconds += iterates * count * _SECONDS_PER_ITERATED_MATRIX
    if len(threads.divided(count, seconds)) < 2:
        return call(function, *batches)
    flat = [each.reshape(count, *each.shape[-2:]) for each in batches]
    pieces = threads.shared(lambda part: function(*(each[part] for each in flat)), count, seconds)
    return [np.concatenate(parts).reshape(batch + parts[0].shape[1:]) for parts in zip(*pieces)]


def _suits_scipy(x: np.ndarray) -> bool:
    return x.dtype.char in "fF" and x.ndim == 2 and min(x.shape) >= _LEAST_FOR_SCIPY


@functools.cache
def _routine(name: str, dtype: np.dtype) -> Callable[..., Factors]:
    from scipy import linalg

    return linalg.get_lapack_funcs(name, dtype=dtype)


def _by_scipy(name: str, *matrices: np.ndarray, **options: object) -> Factors:
    """Call a routine of LAPACK, and raise as NumPy does if it fails."""
    routine = functools.partial(_routine(name, matrices[0].dtype), **options)
    *results, status = call(routine, *matrices)
    if status:
        raise np.linalg.LinAlgError(name)
    return results


def cholesky(x: np.ndarray) -> np.ndarray:
    return on_batch(lambda x: [np.linalg.cholesky(x)], x)[0]


def solve(matrix: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    if _suits_scipy(matrix):
        return _by_scipy("gesv", matrix, rhs)[-1]
    return on_batch(lambda *sides: [np.linalg.solve(*sides)], matrix, rhs)[0]


def solve_triangle(matrix: np.ndarray, rhs: np.ndarray, lower: bool) -> np.ndarray:
    """Solve one system. Read as Fortran's, a matrix is its own transpose, which saves a copy."""
    return _by_scipy("trtrs", matrix.T, rhs, lower=not lower, trans=1)[0]


def svd(x: np.ndarray, full_matrices: bool, compute_uv: bool) -> Factors | np.ndarray:
    """Give `u`, `s` and the adjoint of `v`, or `s` alone."""
    if not compute_uv:
        return on_batch(lambda x: [np.linalg.svd(x, compute_uv=False)], x, iterates=True)[0]
    if _suits_scipy(x):
        return _by_scipy("gesdd", x, full_matrices=full_matrices)
    return on_batch(lambda x: np.linalg.svd(x, full_matrices), x, iterates=True)


def eigh(x: np.ndarray) -> Factors:
    if _suits_scipy(x):
        return _by_scipy("heevd" if x.dtype.kind == "c" else "syevd", x, lower=True)
    return on_batch(np.linalg.eigh, x, iterates=True)


def lu(x: np.ndarray) -> Factors:
    """Give L and U packed into one, and the order of the rows.

    Python loops over the matrices or over their columns, whichever are fewer.
    """
    size = x.shape[-1]
    packed = np.array(x, order="C").reshape(-1, size, size)
    orders, each = np.tile(np.arange(size), (len(packed), 1)), np.arange(len(packed))
    if len(packed) <= 4 * size:
        for matrix, order in zip(packed, orders):
            matrix[...], pivots, _ = call(_routine("getrf", x.dtype), matrix)
            for row in np.flatnonzero(pivots != order).tolist():
                order[row], order[pivots[row]] = order[pivots[row]], order[row]
    else:
        for row in range(size - 1):
            column = packed[:, row:, row]
            pivots = row + (abs(column.real) + abs(column.imag)).argmax(1)
            for rows in packed, orders:
                rows[:, row], rows[each, pivots] = rows[each, pivots], rows[:, row].copy()
            below = packed[:, row + 1 :]
            below[:, :, row] /= packed[:, row, row, None]
            below[:, :, row + 1 :] -= below[:, :, row, None] * packed[:, None, row, row + 1 :]
    return packed.reshape(x.shape), orders.reshape(x.shape[:-1])
