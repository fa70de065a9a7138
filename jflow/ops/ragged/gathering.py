"""Picking from ragged tensors, and with ragged indices or masks."""

from __future__ import annotations

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.static import constant_value
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays import masking
from jflow.ops.arrays.measuring import as_type
from jflow.ops.host.assertions import assert_equal, assert_less, assert_non_negative
from jflow.ops.maths.casts import cast
from jflow.ops.ragged import partitions
from jflow.ops.ragged.dense import as_ragged, with_ragged_rank
from jflow.ops.ragged.joining import concat
from jflow.ops.ragged.partitions import checked, same_splits, up_to
from jflow.ops.ragged.rows import take
from jflow.ops.ragged.tensor import (
    RaggedTensor,
    Rows,
    as_rows,
    count_rows,
    ragged,
    ragged_rank_of,
    splits_dtype,
)


def _rank(x: Rows, what: str) -> int:
    if x.shape.ndims is None:
        raise ValueError(f"The rank of {what} must be known. Give it one with set_shape.")
    return x.shape.ndims


def gather(
    params: TensorLike,
    indices: TensorLike,
    validate_indices: object = None,
    axis: TensorLike = None,
    batch_dims: int = 0,
) -> Rows:
    if batch_dims or (axis is not None and constant_value(convert(axis)) != 0):
        raise ValueError("A gather with a RaggedTensor needs axis=0 and batch_dims=0.")
    return take(as_rows(params), as_rows(indices))


def _places(rows: RaggedTensor, row: Tensor, column: Tensor) -> Tensor:
    """Find some columns of some rows among the values."""
    column, problem = as_type(column, rows.row_splits.dtype), "An index is outside its row."
    lengths = raw.GatherV2(rows.row_lengths(), row, 0)
    checks = [
        assert_non_negative(column, message=problem),
        assert_less(column, lengths, message=problem),
    ]
    return raw.GatherV2(rows.row_splits, row, 0) + checked(column, checks)


def gather_nd(params: TensorLike, indices: TensorLike, batch_dims: int = 0) -> Rows:
    if batch_dims:
        raise ValueError("A gather_nd with a RaggedTensor needs batch_dims=0.")
    params, indices = as_rows(params), as_rows(indices)
    rank, dtype = _rank(indices, "indices"), splits_dtype(params, indices)
    if rank == 0 or ragged_rank_of(indices) == rank - 1 > 0 or indices.shape[-1].value is None:
        raise ValueError("The last axis of indices must be dense, and of a known size.")
    if rank > 2:
        outer = as_ragged(with_ragged_rank(indices, rank - 2, dtype), dtype)
        return outer.with_flat_values(gather_nd(params, outer.flat_values))
    width = indices.shape[-1].value
    if rank == 1:
        return gather_nd(params, indices[None])[0] if width else params
    if not width:
        count = count_rows(indices, dtype)
        whole = ragged(params, convert([0, count_rows(params, dtype)], dtype))
        return take(whole, raw.Fill([count], 0))
    row = as_type(indices[:, 0], dtype)
    for axis in range(1, width):
        if not isinstance(params, RaggedTensor):
            rest = as_type(indices[:, axis:], dtype)
            return raw.GatherNd(params, raw.ConcatV2([row[:, None], rest], 1))
        params, row = params.values, _places(params, row, indices[:, axis])
    return take(params, row)


def batch_gather(params: TensorLike, indices: TensorLike) -> Rows:
    params, indices = as_rows(params), as_rows(indices)
    rank, dtype = _rank(indices, "indices"), splits_dtype(params, indices)
    if rank == 0:
        raise ValueError("indices must have rank 1 or more.")
    if rank == 1:
        return take(params, indices)
    rows, problem = as_ragged(params, dtype), "params and indices differ in their outer axes."
    if rank > 2:
        indices = as_ragged(indices, dtype)
        splits = same_splits([indices.row_splits, rows.row_splits], problem)
        return ragged(batch_gather(rows.values, indices.values), splits)
    count = checked(
        rows.nrows(), [assert_equal(rows.nrows(), count_rows(indices, dtype), message=problem)]
    )
    if not isinstance(indices, RaggedTensor):
        return take(rows.values, _places(rows, up_to(count)[:, None], indices))
    row = raw.GatherV2(up_to(count), indices.value_rowids(), 0)
    return indices.with_values(take(rows.values, _places(rows, row, indices.values)))


