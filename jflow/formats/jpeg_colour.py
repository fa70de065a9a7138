"""The last steps of decoding a JPEG, with libjpeg's rounding: smoothing and mixing its planes."""

from __future__ import annotations

import numpy as np

from jflow.platform.loops import loop

_LUMA = np.array([19595, 38470, 7471], np.uint32)  # In units of 2 ** -16.


def upsampled(
    samples: np.ndarray, steps: list[tuple[int, int]], rows: range, columns: range
) -> np.ndarray:
    """Give a window's plane of each component, whose samples lie `steps` pixels across and down.

    `samples` has each of them repeated to the full size. A plane may have a spare column.
    """
    planes = np.zeros((len(steps), len(rows), len(columns) + len(columns) % 2), np.uint8)
    lines, lanes = samples.reshape(len(samples), -1), (0,) * samples.shape[2]
    sums = np.empty(len(columns) + 2, np.uint16)
    _smooth(lines, lanes, np.array(steps), rows.start, columns.start, columns.stop, sums, planes)
    return planes


@loop(steps=lambda *arguments: 3 * arguments[-1].size // 2, checked=False)
def _smooth(
    lines: np.ndarray,
    lanes: tuple[int, ...],
    steps: np.ndarray,
    top: int,
    left: int,
    right: int,
    sums: np.ndarray,
    planes: np.ndarray,
) -> None:
    """Weigh the nearest sample 3 to 1 with the next. Neighbouring pixels round differently."""
    count = len(lanes)
    for row in range(planes.shape[1]):
        y = top + row
        for index in range(len(steps)):
            across, down, line = int(steps[index, 0]), int(steps[index, 1]), planes[index, row]
            other = y + (down - 1) * (y % 2 * 2 - 1)
            other = other if 0 <= other < len(lines) else y
            near, far = lines[y, left * count + index :], lines[other, left * count + index :]
            if across == 2:
                width = (right - left + 1) // 2
                for x in range(width):
                    at = np.uint64(2 * count * x)
                    sums[x + 1] = 3 * int(near[at]) + int(far[at])
                sums[0], sums[width + 1] = sums[1], sums[width]
                even, odd = (8, 7) if down == 2 else (4, 8)
                for x in range(width):
                    line[2 * x] = np.uint16(3 * int(sums[x + 1]) + int(sums[x]) + even) >> 4
                    line[2 * x + 1] = np.uint16(3 * int(sums[x + 1]) + int(sums[x + 2]) + odd) >> 4
            elif down == 1:
                for x in range(right - left):
                    line[x] = near[np.uint64(count * x)]
            else:
                for x in range(right - left):
                    at = np.uint64(count * x)
                    line[x] = np.uint16(3 * int(near[at]) + int(far[at]) + 1 + y % 2) >> 2


def mixed(planes: np.ndarray, has_chroma: bool, mode: str) -> np.ndarray:
    """Give pixels of one of Pillow's modes: L, RGB or CMYK."""
    if has_chroma and mode != "L":
        colours = np.empty((*planes.shape[1:], 3), np.uint8)
        luma, blue, red = planes[:3].reshape(3, -1)
        _to_rgb(luma, blue, red, colours.reshape(-1))
        return colours if mode == "RGB" else np.dstack([~colours, planes[3]])
    pixels = np.dstack(tuple(planes))
    if mode == "L" and len(planes) > 1:
        return (pixels @ _LUMA + (1 << 15) >> 16).astype(np.uint8)[..., None]
    return pixels


@loop(steps=lambda luma, *_: 5 * len(luma), checked=False)
def _to_rgb(luma: np.ndarray, blue: np.ndarray, red: np.ndarray, colours: np.ndarray) -> None:
    low, high = np.int32(0), np.int32(255)
    for at in range(len(luma)):
        y, u, v = (int(luma[at]) << 16) + (1 << 15), int(blue[at]) - 128, int(red[at]) - 128
        colours[3 * at] = min(max(np.int32(np.int32(y + 91881 * v) >> 16), low), high)
        colours[3 * at + 1] = min(
            max(np.int32(np.int32(y - 22554 * u - 46802 * v) >> 16), low), high
        )
        colours[3 * at + 2] = min(max(np.int32(np.int32(y + 116130 * u) >> 16), low), high)
