"""Reducing the rows that share an id.

The sorted ops find the number of segments from the last id, so only a program that pads can have
them. The unsorted ones are told it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.symbolic import Size, hint
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays.combining import combine_rows
from jflow.ops.arrays.gathering import is_surely_in_range
from jflow.ops.maths import casts, extremes, precision
from jflow.ops.maths.broadcasting import shape_of
from jflow.ops.maths.elementwise import conjugate, named
from jflow.ops.maths.selection import route

# Each reduction's NumPy function, its method of JAX's `.at[]`, and its result for no rows.
_REDUCTIONS: dict[str, tuple[np.ufunc, str, Callable[[np.dtype], Any]]] = {
    "Sum": (np.add, "add", lambda dtype: 0),
    "Prod": (np.multiply, "multiply", lambda dtype: 1),
    "Max": (np.maximum, "max", precision.lowest_finite),
    "Min": (np.minimum, "min", precision.highest_finite),
}

# From this many elements, a sparse product repays the cost of making its matrix.
_SPARSE_PRODUCT_SIZE = 1 << 15


def reduce_rows(cx: Context, kind: str, rows: Array, ids: Array, count: Size) -> Array:
    """Reduce `rows` into `count` segments by a vector of `ids` below it, dropping negative ones."""
    ufunc, method, empty = _REDUCTIONS[kind]
    shape, wide = (count, *rows.shape[1:]), precision.widen(rows)
    if cx.traced:
        places = cx.xp.full(shape, empty(rows.dtype), wide.dtype).at[ids]
        result = getattr(places, method)(wide, mode="drop", wrap_negative_indices=False)
        return precision.restore(result, rows.dtype)
    if ids.size and ids.item(ids.argmin()) < 0:
        wide, ids = wide[ids >= 0], ids[ids >= 0]
    if kind == "Sum" and wide.size >= max(_SPARSE_PRODUCT_SIZE, 2 * ids.size):
        result = _sum_by_product(wide.reshape(ids.size, -1), ids, hint(count)).reshape(shape)
    else:
        result = np.zeros((hint(count), *shape[1:]), wide.dtype)
        if kind != "Sum":
            result.fill(empty(rows.dtype))
        combine_rows(ufunc, result, ids, wide)
    return precision.restore(result, rows.dtype)


def _sum_by_product(rows: Array, ids: Array, count: int) -> Array:
    from scipy import sparse

    entries = np.ones(ids.size, rows.dtype), ids, np.arange(ids.size + 1)
    return sparse.csc_array(entries, shape=(count, ids.size)) @ rows


def segment_sizes(cx: Context, ids: Array, count: Size, like: Array) -> Array:
    """Count each segment's rows, as at least one, in a shape that broadcasts against `like`."""
    if cx.traced:
        sizes = reduce_rows(cx, "Sum", cx.xp.ones(ids.shape, np.int32), ids, count)
    else:
        sizes = np.bincount(ids, minlength=hint(count)).astype(np.int32)
    return cx.xp.maximum(sizes, 1).reshape((count,) + (1,) * (like.ndim - 1))


def require_in_range(cx: Context, valid: Array, name: str, ids: Array, limit: Size) -> None:
    def message() -> str:
        place = np.argwhere(~valid)[0].tolist()
        return f"failed: {name}{place or ''} = {ids[tuple(place)]} is out of range [0, {limit})."

    cx.require(valid, message)


def require_sorted(cx: Context, ids: Array) -> None:
    cx.require(ids[:1] >= 0, "needs segment ids that are not negative.")
    cx.require(
        ids[1:] >= ids[:-1],
        "failed: segment ids are not increasing.\nSort them, or use a tf.unsorted_segment_* op.",
    )


def implied_count(cx: Context, ids: Array, op: Operation) -> Size:
    """Count the segments of sorted ids."""
    last = ids.item(-1) if ids.size and not cx.traced else ids.max(initial=-1)
    return cx.size(last + 1, (op, 0))


def given_count(count: Operand) -> int | None:
    """Read a number of segments in a shape rule."""
    shape_rules.with_rank(count, 0)
    return None if count.value is None else shape_rules.shape_from(count)[0]


def _sorted_shape(data: Operand, ids: Operand) -> Shape:
    shape_rules.with_rank(ids, 1)
    shape = shape_rules.with_rank_at_least(data, 1)
    # The lengths are left to the kernel, since TensorFlow compares them only when it runs.
    return None if shape is None else (None, *shape[1:])