def boolean_mask(data: TensorLike, mask: TensorLike, name: str | None = None) -> Rows:
    """Keep the elements for which `mask` is true, each in its own row."""
    with name_scope(name, "RaggedMask"):
        data, mask = as_rows(data), as_rows(mask, dtypes.bool)
        rank, dtype = _rank(mask, "mask"), splits_dtype(data, mask)
        if rank == 0:
            raise ValueError("mask cannot be a scalar.")
        if rank == 1:
            problem = "data and mask differ in their number of rows."
            check = assert_equal(count_rows(data, dtype), count_rows(mask, dtype), message=problem)
            return take(data, raw.Where(checked(mask, [check]))[:, 0])
        data, mask = as_ragged(data, dtype), as_ragged(mask, dtype)
        splits = same_splits([mask.row_splits, data.row_splits], "data and mask differ in shape.")
        if rank == 2:
            kept = partitions.lengths_to_splits(as_type(mask.values, dtype))
            splits = raw.GatherV2(kept, splits, 0)
        return ragged(boolean_mask(data.values, mask.values), splits)


def where(condition: TensorLike, x: TensorLike = None, y: TensorLike = None) -> Rows:
    if (x is None) != (y is None):
        raise ValueError("Give both x and y, or neither.")
    condition = as_rows(condition)
    if x is None:
        return _true_places(condition)
    x, y = as_rows(x), as_rows(y)
    kinds = [isinstance(each, RaggedTensor) for each in (condition, x, y)]
    if not any(kinds):
        return masking.where(condition, x, y)
    dtype = splits_dtype(condition, x, y)
    if all(kinds):
        all_splits = [each.row_splits for each in (condition, x, y)]
        splits = same_splits(all_splits, "condition, x and y differ in shape.")
        return ragged(where(condition.values, x.values, y.values), splits)
    if kinds[0]:
        raise ValueError("With a ragged condition, x and y must be ragged too.")
    condition.shape.assert_has_rank(1)
    count = count_rows(x, dtype)
    return take(
        concat([x, y], 0), raw.Select(condition, up_to(count), up_to(count_rows(y, dtype)) + count)
    )


def _true_places(condition: Rows) -> Tensor:
    if not isinstance(condition, RaggedTensor):
        return raw.Where(condition)
    inner = as_type(_true_places(condition.values), condition.row_splits.dtype)
    row = raw.GatherV2(condition.value_rowids(), inner[:, 0], 0)
    column = inner[:, 0] - raw.GatherV2(condition.row_splits, row, 0)
    return raw.ConcatV2([row[:, None], column[:, None], inner[:, 1:]], 1)


def stack_dynamic_partitions(
    data: TensorLike, partitions: TensorLike, num_partitions: TensorLike, name: str | None = None
) -> RaggedTensor:
    """Put each slice of `data` in the row that `partitions` names for it."""
    with name_scope(name, "SegmentStack"):
        data = as_rows(data)
        ids = as_rows(
            partitions, preferred_dtype=splits_dtype(data) if ragged_rank_of(data) else None
        )
        dtype = splits_dtype(data, ids) if ragged_rank_of(data) else ids.dtype
        count = as_type(convert(num_partitions), dtype)
        if _rank(ids, "partitions") == 0:
            data, ids = data[None], ids[None]
        if ids.shape.ndims > 1:
            data, ids = as_ragged(data, dtype), as_ragged(ids, dtype)
            problem = "data and partitions differ in shape."
            splits = same_splits([data.row_splits, ids.row_splits], problem)
            found = stack_dynamic_partitions(data.values, cast(ids.values, dtype), count)
            waits = [] if splits is data.row_splits else [assert_non_negative(splits)]
            return ragged(found.values, checked(found.row_splits, waits))
        ids = as_type(convert(ids), dtype)
        problem = "Each of partitions must be less than num_partitions."
        ids = checked(ids, [assert_less(ids, count, message=problem)])
        order = raw.TopKV2(-ids, raw.Size(ids))[1]
        data.shape[:1].assert_is_compatible_with(ids.shape)
        return RaggedTensor.from_value_rowids(take(data, order), raw.GatherV2(ids, order, 0), count)


def dynamic_partition(data: TensorLike, partitions: TensorLike, num_partitions: int) -> list[Rows]:
    if not isinstance(num_partitions, int) or num_partitions < 0:
        raise TypeError("num_partitions must be an int, and not negative.")
    stacked = stack_dynamic_partitions(data, partitions, num_partitions)
    return [stacked[index] for index in range(num_partitions)]
