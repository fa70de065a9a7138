"""The last steps of decoding a JPEG, with libjpeg's rounding: smoothing and mixing its planes."""

from __future__ import annotations

import numpy as np

from jflow.platform.loops import loop

_LUMA = np.array([19595, 38470, 7471], np.uint32)  # In units of 2 ** -16.


def smooth(samples: np.ndarray, step: tuple[int, int], top: int, plane: np.ndarray) -> None:
    """Fill `plane` with the rows from `top`, of samples that lie `step` pixels across and down."""
    sums = np.empty(samples.shape[1] + 2, np.uint16)
    _smooth(np.array(samples, order="C"), *step, top, sums, plane)


@loop(steps=lambda *arguments: arguments[-1].size, checked=False)
def _smooth(
    samples: np.ndarray, across: int, down: int, top: int, sums: np.ndarray, plane: np.ndarray
) -> None:
    """Weigh the nearest sample 3 to 1 with the next. Neighbouring pixels round differently."""
    height, width = samples.shape
    even, odd = (8, 7) if down == 2 else (4, 8)
    for row in range(len(plane)):
        y, line = top + row, plane[row]
        near = samples[y // down]
        far = samples[min(max(y // down + (down - 1) * (y % 2 * 2 - 1), 0), height - 1)]
        for x in range(width):
            sums[x + 1] = 3 * int(near[x]) + int(far[x])
        sums[0], sums[width + 1] = sums[1], sums[width]
        if across == 1:
            for x in range(width):
                line[x] = int(sums[x + 1]) + 1 + y % 2 >> 2
        else:
            for x in range(width):
                line[2 * x] = 3 * int(sums[x + 1]) + int(sums[x]) + even >> 4
                line[2 * x + 1] = 3 * int(sums[x + 1]) + int(sums[x + 2]) + odd >> 4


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


@loop(steps=lambda luma, *_: 2 * len(luma), checked=False)
def _to_rgb(luma: np.ndarray, blue: np.ndarray, red: np.ndarray, colours: np.ndarray) -> None:
    for at in range(len(luma)):
        y, u, v = (int(luma[at]) << 16) + (1 << 15), int(blue[at]) - 128, int(red[at]) - 128
        colours[3 * at] = min(max(np.int32(y + 91881 * v) >> 16, 0), 255)
        colours[3 * at + 1] = min(max(np.int32(y - 22554 * u - 46802 * v) >> 16, 0), 255)
        colours[3 * at + 2] = min(max(np.int32(y + 116130 * u) >> 16, 0), 255)
