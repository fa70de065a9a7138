"""The ops whose names start with Ragged."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from jflow.graph import raw, shape_rules
from jflow.graph.composite import IndexedSlices
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.dtypes import DType
from jflow.graph.errors import invalid
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor
from jflow.ops.arrays.gathering import require_in_range
from jflow.ops.ragged import partitions
from jflow.ops.sparse.coordinates import places_in_runs

no_gradient("RaggedRange", "RaggedTensorToVariant")

Parts = tuple[list[Array], Array]
"""The splits of each ragged axis, and the flat values."""


def _splits_of(lengths: Array) -> Array:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def _runs(starts: Array, lengths: Array, splits: Array) -> Array:
    """Count up from each start, for its length."""
    values = (starts - splits[:-1]).astype(starts.dtype, copy=False).repeat(lengths)
    values += np.arange(len(values), dtype=starts.dtype)
    return values


def _check_splits(cx: Context, nested_splits: Sequence[Array], values: Array) -> None:
    cx.require(values.ndim > 0, "needs values of rank 1 or more.")
    counts = [*(len(splits) - 1 for splits in nested_splits[1:]), len(values)]
    for splits, count in zip(nested_splits, counts):
        is_valid = len(splits) and splits[0] == 0 and splits[-1] == count
        problem = f"needs row splits that rise from 0 to the number of values, which is {count}."
        cx.require(is_valid and (splits[1:] >= splits[:-1]).all(), problem)


def _range_shapes(*bounds: Operand) -> list[Shape]:
    if any(x.shape is not None and x.rank > 1 for x in bounds):
        raise ValueError("needs starts, limits and deltas to be scalars or vectors.")
    vectors = [x.shape and x.shape[0] for x in bounds if x.shape != ()]
    rows = shape_rules.merge_sizes(*vectors, what="numbers of rows") if vectors else 1
    return [(None if rows is None else rows + 1,), (None,)]


@kernel("RaggedRange", shape=_range_shapes, host=True)
def _range(cx: Context, *bounds: Array) -> list[Array]:
    starts, limits, deltas = np.broadcast_arrays(*map(np.atleast_1d, bounds))
    cx.require(deltas != 0, "needs every delta to differ from 0.")
    steps = np.ceil((limits - starts) / deltas)
    cx.require(np.isfinite(steps), "needs finite starts and limits.")
    lengths = np.maximum(steps, 0).astype(np.int64)
    splits = _splits_of(lengths)
    if starts.dtype.kind == "i" and (deltas == 1).all():
        return [splits, _runs(starts, lengths, splits)]
    places = places_in_runs(lengths).astype(starts.dtype)
    return [splits, starts.repeat(lengths) + places * deltas.repeat(lengths)]


def _rows_at(parts: Parts, rows: Array) -> Parts:
    found = []
    for splits in parts[0]:
        starts = splits[rows]
        lengths = splits[rows + 1] - starts
        found.append(_splits_of(lengths))
        rows = _runs(starts, lengths, found[-1])
    return found, parts[1].take(rows, 0)


def _uniform(shape: Sequence[int]) -> list[Array]:
    """Give the splits that make every axis but the first of a dense shape ragged."""
    counts = np.cumprod(shape)
    return [np.arange(count + 1) * size for count, size in zip(counts, shape[1:])]


def _gather_shapes(
    splits: list[Operand], values: Operand, indices: Operand, *, OUTPUT_RAGGED_RANK: int
) -> list[Shape]:
    shape_rules.with_rank(indices, OUTPUT_RAGGED_RANK - len(splits) + 1)
    return [*[(None,)] * OUTPUT_RAGGED_RANK, values.shape and (None, *values.shape[1:])]


@kernel("RaggedGather", shape=_gather_shapes, host=True)
def _gather(cx: Context, splits: list[Array], values: Array, indices: Array) -> list[Array]:
    _check_splits(cx, splits, values)
    require_in_range(cx, indices, len(splits[0]) - 1)
    found, values = _rows_at((splits, values), indices.ravel())
    return [*_uniform(indices.shape), *found[0 if indices.ndim else 1 :], values]


@gradient("RaggedGather")
def _gather_gradient(op: Operation, *grads: Tensor) -> list[IndexedSlices | None]:
    *nested_splits, values, indices = op.inputs
    starts = raw.Reshape(indices, [-1])
    limits = starts + 1
    for splits in nested_splits:
        starts, limits = raw.GatherV2(splits, starts, 0), raw.GatherV2(splits, limits, 0)
    rows = partitions.ranges(starts, limits - starts)
    found = IndexedSlices(convert(grads[-1]), rows, raw.Shape(values))
    return [*[None] * len(nested_splits), found, None]


def _coordinates(nested_splits: Sequence[Array]) -> tuple[list[Array], list[int]]:
    """Give the places of the flat values on each outer axis, and the bounding sizes of those."""
    sizes = [len(nested_splits[0]) - 1]
    places = [np.arange(sizes[0])]
    for splits in nested_splits:
        lengths = splits[1:] - splits[:-1]
        along = _runs(np.zeros(len(lengths), np.int64), lengths, splits)
        places = [*(column.repeat(lengths) for column in places), along]
        sizes.append(lengths.max(initial=0))
    return places, sizes


def _sparse_shapes(splits: list[Operand], values: Operand) -> list[Shape]:
    rank = None if values.shape is None else values.rank + len(splits)
    count = shape_rules.size(values.shape)
    return [(count, rank), (count,), (rank,)]


@kernel("RaggedTensorToSparse", shape=_sparse_shapes, host=True)
def _to_sparse(cx: Context, splits: list[Array], values: Array) -> list[Array]:
    _check_splits(cx, splits, values)
    outer, sizes = _coordinates(splits)
    indices = np.empty((*values.shape, len(outer) + values.ndim - 1), np.int64)
    inner = np.indices(values.shape[1:], sparse=True)
    columns = [*(column.reshape(-1, *[1] * len(inner)) for column in outer), *inner]
    for axis, column in enumerate(columns):
        indices[..., axis] = column
    indices = indices.reshape(values.size, len(columns))
    return [indices, values.flatten(), np.array([*sizes, *values.shape[1:]])]


@gradient("RaggedTensorToSparse")
def _to_sparse_gradient(op: Operation, *grads: Tensor) -> list[Tensor | None]:
    return [*[None] * (len(op.inputs) - 1), raw.Reshape(grads[1], raw.Shape(op.inputs[-1]))]


def _as_splits(cx: Context, tensors: list[Array], kinds: Sequence[str]) -> list[Array]:
    found: list[Array] = []
    rows = None
    for tensor, kind in zip(tensors, kinds):
        if kind == "FIRST_DIM_SIZE":
            rows = int(tensor)
            continue
        if kind == "VALUE_ROWIDS" and rows is not None:
            cx.require(tensor[1:] >= tensor[:-1], "needs sorted value_rowids.")
            require_in_range(cx, tensor, rows, "value_rowids")
            tensor = _splits_of(np.bincount(tensor, minlength=rows))
        elif kind != "ROW_SPLITS":
            raise invalid(f"cannot read the row partitions {list(kinds)}.")
        found.append(tensor)
        rows = int(tensor[-1]) if len(tensor) else 0
    return found


def _dense_shape(shape: Operand, *others: object) -> Shape:
    sizes = shape.partial if shape.shape else None
    return None if sizes is None else tuple(None if n is None or n < 0 else n for n in sizes)


@kernel("RaggedTensorToTensor", shape=_dense_shape, host=True)
def _to_tensor(
    cx: Context,
    shape: Array,
    values: Array,
    default: Array,
    tensors: list[Array],
    *,
    row_partition_types: tuple[str, ...],
) -> Array:
    splits = _as_splits(cx, tensors, row_partition_types)
    _check_splits(cx, splits, values)
    places, sizes = _coordinates(splits)
    bounds = np.array([*sizes, *values.shape[1:]])
    cx.require(shape.shape in ((), bounds.shape), f"needs a shape of rank {len(bounds)}.")
    wanted = np.where(shape < 0, bounds, shape)
    fits = tuple(wanted[len(sizes) :]) == values.shape[1:] and default.ndim < values.ndim
    cx.require(fits, f"needs its shape and default value to fit values of shape {values.shape}.")
    dense = np.empty(wanted, values.dtype)
    dense[...] = default
    if (wanted < bounds).any():
        is_kept = np.all([column < size for column, size in zip(places, wanted)], 0)
        places, values = [column[is_kept] for column in places], values[is_kept]
    dense[tuple(places)] = values
    return dense


@dataclasses.dataclass(eq=False)
class _Variant:
    """A ragged tensor, or a dense one if it has no splits, as one element of an array."""

    splits: list[Array]
    values: Array


def _variant_shape(splits: list[Operand], values: Operand, *, batched_input: bool) -> Shape:
    bounds = splits[0].shape and splits[0].shape[0]
    return (bounds - 1 if bounds else None,) if batched_input else ()


@kernel("RaggedTensorToVariant", shape=_variant_shape, host=True)
def _to_variant(cx: Context, splits: list[Array], values: Array, *, batched_input: bool) -> Array:
    _check_splits(cx, splits, values)
    if not batched_input:
        return np.array(_Variant([each.copy() for each in splits], values.copy()))
    rows = (np.arange(*bounds) for bounds in itertools.pairwise(splits[0]))
    return np.array([_Variant(*_rows_at((splits[1:], values), each)) for each in rows], object)


def _decoded_shapes(encoded: Operand, *, output_ragged_rank: int) -> list[Shape]:
    return [*[(None,)] * output_ragged_rank, None]


@kernel("RaggedTensorFromVariant", shape=_decoded_shapes, host=True, ignores=["input_ragged_rank"])
def _from_variant(
    cx: Context, encoded: Array, *, output_ragged_rank: int, Tvalues: DType
) -> list[Array]:
    items, depth = encoded.ravel().tolist(), output_ragged_rank - encoded.ndim
    cx.require(
        all(
            isinstance(x, _Variant) and len(x.splits) == depth and x.values.dtype == Tvalues._numpy
            for x in items
        ),
        f"needs each element to hold a {Tvalues.name} tensor of ragged rank {depth}.",
    )
    if not encoded.ndim:
        return [*items[0].splits, items[0].values]
    cx.require(len({x.values.shape[1:] for x in items}) < 2, "needs values of one inner shape.")
    counts = [len(x.splits[0]) - 1 if depth else len(x.values) for x in items]
    inner = [[n for x in items for n in np.diff(x.splits[level])] for level in range(depth)]
    values = np.concatenate([x.values for x in items] or [np.empty(0, Tvalues._numpy)])
    return [*_uniform(encoded.shape), *map(_splits_of, [counts, *inner]), values]
