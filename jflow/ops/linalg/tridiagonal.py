"""Products with tridiagonal matrices, and their solutions, in linear time."""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow.graph import errors, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, xla_lowering
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays.reshaping import matrix_transpose
from jflow.ops.linalg import batches
from jflow.ops.linalg.axes import length_of, pad_to
from jflow.ops.linalg.solvers import SINGULAR
from jflow.ops.maths.elementwise import conjugate


def tridiagonal_matmul(
    diagonals: Any, rhs: TensorLike, diagonals_format: str = "compact", name: str | None = None
) -> Tensor:
    """Multiply `rhs` by a matrix given, by default, as rows of upper, main and lower diagonals."""
    rows = [row[..., None, :] for row in _three_diagonals(diagonals, diagonals_format)]
    return raw.TridiagonalMatMul(*rows, rhs, name=name)


def tridiagonal_solve(
    diagonals: Any,
    rhs: TensorLike,
    diagonals_format: str = "compact",
    transpose_rhs: bool = False,
    conjugate_rhs: bool = False,
    name: str | None = None,
    partial_pivoting: bool = True,
) -> Tensor:
    """Solve for a vector or a matrix, always with pivoting.

    As in TensorFlow 1.15, `transpose_rhs` transposes the solution too.
    """
    if diagonals_format != "compact":
        diagonals = raw.Pack(_three_diagonals(diagonals, diagonals_format), axis=-2)
    with name_scope(name, "TridiagonalSolve", [diagonals, rhs]) as scope:
        diagonals, rhs = convert(diagonals), convert(rhs)
        rhs = conjugate(rhs) if conjugate_rhs else rhs
        if diagonals._shape and rhs._shape and len(rhs._shape) == len(diagonals._shape) - 1:
            return raw.TridiagonalSolve(diagonals, rhs[..., None])[..., 0]
        if transpose_rhs:
            return matrix_transpose(raw.TridiagonalSolve(diagonals, matrix_transpose(rhs)))
        return raw.TridiagonalSolve(diagonals, rhs, partial_pivoting=partial_pivoting, name=scope)


def _three_diagonals(diagonals: Any, layout: str) -> list[Tensor]:
    """Give the upper, main and lower diagonals, indexed by row."""
    if layout == "compact":
        return raw.Unpack(diagonals, num=3, axis=-2)
    if layout == "matrix":
        x = convert(diagonals)
        upper, main, lower = map(raw.MatrixDiagPart, (x[..., 1:], x, x[..., 1:, :]))
    elif layout != "sequence":
        raise ValueError(f"diagonals_format is compact, sequence or matrix, not {layout!r}.")
    elif isinstance(diagonals, list | tuple) and len(diagonals) == 3:
        upper, main, lower = map(convert, diagonals)
    else:
        raise ValueError("diagonals_format='sequence' needs a list of three diagonals.")
    size = length_of(main, -1)
    return [pad_to(upper, -1, size), main, pad_to(lower[..., ::-1], -1, size)[..., ::-1]]


def _banded_shape(diagonals: Operand, count: int, rhs: Operand) -> Shape:
    batch, given, size = batches.matrix_sizes(diagonals)
    if given not in (count, None):
        raise ValueError(f"needs {count} diagonals in '{diagonals.name}', but it has {given}.")
    return shape_rules.merge(rhs.shape, batches.solution_shape(batch, size, size, rhs))


def _product_shape(upper: Operand, main: Operand, lower: Operand, rhs: Operand) -> Shape:
    return shape_rules.merge_all(_banded_shape(row, 1, rhs) for row in (upper, main, lower))


@kernel("TridiagonalMatMul", shape=_product_shape)
def _product(cx: Context, upper: Array, main: Array, lower: Array, rhs: Array) -> Array:
    upper, main, lower = (row.swapaxes(-1, -2) for row in (upper, main, lower))
    edge = cx.xp.zeros_like(rhs[..., :1, :])
    above = cx.xp.concatenate([upper[..., :-1, :] * rhs[..., 1:, :], edge], -2)
    below = cx.xp.concatenate([edge, lower[..., 1:, :] * rhs[..., :-1, :]], -2)
    return main * rhs + above + below


