"""Colour spaces, and adjustments of brightness, contrast, hue and saturation."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import constant, convert
from jflow.graph.registry import kernel
from jflow.graph.scopes import control_dependencies, name_scope
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.image import layout
from jflow.ops.image.depths import convert_image_dtype, in_floats
from jflow.ops.image.pixel_loops import is_hot, operand, spread, sum_in_order
from jflow.ops.linalg.products import tensordot
from jflow.ops.maths.casts import cast
from jflow.ops.maths.precision import widened
from jflow.platform.loops import loop

# A row for each output channel.
_GRAY = [[0.2989, 0.587, 0.114]]
_YIQ = [
    [0.299, 0.587, 0.114],
    [0.59590059, -0.27455667, -0.32134392],
    [0.2115, -0.52273617, 0.31119955],
]
# TensorFlow's is not quite the inverse.
_FROM_YIQ = [
    [1, 0.95598634, 0.6208248],
    [1, -0.27201283, -0.64720424],
    [1, -1.10674021, 1.70423049],
]
_YUV = [
    [0.299, 0.587, 0.114],
    [-0.14714119, -0.28886916, 0.43601035],
    [0.61497538, -0.51496512, -0.10001026],
]


def _mixed(images: TensorLike, rows: Any) -> Tensor:
    images = convert(images, name="images")
    return tensordot(images, constant(np.transpose(rows), images.dtype, name="kernel"), [-1, 0])


def rgb_to_yiq(images: TensorLike) -> Tensor:
    """Map RGB floats on the last axis linearly to NTSC's luma and its chromas I and Q."""
    return _mixed(images, _YIQ)


def yiq_to_rgb(images: TensorLike) -> Tensor:
    """Map YIQ floats on the last axis linearly back to RGB, without clipping."""
    return _mixed(images, _FROM_YIQ)


def rgb_to_yuv(images: TensorLike) -> Tensor:
    """Map RGB floats on the last axis linearly to luma and the signed chromas U and V."""
    return _mixed(images, _YUV)


def yuv_to_rgb(images: TensorLike) -> Tensor:
    """Map YUV floats on the last axis linearly back to RGB, without clipping."""
    return _mixed(images, np.linalg.inv(_YUV))


def rgb_to_grayscale(images: TensorLike, name: str | None = None) -> Tensor:
    """Mix red, green and blue by their luminance into a last axis of size 1, in the same dtype."""
    with name_scope(name, "rgb_to_grayscale", [images]) as scope:
        images = convert(images, name="images")
        gray = _mixed(convert_image_dtype(images, dtypes.float32), _GRAY)
        return convert_image_dtype(gray, images.dtype, name=scope)


def grayscale_to_rgb(images: TensorLike, name: str | None = None) -> Tensor:
    """Copy a last axis of size 1 into three equal channels."""
    with name_scope(name, "grayscale_to_rgb", [images]) as scope:
        images = convert(images, name="images")
        if images._shape is not None and (
            len(images._shape) < 2 or images._shape[-1] not in (1, None)
        ):
            raise ValueError(f"A gray image has one channel, but this is {show(images._shape)}.")
        result = raw.ConcatV2([images] * 3, -1, name=scope)
        result.set_shape(images._shape and (*images._shape[:-1], 3))
        return result


def rgb_to_hsv(images: TensorLike, name: str | None = None) -> Tensor:
    """Turn RGB floats on the last axis into hue, saturation and value, with hue from 0 to 1."""
    return raw.RGBToHSV(images, name=name)


def hsv_to_rgb(images: TensorLike, name: str | None = None) -> Tensor:
    """Turn hue, saturation and value on the last axis, each from 0 to 1, into RGB."""
    return raw.HSVToRGB(images, name=name)


def _contrast_shape(images: Operand, *scalars: Operand) -> Shape:
    for scalar in scalars:
        shape_rules.with_rank(scalar, 0)
    return shape_rules.with_rank_at_least(images, 3)


