"""Products of NumPy arrays through BLAS. Large ones are shared out by `platform/threads.py`."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from jflow.graph.context import Array
from jflow.platform import threads

# In multiplications. OpenBLAS itself keeps to one thread below this.
_SHARED_FROM = 400_000

SECONDS_PER_MULTIPLICATION = 1.5e-11
# A product with a vector, or with a few, takes as long as reading the matrix.
_LEAST_ROWS = 8

Product = Callable[[Array, Array], Array]


def multiplier(a: Array, b: Array) -> Product:
    """Choose how to compute `a @ b`, for any arrays with these shapes and this dtype."""
    if a.itemsize == 2:
        return _in_float32
    function = np.ndarray.dot if a.ndim <= 2 and b.ndim == 2 else operator.matmul
    rows, (depth, columns) = a.shape[-2] if a.ndim > 1 else 1, b.shape[-2:]
    if depth == 1 and a.ndim > 2 and a.dtype.kind == "f":
        return _outer
    batch = a.shape[:-2] if a.ndim > 2 else ()
    work = math.prod(batch) * max(rows, _LEAST_ROWS) * depth * max(columns, _LEAST_ROWS)
    seconds = work * SECONDS_PER_MULTIPLICATION
    if a.ndim > 1 and b.shape[:-2] == batch and len(threads.divided(work, seconds)) > 1:
        return functools.partial(_shared, seconds)
    is_small = rows * depth * columns < _SHARED_FROM
    return function if is_small else functools.partial(threads.on_one_thread, function)


def product(a: Array, b: Array) -> Array:
    return multiplier(a, b)(a, b)


def _outer(a: Array, b: Array) -> Array:
    """NumPy's `matmul` would not use BLAS. Like that, this adds to a zero, and so gives no -0."""
    return np.einsum("...ik,...kj->...ij", a, b)


def _in_float32(a: Array, b: Array) -> Array:
    return product(a.astype(np.float32), b.astype(np.float32)).astype(a.dtype)


def _shared(seconds: float, a: Array, b: Array) -> Array:
    """Divide the batch if there is one, and else the longer side of the result."""
    result = np.empty((*a.shape[:-1], b.shape[-1]), np.result_type(a, b))
    axis = 0 if a.ndim > 2 and len(a) > 1 else -2 if a.shape[-2] >= b.shape[-1] else -1

    def multiply(part: slice) -> None:
        if axis == 0:
            np.matmul(a[part], b[part], out=result[part])
        elif axis == -2:
            np.matmul(a[..., part, :], b, out=result[..., part, :])
        else:
            np.matmul(a, b[..., part], out=result[..., part])

    threads.shared(multiply, result.shape[axis], seconds)
    return result
