"""`ScaleAndTranslate`: resampling by a filter, which widens as an image shrinks."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from jflow.graph import errors, raw
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor
from jflow.ops.image.resampling import resized_shape
from jflow.ops.image.taps import Taps, resample

_Filter = Callable[[np.ndarray], np.ndarray]


def _lanczos(radius: int) -> tuple[float, _Filter]:
    return radius, lambda d: np.sinc(d) * np.sinc(d / radius)


def _cubic(b: float, c: float) -> tuple[float, _Filter]:
    """The family of Mitchell and Netravali (1988)."""
    near = [12 - 9 * b - 6 * c, 12 * b + 6 * c - 18, 0, 6 - 2 * b]
    far = [-b - 6 * c, 6 * b + 30 * c, -12 * b - 48 * c, 8 * b + 24 * c]
    return 2, lambda d: np.where(d < 1, np.polyval(near, d), np.polyval(far, d)) / 6


# The radius of each filter, and its weight at a distance within that.
_FILTERS: dict[str, tuple[float, _Filter]] = {
    **{f"lanczos{radius}": _lanczos(radius) for radius in (1, 3, 5)},
    "box": (1, lambda d: np.heaviside(0.5 - d, 0.5)),
    "gaussian": (1.5, lambda d: np.exp(-2 * d * d)),
    "keyscubic": _cubic(0, 1 / 2),
    "mitchellcubic": _cubic(1 / 3, 1 / 3),
    "triangle": (1, lambda d: 1 - d),
}


@functools.lru_cache(maxsize=128)
def _taps(kind: str, antialias: bool, size: int, count: int, scale: float, shift: float) -> Taps:
    radius, weigh = _FILTERS[kind]
    step = np.float32(1 / scale)
    width = max(step, np.float32(1)) if antialias else np.float32(1)
    centres = (np.arange(count, dtype=np.float32) + np.float32(0.5)) * step - step * shift
    first = np.ceil(centres - radius * width - 0.5).clip(0, size - 1)
    sources = first + np.arange(min(2 * int(np.ceil(radius * width)) + 1, size))[:, None]
    distances = abs((sources + 0.5).astype(np.float32) - centres) * (1 / width)
    is_used = (distances < radius) & (sources < size) & (centres >= 0) & (centres <= size)
    weights = np.where(is_used, weigh(distances), 0)
    weights /= np.where(weights.sum(0), weights.sum(0), 1)
    return Taps(sources.clip(0, size - 1).astype(np.intp), weights.astype(np.float32), size)


def _plan(op: Operation, sizes: Shape, counts: Shape, scale: Array, shift: Array) -> list[Taps]:
    kind = op._attrs["kernel_type"].lower()
    if kind not in _FILTERS:
        raise errors.invalid(f"has no kernel_type '{kind}'. Use one of {', '.join(_FILTERS)}.")
    if scale.shape != (2,) or shift.shape != (2,) or not (scale > 0).all():
        raise errors.invalid("needs two positive numbers as its scale, and two as its translation.")
    if min(*sizes, *counts) < 1:
        raise errors.invalid(f"cannot resize {sizes} to {counts}: an image needs pixels.")
    axes = zip(sizes, counts, scale.tolist(), shift.tolist())
    return [_taps(kind, op._attrs["antialias"], *axis) for axis in axes]


def _scaled_shape(images: Operand, size: Operand, scale: Operand, shift: Operand) -> Shape:
    return resized_shape(images, size)


@kernel(
    "ScaleAndTranslate",
    shape=_scaled_shape,
    concrete=["size", "scale", "translation"],
    loops_pixels=True,
)
def _scale(
    cx: Context, x: Array, size: Array, scale: Array, shift: Array, *, op: Operation
) -> Array:
    return resample(cx, x, _plan(op, x.shape[1:3], tuple(size.tolist()), scale, shift))


def _original_shape(grad: Operand, original: Operand, scale: Operand, shift: Operand) -> Shape:
    return original.shape


@kernel(
    "ScaleAndTranslateGrad",
    shape=_original_shape,
    concrete=["scale", "translation"],
    loops_pixels=True,
)
def _scale_back(
    cx: Context, grad: Array, original: Array, scale: Array, shift: Array, *, op: Operation
) -> Array:
    plan = _plan(op, original.shape[1:3], grad.shape[1:3], scale, shift)
    return resample(cx, grad, [taps.transposed for taps in plan])


@gradient("ScaleAndTranslate")
def _scale_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, None, None, None]:
    images, _, scale, shift = op.inputs
    attrs = {name: op._attrs[name] for name in ("kernel_type", "antialias")}
    return raw.ScaleAndTranslateGrad(grad, images, scale, shift, **attrs), None, None, None
