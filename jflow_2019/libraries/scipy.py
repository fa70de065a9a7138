"""SciPy 1.2, whose image functions stretch any array that is not uint8 over 0 to 255."""

from __future__ import annotations

import collections
import numbers
from collections.abc import Mapping, MutableMapping, Sequence
from typing import IO

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

File = str | IO[bytes]
_FILTERS = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3, "cubic": 3}


def bytescale(
    data: np.ndarray,
    cmin: float | None = None,
    cmax: float | None = None,
    high: float = 255,
    low: float = 0,
) -> np.ndarray:
    if data.dtype == np.uint8:
        return data
    if not 0 <= low <= high <= 255:
        raise ValueError(f"low and high must be in order within 0 to 255, not {low} and {high}.")
    least = data.min().item() if cmin is None else cmin
    span = (data.max().item() if cmax is None else cmax) - least
    if span < 0:
        raise ValueError("cmax must not be less than cmin.")
    shifted = (data if data.dtype.kind == "f" else data.astype(float)) - least
    scaled = shifted * float((high - low) / (span or 1)) + low
    return (scaled.clip(low, high) + 0.5).astype(np.uint8)


def toimage(
    arr: ArrayLike,
    high: float = 255,
    low: float = 0,
    cmin: float | None = None,
    cmax: float | None = None,
    pal: ArrayLike | None = None,
    mode: str | None = None,
    channel_axis: int | None = None,
) -> Image.Image:
    data = np.asarray(arr)
    if data.ndim == 3 and channel_axis is None:
        channel_axis = next((data.shape.index(n) for n in (3, 4) if n in data.shape), 2)
    is_colour = data.ndim == 3 and data.shape[channel_axis or 0] in (3, 4)
    if np.iscomplexobj(data) or not (data.ndim == 2 or is_colour):
        raise ValueError(f"An array of {data.dtype} with the shape {data.shape} is not an image.")
    if is_colour:
        pixels = np.moveaxis(bytescale(data, cmin, cmax, high, low), channel_axis or 0, 2)
        mode = mode or "RGBA"[: pixels.shape[2]]
        if Image.getmodebands(mode) != pixels.shape[2]:
            raise ValueError(f"The mode {mode} does not have {pixels.shape[2]} channels.")
        return Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes())
    if mode == "F":
        return Image.fromarray(data.astype(np.float32))
    if mode == "1":
        return Image.fromarray(data > high)
    if mode == "I":
        least, most = data.min() if cmin is None else cmin, data.max() if cmax is None else cmax
        return Image.fromarray(
            ((data - 1.0 * least) * (high - low) / (most - least) + low).astype("i4")
        )
    if mode not in (None, "L", "P"):
        raise ValueError(f"The mode {mode} does not suit an array with one channel.")
    image = Image.fromarray(bytescale(data, cmin, cmax, high, low))
    if pal is not None or mode == "P":
        palette = np.arange(256).repeat(3) if pal is None else pal
        image.putpalette(np.asarray(palette, np.uint8).tobytes())
    return image


def fromimage(im: Image.Image, flatten: bool = False, mode: str | None = None) -> np.ndarray:
    if mode is None and im.mode == "P":
        mode = "RGBA" if "transparency" in im.info else "RGB"
    if mode not in (None, im.mode):
        im = im.convert(mode)
    if flatten or im.mode == "1":
        im = im.convert("F" if flatten else "L")
    return np.array(im)


def imread(name: File, flatten: bool = False, mode: str | None = None) -> np.ndarray:
    with Image.open(name) as image:
        return fromimage(image, flatten, mode)


def imsave(name: File, arr: ArrayLike, format: str | None = None) -> None:
    toimage(arr, channel_axis=2).save(name, format)


def imresize(
    arr: ArrayLike, size: float | Sequence[int], interp: str = "bilinear", mode: str | None = None
) -> np.ndarray:
    """The size is a percentage, a fraction, or the height and width."""
    image = toimage(arr, mode=mode)
    if isinstance(size, numbers.Real):
        scale = float(size) / (100 if isinstance(size, numbers.Integral) else 1)
        size = int(image.height * scale), int(image.width * scale)
    return fromimage(image.resize((size[1], size[0]), _FILTERS[interp]))  # type: ignore[index]


def imrotate(arr: ArrayLike, angle: float, interp: str = "bilinear") -> np.ndarray:
    return fromimage(toimage(arr).rotate(angle, Image.Resampling(_FILTERS[interp])))


A = property(lambda self: self.toarray())


def _update(self: MutableMapping[object, float], data: Mapping[object, float]) -> None:
    for key, value in data.items():
        self[key] = value


def itemfreq(a: ArrayLike) -> np.ndarray:
    return np.transpose(np.unique(a, return_counts=True))


ModeResult = collections.namedtuple("ModeResult", "mode count")


def mode(a: ArrayLike, axis: int | None = 0, **options: object) -> tuple[np.ndarray, np.ndarray]:
    """Keep the axis, and take text too."""
    from scipy import stats

    values, options = np.asarray(a), {"keepdims": True, **options}
    if axis is None:
        values, axis = values.ravel(), 0
    if values.dtype.kind not in "OSUb":
        return stats.mode(values, axis, **options)
    kinds, codes = np.unique(values, return_inverse=True)
    found = stats.mode(codes.reshape(values.shape), axis, **options)
    return ModeResult(kinds[found.mode], found.count)
