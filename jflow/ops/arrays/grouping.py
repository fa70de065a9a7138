"""Ops that group elements by value, so that the values decide the shapes of the results."""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.context import Array, Context, Untraceable, is_concrete
from jflow.graph.conversion import convert
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, no_gradient, xla_lowering
from jflow.graph.shape_rules import Operand, Shape, positive_axis
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays import filling, gathering, joining, masking, measuring
from jflow.ops.arrays.appearances import numbered
from jflow.ops.arrays.stable_order import stable_order, traced_sort
from jflow.ops.maths.segments import row_shape

no_gradient("ListDiff")

# Each is a pass over all the rows, and a size of its own for the ops that follow.
_MOST_PADDED_PARTS = 32
_MOST_MASKED_PARTS = 4
_MOST_COMPARED = 4096


def unique(x: TensorLike, out_idx: Any = dtypes.int32, name: str | None = None) -> Any:
    """Give the distinct values in order of first appearance, and where each element went."""
    return raw.Unique(x, out_idx=out_idx, name=name)


def unique_with_counts(x: TensorLike, out_idx: Any = dtypes.int32, name: str | None = None) -> Any:
    """Give distinct values in order of appearance, each element's index in them, and counts."""
    return raw.UniqueWithCounts(x, out_idx=out_idx, name=name)


def _unique_shapes(x: Operand, axis: Operand | None = None, *, op: Operation) -> list[Shape]:
    axes = [] if axis is None else axis.partial
    if axes == []:
        shapes = [(None,), shape_rules.with_rank(x, 1)]
    elif axes is not None and len(axes) > 1:
        raise ValueError(f"takes at most one axis, but got {axes}.")
    elif axes is None or None in axes or x.shape is None:
        shapes = [x.shape and (None,) * x.rank, (None,)]
    else:
        position = positive_axis(axes[0], x.rank)
        shapes = [joining.with_size(x.shape, position, None), (x.shape[position],)]
    return [*shapes, (None,)][: len(op.outputs)]


@kernel("Unique", "UniqueWithCounts", shape=_unique_shapes, host=True, bounded=True)
@kernel("UniqueV2", "UniqueWithCountsV2", shape=_unique_shapes, host=True, concrete=["axis"])
def _unique(cx: Context, x: Array, axis: Array = None, *, op: Operation) -> list[Array]:
    position = axis.item() if axis is not None and axis.size else 0
    if x.ndim == 1:
        firsts, groups = numbered(x)
    else:
        slices = np.moveaxis(x, position, 0)
        firsts, groups = numbered([tuple(part.ravel().tolist()) for part in slices])
    index_type = op._attrs["out_idx"]._numpy
    found = [x.take(firsts, position), groups.astype(index_type, copy=False)]
    return found if len(op.outputs) == 2 else [*found, np.bincount(groups).astype(index_type)]


@xla_lowering("Unique", "UniqueWithCounts")
def _traced_unique(cx: Context, x: Array, *, op: Operation) -> list[Array]:
    from jax import lax

    xp, (size,) = cx.xp, x.shape
    x, places = xp.asarray(x), xp.arange(size, dtype=np.int32)
    ordered, order = traced_sort(x)
    is_new = ordered != xp.take(ordered, places - 1, mode="clip")
    starts = lax.cummax(xp.where(is_new, places, 0))
    firsts = xp.zeros_like(places).at[order].set(xp.take(order, starts, mode="clip"), mode="drop")
    kept = masking.true_places(cx, firsts == places, (op, 0))
    groups = xp.take(xp.cumsum(firsts == places, dtype=np.int32) - 1, firsts, mode="clip")
    counts = xp.zeros_like(kept).at[groups].add(1, mode="drop")
    integers = [part.astype(op._attrs["out_idx"]._numpy) for part in (groups, counts)]
    return [xp.take(x, kept, mode="clip"), *integers][: len(op.outputs)]


def setdiff1d(
    x: TensorLike, y: TensorLike, index_dtype: Any = dtypes.int32, name: str | None = None
) -> Any:
    """Give the elements of `x` that `y` lacks, in order and with repeats, and their indices."""
    return raw.ListDiff(x, y, out_idx=index_dtype, name=name)


def list_diff(x: TensorLike, y: TensorLike, out_idx: Any = None, name: str | None = None) -> Any:
    """Give the values of `x` that are not in `y`, repeats included, and their positions in `x`."""
    return raw.ListDiff(x, y, out_idx=out_idx, name=name)


def _difference_shape(*vectors: Operand) -> Shape:
    for vector in vectors:
        shape_rules.with_rank(vector, 1)
    return (None,)


@kernel("ListDiff", shape=_difference_shape, host=True)
def _list_diff(cx: Context, x: Array, y: Array, *, out_idx: DType) -> tuple[Array, Array]:
    is_small = x.size * y.size <= _MOST_COMPARED
    kept = ((x[:, None] != y).all(1) if is_small else np.isin(x, y, invert=True)).nonzero()[0]
    return x[kept], kept.astype(out_idx._numpy)


