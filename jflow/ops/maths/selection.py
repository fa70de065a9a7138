"""Choosing each element from one of two tensors: the three-argument form of `tf.where`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, numpy_lowering, xla_lowering
from jflow.graph.shape_rules import Operand, Shape, compatible, merge, show
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths import short_rows
from jflow.ops.maths.blending import blend, blender
from jflow.ops.maths.broadcasting import sum_like

_LEAST_COPIED_ROW = 2048


def select(condition: TensorLike, t: TensorLike, e: TensorLike, name: str | None = None) -> Tensor:
    """Choose without broadcasting. A vector `condition` chooses whole rows."""
    return raw.Select(condition, t, e, name=name)


def _select_shape(condition: Operand, x: Operand, y: Operand) -> Shape:
    advice = "\nUse tf.where_v2, which broadcasts."
    if not compatible(x.shape, y.shape):
        raise ValueError(
            f"needs equal shapes, but got {show(x.shape)} and {show(y.shape)}.{advice}"
        )
    shape: Shape = merge(x.shape, y.shape)
    if not condition.shape or (shape is None and condition.rank == 1):
        return shape
    covered = condition.shape + shape[1:] if condition.rank == 1 else condition.shape
    if not compatible(covered, shape):
        raise ValueError(
            f"needs a condition that is a scalar, has shape {show(shape)} or has an element for "
            f"each row, but its shape is {show(condition.shape)}.{advice}"
        )
    return shape if condition.rank == 1 else merge(covered, shape)


@kernel("Select", shape=_select_shape)
def _select(cx: Context, condition: Array, x: Array, y: Array) -> Array:
    if condition.ndim == 0:
        return short_rows.forwards(x if condition else y)
    if condition.ndim == 1 and _has_long_rows(x):
        return _copy_rows(condition, x, y)
    return _blend_rows(cx, condition, x, y)


def _has_long_rows(x: Array) -> bool:
    return x.size > _LEAST_COPIED_ROW * len(x)


def _copy_rows(condition: Array, x: Array, y: Array) -> Array:
    """Read only the chosen rows, which a random flip leaves as mirrored views."""
    result = np.empty(x.shape, x.dtype)
    for row, is_first in enumerate(condition.tolist()):
        result[row] = short_rows.forwards((x if is_first else y)[row])
    return result


@numpy_lowering("Select")
def _selector(condition: Array, x: Array, y: Array) -> Callable[..., Array] | None:
    if condition.ndim == 0:
        return None  # The kernel gives one of its inputs.
    if condition.ndim == 1 and _has_long_rows(x):
        return _copy_rows
    return (
        blender(condition, x)
        if condition.ndim == x.ndim
        else functools.partial(_blend_rows, Context())
    )


@xla_lowering("Select")
def _blend_rows(cx: Context, condition: Array, x: Array, y: Array) -> Array:
    if condition.ndim == 1:
        condition = condition.reshape(condition.shape + (1,) * (x.ndim - 1))
    return blend(cx, condition, x, y)


@gradient("Select")
def _select_gradient(op: Operation, grad: Any) -> tuple[None, Tensor, Tensor]:
    condition, grad = op.inputs[0], convert(grad)
    zeros = raw.ZerosLike(grad)
    return None, select(condition, grad, zeros), select(condition, zeros, grad)


@kernel("SelectV2", shape=shape_rules.broadcasting, elementwise=True)
def _select_v2(cx: Context, condition: Array, x: Array, y: Array) -> Array:
    return blend(cx, condition, x, y)


numpy_lowering("SelectV2")(lambda condition, x, y: blender(condition, x))


@gradient("SelectV2")
def _select_v2_gradient(op: Operation, grad: Any) -> tuple[None, Tensor, Tensor]:
    condition, x, y = op.inputs
    gx, gy = route(condition, convert(grad))
    return None, sum_like(gx, x), sum_like(gy, y)


def route(condition: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
    """Split a gradient into the part where `condition` holds and the rest."""
    zero = convert(0, grad.dtype, "zero")
    return raw.SelectV2(condition, grad, zero), raw.SelectV2(condition, zero, grad)
