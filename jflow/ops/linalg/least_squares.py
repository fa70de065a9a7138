"""Least squares, the pseudo-inverse and numerical rank."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, inline, kernel
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.control.conditionals import smart_cond
from jflow.ops.linalg import batches, lapack
from jflow.ops.linalg.axes import larger, length_of
from jflow.ops.linalg.batches import hermitian
from jflow.ops.linalg.factorizations import cholesky
from jflow.ops.linalg.matrices import adjoint
from jflow.ops.linalg.products import matmul
from jflow.ops.linalg.solvers import cholesky_solve
from jflow.ops.linalg.spectra import svd
from jflow.ops.maths import casts
from jflow.ops.maths.precision import widen


def matrix_solve_ls(
    matrix: TensorLike,
    rhs: TensorLike,
    l2_regularizer: TensorLike = 0.0,
    fast: bool = True,
    name: str | None = None,
) -> Tensor:
    """Solve by the normal equations or, without `fast`, by a pseudo-inverse and no regularizer."""
    if isinstance(l2_regularizer, Tensor):
        l2_regularizer = casts.cast(l2_regularizer, dtypes.float64)
    return raw.MatrixSolveLs(matrix, rhs, l2_regularizer, fast=fast, name=name)


def _fit_shape(matrix: Operand, rhs: Operand, l2: Operand) -> Shape:
    shape_rules.with_rank(l2, 0)
    return batches.solution_shape(*batches.matrix_sizes(matrix), rhs)


@kernel("MatrixSolveLs", "BatchMatrixSolveLs", shape=_fit_shape, flops=batches.cubic_flops)
def _fit(cx: Context, matrix: Array, rhs: Array, l2: Array, *, fast: bool) -> Array:
    cx.require(l2 >= 0, "needs l2_regularizer to be positive or zero.")
    fit = functools.partial(_fitted, cx, l2, fast)
    a, b = widen(matrix), widen(rhs)
    return (fit(a, b) if cx.traced else lapack.call(fit, a, b)).astype(rhs.dtype)


def _fitted(cx: Context, l2: Array, fast: bool, a: Array, b: Array) -> Array:
    if not fast:
        cx.require(cx.xp.isfinite(a), "cannot decompose a matrix with NaN or infinity.")
        cutoff = min(a.shape[-2:]) * np.finfo(a.dtype).eps
        return cx.xp.linalg.pinv(a, cutoff) @ b

    def solve(gram: Array, right: Array) -> Array:
        ridge = l2.astype(a.dtype) * cx.xp.eye(gram.shape[-1], dtype=a.dtype)
        factor = inline(cx, "Cholesky", gram + ridge)
        half = inline(cx, "MatrixTriangularSolve", factor, right, lower=True, adjoint=False)
        return inline(cx, "MatrixTriangularSolve", factor, half, lower=True, adjoint=True)

    if a.shape[-2] >= a.shape[-1]:
        return solve(hermitian(a) @ a, hermitian(a) @ b)
    return hermitian(a) @ solve(a @ hermitian(a), b)


@gradient("MatrixSolveLs")
def _fit_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, Tensor, None]:
    if not op._attrs["fast"]:
        raise ValueError(op._explain("has no gradient with fast=False."))
    (a, b, l2), x = op.inputs, op.outputs[0]

    def solve(gram: Tensor, right: Tensor) -> Tensor:
        diagonal = raw.MatrixDiagPart(gram) + casts.cast(l2, gram.dtype)
        return cholesky_solve(cholesky(raw.MatrixSetDiag(gram, diagonal)), right)

    def if_tall() -> Tensor:
        weights = solve(matmul(a, a, adjoint_a=True), grad)
        return matmul(b - matmul(a, x), weights, adjoint_b=True)

    def if_wide() -> Tensor:
        weights = solve(matmul(a, a, adjoint_b=True), b)
        return matmul(weights, grad - matmul(a, for_b, adjoint_a=True), adjoint_b=True)

    for_b = matrix_solve_ls(adjoint(a), grad, l2)
    by_residual = smart_cond(length_of(a, -2) >= length_of(a, -1), if_tall, if_wide)
    return by_residual - matmul(for_b, x, adjoint_b=True), for_b, None


def pinv(
    a: TensorLike, rcond: TensorLike = None, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """Invert the singular values that exceed `rcond` times the largest, and drop the others."""
    with name_scope(name, "pinv", [a, rcond]):
        a = _real_matrix(a, "pinv")
        rcond = 10 * _rounding(a) if rcond is None else convert(rcond, a.dtype.base_dtype, "rcond")
        s, u, v = svd(a)
        kept = casts.cast(s > rcond[..., None] * raw.Max(s, -1, keep_dims=True), s.dtype)
        return matmul(v * raw.DivNoNan(kept, s)[..., None, :], u, adjoint_b=True)


def matrix_rank(
    a: TensorLike, tol: TensorLike = None, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """Count each matrix's singular values above `tol`, by default their rounding error."""
    with name_scope(name, "matrix_rank", [a, tol]):
        a = _real_matrix(a, "matrix_rank")
        s = svd(a, compute_uv=False)
        if tol is None:
            tol = _rounding(a) * raw.Max(s, -1, keep_dims=True)
        return raw.Sum(casts.cast(s > tol, dtypes.int32), -1)


def _real_matrix(a: Any, function: str) -> Tensor:
    a = convert(a, name="a")
    if not a.dtype.is_floating:
        raise TypeError(f"tf.linalg.{function} needs real floats, not {a!r}. Use tf.cast.")
    return a


def _rounding(a: Tensor) -> Tensor:
    """Estimate the error of the singular values, relative to the largest."""
    size = casts.cast(larger(length_of(a, -2), length_of(a, -1)), a.dtype)
    return size * np.finfo(a.dtype.as_numpy_dtype).eps
