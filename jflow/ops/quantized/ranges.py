"""The ops that move a quantized tensor to another range, or only rearrange it."""

from __future__ import annotations

import numpy as np

from jflow.graph import raw
from jflow.graph.context import Array, Context
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.quantized.levels import Levels, require_dtype, same_shape, truncated, with_limits
from jflow.ops.stages import Stage

# Requantizing is done in fixed point, with this many parts to an output level.
_PARTS = 2**16


@kernel("RequantizationRange", shape=lambda *operands: same_shape(*operands)[1:])
def _used_range(cx: Context, x: Array, low: Array, high: Array) -> tuple[Array, Array]:
    levels, integers = Levels(cx, x.dtype, low, high), np.iinfo(x.dtype)
    least, most = x.min(initial=integers.max), x.max(initial=integers.min)
    return cx.xp.minimum(levels.dequantize(least), 0), levels.dequantize(most)


@kernel("Requantize", shape=same_shape)
def _requantize(
    cx: Context, x: Array, *limits: Array, Tinput: DType, out_type: DType
) -> tuple[Array, ...]:
    require_dtype(Tinput, "qint32")
    require_dtype(out_type, "quint8")
    xp, (low, high, new_low, new_high) = cx.xp, limits
    cx.require(new_low <= 0, lambda: f"needs requested_output_min {new_low} to be at most 0.")
    cx.require(new_low <= new_high, lambda: f"was asked for the range [{new_low}, {new_high}].")
    return _narrowed(cx, x, low, high, xp.asarray(new_low), xp.asarray(new_high))


@kernel("QuantizeDownAndShrinkRange", shape=same_shape)
def _shrink(
    cx: Context, x: Array, low: Array, high: Array, *, Tinput: DType, out_type: DType
) -> tuple[Array, ...]:
    require_dtype(Tinput, "qint32")
    require_dtype(out_type, "quint8")
    return _narrowed(cx, x, low, high, *_used_range(cx, x, low, high))


def _narrowed(cx: Context, x: Array, *limits: Array) -> tuple[Array, ...]:
    low, high, new_low, new_high = limits
    width = (new_high - new_low).astype(np.float64)
    width = cx.xp.where(width == 0, np.inf, width)
    gain = (255.0 * _PARTS * (high - low).astype(np.float64) / width).astype(np.int64)
    middle = ((low + high) / 2 * (255 / width).astype(np.float32) * _PARTS).astype(np.int64)
    start = (_PARTS * 255.0 * new_low.astype(np.float64) / width).astype(np.int64)
    parts = truncated(cx, x.astype(np.int64) * gain, 2**32) + middle - start
    levels = Levels(cx, np.uint8, new_low, new_high)
    return levels.clipped((parts + _PARTS // 2) // _PARTS), *levels.limits


def _reshaped(x: Operand, shape: Operand, *limits: Operand, op: Operation) -> list[Shape]:
    return with_limits(Stage(op, "Reshape").shape(x, shape), limits)


@kernel("QuantizedReshape", shape=_reshaped, concrete=["shape"])
def _reshape(cx: Context, x: Array, shape: Array, *limits: Array, op: Operation) -> list[Array]:
    return [Stage(op, "Reshape")(cx, x, shape), *limits]


def quantized_concat(
    concat_dim: TensorLike,
    values: list[TensorLike],
    input_mins: list[TensorLike],
    input_maxes: list[TensorLike],
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Join quantized tensors, in a range that covers all of theirs."""
    return raw.QuantizedConcat(concat_dim, values, input_mins, input_maxes, name=name)


def _joined(
    axis: Operand,
    values: list[Operand],
    lows: list[Operand],
    highs: list[Operand],
    *,
    op: Operation,
) -> list[Shape]:
    return with_limits(Stage(op, "Concat").shape(axis, values), lows + highs)


@kernel("QuantizedConcat", shape=_joined, concrete=["concat_dim"])
def _concat(
    cx: Context,
    axis: Array,
    values: list[Array],
    lows: list[Array],
    highs: list[Array],
    *,
    op: Operation,
) -> list[Array]:
    xp, dtype = cx.xp, values[0].dtype
    low, high = xp.minimum(xp.stack(lows).min(), 0), xp.stack(highs).max()
    if np.iinfo(dtype).min:
        high = xp.maximum(abs(low), abs(high))
        low = -high
    joint, parts = Levels(cx, dtype, low, high), []
    for x, own_low, own_high in zip(values, lows, highs):
        floats = Levels(cx, dtype, own_low, own_high).dequantize(x, np.float32)
        is_same = (own_low == low) & (own_high == high)
        parts.append(xp.where(is_same, x, joint.quantize(floats, np.float32)))
    return [Stage(op, "Concat")(cx, axis, parts), low, high]