def dynamic_partition(
    data: TensorLike, partitions: TensorLike, num_partitions: int, name: str | None = None
) -> list[Tensor]:
    """Split rows into a list of tensors, sending row `i` to number `partitions[i]`, in order."""
    return raw.DynamicPartition(data, partitions, num_partitions=num_partitions, name=name)


def _partitioned_shape(data: Operand, partitions: Operand) -> Shape:
    row = row_shape(data, partitions)
    return None if row is None else (None, *row)


@kernel("DynamicPartition", shape=_partitioned_shape, host=True, bounded=True)
def _dynamic_partition(
    cx: Context, data: Array, partitions: Array, *, num_partitions: int
) -> list[Array]:
    gathering.require_in_range(cx, partitions, num_partitions, "partitions")
    rows, owners = data.reshape(partitions.size, *data.shape[partitions.ndim :]), partitions.ravel()
    if num_partitions <= _MOST_MASKED_PARTS:
        return [rows.compress(owners == part, 0) for part in range(num_partitions)]
    ordered = rows.take(stable_order(owners), 0)
    ends = np.bincount(owners, minlength=num_partitions).cumsum().tolist()
    return [ordered[start:end] for start, end in zip([0, *ends], ends)]


@xla_lowering("DynamicPartition")
def _traced_partition(cx: Context, data: Array, partitions: Array, *, op: Operation) -> list[Array]:
    if len(op.outputs) > _MOST_PADDED_PARTS:
        raise Untraceable(f"has more than {_MOST_PADDED_PARTS} parts")
    gathering.require_in_range(cx, partitions, len(op.outputs), "partitions")
    rows, owners = (
        data.reshape(partitions.size, *data.shape[partitions.ndim :]),
        cx.xp.ravel(partitions),
    )
    places = (
        masking.true_places(cx, owners == part, (op, part)) for part in range(len(op.outputs))
    )
    return [cx.xp.take(rows, each, 0, mode="clip") for each in places]


@gradient("DynamicPartition")
def _dynamic_partition_gradient(op: Operation, *grads: Tensor) -> tuple[Tensor, None]:
    data, partitions = op.inputs
    places = raw.Reshape(raw.Range(0, measuring.size(partitions), 1), measuring.shape(partitions))
    merged = dynamic_stitch(dynamic_partition(places, partitions, len(grads)), grads)
    return raw.Reshape(merged, measuring.shape(data)), None


def dynamic_stitch(indices: Any, data: Any, name: str | None = None) -> Tensor:
    """Interleave rows by index. The last of a repeated index wins, and a missing one is zero."""
    return raw.DynamicStitch(indices, data, name=name)


def parallel_dynamic_stitch(indices: Any, data: Any, name: str | None = None) -> Tensor:
    return raw.ParallelDynamicStitch(indices, data, name=name)


def _row_count(indices: list[Array]) -> int:
    return max(int(part.max(initial=-1)) for part in indices) + 1


def _stitched_shape(indices: list[Operand], data: list[Operand]) -> Shape:
    row = shape_rules.merge_all(map(row_shape, data, indices))
    if row is None:
        return None
    values = [part.value for part in indices]
    return (None if any(value is None for value in values) else _row_count(values), *row)


@kernel("DynamicStitch", "ParallelDynamicStitch", shape=_stitched_shape, host=True, bounded=True)
def _dynamic_stitch(cx: Context, indices: list[Array], data: list[Array]) -> Array:
    row = data[0].shape[indices[0].ndim :]
    result = filling.blank(cx, (_row_count(indices), *row), data[0].dtype)
    for places, values in zip(indices, data):
        gathering.require_in_range(cx, places, len(result))
        result[places.ravel()] = values.reshape(places.size, *row)
    return result


@xla_lowering("DynamicStitch", "ParallelDynamicStitch")
def _traced_stitch(cx: Context, indices: list[Array], data: list[Array], *, op: Operation) -> Array:
    xp, row = cx.xp, data[0].shape[indices[0].ndim :]
    is_known = all(map(is_concrete, indices))
    places = (np if is_known else xp).concatenate([part.ravel() for part in indices])
    rows = xp.concatenate([x.reshape(part.size, *row) for x, part in zip(data, indices)])
    cx.require(places >= 0, "")
    count = cx.size(places.max(initial=-1) + 1, (op, 0))
    # Only the numbers of the rows are scattered, since XLA can fuse a gather into its users.
    numbers = xp.arange(places.size, dtype=np.int32)
    sources = xp.full(count, -1, np.int32).at[places].max(numbers, mode="drop")
    is_given = (sources >= 0).reshape(count, *[1] * len(row))
    return xp.where(is_given, xp.take(rows, sources, 0, mode="clip"), np.zeros((), rows.dtype))


@gradient("DynamicStitch", "ParallelDynamicStitch")
def _dynamic_stitch_gradient(op: Operation, grad: Any) -> list[Tensor | None]:
    indices, grad = op.inputs[: len(op.inputs) // 2], convert(grad)
    return [*[None] * len(indices), *(raw.GatherV2(grad, places, 0) for places in indices)]
