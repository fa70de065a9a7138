"""The ops of the pass `bags`."""

from __future__ import annotations

import numpy as np

from jflow.graph import shape_rules
from jflow.graph.context import Array, Context, Untraceable
from jflow.graph.operation import Operation
from jflow.graph.shape_rules import Operand, Shape
from jflow.ir.primitives import primitive
from jflow.ops.arrays.gathering import take
from jflow.ops.maths import segments, sparse_segments
from jflow.ops.sparse import coordinates, selection

DENSE_SHAPE = 2
"""The place among the inputs of `BAGS` of the one that must be concrete."""


def _bags_shapes(indices: Operand, values: Operand, shape: Operand, *rest: Operand) -> list[Shape]:
    if coordinates.count_and_rank(indices, None, shape)[1] == 0:
        raise ValueError("needs a tensor that has rows, not a scalar.")
    for operand, rank in zip((values, *rest), (1, 0, 1)):
        shape_rules.with_rank(operand, rank)
    return [(None,), (None,), (coordinates.static_sizes(shape) or (None,))[:1]]


def _traced_bags(
    cx: Context,
    indices: Array,
    values: Array,
    shape: Array,
    default: Array,
    mask: Array = None,
    *,
    op: Operation,
) -> list[Array]:
    mask = values >= 0 if mask is None else mask
    if not indices.shape[0] == values.shape[0] == mask.shape[0]:
        raise Untraceable("has indices and values that differ in number")
    sources, rows, empty = selection.traced_filling_order(cx, indices[:, 0], shape, mask, op)
    return [rows.astype(np.int32), selection.with_default(cx, values, default, sources), empty]


@primitive("Bags", shape=_bags_shapes, host=True, bounded=True, lowerings={"xla": _traced_bags})
def BAGS(
    cx: Context, indices: Array, values: Array, shape: Array, default: Array, mask: Array = None
) -> list[Array]:
    """Keep the values of a mask, or those that are not negative, and fill the empty rows.

    The results are the row of each value, the values, and whether each row was empty.
    """
    rows, kept = indices[:, 0], (values >= 0 if mask is None else mask).nonzero()[0]
    if not len(kept) == len(rows) == len(values) or (mask is not None and len(mask) != len(kept)):
        rows, values = take(cx, rows, kept), take(cx, values, kept)
    sources, rows, empty = selection.filling_order(cx, rows, shape)
    if sources is None:
        return [rows.astype(np.int32), values.copy(), empty]
    return [rows.astype(np.int32), selection.with_default(cx, values, default, sources), empty]


def _pooled_shape(rows: Operand, ids: Operand, empty: Operand | None = None) -> Shape:
    shape = shape_rules.with_rank_at_least(rows, 1) or (None,)
    shape_rules.merge_sizes(shape[0], *shape_rules.with_rank(ids, 1), what="numbers of ids")
    count = None if empty is None or empty.shape is None else empty.shape[0]
    return rows.shape and (count, *shape[1:])


@primitive("Pool", shape=_pooled_shape, host=True, bounded=True)
def POOL(cx: Context, rows: Array, ids: Array, *, kind: str, op: Operation) -> Array:
    segments.require_sorted(cx, ids)
    return sparse_segments.pooled(cx, kind, rows, ids, segments.implied_count(cx, ids, op))


@primitive("PoolBags", shape=_pooled_shape)
def POOL_BAGS(cx: Context, rows: Array, ids: Array, empty: Array, *, kind: str) -> Array:
    """The same for the results of `BAGS`, which need no check."""
    return sparse_segments.pooled(cx, kind, rows, ids, empty.shape[0])


def _shares_shape(grad: Operand, ids: Operand) -> Shape:
    shape = shape_rules.with_rank_at_least(grad, 1)
    return shape and (*shape_rules.with_rank(ids, 1), *shape[1:])


@primitive("Shares", shape=_shares_shape)
def SHARES(cx: Context, grad: Array, ids: Array, *, kind: str) -> Array:
    return sparse_segments.shares(cx, kind, grad, ids)
