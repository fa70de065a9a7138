"""Sorting, selecting the largest elements, and searching sorted ones."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules, static
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, no_gradient, xla_lowering
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays import gathering, measuring
from jflow.ops.maths import extremes, precision

no_gradient("InTopK", "InTopKV2", "LowerBound", "UpperBound")

# A pass for each of the top elements beats a partition if they are so few, and the rows so long.
_MOST_PICKED = 16
_LEAST_PICKED_FROM = 32
_LEAST_PACKED, _PACKED_TYPES = 512, (np.float32, np.int32)
# Rows that are so many, with so few values each, are searched all at once.
_LEAST_ROWS, _MOST_VALUES = 64, 64


def top_k(input: TensorLike, k: Any = 1, sorted: bool = True, name: str | None = None) -> Any:
    """Give the `k` largest along the last axis, always sorted. Of equals, the first comes first."""
    return raw.TopKV2(input, k, sorted=sorted, name=name)


def _scalar(operand: Operand) -> int | None:
    shape_rules.with_rank(operand, 0)
    if operand.value is not None and operand.value < 0:
        raise ValueError(f"needs '{operand.name}' not to be negative, but it is {operand.value}.")
    return None if operand.value is None else operand.value.item()


def _top_shape(x: Operand, count: Operand | None = None, *, k: int | None = None) -> Shape:
    k = k if count is None else _scalar(count)
    shape = shape_rules.with_rank_at_least(x, 1)
    if shape is not None and None not in (k, shape[-1]) and shape[-1] < k:
        raise ValueError(f"cannot take the top {k} from the last axis of {show(shape)}.")
    return shape and (*shape[:-1], k)


@kernel("TopK", shape=_top_shape, ignores=["sorted"])
@kernel("TopKV2", shape=_top_shape, concrete=["k"], ignores=["sorted"])
def _top_k(cx: Context, x: Array, count: Array = None, *, k: int = 0) -> tuple[Array, Array]:
    k = k if count is None else count.item()
    if k == 0 or x.size == 0:
        return x[..., :k], np.zeros((*x.shape[:-1], k), np.int32)
    indices = _top_indices(_sortable(extremes.without_nan(cx, x, precision.lowest(x.dtype))), k)
    return _taken(x, indices), indices.astype(np.int32)


@xla_lowering("TopK", "TopKV2")
def _traced_top_k(cx: Context, x: Array, count: Array = None, *, k: int = 0) -> tuple[Array, Array]:
    from jax import lax

    k = k if count is None else count.item()
    if k == 0 or x.size == 0:
        return NotImplemented
    keys = extremes.without_nan(cx, x, precision.lowest(x.dtype))
    is_packable = cx.is_whole_on_cpu(x) and x.dtype in _PACKED_TYPES and isinstance(k, int)
    if is_packable and k > max(x.shape[-1] // 4, _MOST_PICKED):
        indices = lax.sort(_packed(cx.xp.asarray(keys)), is_stable=False)[..., :k].astype(np.int32)
    elif precision.is_integer(x):
        return tuple(lax.top_k(x, k))
    else:  # XLA would put -0 below 0.
        indices = lax.top_k(cx.xp.where(keys == 0, 0, keys), k)[1]
    return cx.xp.take_along_axis(x, indices, -1, mode="promise_in_bounds"), indices


def _taken(x: Array, indices: Array) -> Array:
    """Do `take_along_axis` for the last axis, in a third of the time."""
    starts = np.arange(0, x.size, x.shape[-1]).reshape(*x.shape[:-1], 1)
    return x.take(starts + indices)


def _sortable(x: Array) -> Array:
    return x.astype(np.float32) if x.dtype.itemsize == 2 else x


def _picked(x: Array, k: int) -> Array | None:
    """Find the largest element `k` times, unless that gets down to the least of its dtype."""
    rows, least = np.array(x, order="C").reshape(-1, x.shape[-1]), precision.lowest(x.dtype)
    numbers, found = np.arange(len(rows)), np.empty((len(rows), k), np.intp)
    for column in found.T:
        column[:] = rows.argmax(-1)
        last, rows[numbers, column] = rows[numbers, column], least
    return found.reshape(*x.shape[:-1], k) if (last > least).all() else None


def _top_indices(x: Array, k: int) -> Array:
    size = x.shape[-1]
    if k == 1:
        return x.argmax(-1, keepdims=True)
    are_few = k <= _MOST_PICKED and size > _LEAST_PICKED_FROM * k
    if are_few and (picked := _picked(x, k)) is not None:
        return picked
    if size > 16 * k:
        # Sorting only what reaches the k-th value is far cheaper, unless ties add more.
        chosen = x >= np.partition(x, size - k)[..., size - k, None]
        if (chosen.sum(-1) == k).all():
            candidates = np.flatnonzero(chosen).reshape(*x.shape[:-1], k) % size
            order = _top_indices(_taken(x, candidates), k)
            return _taken(candidates, order)
    if x.dtype == np.int64 and x.size >= _LEAST_PACKED and ((low := x.astype(np.int32)) == x).all():
        x = low
    if x.size >= _LEAST_PACKED and x.dtype in _PACKED_TYPES:
        packed = _packed(x)
        packed.sort()
        return packed[..., :k] & 0xFFFFFFFF
    return size - 1 - np.argsort(x[..., ::-1], kind="stable")[..., : -k - 1 : -1]


def _packed(x: Array) -> Array:
    """Join 32-bit numbers to their indices, so that an unstable sort puts the largest first."""
    if x.dtype.kind == "f":
        bits = x.view(np.int32)
        signs = bits >> 31
        x = ((bits & 0x7FFFFFFF) ^ signs) - signs
    packed = (~x).astype(np.int64)
    packed <<= 32
    packed |= np.arange(x.shape[-1])
    return packed


@gradient("TopK", "TopKV2")
def _top_k_gradient(op: Operation, grad: Tensor, _: Any) -> list[Tensor | None]:
    x, indices = op.inputs[0], op.outputs[1]
    shape = measuring.shape(x)
    starts = raw.Range(0, raw.Prod(shape[:-1], 0), 1) * shape[-1]
    places = indices + raw.Reshape(starts, raw.ConcatV2([shape[:-1], [1]], 0))
    flat = raw.UnsortedSegmentSum(grad, places, measuring.size(x))
    return [raw.Reshape(flat, shape), None][: len(op.inputs)]


def in_top_k(
    predictions: TensorLike, targets: TensorLike, k: Any, name: str | None = None
) -> Tensor:
    """Ties count as in. A target that is out of range, or a row that is not finite, does not."""
    with name_scope(name, "in_top_k"):
        return raw.InTopKV2(predictions, targets, k, name=name)


def _in_top_shape(predictions: Operand, targets: Operand, *_: Operand) -> Shape:
    counts = shape_rules.with_rank(predictions, 2)[0], *shape_rules.with_rank(targets, 1)
    return (shape_rules.merge_sizes(*counts, what="numbers of predictions and targets"),)


@kernel("InTopK", "InTopKV2", shape=_in_top_shape)
def _in_top_k(
    cx: Context, scores: Array, targets: Array, count: Array = None, *, k: int = 0
) -> Array:
    rows, classes = scores.shape
    if classes == 0:
        return np.zeros(rows, bool)
    clipped = cx.xp.minimum(cx.xp.maximum(targets, 0), classes - 1)
    better = scores > gathering.pick(cx, scores, (cx.xp.arange(rows), clipped))[:, None]
    is_valid = (clipped == targets) & cx.xp.isfinite(scores).all(1)
    return is_valid & (better.sum(1, np.int32) < (k if count is None else count))


def nth_element(
    input: TensorLike, n: Any, reverse: bool = False, name: str | None = None
) -> Tensor:
    """Give what would be at index `n` of the last axis after sorting it."""
    return raw.NthElement(input, n, reverse=reverse, name=name)


def _nth_shape(x: Operand, n: Operand) -> Shape:
    index, shape = _scalar(n), shape_rules.with_rank_at_least(x, 1)
    if shape is not None and None not in (index, shape[-1]) and index >= shape[-1]:
        raise ValueError(f"cannot take element {index} from the last axis of {show(shape)}.")
    return shape and shape[:-1]


@kernel("NthElement", shape=_nth_shape, concrete=["n"])
def _nth_element(cx: Context, x: Array, n: Array, *, reverse: bool) -> Array:
    index = _rank_from_lowest(x, n, reverse)
    return np.partition(_sortable(x), index)[..., index].astype(x.dtype)


@xla_lowering("NthElement")
def _traced_nth_element(cx: Context, x: Array, n: Array, *, reverse: bool) -> Array:
    return cx.xp.sort(x)[..., _rank_from_lowest(x, n, reverse)]


def _rank_from_lowest(x: Array, n: Array, reverse: bool) -> int:
    return x.shape[-1] - 1 - n.item() if reverse else n.item()


@gradient("NthElement")
def _nth_element_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, None]:
    ties = raw.Equal(raw.ExpandDims(op.outputs[0], -1), op.inputs[0])
    shares = measuring.as_type(ties, grad.dtype)
    return shares / raw.Sum(shares, -1, keep_dims=True) * raw.ExpandDims(grad, -1), None


def sort(
    values: TensorLike, axis: Any = -1, direction: str = "ASCENDING", name: str | None = None
) -> Tensor:
    """Give the values in order along `axis`, by default the last and ascending."""
    with name_scope(name, "sort", [values]):
        return _sorted(values, axis, direction, want_indices=False)


def argsort(
    values: TensorLike,
    axis: Any = -1,
    direction: str = "ASCENDING",
    stable: bool = False,
    name: str | None = None,
) -> Tensor:
    """Give the indices that would sort an axis. The sort is always stable."""
    with name_scope(name, "argsort", [values]):
        return _sorted(values, axis, direction, want_indices=True)


def _sorted(values: TensorLike, axis: Any, direction: str, want_indices: bool) -> Tensor:
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"A sort's direction is ASCENDING or DESCENDING, not {direction!r}.")
    axis = static.constant_value(axis)
    if axis is None or np.ndim(axis):
        raise ValueError("A sort needs its axis to be a constant scalar.")
    x, axis = convert(values, name="values"), int(axis)
    shape = x._shape
    if shape is not None and not -len(shape) <= axis < len(shape):
        raise ValueError(f"Cannot sort axis {axis} of {x!r}.")
    mirror = _mirrored if direction == "ASCENDING" else convert
    x = _swap_with_last(x, axis)
    top = top_k(mirror(x), measuring.shape(x)[-1])
    result = _swap_with_last(top.indices if want_indices else mirror(top.values), axis)
    result.set_shape(shape)
    return result


def _mirrored(x: Tensor) -> Tensor:
    """Reverse the order of values, without the overflow that negating an integer can give."""
    return (x.dtype.min + x.dtype.max) - x if x.dtype.is_integer else -x


def _swap_with_last(x: Tensor, axis: int) -> Tensor:
    if axis == -1 or (x._shape is not None and axis == len(x._shape) - 1):
        return x
    axes = raw.Range(0, measuring.rank(x), 1)
    parts = [axes[:axis], axes[-1:], axes[axis:][1:][:-1], axes[axis:][:1]]
    if x._shape is None:
        # Where `axis` turns out to be the last, the final part repeats it.
        return raw.Transpose(x, raw.ConcatV2(parts, 0)[: raw.Rank(x)])
    return raw.Transpose(x, raw.ConcatV2(parts, 0))


def searchsorted(
    sorted_sequence: TensorLike,
    values: TensorLike,
    side: str = "left",
    out_type: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Find where each value belongs in the matching sorted row, along the last axis."""
    if side not in ("left", "right"):
        raise ValueError(f"tf.searchsorted needs side to be 'left' or 'right', not {side!r}.")
    sequence = convert(sorted_sequence)
    values = convert(values, preferred_dtype=sequence.dtype)
    shapes = [measuring.shape(x) for x in (sequence, values)]
    rows = [
        raw.Reshape(x, [raw.Prod(s[:-1], 0), s[-1]]) for x, s in zip((sequence, values), shapes)
    ]
    op_type = "LowerBound" if side == "left" else "UpperBound"
    return raw.Reshape(raw.build(op_type, *rows, out_type=out_type, name=name), shapes[1])


