"""The loops of `crop_and_resize.py`. Each fills a table for a box's rows, and one for columns."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jflow.platform.loops import loop, subroutine

Table = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The pixel before each sample, or -1 outside the image, the one after, and the way between."""

Float = np.float32
_HALF, _1 = Float(0.5), Float(1)

_box_loop = loop(steps=lambda crops, *_: 2 * crops.size, checked=False)


def tables(counts: Sequence[int]) -> list[Table]:
    return [(np.empty(n, np.int32), np.empty(n, np.int32), np.empty(n, Float)) for n in counts]


@subroutine
def _locate(start: Float, stop: Float, size: int, nearest: bool, table: Table) -> None:
    lows, highs, ways = table
    last = Float(size - 1)
    step = (stop - start) * last / Float(len(lows) - 1)
    for at in range(len(lows)):
        place = start * last + Float(at) * step if len(lows) > 1 else _HALF * (start + stop) * last
        lows[at], highs[at] = -1, 0
        if 0 <= place <= last:
            place = np.floor(place + _HALF) if nearest else place
            lows[at], highs[at] = min(int(place), size - 1), min(int(np.ceil(place)), size - 1)
            ways[at] = place - np.floor(place)


@_box_loop
def crop(
    crops: np.ndarray,
    images: np.ndarray,
    boxes: np.ndarray,
    owners: np.ndarray,
    nearest: bool,
    outside: Float,
    lanes: tuple[int, ...],
    rows: Table,
    columns: Table,
) -> None:
    channels = len(lanes) or crops.shape[3]
    (tops, bottoms, downs), (lefts, rights, ways) = rows, columns
    for box in range(len(crops)):
        _locate(boxes[box, 0], boxes[box, 2], images.shape[1], nearest, rows)
        _locate(boxes[box, 1], boxes[box, 3], images.shape[2], nearest, columns)
        for y in range(len(tops)):
            top, out, down = tops[y], crops[box, y], downs[y]
            upper, lower = images[owners[box], top], images[owners[box], bottoms[y]]
            for x in range(len(lefts)):
                if top < 0 or lefts[x] < 0:
                    for n in range(channels):
                        out[x, n] = outside
                    continue
                left, right, way = np.uint32(lefts[x]), np.uint32(rights[x]), ways[x]
                for n in range(channels):
                    a, b = Float(upper[left, n]), Float(upper[right, n])
                    c, d = Float(lower[left, n]), Float(lower[right, n])
                    above, below = a + (b - a) * way, c + (d - c) * way
                    out[x, n] = above + (below - above) * down


@_box_loop
def scatter(
    grad: np.ndarray,
    total: np.ndarray,
    boxes: np.ndarray,
    owners: np.ndarray,
    nearest: bool,
    lanes: tuple[int, ...],
    rows: Table,
    columns: Table,
) -> None:
    channels = len(lanes) or grad.shape[3]
    (tops, bottoms, downs), (lefts, rights, ways) = rows, columns
    for box in range(len(grad)):
        _locate(boxes[box, 0], boxes[box, 2], total.shape[1], nearest, rows)
        _locate(boxes[box, 1], boxes[box, 3], total.shape[2], nearest, columns)
        image = total[owners[box]]
        for y in range(len(tops)):
            for x in range(len(lefts)):
                if tops[y] < 0 or lefts[x] < 0:
                    continue
                down, way = downs[y], ways[x]
                for corner in range(4):
                    row = np.uint32(bottoms[y] if corner > 1 else tops[y])
                    column = np.uint32(rights[x] if corner % 2 else lefts[x])
                    share = (down if corner > 1 else _1 - down) * (way if corner % 2 else _1 - way)
                    for n in range(channels):
                        image[row, column, n] += grad[box, y, x, n] * share


@_box_loop
def pull(
    grad: np.ndarray,
    images: np.ndarray,
    boxes: np.ndarray,
    owners: np.ndarray,
    on_rows: np.ndarray,
    on_columns: np.ndarray,
    rows: Table,
    columns: Table,
) -> None:
    """Add up the gradient for the place of each row and column of samples, channel by channel."""
    (tops, bottoms, downs), (lefts, rights, ways) = rows, columns
    for box in range(len(grad)):
        _locate(boxes[box, 0], boxes[box, 2], images.shape[1], False, rows)
        _locate(boxes[box, 1], boxes[box, 3], images.shape[2], False, columns)
        for y in range(len(tops)):
            upper, lower = images[owners[box], tops[y]], images[owners[box], bottoms[y]]
            for x in range(len(lefts)):
                left, right, way, down = lefts[x], rights[x], ways[x], downs[y]
                if tops[y] < 0 or left < 0:
                    continue
                for n in range(grad.shape[3]):
                    a, b = Float(upper[left, n]), Float(upper[right, n])
                    c, d = Float(lower[left, n]), Float(lower[right, n])
                    weight = grad[box, y, x, n]
                    on_rows[box, y, n] += weight * (c - a + (d - b - (c - a)) * way)
                    on_columns[box, x, n] += weight * (b - a + (d - c - (b - a)) * down)
