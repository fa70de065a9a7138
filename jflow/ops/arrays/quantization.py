"""Converting floats to the quantized integer dtypes, and back."""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow.graph import raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.dtypes import DType
from jflow.graph.registry import kernel
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike


def quantize(
    input: TensorLike,
    min_range: TensorLike,
    max_range: TensorLike,
    T: Any,
    mode: str = "MIN_COMBINED",
    round_mode: str = "HALF_AWAY_FROM_ZERO",
    name: str | None = None,
) -> Any:
    """Give the levels, and the range that they stand for, which is widened to hold zero."""
    options = {"T": T, "mode": mode, "round_mode": round_mode}
    return raw.QuantizeV2(input, min_range, max_range, name=name, **options)


def quantize_v2(
    input: TensorLike,
    min_range: TensorLike,
    max_range: TensorLike,
    T: Any,
    mode: str = "MIN_COMBINED",
    name: str | None = None,
    round_mode: str = "HALF_AWAY_FROM_ZERO",
) -> Any:
    """Map floats to the quantized dtype `T`, and give them with the minimum and maximum used."""
    return quantize(input, min_range, max_range, T, mode, round_mode, name)


def dequantize(
    input: TensorLike,
    min_range: TensorLike,
    max_range: TensorLike,
    mode: str = "MIN_COMBINED",
    name: str | None = None,
) -> Tensor:
    """Map quantized integers back to float32 values between `min_range` and `max_range`."""
    return raw.Dequantize(input, min_range, max_range, mode=mode, name=name)


def _shapes(x: Operand, *limits: Operand) -> list[Shape]:
    return [x.shape, *(shape_rules.with_rank(limit, 0) for limit in limits)]


def round_away(cx: Context, x: Array) -> Array:
    return cx.xp.sign(x) * cx.xp.floor(abs(x) + 0.5)


def _scaled_step(cx: Context, low: Array, high: Array, levels: Any) -> Array:
    """Give the smallest step with which the levels, level 0 being zero, cover the range."""
    step = high / float(levels.max)
    return cx.xp.maximum(low / float(levels.min), step) if levels.min else step


def _scale_to(cx: Context, level: int, limit: Array) -> Array:
    """Give the factor that takes `limit` to `level`, or the largest float if either is zero."""
    return cx.xp.where(float(level) * limit > 0, float(level) / limit, np.finfo(np.float32).max)


@kernel("QuantizeV2", shape=_shapes)
def _quantize(
    cx: Context, x: Array, low: Array, high: Array, *, T: DType, mode: str, round_mode: str
) -> tuple[Array, Array, Array]:
    xp, levels = cx.xp, np.iinfo(T._numpy)
    cx.require(low <= high, lambda: f"needs min_range {low} to be at most max_range {high}.")
    is_even = round_mode == "HALF_TO_EVEN"
    cx.require(mode == "SCALED" or not is_even, "takes HALF_TO_EVEN only in SCALED mode.")
    least_width = xp.maximum(xp.maximum(abs(low), abs(high)), 1) / 100
    low = xp.minimum(low, 0)
    high = xp.maximum(xp.maximum(high, low + least_width), 0)
    scale = float(levels.max - levels.min) / (high - low)
    if mode == "SCALED":
        scale = xp.minimum(_scale_to(cx, levels.min, low), _scale_to(cx, levels.max, high))
        low, high = float(levels.min) / scale, float(levels.max) / scale
        result = xp.clip(x, low, high) * scale
    elif mode == "MIN_FIRST":
        result = round_away(cx, x * scale) - round_away(cx, low * scale) + levels.min
    else:
        result = (xp.clip(x, low, high) - low) * scale + levels.min
    result = xp.round(result) if is_even else round_away(cx, result)
    # float32 cannot hold the largest qint32, and would round it up out of range.
    return xp.clip(result.astype(np.float64), levels.min, levels.max).astype(T._numpy), low, high


@kernel("Dequantize", shape=lambda *operands: _shapes(*operands)[0])
def _dequantize(cx: Context, x: Array, low: Array, high: Array, *, T: DType, mode: str) -> Array:
    levels, x = np.iinfo(T._numpy), x.astype(np.float32)
    if mode == "SCALED":
        return x * _scaled_step(cx, low, high, levels)
    step = (high - low) / float(levels.max - levels.min)
    if mode == "MIN_FIRST":
        low = cx.xp.where(step == 0, low, round_away(cx, low / step) * step)
    return (x - float(levels.min)) * step + low
