"""Costly elementwise functions of large NumPy arrays, in blocks that threads share.

A formula of several steps then keeps its temporaries in the cache.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from jflow.graph.context import Array, Context
from jflow.platform import threads

_BLOCK = 1 << 15
_LEAST_SECONDS = 3e-4


def _is_worthwhile(x: Array, nanoseconds: float) -> bool:
    return x.size * nanoseconds * 1e-9 >= _LEAST_SECONDS


def _apply(function: Callable[..., Array], nanoseconds: float, *inputs: Array) -> Array:
    """Give `function(*inputs)`, which has the first input's dtype, and takes so long an element."""
    x = inputs[0]
    if not all(each.flags.c_contiguous and each.shape in (x.shape, ()) for each in inputs):
        return function(*inputs)
    result, vectors = np.empty(x.size, x.dtype), [each.reshape(-1) for each in inputs]

    def compute(part: slice) -> None:
        for start in range(part.start, part.stop, _BLOCK):
            block = slice(start, min(start + _BLOCK, part.stop))
            pieces = [flat[block] if each.ndim else each for flat, each in zip(vectors, inputs)]
            if isinstance(function, np.ufunc):
                function(*pieces, out=result[block])
            else:
                result[block] = function(*pieces)

    threads.shared(compute, x.size, x.size * nanoseconds * 1e-9)
    return result.reshape(x.shape)


def lowered(function: Callable[..., Array], nanoseconds: float, x: Array) -> Callable[..., Array]:
    """Choose how to call a function whose first input is like `x`."""
    is_large = _is_worthwhile(x, nanoseconds)
    return functools.partial(_apply, function, nanoseconds) if is_large else function


def costing(nanoseconds: float) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """Have a kernel that checks nothing, and has no attributes, work in blocks when that pays."""

    def wrap(body: Callable[..., Array]) -> Callable[..., Array]:
        def compute(cx: Context, *inputs: Array) -> Array:
            if cx.traced or not _is_worthwhile(inputs[0], nanoseconds):
                return body(cx, *inputs)
            return _apply(lambda *pieces: body(cx, *pieces), nanoseconds, *inputs)

        return compute

    return wrap
