"""The ways to say how values divide into rows: splits, lengths and the row of each value."""

from __future__ import annotations

from collections.abc import Sequence

from jflow.graph import dtypes, raw
from jflow.graph.conversion import constant, convert
from jflow.graph.dtypes import DType
from jflow.graph.eager import executing_eagerly
from jflow.graph.operation import Operation
from jflow.graph.scopes import control_dependencies, name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays.measuring import as_type
from jflow.ops.host.assertions import assert_equal

INDEX_TYPES = (dtypes.int32, dtypes.int64)


def as_partition(value: TensorLike, name: str, preferred: DType = dtypes.int64) -> Tensor:
    tensor = convert(value, name=name, preferred_dtype=preferred)
    if tensor.dtype.base_dtype not in INDEX_TYPES:
        raise ValueError(f"{name} must be int32 or int64, not {tensor.dtype.name}.")
    tensor.shape.assert_has_rank(1)
    return tensor


def length_of(x: Tensor, dtype: DType, axis: int = 0) -> Tensor:
    """Give the size of an axis, as a constant if it is known."""
    known = x._shape[axis] if x._shape else None
    return raw.Shape(x, out_type=dtype)[axis] if known is None else constant(known, dtype)


def up_to(limit: Tensor) -> Tensor:
    return raw.Range(constant(0, limit.dtype), limit, constant(1, limit.dtype))


def largest(lengths: Tensor) -> Tensor:
    """Give the greatest of some lengths, or 0 if there are none."""
    return raw.Maximum(raw.Max(lengths, 0), 0)


def lengths_to_splits(lengths: Tensor) -> Tensor:
    return raw.Pad(raw.Cumsum(lengths, 0), [[1, 0]])


def splits_to_lengths(splits: Tensor) -> Tensor:
    return splits[1:] - splits[:-1]


def uniform_splits(rows: Tensor, length: TensorLike) -> Tensor:
    return up_to(rows + 1) * length


def row_ids(splits: Tensor, count: Tensor) -> Tensor:
    """Give the row of each of `count` values."""
    return raw.UpperBound(splits[None, 1:], up_to(count)[None], out_type=splits.dtype)[0]


def ranges(starts: Tensor, lengths: Tensor) -> Tensor:
    """Put together the runs of integers that have these starts and lengths."""
    return raw.RaggedRange(starts, starts + lengths, constant(1, starts.dtype))[1]


def checked(x: Tensor, checks: Sequence[Operation | None]) -> Tensor:
    """Make `x` wait for some assertions."""
    if executing_eagerly() and not any(checks):
        return x
    with control_dependencies([check for check in checks if check is not None]):
        return raw.Identity(x)


def same_splits(all_splits: Sequence[Tensor], problem: str) -> Tensor:
    """Give the one partition that several ragged tensors must share."""
    first = all_splits[0]
    others = [as_type(splits, first.dtype) for splits in all_splits if splits is not first]
    checks = [
        assert_equal(raw.Equal(first, other, incompatible_shape_error=False), True, data=[problem])
        for other in others
    ]
    checks += [assert_equal(raw.Size(first), raw.Size(other), data=[problem]) for other in others]
    return checked(first, checks) if others else first


def row_splits_to_segment_ids(
    splits: TensorLike, name: str | None = None, out_type: DType | None = None
) -> Tensor:
    """Give the row that each value is in."""
    with name_scope(name, "RaggedSplitsToSegmentIds", [splits]):
        splits = as_partition(splits, "splits")
        if splits._shape == (0,):
            raise ValueError("splits cannot be empty. For no rows, it is [0].")
        return as_type(row_ids(splits, splits[-1]), out_type or splits.dtype)


def segment_ids_to_row_splits(
    segment_ids: TensorLike,
    num_segments: TensorLike = None,
    out_type: DType | None = None,
    name: str | None = None,
) -> Tensor:
    """Give the bounds of the rows, from the sorted row of each value."""
    with name_scope(name, "SegmentIdsToRaggedSplits", [segment_ids]):
        typed = (x.dtype for x in (segment_ids, num_segments) if isinstance(x, Tensor))
        out_type = out_type or next(typed, dtypes.int64)
        ids = as_type(as_partition(segment_ids, "segment_ids"), out_type)
        count = largest(ids + 1) if num_segments is None else convert(num_segments)
        count.shape.assert_has_rank(0)
        return lengths_to_splits(raw.UnsortedSegmentSum(raw.OnesLike(ids), ids, count))
