"""The loops of `crop_and_resize.py`. Each takes a table of rows and one of columns."""

from __future__ import annotations

import numpy as np

from jflow.platform.loops import loop

Table = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The pixel before each sample, or -1 outside the image, the one after, and the way between."""

_1 = np.float32(1)

_box_loop = loop(steps=lambda crops, *_: 2 * crops.size, checked=False)


@_box_loop
def crop(
    crops: np.ndarray,
    images: np.ndarray,
    owners: np.ndarray,
    rows: Table,
    columns: Table,
    lanes: tuple[int, ...],
    outside: np.float32,
    first: int,
    last: int,
) -> None:
    channels = len(lanes) or crops.shape[3]
    for box in range(first, last):
        image, lefts, rights, across = (
            images[owners[box]],
            columns[0][box],
            columns[1][box],
            columns[2][box],
        )
        for y in range(crops.shape[1]):
            top, out, down = rows[0][box, y], crops[box, y], rows[2][box, y]
            upper, lower = image[top], image[rows[1][box, y]]
            for x in range(crops.shape[2]):
                if top < 0 or lefts[x] < 0:
                    for n in range(channels):
                        out[x, n] = outside
                    continue
                left, right, way = np.uint32(lefts[x]), np.uint32(rights[x]), across[x]
                for n in range(channels):
                    a, b = np.float32(upper[left, n]), np.float32(upper[right, n])
                    c, d = np.float32(lower[left, n]), np.float32(lower[right, n])
                    above, below = a + (b - a) * way, c + (d - c) * way
                    out[x, n] = above + (below - above) * down


@_box_loop
def scatter(
    grad: np.ndarray,
    total: np.ndarray,
    owners: np.ndarray,
    rows: Table,
    columns: Table,
    lanes: tuple[int, ...],
) -> None:
    channels = len(lanes) or grad.shape[3]
    for box in range(len(grad)):
        image = total[owners[box]]
        for y in range(grad.shape[1]):
            for x in range(grad.shape[2]):
                if rows[0][box, y] < 0 or columns[0][box, x] < 0:
                    continue
                down, way = rows[2][box, y], columns[2][box, x]
                for corner in range(4):
                    row = np.uint32(rows[1][box, y] if corner > 1 else rows[0][box, y])
                    column = np.uint32(columns[1][box, x] if corner % 2 else columns[0][box, x])
                    share = (down if corner > 1 else _1 - down) * (way if corner % 2 else _1 - way)
                    for n in range(channels):
                        image[row, column, n] += grad[box, y, x, n] * share


@_box_loop
def pull(
    grad: np.ndarray,
    images: np.ndarray,
    owners: np.ndarray,
    rows: Table,
    columns: Table,
    on_rows: np.ndarray,
    on_columns: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Add up the gradient for the place of each row and column of samples, channel by channel."""
    for box in range(first, last):
        image = images[owners[box]]
        for y in range(grad.shape[1]):
            top, bottom, down = rows[0][box, y], rows[1][box, y], rows[2][box, y]
            for x in range(grad.shape[2]):
                left, right, way = columns[0][box, x], columns[1][box, x], columns[2][box, x]
                if top < 0 or left < 0:
                    continue
                for n in range(grad.shape[3]):
                    a, b = np.float32(image[top, left, n]), np.float32(image[top, right, n])
                    c, d = np.float32(image[bottom, left, n]), np.float32(image[bottom, right, n])
                    weight = grad[box, y, x, n]
                    on_rows[box, y, n] += weight * (c - a + (d - b - (c - a)) * way)
                    on_columns[box, x, n] += weight * (b - a + (d - c - (b - a)) * down)
