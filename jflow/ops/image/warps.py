"""The projective transforms and dense warps of `tf.contrib.image`.

A transform is `[a0, a1, a2, b0, b1, b2, c0, c1]`: a 3 by 3 matrix without its last element, 1,
which takes a point `(x, y, 1)` of the output to the point of the input that it shows.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from jflow.graph import dtypes, errors, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.image.layout import output_size, sizes_of
from jflow.ops.image.pixel_loops import is_hot, operand, spread, unrolled
from jflow.ops.maths.casts import cast
from jflow.platform.loops import loop

_0, _HALF, _1 = np.array([0, 0.5, 1], np.float32)


def _as_rows(values: TensorLike, rank: int, name: str) -> Tensor:
    """Give one value, or one for each image, a leading axis either way."""
    values = convert(values, dtypes.float32, name)
    if values._shape is None or len(values._shape) not in (rank - 1, rank):
        raise TypeError(f"{name} needs a known rank of {rank - 1} or {rank}, but is {values!r}.")
    return values if len(values._shape) == rank else raw.ExpandDims(values, 0)


def _as_batch(images: TensorLike) -> tuple[Tensor, Any]:
    """Give a batch with channels, and the index that takes a result back to the form given."""
    images = convert(images, name="images")
    if images._shape is None or len(images._shape) not in (2, 3, 4):
        raise TypeError(f"images needs a known rank of 2, 3 or 4, but is {images!r}.")
    if len(images._shape) == 4:
        return images, None
    if len(images._shape) == 3:
        return raw.ExpandDims(images, 0), 0
    return images[None, :, :, None], (0, ..., 0)


def transform(
    images: TensorLike,
    transforms: TensorLike,
    interpolation: str = "NEAREST",
    output_shape: TensorLike = None,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "transform", [images]):
        batch, index = _as_batch(images)
        size = sizes_of(batch, 1, 2) if output_shape is None else output_shape
        rows = _as_rows(transforms, 2, "transforms")
        result = raw.ImageProjectiveTransformV2(
            batch, rows, size, interpolation=interpolation.upper()
        )
        return result if index is None else result[index]


def rotate(
    images: TensorLike, angles: TensorLike, interpolation: str = "NEAREST", name: str | None = None
) -> Tensor:
    """Turn anticlockwise about the centre, by angles in radians."""
    with name_scope(name, "rotate", [images]):
        batch, index = _as_batch(images)
        height, width = (cast(size, dtypes.float32) for size in sizes_of(batch, 1, 2))
        result = transform(
            batch, angles_to_projective_transforms(angles, height, width), interpolation
        )
        return result if index is None else result[index]


def translate(
    images: TensorLike,
    translations: TensorLike,
    interpolation: str = "NEAREST",
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "translate", [images]):
        return transform(images, translations_to_projective_transforms(translations), interpolation)


def angles_to_projective_transforms(
    angles: TensorLike, image_height: Any, image_width: Any, name: str | None = None
) -> Tensor:
    with name_scope(name, "angles_to_projective_transforms"):
        angles = _as_rows(angles, 1, "angles")
        cos, sin, zero = raw.Cos(angles), raw.Sin(angles), raw.ZerosLike(angles)
        right, bottom = image_width - 1, image_height - 1
        dx = (right - (cos * right - sin * bottom)) / 2
        dy = (bottom - (sin * right + cos * bottom)) / 2
        return raw.Pack([cos, -sin, dx, sin, cos, dy, zero, zero], axis=1)


def translations_to_projective_transforms(
    translations: TensorLike, name: str | None = None
) -> Tensor:
    with name_scope(name, "translations_to_projective_transforms"):
        dx, dy = raw.Unpack(_as_rows(translations, 2, "translations"), num=2, axis=1)
        zero, one = raw.ZerosLike(dx), raw.OnesLike(dx)
        return raw.Pack([one, zero, -dx, zero, one, -dy, zero, zero], axis=1)


def flat_transforms_to_matrices(transforms: TensorLike) -> Tensor:
    with name_scope(None, "flat_transforms_to_matrices", [transforms]):
        rows = raw.Reshape(convert(transforms, dtypes.float32), [-1, 8])
        return raw.Reshape(raw.PadV2(rows, [[0, 0], [0, 1]], 1.0), [-1, 3, 3])


def matrices_to_flat_transforms(transform_matrices: TensorLike) -> Tensor:
    with name_scope(None, "matrices_to_flat_transforms", [transform_matrices]):
        rows = raw.Reshape(transform_matrices, [-1, 9])
        return rows[:, :8] / rows[:, 8:]


def compose_transforms(*transforms: TensorLike) -> Tensor:
    """Make the transform that does each of `transforms` in turn."""
    if not transforms:
        raise ValueError("compose_transforms needs at least one transform.")
    with name_scope(None, "compose_transforms", transforms):
        matrices = map(flat_transforms_to_matrices, transforms)
        return matrices_to_flat_transforms(functools.reduce(raw.BatchMatMulV2, matrices))


def _transformed_shape(images: Operand, transforms: Operand, *size: Operand) -> Shape:
    batch, height, width, channels = shape_rules.with_rank(images, 4)
    count, parameters = shape_rules.with_rank(transforms, 2)
    shape_rules.merge_sizes(parameters, 8, what="numbers of parameters")
    if count != 1:
        shape_rules.merge_sizes(count, batch, what="numbers of transforms and images")
    return (batch, *(output_size(size[0]) if size else (height, width)), channels)


def _pixels(cx: Context, images: Array, y: Array, x: Array) -> Array:
    """Read each image at whole-numbered places, giving zero outside it."""
    batch, height, width, channels = images.shape
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    row, column = (cx.xp.where(inside, place, 0).astype(np.int32) for place in (y, x))
    index = (cx.xp.arange(batch)[:, None, None] * height + row) * width + column
    found = cx.xp.take(images.reshape(batch * height * width, channels), index, 0, mode="clip")
    return cx.xp.where(inside[..., None], found, images.dtype.type(0))


@kernel("ImageProjectiveTransform", shape=_transformed_shape)
@kernel("ImageProjectiveTransformV2", shape=_transformed_shape, concrete=["output_shape"])
def _transform(
    cx: Context, images: Array, transforms: Array, *size: Array, interpolation: str
) -> Array:
    xp, extents = cx.xp, size[0].tolist() if size else images.shape[1:3]
    if interpolation not in ("NEAREST", "BILINEAR"):
        raise errors.invalid(f"needs NEAREST or BILINEAR interpolation, not '{interpolation}'.")
    if min(extents) < 1:
        raise errors.invalid(f"cannot make an image of {list(extents)} pixels.")
    if not cx.traced and images.size and images.dtype in (np.uint8, np.float32):
        shape = len(images), *extents, images.shape[3]
        if is_hot(_transform_rows, math.prod(shape[:3])):
            result, blends = np.empty(shape, images.dtype), interpolation == "BILINEAR"
            inputs = operand(images), operand(transforms), unrolled(shape[3]), blends
            call = functools.partial(_transform_rows, result, *inputs)
            spread(call, shape[0] * shape[1], 4 * result.size)
            return result
    rows, columns = np.indices(extents, np.float32, sparse=True)
    a0, a1, a2, b0, b1, b2, c0, c1 = transforms.T[..., None, None]
    depth = c0 * columns + c1 * rows + 1
    x, y = (a0 * columns + a1 * rows + a2) / depth, (b0 * columns + b1 * rows + b2) / depth
    x, y = (xp.where(xp.isfinite(place), place, -2) for place in (x, y))
    if interpolation == "NEAREST":
        return _pixels(cx, images, *(xp.trunc(p + xp.copysign(0.5, p)) for p in (y, x)))
    top, left = xp.floor(y), xp.floor(x)
    down, across = (y - top)[..., None], (x - left)[..., None]

    def line(row: Array) -> Array:
        near, far = (_pixels(cx, images, row, left + n).astype(np.float32) for n in (0, 1))
        return (1 - across) * near + across * far

    return ((1 - down) * line(top) + down * line(top + 1)).astype(images.dtype)


@loop(steps=lambda result, *_: 4 * result.size, checked=False)
def _transform_rows(
    result: np.ndarray,
    images: np.ndarray,
    transforms: np.ndarray,
    lanes: tuple[int, ...],
    blends: bool,
    first: int,
    last: int,
) -> None:
    _, height, width, channels = images.shape
    channels = len(lanes) or channels
    for at in range(first, last):
        index, row = at // result.shape[1], np.float32(at % result.shape[1])
        image, out = images[index], result[index, at % result.shape[1]]
        t = transforms[index % len(transforms)]
        a0, a1, a2, b0, b1, b2, c0, c1 = t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7]
        for place in range(len(out)):
            column = np.float32(place)
            depth = c0 * column + c1 * row + _1
            x, y = (a0 * column + a1 * row + a2) / depth, (b0 * column + b1 * row + b2) / depth
            if not blends:
                x, y = x + np.copysign(_HALF, x), y + np.copysign(_HALF, y)
                is_inside = -1 < x < width and -1 < y < height
                for n in range(channels):
                    out[place, n] = (
                        image[np.uint32(int(y)), np.uint32(int(x)), n] if is_inside else 0
                    )
                continue
            if not (-1 <= x < width and -1 <= y < height):
                for n in range(channels):
                    out[place, n] = 0
                continue
            down, across = y - np.floor(y), x - np.floor(x)
            top, left = int(np.floor(y)), int(np.floor(x))
            has_bottom, has_right = top + 1 < height, left + 1 < width
            for n in range(channels):
                a = np.float32(image[top, left, n]) if top >= 0 and left >= 0 else _0
                b = np.float32(image[top, left + 1, n]) if top >= 0 and has_right else _0
                c = np.float32(image[top + 1, left, n]) if has_bottom and left >= 0 else _0
                d = np.float32(image[top + 1, left + 1, n]) if has_bottom and has_right else _0
                upper, lower = (_1 - across) * a + across * b, (_1 - across) * c + across * d
                out[place, n] = (_1 - down) * upper + down * lower


@gradient("ImageProjectiveTransform", "ImageProjectiveTransformV2")
def _transform_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    """As in TensorFlow this is the inverse warp, which only approximates the transpose."""
    images, transforms = op.inputs[:2]
    inverse = matrices_to_flat_transforms(
        raw.MatrixInverse(flat_transforms_to_matrices(transforms))
    )
    size, interpolation = sizes_of(images, 1, 2), op._attrs["interpolation"]
    back = raw.ImageProjectiveTransformV2(grad, inverse, size, interpolation=interpolation)
    return [back, *(None for _ in op.inputs[1:])]


def dense_image_warp(image: TensorLike, flow: TensorLike, name: str = "dense_image_warp") -> Tensor:
    """Read `image[b, y - flow[b, y, x, 0], x - flow[b, y, x, 1]]`, bilinearly and clamped."""
    with name_scope(name, values=[image, flow]):
        image, flow = convert(image, name="image"), convert(flow, name="flow")
        flow.shape.assert_is_compatible_with([*image.shape.with_rank(4)[:3], 2])
        batch, height, width, channels = sizes_of(image, 0, 1, 2, 3)

        def locate(size: Any, shape: list[int], shift: Tensor) -> tuple[Tensor, Tensor]:
            place = cast(raw.Reshape(raw.Range(0, size, 1), shape), flow.dtype) - shift
            low = raw.Minimum(raw.Maximum(0.0, raw.Floor(place)), cast(size - 2, flow.dtype))
            fraction = raw.Minimum(raw.Maximum(0.0, cast(place - low, image.dtype)), 1.0)
            return cast(low, dtypes.int32), raw.ExpandDims(fraction, -1)

        top, down = locate(height, [-1, 1], flow[..., 0])
        left, across = locate(width, [-1], flow[..., 1])
        corner = (raw.Reshape(raw.Range(0, batch, 1), [-1, 1, 1]) * height + top) * width + left
        pixels = raw.Reshape(image, [-1, channels])
        a, b, c, d = (raw.GatherV2(pixels, corner + step, 0) for step in (0, 1, width, width + 1))
        upper, lower = a + (b - a) * across, c + (d - c) * across
        return upper + (lower - upper) * down
