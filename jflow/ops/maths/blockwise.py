"""Costly functions of large NumPy arrays, of which each thread takes a block."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from jflow.graph.context import Array, Context
from jflow.platform import threads

# A ufunc writes its block in place, where any other function's must be copied.
_LEAST_FOR_A_UFUNC, _LEAST_SECONDS = 5e-4, 2e-3


def _apply(function: Callable[..., Array], nanoseconds: float, *inputs: Array) -> Array:
    """Give `function(*inputs)`, which has the first input's dtype, and takes so long an element."""
    x = inputs[0]
    if not all(each.flags.c_contiguous and each.shape in (x.shape, ()) for each in inputs):
        return function(*inputs)
    return _in_blocks(function, nanoseconds, (x.size,), inputs)


def by_rows(function: Callable[[Array], Array], nanoseconds: float, x: Array) -> Array:
    """Apply a function that keeps the shape, and takes each row of the last axis alone."""
    return _in_blocks(function, nanoseconds, (x.size // x.shape[-1], x.shape[-1]), [x])


def _in_blocks(
    function: Callable[..., Array],
    nanoseconds: float,
    shape: tuple[int, ...],
    inputs: Sequence[Array],
) -> Array:
    x, seconds = inputs[0], inputs[0].size * nanoseconds * 1e-9
    if len(threads.divided(shape[0], seconds)) < 2:
        return function(*inputs)
    result = np.empty(x.shape, x.dtype)

    def compute(part: slice) -> None:
        target, *blocks = (a.reshape(shape)[part] if a.ndim else a for a in (result, *inputs))
        if isinstance(function, np.ufunc):
            function(*blocks, out=target)
        else:
            target[...] = function(*blocks)

    threads.shared(compute, shape[0], seconds)
    return result


def lowered(function: Callable[..., Array], nanoseconds: float, x: Array) -> Callable[..., Array]:
    """Choose how to call a function whose first input is like `x`."""
    least = _LEAST_FOR_A_UFUNC if isinstance(function, np.ufunc) else _LEAST_SECONDS
    is_large = x.size * nanoseconds * 1e-9 >= least
    return functools.partial(_apply, function, nanoseconds) if is_large else function


def costing(nanoseconds: float) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """Have a kernel that checks nothing, and has no attributes, work in blocks when that pays."""

    def wrap(body: Callable[..., Array]) -> Callable[..., Array]:
        def compute(cx: Context, *inputs: Array) -> Array:
            if cx.traced or inputs[0].size * nanoseconds * 1e-9 < _LEAST_SECONDS:
                return body(cx, *inputs)
            return _apply(lambda *pieces: body(cx, *pieces), nanoseconds, *inputs)

        return compute

    return wrap
