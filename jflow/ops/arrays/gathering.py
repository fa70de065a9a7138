"""Reading the elements of a tensor that a tensor of indices names."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules, static
from jflow.graph.composite import IndexedSlices
from jflow.graph.context import Array, Context, is_concrete
from jflow.graph.conversion import convert
from jflow.graph.eager import EagerTensor
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, no_gradient
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape, positive_axis, show
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays import measuring

no_gradient("UnravelIndex")

_AS_IF_DISTINCT = "_as_if_distinct"
_UNSIGNED = {size: (np.dtype(f"u{size}"), 1 << 8 * size - 1) for size in (1, 2, 4, 8)}


def is_surely_in_range(cx: Context, indices: Array, limit: object) -> bool:
    """Say, in one pass of NumPy, that integers are all in [0, limit). If not, they yet may be."""
    if cx.traced or type(limit) is not int or not indices.size:
        return False
    unsigned, least_negative = _UNSIGNED[indices.itemsize]
    viewed = indices.view(unsigned)
    largest = viewed.item(viewed.argmax())
    return largest < limit and largest < least_negative


def require_in_range(cx: Context, indices: Array, limit: Any, what: str = "indices") -> None:
    """Fail the step unless every index is in [0, limit). `limit` broadcasts against them."""
    if is_surely_in_range(cx, indices, limit):
        return
    valid = (indices >= 0) & (indices < limit)

    def problem() -> str:
        position = tuple(np.argwhere(~np.asarray(valid))[0].tolist())
        bound = np.broadcast_to(limit, np.shape(valid))[position]
        found = np.asarray(indices)[position]
        return (
            f"was given an index out of range: {what}{list(position) or ''} = {found} "
            f"is not in [0, {bound}).\nCheck the indices, or the size of what they index."
        )

    cx.require(valid, problem)


def gather(
    params: TensorLike,
    indices: TensorLike,
    validate_indices: Any = None,
    name: str | None = None,
    axis: Any = None,
    batch_dims: int = 0,
) -> Tensor:
    """Take slices along an axis. Indices are checked on every device, as on TensorFlow's CPU."""
    axis = batch_dims if axis is None else axis
    if getattr(params, "_is_resource", False) and isinstance(axis, int) and axis == 0:
        return params.sparse_read(indices, name=name)
    return raw.GatherV2(params, indices, axis, batch_dims=batch_dims, name=name)


def batch_gather(params: TensorLike, indices: TensorLike, name: str | None = None) -> Tensor:
    """Gather with every axis of `indices` but the last as a batch axis."""
    with name_scope(name, "BatchGather", [params, indices]):
        indices = convert(indices, name="indices")
        if not indices._shape:
            raise ValueError("tf.batch_gather needs indices whose rank is known and not 0.")
        return gather(params, indices, batch_dims=len(indices._shape) - 1)


def gathered_shape(params: Operand, indices: Operand, axis: int, batch_dims: int = 0) -> Shape:
    shape = shape_rules.with_rank_at_least(params, 1)
    if shape is None or indices.shape is None:
        return None
    axis = positive_axis(axis, len(shape))
    count = batch_dims + indices.rank if batch_dims < 0 else batch_dims
    if not 0 <= count <= min(axis, indices.rank):
        raise ValueError(
            f"cannot take batch_dims={batch_dims} with axis {axis} and indices of shape "
            f"{show(indices.shape)}."
        )
    batch = shape_rules.merge(shape[:count], indices.shape[:count])
    return batch + shape[count:axis] + indices.shape[count:] + shape[axis + 1 :]


def _gather_shape(params: Operand, indices: Operand, axis: Operand, *, batch_dims: int) -> Shape:
    shape_rules.with_rank(axis, 0)
    if axis.value is not None:
        return gathered_shape(params, indices, axis.value.item(), batch_dims)
    if params.shape is None or indices.shape is None or batch_dims < 0:
        return None
    return (None,) * (params.rank + indices.rank - 1 - batch_dims)


