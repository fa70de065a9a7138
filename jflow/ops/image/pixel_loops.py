"""Calling a loop over pixels.

An image op that XLA can trace has a body in array operations. NumPy runs that too, until the op's
loop has earned its compile by a count of pixels. The two give the same bits.
"""

from __future__ import annotations

import collections
from collections.abc import Callable

import numpy as np

from jflow.graph.context import Array, Context
from jflow.platform import loops, threads
from jflow.platform.loops import Loop

_FEW_CALLS, _FEW_PIXELS = 3, 1 << 21
_MOST_UNROLLED = 4
_SECONDS_PER_ELEMENT = 0.5e-9
# A parallel map keeps the cores busy with smaller images than this, one on each.
_LEAST_SHARED_ELEMENTS = 1 << 20


_first_calls: dict[Loop[..., None], list[int]] = collections.defaultdict(list)


def is_hot(loop: Loop[..., None], pixels: int) -> bool:
    """Count a call. A program that only looks at a picture or two does not start Numba."""
    if len(calls := _first_calls[loop]) <= _FEW_CALLS and not loops.has_started():
        calls.append(pixels)
        if len(calls) <= _FEW_CALLS and sum(calls) < _FEW_PIXELS:
            return False
    return loop.earns(pixels)


def operand(x: np.ndarray, dtype: np.dtype | type | None = None) -> np.ndarray:
    """Give `x` in one of few forms, since each is compiled anew. By default, bytes or float32."""
    dtype = dtype or (np.uint8 if x.dtype == np.uint8 else np.float32)
    view = np.ascontiguousarray(x, dtype).view()
    view.flags.writeable = False
    return view


def unrolled(count: int) -> tuple[int, ...]:
    """Give a tuple of a small length, or an empty one. A loop is compiled for a tuple's length."""
    return (0,) * count if count <= _MOST_UNROLLED else ()


def sum_in_order(cx: Context, x: Array, axis: int) -> Array:
    """Add as a loop does. NumPy adds in pairs along the axis whose elements lie closest."""
    if cx.traced or not x.size or (x.flags.c_contiguous and x.strides[axis] > x.itemsize):
        return x.sum(axis)
    return x.cumsum(axis).take(-1, axis)


def spread(call: Callable[[int, int], None], length: int, elements: int) -> None:
    """Call a loop with the start and stop of each piece of a range, on several cores if it pays."""
    if elements < _LEAST_SHARED_ELEMENTS:
        call(0, length)
    else:
        seconds = elements * _SECONDS_PER_ELEMENT
        threads.shared(lambda piece: call(piece.start, piece.stop), length, seconds)
