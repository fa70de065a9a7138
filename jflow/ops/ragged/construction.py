"""Ragged constants, placeholders and ranges, and applying an op to the values of ragged tensors."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from jflow.graph import conversion, dtypes, nest, raw
from jflow.graph.dtypes import DType, as_dtype
from jflow.graph.scopes import name_scope
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import TensorLike
from jflow.ops import basic
from jflow.ops.arrays.measuring import as_type
from jflow.ops.ragged.partitions import same_splits
from jflow.ops.ragged.tensor import (
    RaggedTensor,
    Rows,
    as_rows,
    is_ragged,
    nested,
    ragged,
    splits_dtype,
)
from jflow.ops.ragged.value import RaggedTensorValue

_RANGE_TYPES = [dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64]


def _is_list(item: object) -> bool:
    return isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim > 0)


def _depth(pylist: TensorLike) -> tuple[int, bool]:
    """Say how deeply lists nest, and whether they hold any scalar."""
    level, depth = [pylist], 0
    while level and all(map(_is_list, level)):
        level, depth = list(itertools.chain.from_iterable(level)), depth + 1
    if any(map(_is_list, level)):
        raise ValueError("All the scalars of a ragged constant must be nested equally deep.")
    return depth, bool(level)


def _taken_apart(
    pylist: TensorLike, ragged_rank: int | None, inner_shape: Sequence[int] | None
) -> tuple[TensorLike, tuple[int, ...], list[list[int]]]:
    """Give the flat values of nested lists, their shape, and the splits of each ragged axis."""
    if is_ragged(pylist):
        raise TypeError("A ragged constant is made from lists, and this is ragged already.")
    if not _is_list(pylist):
        if ragged_rank or inner_shape:
            raise ValueError(f"The scalar {pylist!r} can have no ragged_rank or inner_shape.")
        return pylist, (), []
    depth, has_scalars = _depth(pylist)
    if ragged_rank is None:
        ragged_rank = max(depth - 1 - len(inner_shape or ()), 0)
    inner_rank = depth - 1 - ragged_rank
    is_unlike = inner_shape is not None and len(inner_shape) != inner_rank
    if ragged_rank < 0 or (has_scalars and (inner_rank < 0 or is_unlike)):
        raise ValueError(
            f"Lists of depth {depth} cannot have ragged_rank={ragged_rank} and "
            f"inner_shape={inner_shape}."
        )
    values, splits = list(pylist), []
    for _ in itertools.repeat(None, ragged_rank):
        splits.append([0, *itertools.accumulate(map(len, values))])
        values = list(itertools.chain.from_iterable(values))
    found, level = [], values
    while level and _is_list(level[0]):
        found.append(len(level[0]))
        if any(len(item) != found[-1] for item in level):
            raise ValueError(f"The lists inside ragged_rank={ragged_rank} differ in length.")
        level = list(itertools.chain.from_iterable(level))
    if inner_shape is not None and found != list(inner_shape)[: len(found)]:
        raise ValueError(f"The inner values have shape {found}, but inner_shape={inner_shape}.")
    return level, (len(values), *(found if inner_shape is None else inner_shape)), splits


def constant(
    pylist: TensorLike,
    dtype: DType | None = None,
    ragged_rank: int | None = None,
    inner_shape: Sequence[int] | None = None,
    name: str | None = None,
    row_splits_dtype: DType = dtypes.int64,
) -> Rows:
    """Make a ragged tensor from nested lists."""
    values, shape, splits = _taken_apart(pylist, ragged_rank, inner_shape)
    with name_scope(name, "RaggedConstant"):
        flat = conversion.constant(values, dtype, shape, name="values")
        return nested(flat, [conversion.constant(each, row_splits_dtype) for each in splits])


def constant_value(
    pylist: TensorLike,
    dtype: TensorLike = None,
    ragged_rank: int | None = None,
    inner_shape: Sequence[int] | None = None,
    row_splits_dtype: TensorLike = "int64",
) -> np.ndarray | RaggedTensorValue:
    """Make a value to feed to a ragged tensor, from nested lists."""
    values, shape, splits = _taken_apart(pylist, ragged_rank, inner_shape)
    dtype = dtype.as_numpy_dtype if isinstance(dtype, DType) else dtype
    found = np.array(values, dtype).reshape(shape)
    for each in reversed(splits):
        found = RaggedTensorValue(found, np.array(each, as_dtype(row_splits_dtype)._numpy))  # type: ignore[assignment]
    return found


def placeholder(
    dtype: DType,
    ragged_rank: int,
    value_shape: Sequence[int | None] | None = None,
    name: str | None = None,
) -> Rows:
    """Make a ragged tensor that must be fed, each of whose flat values has `value_shape`."""
    if ragged_rank == 0:
        return basic.placeholder(dtype, value_shape, name)
    with name_scope(name, "RaggedPlaceholder"):
        shape = TensorShape([None]).concatenate(value_shape)
        found: Rows = basic.placeholder(dtype, shape, "flat_values")
        for level in np.arange(ragged_rank)[::-1]:
            found = ragged(found, basic.placeholder(dtypes.int64, [None], f"row_splits_{level}"))
        return found


def range(
    starts: TensorLike,
    limits: TensorLike = None,
    deltas: TensorLike = 1,
    dtype: DType | None = None,
    name: str | None = None,
    row_splits_dtype: DType = dtypes.int64,
) -> RaggedTensor:
    """Make a row like `tf.range` for each start, limit and delta."""
    if limits is None:
        starts, limits = 0, starts
    with name_scope(name, "RaggedRange", [starts, limits, deltas]) as scope:
        bounds = [conversion.convert(x, dtype) for x in (starts, limits, deltas)]
        dtype = dtype or max((x.dtype.base_dtype for x in bounds), key=_RANGE_TYPES.index)
        bounds = [as_type(x, dtype) for x in bounds]
        splits, values = raw.RaggedRange(*bounds, Tsplits=row_splits_dtype, name=scope)
        return ragged(values, splits)


def map_flat_values(op: Callable[..., Rows], *args: object, **kwargs: object) -> Rows:
    """Call `op` with the flat values of each ragged argument, and divide its result as they are."""
    leaves = [as_rows(x) if is_ragged(x) else x for x in nest.flatten((args, kwargs))]
    found = [x for x in leaves if isinstance(x, RaggedTensor)]
    if not found:
        return op(*args, **kwargs)
    splits_dtype(*found)
    problem = "The ragged arguments must have rows of the same lengths."
    if len({x.ragged_rank for x in found}) > 1:
        raise ValueError(problem)
    levels = [same_splits(each, problem) for each in zip(*(x.nested_row_splits for x in found))]
    flat = [x.flat_values if isinstance(x, RaggedTensor) else x for x in leaves]
    args, kwargs = nest.pack_sequence_as((args, kwargs), flat)
    return nested(as_rows(op(*args, **kwargs)), levels)