def take(cx: Context, params: Array, indices: Array, axis: int = 0, batch_dims: int = 0) -> Array:
    """Gather in a kernel, checking the indices. The result never shares memory with `params`."""
    if not batch_dims and indices.ndim and is_surely_in_range(cx, indices, params.shape[axis]):
        return params.take(indices, axis)
    axis %= params.ndim
    count = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    before, size, after = params.shape[:axis], params.shape[axis], params.shape[axis + 1 :]
    require_in_range(cx, indices, size)
    shape = before + indices.shape[count:] + after
    if params.size == 0 or indices.size == 0:
        return cx.xp.zeros(shape, params.dtype)
    if count == 0:
        return cx.xp.take(params, indices.ravel(), axis, mode="clip").reshape(shape)
    batch = math.prod(before[:count])
    blocks = params.reshape(batch, -1, size, math.prod(after))
    rows = cx.xp.arange(batch)[:, None], slice(None), indices.reshape(batch, -1)
    return pick(cx, blocks, rows).swapaxes(1, 2).reshape(shape)


def pick(cx: Context, x: Array, key: tuple[Any, ...]) -> Array:
    """Index with arrays, in a way that cannot fault in compiled code."""
    return cx.xp.asarray(x).at[key].get(mode="clip") if cx.traced else x[key]


@kernel("GatherV2", shape=_gather_shape, concrete=["axis"], peeks=True, gathers=True)
def _gather(cx: Context, params: Array, indices: Array, axis: Array, *, batch_dims: int) -> Array:
    return take(cx, params, indices, axis.item(), batch_dims)


@kernel(
    "Gather",
    shape=lambda x, i: gathered_shape(x, i, 0),
    peeks=True,
    ignores=["validate_indices"],
    gathers=True,
)
def _gather_rows(cx: Context, params: Array, indices: Array) -> Array:
    return take(cx, params, indices)


def row_gradient(grad: Tensor, indices: Tensor, shape: Tensor) -> IndexedSlices:
    """Give the gradient of gathering rows from a tensor of `shape`."""
    if indices._shape is not None and len(indices._shape) == 1:
        rows = IndexedSlices(convert(grad), indices, shape)
    else:
        count = raw.ExpandDims(measuring.size(indices, out_type=shape.dtype), 0)
        values = raw.Reshape(grad, raw.ConcatV2([count, shape[1:]], 0, name="concat"))
        rows = IndexedSlices(values, raw.Reshape(indices, count), shape)
    is_marked = not isinstance(indices, EagerTensor) and _AS_IF_DISTINCT in indices.op._attrs
    return summed_by_row(rows) if is_marked else rows


def as_if_distinct(indices: Tensor) -> Tensor:
    """Mark the indices of a gather in a graph, so that its gradient has each row only once.

    That decides its norm. Unique would do the same, but would also make the shapes of a step vary,
    whereas an optimizer takes this gradient's `_terms`.
    """
    return raw.Identity(indices, **{_AS_IF_DISTINCT: True})


def summed_by_row(rows: IndexedSlices) -> IndexedSlices:
    distinct, places = raw.Unique(rows.indices)
    totals = raw.UnsortedSegmentSum(rows.values, places, raw.Size(distinct))
    summed = IndexedSlices(totals, distinct, rows.dense_shape)
    summed._unsummed = rows
    return summed


def dense_gradient(
    grad: Tensor, indices: Tensor, shape: Tensor, axis: Any, batch_dims: Any
) -> Tensor:
    """Give the gradient of any gather, seeing the source as [batch, outer, size, inner]."""
    if batch_dims < 0:
        batch_dims += measuring.rank(indices)
    parts = shape[:batch_dims], shape[:axis][batch_dims:], shape[axis:][1:]
    batch, outer, inner = (raw.Prod(part, 0) for part in parts)
    size, count = shape[axis], raw.Prod(measuring.shape(indices)[batch_dims:], 0)
    rows = raw.Transpose(raw.Reshape(grad, [batch, outer, count, inner]), [0, 2, 1, 3])
    ids = raw.Reshape(measuring.as_type(indices, dtypes.int32), [batch, count])
    ids += raw.ExpandDims(raw.Range(0, batch, 1) * size, 1)
    sums = raw.Reshape(raw.UnsortedSegmentSum(rows, ids, batch * size), [batch, size, outer, inner])
    return raw.Reshape(raw.Transpose(sums, [0, 2, 1, 3]), shape)


@gradient("Gather")
def _gather_rows_gradient(op: Operation, grad: Tensor) -> tuple[Any, None]:
    return row_gradient(grad, op.inputs[1], measuring.shape(op.inputs[0])), None


@gradient("GatherV2")
def _gather_gradient(op: Operation, grad: Tensor) -> tuple[Any, None, None]:
    params, indices, axis = op.inputs
    shape, value = measuring.shape(params), static.fold(axis)
    if value is not None and value == 0:
        return row_gradient(grad, indices, shape), None, None
    position = axis if value is None else value.item()
    return dense_gradient(grad, indices, shape, position, op._attrs["batch_dims"]), None, None


