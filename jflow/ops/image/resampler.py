"""`contrib.resampler`: reading images at points of one's choice."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from jflow.graph import raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays.combining import combine_at
from jflow.ops.gradients.vjp import gradient_by_vjp
from jflow.ops.image.pixel_loops import is_hot, operand, sum_in_order, unrolled
from jflow.platform.loops import loop

_1 = np.float32(1)


def resampler(data: TensorLike, warp: TensorLike, name: str = "resampler") -> Tensor:
    """Read each image at points `(x, y)` of `warp`, bilinearly, with zeros all around it."""
    return raw.Resampler(data, warp, name=f"{name}/Resampler" if name else None)


def _shape(data: Operand, warp: Operand) -> Shape:
    batch, _, _, channels = shape_rules.with_rank(data, 4)
    if (points := shape_rules.with_rank_at_least(warp, 2)) is None:
        return None
    shape_rules.merge_sizes(points[-1], 2, what="numbers of coordinates")
    return (shape_rules.merge_sizes(batch, points[0], what="batch sizes"), *points[1:-1], channels)


def _corners(cx: Context, data: Array, warp: Array) -> Iterator[tuple[Array, Array, Array]]:
    """For each corner of the points, give its pixel, its weight, and that weight's gradient."""
    xp, sizes = cx.xp, np.array(data.shape[2:0:-1], warp.dtype)
    is_near = ((warp > -1) & (warp < sizes)).all(-1, keepdims=True)
    warp = xp.where(is_near, warp, 0)
    image = xp.arange(data.shape[0]).reshape(-1, *[1] * (warp.ndim - 2))
    for corner in np.array([[0, 0], [0, 1], [1, 0], [1, 1]], warp.dtype):
        place = xp.floor(warp) + corner
        is_inside = is_near & ((place >= 0) & (place < sizes)).all(-1, keepdims=True)
        x, y = xp.moveaxis(xp.where(is_inside, place, 0).astype(np.int32), -1, 0)
        shares = xp.where(is_inside, 1 + (warp - place) * (2 * corner - 1), 0)
        pixel = (image * data.shape[1] + y) * data.shape[2] + x
        yield pixel, shares.prod(-1, keepdims=True), shares[..., ::-1] * (2 * corner - 1)


def _pixels(data: Array) -> Array:
    return data.reshape(math.prod(data.shape[:3]), data.shape[3])


@loop(steps=lambda _, warp, *__: 10 * warp.size, checked=False)
def _visit_corners(
    data: np.ndarray,
    warp: np.ndarray,
    lanes: tuple[int, ...],
    grad: np.ndarray | None,
    results: tuple[np.ndarray, ...],
) -> None:
    """Add up the samples or, given their gradient, those of `data` and `warp`."""
    batch, height, width, channels = data.shape
    channels = len(lanes) or channels
    for image in range(batch):
        for point in range(warp.shape[1]):
            x, y = warp[image, point, 0], warp[image, point, 1]
            if not (-1 < x < width and -1 < y < height):
                continue
            for corner in range(4):
                across, down = np.float32(corner // 2), np.float32(corner % 2)
                column, row = np.floor(x) + across, np.floor(y) + down
                if not (0 <= column < width and 0 <= row < height):
                    continue
                sign_x, sign_y = across + across - _1, down + down - _1
                share_x, share_y = _1 + (x - column) * sign_x, _1 + (y - row) * sign_y
                i, j, weight = np.uint32(row), np.uint32(column), share_x * share_y
                if grad is None:
                    for n in range(channels):
                        results[0][image, point, n] += data[image, i, j, n] * weight
                else:
                    product, pixel = np.float32(0), int(i) * width + int(j)
                    for n in range(channels):
                        results[0][image, pixel, n] += grad[image, point, n] * weight
                        product += data[image, i, j, n] * grad[image, point, n]
                    results[-1][image, point, 0] += product * (share_y * sign_x)
                    results[-1][image, point, 1] += product * (share_x * sign_y)


def _as_loop_inputs(cx: Context, data: Array, warp: Array) -> tuple[Array, Array] | None:
    if cx.traced or data.dtype != np.float32 or not (data.size and warp.size):
        return None
    if not is_hot(_visit_corners, warp.size):
        return None
    return operand(data), operand(warp).reshape(len(data), -1, 2)


@kernel("Resampler", shape=_shape)
def _resample(cx: Context, data: Array, warp: Array) -> Array:
    if inputs := _as_loop_inputs(cx, data, warp):
        result = np.zeros((*inputs[1].shape[:2], data.shape[3]), np.float32)
        _visit_corners(*inputs, unrolled(data.shape[3]), None, (result,))
        return result.reshape(*warp.shape[:-1], -1)
    return sum(_pixels(data)[pixel] * weight for pixel, weight, _ in _corners(cx, data, warp))


def _gradient_shapes(data: Operand, warp: Operand, grad: Operand) -> list[Shape]:
    shape_rules.merge(_shape(data, warp), grad.shape)
    return [data.shape, warp.shape]


@kernel("ResamplerGrad", shape=_gradient_shapes)
def _resample_grad(cx: Context, data: Array, warp: Array, grad: Array) -> list[Array]:
    if inputs := _as_loop_inputs(cx, data, warp):
        shape = len(data), -1, data.shape[3]
        for_data, for_points = (np.zeros(x.shape, np.float32) for x in inputs)
        results = for_data.reshape(shape), for_points
        _visit_corners(*inputs, unrolled(shape[2]), operand(grad).reshape(shape), results)
        return [for_data, for_points.reshape(warp.shape)]
    pixels, weights, slopes = zip(*_corners(cx, data, warp))
    parts = grad[..., None, :] * cx.xp.stack(weights, -2)
    for_pixels = combine_at(
        cx, cx.xp.zeros_like(_pixels(data)), cx.xp.stack(pixels, -1), parts, "add"
    )
    for_warp = sum(
        sum_in_order(cx, _pixels(data)[pixel] * grad, -1)[..., None] * slope
        for pixel, slope in zip(pixels, slopes)
    )
    return [for_pixels.reshape(data.shape), for_warp]


@gradient("Resampler")
def _resample_gradient(op: Operation, grad: Tensor) -> list[Tensor]:
    return list(raw.ResamplerGrad(*op.inputs, grad))


gradient_by_vjp("ResamplerGrad")
