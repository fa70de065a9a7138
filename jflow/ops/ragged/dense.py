"""Making dense axes ragged, and ragged ones dense."""

from __future__ import annotations

from jflow.graph import raw
from jflow.graph.conversion import convert
from jflow.graph.dtypes import DType
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays.filling import zeros
from jflow.ops.arrays.measuring import as_type
from jflow.ops.ragged import partitions
from jflow.ops.ragged.partitions import length_of, up_to
from jflow.ops.ragged.tensor import RaggedTensor, Rows, ragged


def _merged(x: Tensor) -> Tensor:
    """Make one axis of the first two."""
    shape = raw.Shape(x)
    flat = raw.Reshape(x, raw.ConcatV2([[shape[0] * shape[1]], shape[2:]], 0))
    flat.set_shape([x.shape[:2].num_elements(), *x.shape[2:]] if x._shape else None)
    return flat


def with_ragged_rank(x: Rows, rank: int, dtype: DType) -> Rows:
    """Treat enough dense axes as ragged, with rows of equal length, to have this ragged rank."""
    if rank <= 0:
        return x
    if not isinstance(x, RaggedTensor):
        x.shape.with_rank_at_least(rank + 1)
        splits = partitions.uniform_splits(length_of(x, dtype), length_of(x, dtype, 1))
        splits.set_shape([(x.shape[:1].num_elements() or -1) + 1 or None])
        x = ragged(_merged(x), splits)
    return x if rank == 1 else x.with_values(with_ragged_rank(x.values, rank - 1, dtype))


def as_ragged(x: Rows, dtype: DType) -> RaggedTensor:
    return with_ragged_rank(x, 1, dtype)  # type: ignore[return-value]


def from_tensor(
    x: Tensor, lengths: TensorLike, padding: TensorLike, ragged_rank: int, dtype: DType
) -> RaggedTensor:
    x.shape.with_rank_at_least(ragged_rank + 1)
    if isinstance(lengths, list | tuple) and lengths and convert(lengths[0])._shape != ():
        if ragged_rank not in (1, len(lengths)):
            raise ValueError("With a list of row lengths, ragged_rank must be 1 or their number.")
        rows = _cut(x, lengths[0], dtype)
        if len(lengths) == 1:
            return rows
        return rows.with_values(from_tensor(rows.values, lengths[1:], None, 1, dtype))
    if ragged_rank > 1:
        outer = as_ragged(x, dtype)
        return outer.with_values(
            from_tensor(outer.values, lengths, padding, ragged_rank - 1, dtype)
        )
    if padding is not None:
        lengths = _unpadded_lengths(x, convert(padding, x.dtype, "padding"), dtype)
    return as_ragged(x, dtype) if lengths is None else _cut(x, lengths, dtype)


def _unpadded_lengths(x: Tensor, padding: Tensor, dtype: DType) -> Tensor:
    padding.shape.assert_is_compatible_with(x.shape[2:])
    is_real = raw.build("Any", raw.NotEqual(x, padding), raw.Range(2, raw.Rank(x), 1))
    ends = as_type(is_real, dtype) * (up_to(length_of(x, dtype, 1)) + 1)
    return raw.Maximum(raw.Max(ends, 1), 0)


def _cut(x: Tensor, lengths: TensorLike, dtype: DType) -> RaggedTensor:
    width = length_of(x, dtype, 1)
    lengths = as_type(partitions.as_partition(lengths, "lengths"), dtype)
    x.shape[:1].assert_is_compatible_with(lengths.shape)
    lengths = raw.Maximum(raw.Minimum(lengths, width), 0)
    starts = up_to(length_of(x, dtype)) * width
    values = raw.GatherV2(_merged(x), partitions.ranges(starts, lengths), 0)
    return RaggedTensor.from_row_lengths(values, lengths, validate=False)


def to_tensor(x: RaggedTensor, default_value: TensorLike) -> Tensor:
    values, dtype = x.values, x.row_splits.dtype
    if isinstance(values, RaggedTensor):
        values = values.to_tensor(default_value)
    row = raw.Shape(values)[1:]
    if default_value is None:
        padding = zeros(row, x.dtype)
    else:
        padding = convert(default_value, x.dtype, "default_value")
        if x.flat_values.shape.ndims is not None:
            padding.shape.with_rank_at_most(x.flat_values.shape.ndims - 1)
        padding = raw.BroadcastTo(padding, row)
    padding.set_shape(values.shape[1:])
    columns = up_to(partitions.largest(x.row_lengths()))  # type: ignore[arg-type]
    places = x.row_starts()[:, None] + columns
    places = raw.SelectV2(places < x.row_limits()[:, None], places, length_of(values, dtype))
    return raw.GatherV2(raw.ConcatV2([values, padding[None]], 0), places, 0)
