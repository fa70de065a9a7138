"""Finding where the largest and smallest elements are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import dtypes, errors, raw, shape_rules
from jflow.graph.arguments import renamed
from jflow.graph.context import Array, Context
from jflow.graph.dtypes import DType
from jflow.graph.registry import kernel, no_gradient, xla_lowering
from jflow.graph.shape_rules import Operand, Shape, positive_axis, show
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths import extremes, precision


def argmax(
    input: TensorLike,
    axis: Any = None,
    name: str | None = None,
    dimension: Any = None,
    output_type: Any = dtypes.int64,
) -> Tensor:
    """Find the first largest element along `axis`, which is 0 by default and not every axis."""
    axis = renamed("axis", axis, "dimension", dimension)
    return arg_max(input, 0 if axis is None else axis, output_type, name)


def argmin(
    input: TensorLike,
    axis: Any = None,
    name: str | None = None,
    dimension: Any = None,
    output_type: Any = dtypes.int64,
) -> Tensor:
    """Give the int64 index of the smallest value along `axis`, which by default is 0."""
    axis = renamed("axis", axis, "dimension", dimension)
    return arg_min(input, 0 if axis is None else axis, output_type, name)


def arg_max(
    input: TensorLike, dimension: Any, output_type: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """Give the index of the largest value along `dimension`, which has no default here."""
    return raw.ArgMax(input, dimension, output_type=output_type, name=name)


def arg_min(
    input: TensorLike, dimension: Any, output_type: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """Give the index of the smallest value along `dimension`, which has no default here."""
    return raw.ArgMin(input, dimension, output_type=output_type, name=name)


def _position_shape(x: Operand, axis: Operand) -> Shape:
    shape_rules.with_rank(axis, 0)
    if x.shape is None:
        return None
    if x.rank <= 1 or axis.value is None:
        return (None,) * max(x.rank - 1, 0)
    index = positive_axis(axis.value, x.rank)
    return x.shape[:index] + x.shape[index + 1 :]


def _position(op_type: str, function: str, worst: Callable[[np.dtype], Array]) -> None:
    def candidates(cx: Context, x: Array, axis: int) -> Array:
        if not -x.ndim <= axis < x.ndim or x.shape[axis] == 0:
            raise errors.invalid(f"has no element to choose on axis {axis} of {show(x.shape)}.")
        return extremes.without_nan(cx, x, worst(x.dtype))

    @kernel(op_type, shape=_position_shape, concrete=["dimension"])
    def compute(cx: Context, x: Array, axis: Array, *, output_type: DType) -> Array:
        x = candidates(cx, x, int(axis))
        return getattr(x, function)(int(axis)).astype(output_type._numpy, copy=False)

    @xla_lowering(op_type)
    def trace(cx: Context, x: Array, axis: Array, *, output_type: DType) -> Array:
        from jax import lax

        x = candidates(cx, x, int(axis))
        # An int64 index cannot be lowered inside a 32-bit `jit`.
        return getattr(lax, function)(x, int(axis) % x.ndim, np.int32).astype(output_type._numpy)

    no_gradient(op_type)


_position("ArgMax", "argmax", precision.lowest)
_position("ArgMin", "argmin", precision.highest)
