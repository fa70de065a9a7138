"""Determinants and their logarithms."""

from __future__ import annotations

from typing import Any

from jflow.graph import raw
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.linalg.batches import cubic_flops, decomposed, square_sizes
from jflow.ops.maths import complex_numbers
from jflow.ops.maths.elementwise import conjugate
from jflow.ops.maths.extremes import has_nan


def matrix_determinant(input: TensorLike, name: str | None = None) -> Tensor:
    """Give the determinant of each square matrix in the last two axes."""
    return raw.MatrixDeterminant(input, name=name)


def log_matrix_determinant(input: TensorLike, name: str | None = None) -> Any:
    """Give the sign of each matrix's determinant, and the log of its absolute value."""
    return raw.LogMatrixDeterminant(input, name=name)


def logdet(matrix: TensorLike, name: str | None = None) -> Tensor:
    """Take the log determinant of a matrix that is Hermitian and positive definite."""
    with name_scope(name, "logdet", [matrix]):
        roots = complex_numbers.real(raw.MatrixDiagPart(raw.Cholesky(matrix)))
        return 2.0 * raw.Sum(raw.Log(roots), [-1])


def _batch_shape(x: Operand) -> Shape:
    return square_sizes(x)[0]


@kernel("MatrixDeterminant", "BatchMatrixDeterminant", shape=_batch_shape, flops=cubic_flops)
def _determinant(cx: Context, x: Array) -> Array:
    return _spoilt_by_nan(cx, decomposed(cx, lambda x: [cx.xp.linalg.det(x)], x)[0], x)


@kernel("LogMatrixDeterminant", shape=_batch_shape, flops=cubic_flops)
def _log_determinant(cx: Context, x: Array) -> list[Array]:
    return [_spoilt_by_nan(cx, part, x) for part in decomposed(cx, cx.xp.linalg.slogdet, x)]


def _spoilt_by_nan(cx: Context, result: Array, x: Array) -> Array:
    """A factorization may stop at a zero pivot, or not, before it comes to a NaN."""
    if not (cx.traced or x.dtype.kind == "c" or has_nan(x)):
        return result.astype(x.dtype)
    return cx.xp.where(cx.xp.isnan(x).any((-2, -1)), cx.xp.nan, result).astype(x.dtype)


@gradient("MatrixDeterminant")
def _determinant_gradient(op: Operation, grad: Tensor) -> Tensor:
    return _log_determinant_gradient(op, None, grad * conjugate(op.outputs[0]))


@gradient("LogMatrixDeterminant")
def _log_determinant_gradient(op: Operation, _: Any, grad: Tensor) -> Tensor:
    return grad[..., None, None] * raw.MatrixInverse(op.inputs[0], adjoint=True)
