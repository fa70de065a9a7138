"""Inverses and solutions of square systems."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from jflow.graph import errors, raw
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, inline, kernel, xla_lowering
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.linalg import batches, lapack
from jflow.ops.linalg.batches import cubic_flops, hermitian
from jflow.ops.linalg.matrices import triangle
from jflow.ops.linalg.products import matmul
from jflow.ops.maths.precision import widen

SINGULAR = (
    "was given a matrix that is not invertible.\n"
    "Check it for NaN, add a small multiple of tf.eye to it, or use tf.linalg.pinv."
)


def matrix_inverse(input: TensorLike, adjoint: bool = False, name: str | None = None) -> Tensor:
    """Invert each square matrix in the last two axes; a singular one fails the run."""
    return raw.MatrixInverse(input, adjoint=adjoint, name=name)


@kernel("MatrixInverse", "BatchMatrixInverse", shape=batches.square_shape, flops=cubic_flops)
def _inverse(cx: Context, x: Array, *, adjoint: bool) -> Array:
    identity = cx.xp.eye(x.shape[-1], dtype=x.dtype)
    identity = cx.xp.broadcast_to(identity, x.shape) if x.ndim > 2 else identity
    return inline(cx, "MatrixSolve", x, identity, adjoint=adjoint)


@gradient("MatrixInverse")
def _inverse_gradient(op: Operation, grad: Tensor) -> Tensor:
    inverse = op.outputs[0]
    if op._attrs["adjoint"]:
        return -matmul(inverse, matmul(grad, inverse, adjoint_a=True))
    return -matmul(inverse, matmul(grad, inverse, adjoint_b=True), adjoint_a=True)


def matrix_solve(
    matrix: TensorLike, rhs: TensorLike, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """Give `x` for which `matrix @ x == rhs`, with square matrices and a column per system."""
    return raw.MatrixSolve(matrix, rhs, adjoint=adjoint, name=name)


def _solution_shape(matrix: Operand, rhs: Operand) -> Shape:
    batch, size = batches.square_sizes(matrix)
    size = batches.matrix_sizes(rhs)[1] if size is None else size
    return batches.solution_shape(batch, size, size, rhs)


@kernel("MatrixSolve", "BatchMatrixSolve", shape=_solution_shape, flops=cubic_flops)
def _solve(cx: Context, matrix: Array, rhs: Array, *, adjoint: bool) -> Array:
    if not rhs.size:
        return rhs
    matrix = widen(hermitian(matrix) if adjoint else matrix)
    cx.require(~np.isnan(matrix), SINGULAR)
    try:
        return lapack.solve(matrix, widen(rhs)).astype(rhs.dtype, copy=False)
    except np.linalg.LinAlgError:
        raise errors.invalid(SINGULAR) from None


@xla_lowering("MatrixSolve", "BatchMatrixSolve")
def _traced_solve(cx: Context, matrix: Array, rhs: Array, *, adjoint: bool) -> Array:
    from jax.scipy import linalg

    if not rhs.size:
        return rhs
    factors = linalg.lu_factor(widen(hermitian(matrix) if adjoint else matrix))
    cx.require(abs(batches.diagonal(factors[0])) > 0, SINGULAR)
    return linalg.lu_solve(factors, widen(rhs)).astype(rhs.dtype)


def _for_matrix(op: Operation, for_rhs: Tensor) -> Tensor:
    factors = (op.outputs[0], for_rhs) if op._attrs["adjoint"] else (for_rhs, op.outputs[0])
    return -matmul(*factors, adjoint_b=True)


@gradient("MatrixSolve")
def _solve_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, Tensor]:
    for_rhs = matrix_solve(op.inputs[0], grad, not op._attrs["adjoint"])
    return _for_matrix(op, for_rhs), for_rhs


def matrix_triangular_solve(
    matrix: TensorLike,
    rhs: TensorLike,
    lower: bool = True,
    adjoint: bool = False,
    name: str | None = None,
) -> Tensor:
    """Solve `matrix @ x == rhs` reading only one triangle of the matrix, by default the lower."""
    return raw.MatrixTriangularSolve(matrix, rhs, lower=lower, adjoint=adjoint, name=name)


@kernel(
    "MatrixTriangularSolve",
    "BatchMatrixTriangularSolve",
    shape=_solution_shape,
    flops=lambda matrix, rhs, outputs: rhs.size * matrix.shape[-1],
)
def _solve_triangle(cx: Context, matrix: Array, rhs: Array, *, lower: bool, adjoint: bool) -> Array:
    return _by_substitution(cx, _substitute, matrix, rhs, lower, adjoint)


@xla_lowering("MatrixTriangularSolve", "BatchMatrixTriangularSolve")
def _traced_solve_triangle(
    cx: Context, matrix: Array, rhs: Array, *, lower: bool, adjoint: bool
) -> Array:
    from jax.lax import linalg

    solve = functools.partial(linalg.triangular_solve, left_side=True)
    return _by_substitution(cx, solve, matrix, rhs, lower, adjoint)


def _by_substitution(
    cx: Context, solve: Callable[..., Array], matrix: Array, rhs: Array, lower: bool, adjoint: bool
) -> Array:
    if not rhs.size:
        return rhs
    cx.require(batches.diagonal(matrix) != 0, SINGULAR)
    if adjoint:
        matrix, lower = hermitian(matrix), not lower
    return solve(widen(matrix), widen(rhs), lower=lower).astype(rhs.dtype, copy=False)


def _substitute(matrix: Array, rhs: Array, lower: bool) -> Array:
    """Loop in Python over the matrices or over their rows, whichever are fewer."""
    size = matrix.shape[-1]
    if matrix[..., 0, 0].size <= size:
        solve = functools.partial(lapack.solve_triangle, lower=lower)
        return batches.each_matrix(solve, matrix, rhs)
    result = np.empty_like(rhs)
    for row in range(size) if lower else reversed(range(size)):
        solved = slice(row) if lower else slice(row + 1, None)
        known = (matrix[..., row, None, solved] @ result[..., solved, :])[..., 0, :]
        result[..., row, :] = (rhs[..., row, :] - known) / matrix[..., row, row, None]
    return result


@gradient("MatrixTriangularSolve")
def _triangular_solve_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, Tensor]:
    lower = op._attrs["lower"]
    for_rhs = matrix_triangular_solve(op.inputs[0], grad, lower, not op._attrs["adjoint"])
    return triangle(_for_matrix(op, for_rhs), lower), for_rhs


def cholesky_solve(chol: TensorLike, rhs: TensorLike, name: str | None = None) -> Tensor:
    """Solve `A X = rhs`, given the Cholesky factor of A."""
    with name_scope(name, "cholesky_solve", [chol, rhs]):
        return matrix_triangular_solve(chol, matrix_triangular_solve(chol, rhs), adjoint=True)