def _bounds_shape(sequences: Operand, values: Operand) -> Shape:
    (rows, _), (count, width) = (shape_rules.with_rank(x, 2) for x in (sequences, values))
    return shape_rules.merge_sizes(rows, count, what="numbers of rows"), width


@kernel("LowerBound", shape=_bounds_shape)
def _lower_bound(cx: Context, sequences: Array, values: Array, *, out_type: DType) -> Array:
    found = search_rows(cx, sequences, values, "left").astype(out_type._numpy)
    # No element is less than NaN, which both libraries sort last.
    return cx.xp.where(values != values, 0, found)


@kernel("UpperBound", shape=_bounds_shape)
def _upper_bound(cx: Context, sequences: Array, values: Array, *, out_type: DType) -> Array:
    return search_rows(cx, sequences, values, "right").astype(out_type._numpy)


def search_rows(cx: Context, sequences: Array, values: Array, side: str) -> Array:
    """Apply `searchsorted` to each row of `sequences` and that of `values`."""
    search = functools.partial(cx.xp.searchsorted, side=side)
    if cx.traced:
        import jax

        return jax.vmap(search)(sequences, values)
    if len(values) >= _LEAST_ROWS and values.shape[1] <= _MOST_VALUES and sequences.size:
        return _bisected(sequences, values, np.less if side == "left" else np.less_equal)
    return np.array(list(map(search, sequences, values)), np.intp).reshape(values.shape)


def _bisected(sequences: Array, values: Array, precedes: np.ufunc) -> Array:
    flat, length = sequences.ravel(), sequences.shape[1]
    starts = np.arange(0, flat.size, length)[:, None]
    places = starts.repeat(values.shape[1], 1)
    while length > 1:
        half = length // 2
        places += precedes(flat[half - 1 :].take(places), values) * half
        length -= half
    places += precedes(flat.take(places), values)
    return np.where(values != values, sequences.shape[1], places - starts)
