"""Matrix products and tensor contractions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules, static
from jflow.graph.context import Array, Context
from jflow.graph.conversion import constant, convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, inline, kernel, numpy_lowering, xla_lowering
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape, is_known, show
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.linalg.batches import hermitian
from jflow.ops.maths import blas
from jflow.ops.maths.broadcasting import shape_of
from jflow.ops.maths.elementwise import conjugate

_SPARSE_DTYPES = (dtypes.bfloat16, dtypes.float32)


def matmul(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Multiply matrices, broadcasting any leading axes. The sparsity flags are only hints."""
    with name_scope(name, "MatMul", [a, b]) as scope:
        if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
            raise ValueError("tf.matmul can take the transpose or adjoint of a factor, not both.")
        a, b = convert(a, name="a"), convert(b, name="b")
        flip_a, flip_b = bool(transpose_a or adjoint_a), bool(transpose_b or adjoint_b)
        if any(x._shape is None or len(x._shape) > 2 for x in (a, b)):
            a, b = conjugate(a) if transpose_a else a, conjugate(b) if transpose_b else b
            return raw.BatchMatMulV2(a, b, adj_x=flip_a, adj_y=flip_b, name=scope)
        a, b = conjugate(a) if adjoint_a else a, conjugate(b) if adjoint_b else b
        kinds = {a.dtype.base_dtype, b.dtype.base_dtype}
        if kinds.issubset(_SPARSE_DTYPES) and (a_is_sparse or b_is_sparse or len(kinds) > 1):
            product = sparse_matmul(a, b, flip_a, flip_b, a_is_sparse, b_is_sparse, scope)
            return product if dtypes.float32 in kinds else raw.Cast(product, DstT=dtypes.bfloat16)
        return raw.MatMul(a, b, transpose_a=flip_a, transpose_b=flip_b, name=scope)


