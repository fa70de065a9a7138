"""Inflating and unfiltering the rows of a PNG in half of Pillow's time, once that is of use."""

from __future__ import annotations

import numpy as np

from jflow.platform.loops import loop

_UP, _AVERAGE, _PAETH = 2, 3, 4  # Filter 0 adds nothing to a byte, and 1 the pixel to its left.
_BYTES_TO_SAVE_A_MICROSECOND = 400
_MOST_STEPS = 5000  # No one image repays starting Numba.


def unfiltered(stream: bytes, height: int, width: int, pixel_bytes: int) -> np.ndarray | None:
    """Give the bytes of each pixel. None leaves the stream, which may be damaged, to Pillow."""
    length = width * pixel_bytes
    if not _unfilter.earns(min(height * length // _BYTES_TO_SAVE_A_MICROSECOND + 20, _MOST_STEPS)):
        return None
    import deflate

    try:
        inflated = deflate.zlib_decompress(stream, height * (length + 1))
    except deflate.DeflateError:
        return None
    if len(inflated) != height * (length + 1):
        return None
    rows = np.frombuffer(inflated, np.uint8).reshape(height, -1)
    result = np.empty((height + 1, length), np.uint8)
    result[0] = 0
    return result[1:].reshape(height, width, -1) if _unfilter(rows, pixel_bytes, result) else None


@loop(steps=lambda rows, *_: rows.size, checked=False)
def _unfilter(rows: np.ndarray, step: int, result: np.ndarray) -> bool:
    """Write after the first row of `result`, which is zeros. Say whether each filter is known."""
    for y in range(len(rows)):
        kind, given, above, out = rows[y, 0], rows[y, 1:], result[y], result[y + 1]
        if kind > _PAETH:
            return False
        if kind in (0, _UP):
            mask = 255 if kind else 0
            for at in range(len(out)):
                out[at] = int(given[at]) + (int(above[at]) & mask) & 255
            continue
        for at in range(step):
            share = 2 if kind == _PAETH else 1 if kind == _AVERAGE else 0
            out[at] = int(given[at]) + (int(above[at]) * share >> 1) & 255
        rest, ups, lefts, corners = given[step:], above[step:], out, above
        out = out[step:]
        if kind == _PAETH:  # Of the three, take the nearest to left + up - corner.
            for at in range(len(out)):
                left, up, corner = int(lefts[at]), int(ups[at]), int(corners[at])
                low, high, bound = min(left, up), max(left, up), 3 * corner - left - up
                guess = low if high <= bound else corner
                out[at] = int(rest[at]) + (high if bound <= low else guess) & 255
        elif kind == _AVERAGE:
            for at in range(len(out)):
                out[at] = int(rest[at]) + (int(lefts[at]) + int(ups[at]) >> 1) & 255
        else:
            for at in range(len(out)):
                out[at] = int(rest[at]) + int(lefts[at]) & 255
    return True