@kernel("AdjustContrastv2", shape=_contrast_shape)
@widened
def _adjust_contrast(cx: Context, images: Array, factor: Array) -> Array:
    height, width, channels = images.shape[-3:]
    is_plain = not cx.traced and images.dtype == np.float32 and images.size
    if is_plain and is_hot(_stretch, images.size // 3):
        rows = operand(images).reshape(-1, height, width * channels)
        result = np.empty(rows.shape, np.float32)

        def call(start: int, stop: int) -> None:
            line = np.empty(width * channels, np.float32)
            _stretch(rows[start:stop], channels, np.float32(factor), line, result[start:stop])

        spread(call, len(rows), rows.size)
        return result.reshape(images.shape)
    # Reducing and broadcasting whole rows keeps NumPy's inner loop longer than one pixel.
    mean = sum_in_order(cx, sum_in_order(cx, images, -3) / height, -2) / width
    row = cx.xp.repeat(mean[..., None, None, :], width, -2)
    return (images - row) * factor + row


@loop(steps=lambda images, *_: images.size, checked=False)
def _stretch(
    images: np.ndarray, channels: int, factor: np.float32, line: np.ndarray, result: np.ndarray
) -> None:
    """`line` holds the sums of the columns, and then a row of the mean colour."""
    count, height, length = images.shape
    for image in range(count):
        line[:] = 0
        for y in range(height):
            for at in range(length):
                line[at] += images[image, y, at]
        for channel in range(channels):
            total = np.float32(0)
            for at in range(channel, length, channels):
                total += line[at] / np.float32(height)
            line[channel::channels] = total / np.float32(length // channels)
        for y in range(height):
            for at in range(length):
                result[image, y, at] = (images[image, y, at] - line[at]) * factor + line[at]


@kernel("AdjustContrast", shape=_contrast_shape)
def _adjust_contrast_v1(
    cx: Context, images: Array, factor: Array, low: Array, high: Array
) -> Array:
    return cx.xp.clip(_adjust_contrast(cx, images.astype(np.float32), factor), low, high)


def _adjusted(name: str, image: TensorLike, function: Callable[[Tensor], Tensor]) -> Tensor:
    with name_scope(name, values=[image]):
        return in_floats(image, function)


def adjust_brightness(image: TensorLike, delta: TensorLike) -> Tensor:
    """Add `delta` to every pixel, on a scale where integer images run from 0 to 1."""
    return _adjusted("adjust_brightness", image, lambda x: raw.Add(x, cast(delta, x.dtype)))


def adjust_contrast(images: TensorLike, contrast_factor: TensorLike) -> Tensor:
    """Give `(x - mean) * contrast_factor + mean`, with a mean for each channel of each image."""
    return _adjusted("adjust_contrast", images, lambda x: raw.AdjustContrastv2(x, contrast_factor))


def adjust_hue(image: TensorLike, delta: TensorLike, name: str | None = None) -> Tensor:
    """Rotate the hue of RGB pixels by `delta`, where 1 is a whole turn."""
    return _adjusted(name or "adjust_hue", image, lambda x: raw.AdjustHue(x, delta))


def adjust_saturation(image: TensorLike, saturation_factor: Any, name: str | None = None) -> Tensor:
    """Multiply the HSV saturation of RGB pixels by a factor, keeping it between 0 and 1."""
    name = name or "adjust_saturation"
    return _adjusted(name, image, lambda x: raw.AdjustSaturation(x, saturation_factor))


def adjust_gamma(image: TensorLike, gamma: Any = 1, gain: Any = 1) -> Tensor:
    """Give `gain * x ** gamma`, on a scale where integer images run from 0 to 1."""

    def curved(x: Tensor) -> Tensor:
        with control_dependencies(layout.checks(gamma >= 0, "gamma cannot be negative.")):
            return gain * x**gamma

    return _adjusted("adjust_gamma", image, curved)


def per_image_standardization(image: TensorLike) -> Tensor:
    """Give each image zero mean and unit variance. As in TensorFlow 1.15, the dtype is kept."""

    def standardised(x: Tensor) -> Tensor:
        axes = [-3, -2, -1]
        height, width, channels = layout.sizes_of(x, *axes)
        # A floor under the deviation keeps a flat image finite.
        least = raw.Rsqrt(cast(height * width * channels, x.dtype))
        centred = x - raw.Mean(x, axes, keep_dims=True)
        deviation = raw.Sqrt(raw.Mean(raw.Square(centred), axes, keep_dims=True))
        return centred / raw.Maximum(deviation, least)

    return _adjusted("per_image_standardization", layout.as_images(image, None), standardised)