def _sorted_op(kind: str, *, doc: str) -> Callable[..., Tensor]:
    @kernel("Segment" + kind, shape=_sorted_shape, host=True, bounded=True)
    def compute(cx: Context, data: Array, ids: Array, *, op: Operation) -> Array:
        cx.require(
            ids.shape[0] == data.shape[0],
            lambda: f"needs a segment id for each of {len(data)} rows, but got {len(ids)}.",
        )
        require_sorted(cx, ids)
        count = implied_count(cx, ids, op)
        if kind == "Mean":
            total = reduce_rows(cx, "Sum", precision.widen(data), ids, count)
            sizes = segment_sizes(cx, ids, count, data)
            if precision.is_integer(data):
                return ((total - cx.xp.fmod(total, sizes)) // sizes).astype(data.dtype)
            return (total / sizes).astype(data.dtype)
        if kind in ("Sum", "Prod"):
            return reduce_rows(cx, kind, data, ids, count)
        # Here, unlike in the unsorted ops, the extreme of an empty segment is zero.
        worst = (precision.lowest if kind == "Max" else precision.highest)(data.dtype)
        numbers = extremes.without_nan(cx, data, worst)
        if cx.traced:
            sizes = reduce_rows(cx, "Sum", cx.xp.ones(ids.shape, np.int32), ids, count)
            sizes = sizes.reshape(count, *[1] * (data.ndim - 1))
            places = cx.xp.full((count, *data.shape[1:]), worst).at[ids]
            lone = reduce_rows(cx, "Sum", data, ids, count)
            return cx.xp.where(sizes > 1, getattr(places, kind.lower())(numbers, mode="drop"), lone)
        result = np.full((hint(count), *data.shape[1:]), worst)
        combine_rows(_REDUCTIONS[kind][0], result, ids, numbers)
        sizes = np.bincount(ids)
        result[sizes == 0] = 0
        if numbers is not data:  # A segment of one row keeps its NaN.
            is_lone = sizes[ids] == 1
            result[ids[is_lone]] = data[is_lone]
        return result

    def build(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
        return raw.build("Segment" + kind, data, segment_ids, name=name)

    return named(build, f"segment_{kind.lower()}", doc)


segment_sum = _sorted_op(
    "Sum", doc="Sum the rows that share a sorted id; an id that is skipped gives 0."
)
segment_mean = _sorted_op(
    "Mean", doc="Average the rows that share a sorted id; an id that is skipped gives 0."
)
segment_prod = _sorted_op(
    "Prod", doc="Multiply the rows that share a sorted id; an id that is skipped gives 1."
)
segment_max = _sorted_op(
    "Max", doc="Give the maximum of the rows that share a sorted id; an id that is skipped gives 0."
)
segment_min = _sorted_op(
    "Min", doc="Give the minimum of the rows that share a sorted id; an id that is skipped gives 0."
)


def row_shape(data: Operand, indices: Operand) -> Shape:
    """Give the shape of what each of `indices` stands for in `data`."""
    if data.shape is None or indices.shape is None:
        return None
    if not shape_rules.compatible(data.shape[: indices.rank], indices.shape):
        raise ValueError(
            f"needs the shape of '{data.name}', {show(data.shape)}, to start with that of "
            f"'{indices.name}', {show(indices.shape)}."
        )
    return data.shape[indices.rank :]


def _unsorted_shape(data: Operand, ids: Operand, num_segments: Operand) -> Shape:
    count, row = given_count(num_segments), row_shape(data, ids)
    return None if row is None else (count, *row)


def _unsorted_op(kind: str, *, doc: str) -> Callable[..., Tensor]:
    @kernel("UnsortedSegment" + kind, shape=_unsorted_shape, concrete=["num_segments"])
    def compute(cx: Context, data: Array, ids: Array, num_segments: Array) -> Array:
        count = num_segments.item()
        if not is_surely_in_range(cx, ids, count):
            require_in_range(cx, ids < count, "segment_ids", ids, count)
        rows = data.reshape((ids.size, *data.shape[ids.ndim :]))
        return reduce_rows(cx, kind, rows, ids.reshape(-1), count)

    def build(
        data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
    ) -> Tensor:
        return raw.build("UnsortedSegment" + kind, data, segment_ids, num_segments, name=name)

    return named(build, f"unsorted_segment_{kind.lower()}", doc)


unsorted_segment_sum = _unsorted_op(
    "Sum", doc="Sum the rows that share an id, dropping negative ids; an unused id gives 0."
)
unsorted_segment_prod = _unsorted_op(
    "Prod", doc="Multiply the rows that share an id, dropping negative ids; an unused id gives 1."
)
unsorted_segment_max = _unsorted_op(
    "Max", doc="Give the maximum of the rows with each id, or the dtype's lowest for an unused id."
)
unsorted_segment_min = _unsorted_op(
    "Min", doc="Give the minimum of the rows with each id, or the dtype's highest for an unused id."
)


def unsorted_segment_mean(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> Tensor:
    """Average each segment. An empty one gives zeros."""
    with name_scope(name, "UnsortedSegmentMean", [data, segment_ids]):
        total, sizes = _totals_and_sizes(data, segment_ids, num_segments)
        return total / sizes


def unsorted_segment_sqrt_n(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> Tensor:
    """Sum each segment, and divide by the square root of its number of rows."""
    with name_scope(name, "UnsortedSegmentSqrtN", [data, segment_ids]):
        total, sizes = _totals_and_sizes(data, segment_ids, num_segments)
        return total / raw.Sqrt(sizes)


def _totals_and_sizes(data: TensorLike, ids: TensorLike, count: TensorLike) -> tuple[Tensor, Any]:
    data, ids = convert(data, name="data"), convert(ids, name="segment_ids")
    total = unsorted_segment_sum(data, ids, count)
    return total, _per_row(
        raw.Maximum(unsorted_segment_sum(_ones(ids, total), ids, count), 1), total
    )


def _ones(ids: Tensor, like: Tensor) -> Tensor:
    return raw.Fill(shape_of(ids), convert(1, like.dtype))


def _per_row(values: Tensor, like: Tensor) -> Tensor:
    """Add trailing axes to `values`, so that it broadcasts along the leading ones of `like`."""
    if values._shape is None or like._shape is None:
        ones = raw.Fill([raw.Rank(like) - raw.Rank(values)], 1)
        return raw.Reshape(values, raw.ConcatV2([raw.Shape(values), ones], 0))
    for _ in like._shape[len(values._shape) :]:
        values = raw.ExpandDims(values, -1)
    return values


def _is_sorted(op: Operation) -> bool:
    """Only the unsorted reductions take the number of segments, as a third input."""
    return len(op.inputs) == 2


def _spread(op: Operation, per_segment: Any) -> Tensor:
    """Give each input row of `op` its segment's value, or zeros if it was dropped."""
    ids = op.inputs[1]
    if _is_sorted(op):
        return raw.GatherV2(per_segment, ids, 0)
    rows = raw.GatherV2(per_segment, raw.Maximum(ids, 0), 0)
    return raw.SelectV2(_per_row(ids >= 0, rows), rows, 0)


def _regroup(op: Operation, kind: str, rows: Tensor) -> Tensor:
    """Reduce other rows into the same segments as `op`."""
    family = "" if _is_sorted(op) else "Unsorted"
    return raw.build(f"{family}Segment{kind}", rows, *op.inputs[1:])


def _of_data(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [grad, *[None] * (len(op.inputs) - 1)]


@gradient("SegmentSum", "UnsortedSegmentSum")
def _sum_gradient(op: Operation, grad: Any) -> list[Tensor | None]:
    return _of_data(op, _spread(op, grad))


@gradient("SegmentMean")
def _mean_gradient(op: Operation, grad: Any) -> list[Tensor | None]:
    rows = _spread(op, grad)
    sizes = _spread(op, _regroup(op, "Sum", _ones(op.inputs[1], rows)))
    return _of_data(op, raw.Div(rows, _per_row(sizes, rows)))


@gradient("SegmentMax", "SegmentMin", "UnsortedSegmentMax", "UnsortedSegmentMin")
def _extreme_gradient(op: Operation, grad: Any) -> list[Tensor | None]:
    """Share the gradient equally among the rows that tie."""
    wins = raw.Equal(op.inputs[0], _spread(op, op.outputs[0]))
    winners = raw.Maximum(_regroup(op, "Sum", casts.cast(wins, grad.dtype)), 1)
    return _of_data(op, route(wins, _spread(op, raw.Div(grad, winners)))[0])


@gradient("SegmentProd", "UnsortedSegmentProd")
def _prod_gradient(op: Operation, grad: Any) -> list[Tensor | None]:
    """Multiply by the rest of the segment, leaving zeros out of the division."""
    data = op.inputs[0]
    is_zero = raw.Equal(data, 0)
    nonzero, zeros = raw.SelectV2(is_zero, 1, data), casts.cast(is_zero, data.dtype)
    others = raw.Div(_spread(op, _regroup(op, "Prod", nonzero)), nonzero)
    no_other_zero = raw.Equal(_spread(op, _regroup(op, "Sum", zeros)), zeros)
    return _of_data(op, _spread(op, grad) * conjugate(raw.SelectV2(no_other_zero, others, 0)))
