"""Gathering rows and reducing them by sorted ids in one op, as for a bag of embeddings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jflow.graph import raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.symbolic import Size
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays.gathering import is_surely_in_range
from jflow.ops.maths import segments
from jflow.ops.maths.broadcasting import shape_of
from jflow.ops.maths.elementwise import named

_COUNTED = "WithNumSegments"


def _bags_shape(data: Operand, indices: Operand, ids: Operand, count: Any = None) -> Shape:
    lengths = (*shape_rules.with_rank(indices, 1), *shape_rules.with_rank(ids, 1))
    shape_rules.merge_sizes(*lengths, what="numbers of indices and segment ids")
    rows = None if count is None else segments.given_count(count)
    shape = shape_rules.with_rank_at_least(data, 1)
    return None if shape is None else (rows, *shape[1:])


def _require_below(cx: Context, name: str, given: Array, limit: Size) -> None:
    if not is_surely_in_range(cx, given, limit):
        segments.require_in_range(cx, (given >= 0) & (given < limit), name, given, limit)


def _scaled(cx: Context, kind: str, totals: Array, ids: Array) -> Array:
    if kind == "Sum":
        return totals
    sizes = segments.segment_sizes(cx, ids, totals.shape[0], totals).astype(totals.dtype)
    return totals / (sizes if kind == "Mean" else cx.xp.sqrt(sizes))


def pooled(cx: Context, kind: str, rows: Array, ids: Array, count: Size) -> Array:
    """Give the Sum, Mean or SqrtN of the rows with each id, which must be below `count`."""
    return _scaled(cx, kind, segments.reduce_rows(cx, "Sum", rows, ids, count), ids)


def shares(cx: Context, kind: str, grad: Array, ids: Array) -> Array:
    """Give the gradient of the rows that were `pooled`."""
    _require_below(cx, "segment_ids", ids, grad.shape[0])
    return cx.xp.take(_scaled(cx, kind, grad, ids), ids, 0)


def _row_count(x: Tensor) -> Tensor:
    return raw.GatherV2(shape_of(x), 0, 0)


def _forward_op(name: str, kind: str, *, doc: str) -> Callable[..., Tensor]:
    op_type = "SparseSegment" + kind

    @kernel(op_type, shape=_bags_shape, host=True, bounded=True)
    @kernel(op_type + _COUNTED, shape=_bags_shape, concrete=["num_segments"])
    def compute(
        cx: Context, data: Array, indices: Array, ids: Array, count: Any = None, *, op: Operation
    ) -> Array:
        segments.require_sorted(cx, ids)
        count = segments.implied_count(cx, ids, op) if count is None else count.item()
        _require_below(cx, "indices", indices, data.shape[0])
        _require_below(cx, "segment_ids", ids, count)
        return pooled(cx, kind, cx.xp.take(data, indices, 0), ids, count)

    @gradient(op_type, op_type + _COUNTED)
    def differentiate(op: Operation, grad: Any) -> list[Tensor | None]:
        data, indices, ids = op.inputs[:3]
        if kind == "Sum":
            result = raw.UnsortedSegmentSum(raw.GatherV2(grad, ids, 0), indices, _row_count(data))
        else:
            result = raw.build(op_type + "Grad", grad, indices, ids, _row_count(data))
        return [result, *[None] * (len(op.inputs) - 1)]

    def build(
        data: TensorLike,
        indices: TensorLike,
        segment_ids: TensorLike,
        name: str | None = None,
        num_segments: TensorLike = None,
    ) -> Tensor:
        if num_segments is None:
            return raw.build(op_type, data, indices, segment_ids, name=name)
        return raw.build(op_type + _COUNTED, data, indices, segment_ids, num_segments, name=name)

    return named(build, name, doc)


def _backward_op(kind: str) -> None:
    op_type = "SparseSegment" + kind

    @kernel(op_type + "Grad", shape=_bags_shape, concrete=["output_dim0"])
    def compute(cx: Context, grad: Array, indices: Array, ids: Array, rows: Array) -> Array:
        _require_below(cx, "indices", indices, rows.item())
        return segments.reduce_rows(cx, "Sum", shares(cx, kind, grad, ids), indices, rows.item())

    @gradient(op_type + "Grad")
    def differentiate(op: Operation, grad: Any) -> tuple[Tensor, None, None, None]:
        first, indices, ids, _ = op.inputs
        return (
            raw.build(op_type + _COUNTED, grad, indices, ids, _row_count(first)),
            None,
            None,
            None,
        )


sparse_segment_sum = _forward_op(
    "sparse_segment_sum",
    "Sum",
    doc="Gather the rows at `indices`, and sum those that share a sorted segment id.",
)
sparse_segment_mean = _forward_op(
    "sparse_segment_mean",
    "Mean",
    doc="Gather the rows at `indices`, and average those that share a sorted segment id.",
)
sparse_segment_sqrt_n = _forward_op(
    "sparse_segment_sqrt_n",
    "SqrtN",
    doc="Gather the rows at `indices`, and divide each segment's sum by the root of its size.",
)
_backward_op("Mean")
_backward_op("SqrtN")
