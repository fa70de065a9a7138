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


@kernel("Resampler", shape=_shape)
def _resample(cx: Context, data: Array, warp: Array) -> Array:
    return sum(_pixels(data)[pixel] * weight for pixel, weight, _ in _corners(cx, data, warp))


def _gradient_shapes(data: Operand, warp: Operand, grad: Operand) -> list[Shape]:
    shape_rules.merge(_shape(data, warp), grad.shape)
    return [data.shape, warp.shape]


@kernel("ResamplerGrad", shape=_gradient_shapes)
def _resample_grad(cx: Context, data: Array, warp: Array, grad: Array) -> list[Array]:
    for_pixels, for_warp = cx.xp.zeros_like(_pixels(data)), 0
    for pixel, weight, slope in _corners(cx, data, warp):
        for_pixels = combine_at(cx, for_pixels, pixel, grad * weight, "add")
        for_warp += (_pixels(data)[pixel] * grad).sum(-1, keepdims=True) * slope
    return [for_pixels.reshape(data.shape), for_warp]


@gradient("Resampler")
def _resample_gradient(op: Operation, grad: Tensor) -> list[Tensor]:
    return list(raw.ResamplerGrad(*op.inputs, grad))


gradient_by_vjp("ResamplerGrad")
