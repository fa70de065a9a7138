"""Reducing ragged tensors along axes, and over segments."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from jflow.graph import dtypes, raw
from jflow.graph.arguments import renamed
from jflow.graph.conversion import convert
from jflow.graph.static import constant_value
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays.measuring import as_type
from jflow.ops.ragged import partitions
from jflow.ops.ragged.tensor import RaggedTensor, Rows, as_rows, positive_axis, ragged

_Reduce = Callable[[Rows, TensorLike], Rows]


def _combined(op_type: str, data: Rows, ids: Rows, count: TensorLike, **attrs: str) -> Rows:
    """Apply an unsorted segment op. A segment is as long as the longest of its rows."""
    if isinstance(ids, RaggedTensor):
        if not isinstance(data, RaggedTensor):
            raise ValueError("segment_ids is ragged, so data must be ragged in the same way.")
        problem = "The shape of segment_ids must be a prefix of the shape of data."
        splits = partitions.same_splits([ids.row_splits, data.row_splits], problem)
        count = convert(count)
        count += as_type(splits[0], count.dtype)  # Which is 0, and waits for the check.
        return _combined(op_type, data.values, ids.values, count, **attrs)
    if not isinstance(data, RaggedTensor):
        return raw.build(op_type, data, ids, count, **attrs)  # type: ignore[arg-type]
    lengths = partitions.splits_to_lengths(data.row_splits)
    longest = raw.Maximum(raw.UnsortedSegmentMax(lengths, ids, count), 0)
    splits = partitions.lengths_to_splits(longest)
    # A row whose id is negative is dropped, and so each of its values gets a negative id.
    starts = raw.SelectV2(ids < 0, -lengths, raw.GatherV2(splits, raw.Maximum(ids, 0), 0))
    places = partitions.ranges(starts, lengths)
    return ragged(_combined(op_type, data.values, places, splits[-1], **attrs), splits)


def _reduced(dense: str, segmented: str, x: Rows, axis: TensorLike, **attrs: str) -> Rows:
    if axis is None:
        flat = x.flat_values if isinstance(x, RaggedTensor) else x
        return raw.build(dense, raw.Reshape(flat, [-1]), 0, **attrs)  # type: ignore[arg-type]
    if isinstance(axis, Tensor) and (axis := constant_value(axis)) is None:
        raise ValueError("The axis along which a RaggedTensor is reduced must be a constant.")
    axes = {positive_axis(each, x.shape.ndims) for each in np.ravel(axis).tolist()}
    for each in sorted(axes, reverse=True):
        x = _along(dense, segmented, x, each, **attrs)
    return x


def _along(dense: str, segmented: str, x: Rows, axis: int, **attrs: str) -> Rows:
    if not isinstance(x, RaggedTensor):
        return raw.build(dense, x, axis, **attrs)  # type: ignore[arg-type]
    if axis > 1:
        return x.with_values(_along(dense, segmented, x.values, axis - 1, **attrs))
    if axis == 1:
        return _combined(segmented, x.values, x.value_rowids(), x.nrows(), **attrs)
    lengths = partitions.splits_to_lengths(x.row_splits)
    columns = partitions.ranges(raw.ZerosLike(lengths), lengths)
    return _combined(segmented, x.values, columns, partitions.largest(lengths), **attrs)


def _flat(function: Callable[..., Tensor], x: Rows, *others: Rows) -> Rows:
    """Apply an elementwise function to tensors that have the same partitions."""
    if not isinstance(x, RaggedTensor):
        return function(x, *others)
    return x.with_values(_flat(function, x.values, *(other.values for other in others)))  # type: ignore[union-attr]


def _plain(kind: str) -> _Reduce:
    return lambda x, axis: _reduced(kind, f"UnsortedSegment{kind}", x, axis)


def _averaged(add: Callable[[Rows], Rows], x: Rows, scale: Callable[[Tensor], Tensor]) -> Rows:
    counts = add(_flat(raw.OnesLike, x))
    return _flat(lambda total, count: total / scale(count), add(x), counts)


def _mean(x: Rows, axis: TensorLike) -> Rows:
    return _averaged(lambda each: _plain("Sum")(each, axis), x, lambda count: count)


def _logical(kind: str) -> _Reduce:
    def reduce(x: Rows, axis: TensorLike) -> Rows:
        numbers = _flat(lambda flags: as_type(flags, dtypes.int32), x)
        return _flat(lambda found: found > 0, _plain(kind)(numbers, axis))

    return reduce


def _refuse_keepdims(keepdims: bool | None, keep_dims: bool | None) -> None:
    if keepdims or keep_dims:
        raise ValueError("keepdims=True is not supported for a RaggedTensor. Use tf.expand_dims.")


def _reduction(reduce: _Reduce) -> Callable[..., Rows]:
    def reduction(
        input_tensor: TensorLike,
        axis: TensorLike = None,
        keepdims: bool | None = None,
        reduction_indices: TensorLike = None,
        keep_dims: bool | None = None,
    ) -> Rows:
        _refuse_keepdims(keepdims, keep_dims)
        axis = renamed("axis", axis, "reduction_indices", reduction_indices)
        return reduce(as_rows(input_tensor), axis)

    return reduction


def reduce_join(
    inputs: TensorLike,
    axis: TensorLike = None,
    keep_dims: bool | None = None,
    separator: str = "",
    reduction_indices: TensorLike = None,
    keepdims: bool | None = None,
) -> Rows:
    _refuse_keepdims(keepdims, keep_dims)
    axis = renamed("axis", axis, "reduction_indices", reduction_indices)
    return _reduced("ReduceJoin", "UnsortedSegmentJoin", as_rows(inputs), axis, separator=separator)


def _segmented(kind: str, scale: Callable[[Tensor], Tensor] | None = None) -> Callable[..., Rows]:
    def segmented(data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike) -> Rows:
        def combine(x: Rows) -> Rows:
            return _combined(f"UnsortedSegment{kind}", x, as_rows(segment_ids), num_segments)

        return combine(as_rows(data)) if scale is None else _averaged(combine, as_rows(data), scale)

    return segmented


_KINDS = ("Max", "Min", "Prod", "Sum")

REDUCTIONS = {
    **{f"reduce_{kind.lower()}": _reduction(_plain(kind)) for kind in _KINDS},
    "reduce_mean": _reduction(_mean),
    "reduce_all": _reduction(_logical("Prod")),
    "reduce_any": _reduction(_logical("Sum")),
}
SEGMENTS = {
    **{f"unsorted_segment_{kind.lower()}": _segmented(kind) for kind in _KINDS},
    "unsorted_segment_mean": _segmented("Sum", lambda count: count),
    "unsorted_segment_sqrt_n": _segmented("Sum", raw.Sqrt),
}