def sparse_matmul(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    transpose_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Multiply dense float32 or bfloat16 matrices, giving float32."""
    hints = {"a_is_sparse": a_is_sparse, "b_is_sparse": b_is_sparse}
    return raw.SparseMatMul(
        a, b, transpose_a=transpose_a, transpose_b=transpose_b, name=name, **hints
    )


def batch_matmul(
    x: TensorLike, y: TensorLike, adj_x: bool = False, adj_y: bool = False, name: str | None = None
) -> Tensor:
    """Multiply the matrices in the last two axes; the axes before must be the same in both."""
    return raw.BatchMatMul(x, y, adj_x=adj_x, adj_y=adj_y, name=name)


def _batch_product_shape(a: Operand, b: Operand, *, adj_x: bool, adj_y: bool) -> Shape:
    left, right = (shape_rules.with_rank_at_least(x, 2) or (None, None) for x in (a, b))
    rows, inner = left[:-3:-1] if adj_x else left[-2:]
    depth, columns = right[:-3:-1] if adj_y else right[-2:]
    if inner != depth and None not in (inner, depth):
        raise ValueError(
            f"cannot multiply {show(a.shape)} by {show(b.shape)}.\n"
            f"'{a.name}' has {inner} {'rows' if adj_x else 'columns'} but '{b.name}' has {depth} "
            f"{'columns' if adj_y else 'rows'}. Reshape or transpose one so that these are equal."
        )
    if a.shape is None or b.shape is None:
        return None
    return (*shape_rules.broadcast(left[:-2], right[:-2]), rows, columns)


def _equal_batch_product_shape(a: Operand, b: Operand, *, adj_x: bool, adj_y: bool) -> Shape:
    shape = _batch_product_shape(a, b, adj_x=adj_x, adj_y=adj_y)
    return shape and shape_rules.merge(a.shape[:-2], b.shape[:-2]) + shape[-2:]


def _product_shape(a: Operand, b: Operand, *, transpose_a: bool, transpose_b: bool) -> Shape:
    a, b = (Operand(x.name, shape_rules.with_rank(x, 2)) for x in (a, b))
    return _batch_product_shape(a, b, adj_x=transpose_a, adj_y=transpose_b)


def _flops(a: Any, b: Any, outputs: Any, *, transpose_a: bool = False, adj_x: bool = False) -> int:
    return 2 * math.prod(outputs[0].shape) * a.shape[-2 if transpose_a or adj_x else -1]


@kernel("MatMul", shape=_product_shape, flops=_flops, multiplies=True, sums_batch=(0, 1))
def _matmul(cx: Context, a: Array, b: Array, *, transpose_a: bool, transpose_b: bool) -> Array:
    return _host_matmul(a, b, transpose_a=transpose_a, transpose_b=transpose_b)(a, b)


@xla_lowering("MatMul")
def _traced_matmul(
    cx: Context, a: Array, b: Array, *, transpose_a: bool, transpose_b: bool
) -> Array:
    return _dot_general(a, b, transpose_a, transpose_b)


@numpy_lowering("MatMul")
def _host_matmul(a: Array, b: Array, *, transpose_a: bool, transpose_b: bool) -> blas.Product:
    multiply = blas.multiplier(a.T if transpose_a else a, b.T if transpose_b else b)
    if transpose_a or transpose_b:
        return lambda a, b: multiply(a.T if transpose_a else a, b.T if transpose_b else b)
    return multiply


@kernel(
    "SparseMatMul",
    shape=_product_shape,
    flops=_flops,
    multiplies=True,
    ignores=["a_is_sparse", "b_is_sparse"],
)
def _sparse_matmul(
    cx: Context, a: Array, b: Array, *, transpose_a: bool, transpose_b: bool
) -> Array:
    a, b = a.astype(np.float32), b.astype(np.float32)
    return inline(cx, "MatMul", a, b, transpose_a=transpose_a, transpose_b=transpose_b)


@kernel("BatchMatMul", shape=_equal_batch_product_shape, flops=_flops, multiplies=True)
@kernel("BatchMatMulV2", shape=_batch_product_shape, flops=_flops, multiplies=True)
def _batch_matmul(cx: Context, a: Array, b: Array, *, adj_x: bool, adj_y: bool) -> Array:
    return _host_batch_matmul(a, b, adj_x=adj_x, adj_y=adj_y)(a, b)


@numpy_lowering("BatchMatMul", "BatchMatMulV2")
def _host_batch_matmul(a: Array, b: Array, *, adj_x: bool, adj_y: bool) -> blas.Product:
    left, right = a.swapaxes(-1, -2) if adj_x else a, b.swapaxes(-1, -2) if adj_y else b
    multiply = _by_rows if b.ndim == 2 and a.size else blas.multiplier(left, right)
    if adj_x or adj_y:
        return lambda a, b: multiply(hermitian(a) if adj_x else a, hermitian(b) if adj_y else b)
    return multiply


def _by_rows(a: Array, b: Array) -> Array:
    """Multiply a batch by one matrix in one call of BLAS, where NumPy makes one for each."""
    return blas.product(a.reshape(-1, a.shape[-1]), b).reshape(*a.shape[:-1], b.shape[1])


@xla_lowering("BatchMatMul", "BatchMatMulV2")
def _traced_batch_matmul(cx: Context, a: Array, b: Array, *, adj_x: bool, adj_y: bool) -> Array:
    if a.dtype.kind == "c":
        a, b = a.conj() if adj_x else a, b.conj() if adj_y else b
    if a.shape[:-2] == b.shape[:-2]:
        return _dot_general(a, b, adj_x, adj_y)
    a, b = a.swapaxes(-1, -2) if adj_x else a, b.swapaxes(-1, -2) if adj_y else b
    return cx.xp.matmul(a, b, preferred_element_type=_accumulator(a)).astype(a.dtype)


def _accumulator(x: Array) -> Any:
    return np.float32 if x.dtype.itemsize == 2 else x.dtype


def _dot_general(a: Array, b: Array, flip_a: bool, flip_b: bool) -> Array:
    from jax import lax

    batch = tuple(range(a.ndim - 2))
    contracted = ((a.ndim - 1 - flip_a,), (b.ndim - 2 + flip_b,))
    axes = (contracted, (batch, batch))
    return lax.dot_general(a, b, axes, preferred_element_type=_accumulator(a)).astype(a.dtype)


def _factor_gradients(
    multiply: Any, a: Tensor, b: Tensor, flip_a: bool, flip_b: bool, grad: Tensor
) -> tuple[Tensor, Tensor]:
    """Differentiate a product, given `multiply(x, y, flip_x, flip_y)`."""
    for_a = multiply(b, grad, flip_b, True) if flip_a else multiply(grad, b, False, not flip_b)
    for_b = multiply(grad, a, True, flip_a) if flip_b else multiply(a, grad, not flip_a, False)
    return for_a, for_b


@gradient("MatMul", "SparseMatMul")
def _matmul_gradient(op: Operation, grad: Tensor) -> list[Tensor]:
    def multiply(x: Tensor, y: Tensor, flip_x: bool, flip_y: bool) -> Tensor:
        return raw.build(op.type, x, y, transpose_a=flip_x, transpose_b=flip_y)

    a, b = map(conjugate, op.inputs)
    flips = op._attrs["transpose_a"], op._attrs["transpose_b"]
    return [
        g if g.dtype is x.dtype.base_dtype else raw.Cast(g, DstT=x.dtype.base_dtype)
        for g, x in zip(_factor_gradients(multiply, a, b, *flips, grad), op.inputs)
    ]


@gradient("BatchMatMul", "BatchMatMulV2")
def _batch_matmul_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, Tensor]:
    def multiply(x: Tensor, y: Tensor, flip_x: bool, flip_y: bool) -> Tensor:
        return matmul(x, y, adjoint_a=flip_x, adjoint_b=flip_y)

    a, b = op.inputs
    for_a, for_b = _factor_gradients(multiply, a, b, op._attrs["adj_x"], op._attrs["adj_y"], grad)
    batches = [x._shape and x._shape[:-2] for x in (a, b)]
    if op.type == "BatchMatMul" or (is_known(batches[0]) and batches[0] == batches[1]):
        return for_a, for_b
    shape_a, shape_b = shape_of(a), shape_of(b)
    axes_a, axes_b = raw.BroadcastGradientArgs(shape_a[:-2], shape_b[:-2])
    for_a, for_b = raw.Sum(for_a, axes_a), raw.Sum(for_b, axes_b)
    return raw.Reshape(for_a, shape_a), raw.Reshape(for_b, shape_b)


def matvec(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Multiply matrices `[..., m, n]` by vectors `[..., n]`, giving `[..., m]`."""
    with name_scope(name, "MatVec", [a, b]):
        column = raw.ExpandDims(b, -1)
        product = matmul(a, column, transpose_a, False, adjoint_a, False, a_is_sparse, b_is_sparse)
        return raw.Squeeze(product, squeeze_dims=[-1])


def tensordot(a: TensorLike, b: TensorLike, axes: Any, name: str | None = None) -> Tensor:
    """Sum products over paired axes: a list of them for each tensor, or a number N of them.

    N pairs the last N axes of `a` with the first N of `b`.
    """
    with name_scope(name, "Tensordot", [a, b, axes]) as scope:
        a, b = convert(a, name="a"), convert(b, name="b")
        a_axes, b_axes = _paired_axes(a, axes)
        left, a_sizes, a_static = _as_matrix(a, a_axes, contracted_first=False)
        right, b_sizes, b_static = _as_matrix(b, b_axes, contracted_first=True)
        product = matmul(left, right)
        known = None if a_static is None or b_static is None else a_static + b_static
        if is_known(known):
            return raw.Reshape(product, constant(known, dtypes.int32, name="shape"), name=scope)
        sizes = [convert(part, dtypes.int32) for part in (a_sizes, b_sizes)]
        result = raw.Reshape(product, raw.ConcatV2(sizes, 0, name="concat"), name=scope)
        result.set_shape(known)
        return result


def _paired_axes(a: Tensor, axes: Any) -> tuple[Any, Any]:
    """Give each operand's contracted axes, as a list if they are known and else as a tensor."""
    if isinstance(axes, int | np.integer):
        if not 0 <= axes <= (axes if a._shape is None else len(a._shape)):
            raise ValueError(f"tf.tensordot cannot contract {axes} axes of {a!r}.")
        return list(range(-axes, 0)), list(range(axes))
    if not isinstance(axes, list | tuple):
        axes = convert(axes, dtypes.int32, "axes")
        if (value := static.fold(axes)) is None:
            return raw.Reshape(axes[0], [-1]), raw.Reshape(axes[1], [-1])
        axes = list(value)
    if len(axes) != 2:
        raise ValueError("tf.tensordot needs axes to be an integer or a pair of lists.")
    a_axes, b_axes = (np.ravel(side).astype(int).tolist() for side in axes)
    if len(a_axes) != len(b_axes):
        raise ValueError(f"tf.tensordot cannot pair the axes {a_axes} with {b_axes}.")
    return a_axes, b_axes


def _as_matrix(x: Tensor, axes: Any, contracted_first: bool) -> tuple[Tensor, Any, Shape]:
    """Flatten `x` to (free, contracted) or the reverse, and give its real and static free sizes."""
    order = slice(None, None, -1 if contracted_first else 1)
    known = None
    if x._shape is not None and isinstance(axes, list):
        axes = [axis + len(x._shape) if axis < 0 else axis for axis in axes]
        free = [axis for axis in range(len(x._shape)) if axis not in axes]
        known = tuple(x._shape[axis] for axis in free)
        first, second = (free, axes)[order]
        permutation = constant(first + second, dtypes.int32, name="perm")
    else:
        rank = raw.Rank(x)
        axes = raw.FloorMod(convert(axes, dtypes.int32, "axes"), raw.Maximum(rank, 1))
        free = raw.ListDiff(raw.Range(0, rank, 1), axes).out
        permutation = raw.ConcatV2([free, axes][order], 0, name="concat")
    moved = raw.Transpose(x, permutation, name="transpose")
    if known is not None and is_known(x._shape):
        sizes = [math.prod(known), math.prod(x._shape[axis] for axis in axes)]
        return raw.Reshape(moved, sizes[order]), known, known
    shape = raw.Shape(x)
    parts = [raw.GatherV2(shape, convert(group, dtypes.int32), 0) for group in (free, axes)]
    return raw.Reshape(moved, [raw.Prod(part, 0) for part in parts][order]), parts[0], known
