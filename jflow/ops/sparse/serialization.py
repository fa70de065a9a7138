"""Packing a sparse tensor into three strings or variants, so that it can be batched as dense."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jflow.graph import dtypes, errors, raw
from jflow.graph.composite import SparseTensor
from jflow.graph.context import Array, Context
from jflow.graph.dtypes import DType
from jflow.graph.registry import kernel
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.sparse import coordinates

_INT64 = np.dtype(np.int64)


def serialize_sparse(
    sp_input: Any, name: str | None = None, out_type: Any = dtypes.string
) -> Tensor:
    """Give a vector of three: the serialized indices, values and dense shape."""
    return raw.SerializeSparse(*coordinates.parts(sp_input), out_type=out_type, name=name)


def serialize_many_sparse(
    sp_input: Any, name: str | None = None, out_type: Any = dtypes.string
) -> Tensor:
    """Serialize each slice along the first axis."""
    return raw.SerializeManySparse(*coordinates.parts(sp_input), out_type=out_type, name=name)


def deserialize_sparse(
    serialized_sparse: TensorLike, dtype: Any, rank: int | None = None, name: str | None = None
) -> SparseTensor:
    """Stack serialized tensors along the leading axes, growing each to the largest dense shape."""
    return _of_rank(rank, *raw.DeserializeSparse(serialized_sparse, dtype=dtype, name=name))


def deserialize_many_sparse(
    serialized_sparse: TensorLike, dtype: Any, rank: int | None = None, name: str | None = None
) -> SparseTensor:
    """Stack serialized SparseTensors, given as `[n, 3]`, into one with a new first axis."""
    return _of_rank(rank, *raw.DeserializeManySparse(serialized_sparse, dtype=dtype, name=name))


def _of_rank(rank: int | None, indices: Tensor, values: Tensor, shape: Tensor) -> SparseTensor:
    indices.set_shape([None, rank])
    shape.set_shape([rank])
    return SparseTensor(indices, values, shape)


def _serialized_shape(*sparse: Operand) -> Shape:
    coordinates.count_and_rank(*sparse)
    return (3,)


@kernel("SerializeSparse", shape=_serialized_shape, host=True)
def _serialize(cx: Context, *sparse: Array, out_type: DType) -> Array:
    packed = np.empty(3, object)
    packed[0], packed[1], packed[2] = map(_writer(out_type), sparse)
    return packed


def _writer(out_type: DType) -> Callable[[Array], object]:
    if out_type is not dtypes.string:
        return np.array
    from jflow.formats.tensor_proto import array_proto

    return lambda part: array_proto(part).SerializeToString()


@kernel("SerializeManySparse", shape=lambda *x: (None, *_serialized_shape(*x)), host=True)
def _serialize_many(
    cx: Context, indices: Array, values: Array, shape: Array, *, out_type: DType
) -> Array:
    cx.require(len(shape) >= 2, "needs rank 2 or more. For one tensor, use tf.serialize_sparse.")
    coordinates.check_bounds(cx, indices, shape)
    coordinates.check_order(cx, indices)
    edges = np.searchsorted(indices[:, 0], np.arange(shape[0] + 1))
    packed, write = np.empty((shape[0], 3), object), _writer(out_type)
    packed[:, 2].fill(write(shape[1:]))
    for row, span in enumerate(map(slice, edges, edges[1:])):
        packed[row, 0], packed[row, 1] = write(indices[span, 1:]), write(values[span])
    return packed


def _deserialized_shapes(packed: Operand) -> list[Shape]:
    if packed.shape is not None and packed.shape[-1:] not in ((3,), (None,)):
        raise ValueError(f"needs a last axis of size 3, but got the shape {show(packed.shape)}.")
    return coordinates.sparse_shapes(None, None)


def _parse(item: bytes) -> np.ndarray:
    from google.protobuf.message import DecodeError

    from jflow.formats import protos, tensor_proto

    try:
        return tensor_proto.make_ndarray(protos.TensorProto.FromString(item))
    except (DecodeError, TypeError, ValueError):
        raise errors.invalid(
            "cannot parse its input. Give it what serialize_sparse made."
        ) from None


@kernel("DeserializeSparse", "DeserializeManySparse", shape=_deserialized_shapes, host=True)
def _deserialize(cx: Context, packed: Array, *, dtype: DType) -> list[Array]:
    cx.require(packed.size, "needs at least one serialized tensor.")
    # The rows of a batch tend to have the same shape and indices.
    parse = functools.cache(_parse) if packed.ndim > 1 else _parse
    parts = [x if isinstance(x, np.ndarray) else parse(x) for x in packed.ravel().tolist()]
    indices, values, shapes = parts[::3], parts[1::3], parts[2::3]
    for index, value, shape in zip(indices, values, shapes):
        if value.dtype != dtype._numpy:
            raise errors.invalid(f"was asked for {dtype.name}, but the values are {value.dtype}.")
        if index.shape != value.shape + shape.shape or not index.dtype == shape.dtype == _INT64:
            raise errors.invalid("was given three tensors that do not make a SparseTensor.")
    return (
        parts if packed.ndim == 1 else stack_sparse(cx, indices, values, shapes, packed.shape[:-1])
    )


def stack_sparse(
    cx: Context,
    indices: Sequence[Array],
    values: Sequence[Array],
    shapes: Sequence[Array],
    batch: Sequence[int],
) -> list[Array]:
    """Stack sparse tensors along new axes of these sizes."""
    cx.require(len(set(map(len, shapes))) == 1, "needs sparse tensors of one rank.")
    leading = np.indices(batch).reshape(len(batch), -1).T.repeat(list(map(len, values)), 0)
    largest = np.concatenate(shapes).reshape(len(shapes), -1).max(0)
    joined = np.concatenate([leading, np.concatenate(indices)], 1)
    return [joined, np.concatenate(values), np.array([*batch, *largest], np.int64)]
