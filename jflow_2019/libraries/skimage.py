"""scikit-image 0.14 and 0.15."""

from __future__ import annotations

import os

import numpy as np
import skimage
from numpy.typing import ArrayLike

from jflow_2019.signatures import old_form


def _channels(is_multichannel: bool | None, guess: bool = False) -> dict[str, int | None]:
    return {"channel_axis": -1 if (guess if is_multichannel is None else is_multichannel) else None}


def compare_ssim(
    X: np.ndarray,
    Y: np.ndarray,
    win_size: int | None = None,
    gradient: bool = False,
    data_range: float | None = None,
    multichannel: bool = False,
    **options: object,
) -> float:
    if data_range is None and X.dtype.kind == "f":
        data_range = 2  # From -1 to 1.
    return skimage.metrics.structural_similarity(
        X,
        Y,
        win_size=win_size,
        gradient=gradient,
        data_range=data_range,
        **_channels(multichannel) | options,
    )


def rescale(
    image: np.ndarray, *arguments: object, multichannel: bool | None = None, **options: object
) -> np.ndarray:
    options = _channels(multichannel, np.ndim(image) == 3) | options
    return skimage.transform.rescale(image, *arguments, **options)


def resize(image: np.ndarray, *arguments: object, **options: object) -> np.ndarray:
    """Interpolate a mask as any other image."""
    is_mask = np.asarray(image).dtype == bool
    return skimage.transform.resize(
        np.asarray(image, float) if is_mask else image, *arguments, **options
    )


def gaussian(
    image: np.ndarray, sigma: object = 1, *, multichannel: bool | None = None, **options: object
) -> np.ndarray:
    options = _channels(multichannel, np.shape(image)[2:] == (3,)) | options
    return old_form(skimage.filters.gaussian, {"output": "out"})(image, sigma, **options)


def rgb2gray(rgb: np.ndarray, **options: int) -> np.ndarray:
    """Leave a grey image as it is, and ignore alpha."""
    if options:
        return skimage.color.rgb2gray(rgb, **options)
    return (
        np.ascontiguousarray(rgb)
        if np.ndim(rgb) == 2
        else skimage.color.rgb2gray(np.asarray(rgb)[..., :3])
    )


rgb2grey = rgb2gray


def circle(
    r: float, c: float, radius: float, shape: tuple[int, ...] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    return skimage.draw.disk((r, c), radius, shape=shape)


def imsave(fname: str | os.PathLike[str], arr: ArrayLike, **options: object) -> None:
    image = np.asarray(arr)
    if not str(fname).lower().endswith((".tif", ".tiff")):
        image = image[..., 0] if image.shape[2:] == (1,) else image
        image = skimage.util.img_as_ubyte(image) if image.dtype.kind in "fib" else image
    skimage.io.imsave(fname, image, **options)
