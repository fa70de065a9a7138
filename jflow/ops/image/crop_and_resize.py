"""Sampling boxes of a batch of images onto grids of one size."""

from __future__ import annotations

import dataclasses
import math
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
from jflow.ops.image.layout import output_size
from jflow.ops.maths import segments
from jflow.ops.maths.broadcasting import shape_of

_CACHED_ELEMENTS = 1 << 15
"""NumPy blends as many boxes at a time as have this many elements, which stay in the cache."""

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
    places = xp.expand_dims(places, (3 - axis, 3))
    slack = _TRACED_SLACK * last * cx.traced
    inside = (places >= -slack) & (places <= last + slack)
    places = xp.clip(xp.where(inside, places, 0), 0, last)
    places = xp.floor(places + 0.5) if method == "nearest" else places
    low, high = xp.floor(places), xp.ceil(places)
    return _Samples(low.astype(np.int32), high.astype(np.int32), places - low, inside)


def _grid(
    cx: Context, shape: Shape, boxes: Array, owners: Array, counts: Any, method: str
) -> tuple[_Samples, _Samples, list[Array]]:
    """Give the rows, the columns and the numbers of the four pixels around each sample."""
    if any(size < 1 for size in (*counts, *shape[1:3])):
        raise errors.invalid(f"cannot sample {list(counts)} pixels from {list(shape[1:3])}.")
    cx.require(
        (owners >= 0) & (owners < shape[0]),
        lambda: f"needs each box_ind in [0, {shape[0]}), but got {owners.min()} to {owners.max()}.",
        errors.OutOfRangeError,
    )
    boxes = boxes.reshape(owners.shape[0], 4)
    y, x = (_samples(cx, boxes[:, n::2], shape[n + 1], counts[n], n + 1, method) for n in (0, 1))
    starts = [(owners[:, None, None, None] * shape[1] + row) * shape[2] for row in (y.low, y.high)]
    return y, x, [(start + column)[..., 0] for start in starts for column in (x.low, x.high)]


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
    y, x, corners = _grid(cx, image.shape, boxes, owners, size.tolist(), method)
    inside, outside = y.inside & x.inside, np.float32(extrapolation_value)
    if cx.traced:
        a, b, c, d = _pixels(cx, image, corners)
        crops = _lerp(_lerp(a, b, x.fraction), _lerp(c, d, x.fraction), y.fraction)
        return cx.xp.where(inside, crops, outside)
    crops = np.empty((*corners[0].shape, image.shape[3]), np.float32)
    # Otherwise NumPy's inner loop would run over the few channels of one pixel.
    across = x.fraction.repeat(image.shape[3], -1)
    count = max(_CACHED_ELEMENTS // max(math.prod(crops.shape[1:]), 1), 1)
    image = np.ascontiguousarray(image)
    for some in (slice(start, start + count) for start in range(0, len(crops), count)):
        a, b, c, d = _pixels(cx, image, [corner[some] for corner in corners])
        top, bottom = _lerp_into(b, a, b, across[some]), _lerp_into(d, c, d, across[some])
        _lerp_into(crops[some], top, bottom, y.fraction[some])
    crops[~inside[..., 0]] = outside
    return crops


def _lerp_into(out: np.ndarray, a: np.ndarray, b: np.ndarray, fraction: np.ndarray) -> np.ndarray:
    return np.add(a, np.multiply(np.subtract(b, a, b), fraction, b), out)


@kernel(
    "CropAndResizeGradImage",
    shape=lambda grad, boxes, owners, size: shape_rules.shape_from(size),
    concrete=["image_size"],
)
def _crop_and_resize_grad_image(
    cx: Context, grad: Array, boxes: Array, owners: Array, size: Array, *, method: str, T: DType
) -> Array:
    shape = tuple(size.tolist())
    y, x, corners = _grid(cx, shape, boxes, owners, grad.shape[1:3], method)
    shares = [p * q for p in (1 - y.fraction, y.fraction) for q in (1 - x.fraction, x.fraction)]
    total = cx.xp.zeros((math.prod(shape[:3]), shape[3]), np.float32)
    for corner, share in zip(corners, shares):
        part = grad * (share * (y.inside & x.inside))
        if cx.traced:
            total = total.at[corner].add(part)
        else:
            rows = part.reshape(corner.size, shape[3])
            total += segments.reduce_rows(cx, "Sum", rows, corner.ravel(), len(total))
    return total.reshape(shape).astype(T._numpy)


def _boxes_shape(grad: Operand, image: Operand, boxes: Operand, owners: Operand) -> Shape:
    shape_rules.merge(boxes.shape, (*shape_rules.with_rank(owners, 1), 4))
    return boxes.shape


@kernel("CropAndResizeGradBoxes", shape=_boxes_shape)
def _crop_and_resize_grad_boxes(
    cx: Context, grad: Array, image: Array, boxes: Array, owners: Array
) -> Array:
    y, x, corners = _grid(cx, image.shape, boxes, owners, grad.shape[1:3], "bilinear")
    a, b, c, d = _pixels(cx, image, corners)
    grad = grad * (y.inside & x.inside)
    slopes = _lerp(c - a, d - b, x.fraction), _lerp(b - a, d - c, y.fraction)
    ends = []
    for axis, slope in enumerate(slopes, 1):
        pulls = (grad * slope).sum((3 - axis, 3)) * (image.shape[axis] - 1)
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
