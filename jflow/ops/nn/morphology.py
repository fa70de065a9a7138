"""Grayscale dilation and erosion: convolution with maximum and sum in place of sum and product."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import raw, shape_rules
from jflow.graph.arguments import renamed
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths.extremes import larger
from jflow.ops.maths.precision import lowest_finite
from jflow.ops.nn.pooling_ops import first_maximum
from jflow.ops.nn.windows import Window, check_steps


def dilation2d(
    input: TensorLike,
    filter: TensorLike = None,
    strides: Any = None,
    rates: Any = None,
    padding: str | None = None,
    name: str | None = None,
    filters: TensorLike = None,
    dilations: Any = None,
) -> Tensor:
    """Give the maximum of `input + filter` over each window, for each channel alone."""
    filter = renamed("filters", filters, "filter", filter)
    rates = renamed("dilations", dilations, "rates", rates)
    return raw.Dilation2D(input, filter, strides=strides, rates=rates, padding=padding, name=name)


def erosion2d(
    value: TensorLike,
    kernel: TensorLike,
    strides: Any,
    rates: Any,
    padding: str,
    name: str | None = None,
) -> Tensor:
    """Give the minimum of `value` less the mirrored `kernel` over each window, by channel."""
    with name_scope(name, "erosion2d", [value, kernel]) as scope:
        negated, mirrored = raw.Neg(value), raw.ReverseV2(kernel, [0, 1])
        return raw.Neg(dilation2d(negated, mirrored, strides, rates, padding, scope))


def _window(op: Operation, image_shape: Shape, filter_shape: Shape) -> Window:
    strides, rates, padding = (op._attrs[name] for name in ("strides", "rates", "padding"))
    check_steps(4, strides=strides, rates=rates)
    if strides[::3] + rates[::3] != (1, 1, 1, 1):
        raise ValueError("needs strides and rates of 1 for the batch and the channels.")
    return Window(image_shape[1:3], filter_shape[:2], strides[1:3], rates[1:3], padding)


def _dilated_shape(x: Operand, w: Operand, *, op: Operation) -> Shape:
    image, filter = shape_rules.with_rank(x, 4), shape_rules.with_rank(w, 3)
    channels = shape_rules.merge_sizes(image[3], filter[2], what="numbers of channels")
    return (image[0], *_window(op, image, filter).counts, channels)


def _candidates(cx: Context, window: Window, x: Array, w: Array) -> list[Array]:
    inside = window.slices(Context(), np.ones((1, *window.extents, 1), bool), False)
    taps = zip(window.slices(cx, x), w.reshape(window.volume, -1), inside)
    # TensorFlow starts from the lowest finite number, which NaN does not beat.
    floor = lowest_finite(x.dtype)
    sums = (cx.xp.where(real, part + weights, floor) for part, weights, real in taps)
    return [larger(cx, floor, total) for total in sums]


@kernel("Dilation2D", shape=_dilated_shape)
def _dilation(cx: Context, x: Array, w: Array, *, op: Operation) -> Array:
    return functools.reduce(cx.xp.maximum, _candidates(cx, _window(op, x.shape, w.shape), x, w))


def _shares(cx: Context, window: Window, x: Array, w: Array, grad: Array) -> Callable[[int], Array]:
    winners = first_maximum(cx, _candidates(cx, window, x, w))
    return lambda tap: cx.xp.where(winners == tap, grad, grad.dtype.type(0))


def _backward_shape(x: Operand, w: Operand, grad: Operand, *, op: Operation) -> Shape:
    shape_rules.merge(_dilated_shape(x, w, op=op), grad.shape)
    return (x if op.type == "Dilation2DBackpropInput" else w).shape


@kernel("Dilation2DBackpropInput", shape=_backward_shape)
def _dilation_to_input(cx: Context, x: Array, w: Array, grad: Array, *, op: Operation) -> Array:
    window = _window(op, x.shape, w.shape)
    return window.overlap_add(cx, _shares(cx, window, x, w, grad))


@kernel("Dilation2DBackpropFilter", shape=_backward_shape)
def _dilation_to_filter(cx: Context, x: Array, w: Array, grad: Array, *, op: Operation) -> Array:
    window = _window(op, x.shape, w.shape)
    share = _shares(cx, window, x, w, grad)
    sums = [share(tap).sum((0, 1, 2), w.dtype) for tap in range(window.volume)]
    return cx.xp.stack(sums).reshape(w.shape)


@gradient("Dilation2D")
def _dilation_gradient(op: Operation, grad: Tensor) -> list[Tensor]:
    attrs = {name: op._attrs[name] for name in ("strides", "rates", "padding")}
    backward = raw.Dilation2DBackpropInput, raw.Dilation2DBackpropFilter
    return [build(*op.inputs, grad, **attrs) for build in backward]
