"""Measures of images: PSNR, structural similarity, variation and edges."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw
from jflow.graph.conversion import constant, convert
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import compatible, show
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.image.depths import convert_image_dtype
from jflow.ops.image.layout import as_images, sizes_of
from jflow.ops.maths.casts import cast
from jflow.ops.nn.convolutions import depthwise_conv2d_native
from jflow.ops.nn.pooling import avg_pool

_SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)


def _comparable(a: TensorLike, b: TensorLike, max_val: Any) -> list[Tensor]:
    """Bring two images and their greatest possible value to float32."""
    a, b = as_images(a, None), as_images(b, None)
    if (
        a._shape is not None
        and b._shape is not None
        and not compatible(a._shape[-3:], b._shape[-3:])
    ):
        raise ValueError(f"Images of {show(a._shape)} and {show(b._shape)} cannot be compared.")
    return [convert_image_dtype(x, dtypes.float32) for x in (a, b, cast(max_val, a.dtype))]


def psnr(a: TensorLike, b: TensorLike, max_val: Any, name: str | None = None) -> Tensor:
    """Give `10 * log10(max_val ** 2 / mean squared error)` for each pair of images, in decibels."""
    with name_scope(name, "PSNR", [a, b]):
        a, b, peak = _comparable(a, b, max_val)
        error = raw.Mean(raw.SquaredDifference(a, b), [-3, -2, -1])
        return (2 * raw.Log(peak) - raw.Log(error)) * (10 / math.log(10))


def _filter_channels(images: Tensor, kernels: Any) -> Tensor:
    """Correlate each channel of a batch with each of `[height, width, count]` kernels."""
    kernels = raw.ExpandDims(convert(kernels, images.dtype, "kernels"), 2)
    tiled = raw.Tile(kernels, [1, 1, *sizes_of(images, -1), 1])
    return depthwise_conv2d_native(images, tiled, 1, "VALID")


def _on_flat_batch(images: Tensor, function: Any) -> Tensor:
    """Apply a function of a batch to images with any number of leading axes."""
    if images._shape is not None and len(images._shape) == 4:
        return function(images)
    result = function(raw.Reshape(images, [-1, *sizes_of(images, -3, -2, -1)]))
    return raw.Reshape(result, raw.ConcatV2([raw.Shape(images)[:-3], raw.Shape(result)[1:]], 0))


def _similarities(
    a: Tensor, b: Tensor, peak: Tensor, size: int, sigma: float, k1: float, k2: float
) -> tuple[Tensor, Tensor]:
    """Give each channel's SSIM, and the factor of it that ignores luminance."""
    squares = np.square(np.arange(size, dtype=np.float32) - (size - 1) / 2)
    bell = raw.Softmax(constant(squares[None]) * (-0.5 / cast(sigma, dtypes.float32) ** 2))
    down, across = (raw.Reshape(bell, shape) for shape in ([size, 1, 1], [1, size, 1]))

    def blurred(x: Tensor) -> Tensor:
        return _on_flat_batch(x, lambda x: _filter_channels(_filter_channels(x, down), across))

    mean_a, mean_b, c1, c2 = blurred(a), blurred(b), (k1 * peak) ** 2, (k2 * peak) ** 2
    cross, power = 2 * mean_a * mean_b, raw.Square(mean_a) + raw.Square(mean_b)
    variances = blurred(raw.Square(a) + raw.Square(b)) - power
    structure = (2 * blurred(a * b) - cross + c2) / (variances + c2)
    luminance = (cross + c1) / (power + c1)
    return raw.Mean(luminance * structure, [-3, -2]), raw.Mean(structure, [-3, -2])


def ssim(
    img1: TensorLike,
    img2: TensorLike,
    max_val: Any,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    """Wang et al., "Image quality assessment: from error visibility to structural similarity"."""
    with name_scope(None, "SSIM", [img1, img2]):
        a, b, peak = _comparable(img1, img2, max_val)
        return raw.Mean(_similarities(a, b, peak, filter_size, filter_sigma, k1, k2)[0], -1)


def ssim_multiscale(
    img1: TensorLike,
    img2: TensorLike,
    max_val: Any,
    power_factors: Any = _SCALE_WEIGHTS,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    """Wang et al., "Multiscale structural similarity for image quality assessment" (2003)."""
    with name_scope(None, "MS-SSIM", [img1, img2]):
        a, b, peak = _comparable(img1, img2, max_val)
        factors = []
        for scale in range(len(power_factors)):
            if scale:
                a, b = (_on_flat_batch(x, lambda x: avg_pool(x, 2, 2, "SAME")) for x in (a, b))
            whole, structure = _similarities(a, b, peak, filter_size, filter_sigma, k1, k2)
            factors.append(whole if scale == len(power_factors) - 1 else structure)
        weighted = raw.Relu(raw.Pack(factors, axis=-1)) ** convert(power_factors, dtypes.float32)
        return raw.Mean(raw.Prod(weighted, -1), -1)


def _differences(images: Tensor) -> tuple[Tensor, Tensor]:
    down = images[..., 1:, :, :] - images[..., :-1, :, :]
    return down, images[..., 1:, :] - images[..., :-1, :]


def total_variation(images: TensorLike, name: str | None = None) -> Tensor:
    """Sum the absolute differences of adjacent pixels, down and across, for each image."""
    with name_scope(name, "total_variation", [images]):
        down, across = (raw.Sum(raw.Abs(d), [-3, -2, -1]) for d in _differences(as_images(images)))
        return down + across


def _as_batch(image: TensorLike, function: str) -> Tensor:
    image = convert(image, name="image")
    if image._shape is not None and len(image._shape) != 4:
        raise ValueError(f"{function} needs a batch of images, not {show(image._shape)}.")
    return image


def image_gradients(image: TensorLike) -> tuple[Tensor, Tensor]:
    """Give the forward differences down and across, with zeros in the last row or column."""
    with name_scope(None, "image_gradients", [image]):
        down, across = _differences(_as_batch(image, "image_gradients"))
        none, after = [0, 0], [0, 1]
        return raw.Pad(down, [none, after, none, none]), raw.Pad(across, [none, none, after, none])


def sobel_edges(image: TensorLike) -> Tensor:
    """Add a last axis that holds the responses down and across."""
    with name_scope(None, "sobel_edges", [image]):
        image = _as_batch(image, "sobel_edges")
        down = np.outer([-1, 0, 1], [1, 2, 1])
        padded = raw.MirrorPad(image, [[0, 0], [1, 1], [1, 1], [0, 0]], mode="REFLECT")
        responses = _filter_channels(padded, np.stack([down, down.T], -1).tolist())
        return raw.Reshape(responses, [*sizes_of(image, 0, 1, 2, 3), 2])
