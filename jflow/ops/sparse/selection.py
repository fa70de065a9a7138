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
from jflow.ops.arrays.stable_order import stable_order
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
    coordinates.check_bounds(cx, indices[:, :1], shape[:1])
    empty = np.bincount(indices[:, 0], minlength=coordinates.known_sizes(shape)[0]) == 0
    added = np.zeros((empty.sum(), len(shape)), np.int64)
    added[:, 0] = empty.nonzero()[0]
    all_indices = np.concatenate([indices, added])
    all_values = np.concatenate([values, np.full(len(added), default, values.dtype)])
    order = stable_order(all_indices[:, 0])
    places = combine_at(cx, np.empty_like(order), order, np.arange(len(order)))
    return [all_indices[order], all_values[order], empty, places[: len(values)]]


@xla_lowering("SparseFillEmptyRows")
def _traced_fill(
    cx: Context, indices: Array, values: Array, shape: Array, default: Array, *, op: Operation
) -> list[Array]:
    """Sort the elements together with one for each row, which is last unless the row is empty."""
    xp, rows, given = cx.xp, coordinates.known_sizes(shape)[0], values.shape[0]
    coordinates.check_bounds(cx, indices[:, :1], shape[:1])
    empty = xp.ones(rows, bool).at[indices[:, 0]].set(False, mode="drop")
    added = xp.zeros((rows, len(shape)), np.int64).at[:, 0].set(xp.arange(rows))
    order = xp.argsort(xp.concatenate([indices[:, 0], xp.where(empty, added[:, 0], rows)]))
    places = xp.zeros_like(order).at[order].set(xp.arange(given + rows), mode="drop")
    kept = first_rows(order, cx.size(empty.sum() + given, (op, 0), given + rows))
    parts = [indices, added], [values, xp.full(rows, default)]
    filled = [xp.take(xp.concatenate(each), kept, 0, mode="clip") for each in parts]
    return [*filled, empty, first_rows(places, given)]


@gradient("SparseFillEmptyRows")
def _fill_empty_rows_gradient(op: Operation, _: Any, grad: Tensor, *__: Any) -> Any:
    values_grad, default_grad = raw.SparseFillEmptyRowsGrad(op.outputs[3], grad)
    return None, values_grad, None, default_grad


@kernel("SparseFillEmptyRowsGrad", shape=lambda places, grad: [places.shape, ()])
def _fill_empty_rows_grad(cx: Context, places: Array, grad: Array) -> list[Array]:
    added = combine_at(cx, cx.xp.ones(grad.shape, bool), places, False)
    return [cx.xp.asarray(grad)[places], (grad * added).sum(dtype=grad.dtype)]
