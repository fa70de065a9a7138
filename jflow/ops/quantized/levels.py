"""What the levels of a quantized dtype stand for.

A graph's later ranges follow from its earlier levels, so a level that is off by one spreads. Each
conversion therefore rounds in the precision that TensorFlow uses for it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from jflow.graph import errors, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.dtypes import DType
from jflow.graph.shape_rules import Operand, Shape
from jflow.ops.arrays.quantization import round_away


@dataclasses.dataclass(frozen=True)
class Levels:
    """The integers of `dtype`, spread evenly from `low` to `high` and shifted to meet zero."""

    cx: Context
    dtype: DTypeLike
    low: Array
    high: Array

    @classmethod
    def around_zero(cls, cx: Context, limit: Array) -> Levels:
        """Give the 32-bit levels from `-limit` to `limit`."""
        return cls(cx, np.int32, -limit, limit)

    @property
    def limits(self) -> tuple[Array, Array]:
        """The two outputs that follow a quantized tensor."""
        return self.low, self.high

    @property
    def step(self) -> Array:
        """The distance between neighbouring levels."""
        return (self.high - self.low) / np.float32(self._intervals)

    @property
    def _integers(self) -> np.iinfo[np.int32]:
        return np.iinfo(self.dtype)  # type: ignore[type-var, arg-type]

    @property
    def _intervals(self) -> float:
        return float(self._integers.max - self._integers.min)

    def nearest(self, value: Array, precision: DTypeLike = np.float64) -> Array:
        """Give the level for a float as an int64, which may lie outside the dtype."""
        xp, width = self.cx.xp, (self.high - self.low).astype(np.float64)
        scale = xp.where(width == 0, 0, self._intervals / width).astype(precision)
        value = xp.asarray(value).astype(precision)
        start = round_away(self.cx, self.low.astype(precision) * scale) - float(self._integers.min)
        return (round_away(self.cx, value * scale) - start).astype(np.int64)

    def clipped(self, levels: Array) -> Array:
        """Bring wider integers into the dtype."""
        return self.cx.xp.clip(levels, self._integers.min, self._integers.max).astype(self.dtype)

    def quantize(self, value: Array, precision: DTypeLike = np.float64) -> Array:
        """Give the nearest level that the dtype has."""
        return self.clipped(self.nearest(value, precision))

    def dequantize(self, levels: Array, precision: DTypeLike = np.float64) -> Array:
        """Give the float32 values that levels stand for."""
        xp = self.cx.xp
        step = (self.high - self.low).astype(np.float64) / self._intervals
        rough = step.astype(np.float32)
        start = xp.where(step == 0, self.low, round_away(self.cx, self.low / rough) * rough)
        step = step.astype(precision)
        zero = start.astype(precision) - float(self._integers.min) * step
        return (zero + xp.asarray(levels).astype(precision) * step).astype(np.float32)

    def centered(self, levels: Array) -> Array:
        """Count levels from the one that stands for zero."""
        return levels.astype(np.int64) - self.nearest(0)

    def times(self, other: Levels) -> Levels:
        """Give the 32-bit levels of which the product of two centered levels is one."""
        return Levels.around_zero(self.cx, self.step * other.step * np.float32(2**31))


def with_limits(shape: Shape, limits: Iterable[Operand]) -> list[Shape]:
    """Check the limits of an op's inputs, and give the shapes of a result and its own two."""
    for limit in limits:
        shape_rules.with_rank(limit, 0)
    return [shape, (), ()]


def same_shape(x: Operand, *limits: Operand) -> list[Shape]:
    """The shape rule of an op on each level of one tensor."""
    return with_limits(x.shape, limits)


def require_dtype(dtype: DType, *allowed: str) -> None:
    """Refuse a dtype that an op's signature allows, but for which it has no meaning."""
    if dtype.name not in allowed:
        raise errors.invalid(f"has no kernel for {dtype.name}. Use {' or '.join(allowed)}.")


def truncated(cx: Context, x: Array, divisor: Array) -> Array:
    """Divide integers by a positive one, rounding toward zero."""
    return cx.xp.sign(x) * (abs(x) // divisor)