def gather_nd(
    params: TensorLike, indices: TensorLike, name: str | None = None, batch_dims: int = 0
) -> Tensor:
    """Take the element or slice at each coordinate along the last axis of `indices`."""
    batch_dims = int(static.constant_value(batch_dims))
    if batch_dims == 0:
        return raw.GatherNd(params, indices, name=name)
    with name_scope(name, "BatchGatherND", [params, indices]):
        params, indices = convert(params, name="params"), convert(indices, name="indices")
        ranks = [len(x._shape) for x in (params, indices) if x._shape is not None]
        if batch_dims < 0 or any(batch_dims >= rank for rank in ranks):
            raise ValueError(f"tf.gather_nd needs batch_dims in [0, rank), but got {batch_dims}.")
        # Each coordinate gains its own position in the batch as a prefix.
        shape = measuring.shape(indices, out_type=indices.dtype.base_dtype)
        target, columns = raw.ConcatV2([shape[:-1], [1]], 0), []
        for axis in range(batch_dims):
            sizes = raw.ConcatV2([[shape[axis]], raw.OnesLike(shape[axis + 1 :])], 0)
            columns.append(
                raw.BroadcastTo(raw.Reshape(raw.Range(0, shape[axis], 1), sizes), target)
            )
        return raw.GatherNd(params, raw.ConcatV2([*columns, indices], -1))


def gathered_nd_shape(params: Operand, indices: Operand) -> Shape:
    shape = shape_rules.with_rank_at_least(indices, 1)
    if params.shape is None or shape is None or shape[-1] is None:
        return None
    if shape[-1] > params.rank:
        raise ValueError(f"cannot index {show(params.shape)} with {shape[-1]} coordinates.")
    return shape[:-1] + params.shape[shape[-1] :]


def coordinates(cx: Context, indices: Array, shape: Shape) -> tuple[Array, ...]:
    """Check coordinates into `shape`, and give a vector of indices for each axis they cover."""
    *batch, depth = indices.shape
    xp = np if is_concrete(indices) else cx.xp  # Only JAX takes a symbolic size.
    require_in_range(cx, indices, xp.asarray(shape[:depth], indices.dtype))
    return tuple(indices.reshape(math.prod(batch), depth).T)


@kernel("GatherNd", shape=gathered_nd_shape, peeks=True, gathers=True)
def take_nd(cx: Context, params: Array, indices: Array) -> Array:
    key = coordinates(cx, indices, params.shape)
    shape = indices.shape[:-1] + params.shape[len(key) :]
    if params.size == 0:
        return cx.xp.zeros(shape, params.dtype)
    if not key:
        return cx.xp.broadcast_to(params, shape).copy()
    if len(key) == 1 and not cx.traced:
        return params.take(key[0], 0).reshape(shape)
    return pick(cx, params, key).reshape(shape)


@gradient("GatherNd")
def _gather_nd_gradient(op: Operation, grad: Tensor) -> tuple[Any, None]:
    params, indices = op.inputs
    shape = measuring.shape(params, out_type=indices.dtype.base_dtype)
    if indices._shape is not None and indices._shape[1:] == (1,):
        return IndexedSlices(convert(grad), raw.Squeeze(indices, squeeze_dims=[-1]), shape), None
    return raw.ScatterNd(indices, grad, shape), None


def unravel_index(indices: TensorLike, dims: TensorLike, name: str | None = None) -> Tensor:
    """Turn row-major flat indices into coordinates, with one row for each axis of `dims`."""
    return raw.UnravelIndex(indices, dims, name=name)


def _unraveled_shape(indices: Operand, dims: Operand) -> Shape:
    (rank,) = shape_rules.with_rank(dims, 1)
    if indices.shape is None:
        return None
    return (rank, *shape_rules.with_rank(indices, 1)) if indices.rank else (rank,)


@kernel("UnravelIndex", shape=_unraveled_shape)
def _unravel_index(cx: Context, indices: Array, dims: Array) -> Array:
    cx.require(dims > 0, lambda: f"needs positive dims, but got {dims.tolist()}.")
    spans = cx.xp.cumprod(dims[::-1], dtype=dims.dtype)[::-1]
    spans, dims = (x.reshape(-1, *[1] * indices.ndim) for x in (spans, dims))
    return indices % spans // (spans // dims)
