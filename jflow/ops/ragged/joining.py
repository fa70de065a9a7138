"""Joining, repeating and reshaping ragged tensors."""

from __future__ import annotations

from collections.abc import Sequence

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.arguments import listed, renamed
from jflow.graph.conversion import convert
from jflow.graph.dtypes import DType
from jflow.graph.scopes import name_scope
from jflow.graph.static import constant_value
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays import joining, measuring
from jflow.ops.arrays.measuring import as_type
from jflow.ops.host.assertions import assert_equal
from jflow.ops.ragged import partitions
from jflow.ops.ragged.dense import as_ragged, with_ragged_rank
from jflow.ops.ragged.partitions import checked, up_to
from jflow.ops.ragged.rows import take
from jflow.ops.ragged.tensor import (
    RaggedTensor,
    Rows,
    as_rows,
    positive_axis,
    ragged,
    ragged_rank_of,
    splits_dtype,
)


def _operands(values: TensorLike) -> tuple[list[Rows], int | None]:
    """Convert some tensors, and give the rank that they share."""
    given = values if isinstance(values, list | tuple) else [values]
    if not given:
        raise ValueError("There must be at least one tensor to join.")
    found = list(map(as_rows, given))
    ranks = {x.shape.ndims for x in found} - {None}
    if len(ranks) > 1:
        raise ValueError(f"The tensors to join must have one rank, but have {sorted(ranks)}.")
    return found, next(iter(ranks), None)


def concat(values: TensorLike, axis: TensorLike) -> Rows:
    items, rank = _operands(values)
    axis, dtype = positive_axis(axis, rank), splits_dtype(*items)
    if len(items) == 1:
        return items[0]
    if not any(map(ragged_rank_of, items)):
        return joining.concat(items, axis)
    depth = max(map(ragged_rank_of, items))
    return _joined([with_ragged_rank(x, depth, dtype) for x in items], axis)  # type: ignore[misc]


def _joined(items: list[RaggedTensor], axis: int) -> RaggedTensor:
    if axis > 1:
        all_splits = [x.row_splits for x in items]
        splits = partitions.same_splits(all_splits, "The tensors to join differ in shape.")
        return ragged(concat([x.values for x in items], axis - 1), splits)
    lengths = raw.ConcatV2([x.row_lengths() for x in items], 0)
    below = ragged(concat([x.values for x in items], 0), partitions.lengths_to_splits(lengths))
    if axis == 0:
        return below
    shape_rules.merge_sizes(*(x.shape[:1].num_elements() for x in items), what="numbers of rows")
    count, problem = items[0].nrows(), "The tensors to join differ in their number of rows."
    count = checked(count, [assert_equal(count, x.nrows(), message=problem) for x in items[1:]])
    order = up_to(count)[:, None] + convert(list(range(len(items))), count.dtype) * count
    beside: RaggedTensor = take(below, raw.Reshape(order, [-1]))  # type: ignore[assignment]
    splits = beside.row_splits[:: len(items)]
    splits.set_shape(items[0].row_splits.shape)
    return ragged(beside.values, splits)


def stack(values: TensorLike, axis: int = 0, name: str | None = None) -> Rows:
    """Stack tensors along a new axis. If any is ragged, their sizes may differ."""
    with name_scope(name, "RaggedConcat"):
        items, rank = _operands(values)
        axis, dtype = positive_axis(axis, None if rank is None else rank + 1), splits_dtype(*items)
        if not any(map(ragged_rank_of, items)):
            return joining.stack(items, axis)
        if len(items) == 1:
            return expand_dims(items[0], axis)
        depth = max(map(ragged_rank_of, items))
        return concat([expand_dims(with_ragged_rank(x, depth, dtype), axis) for x in items], axis)


def expand_dims(input: TensorLike, axis: int | None = None, dim: int | None = None) -> Rows:
    x = as_rows(input)
    rank, axis = x.shape.ndims, renamed("axis", axis, "dim", dim)
    if not isinstance(x, RaggedTensor):
        return raw.ExpandDims(x, axis)
    axis = positive_axis(axis, None if rank is None else rank + 1)  # type: ignore[arg-type]
    if axis == 0:
        return ragged(x, convert([0, x.nrows()], x.row_splits.dtype))
    if axis == 1:
        splits = up_to(x.nrows() + 1)
        splits.set_shape(x.row_splits.shape)
        return ragged(x, splits)
    return x.with_values(expand_dims(x.values, axis - 1))


def squeeze(
    input: TensorLike, axis: int | Sequence[int] | None = None, squeeze_dims: TensorLike = None
) -> Rows:
    x, axis = as_rows(input), renamed("axis", axis, "squeeze_dims", squeeze_dims)
    if axis is None:
        raise ValueError("To squeeze a RaggedTensor, name the axes.")
    for each in sorted({positive_axis(at, x.shape.ndims) for at in listed(axis)}, reverse=True):
        x = _without_axis(x, each)
    return x


def _without_axis(x: Rows, axis: int) -> Rows:
    if not isinstance(x, RaggedTensor):
        return raw.Squeeze(x, squeeze_dims=[axis])
    if axis > 1:
        return x.with_values(_without_axis(x.values, axis - 1))
    sizes = x.row_lengths(axis)
    check = assert_equal(sizes, convert(1, sizes.dtype), message="Only sizes of 1 can be squeezed.")
    values = x.values
    if isinstance(values, RaggedTensor):
        return ragged(values.values, checked(values.row_splits, [check]))
    return checked(values, [check])


def tile(input: TensorLike, multiples: TensorLike) -> Rows:
    x = as_rows(input)
    dtype = splits_dtype(x)
    multiples = as_type(partitions.as_partition(multiples, "multiples"), dtype)
    if not isinstance(x, RaggedTensor):
        return raw.Tile(x, multiples)
    multiples.shape.assert_is_compatible_with([x.shape.ndims])
    if (known := constant_value(multiples)) is None:
        inner = raw.ConcatV2([convert([1], dtype), multiples[2:]], 0)
    else:
        inner = convert([1, *known[2:]], dtype)
    x = x.with_values(tile(x.values, inner))
    rows = raw.Tile(up_to(x.nrows()), multiples[:1])
    repeats: RaggedTensor = take(x, raw.Reshape(raw.Tile(rows[:, None], [1, multiples[1]]), [-1]))  # type: ignore[assignment]
    lengths = raw.GatherV2(x.row_lengths(), rows, 0) * multiples[1]
    return ragged(repeats.values, partitions.lengths_to_splits(lengths))


def size(input: TensorLike, out_type: DType = dtypes.int32) -> Tensor:
    return measuring.size(as_ragged(as_rows(input), out_type).flat_values, out_type=out_type)


def rank(input: TensorLike) -> Tensor:
    x = as_ragged(as_rows(input), dtypes.int64)
    return measuring.rank(x.flat_values) + x.ragged_rank
