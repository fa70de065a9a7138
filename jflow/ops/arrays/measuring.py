"""The shape, size and rank of a tensor, and arithmetic on shapes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.composite import SparseTensor, convert_to_tensor_or_sparse_tensor
from jflow.graph.context import Array, Context
from jflow.graph.conversion import constant, convert
from jflow.graph.dtypes import DType, as_dtype
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape, is_known
from jflow.graph.shapes import TensorShape, to_shape
from jflow.graph.tensor import Tensor, TensorLike

no_gradient("Shape", "ShapeN", "Size", "Rank", "BroadcastArgs")


def as_type(x: Tensor, dtype: Any) -> Tensor:
    """Cast, adding no op if the dtype is already right."""
    dtype = as_dtype(dtype).base_dtype
    return x if x.dtype.base_dtype is dtype else raw.Cast(x, DstT=dtype)


def shape(input: TensorLike, name: str | None = None, out_type: Any = dtypes.int32) -> Tensor:
    """Give the sizes at run time as a vector, including those that are None in `input.shape`."""
    return shape_internal(input, name, True, out_type)


def sizes(x: TensorLike) -> list[Any]:
    """List the size of each axis: an integer if it is known, and else a tensor."""
    x = convert(x)
    if x._shape is None:
        raise ValueError(f"The rank of '{x.name}' must be known here. Give it one with set_shape.")
    return [raw.Shape(x)[axis] if n is None else n for axis, n in enumerate(x._shape)]


def shape_v2(input: TensorLike, out_type: Any = dtypes.int32, name: str | None = None) -> Tensor:
    return shape(input, name, out_type)


def shape_internal(
    input: TensorLike, name: str | None = None, optimize: bool = True, out_type: Any = dtypes.int32
) -> Tensor:
    """With `optimize`, a fully known shape becomes a constant, which does not run `input`."""
    with name_scope(name, "Shape", [input]) as scope:
        x = convert_to_tensor_or_sparse_tensor(input)
        if isinstance(x, SparseTensor):
            return raw.Cast(x.dense_shape, DstT=out_type)
        if optimize and is_known(x._shape):
            return constant(x._shape, out_type, name=scope)
        return raw.Shape(x, out_type=out_type, name=scope)


def shape_n(input: Any, out_type: Any = dtypes.int32, name: str | None = None) -> list[Tensor]:
    """Give a list with the run-time shape of each of several tensors, from one op."""
    return raw.ShapeN(input, out_type=out_type, name=name)


@kernel("Shape", shape=lambda x: (x.rank,), shape_only=True)
def _shape(cx: Context, x: Array, *, out_type: DType) -> Array:
    return np.array(x.shape, out_type._numpy)


@kernel("ShapeN", shape=lambda inputs: [(x.rank,) for x in inputs], shape_only=True)
def _shape_n(cx: Context, inputs: list[Array], *, out_type: DType) -> list[Array]:
    return [_shape(cx, x, out_type=out_type) for x in inputs]


def size(input: TensorLike, name: str | None = None, out_type: Any = dtypes.int32) -> Tensor:
    """Count all the elements as a scalar tensor; a SparseTensor counts as its dense form."""
    with name_scope(name, "Size", [input]) as scope:
        x = convert_to_tensor_or_sparse_tensor(input)
        if isinstance(x, SparseTensor):
            return raw.Prod(as_type(x.dense_shape, out_type), 0, name=scope)
        if is_known(x._shape):
            return constant(math.prod(x._shape), out_type, name=scope)
        return raw.Size(x, out_type=out_type, name=scope)


@kernel("Size", shape=shape_rules.scalar, shape_only=True)
def _size(cx: Context, x: Array, *, out_type: DType) -> Array:
    return np.array(math.prod(x.shape), out_type._numpy)


def rank(input: TensorLike, name: str | None = None) -> Tensor:
    """Give the number of axes as an int32 scalar tensor."""
    with name_scope(name, "Rank", [input]) as scope:
        x = convert_to_tensor_or_sparse_tensor(input)
        if isinstance(x, SparseTensor):
            return raw.Size(x.dense_shape, name=scope)
        if x._shape is not None:
            return constant(len(x._shape), dtypes.int32, name=scope)
        return raw.Rank(x, name=scope)


@kernel("Rank", shape=shape_rules.scalar, shape_only=True)
def _rank(cx: Context, x: Array) -> Array:
    return np.array(len(x.shape), np.int32)


def broadcast_dynamic_shape(shape_x: TensorLike, shape_y: TensorLike) -> Tensor:
    """Give the shape to which two shapes broadcast, with all three as integer vectors."""
    return raw.BroadcastArgs(shape_x, shape_y)


def _broadcast_args_shape(a: Operand, b: Operand) -> Shape:
    lengths = shape_rules.with_rank(a, 1) + shape_rules.with_rank(b, 1)
    return (None if None in lengths else max(lengths),)


@kernel("BroadcastArgs", shape=_broadcast_args_shape, concrete=["s0", "s1"])
def _broadcast_args(cx: Context, a: Array, b: Array) -> Array:
    length = max(len(a), len(b))
    m, n = (np.pad(x, (length - len(x), 0), constant_values=1) for x in (a, b))
    cx.require((m == n) | (m == 1) | (n == 1), f"cannot broadcast {a.tolist()} with {b.tolist()}.")
    return np.where(m == 1, n, m)


def broadcast_static_shape(shape_x: Any, shape_y: Any) -> TensorShape:
    """Give the TensorShape to which two broadcast, or raise ValueError if they cannot."""
    try:
        return TensorShape(shape_rules.broadcast(to_shape(shape_x), to_shape(shape_y)))
    except ValueError as error:
        raise ValueError(f"tf.broadcast_static_shape {error}") from None
