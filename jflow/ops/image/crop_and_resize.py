"""Sampling boxes of a batch of images onto grids of one size."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jflow.graph import errors, raw, shape_rules
from jflow.graph.arguments import renamed
from jflow.graph.context import Array, Context
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.image import crop_loops
from jflow.ops.image.layout import output_size
from jflow.ops.image.pixel_loops import is_hot, operand, spread, sum_in_order, unrolled
from jflow.ops.maths.broadcasting import shape_of
from jflow.platform.loops import Loop

# XLA may round a position differently, which must not push the edge of a box out of the image.
_TRACED_SLACK = 2.0**-22


def crop_and_resize(
    image: TensorLike,
    boxes: TensorLike,
    box_ind: TensorLike = None,
    crop_size: TensorLike = None,
    method: str = "bilinear",
    extrapolation_value: float = 0,
    name: str | None = None,
    box_indices: TensorLike = None,
) -> Tensor:
    """A box is `[y1, x1, y2, x2]`, where 0 and 1 are the centres of the first and last pixels."""
    box_ind = renamed("box_indices", box_indices, "box_ind", box_ind)
    attrs = {"method": method, "extrapolation_value": extrapolation_value}
    return raw.CropAndResize(image, boxes, box_ind, crop_size, name=name, **attrs)


@dataclasses.dataclass(frozen=True)
class _Samples:
    """Where boxes sample one axis. Each array broadcasts with `[boxes, height, width, 1]`."""

    low: Array
    high: Array
    fraction: Array
    inside: Array


def _samples(cx: Context, ends: Array, size: int, count: int, axis: int, method: str) -> _Samples:
    xp, start, stop, last = cx.xp, ends[:, :1], ends[:, 1:], size - 1
    if count > 1:
        step = (stop - start) * last / (count - 1)
        places = start * last + np.arange(count, dtype=np.float32) * step
    else:
        places = 0.5 * (start + stop) * last
    places = places[:, :, None, None] if axis == 1 else places[:, None, :, None]
    slack = _TRACED_SLACK * last * cx.traced
    inside = (places >= -slack) & (places <= last + slack)
    places = xp.where(inside, xp.clip(places, 0, last) if cx.traced else places, 0)
    places = xp.floor(places + 0.5) if method == "nearest" else places
    low, high = xp.floor(places), xp.ceil(places)
    return _Samples(low.astype(np.int32), high.astype(np.int32), places - low, inside)


def _check(cx: Context, shape: Shape, owners: Array, counts: Sequence[int]) -> None:
    if any(size < 1 for size in (*counts, *shape[1:3])):
        raise errors.invalid(f"cannot sample {list(counts)} pixels from {list(shape[1:3])}.")
    cx.require(
        (owners >= 0) & (owners < shape[0]),
        lambda: f"needs each box_ind in [0, {shape[0]}), but got {owners.min()} to {owners.max()}.",
        errors.OutOfRangeError,
    )


def _grid(
    cx: Context, shape: Shape, boxes: Array, owners: Array, counts: Sequence[int], method: str
) -> tuple[_Samples, _Samples]:
    """Give the rows and the columns."""
    boxes = boxes.reshape(owners.shape[0], 4)
    y, x = (_samples(cx, boxes[:, n::2], shape[n + 1], counts[n], n + 1, method) for n in (0, 1))
    return y, x


def _corners(shape: Shape, owners: Array, y: _Samples, x: _Samples) -> list[Array]:
    """Give the numbers of the four pixels around each sample."""
    starts = [(owners[:, None, None, None] * shape[1] + row) * shape[2] for row in (y.low, y.high)]
    return [(start + column)[..., 0] for start in starts for column in (x.low, x.high)]


def _uses_loop(cx: Context, hot: Loop[..., None], shape: Sequence[int]) -> bool:
    return not cx.traced and all(shape) and is_hot(hot, math.prod(shape) // 3)


def _pixels(cx: Context, image: Array, corners: list[Array]) -> list[Array]:
    flat = image.reshape(math.prod(image.shape[:3]), image.shape[3])
    found = (cx.xp.take(flat, corner, 0, mode="clip") for corner in corners)
    return [pixels.astype(np.float32, copy=False) for pixels in found]


def _lerp(a: Array, b: Array, fraction: Array) -> Array:
    return a + (b - a) * fraction


def _crops_shape(image: Operand, boxes: Operand, owners: Operand, size: Operand) -> Shape:
    count, corners = shape_rules.with_rank(boxes, 2)
    shape_rules.merge_sizes(corners, 4, what="numbers of coordinates")
    count = shape_rules.merge_sizes(count, *shape_rules.with_rank(owners, 1), what="box counts")
    return (count, *output_size(size), shape_rules.with_rank(image, 4)[3])


@kernel("CropAndResize", shape=_crops_shape, concrete=["crop_size"])
def _crop_and_resize(
    cx: Context,
    image: Array,
    boxes: Array,
    owners: Array,
    size: Array,
    *,
    method: str,
    extrapolation_value: float,
) -> Array:
    _check(cx, image.shape, owners, size.tolist())
    shape, outside = (
        (boxes.shape[0], *size.tolist(), image.shape[3]),
        np.float32(extrapolation_value),
    )
    if _uses_loop(cx, crop_loops.crop, shape):
        crops = np.empty(shape, np.float32)
        image, boxes, owners = operand(image), operand(boxes), operand(owners, np.int32)
        options = method == "nearest", outside, unrolled(shape[3])

        def call(start: int, stop: int) -> None:
            some, tables = slice(start, stop), crop_loops.tables(shape[1:3])
            crop_loops.crop(crops[some], image, boxes[some], owners[some], *options, *tables)

        spread(call, len(crops), crops.size)
        return crops
    y, x = _grid(cx, image.shape, boxes, owners, size.tolist(), method)
    a, b, c, d = _pixels(cx, image, _corners(image.shape, owners, y, x))
    crops = _lerp(_lerp(a, b, x.fraction), _lerp(c, d, x.fraction), y.fraction)
    return cx.xp.where(y.inside & x.inside, crops, outside)


def _check_grad(grad: Operand, boxes: Operand, owners: Operand, image: Shape) -> None:
    (count,) = shape_rules.with_rank(owners, 1)
    shape_rules.merge(boxes.shape, (count, 4))
    *_, channels = shape_rules.merge(image, (None,) * 4) or [None]
    shape_rules.merge(grad.shape, (count, None, None, channels))


def _image_shape(grad: Operand, boxes: Operand, owners: Operand, size: Operand) -> Shape:
    _check_grad(grad, boxes, owners, shape := shape_rules.shape_from(size))
    return shape


@kernel(
    "CropAndResizeGradImage",
    shape=_image_shape,
    concrete=["image_size"],
)
def _crop_and_resize_grad_image(
    cx: Context, grad: Array, boxes: Array, owners: Array, size: Array, *, method: str, T: DType
) -> Array:
    shape = tuple(size.tolist())
    _check(cx, shape, owners, grad.shape[1:3])
    total = cx.xp.zeros((math.prod(shape[:3]), shape[3]), np.float32)
    if _uses_loop(cx, crop_loops.scatter, grad.shape):
        places = operand(boxes), operand(owners, np.int32), method == "nearest", unrolled(shape[3])
        tables = crop_loops.tables(grad.shape[1:3])
        crop_loops.scatter(operand(grad), total.reshape(shape), *places, *tables)
    else:
        y, x = _grid(cx, shape, boxes, owners, grad.shape[1:3], method)
        shares = [p * q for p in (1 - y.fraction, y.fraction) for q in (1 - x.fraction, x.fraction)]
        parts = cx.xp.where(y.inside & x.inside, grad, 0)[..., None, :] * cx.xp.stack(shares, -2)
        corners = cx.xp.stack(_corners(shape, owners, y, x), -1)
        if cx.traced:
            total = total.at[corners].add(parts)
        else:
            np.add.at(total, corners, parts)
    return total.reshape(shape).astype(T._numpy, copy=False)


def _boxes_shape(grad: Operand, image: Operand, boxes: Operand, owners: Operand) -> Shape:
    _check_grad(grad, boxes, owners, image.shape)
    return boxes.shape


def _pulls(cx: Context, grad: Array, image: Array, boxes: Array, owners: Array) -> list[Array]:
    """Give the gradient for the place of each row of samples, and of each column, by channel."""
    if _uses_loop(cx, crop_loops.pull, grad.shape):
        sums = [np.zeros((len(grad), n, grad.shape[3]), np.float32) for n in grad.shape[1:3]]
        grad, image, boxes, owners = *map(operand, (grad, image, boxes)), operand(owners, np.int32)

        def call(start: int, stop: int) -> None:
            some, tables = slice(start, stop), crop_loops.tables(grad.shape[1:3])
            results = sums[0][some], sums[1][some]
            crop_loops.pull(grad[some], image, boxes[some], owners[some], *results, *tables)

        spread(call, len(grad), grad.size)
        return sums
    y, x = _grid(cx, image.shape, boxes, owners, grad.shape[1:3], "bilinear")
    a, b, c, d = _pixels(cx, image, _corners(image.shape, owners, y, x))
    slopes = _lerp(c - a, d - b, x.fraction), _lerp(b - a, d - c, y.fraction)
    down, across = (cx.xp.where(y.inside & x.inside, grad * slope, 0) for slope in slopes)
    return [sum_in_order(cx, down, 2), sum_in_order(cx, across, 1)]


@kernel("CropAndResizeGradBoxes", shape=_boxes_shape)
def _crop_and_resize_grad_boxes(
    cx: Context, grad: Array, image: Array, boxes: Array, owners: Array
) -> Array:
    _check(cx, image.shape, owners, grad.shape[1:3])
    ends = []
    for axis, by_channel in enumerate(_pulls(cx, grad, image, boxes, owners), 1):
        pulls = by_channel.sum(-1) * (image.shape[axis] - 1)
        count = grad.shape[axis]
        along = np.linspace(0, 1, count, dtype=np.float32) if count > 1 else np.float32(0.5)
        ends.append([(pulls * share).sum(1) for share in (1 - along, along)])
    (top, bottom), (left, right) = ends
    return cx.xp.stack([top, left, bottom, right], 1)


@gradient("CropAndResize")
def _crop_and_resize_gradient(op: Operation, grad: Tensor) -> tuple[Any, ...]:
    image, boxes, owners, _ = op.inputs
    to_image = None
    if image.dtype.is_floating:
        attrs = {"T": image.dtype.base_dtype, "method": op._attrs["method"]}
        to_image = raw.CropAndResizeGradImage(grad, boxes, owners, shape_of(image), **attrs)
    return to_image, raw.CropAndResizeGradBoxes(grad, image, boxes, owners), None, None
