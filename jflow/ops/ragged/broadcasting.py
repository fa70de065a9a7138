"""Broadcasting two tensors, of which at least one is ragged, to the same rows."""

from __future__ import annotations

from jflow.graph import raw
from jflow.graph.conversion import constant
from jflow.graph.dtypes import DType
from jflow.graph.tensor import Tensor
from jflow.ops.arrays.measuring import as_type
from jflow.ops.host.assertions import assert_equal
from jflow.ops.ragged import partitions
from jflow.ops.ragged.dense import as_ragged
from jflow.ops.ragged.joining import expand_dims
from jflow.ops.ragged.partitions import checked, length_of
from jflow.ops.ragged.tensor import RaggedTensor, Rows, count_rows, ragged_rank_of, splits_dtype

_PROBLEM = "Unable to broadcast: the sizes of an axis differ, and neither is a uniform 1."


class _Cursor:
    """Goes into an operand an axis at a time, and knows which of its slices each result takes.

    Attributes:
      slices: the operand, with the axes that have been passed made into one.
      places: for each slice of the result, its place in `slices`.
      dense_axes: how many of the next axes are uniform, though `slices` holds them as ragged.
    """

    def __init__(self, x: Rows, rank: int, dtype: DType) -> None:
        self.dense_axes = rank - x.shape.ndims + 1
        for _ in range(self.dense_axes):
            x = expand_dims(x, 0)
        self.slices, self.places, self._dtype = x, constant([0], dtype), dtype

    def enter(self) -> tuple[Tensor, Tensor, Tensor]:
        """Pass an axis. Give the start and length of each row, and whether the axis stretches."""
        x = self.slices
        if not isinstance(x, RaggedTensor):
            stretches = raw.Equal(length_of(x, self._dtype, 1), 1)
        elif self.dense_axes > 0:
            stretches = raw.Equal(count_rows(x.values, self._dtype), 1)
        else:
            stretches = constant(False)
        rows = as_ragged(x, self._dtype)
        self.slices, self.dense_axes = rows.values, self.dense_axes - 1
        starts = raw.GatherV2(rows.row_splits, self.places, 0)
        return starts, raw.GatherV2(rows.row_splits, self.places + 1, 0) - starts, stretches


def broadcast(x: Rows, y: Rows) -> tuple[Tensor, Tensor, list[Tensor]]:
    """Give flat values that broadcast as dense tensors do, and the splits of the result."""
    dtype = splits_dtype(x, y)
    if isinstance(x, RaggedTensor) and _is_inner(y, x):
        return x.flat_values, y, list(x.nested_row_splits)  # type: ignore[return-value]
    if isinstance(y, RaggedTensor) and _is_inner(x, y):
        return x, y.flat_values, list(y.nested_row_splits)  # type: ignore[return-value]
    if _has_same_rows(x, y):
        levels = zip(x.nested_row_splits, y.nested_row_splits)  # type: ignore[union-attr]
        splits = [partitions.same_splits(pair, _PROBLEM) for pair in levels]
        return x.flat_values, y.flat_values, splits  # type: ignore[union-attr]
    if None in (x.shape.ndims, y.shape.ndims):
        raise ValueError("To broadcast with a RaggedTensor, both ranks must be known.")
    rank = max(x.shape.ndims, y.shape.ndims)
    depth = max(z.ragged_rank + rank - z.shape.ndims for z in (x, y) if isinstance(z, RaggedTensor))
    cursors, splits = [_Cursor(z, rank, dtype) for z in (x, y)], []
    for _ in range(depth + 1):
        axes = [cursor.enter() for cursor in cursors]
        (_, own, stretches), (_, other, other_stretches) = axes
        fits = raw.Equal(own, other) | stretches | other_stretches
        lengths = raw.SelectV2(stretches, other, own)
        lengths = checked(lengths, [assert_equal(fits, True, data=[_PROBLEM])])
        splits.append(partitions.lengths_to_splits(lengths))
        rows = partitions.row_ids(splits[-1], splits[-1][-1])
        columns = partitions.up_to(splits[-1][-1]) - raw.GatherV2(splits[-1], rows, 0)
        for cursor, (starts, _, is_stretched) in zip(cursors, axes):
            cursor.places = raw.GatherV2(starts, rows, 0) + columns * as_type(~is_stretched, dtype)
    for z in (x, y):
        if z.shape.ndims == rank and (count := z.shape[:1].num_elements()) not in (None, 1):
            splits[1].set_shape([count + 1])
    first, second = (raw.GatherV2(cursor.slices, cursor.places, 0) for cursor in cursors)
    return first, second, splits[1:]


def _is_inner(other: Rows, x: RaggedTensor) -> bool:
    """Say whether `other` is dense, and reaches no further than one of the flat values of `x`."""
    rank = other.shape.ndims
    is_dense = not isinstance(other, RaggedTensor) and rank is not None
    return is_dense and rank < (x.flat_values.shape.ndims or 1)


def _has_same_rows(x: Rows, y: Rows) -> bool:
    """Say whether two ragged tensors have no outer axis that could stretch."""
    if ragged_rank_of(x) != ragged_rank_of(y) or x.shape.ndims != y.shape.ndims:
        return False
    if not x.flat_values.shape[:1].is_compatible_with(y.flat_values.shape[:1]):  # type: ignore[union-attr]
        return False
    counts = [z.shape[:1].num_elements() for z in (x, y)]
    return x.row_splits is y.row_splits or not {None, 1} & {*counts} or counts == [1, 1]  # type: ignore[union-attr]
