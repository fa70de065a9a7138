"""Ops that keep every element of a sparse tensor and change its coordinates or its order."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jflow.graph import arguments, dtypes, errors, raw, shape_rules, static
from jflow.graph.composite import SparseTensor
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, no_gradient
from jflow.graph.scopes import control_dependencies, name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.shapes import dimension_value
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths.casts import cast
from jflow.ops.sparse import coordinates
from jflow.ops.sparse.coordinates import as_sparse

no_gradient("SparseConcat")


def sparse_reorder(sp_input: Any, name: str | None = None) -> SparseTensor:
    """Sort the elements into row-major order, which several ops require."""
    indices, values, dense_shape = coordinates.parts(sp_input)
    indices, values = raw.SparseReorder(indices, values, dense_shape, name=name)
    return SparseTensor(indices, values, dense_shape)


def _reordered_shapes(*sparse: Operand) -> list[Shape]:
    return coordinates.sparse_shapes(*coordinates.count_and_rank(*sparse))[:2]


@kernel("SparseReorder", shape=_reordered_shapes)
def _reorder(cx: Context, indices: Array, values: Array, dense_shape: Array) -> list[Array]:
    order = coordinates.canonical_order(cx, indices)
    return [cx.xp.asarray(part)[order] for part in (indices, values)]


@gradient("SparseReorder")
def _reorder_gradient(op: Operation, _: Any, grad: Tensor) -> Any:
    indices, values, dense_shape = op.inputs
    _, order = raw.SparseReorder(indices, raw.Range(0, raw.Size(values), 1), dense_shape)
    return None, raw.GatherV2(grad, raw.InvertPermutation(order), 0), None


def sparse_transpose(
    sp_input: Any, perm: TensorLike = None, name: str | None = None
) -> SparseTensor:
    """Permute a SparseTensor's axes, by default reversing them, and sort its entries again."""
    indices, values, dense_shape = coordinates.parts(sp_input)
    with name_scope(name, "SparseTranspose", [indices]):
        if perm is None:
            perm = raw.Range(raw.Size(dense_shape) - 1, -1, -1)
        permuted = raw.GatherV2(indices, perm, 1), values, raw.GatherV2(dense_shape, perm, 0)
        return sparse_reorder(SparseTensor(*permuted))


def sparse_reshape(sp_input: Any, shape: TensorLike, name: str | None = None) -> SparseTensor:
    """Recompute the indices for a new dense shape, which may hold one -1, keeping the values."""
    sparse = as_sparse(sp_input)
    with name_scope(name, "SparseReshape", [sparse]) as scope:
        shape = cast(shape, dtypes.int64)
        indices, sizes = raw.SparseReshape(sparse.indices, sparse.dense_shape, shape, name=scope)
        if sparse.shape.is_fully_defined() and (wanted := static.fold(shape)) is not None:
            try:
                sizes = _resolve(Context(), np.array(sparse.shape.as_list(), np.int64), wanted)
            except errors.InvalidArgumentError as error:
                raise ValueError(indices.op._explain(error.message)) from None
        return SparseTensor(indices, sparse.values, sizes)


def _resolve(cx: Context, old: Array, new: Array) -> Array:
    """Replace a -1 in the shape `new` so that it has as many elements as `old`."""
    # Python's integers are much quicker than NumPy's for so few.
    wanted, total = (
        (list(new), old.prod()) if cx.traced else (new.tolist(), math.prod(old.tolist()))
    )
    unknown = [size == -1 for size in wanted]
    known = math.prod([size + 2 * is_open for size, is_open in zip(wanted, unknown)])
    missing = total // (known + (known == 0))
    sizes = [size + is_open * (missing + 1) for size, is_open in zip(wanted, unknown)]
    holds = (sum(unknown) <= 1) & (math.prod(sizes) == total) & (sum(n < 0 for n in sizes) == 0)
    cx.require(
        holds,
        lambda: (
            f"cannot reshape {old.tolist()} to {new.tolist()}.\n"
            "Keep the number of dense elements, and use at most one -1."
        ),
    )
    return cx.xp.array(sizes, np.int64)


def _reshaped_shapes(indices: Operand, old: Operand, new: Operand) -> list[Shape]:
    count, _ = coordinates.count_and_rank(indices, None, old)
    (rank,) = shape_rules.with_rank(new, 1)
    return [(count, rank), (rank,)]


