"""Making sparse tensors, and turning them into dense ones."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.composite import SparseTensor
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays.combining import combine_at
from jflow.ops.basic import placeholder
from jflow.ops.maths.casts import cast
from jflow.ops.sparse import coordinates, reshaping
from jflow.ops.sparse.coordinates import as_sparse


def sparse_placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> SparseTensor:
    """Make a SparseTensor to feed. If any size is None, only the rank is known statically."""
    names = {part: name and f"{name}/{part}" for part in ("indices", "values", "shape")}
    if isinstance(shape, TensorShape):
        shape = None if shape.ndims is None else shape.as_list()
    if shape is None or (isinstance(shape, list | tuple) and any(n is None for n in shape)):
        dense_shape = placeholder(dtypes.int64, [shape and len(shape)], names["shape"])
    else:
        dense_shape = convert(shape, dtypes.int64, names["shape"])
    values = placeholder(dtype, [None], names["values"])
    rank = dense_shape.shape.with_rank(1)[0]
    indices = placeholder(dtypes.int64, [None, rank], names["indices"])
    return SparseTensor(indices, values, dense_shape)


def sparse_eye(
    num_rows: TensorLike,
    num_columns: TensorLike = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> SparseTensor:
    with name_scope(name, "eye", [num_rows, num_columns]):
        rows = cast(num_rows, dtypes.int64)
        columns = rows if num_columns is None else cast(num_columns, dtypes.int64)
        diagonal = raw.Range(0, raw.Minimum(rows, columns), 1)
        ones = cast(raw.OnesLike(diagonal), dtype)
        return SparseTensor(raw.Pack([diagonal, diagonal], axis=1), ones, [rows, columns])


def from_dense(tensor: TensorLike, name: str | None = None) -> SparseTensor:
    with name_scope(name, "dense_to_sparse", [tensor]):
        tensor = convert(tensor)
        indices = raw.Where(raw.NotEqual(tensor, _zero(tensor)))
        shape = raw.Shape(tensor, out_type=dtypes.int64)
        return SparseTensor(indices, raw.GatherNd(tensor, indices), shape)


def _zero(like: Tensor) -> Any:
    return b"" if like.dtype.base_dtype is dtypes.string else np.zeros((), like.dtype._numpy)


def sparse_tensor_to_dense(
    sp_input: Any,
    default_value: TensorLike = None,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    """Fill in the missing elements. With `validate_indices`, indices must be sorted and unique."""
    indices, values, dense_shape = coordinates.parts(sp_input)
    default = _zero(values) if default_value is None else default_value
    return sparse_to_dense(indices, dense_shape, values, default, validate_indices, name)


def sparse_to_dense(
    sparse_indices: TensorLike,
    output_shape: TensorLike,
    sparse_values: TensorLike,
    default_value: TensorLike = 0,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    """Like `sparse_tensor_to_dense`; the indices may be a vector or scalar, the value a scalar."""
    inputs = sparse_indices, output_shape, sparse_values, default_value
    return raw.SparseToDense(*inputs, validate_indices=validate_indices, name=name)


def _dense_shape(indices: Operand, shape: Operand, values: Operand, default: Operand) -> Shape:
    shape_rules.with_rank(shape, 1)
    return coordinates.static_sizes(shape)


@kernel("SparseToDense", shape=_dense_shape, concrete=["output_shape"])
def _to_dense(
    cx: Context,
    indices: Array,
    shape: Array,
    values: Array,
    default: Array,
    *,
    validate_indices: bool,
) -> Array:
    sizes = coordinates.known_sizes(shape)
    if indices.ndim < 2:
        indices = indices.reshape(-1, 1)
    cx.require(
        indices.shape[1:] == shape.shape and values.shape in ((), indices.shape[:1]),
        lambda: (
            f"cannot place values of shape {show(values.shape)} at indices of shape "
            f"{show(indices.shape)} in {sizes}.\nGive each index every coordinate and a value."
        ),
    )
    cx.require(not default.shape, "needs default_value to be a scalar.")
    coordinates.check_bounds(cx, indices, shape)
    if validate_indices:
        coordinates.check_order(cx, indices)
    dense = cx.xp.full(math.prod(sizes), default, values.dtype)
    positions = coordinates.flat_positions(cx, indices, sizes)
    return combine_at(cx, dense, positions, values).reshape(sizes)


@gradient("SparseToDense")
def _to_dense_gradient(op: Operation, grad: Tensor) -> Any:
    indices, shape, values, _ = op.inputs
    picked = raw.GatherNd(grad, raw.Reshape(indices, [-1, raw.Size(shape)]))
    total = raw.Sum(picked, 0)
    rest = raw.Sum(raw.Reshape(grad, [-1]), 0) - total
    return None, None, total if values._shape == () else picked, rest


def sparse_to_indicator(sp_input: Any, vocab_size: TensorLike, name: str | None = None) -> Tensor:
    """Replace the last axis of a tensor of ids by a dense one that is true at each id."""
    ids = as_sparse(sp_input)
    with name_scope(name, "SparseToIndicator", [ids]) as scope:
        indices, _, shape = sparse_merge(ids, ids, vocab_size, already_sorted=True)._components()
        return sparse_to_dense(indices, shape, True, False, validate_indices=False, name=scope)


def sparse_merge(
    sp_ids: Any,
    sp_values: Any,
    vocab_size: Any,
    name: str | None = None,
    already_sorted: bool = False,
) -> SparseTensor:
    """Move each of `sp_values` along the last axis, to the place that `sp_ids` gives.

    Lists of id tensors and of sizes replace the last axis by several.
    """
    if type(sp_ids) in (list, tuple):
        if not isinstance(vocab_size, list | tuple):
            raise TypeError("With a list of sp_ids, vocab_size must be a list too.")
    elif isinstance(vocab_size, list | tuple):
        raise TypeError("With one SparseTensor of ids, vocab_size must be an integer or a tensor.")
    else:
        sp_ids, vocab_size = [sp_ids], [vocab_size]
    if len(sp_ids) != len(vocab_size):
        raise ValueError("sp_ids and vocab_size must have the same length.")
    ids, values = [as_sparse(item) for item in sp_ids], as_sparse(sp_values).values
    with name_scope(name, "SparseMerge", [*ids, values]):
        columns = raw.Pack([cast(item.values, dtypes.int64) for item in ids], axis=1)
        sizes = [cast(size, dtypes.int64) for size in vocab_size]
        indices = raw.ConcatV2([ids[0].indices[:, :-1], columns], 1)
        merged = SparseTensor(indices, values, raw.ConcatV2([ids[0].dense_shape[:-1], sizes], 0))
        if already_sorted:
            return merged
        ordered = reshaping.sparse_reorder(merged)
        return SparseTensor(ordered.indices, ordered.values, merged.dense_shape)
