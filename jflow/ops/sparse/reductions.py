"""Sums, maxima and softmax over the elements that a sparse tensor lists."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import arguments, dtypes, errors, raw, shape_rules
from jflow.graph.composite import SparseTensor
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor
from jflow.ops.arrays.combining import combine_at
from jflow.ops.maths import precision
from jflow.ops.maths.casts import cast
from jflow.ops.maths.reductions import reduced_shape
from jflow.ops.sparse import coordinates

_Reducer = Callable[[Context, int, Array, Array], Array]
"""Combines values into `count` groups, given each value's group."""


def _sums(cx: Context, count: int, groups: Array, values: Array) -> Array:
    return coordinates.sum_into(cx, [count], groups, precision.widen(values)).astype(values.dtype)


def _maxima(cx: Context, count: int, groups: Array, values: Array) -> Array:
    # Each group starts from one of its own values, which leaves 0 in those that have none.
    start = combine_at(cx, cx.xp.zeros(count, values.dtype), groups, values)
    return combine_at(cx, start, groups, values, "max")


def _builder(op_type: str, *, doc: str) -> Callable[..., Any]:
    def reduce(
        sp_input: Any,
        axis: Any = None,
        keepdims: bool | None = None,
        reduction_axes: Any = None,
        keep_dims: bool | None = None,
    ) -> Any:
        axis = arguments.renamed("axis", axis, "reduction_axes", reduction_axes)
        keep = bool(arguments.renamed("keepdims", keepdims, "keep_dims", keep_dims))
        sparse = coordinates.parts(sp_input)
        axes = raw.Range(0, raw.Size(sparse[2]), 1) if axis is None else convert(axis, dtypes.int32)
        result = raw.build(op_type, *sparse, axes, keep_dims=keep)
        return result if isinstance(result, Tensor) else SparseTensor(*result)

    reduce.__doc__ = doc
    return reduce


def _kept(axes: Array, rank: int) -> np.ndarray:
    """Mark the axes that are not reduced."""
    if not all(-rank <= axis < rank for axis in axes.flat):
        raise errors.invalid(f"was given axes {axes.tolist()}, not all in [{-rank}, {rank}).")
    kept = np.ones(rank, bool)
    kept[axes] = False
    return kept


def _reduced_shape(
    indices: Operand, values: Operand, shape: Operand, axes: Operand, *, keep_dims: bool
) -> Shape:
    coordinates.count_and_rank(indices, values, shape)
    sizes = shape.value
    if sizes is None or axes.value is None or (sizes < 0).any():
        return None
    if not all(-len(sizes) <= axis < len(sizes) for axis in axes.value.flat):
        return None  # TensorFlow refuses a bad axis only when it runs.
    kept = _kept(axes.value, len(sizes))
    return tuple((np.where(kept, sizes, 1) if keep_dims else sizes[kept]).tolist())


def _register(op_type: str, reducer: _Reducer) -> None:
    def sparse_rule(*operands: Operand) -> list[Shape]:
        coordinates.count_and_rank(*operands[:3])
        return coordinates.sparse_shapes(None, None)

    @kernel(op_type, shape=_reduced_shape, concrete=["input_shape", "reduction_axes"])
    def dense(
        cx: Context, indices: Array, values: Array, shape: Array, axes: Array, *, keep_dims: bool
    ) -> Array:
        kept = _kept(axes, len(shape))
        sizes = coordinates.known_sizes(shape[kept])
        coordinates.check_bounds(cx, indices[:, kept], shape[kept])
        groups = coordinates.flat_positions(cx, indices[:, kept], sizes)
        result = reducer(cx, math.prod(sizes), groups, values)
        return result.reshape(np.where(kept, shape, 1).tolist() if keep_dims else sizes)

    @kernel(f"{op_type}Sparse", shape=sparse_rule, host=True)
    def sparse(
        cx: Context, indices: Array, values: Array, shape: Array, axes: Array, *, keep_dims: bool
    ) -> list[Array]:
        kept = _kept(axes, len(shape))
        rows, groups = coordinates.distinct_rows(indices * kept if keep_dims else indices[:, kept])
        sizes = np.where(kept, shape, 1) if keep_dims else shape[kept]
        return [rows, reducer(cx, len(rows), groups, values), sizes]


_register("SparseReduceSum", _sums)
_register("SparseReduceMax", _maxima)
sparse_reduce_sum = _builder(
    "SparseReduceSum",
    doc="Sum a SparseTensor over `axis`, by default every axis, into a dense tensor.",
)
sparse_reduce_max = _builder(
    "SparseReduceMax",
    doc="Give a dense maximum of the stored values over `axis`, or 0 where there are none.",
)
sparse_reduce_sum_sparse = _builder(
    "SparseReduceSumSparse",
    doc="Sum a SparseTensor over `axis`, by default every axis, into another SparseTensor.",
)
sparse_reduce_max_sparse = _builder(
    "SparseReduceMaxSparse",
    doc="Give a SparseTensor of the maxima over `axis`, ignoring entries that are not stored.",
)


@gradient("SparseReduceSum")
def _sum_gradient(op: Operation, grad: Tensor) -> Any:
    indices, _, shape, axes = op.inputs
    sizes = cast(reduced_shape(cast(shape, dtypes.int32), axes), dtypes.int64)
    return None, raw.GatherNd(raw.Reshape(grad, sizes), indices % sizes), None, None


def sparse_softmax(sp_input: Any, name: str | None = None) -> SparseTensor:
    """Normalise along the last axis. A missing element takes no part, as if it were -inf."""
    indices, values, dense_shape = coordinates.parts(sp_input)
    with name_scope(name, "SparseSoftmax", [indices, values]):
        return SparseTensor(indices, raw.SparseSoftmax(indices, values, dense_shape), dense_shape)


def _softmax_shape(*sparse: Operand) -> Shape:
    return shape_rules.merge(sparse[1].shape, coordinates.count_and_rank(*sparse)[:1])


@kernel("SparseSoftmax", shape=_softmax_shape)
def _softmax(cx: Context, indices: Array, values: Array, shape: Array) -> Array:
    cx.require(len(shape) >= 2, f"needs rank 2 or more, but got rank {len(shape)}.")
    groups = coordinates.group_numbers(cx, indices[:, :-1])
    powers = cx.xp.exp(values - _maxima(cx, values.size, groups, values)[groups])
    return powers / _sums(cx, values.size, groups, powers)[groups]


@gradient("SparseSoftmax")
def _softmax_gradient(op: Operation, grad: Tensor) -> Any:
    (indices, _, shape), y = op.inputs, op.outputs[0]
    totals = raw.SparseReduceSum(indices, grad * y, shape, -1)
    return None, (grad - raw.GatherNd(totals, indices[:, :-1])) * y, None
