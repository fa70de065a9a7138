"""Writing values at given indices of a new tensor, or of a copy."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays import filling, gathering, measuring
from jflow.ops.maths import segments


def scatter_nd(
    indices: TensorLike, updates: TensorLike, shape: TensorLike, name: str | None = None
) -> Tensor:
    """Add `updates` to zeros, so that those with the same coordinates accumulate."""
    return raw.ScatterNd(indices, updates, shape, name=name)


def _updated_shape(x: Operand, indices: Operand, updates: Operand) -> Shape:
    wanted = gathering.gathered_nd_shape(x, _as_coordinates(indices))
    if not shape_rules.compatible(wanted, updates.shape) and shape_rules.size(indices.shape) != 0:
        raise ValueError(
            f"needs updates of shape {show(wanted)} for indices of shape {show(indices.shape)} "
            f"into {show(x.shape)}, but '{updates.name}' has shape {show(updates.shape)}."
        )
    return x.shape


def _as_coordinates(indices: Operand) -> Operand:
    """A vector of indices holds row numbers, not one coordinate."""
    return Operand(indices.name, (*indices.shape, 1)) if indices.rank == 1 else indices


def _scatter(cx: Context, x: Array, key: tuple[Array, ...], updates: Array, mode: str) -> Array:
    """Apply `updates` to a copy of `x` at checked indices. `mode` is set, add or subtract."""
    if x.size == 0 or updates.size == 0:
        return x
    updates = updates.reshape(-1, *x.shape[len(key) :])
    if not key:
        return _scatter(cx, x[None], (np.zeros(len(updates), np.int32),), updates, mode)[0, ...]
    if cx.traced:
        mode = "max" if mode == "add" and x.dtype == bool else mode  # XLA cannot add booleans.
        return getattr(cx.xp.asarray(x).at[key], mode)(updates, mode="drop")
    if mode != "set" and x.dtype.kind == "f" and updates.ndim > 1:
        # `ufunc.at` is slow on slices.
        sizes = x.shape[: len(key)]
        places = np.ravel_multi_index(key, sizes) if len(key) > 1 else key[0]
        totals = segments.reduce_rows(cx, "Sum", updates, places, math.prod(sizes))
        return getattr(np, mode)(x, totals.reshape(x.shape))
    result = np.array(x)
    if mode == "set":
        result[key] = updates
    else:
        getattr(np, mode).at(result, key, updates)
    return result


def _scatter_nd(cx: Context, x: Array, indices: Array, updates: Array, *, mode: str) -> Array:
    indices = indices[:, None] if indices.ndim == 1 else indices
    return _scatter(cx, x, gathering.coordinates(cx, indices, x.shape), updates, mode)


def _scattered_shape(indices: Operand, updates: Operand, shape: Operand) -> Shape:
    shape_rules.with_rank(shape, 1)
    return _updated_shape(Operand(shape.name, shape_rules.shape_from(shape)), indices, updates)


@kernel("ScatterNd", shape=_scattered_shape, concrete=["shape"])
def _scatter_into_zeros(cx: Context, indices: Array, updates: Array, shape: Array) -> Array:
    zeros = filling.blank(cx, shape.tolist(), updates.dtype)
    return _scatter_nd(cx, zeros, indices, updates, mode="add")


def _read_back(grad: Tensor, indices: Tensor) -> Tensor:
    is_vector = indices._shape is not None and len(indices._shape) == 1
    return raw.GatherV2(grad, indices, 0) if is_vector else raw.GatherNd(grad, indices)


@gradient("ScatterNd")
def _scatter_nd_gradient(op: Operation, grad: Tensor) -> tuple[None, Tensor, None]:
    return None, _read_back(grad, op.inputs[0]), None


def _updater(op_type: str, mode: str, *, doc: str) -> Any:
    kernel(op_type, shape=_updated_shape)(functools.partial(_scatter_nd, mode=mode))

    def update(
        tensor: TensorLike, indices: TensorLike, updates: TensorLike, name: str | None = None
    ) -> Tensor:
        return raw.build(op_type, tensor, indices, updates, name=name)

    update.__doc__ = doc
    return update


tensor_scatter_update = _updater(
    "TensorScatterUpdate",
    "set",
    doc="Give a copy of `tensor` with `updates` at the coordinates on the last axis of `indices`.",
)
tensor_scatter_add = _updater(
    "TensorScatterAdd",
    "add",
    doc="Give a copy of `tensor` with `updates` added at the coordinates, repeats included.",
)
tensor_scatter_sub = _updater(
    "TensorScatterSub",
    "subtract",
    doc="Give a copy of `tensor` with `updates` subtracted at the coordinates, repeats included.",
)
scatter_nd_non_aliasing_add = _updater(
    "ScatterNdNonAliasingAdd",
    "add",
    doc="Add `updates` at the coordinates in `indices`, leaving the input as it was.",
)


@gradient("TensorScatterUpdate", "TensorScatterAdd", "TensorScatterSub", "ScatterNdNonAliasingAdd")
def _tensor_scatter_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, None, Tensor]:
    indices, grad = op.inputs[1], convert(grad)
    for_updates = _read_back(grad, indices)
    if op.type == "TensorScatterUpdate":
        grad = raw.TensorScatterUpdate(grad, indices, filling.zeros_like(for_updates))
    return grad, None, -for_updates if op.type == "TensorScatterSub" else for_updates


def _rows_updated_shape(x: Operand, rows: Operand, values: Operand) -> Shape:
    return _updated_shape(x, Operand(rows.name, shape_rules.with_rank(rows, 1)), values)


def _scatter_rows(cx: Context, x: Array, rows: Array, values: Array, *, mode: str) -> Array:
    # These ops wrap a row number around instead of refusing it.
    return _scatter(cx, x, (rows % max(len(x), 1),), values, mode)


def _row_updater(op_type: str, mode: str) -> Any:
    kernel(op_type, shape=_rows_updated_shape)(functools.partial(_scatter_rows, mode=mode))

    def update(x: TensorLike, i: TensorLike, v: TensorLike) -> Tensor:
        """Return a copy of `x` with row `i`, rows `i`, or (for None) all of it changed by `v`."""
        x = convert(x)
        v = convert(v, x.dtype)
        if i is None:
            return update(raw.ExpandDims(x, 0), 0, v)[0]
        rows = measuring.as_type(convert(i), dtypes.int32)
        if rows._shape == ():
            rows, v = raw.Reshape(rows, [1]), raw.ExpandDims(v, 0)
        return raw.build(op_type, x, rows, v)

    return update


inplace_update = _row_updater("InplaceUpdate", "set")
inplace_add = _row_updater("InplaceAdd", "add")
inplace_sub = _row_updater("InplaceSub", "subtract")
