"""The Cholesky, QR and LU factorizations."""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow.graph import dtypes, raw
from jflow.graph.context import Array, Context
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, xla_lowering
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.linalg import batches, lapack
from jflow.ops.linalg.batches import batched, cubic_flops
from jflow.ops.linalg.matrices import adjoint, halved_triangle
from jflow.ops.linalg.products import matmul
from jflow.ops.linalg.solvers import SINGULAR, matrix_triangular_solve
from jflow.ops.maths.extremes import has_nan
from jflow.ops.maths.precision import widen

_INDEFINITE = (
    "was given a matrix that is not positive definite: Cholesky decomposition was not successful."
    "\nAdd a small multiple of tf.eye to it, or compute in float64."
)


def cholesky(input: TensorLike, name: str | None = None) -> Tensor:
    """Factor a matrix, of which only the lower triangle is read."""
    return raw.Cholesky(input, name=name)


@kernel("Cholesky", "BatchCholesky", shape=batches.square_shape, flops=cubic_flops)
def _cholesky(cx: Context, x: Array) -> Array:
    factor = _host_cholesky(widen(x))
    is_suspect = has_nan(batches.diagonal(factor).real)
    return _checked_factor(cx, x, factor) if is_suspect else factor.astype(x.dtype, copy=False)


@xla_lowering("Cholesky", "BatchCholesky")
def _traced_cholesky(cx: Context, x: Array) -> Array:
    from jax.lax import linalg

    return _checked_factor(cx, x, linalg.cholesky(widen(x), symmetrize_input=False))


def _checked_factor(cx: Context, x: Array, factor: Array) -> Array:
    # A NaN that was there already passes through, as in TensorFlow.
    had_nan, gave_nan = (cx.xp.isnan(m).any((-2, -1)) for m in (cx.xp.tril(x), factor))
    cx.require(had_nan | ~gave_nan, _INDEFINITE)
    return factor.astype(x.dtype)


def _host_cholesky(x: Array) -> Array:
    """Give NaN for each matrix that has no factor, as XLA does."""
    try:
        return lapack.cholesky(x)
    except np.linalg.LinAlgError:
        if x.ndim > 2:
            return batches.each_matrix(_host_cholesky, x)
        return np.tril(np.full_like(x, np.nan))


@gradient("Cholesky")
def _cholesky_gradient(op: Operation, grad: Tensor) -> Tensor:
    """See Murray, "Differentiation of the Cholesky decomposition", 2016."""
    factor = op.outputs[0]
    inner = halved_triangle(matmul(factor, grad, adjoint_a=True))
    half = matrix_triangular_solve(factor, 0.5 * (inner + adjoint(inner)), adjoint=True)
    return matrix_triangular_solve(factor, adjoint(half), adjoint=True)


def qr(input: TensorLike, full_matrices: bool = False, name: str | None = None) -> Any:
    """Factor each matrix as `q @ r`, orthonormal by upper triangular, by default in thin form."""
    return raw.Qr(input, full_matrices=full_matrices, name=name)


def _qr_shape(x: Operand, *, full_matrices: bool) -> list[Shape]:
    batch, rows, columns = batches.matrix_sizes(x)
    inner = rows if full_matrices else batches.smaller(rows, columns)
    return [batched(batch, rows, inner), batched(batch, inner, columns)]


@kernel("Qr", shape=_qr_shape, flops=cubic_flops)
def _qr(cx: Context, x: Array, *, full_matrices: bool) -> list[Array]:
    mode = "complete" if full_matrices else "reduced"
    factors = batches.decomposed(cx, lambda x: cx.xp.linalg.qr(x, mode), x)
    return [factor.astype(x.dtype) for factor in factors]


@gradient("Qr")
def _qr_gradient(op: Operation, for_q: Tensor, for_r: Tensor) -> Tensor:
    """See Seeger and others, "Auto-differentiating linear algebra", 2017."""
    q, r = op.outputs
    if q.dtype.is_complex or r._shape is None or r._shape[-2] != r._shape[-1]:
        raise NotImplementedError(op._explain("has a gradient only if R is real and square."))
    inner = matmul(r, for_r, adjoint_b=True) - matmul(for_q, q, adjoint_a=True)
    symmetric = halved_triangle(inner) + adjoint(halved_triangle(inner))
    return adjoint(matrix_triangular_solve(r, adjoint(for_q + matmul(q, symmetric)), lower=False))


def lu(input: TensorLike, output_idx_type: Any = dtypes.int32, name: str | None = None) -> Any:
    """Give each matrix's L and U packed into one, without L's unit diagonal, and the row order."""
    return raw.Lu(input, output_idx_type=output_idx_type, name=name)


def _lu_shape(x: Operand) -> list[Shape]:
    batch, size = batches.square_sizes(x)
    return [batched(batch, size, size), batched(batch, size)]


@kernel("Lu", shape=_lu_shape, flops=cubic_flops)
def _lu(cx: Context, x: Array, *, output_idx_type: DType) -> list[Array]:
    if not x.size:
        return [x, np.zeros(x.shape[:-1], output_idx_type._numpy)]
    packed, order = lapack.lu(widen(x))
    return _checked_lu(cx, x, packed, order, output_idx_type)


@xla_lowering("Lu")
def _traced_lu(cx: Context, x: Array, *, output_idx_type: DType) -> list[Array]:
    from jax import lax

    if not x.size:
        return NotImplemented
    packed, _, order = lax.linalg.lu(widen(x))
    return _checked_lu(cx, x, packed, order, output_idx_type)


def _checked_lu(cx: Context, x: Array, packed: Array, order: Array, index: DType) -> list[Array]:
    cx.require(abs(batches.diagonal(packed)) > 0, SINGULAR)
    return [packed.astype(x.dtype), order.astype(index._numpy)]