@kernel("SparseReshape", shape=_reshaped_shapes)
def _reshape(cx: Context, indices: Array, old: Array, new: Array) -> list[Array]:
    sizes = _resolve(cx, old, new)
    positions = coordinates.flat_positions(cx, indices, old)
    if cx.traced:
        strides = cx.xp.append(sizes[:0:-1].cumprod()[::-1], 1)[: len(sizes)]
        return [positions[:, None] // cx.xp.maximum(strides, 1) % cx.xp.maximum(sizes, 1), sizes]
    # NumPy divides by one number many times faster than by an array, or than it takes a remainder.
    found = np.zeros((len(indices), len(sizes)), np.int64)
    for column, size in zip(found.T[::-1], reversed(sizes.tolist())):
        if size > 1:
            rest = positions // size
            column[:], positions = positions - rest * size, rest
    return [found, sizes]


def sparse_expand_dims(sp_input: Any, axis: Any = None, name: str | None = None) -> SparseTensor:
    indices, values, dense_shape = coordinates.parts(sp_input)
    with name_scope(name, "expand_dims", [indices]):
        axis = -1 if axis is None else axis
        rank, known = dimension_value(dense_shape.shape[0]), static.constant_value(axis)
        if rank is not None and known is not None and not -rank - 1 <= known <= rank:
            raise ValueError(f"Cannot add axis {known} to a SparseTensor of rank {rank}.")
        axis = cast(axis, dtypes.int32) % (raw.Size(dense_shape) + 1)
        zeros = raw.Fill([raw.Size(values), 1], np.int64(0))
        indices = raw.ConcatV2([indices[:, :axis], zeros, indices[:, axis:]], 1)
        dense_shape = raw.ConcatV2([dense_shape[:axis], [1], dense_shape[axis:]], 0)
        return SparseTensor(indices, values, dense_shape)


def sparse_reset_shape(sp_input: Any, new_shape: TensorLike = None) -> SparseTensor:
    """Enlarge the dense shape to `new_shape`, or shrink it to just hold the elements."""
    indices, values, old = coordinates.parts(sp_input)
    if new_shape is None:
        return SparseTensor(indices, values, raw.Maximum(raw.Max(indices, 0) + 1, 0))
    new = cast(convert(new_shape), dtypes.int64)
    new.shape.with_rank(1).merge_with(old.shape)
    large_enough = raw.All(old <= new, 0)
    problem = "new_shape must be at least as large as the old shape along every axis."
    known = static.fold(large_enough)
    if known is None:
        with control_dependencies([raw.Assert(large_enough, [problem, old, new])]):
            new = raw.Identity(new)
    elif not known:
        raise ValueError(problem)
    return SparseTensor(indices, values, new)


def sparse_concat(
    axis: Any,
    sp_inputs: Any,
    name: str | None = None,
    expand_nonconcat_dim: bool = False,
    concat_dim: Any = None,
    expand_nonconcat_dims: bool | None = None,
) -> SparseTensor:
    """Join along `axis`. With `expand_nonconcat_dim`, other axes grow to the largest size."""
    axis = arguments.renamed("axis", axis, "concat_dim", concat_dim)
    if not isinstance(sp_inputs, list | tuple):
        raise TypeError("sp_inputs must be a list of SparseTensors.")
    if len(sp_inputs) == 1:
        return as_sparse(sp_inputs[0])
    indices, values, shapes = zip(*map(coordinates.parts, sp_inputs))
    if expand_nonconcat_dim or expand_nonconcat_dims:
        largest, rank = raw.Max(raw.Pack(shapes), 0), raw.Size(shapes[0])
        joined = raw.Equal(raw.Range(0, rank, 1), axis % rank)
        shapes = tuple(raw.Select(joined, shape, largest) for shape in shapes)
    return SparseTensor(*raw.SparseConcat(indices, values, shapes, concat_dim=axis, name=name))


def _joined_shapes(*lists: list[Operand], concat_dim: int) -> list[Shape]:
    counts, ranks = zip(*map(coordinates.count_and_rank, *lists))
    rank = shape_rules.merge_sizes(*ranks, what="ranks")
    if rank is not None:
        shape_rules.positive_axis(concat_dim, rank)
    return coordinates.sparse_shapes(None if None in counts else sum(counts), rank)


@kernel("SparseConcat", shape=_joined_shapes)
def _concat(
    cx: Context, indices: list[Array], values: list[Array], shapes: list[Array], *, concat_dim: int
) -> list[Array]:
    xp, sizes = cx.xp, cx.xp.stack(shapes)
    joined = np.arange(sizes.shape[1]) == concat_dim % sizes.shape[1]
    cx.require(
        joined | (sizes == sizes[0]),
        lambda: (
            f"cannot join the shapes {sizes.tolist()} along axis {concat_dim}.\n"
            "Make the other sizes equal, or pass expand_nonconcat_dim=True."
        ),
    )
    starts = (sizes.cumsum(0) - sizes) * joined
    moved = xp.concatenate([part + start for part, start in zip(indices, starts)])
    dense_shape = starts[-1] + sizes[-1]
    return [*_reorder(cx, moved, xp.concatenate(values), dense_shape), dense_shape]
