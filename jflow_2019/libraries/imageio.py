"""imageio 2.5, which turned any array into bytes before it gave it to Pillow."""

from __future__ import annotations

import os
from collections.abc import Iterable

import imageio.v2
import numpy as np
from numpy.typing import ArrayLike

_OF_BYTES = "png", "jpg", "jpeg", "gif", "bmp", "ppm", "pgm"


def _format(uri: object, format: str | None) -> str:
    return (format or os.path.splitext(str(uri))[1]).lower().strip(".").removesuffix("-pil")


def _pixels(image: ArrayLike, format: str) -> np.ndarray:
    """Floats within 0 to 1 keep that scale. Other values are stretched over 0 to 255."""
    array = np.asarray(image)
    if format not in _OF_BYTES:
        return array
    if array.shape[2:] == (1,):
        array = array[..., 0]
    if array.dtype == np.uint8 or (
        array.dtype == np.uint16 and array.ndim == 2 and format == "png"
    ):
        return array
    if array.dtype.kind == "u":
        return (array >> 8 * (array.itemsize - 1)).astype(np.uint8)
    least, most = float(np.nanmin(array)), float(np.nanmax(array))
    if array.dtype.kind != "i" and least >= 0 and most <= 1:
        least, most = 0, 1
    elif least == most:
        return array.astype(np.uint8)
    return ((array.astype(float) - least) / (most - least) * 255 + 0.499999999).astype(np.uint8)


def imread(
    uri: object, format: str | None = None, as_gray: bool = False, **options: object
) -> np.ndarray:
    if as_gray:
        options.pop("pilmode", None)
        options["mode"] = "F"
    return imageio.v2.imread(uri, format, **options)


def imwrite(
    uri: object, im: ArrayLike, format: str | None = None, **options: object
) -> bytes | None:
    return imageio.v2.imwrite(uri, _pixels(im, _format(uri, format)), format, **options)


def mimwrite(
    uri: object, ims: Iterable[ArrayLike], format: str | None = None, **options: float
) -> bytes | None:
    """A GIF repeats, and has its `fps`, or its `duration` in seconds."""
    kind = _format(uri, format)
    if kind == "gif":
        seconds = options.pop("duration", None) or 1 / options.pop("fps", 10)
        options.pop("fps", None)
        options = {"loop": 0, **options, "duration": np.multiply(seconds, 1000).tolist()}
    frames = [_pixels(each, kind) for each in ims]
    return imageio.v2.mimwrite(uri, frames, format, **options)


imsave, mimsave = imwrite, mimwrite
