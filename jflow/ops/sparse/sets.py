"""Set operations. The last axis of a dense or sparse tensor lists the members of each set."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jflow.graph import errors, raw, shape_rules
from jflow.graph.composite import SparseTensor, convert_to_tensor_or_sparse_tensor
from jflow.graph.context import Array, Context
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor
from jflow.ops.sparse import coordinates

# Which members each operation keeps: those of neither set, of only a, of only b, and of both.
_MEMBERSHIP = {
    "a-b": np.array([False, True, False, False]),
    "b-a": np.array([False, False, True, False]),
    "intersection": np.array([False, False, False, True]),
    "union": np.array([False, True, True, True]),
}
_OP_TYPES = "DenseToDenseSetOperation", "DenseToSparseSetOperation", "SparseToSparseSetOperation"

no_gradient("SetSize", *_OP_TYPES)


def set_size(a: Any, validate_indices: bool = True) -> Tensor:
    return raw.SetSize(*coordinates.parts(a), validate_indices=validate_indices)


def set_intersection(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    return _build(a, b, "intersection", validate_indices)


def set_union(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    return _build(a, b, "union", validate_indices)


def set_difference(
    a: Any, b: Any, aminusb: bool = True, validate_indices: bool = True
) -> SparseTensor:
    return _build(a, b, "a-b" if aminusb else "b-a", validate_indices)


def _build(a: Any, b: Any, operation: str, validate: bool) -> SparseTensor:
    a = convert_to_tensor_or_sparse_tensor(a, name="a")
    b = convert_to_tensor_or_sparse_tensor(b, name="b")
    if isinstance(a, SparseTensor) and not isinstance(b, SparseTensor):
        a, b, operation = b, a, {"a-b": "b-a", "b-a": "a-b"}.get(operation, operation)
    inputs = [part for x in (a, b) for part in ([x] if isinstance(x, Tensor) else x._components())]
    op_type = _OP_TYPES[sum(isinstance(x, SparseTensor) for x in (a, b))]
    result = raw.build(op_type, *inputs, set_operation=operation, validate_indices=validate)
    return SparseTensor(*result)


def _two_tensors(inputs: tuple[Any, ...]) -> tuple[Any, Any]:
    """Group the inputs. Each tensor has one or three, and a dense one comes first."""
    middle = 3 if len(inputs) == 6 else 1
    return inputs[:middle], inputs[middle:]


def _rank(*tensor: Operand) -> int | None:
    rank = tensor[0].rank if len(tensor) == 1 else coordinates.count_and_rank(*tensor)[1]
    if rank is not None and rank < 2:
        raise ValueError(f"needs rank 2 or more, but got rank {rank}. Add an axis for the batch.")
    return rank


def _result_shapes(*operands: Operand) -> list[Shape]:
    ranks = [_rank(*tensor) for tensor in _two_tensors(operands)]
    if len(operands) == 2:
        shape_rules.merge_all(dense.shape and dense.shape[:-1] for dense in operands)
    return coordinates.sparse_shapes(None, shape_rules.merge_sizes(*ranks, what="ranks"))


def _members(cx: Context, tensor: Any, validate: bool) -> tuple[list[int], Array, Array]:
    """Give the shape of the batch of sets, and the set and the value of each member."""
    if len(tensor) == 1:
        *batch, width = tensor[0].shape
        return batch, np.arange(math.prod(batch)).repeat(width), tensor[0].ravel()
    indices, values, shape = tensor
    checked = slice(None if validate else -1)
    coordinates.check_bounds(cx, indices[:, checked], shape[checked])
    if validate:
        coordinates.check_order(cx, indices)
    batch = coordinates.known_sizes(shape[:-1])
    return batch, coordinates.flat_positions(cx, indices[:, :-1], batch), values


def _distinct_members(sets: Array, values: Array, first: int = 0) -> tuple[Array, Array, Array]:
    """Give the sorted (set, value) pairs without repeats, and where each comes from.

    That is 1 if it is among the `first` inputs, 2 if among the rest, and 3 if both.
    """
    if not len(sets):
        return sets, values, sets
    if (last := int(sets.max())) >= max(len(sets), 1 << 30):
        numbers, ranks = np.unique(sets, return_inverse=True)
        ranks, members, sources = _distinct_members(ranks, values, first)
        return numbers[ranks], members, sources
    is_integer = values.dtype.kind in "iu"
    low, high = (int(values.min()), int(values.max())) if is_integer else (0, 1 << 63)
    bits, vocabulary = (high - low).bit_length(), None
    if bits + last.bit_length() < 62:
        codes = values.astype(np.int64) - low
    else:
        vocabulary, codes = np.unique(values, return_inverse=True)
        bits = len(vocabulary).bit_length()
    keys = (sets << bits | codes) << 1
    keys[first:] += 1
    keys.sort()
    pairs, is_edge = keys >> 1, np.ones(len(keys) + 1, bool)
    np.not_equal(pairs[1:], pairs[:-1], out=is_edge[1:-1])
    edges = is_edge.nonzero()[0]
    firsts, lasts = keys.take(edges[:-1]), keys.take(edges[1:] - 1)
    codes = firsts >> 1 & (1 << bits) - 1
    members = (codes + low).astype(values.dtype) if vocabulary is None else vocabulary[codes]
    return firsts >> bits + 1, members, ~firsts & 1 | (lasts & 1) << 1


@kernel(*_OP_TYPES, shape=_result_shapes, host=True)
def _combine(
    cx: Context, *inputs: Array, set_operation: str, validate_indices: bool
) -> list[Array]:
    (batch, *a), (other, *b) = (_members(cx, x, validate_indices) for x in _two_tensors(inputs))
    if batch != other:
        raise errors.invalid(f"needs equal shapes but for the last axis, not {batch} and {other}.")
    if set_operation not in _MEMBERSHIP:
        raise errors.invalid(f"has an unknown set_operation, '{set_operation}'.")
    sets, values = map(np.concatenate, zip(a, b))
    sets, values, sources = _distinct_members(sets, values, len(a[0]))
    kept = _MEMBERSHIP[set_operation].take(sources).nonzero()[0]
    sets = sets.take(kept)
    places = np.arange(len(sets))
    is_first = sets != sets.take(places - 1)
    places -= np.maximum.accumulate(places * is_first)
    indices = np.empty((len(sets), len(batch) + 1), np.int64)
    indices.T[:-1] = np.unravel_index(sets, batch) if len(batch) > 1 else sets
    indices[:, -1] = places
    return [indices, values[kept], np.array([*batch, places.max(initial=-1) + 1], np.int64)]


def _sizes_shape(*sparse: Operand) -> Shape:
    coordinates.count_and_rank(*sparse)
    return None


@kernel("SetSize", shape=_sizes_shape, host=True)
def _size(cx: Context, *sparse: Array, validate_indices: bool) -> Array:
    cx.require(len(sparse[2]) >= 2, "needs rank 2 or more. Add an axis for the batch.")
    batch, *members = _members(cx, sparse, validate_indices)
    sets, _, _ = _distinct_members(*members)
    return np.bincount(sets, minlength=math.prod(batch)).astype(np.int32).reshape(batch)
