"""The resize ops. Each resamples one axis and then the other, by a table of taps.

TensorFlow 1 puts output pixel `i` at `i * scale` in the input, with no half-pixel offset unless
asked, and never smooths when it shrinks. So its results differ from those of other libraries.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import dtypes, errors, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, xla_lowering
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.tensor import Tensor
from jflow.ops.image.layout import output_size, sizes_of
from jflow.ops.image.taps import Taps, resample, take
from jflow.ops.maths.casts import cast
from jflow.ops.maths.precision import widen

_HALF = np.float32(0.5)
_CUBIC_STEPS = 1024


def _positions(count: int, scale: Any, half_pixel: bool) -> np.ndarray:
    steps = np.arange(count, dtype=np.float32)
    return (steps + _HALF) * scale - _HALF if half_pixel else steps * scale


def _nearest(size: int, count: int, scale: Any, corners: bool, half_pixel: bool) -> tuple[Any, Any]:
    positions = (np.arange(count, dtype=np.float32) + _HALF * half_pixel) * scale
    return np.floor(positions.astype(float) + 0.5 * corners)[None], np.ones((1, count))


def _linear(size: int, count: int, scale: Any, corners: bool, half_pixel: bool) -> tuple[Any, Any]:
    positions = _positions(count, scale, half_pixel)
    fraction = positions - np.floor(positions)
    return np.stack([np.floor(positions), np.ceil(positions)]), np.stack([1 - fraction, fraction])


def _cubic(size: int, count: int, scale: Any, corners: bool, half_pixel: bool) -> tuple[Any, Any]:
    """Keys's kernel, at positions rounded as in TensorFlow's table of it."""
    positions, offsets = _positions(count, scale, half_pixel), np.arange(-1, 3)[:, None]
    fraction = np.rint((positions - np.floor(positions)) * _CUBIC_STEPS) / _CUBIC_STEPS
    sources, d, a = (
        np.floor(positions) + offsets,
        abs(offsets - fraction),
        -0.5 if half_pixel else -0.75,
    )
    weights = np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    if half_pixel:
        weights *= (sources >= 0) & (sources < size)
        weights /= weights.sum(0)
    return sources, weights


def _area(size: int, count: int, scale: Any, corners: bool, half_pixel: bool) -> tuple[Any, Any]:
    edges = _positions(count + 1, scale, False)
    sources = np.floor(edges[:-1]) + np.arange(int(np.ceil(scale)) + 1)[:, None]
    overlaps = np.minimum(sources + 1, edges[1:]) - np.maximum(sources, edges[:-1])
    return sources, np.maximum(overlaps, 0) / scale


_METHODS: dict[str, Callable[..., tuple[Any, Any]]] = {
    "ResizeNearestNeighbor": _nearest,
    "ResizeBilinear": _linear,
    "ResizeBicubic": _cubic,
    "ResizeArea": _area,
}


@functools.lru_cache(maxsize=512)
def _taps(op_type: str, size: int, count: int, corners: bool, half_pixel: bool) -> Taps:
    ends = int(corners and count > 1)
    scale = np.float32(size - ends) / np.float32(count - ends)
    sources, weights = _METHODS[op_type](size, count, scale, corners, half_pixel)
    return Taps(np.clip(sources, 0, size - 1).astype(np.intp), weights.astype(np.float32), size)


def plan(op: Operation, sizes: Any, counts: Any) -> list[Taps]:
    corners, half_pixel = op._attrs["align_corners"], op._attrs.get("half_pixel_centers", False)
    if corners and half_pixel:
        raise errors.invalid("cannot take both align_corners and half_pixel_centers.")
    if min(*sizes, *counts) < 1:
        raise errors.invalid(
            f"cannot resize {show(sizes)} to {list(counts)}: an image needs pixels."
        )
    op_type = op.type.removesuffix("Grad")
    return [_taps(op_type, size, count, corners, half_pixel) for size, count in zip(sizes, counts)]


def resized_shape(images: Operand, size: Operand) -> Shape:
    batch, _, _, channels = shape_rules.with_rank(images, 4)
    return (batch, *output_size(size), channels)


@kernel(
    "ResizeBilinear", "ResizeBicubic", shape=resized_shape, concrete=["size"], loops_pixels=True
)
def _resize(cx: Context, x: Array, size: Array, *, op: Operation) -> Array:
    return resample(cx, x, plan(op, x.shape[1:3], size.tolist()), lerp=op.type == "ResizeBilinear")


@kernel("ResizeArea", shape=resized_shape, concrete=["size"], loops_pixels=True)
def _resize_area(cx: Context, x: Array, size: Array, *, op: Operation) -> Array:
    if x.dtype.kind == "f" and not np.isfinite(x).all():
        return _resize_area_masked(cx, x, size, op=op)
    return resample(cx, x, plan(op, x.shape[1:3], size.tolist()))


@xla_lowering("ResizeArea")
def _resize_area_masked(cx: Context, x: Array, size: Array, *, op: Operation) -> Array:
    """Leave out the taps of weight zero, which would carry a NaN into the cells around it."""
    for axis, taps in enumerate(plan(op, x.shape[1:3], size.tolist()), 1):
        weights = taps.weights.reshape(*taps.weights.shape, *[1] * (3 - axis))
        parts = take(cx, x, taps.sources, axis).astype(np.float32) * weights
        x = cx.xp.where(weights > 0, parts, np.float32(0)).sum(axis)
    return x


@kernel("ResizeNearestNeighbor", shape=resized_shape, concrete=["size"])
def _resize_nearest(cx: Context, x: Array, size: Array, *, op: Operation) -> Array:
    rows, columns = plan(op, x.shape[1:3], size.tolist())
    if rows.sources.size > rows.size:  # Whole rows are the cheaper to repeat.
        return take(cx, take(cx, x, columns.sources[0], 2), rows.sources[0], 1)
    return take(cx, take(cx, x, rows.sources[0], 1), columns.sources[0], 2)


def _resize_back(cx: Context, op: Operation, grad: Array, sizes: Any, dtype: Any) -> Array:
    grad = widen(grad)
    working = grad.dtype if grad.dtype.kind == "f" else np.float64
    back = [taps.transposed for taps in plan(op, sizes, grad.shape[1:3])]
    return resample(cx, grad, back, working).astype(dtype, copy=False)


def _original_shape(grad: Operand, original: Operand) -> Shape:
    batch, _, _, channels = shape = shape_rules.with_rank(original, 4)
    shape_rules.merge(grad.shape, (batch, None, None, channels))
    return shape


@kernel("ResizeBilinearGrad", "ResizeBicubicGrad", shape=_original_shape, loops_pixels=True)
def _resize_grad(cx: Context, grad: Array, original: Array, *, op: Operation) -> Array:
    return _resize_back(cx, op, grad, original.shape[1:3], original.dtype)


@kernel("ResizeNearestNeighborGrad", shape=resized_shape, concrete=["size"])
def _resize_nearest_grad(cx: Context, grad: Array, size: Array, *, op: Operation) -> Array:
    return _resize_back(cx, op, grad, size.tolist(), grad.dtype)


def _sampling(op: Operation) -> dict[str, Any]:
    return {name: op._attrs[name] for name in ("align_corners", "half_pixel_centers")}


@gradient("ResizeBilinear", "ResizeBicubic", "ResizeNearestNeighbor")
def _resize_gradient(op: Operation, grad: Tensor) -> tuple[Tensor | None, None]:
    images = op.inputs[0]
    if not images.dtype.is_floating:
        return None, None
    if op.type == "ResizeBicubic" and images.dtype.base_dtype is dtypes.float16:
        return None, None
    original = sizes_of(images, 1, 2) if op.type == "ResizeNearestNeighbor" else images
    return raw.build(f"{op.type}Grad", grad, original, **_sampling(op)), None


@gradient("ResizeBilinearGrad", "ResizeBicubicGrad", "ResizeNearestNeighborGrad")
def _resize_grad_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, None]:
    size = sizes_of(op.inputs[0], 1, 2)
    resized = raw.build(op.type.removesuffix("Grad"), grad, size, **_sampling(op))
    return cast(resized, op.inputs[0].dtype), None
