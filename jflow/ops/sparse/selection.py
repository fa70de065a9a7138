"""Ops that keep some elements of a sparse tensor, or add some."""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow.graph import arguments, errors, raw, shape_rules
from jflow.graph.composite import IndexedSlices, SparseTensor
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, xla_lowering
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays.combining import combine_at
from jflow.ops.arrays.masking import first_rows
from jflow.ops.sparse import coordinates


def sparse_retain(sp_input: Any, to_retain: TensorLike) -> SparseTensor:
    """Keep the elements for which `to_retain`, a bool for each listed value, is true."""
    indices, values, dense_shape = coordinates.parts(sp_input)
    mask = convert(to_retain)
    mask.shape.with_rank(1).merge_with(values.shape)
    kept = raw.Reshape(raw.Where(mask), [-1])
    return SparseTensor(raw.GatherV2(indices, kept, 0), raw.GatherV2(values, kept, 0), dense_shape)


def sparse_mask(a: IndexedSlices, mask_indices: TensorLike, name: str | None = None) -> Any:
    """Remove the slices whose indices are in `mask_indices`."""
    with name_scope(name, "sparse_mask", [a, mask_indices]) as scope:
        indices, kept = raw.ListDiff(a.indices, mask_indices)
        return IndexedSlices(raw.GatherV2(a.values, kept, 0, name=scope), indices, a.dense_shape)


def sparse_slice(
    sp_input: Any, start: TensorLike, size: TensorLike, name: str | None = None
) -> SparseTensor:
    """Cut out a box, which is clipped to the dense shape."""
    return SparseTensor(*raw.SparseSlice(*coordinates.parts(sp_input), start, size, name=name))


def _slice_shapes(indices: Operand, values: Operand, shape: Operand, *box: Operand) -> list[Shape]:
    _, rank = coordinates.count_and_rank(indices, values, shape)
    lengths = (shape_rules.with_rank(vector, 1)[0] for vector in box)
    return coordinates.sparse_shapes(None, shape_rules.merge_sizes(rank, *lengths, what="ranks"))


@kernel("SparseSlice", shape=_slice_shapes, host=True)
def _slice(
    cx: Context, indices: Array, values: Array, shape: Array, start: Array, size: Array
) -> list[Array]:
    moved = indices - start
    inside = ((moved >= 0) & (moved < size)).all(1)
    return [moved[inside], values[inside], np.minimum(size, shape - start).clip(0)]


@gradient("SparseSlice")
def _slice_gradient(op: Operation, _: Any, grad: Tensor, __: Any) -> Any:
    indices, _, _, start, _ = op.inputs
    return None, raw.SparseSliceGrad(grad, indices, start, op.outputs[0]), None, None, None


def _value_for_each_index(grad: Operand, indices: Operand, *_: Operand) -> Shape:
    return shape_rules.with_rank(indices, 2)[:1]


@kernel("SparseSliceGrad", shape=_value_for_each_index, host=True)
def _slice_grad(cx: Context, grad: Array, indices: Array, start: Array, kept: Array) -> Array:
    return coordinates.values_at(indices, kept + start, grad)


def sparse_split(
    keyword_required: None = None,
    sp_input: Any = None,
    num_split: int | None = None,
    axis: TensorLike = None,
    name: str | None = None,
    split_dim: TensorLike = None,
) -> list[SparseTensor]:
    """Cut `axis` into `num_split` pieces, the first of which are one longer if need be."""
    axis = arguments.renamed("axis", axis, "split_dim", split_dim)
    if keyword_required is not None or sp_input is None or num_split is None or axis is None:
        raise ValueError("Call sparse_split with the keywords sp_input, num_split and axis.")
    pieces = raw.SparseSplit(axis, *coordinates.parts(sp_input), num_split=num_split, name=name)
    return [SparseTensor(*piece) for piece in zip(*pieces)]


def _split_shapes(axis: Operand, *sparse: Operand, num_split: int) -> list[Shape]:
    shape_rules.with_rank(axis, 0)
    _, rank = coordinates.count_and_rank(*sparse)
    return [shape for shape in coordinates.sparse_shapes(None, rank) for _ in range(num_split)]


@kernel("SparseSplit", shape=_split_shapes, host=True)
def _split(
    cx: Context, axis: Array, indices: Array, values: Array, shape: Array, *, num_split: int
) -> list[Array]:
    if not (0 <= axis < len(shape) and num_split <= shape[axis]):
        raise errors.invalid(f"cannot cut axis {axis} of {shape.tolist()} into {num_split} pieces.")
    along = np.arange(len(shape)) == axis
    lengths = shape[axis] // num_split + (np.arange(num_split) < shape[axis] % num_split)
    pieces = [
        _slice(cx, indices, values, shape, along * start, np.where(along, length, shape))
        for start, length in zip(lengths.cumsum() - lengths, lengths)
    ]
    return [part for parts in zip(*pieces) for part in parts]


