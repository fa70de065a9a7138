"""Maxima and minima with TensorFlow's NaN and signed zeros, which are not NumPy's or XLA's."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from jflow.graph.context import Array, Context
from jflow.ops.maths import precision

_LEAST_CLIPPED = 4096


def has_nan(x: Array) -> bool:
    """Say whether a NumPy value holds a NaN."""
    if not x.size or precision.is_integer(x):
        return False
    if not x.ndim:
        return math.isnan(x)
    # Both find a NaN, and `argmax` is the quicker to call, but it copies a view.
    return math.isnan(x.flat[x.argmax()] if x.flags.c_contiguous else x.max())


def without_nan(cx: Context, x: Array, fill: Array) -> Array:
    """Replace NaN by `fill`, so that a maximum or a minimum passes over it."""
    if precision.is_integer(x) or not (cx.traced or has_nan(x)):
        return x
    return cx.xp.where(x != x, fill, x)


def _bounded(ufunc: np.ufunc, bound: Array, x: Array) -> Array:
    """Give `ufunc(bound, x)`. Against a scalar, `clip` is vectorized and the ufunc is not."""
    if x.size < _LEAST_CLIPPED or x.dtype.kind != "f":
        return ufunc(bound, x)
    infinity = x.dtype.type(np.inf)
    return x.clip(bound, infinity) if ufunc is np.maximum else x.clip(-infinity, bound)


def _choosing(
    ufunc: np.ufunc, is_beaten: Callable[[Array, Array], Array]
) -> Callable[[Context, Array, Array], Array]:
    def choose(cx: Context, x: Array, y: Array) -> Array:
        # The ufunc is several times faster than `where`, but spreads NaN from either side. Of two
        # zeros it gives the second, except in 16 bits.
        if cx.traced or precision.is_narrow(x.dtype) or has_nan(y):
            return cx.xp.where(is_beaten(x, y), y, x)
        return _bounded(ufunc, y, x) if not y.ndim else ufunc(y, x)

    return choose


# These give `x` unless `y` beats it, so `larger(0.0, nan)` is 0 and `larger(-0.0, 0.0)` is -0.
larger = _choosing(np.maximum, operator.lt)
smaller = _choosing(np.minimum, operator.gt)


def at_least(floor: Array, size: int) -> Callable[[Array], Array] | None:
    """Give the bare NumPy call for `larger(x, floor)` at this size. `floor` is not NaN."""
    if precision.is_narrow(floor.dtype):
        return None
    function = np.maximum if size < _LEAST_CLIPPED else functools.partial(_bounded, np.maximum)
    return functools.partial(function, floor)
