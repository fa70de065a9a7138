"""What the sparse ops share: checking, ordering and grouping rows of coordinates."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jflow.graph import errors, shape_rules
from jflow.graph.composite import SparseTensor, SparseTensorValue
from jflow.graph.context import Array, Context
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor
from jflow.ops.arrays.combining import combine_at
from jflow.ops.arrays.gathering import is_surely_in_range


def as_sparse(value: Any) -> SparseTensor:
    if isinstance(value, SparseTensorValue):
        return SparseTensor.from_value(value)
    if not isinstance(value, SparseTensor):
        raise TypeError(
            f"Input must be a SparseTensor, not {type(value).__name__}. "
            "Build one with tf.SparseTensor or tf.sparse.from_dense."
        )
    return value


def parts(value: Any) -> list[Tensor]:
    """List the indices, values and dense shape of a sparse argument."""
    return as_sparse(value)._components()


def count_and_rank(indices: Operand, values: Operand | None, dense_shape: Operand) -> Shape:
    """Check that three operands make a sparse tensor, and return the shape of its indices."""
    count, rank = shape_rules.with_rank(indices, 2)
    if values is not None:
        (listed,) = shape_rules.with_rank(values, 1)
        count = shape_rules.merge_sizes(count, listed, what="numbers of indices and values")
    (axes,) = shape_rules.with_rank(dense_shape, 1)
    return count, shape_rules.merge_sizes(rank, axes, what="ranks of indices and dense_shape")


def sparse_shapes(count: int | None, rank: int | None) -> list[Shape]:
    """Give the shapes of the three outputs that make a sparse tensor."""
    return [(count, rank), (count,), (rank,)]


def static_sizes(dense_shape: Operand) -> Shape:
    """Read a dense shape, in which a placeholder may have -1 for a size that will be fed."""
    sizes = dense_shape.partial
    return None if sizes is None else tuple(None if n is None or n < 0 else n for n in sizes)


def known_sizes(dense_shape: Array) -> list[int]:
    sizes = dense_shape.tolist()
    if any(size < 0 for size in sizes):
        raise errors.invalid(f"cannot make a tensor of shape {sizes}: a size is negative.")
    return sizes


def check_bounds(cx: Context, indices: Array, dense_shape: Array) -> None:
    def describe() -> str:
        row = ((indices < 0) | (indices >= dense_shape)).any(1).argmax()
        return (
            f"indices[{row}] = {indices[row].tolist()} is out of bounds for the shape "
            f"{dense_shape.tolist()}.\nCount indices from 0, and make dense_shape large enough."
        )

    if not cx.traced and all(
        is_surely_in_range(cx, column, size)
        for column, size in zip(indices.T, dense_shape.tolist())
    ):
        return
    # Viewed as unsigned, a negative index is too large. Whole columns are what NumPy is quick at.
    unsigned = indices.view(f"u{indices.dtype.itemsize}")
    for axis in range(indices.shape[1]):
        limit = cx.xp.maximum(dense_shape[axis], 0).astype(unsigned.dtype)
        cx.require(unsigned[:, axis] < limit, describe)


def _directions(cx: Context, indices: Array) -> Array:
    """Give a number for each row but the first, whose sign compares it with the row before."""
    directions = cx.xp.zeros(indices[1:].shape[0], np.int64)
    for column in indices.T:
        directions = 2 * directions + cx.xp.sign(column[1:] - column[:-1])
    return directions


def check_order(cx: Context, indices: Array) -> None:
    directions = _directions(cx, indices)

    def describe() -> str:
        row = (directions <= 0).argmax() + 1
        found = f"indices[{row}] = {indices[row].tolist()}"
        if directions[row - 1] == 0:
            return f"{found} is repeated.\nList each element once."
        return f"{found} is out of order.\nSort the indices, or use tf.sparse.reorder."

    cx.require(directions > 0, describe)


def canonical_order(cx: Context, indices: Array) -> Array:
    """Find the stable permutation that puts rows of coordinates in row-major order."""
    if not indices.size:
        return cx.xp.arange(indices.shape[0])
    if not cx.traced and (keys := _sort_keys(indices)) is not None:
        # A stable sort of integers merges the runs that are in order already.
        return np.argsort(keys, kind="stable")
    return cx.xp.lexsort(indices.T[::-1])


def _sort_keys(indices: np.ndarray) -> np.ndarray | None:
    """Give an integer for each row that compares as the row does, if 64 bits are enough."""
    sizes = [int(column.max()) + 1 for column in indices.T]
    if indices.min() < 0 or math.prod(sizes) >= 2**63:
        return None
    return flat_positions(Context(), indices, sizes)


def group_numbers(cx: Context, indices: Array) -> Array:
    """Number the distinct rows in row-major order, and give the number of each row."""
    order = canonical_order(cx, indices)
    changes = _directions(cx, cx.xp.take(indices, order, axis=0)) != 0
    return combine_at(cx, cx.xp.zeros(indices.shape[0], np.int64), order[1:], changes.cumsum())


def distinct_rows(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the distinct rows in row-major order, and where each row is among them."""
    if not indices.size or (keys := _sort_keys(indices)) is None:
        keys = group_numbers(Context(), indices)
    order = keys.argsort(kind="stable")
    keys, is_new, groups = keys.take(order), np.ones(len(order), bool), np.empty_like(order)
    np.not_equal(keys[1:], keys[:-1], out=is_new[1:])
    groups[order] = is_new.cumsum() - 1
    rows = indices.take(order.compress(is_new), 0)
    return rows, groups


def values_at(wanted: np.ndarray, indices: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Read a sparse tensor at the coordinates `wanted`, giving 0 where it has no element."""
    groups = group_numbers(Context(), np.concatenate([indices, wanted]))
    table = np.zeros(len(groups), values.dtype)
    table[groups[: len(indices)]] = values
    return table[groups[len(indices) :]]


def places_in_runs(lengths: np.ndarray) -> np.ndarray:
    """Count from 0 within each of the consecutive runs that have these lengths."""
    return np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)


def left_aligned(lengths: Sequence[int] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the indices and dense shape of a matrix whose rows start with this many values."""
    if len(lengths) == 1:
        indices = np.zeros((lengths[0], 2), np.int64)
        indices[:, 1] = np.arange(lengths[0])
        return indices, np.array([1, lengths[0]], np.int64)
    counts = np.asarray(lengths, np.int64)
    rows = np.arange(len(counts)).repeat(counts)
    indices = np.empty((len(rows), 2), np.int64)
    indices[:, 0] = rows
    np.subtract(np.arange(len(rows)), (counts.cumsum() - counts).take(rows), indices[:, 1])
    return indices, np.array([len(counts), counts.max(initial=0)], np.int64)


def flat_positions(cx: Context, indices: Array, sizes: Sequence[int] | Array) -> Array:
    """Turn coordinates into row-major positions."""
    if not indices.shape[1]:
        return cx.xp.zeros(indices.shape[0], np.int64)
    positions = indices[:, 0].astype(np.int64)
    for axis in range(1, indices.shape[1]):
        positions = positions * sizes[axis] + indices[:, axis]
    return positions


def sum_into(cx: Context, sizes: Sequence[int], positions: Array, values: Array) -> Array:
    """Make a dense array of the totals at row-major `positions`."""
    zeros = cx.xp.zeros(math.prod(sizes), values.dtype)
    return combine_at(cx, zeros, positions, values, "add").reshape(sizes)
