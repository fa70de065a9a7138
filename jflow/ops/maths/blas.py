"""Products of NumPy arrays through BLAS, on one thread unless they are large.

OpenBLAS shares even a small product among its threads, and waits for them by spinning. That gains
nothing on an idle machine, and on a busy one turns 30 microseconds into 10 milliseconds.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph.context import Array

# In multiplications. OpenBLAS itself keeps to one thread below the first.
_SHARED_FROM = 400_000
_WORTH_SHARING = 1 << 24

Product = Callable[[Array, Array], Array]


def multiplier(a: Array, b: Array) -> Product:
    """Choose how to compute `a @ b`, for any arrays with these shapes and this dtype."""
    if a.itemsize == 2:
        return _in_float32
    function = np.ndarray.dot if a.ndim <= 2 and b.ndim == 2 else operator.matmul
    rows = a.shape[-2] if a.ndim > 1 else 1
    if _SHARED_FROM <= rows * b.shape[-2] * b.shape[-1] < _WORTH_SHARING:
        return functools.partial(_on_one_thread, function)
    return function


def product(a: Array, b: Array) -> Array:
    return multiplier(a, b)(a, b)


def _in_float32(a: Array, b: Array) -> Array:
    return product(a.astype(np.float32), b.astype(np.float32)).astype(a.dtype)


def _on_one_thread(function: Product, a: Array, b: Array) -> Array:
    library = _library()
    # Another thread that is in here has set this to 1, and will put it back.
    threads = library.get_num_threads() if library else 1
    if threads == 1:
        return function(a, b)
    try:
        library.set_num_threads(1)
        return function(a, b)
    finally:
        library.set_num_threads(threads)


@functools.cache
def _library() -> Any:
    """Find the OpenBLAS that NumPy uses, if it uses one. SciPy brings another."""
    import threadpoolctl

    found = threadpoolctl.ThreadpoolController().select(internal_api="openblas").lib_controllers
    return min(found, key=lambda library: "numpy" not in library.filepath, default=None)