@kernel(
    "TridiagonalSolve",
    shape=lambda diagonals, rhs: _banded_shape(diagonals, 3, rhs),
    ignores=["partial_pivoting"],
)
def _solve(cx: Context, diagonals: Array, rhs: Array) -> Array:
    if not rhs.size:
        return rhs
    # The systems of a batch are the blocks of one long system.
    bands = np.moveaxis(diagonals, -2, 0).copy()
    bands[0, ..., -1] = bands[2, ..., 0] = 0
    result = _solve_one(bands.reshape(3, -1), rhs.reshape(-1, rhs.shape[-1])).reshape(rhs.shape)
    # A NaN would have spread from one block to the others.
    return result if np.isfinite(result).all() else batches.each_matrix(_solve_one, diagonals, rhs)


@xla_lowering("TridiagonalSolve")
def _traced_solve(cx: Context, diagonals: Array, rhs: Array) -> Array:
    from jax.lax import linalg

    if not rhs.size:
        return rhs
    upper, main, lower = cx.xp.moveaxis(diagonals, -2, 0)
    result = linalg.tridiagonal_solve(lower.at[..., 0].set(0), main, upper.at[..., -1].set(0), rhs)
    # JAX does not return LAPACK's status, so a singular system is recognised by its residual.
    upper, main, lower = cx.xp.split(diagonals, 3, -2)
    scale = abs(diagonals).max() * abs(result).max()
    residual = abs(_product(cx, upper, main, lower, result) - rhs).max()
    cx.require(cx.xp.isfinite(scale) & (residual <= 1e-3 * scale), SINGULAR)
    return result


def _solve_one(diagonals: Array, rhs: Array) -> Array:
    from scipy import linalg

    upper, main, lower = diagonals
    by_column = np.zeros_like(diagonals)
    by_column[0, 1:], by_column[1], by_column[2, :-1] = upper[:-1], main, lower[1:]
    try:
        return linalg.solve_banded((1, 1), by_column, rhs, check_finite=False)
    except np.linalg.LinAlgError:
        raise errors.invalid(SINGULAR) from None


def _following(x: Tensor, axis: int) -> Tensor:
    """Give each position along one of the last axes the next one's value, and the last zero."""
    rest = [slice(None)] * (-axis - 1)
    edge = raw.ZerosLike(x[(..., slice(1), *rest)])
    return raw.ConcatV2([x[(..., slice(1, None), *rest)], edge], axis)


def _preceding(x: Tensor, axis: int) -> Tensor:
    return raw.ReverseV2(_following(raw.ReverseV2(x, [axis]), axis), [axis])


def _adjoint_diagonals(upper: Tensor, main: Tensor, lower: Tensor) -> list[Tensor]:
    return [conjugate(row) for row in (_following(lower, -1), main, _preceding(upper, -1))]


def _diagonals_of_product(grad: Tensor, x: Tensor) -> list[Tensor]:
    """Give the three diagonals of `grad @ adjoint(x)`, each as a matrix of one row."""
    shifted = _following(x, -2), x, _preceding(x, -2)
    return [raw.Sum(grad * conjugate(rows), -1)[..., None, :] for rows in shifted]


@gradient("TridiagonalMatMul")
def _product_gradient(op: Operation, grad: Tensor) -> list[Tensor]:
    *rows, rhs = op.inputs
    for_rhs = raw.TridiagonalMatMul(*_adjoint_diagonals(*rows), grad)
    return [*_diagonals_of_product(grad, rhs), for_rhs]


@gradient("TridiagonalSolve")
def _solve_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, Tensor]:
    rows = _adjoint_diagonals(*_three_diagonals(op.inputs[0], "compact"))
    for_rhs = raw.TridiagonalSolve(raw.Pack(rows, axis=-2), grad)
    return -raw.ConcatV2(_diagonals_of_product(for_rhs, op.outputs[0]), -2), for_rhs
