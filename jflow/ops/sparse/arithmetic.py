"""Elementwise arithmetic on sparse tensors, and their `*` and `/` operators."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import arguments, dtypes, raw, shape_rules
from jflow.graph.composite import SparseTensor, SparseTensorValue
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, no_gradient
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays.combining import combine_at
from jflow.ops.maths.casts import cast
from jflow.ops.sparse import coordinates
from jflow.ops.sparse.coordinates import as_sparse, parts

no_gradient("SparseAddGrad")


def sparse_add(a: Any, b: Any, threshold: TensorLike = None, thresh: TensorLike = None) -> Any:
    """Add two tensors of one shape. The sum is sparse if both are.

    Where both have an element, a sum whose magnitude is below `threshold` is left out.
    """
    threshold = arguments.renamed("threshold", threshold, "thresh", thresh)
    kinds = SparseTensor | SparseTensorValue
    if not isinstance(a, kinds):
        a, b = b, a
    if not isinstance(b, kinds):
        return raw.SparseTensorDenseAdd(*parts(a), b)
    a, b = as_sparse(a), as_sparse(b)
    threshold = convert(0 if threshold is None else threshold, a.dtype.real_dtype, "thresh")
    indices, values, dense_shape = raw.SparseAdd(*parts(a), *parts(b), threshold)
    known = a.shape.merge_with(b.shape)
    return SparseTensor(
        indices, values, known.as_list() if known.is_fully_defined() else dense_shape
    )


def _union_shapes(*operands: Operand) -> list[Shape]:
    ranks = [coordinates.count_and_rank(*sparse)[1] for sparse in (operands[:3], operands[3:6])]
    return coordinates.sparse_shapes(None, shape_rules.merge_sizes(*ranks, what="ranks"))


def _aligned(cx: Context, *inputs: Array) -> tuple[Array, Array, Array, Array]:
    """Give the union of two tensors' indices, each one's values there, and where both have one."""
    a_indices, a_values, a_shape, b_indices, b_values, b_shape = inputs
    cx.require(
        a_shape == b_shape,
        lambda: f"needs equal dense shapes, but got {a_shape.tolist()} and {b_shape.tolist()}.",
    )
    rows, groups = coordinates.distinct_rows(np.concatenate([a_indices, b_indices]))
    a = coordinates.sum_into(cx, [len(rows)], groups[: len(a_values)], a_values)
    b = coordinates.sum_into(cx, [len(rows)], groups[len(a_values) :], b_values)
    return rows, a, b, np.bincount(groups) > 1


@kernel("SparseAdd", shape=_union_shapes, host=True)
def _add(cx: Context, *inputs: Array) -> list[Array]:
    rows, a, b, shared = _aligned(cx, *inputs[:6])
    total = a + b
    if not inputs[6] > 0:
        return [rows, total, inputs[2]]
    kept = ~(shared & (abs(total) < inputs[6]))
    return [rows.compress(kept, axis=0), total[kept], inputs[2]]


@gradient("SparseAdd")
def _add_gradient(op: Operation, _: Any, grad: Tensor, __: Any) -> Any:
    a_grad, b_grad = raw.SparseAddGrad(grad, op.inputs[0], op.inputs[3], op.outputs[0])
    return None, a_grad, None, None, b_grad, None, None


def _add_grad_shapes(grad: Operand, a: Operand, b: Operand, total: Operand) -> list[Shape]:
    return [shape_rules.with_rank(indices, 2)[:1] for indices in (a, b)]


@kernel("SparseAddGrad", shape=_add_grad_shapes, host=True)
def _add_grad(cx: Context, grad: Array, a: Array, b: Array, total: Array) -> list[Array]:
    return [coordinates.values_at(indices, total, grad) for indices in (a, b)]


def _dense_sum_shape(indices: Operand, values: Operand, shape: Operand, dense: Operand) -> Shape:
    _, rank = coordinates.count_and_rank(indices, values, shape)
    return dense.shape if rank is None else shape_rules.with_rank(dense, rank)


@kernel("SparseTensorDenseAdd", shape=_dense_sum_shape)
def _add_dense(cx: Context, indices: Array, values: Array, shape: Array, dense: Array) -> Array:
    cx.require(
        shape == np.array(dense.shape),
        lambda: f"cannot add {shape.tolist()} to {show(dense.shape)}: it does not broadcast.",
    )
    coordinates.check_bounds(cx, indices, shape)
    positions = coordinates.flat_positions(cx, indices, dense.shape)
    return combine_at(cx, dense.flatten(), positions, values, "add").reshape(dense.shape)


@gradient("SparseTensorDenseAdd")
def _add_dense_gradient(op: Operation, grad: Tensor) -> Any:
    return None, raw.GatherNd(grad, op.inputs[0]), None, grad


def _extremum(op_type: str, ufunc: np.ufunc, *, doc: str) -> Callable[..., SparseTensor]:
    @kernel(op_type, shape=lambda *operands: _union_shapes(*operands)[:2], host=True)
    def compute(cx: Context, *inputs: Array) -> list[Array]:
        rows, a, b, _ = _aligned(cx, *inputs)
        return [rows, ufunc(a, b)]

    def build(sp_a: Any, sp_b: Any, name: str | None = None) -> SparseTensor:
        first = as_sparse(sp_a)
        indices, values = raw.build(op_type, *parts(first), *parts(sp_b), name=name)
        return SparseTensor(indices, values, first.dense_shape)

    build.__doc__ = doc
    return build


sparse_maximum = _extremum(
    "SparseSparseMaximum",
    np.maximum,
    doc="Give the larger of two SparseTensors of one shape, taking missing entries as zeros.",
)
sparse_minimum = _extremum(
    "SparseSparseMinimum",
    np.minimum,
    doc="Give the smaller of two SparseTensors of one shape, taking missing entries as zeros.",
)


def _with_dense(op_type: str, sparse: Any, dense: TensorLike, name: str | None) -> SparseTensor:
    indices, values, dense_shape = parts(sparse)
    values = raw.build(op_type, indices, values, dense_shape, dense, name=name)
    return SparseTensor(indices, values, dense_shape)


def sparse_dense_cwise_add(sp_t: Any, dense_t: TensorLike) -> SparseTensor:
    """Add a dense tensor, broadcast, only where `sp_t` has elements."""
    return _with_dense("SparseDenseCwiseAdd", sp_t, dense_t, None)


def _true_divide(sparse: SparseTensor, dense: TensorLike) -> SparseTensor:
    with name_scope(None, "truediv", [sparse, dense]) as scope:
        dense = convert(dense, sparse.dtype, "y")
        if sparse.dtype.is_integer:
            dtype = dtypes.float32 if sparse.dtype.size < 4 else dtypes.float64
            sparse, dense = cast(sparse, dtype), cast(dense, dtype)
        return _with_dense("SparseDenseCwiseDiv", sparse, dense, scope)


_OPERATORS = {
    "__mul__": lambda sparse, dense: _with_dense("SparseDenseCwiseMul", sparse, dense, "mul"),
    "__div__": lambda sparse, dense: _with_dense("SparseDenseCwiseDiv", sparse, dense, "div"),
    "__truediv__": _true_divide,
}
for _name, _method in _OPERATORS.items():
    setattr(SparseTensor, _name, _method)


def _values_shape(indices: Operand, values: Operand, shape: Operand, dense: Operand) -> Shape:
    return coordinates.count_and_rank(indices, values, shape)[:1]


def _broadcast_at(cx: Context, indices: Array, shape: Array, dense: Array) -> Array:
    """Read `dense` at `indices`, as if it had been broadcast to `shape`."""

    def describe() -> str:
        return f"cannot broadcast the dense shape {show(dense.shape)} to {shape.tolist()}."

    cx.require(dense.ndim <= len(shape), describe)
    sizes, skipped = np.array(dense.shape, np.int64), len(shape) - dense.ndim
    cx.require((sizes == 1) | (sizes == shape[skipped:]), describe)
    coordinates.check_bounds(cx, indices, shape)
    positions = coordinates.flat_positions(cx, indices[:, skipped:] * (sizes != 1), dense.shape)
    return cx.xp.ravel(dense)[positions]


def _divide(x: Array, y: Array) -> Array:
    if x.dtype.kind not in "iu":
        return x / y
    # Integers round toward zero.
    return x // y + ((x % y != 0) & ((x < 0) != (y < 0)))


def _register_with_dense(op_type: str, function: Callable[[Array, Array], Array]) -> None:
    @kernel(op_type, shape=_values_shape)
    def compute(cx: Context, indices: Array, values: Array, shape: Array, dense: Array) -> Array:
        return function(values, _broadcast_at(cx, indices, shape, dense))


_register_with_dense("SparseDenseCwiseAdd", operator.add)
_register_with_dense("SparseDenseCwiseMul", operator.mul)
_register_with_dense("SparseDenseCwiseDiv", _divide)


@gradient("SparseDenseCwiseMul", "SparseDenseCwiseDiv")
def _scaling_gradient(op: Operation, grad: Tensor) -> Any:
    indices, values, shape, dense = op.inputs
    values_grad = raw.build(op.type, indices, grad, shape, dense)
    terms = grad * values if op.type == "SparseDenseCwiseMul" else -values_grad * op.outputs[0]
    sizes = raw.Shape(dense, out_type=dtypes.int64)
    padded = raw.ConcatV2([raw.OnesLike(shape)[raw.Rank(dense) :], sizes], 0)
    dense_grad = raw.Reshape(raw.ScatterNd(indices % padded, terms, padded), sizes)
    return None, values_grad, None, dense_grad
