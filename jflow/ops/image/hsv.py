"""The ops on hue, saturation and value. Hues lie on a hexagon, and are counted in its sides."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from jflow.graph import shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.ops.gradients.vjp import gradient_by_vjp
from jflow.ops.image.pixel_loops import is_hot, operand, spread
from jflow.ops.maths.precision import widened
from jflow.platform.loops import Loop, loop, subroutine

gradient_by_vjp("RGBToHSV")
no_gradient("HSVToRGB")

Float = np.float32
_0, _1, _2, _3, _4, _6, _INFINITY = np.array([0, 1, 2, 3, 4, 6, np.inf], Float)

_pixel_loop = loop(steps=lambda pixels, *_: 5 * len(pixels), checked=False)


def _coloured_shape(images: Operand, *amounts: Operand) -> Shape:
    for amount in amounts:
        shape_rules.with_rank(amount, 0)
    shape = shape_rules.with_rank_at_least(images, 3 if amounts else 1)
    if shape is not None and shape[-1] not in (3, None):
        raise ValueError(f"needs three channels, but '{images.name}' is {show(shape)}.")
    return shape if amounts or shape is None else (*shape[:-1], 3)


def _colour_kernel(op_type: str, hot: Loop[..., None]) -> Callable[[Callable[..., Array]], object]:
    """Define an op by a body that gives three planes from three, and by its loop."""

    def define(body: Callable[..., Array]) -> object:
        def compute(cx: Context, images: Array, *amounts: Array) -> Array:
            if cx.traced or images.dtype != Float or not is_hot(hot, images.size // 3):
                planes = [images[..., n] for n in range(3)]
                return cx.xp.stack(body(cx, planes, *amounts), -1)
            result = np.empty(images.shape, Float)
            pixels, out = operand(images).reshape(-1), result.reshape(-1)
            numbers = [Float(amount) for amount in amounts]
            spread(
                lambda start, stop: hot(pixels[3 * start : 3 * stop], out[3 * start :], *numbers),
                images.size // 3,
                images.size,
            )
            return result

        return kernel(op_type, shape=_coloured_shape, loops_pixels=True)(widened(compute))

    return define


def _ratio(cx: Context, numerator: Array, denominator: Array) -> Array:
    """Divide, giving zero wherever the denominator is not positive."""
    return numerator / cx.xp.where(denominator > 0, denominator, np.inf)


@subroutine
def _pixel_ratio(numerator: Float, denominator: Float) -> Float:
    return numerator / (denominator if denominator > _0 else _INFINITY)


def _extremes(cx: Context, planes: list[Array]) -> tuple[Array, Array]:
    """Give the chroma and the value. XLA would not fuse a reduction."""
    value = functools.reduce(cx.xp.maximum, planes)
    return value - functools.reduce(cx.xp.minimum, planes), value


def _hexagon(cx: Context, planes: list[Array]) -> tuple[Array, Array, Array]:
    """Give the hue, from -1 to 5, the chroma and the value."""
    red, green, blue = planes
    chroma, value = _extremes(cx, planes)
    others = cx.xp.where(green == value, blue - red + 2 * chroma, red - green + 4 * chroma)
    return _ratio(cx, cx.xp.where(red == value, green - blue, others), chroma), chroma, value


@subroutine
def _pixel_hexagon(red: Float, green: Float, blue: Float) -> tuple[Float, Float, Float]:
    value = np.maximum(np.maximum(red, green), blue)
    chroma = value - min(red, green, blue)
    others = blue - red + _2 * chroma if green == value else red - green + _4 * chroma
    return _pixel_ratio(green - blue if red == value else others, chroma), chroma, value


def _from_hexagon(cx: Context, hue: Array, chroma: Array, value: Array) -> list[Array]:
    shortfalls = 2 - abs(hue - 3), abs(hue - 2) - 1, abs(hue - 4) - 1
    return [value - chroma * cx.xp.clip(part, 0, 1) for part in shortfalls]


@subroutine
def _clipped(x: Float) -> Float:
    return _0 if x < _0 else _1 if x > _1 else x


@subroutine
def _pixel_from_hexagon(hue: Float, chroma: Float, value: Float) -> tuple[Float, Float, Float]:
    return (
        value - chroma * _clipped(_2 - abs(hue - _3)),
        value - chroma * _clipped(abs(hue - _2) - _1),
        value - chroma * _clipped(abs(hue - _4) - _1),
    )


@_pixel_loop
def _pixels_to_hsv(x: np.ndarray, out: np.ndarray) -> None:
    for n in range(len(x) // 3):
        hue, chroma, value = _pixel_hexagon(x[3 * n], x[3 * n + 1], x[3 * n + 2])
        out[3 * n] = hue / _6 + (_1 if hue < _0 else _0)
        out[3 * n + 1], out[3 * n + 2] = _pixel_ratio(chroma, value), value


@_colour_kernel("RGBToHSV", _pixels_to_hsv)
def _rgb_to_hsv(cx: Context, planes: list[Array]) -> list[Array]:
    hue, chroma, value = _hexagon(cx, planes)
    return [hue / 6 + (hue < 0), _ratio(cx, chroma, value), value]


@_pixel_loop
def _pixels_to_rgb(x: np.ndarray, out: np.ndarray) -> None:
    for n in range(len(x) // 3):
        hue, chroma, value = x[3 * n] * _6, x[3 * n + 1] * x[3 * n + 2], x[3 * n + 2]
        out[3 * n], out[3 * n + 1], out[3 * n + 2] = _pixel_from_hexagon(hue, chroma, value)


@_colour_kernel("HSVToRGB", _pixels_to_rgb)
def _hsv_to_rgb(cx: Context, planes: list[Array]) -> list[Array]:
    hue, saturation, value = planes
    return _from_hexagon(cx, hue * 6, saturation * value, value)


@_pixel_loop
def _turn_pixels(x: np.ndarray, out: np.ndarray, delta: Float) -> None:
    for n in range(len(x) // 3):
        hue, chroma, value = _pixel_hexagon(x[3 * n], x[3 * n + 1], x[3 * n + 2])
        turns = hue / _6 + delta
        hue = (turns - np.floor(turns)) * _6
        out[3 * n], out[3 * n + 1], out[3 * n + 2] = _pixel_from_hexagon(hue, chroma, value)


@_colour_kernel("AdjustHue", _turn_pixels)
def _adjust_hue(cx: Context, planes: list[Array], delta: Array) -> list[Array]:
    hue, chroma, value = _hexagon(cx, planes)
    turns = hue / 6 + delta
    return _from_hexagon(cx, (turns - cx.xp.floor(turns)) * 6, chroma, value)


@_pixel_loop
def _saturate_pixels(x: np.ndarray, out: np.ndarray, scale: Float) -> None:
    for n in range(len(x) // 3):
        red, green, blue = x[3 * n], x[3 * n + 1], x[3 * n + 2]
        _, chroma, value = _pixel_hexagon(red, green, blue)
        gain = _pixel_ratio(np.maximum(np.minimum(chroma * scale, value), _0), chroma)
        out[3 * n] = value - (value - red) * gain
        out[3 * n + 1] = value - (value - green) * gain
        out[3 * n + 2] = value - (value - blue) * gain


@_colour_kernel("AdjustSaturation", _saturate_pixels)
def _adjust_saturation(cx: Context, planes: list[Array], scale: Array) -> list[Array]:
    # With hue and value fixed, each channel's distance from the value scales with the chroma.
    chroma, value = _extremes(cx, planes)
    gain = _ratio(cx, cx.xp.maximum(cx.xp.minimum(chroma * scale, value), 0), chroma)
    return [value - (value - plane) * gain for plane in planes]