def sparse_fill_empty_rows(
    sp_input: Any, default_value: TensorLike, name: str | None = None
) -> tuple[SparseTensor, Tensor]:
    """Put `default_value` at the start of each empty row, and say which rows those were."""
    indices, values, dense_shape = coordinates.parts(sp_input)
    with name_scope(name, "SparseFillEmptyRows", [indices]):
        *filled, was_empty, _ = raw.SparseFillEmptyRows(indices, values, dense_shape, default_value)
        return SparseTensor(filled[0], filled[1], dense_shape), was_empty


def _filled_shapes(
    indices: Operand, values: Operand, shape: Operand, default: Operand
) -> list[Shape]:
    count, rank = coordinates.count_and_rank(indices, values, shape)
    shape_rules.with_rank(default, 0)
    if rank == 0:
        raise ValueError("needs a tensor that has rows, not a scalar.")
    return [(None, rank), (None,), (coordinates.static_sizes(shape) or (None,))[:1], (count,)]


@kernel(
    "SparseFillEmptyRows", shape=_filled_shapes, host=True, bounded=True, concrete=["dense_shape"]
)
def _fill_empty_rows(
    cx: Context, indices: Array, values: Array, shape: Array, default: Array
) -> list[Array]:
    sources, rows, empty = filling_order(cx, indices[:, 0], shape)
    if sources is None:
        return [indices.copy(), values.copy(), empty, np.arange(len(values))]
    filled = with_default(cx, indices, np.int64(0), sources)
    filled[:, 0] = rows
    places = np.empty(len(values) + 1, np.int64)
    places[sources] = np.arange(len(sources))
    return [filled, with_default(cx, values, default, sources), empty, places[:-1]]


def filling_order(
    cx: Context, rows: np.ndarray, shape: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray, np.ndarray]:
    """Sort elements by their rows, together with a new one for each empty row, in NumPy.

    This gives where each comes from, which for a new one is just past the end, or None if nothing
    moves. Then come the row of each, and whether each row was empty.
    """
    coordinates.check_bounds(cx, rows[:, None], shape[:1])
    empty = np.ones(coordinates.known_sizes(shape)[0], bool)
    empty[rows] = False
    added = empty.nonzero()[0]
    if not len(added) and not np.count_nonzero(rows[1:] < rows[:-1]):
        return None, rows, empty
    all_rows = np.concatenate([rows, added])
    order = all_rows.argsort(kind="stable")  # As a rule, this only merges two runs.
    return np.minimum(order, len(rows)), all_rows.take(order), empty


def traced_filling_order(
    cx: Context, rows: Array, shape: Array, is_kept: Array, op: Operation
) -> tuple[Array, Array, Array]:
    """The same for the elements that are kept. Each row has a new one, which is last if unused."""
    xp, count, given = cx.xp, coordinates.known_sizes(shape)[0], rows.shape[0]
    cx.require(~is_kept | (rows >= 0) & (rows < count), "")
    rows = xp.where(is_kept, rows, count)
    empty = xp.ones(count, bool).at[rows].set(False, mode="drop")
    all_rows = xp.concatenate([rows, xp.where(empty, xp.arange(count), count)])
    size = cx.size(empty.sum() + is_kept.sum(), (op, 0), given + count)
    order = first_rows(xp.argsort(all_rows), size)
    return xp.minimum(order, xp.asarray(given)), xp.take(all_rows, order, mode="clip"), empty


def with_default(cx: Context, values: Array, default: Array, sources: Array) -> Array:
    """Gather rows, of which the one just past the end is filled with `default`."""
    last = cx.xp.full((1, *values.shape[1:]), default, values.dtype)
    return cx.xp.concatenate([values, last]).take(sources, 0, mode="clip")


@xla_lowering("SparseFillEmptyRows")
def _traced_fill(
    cx: Context, indices: Array, values: Array, shape: Array, default: Array, *, op: Operation
) -> list[Array]:
    xp, given = cx.xp, values.shape[0]
    sources, rows, empty = traced_filling_order(cx, indices[:, 0], shape, xp.ones(given, bool), op)
    filled = with_default(cx, indices, np.int64(0), sources).at[:, 0].set(rows)
    places = xp.zeros(given, np.int64).at[sources].set(xp.arange(sources.shape[0]), mode="drop")
    return [filled, with_default(cx, values, default, sources), empty, places]


@gradient("SparseFillEmptyRows")
def _fill_empty_rows_gradient(op: Operation, _: Any, grad: Tensor, *__: Any) -> Any:
    values_grad, default_grad = raw.SparseFillEmptyRowsGrad(op.outputs[3], grad)
    return None, values_grad, None, default_grad


@kernel("SparseFillEmptyRowsGrad", shape=lambda places, grad: [places.shape, ()])
def _fill_empty_rows_grad(cx: Context, places: Array, grad: Array) -> list[Array]:
    added = combine_at(cx, cx.xp.ones(grad.shape, bool), places, False)
    return [cx.xp.asarray(grad)[places], (grad * added).sum(dtype=grad.dtype)]
