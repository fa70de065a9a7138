"""Choosing elements by a condition."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules, static
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel, no_gradient, xla_lowering
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import show
from jflow.graph.symbolic import Size, larger
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays import measuring

no_gradient("Where")

_LEAST_UNRAVELLED = 2048


def where(
    condition: TensorLike, x: TensorLike = None, y: TensorLike = None, name: str | None = None
) -> Tensor:
    """List the coordinates of true elements, or choose between `x` and `y`.

    A vector `condition` chooses whole rows; `where_v2` broadcasts instead.
    """
    return _where("Select", condition, x, y, name)


def where_v2(
    condition: TensorLike, x: TensorLike = None, y: TensorLike = None, name: str | None = None
) -> Tensor:
    """Choose `x` or `y` with NumPy's broadcasting, or without them list the true coordinates."""
    return _where("SelectV2", condition, x, y, name)


def _where(select: str, condition: Any, x: Any, y: Any, name: str | None) -> Tensor:
    if (x is None) != (y is None):
        raise ValueError("tf.where needs both x and y, or neither.")
    if x is not None:
        return raw.build(select, condition, x, y, name=name)
    with name_scope(name, "Where", [condition]) as scope:
        return raw.Where(convert(condition, None, "condition", dtypes.bool), name=scope)


@kernel("Where", shape=lambda x: (None, x.rank), host=True, bounded=True)
def _coordinates(cx: Context, x: Array) -> Array:
    if x.ndim == 1:
        return x.nonzero()[0].astype(np.int64, copy=False)[:, None]
    if x.size < _LEAST_UNRAVELLED:
        return np.argwhere(x).astype(np.int64, copy=False)
    # NumPy searches a vector of booleans several times as quickly as anything else.
    places = np.flatnonzero(x.astype(bool, copy=False))
    result = np.empty((len(places), x.ndim), np.int64)
    for axis in range(x.ndim - 1, 0, -1):
        before = places // x.shape[axis]
        places -= before * x.shape[axis]
        result[:, axis], places = places, before
    result[:, 0] = places
    return result


def true_places(cx: Context, mask: Array, key: Hashable) -> Array:
    """Trace the indices of the true elements of a vector."""
    xp, (size,) = cx.xp, mask.shape
    count = cx.size(mask.sum(), key, size)
    ranks = xp.where(mask, xp.cumsum(mask, dtype=np.int32) - 1, size)
    places = xp.zeros(size, np.int32).at[ranks].set(xp.arange(size, dtype=np.int32), mode="drop")
    return first_rows(places, count)


def first_rows(x: Array, count: Size) -> Array:
    from jax import lax

    return lax.slice_in_dim(x, 0, count)


@xla_lowering("Where")
def _traced_coordinates(cx: Context, x: Array, *, op: Operation) -> Array:
    places = true_places(cx, cx.xp.ravel(x) != 0, (op, 0)).astype(np.int64)
    columns = []
    for size in reversed(x.shape[1:]):
        places, column = cx.xp.divmod(places, larger(size, 1))
        columns.append(column)
    return cx.xp.stack([places, *columns[::-1]], 1)[:, : x.ndim]


def boolean_mask(
    tensor: TensorLike, mask: TensorLike, name: str | None = "boolean_mask", axis: Any = None
) -> Tensor:
    """Keep the elements where `mask` is true, merging the axes that it covers into one."""
    with name_scope(name, "boolean_mask", [tensor, mask]):
        x, mask = convert(tensor, name="tensor"), convert(mask, name="mask")
        if not mask._shape:
            raise ValueError(
                f"tf.boolean_mask needs a mask whose rank is known and not 0, but got {mask!r}. "
                "Use set_shape to give it one."
            )
        first = 0 if axis is None else int(static.constant_value(axis))
        last = first + len(mask._shape)
        if x._shape is not None and not shape_rules.compatible(x._shape[first:last], mask._shape):
            raise ValueError(
                f"tf.boolean_mask cannot apply a mask of shape {show(mask._shape)} to "
                f"{show(x._shape)} at axis {first}."
            )
        if len(mask._shape) > 1:
            shape = measuring.shape(x)
            merged = raw.Prod(shape[first:last], 0, keep_dims=True)
            x = raw.Reshape(
                x, raw.ConcatV2([shape[:first], merged, shape[last:]], 0, name="concat")
            )
        kept = raw.Squeeze(raw.Where(raw.Reshape(mask, [-1])), squeeze_dims=[1])
        return raw.GatherV2(x, kept, first)


def sequence_mask(
    lengths: TensorLike, maxlen: Any = None, dtype: Any = dtypes.bool, name: str | None = None
) -> Tensor:
    """Add a last axis that is true before each length, by default as long as the longest."""
    with name_scope(name, "SequenceMask", [lengths, maxlen]):
        lengths = convert(lengths)
        if maxlen is None:
            maxlen = raw.Maximum(raw.Max(raw.Reshape(lengths, [-1]), 0), 0)
        maxlen = convert(maxlen)
        if maxlen._shape:
            raise ValueError(f"tf.sequence_mask needs a scalar maxlen, but got {maxlen!r}.")
        ends = measuring.as_type(raw.ExpandDims(lengths, -1), maxlen.dtype)
        mask = raw.Less(raw.Range(0, maxlen, 1), ends)
        return mask if dtype is None else measuring.as_type(mask, dtype)
