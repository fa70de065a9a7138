"""Undoing a broadcast in a gradient, with as few nodes as the static shapes allow."""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import constant, convert
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor


def unbroadcast(op: Operation, gx: Any, gy: Any) -> tuple[Any, Any]:
    """Sum two gradients that have the shape of a binary op's result to those of its inputs."""
    x, y = op.inputs
    shapes: list[Tensor] = []
    results = []
    for side, (grad, own, other) in enumerate([(gx, x, y), (gy, y, x)]):
        summed = None if grad is None else _sum_statically(convert(grad), own, other)
        if grad is not None and summed is None:
            if not shapes:
                shapes = [shape_of(x), shape_of(y)]
                axes = raw.BroadcastGradientArgs(*shapes)
            summed = raw.Reshape(raw.Sum(grad, axes[side]), shapes[side])
        results.append(summed)
    return results[0], results[1]


def sum_like(grad: Tensor, x: Tensor) -> Tensor:
    """Sum the gradient of a broadcast of `x` to the shape of `x`."""
    summed = _sum_statically(grad, x, grad)
    if summed is not None:
        return summed
    shape = shape_of(x)
    axes, _ = raw.BroadcastGradientArgs(shape, shape_of(grad))
    return raw.Reshape(raw.Sum(grad, axes), shape)


def shape_of(x: Tensor) -> Tensor:
    if shape_rules.is_known(x._shape):
        return constant(x._shape, dtypes.int32, name="Shape")
    return raw.Shape(x)


def _sum_statically(grad: Tensor, own: Tensor, other: Tensor) -> Tensor | None:
    """Return None unless the static shapes settle the axes along which `own` was repeated."""
    if own is other or other._shape == ():
        return grad
    if own._shape is None or other._shape is None:
        return None
    added = max(len(other._shape) - len(own._shape), 0)
    facing = ((1,) * len(own._shape) + other._shape)[len(other._shape) :]
    sizes = [(axis, m) for axis, (m, n) in enumerate(zip(own._shape, facing)) if n != 1]
    if any(m is None for _, m in sizes):
        return None  # It may turn out to be 1.
    leading = list(range(added))
    stretched = [added + axis for axis, m in sizes if m == 1]
    if not leading and not stretched:
        return grad
    summed = raw.Sum(grad, leading + stretched, keep_dims=bool(stretched))
    # K-FAC programs find `grad` two ops back from a bias's gradient, where TensorFlow has it.
    if leading and stretched:
        return raw.Squeeze(summed, squeeze_dims=leading)
    return raw.Identity(summed)


def _axes_shape(s0: Operand, s1: Operand) -> Shape:
    shape_rules.with_rank(s0, 1)
    shape_rules.with_rank(s1, 1)
    return (None,)


def _counted_axes_shapes(s0: Operand, s1: Operand) -> Shape:
    unknown = _axes_shape(s0, s1)
    if s0.value is None or s1.value is None:
        return unknown
    return [(len(axes),) for axes in _stretched_axes(s0.value.tolist(), s1.value.tolist())]


@kernel(
    "BroadcastGradientArgs",
    shape=_counted_axes_shapes,
    declared_shape=_axes_shape,
    concrete=["s0", "s1"],
)
def _broadcast_gradient_args(cx: Context, s0: Array, s1: Array) -> list[Array]:
    a, b = s0.tolist(), s1.tolist()
    cx.require(
        all(m == n or 1 in (m, n) for m, n in zip(a[::-1], b[::-1])),
        lambda: f"cannot broadcast {a} with {b}.",
    )
    return [np.array(axes, s0.dtype) for axes in _stretched_axes(a, b)]


def _stretched_axes(a: list[int], b: list[int]) -> list[list[int]]:
    """List the axes of the broadcast on which each shape has size 1. Equal shapes have none."""
    if a == b:
        return [[], []]
    padded = ([1] * (max(len(a), len(b)) - len(shape)) + shape for shape in (a, b))
    return [[axis for axis, size in enumerate(shape) if size == 1] for shape in padded]


no_gradient("BroadcastGradientArgs")
