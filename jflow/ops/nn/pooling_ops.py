"""Kernels, shape rules and gradients of the pooling ops; `pooling.py` builds them.

On the CPU a small window is a few strided slices, which XLA fuses with their neighbours. Its own
`reduce_window`, and above all `select_and_scatter`, cost more there than the convolutions do.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any

import numpy as np

from jflow.graph import errors, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, xla_lowering
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.symbolic import larger as larger_size
from jflow.graph.tensor import Tensor
from jflow.ops.arrays.combining import combine_at
from jflow.ops.maths.blending import blend
from jflow.ops.maths.broadcasting import shape_of
from jflow.ops.maths.extremes import larger, without_nan
from jflow.ops.maths.precision import lowest, lowest_finite, widen
from jflow.ops.nn import windows
from jflow.ops.nn.correlation_xla import transposed
from jflow.ops.nn.windows import Window, join_axes, split_axes

_MOST_SLICES = 27
_STEPS = ["ksize", "strides"]
_VOLUMETRIC = {"MaxPool3D", "MaxPool3DGrad", "MaxPool3DGradGrad", "AvgPool3D", "AvgPool3DGrad"}


@dataclasses.dataclass(frozen=True)
class _Pool:
    """A pool of one input. One across channels treats them as a last spatial axis."""

    window: Window
    data_format: str | None
    across_channels: bool
    output_shape: Shape

    def enter(self, cx: Context, x: Array) -> Array:
        x = windows.to_channels_last(cx, x, self.data_format)
        return x[..., None] if self.across_channels else x

    def leave(self, cx: Context, x: Array) -> Array:
        x = x[..., 0] if self.across_channels else x
        return windows.from_channels_last(cx, x, self.data_format)


def _describe(op: Operation, shape: Shape, steps: Any = ()) -> _Pool:
    """Read the pool from the attributes of `op`, or from `steps` if those are inputs."""
    ksize, strides = [step.tolist() for step in steps] or [op._attrs[name] for name in _STEPS]
    data_format = op._attrs.get("data_format")
    if data_format == "NCHW_VECT_C":
        raise ValueError("does not support data_format='NCHW_VECT_C'. Use NHWC or NCHW.")
    windows.check_steps(len(shape), ksize=ksize, strides=strides)
    batch, extents, channels = split_axes(shape, data_format)
    _, sizes, depth = split_axes(ksize, data_format)
    _, hops, depth_hop = split_axes(strides, data_format)
    across = (depth, depth_hop) != (1, 1)
    if across:
        extents, sizes, hops = (*extents, channels), (*sizes, depth), (*hops, depth_hop)
    window = Window(extents, sizes, hops, (1,) * len(sizes), op._attrs["padding"])
    *counts, channels = window.counts if across else (*window.counts, channels)
    return _Pool(window, data_format, across, join_axes(batch, counts, channels, data_format))


def _pool(op: Operation, shape: Shape, steps: Any = (), grad: Array = None) -> _Pool:
    """Describe a pool that is about to run, and check the gradient of its output."""
    if any(step[0] != 1 for step in steps or [op._attrs[name] for name in _STEPS]):
        message = "cannot pool across the batch.\nStart ksize and strides with 1."
        raise errors.UnimplementedError(None, None, message)
    pool = _describe(op, shape, steps)
    if grad is not None and grad.shape != pool.output_shape:
        expected = show(pool.output_shape)
        raise errors.invalid(f"needs a gradient of shape {expected}, not {show(grad.shape)}.")
    return pool


def _rank(op: Operation) -> int:
    return 5 if op.type in _VOLUMETRIC else 4


def _pooled_shape(x: Operand, *steps: Operand, op: Operation) -> Shape:
    shape, values = shape_rules.with_rank(x, _rank(op)), [step.value for step in steps]
    if any(value is None for value in values):
        return (None,) * len(shape)
    return _describe(op, shape, values).output_shape


def _unpooled_shape(x: Operand, *_: Operand, op: Operation) -> Shape:
    return shape_rules.with_rank(x, _rank(op))


def _uses_slices(cx: Context, window: Window) -> bool:
    return window.volume <= _MOST_SLICES and (cx.platform == "cpu" or not cx.traced)


def _is_separated(cx: Context, window: Window) -> bool:
    """Say whether to pool one axis at a time, so that 13 by 13 takes 26 slices and not 169."""
    is_wide = window.volume > max(_MOST_SLICES, *window.sizes) and not window.is_tiling
    return is_wide and (cx.platform == "cpu" or not cx.traced)


def _reduce(cx: Context, window: Window, x: Array, maximum: bool) -> Array:
    """Take the maximum or the sum under the window."""
    fill = lowest(x.dtype) if maximum else x.dtype.type(0)
    if 0 in x.shape:
        return cx.xp.zeros((x.shape[0], *window.counts, x.shape[-1]), x.dtype)
    if _is_separated(cx, window):
        return functools.reduce(lambda x, w: _reduce(cx, w, x, maximum), window.by_axis(), x)
    x = without_nan(cx, x, fill) if maximum else x
    if _uses_slices(cx, window):
        return functools.reduce(cx.xp.maximum if maximum else cx.xp.add, window.slices(cx, x, fill))
    if not cx.traced:
        view = window.view(windows.pad_spatial(cx, x, window.margins, fill))
        return (np.max if maximum else np.sum)(view, tuple(range(x.ndim - 1, view.ndim - 1)))
    if window.is_tiling and cx.platform == "cpu":
        return (cx.xp.max if maximum else cx.xp.sum)(window.patches(cx, x, fill), -2)
    from jax import lax

    margins = [
        (0, 0),
        *((before, larger_size(after, 0)) for before, after in window.margins),
        (0, 0),
    ]
    sizes, strides = (1, *window.sizes, 1), (1, *window.strides, 1)
    return lax.reduce_window(x, fill, lax.max if maximum else lax.add, sizes, strides, margins)


def first_maximum(cx: Context, slices: list[Array]) -> Array:
    """Find, for each element, the first of `slices` that holds the maximum."""
    best = functools.reduce(cx.xp.maximum, slices)
    behind = slices[0] < best
    winner = behind.astype(np.uint8 if len(slices) < 256 else np.int32)
    for part in slices[1:-1]:
        behind = behind & (part < best)
        winner = winner + behind
    return winner


def _winning_taps(cx: Context, window: Window, x: Array) -> Array:
    x = without_nan(cx, x, lowest(x.dtype))
    if window.volume <= _MOST_SLICES:
        return first_maximum(cx, window.slices(cx, x, lowest(x.dtype)))
    patches = window.patches(cx, x, lowest(x.dtype))
    # Both backends vectorize this, as neither does an argmax along an inner axis.
    countdown = np.arange(window.volume, 0, -1, np.min_scalar_type(window.volume))[:, None]
    return window.volume - ((patches == patches.max(-2, keepdims=True)) * countdown).max(-2)


def _winning_places(cx: Context, window: Window, x: Array) -> Array:
    """Give the index of each maximum in its own image, flattened with its channels."""
    offsets = cx.xp.unravel_index(_winning_taps(cx, window, x).astype(np.int32), window.sizes)
    place = 0
    for found, (before, _), n in zip(
        window.coordinates(cx, offsets), window.margins, window.extents
    ):
        place = place * n + cx.xp.clip(found - before, 0, n - 1)
    return place * x.shape[-1] + np.arange(x.shape[-1], dtype=np.int32)


def _by_image(x: Array) -> Array:
    return x.reshape(x.shape[0], math.prod(x.shape[1:]))


def _collect(cx: Context, values: Array, places: Array) -> Array:
    return cx.xp.take_along_axis(_by_image(values), _by_image(places), 1).reshape(places.shape)


def _scatter(cx: Context, values: Array, places: Array, shape: Shape) -> Array:
    """Transpose `_collect`."""
    total = _by_image(cx.xp.zeros(shape, values.dtype))
    index = cx.xp.arange(shape[0])[:, None], _by_image(places)
    return combine_at(cx, total, index, _by_image(values), "add").reshape(shape)


@kernel("MaxPool", "MaxPool3D", shape=_pooled_shape)
@kernel("MaxPoolV2", shape=_pooled_shape, concrete=_STEPS)
def _max_pool(cx: Context, x: Array, *steps: Array, op: Operation) -> Array:
    pool = _pool(op, x.shape, steps)
    y = pool.leave(cx, _reduce(cx, pool.window, pool.enter(cx, x), maximum=True))
    # TensorFlow starts a pool of rows and columns from the lowest finite number.
    return y if x.ndim == 5 or pool.across_channels else larger(cx, y, lowest_finite(y.dtype))


@kernel("MaxPoolGrad", "MaxPool3DGrad", shape=_unpooled_shape)
@kernel("MaxPoolGradV2", shape=_unpooled_shape, concrete=_STEPS)
@xla_lowering("MaxPoolGrad", "MaxPool3DGrad", "MaxPoolGradV2", platform="cpu")
def _max_pool_grad(
    cx: Context, x: Array, y: Array, grad: Array, *steps: Array, op: Operation
) -> Array:
    pool = _pool(op, x.shape, steps, grad)
    if 0 in x.shape:
        return cx.xp.zeros(x.shape, grad.dtype)
    return pool.leave(cx, _to_winners(cx, pool.window, pool.enter(cx, x), pool.enter(cx, grad)))


@xla_lowering("MaxPoolGrad", "MaxPool3DGrad", "MaxPoolGradV2")
def _select_and_scatter(
    cx: Context, x: Array, y: Array, grad: Array, *steps: Array, op: Operation
) -> Array:
    import jax

    if 0 in x.shape:
        return NotImplemented
    pool = _pool(op, x.shape, steps, grad)
    x, grad = pool.enter(cx, x), pool.enter(cx, grad)
    _, pull_back = jax.vjp(lambda x: _reduce(cx, pool.window, x, maximum=True), x)
    return pool.leave(cx, pull_back(grad.astype(x.dtype))[0].astype(grad.dtype))


def _to_winners(cx: Context, window: Window, x: Array, grad: Array) -> Array:
    if _is_separated(cx, window):
        stages, inputs = window.by_axis(), [x]
        for stage in stages[:-1]:
            inputs.append(_reduce(cx, stage, inputs[-1], maximum=True))
        for stage in reversed(stages):
            grad = _to_winners(cx, stage, inputs.pop(), grad)
        return grad
    if not (window.is_tiling or _uses_slices(cx, window)):
        return _scatter(cx, grad, _winning_places(cx, window, x), x.shape)

    def share(tap: Array, winners: Array, grad: Array) -> Array:
        return blend(cx, winners == tap, grad, grad.dtype.type(0))

    winners = _winning_taps(cx, window, x)
    if window.is_tiling or cx.traced:
        return window.fill_tiles(cx, share, winners, grad)
    return window.overlap_add(cx, lambda tap: share(tap, winners, grad))


def _repooled_shape(x: Operand, y: Operand, grad: Operand, *steps: Operand, op: Operation) -> Shape:
    shape_rules.matching(x, grad)
    return _pooled_shape(x, *steps, op=op)


@kernel("MaxPoolGradGrad", "MaxPool3DGradGrad", shape=_repooled_shape)
@kernel("MaxPoolGradGradV2", shape=_repooled_shape, concrete=_STEPS)
def _max_pool_grad_grad(
    cx: Context, x: Array, y: Array, grad: Array, *steps: Array, op: Operation
) -> Array:
    pool = _pool(op, x.shape, steps)
    places = _winning_places(cx, pool.window, pool.enter(cx, x))
    return pool.leave(cx, _collect(cx, pool.enter(cx, grad), places))


def _image_starts(cx: Context, op: Operation, x: Array, dtype: Any) -> Array:
    """Give what an argmax adds to the index of an element in its own image."""
    size = math.prod(x.shape[1:]) if op._attrs["include_batch_in_index"] else 0
    return cx.xp.arange(x.shape[0], dtype=dtype).reshape(-1, 1, 1, 1) * size


@kernel("MaxPoolWithArgmax", shape=_pooled_shape)
def _max_pool_with_argmax(cx: Context, x: Array, *, op: Operation) -> tuple[Array, Array]:
    pool, dtype = _pool(op, x.shape), op._attrs["Targmax"]._numpy
    places = pool.leave(cx, _winning_places(cx, pool.window, pool.enter(cx, x))).astype(dtype)
    return _collect(cx, x, places), places + _image_starts(cx, op, x, dtype)


def _given_places(cx: Context, op: Operation, x: Array, argmax: Array) -> Array:
    places = argmax - _image_starts(cx, op, x, argmax.dtype)
    inside = (places >= 0) & (places < math.prod(x.shape[1:]))
    cx.require(inside, "was given an argmax that lies outside its image.")
    return places


@kernel("MaxPoolGradWithArgmax", shape=_unpooled_shape)
def _argmax_grad(cx: Context, x: Array, grad: Array, argmax: Array, *, op: Operation) -> Array:
    _pool(op, x.shape, grad=grad)
    return _scatter(cx, grad, _given_places(cx, op, x, argmax), x.shape)


@kernel("MaxPoolGradGradWithArgmax", shape=lambda x, grad, argmax: argmax.shape)
def _argmax_grad_grad(cx: Context, x: Array, grad: Array, argmax: Array, *, op: Operation) -> Array:
    return _collect(cx, grad, _given_places(cx, op, x, argmax))


def _coverage(cx: Context, window: Window, dtype: Any) -> Array:
    """Count the elements, not padding, that the window covers in each place."""
    total = np.ones(1, dtype)
    for starts, (before, _), size, n in zip(
        window.coordinates(cx, [0] * len(window.sizes)),
        window.margins,
        window.sizes,
        window.extents,
    ):
        covered = (starts - before + size).clip(max=n) - (starts - before).clip(min=0)
        total = total * covered.astype(dtype)
    return total


@kernel("AvgPool", "AvgPool3D", shape=_pooled_shape)
def _avg_pool(cx: Context, x: Array, *, op: Operation) -> Array:
    pool = _pool(op, x.shape)
    sums = _reduce(cx, pool.window, widen(pool.enter(cx, x)), maximum=False)
    return pool.leave(cx, sums / _coverage(cx, pool.window, sums.dtype)).astype(x.dtype, copy=False)


def _spread_shape(sizes: Operand, grad: Operand, *, op: Operation) -> Shape:
    return shape_rules.with_rank(Operand(sizes.name, shape_rules.shape_from(sizes)), _rank(op))


@kernel("AvgPoolGrad", "AvgPool3DGrad", shape=_spread_shape, concrete=["orig_input_shape"])
def _avg_pool_grad(cx: Context, sizes: Array, grad: Array, *, op: Operation) -> Array:
    shape = tuple(sizes.tolist())
    pool = _pool(op, shape, grad=grad)
    if 0 in shape:
        return cx.xp.zeros(shape, grad.dtype)
    window, shares = pool.window, widen(pool.enter(cx, grad))
    shares = shares / _coverage(cx, window, shares.dtype)
    return pool.leave(cx, _spread(cx, window, shares)).astype(grad.dtype, copy=False)


def _spread(cx: Context, window: Window, shares: Array) -> Array:
    """Transpose the sum under a window."""
    if _is_separated(cx, window):
        return functools.reduce(lambda x, w: _spread(cx, w, x), window.by_axis()[::-1], shares)
    if window.is_tiling:
        return window.fill_tiles(cx, lambda tap, share: share, shares)
    if _uses_slices(cx, window) or not cx.traced:
        return window.overlap_add(cx, lambda tap: shares)
    entered = (shares.shape[0], *window.extents, shares.shape[-1])
    return transposed(lambda x: _reduce(cx, window, x, maximum=False), entered, shares)


def _like(op: Operation, op_type: str, *inputs: Tensor) -> Tensor:
    """Build another op of the same pool."""
    names = [*_STEPS, "padding", "data_format", "include_batch_in_index"]
    return raw.build(op_type, *inputs, **{n: op._attrs[n] for n in names if n in op._attrs})


# Given the winners, each of these is linear in `grad`, and is the transpose of its partner.
_PARTNERS = {
    "MaxPoolGrad": "MaxPoolGradGrad",
    "MaxPoolGradV2": "MaxPoolGradGradV2",
    "MaxPool3DGrad": "MaxPool3DGradGrad",
}
_PARTNERS |= {second: first for first, second in _PARTNERS.items()}
_BACKWARD = {"MaxPool": "MaxPoolGrad", "MaxPoolV2": "MaxPoolGradV2", "MaxPool3D": "MaxPool3DGrad"}


@gradient(*_BACKWARD)
def _max_pool_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    x, *steps = op.inputs
    return [_like(op, _BACKWARD[op.type], x, op.outputs[0], grad, *steps), *(None for _ in steps)]


@gradient(*_PARTNERS)
def _max_pool_grad_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    x, y, _, *steps = op.inputs
    moved = _like(op, _PARTNERS[op.type], x, y, grad, *steps)
    return [raw.ZerosLike(x), raw.ZerosLike(y), moved, *(None for _ in steps)]


@gradient("MaxPoolWithArgmax")
def _max_pool_with_argmax_gradient(op: Operation, grad: Tensor, _: Any) -> Tensor:
    return _like(op, "MaxPoolGradWithArgmax", op.inputs[0], grad, op.outputs[1])


@gradient("MaxPoolGradWithArgmax")
def _argmax_grad_gradient(op: Operation, grad: Tensor) -> tuple[None, Tensor, None]:
    return None, _like(op, "MaxPoolGradGradWithArgmax", op.inputs[0], grad, op.inputs[2]), None


@gradient("AvgPool", "AvgPool3D")
def _avg_pool_gradient(op: Operation, grad: Tensor) -> Tensor:
    return _like(op, f"{op.type}Grad", shape_of(op.inputs[0]), grad)


@gradient("AvgPoolGrad", "AvgPool3DGrad")
def _avg_pool_grad_gradient(op: Operation, grad: Tensor) -> tuple[None, Tensor]:
    return None, _like(op, op.type.removesuffix("Grad"), grad)
