"""Views of many short rows, such as an image's pixels, in NumPy."""

from __future__ import annotations

import numpy as np

from jflow.graph.context import Array
from jflow.platform.loops import loop

_MOST_COPIED = 4
_LEAST_ROWS = 512


def forwards(x: Array) -> Array:
    """Copy a view whose short rows run backwards, as a mirrored image's pixels do.

    NumPy would start a loop for each row in every op that reads it.
    """
    runs_backwards = type(x) is np.ndarray and x.ndim > 1 and x.strides[-2] < 0
    if not runs_backwards or not 2 <= x.shape[-1] <= min(_MOST_COPIED, x.size // _LEAST_ROWS):
        return x
    result = np.empty(x.shape, x.dtype)
    # The loop saves a tenth of a millisecond for an image, and takes 200 to compile.
    if x.dtype.kind in "iuf" and x.itemsize != 2 and _mirror.earns(x.size // 8000):
        shape = -1, x.shape[-2] * x.shape[-1]
        lines = np.ascontiguousarray(x[..., ::-1, :]).reshape(shape)
        _mirror(lines, (0,) * x.shape[-1], result.reshape(shape))
        return result
    for column in range(x.shape[-1]):
        result[..., column] = x[..., column]
    return result


@loop(steps=lambda lines, *_: lines.size, checked=False)
def _mirror(lines: np.ndarray, lanes: tuple[int, ...], result: np.ndarray) -> None:
    """Reverse each line's short rows, which are as long as `lanes`."""
    length = len(lanes)
    count = lines.shape[1] // length
    for y in range(len(lines)):
        line, out = lines[y], result[y]
        for x in range(count):
            for n in range(length):
                out[np.uint64(x * length + n)] = line[np.uint64((count - 1 - x) * length + n)]
