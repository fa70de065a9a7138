"""Keeping sparse tensors aside, so that integer handles can stand for them in a queue."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jflow.graph import errors, raw, shape_rules
from jflow.graph.composite import SparseTensor
from jflow.graph.context import Array, Context, kept
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays.stable_order import stable_order
from jflow.ops.queues.kernels import stateful_kernel
from jflow.ops.sparse.serialization import stack_sparse


def add_sparse_to_tensors_map(
    sp_input: SparseTensor,
    container: str | None = None,
    shared_name: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Set a sparse tensor aside, and give its handle."""
    place = {"container": container, "shared_name": shared_name}
    return raw.AddSparseToTensorsMap(*sp_input._components(), name=name, **place)


def add_many_sparse_to_tensors_map(
    sp_input: SparseTensor,
    container: str | None = None,
    shared_name: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Set each row of a sparse tensor aside, and give their handles."""
    place = {"container": container, "shared_name": shared_name}
    return raw.AddManySparseToTensorsMap(*sp_input._components(), name=name, **place)


def take_many_sparse_from_tensors_map(
    sparse_map_op: Operation,
    sparse_handles: TensorLike,
    rank: int | None = None,
    name: str | None = None,
) -> SparseTensor:
    """Remove the tensors that `sparse_map_op` set aside, and stack them into one of `rank`."""
    adders = ("AddSparseToTensorsMap", "AddManySparseToTensorsMap")
    if not isinstance(sparse_map_op, Operation) or sparse_map_op.type not in adders:
        raise TypeError(f"sparse_map_op must be an {' or '.join(adders)}, not {sparse_map_op!r}.")
    attrs = sparse_map_op._attrs
    indices, values, shape = raw.TakeManySparseFromTensorsMap(
        sparse_handles,
        dtype=attrs["T"],
        container=attrs["container"],
        shared_name=attrs["shared_name"] or sparse_map_op.name,
        name=name,
    )
    indices.set_shape([None, rank])
    shape.set_shape([rank])
    return SparseTensor(indices, values, shape)


class _Shelf(dict[int, Any]):
    def __init__(self) -> None:
        self._handles = itertools.count()

    def add(self, *sparse: Array) -> int:
        self[handle := next(self._handles)] = sparse
        return handle


@stateful_kernel("AddSparseToTensorsMap", shape=shape_rules.scalar)
def _add(cx: Context, *sparse: Array, op: Operation) -> Array:
    return np.int64(set_aside(cx, op, [sparse])[0])


def set_aside(cx: Context, op: Operation, tensors: Iterable[Sequence[Array]]) -> list[int]:
    add = cx.resource(op, _Shelf).add
    return [add(kept(indices), kept(values), kept(shape)) for indices, values, shape in tensors]


@stateful_kernel("AddManySparseToTensorsMap", shape=lambda *sparse: (None,))
def _add_rows(cx: Context, indices: Array, values: Array, shape: Array, *, op: Operation) -> Array:
    cx.require(shape.size > 1, "needs a sparse tensor of rank 2 or more, to split into rows.")
    rows = indices[:, 0]
    cx.require((rows >= 0) & (rows < shape[0]), f"has a row outside [0, {shape[0]}).")
    order = stable_order(rows)
    bounds = np.searchsorted(rows[order], np.arange(shape[0] + 1))
    shelf, row_shape = cx.resource(op, _Shelf), shape[1:].copy()
    members = (order[start:stop] for start, stop in itertools.pairwise(bounds))
    return np.array([shelf.add(indices[at, 1:], values[at], row_shape) for at in members], np.int64)


@stateful_kernel("TakeManySparseFromTensorsMap", shape=lambda _: [(None, None), (None,), (None,)])
def _take(cx: Context, handles: Array, *, op: Operation, dtype: DType) -> list[Array]:
    shelf, keys = cx.resource(op, _Shelf), handles.ravel().tolist()
    if not keys or not all(key in shelf for key in keys):
        raise errors.invalid("needs one or more handles, none of which has been taken before.")
    indices, values, shapes = zip(*map(shelf.pop, keys))
    return stack_sparse(cx, indices, values, shapes, [len(keys)])
