"""Evenly spaced numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths import casts, precision

_NARROWEST_FIRST = [dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64]

no_gradient("Range", "LinSpace")


def range(
    start: TensorLike,
    limit: TensorLike = None,
    delta: TensorLike = 1,
    dtype: Any = None,
    name: str | None = "range",
) -> Tensor:
    """Count up to `limit`. Without `dtype`, the arguments are promoted to the widest of them."""
    if limit is None:
        start, limit = 0, start
    given = {"start": start, "limit": limit, "delta": delta}
    with name_scope(name, "Range", list(given.values())) as scope:
        bounds = [convert(value, dtype, label) for label, value in given.items()]
        found = [bound.dtype.base_dtype for bound in bounds]
        if all(item in _NARROWEST_FIRST for item in found):
            widest = max(found, key=_NARROWEST_FIRST.index)
            bounds = [casts.cast(bound, widest) for bound in bounds]
        return raw.Range(*bounds, name=scope)


def _count(start: Array, limit: Array, delta: Array) -> int:
    if delta == 0:
        raise ValueError("cannot count in steps of 0.")
    if start > limit if delta > 0 else start < limit:
        raise ValueError(
            f"cannot count from {start} to {limit} in steps of {delta}.\n"
            "Give delta the other sign, or clamp the limit with tf.maximum to get an empty range."
        )
    if start.dtype.kind in "iuO":
        return -((start.item() - limit.item()) // delta.item())
    steps = float((limit - start) / delta)
    if not math.isfinite(steps):
        raise ValueError(f"needs finite bounds, but got {start}, {limit} and {delta}.")
    return math.ceil(steps)


def _range_shape(*bounds: Operand) -> Shape:
    for bound in bounds:
        shape_rules.with_rank(bound, 0)
    values = [bound.value for bound in bounds]
    return (None if any(value is None for value in values) else _count(*values),)


@kernel("Range", shape=_range_shape, concrete=["start", "limit", "delta"])
def _range(cx: Context, start: Array, limit: Array, delta: Array) -> Array:
    if precision.is_integer(start):
        return np.arange(int(start), int(limit), int(delta), dtype=start.dtype)
    # TensorFlow adds `delta` again and again, which rounds differently from multiplying it.
    steps = np.full(_count(start, limit, delta), delta)
    steps[:1] = start
    return np.add.accumulate(steps)


def linspace(
    start: TensorLike, stop: TensorLike, num: TensorLike, name: str | None = None
) -> Tensor:
    """Give `num` evenly spaced floats, which include both `start` and `stop`."""
    return raw.LinSpace(start, stop, num, name=name)


def _linspace_shape(start: Operand, stop: Operand, num: Operand) -> Shape:
    for operand in (start, stop, num):
        shape_rules.with_rank(operand, 0)
    if num.value is None:
        return (None,)
    if num.value <= 0:
        raise ValueError(f"needs num to be positive, not {num.value}.")
    return (int(num.value),)


@kernel("LinSpace", shape=_linspace_shape, concrete=["num"])
def _linspace(cx: Context, start: Array, stop: Array, num: Array) -> Array:
    intervals = int(num) - 1
    if not intervals:
        return start.reshape(1)
    first, last = precision.widen(start), precision.widen(stop)
    leading = first + (last - first) / intervals * cx.xp.arange(intervals, dtype=first.dtype)
    return cx.xp.append(leading.astype(start.dtype), stop)
