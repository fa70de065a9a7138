"""The exponential, logarithm and square root of a matrix."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from jflow.graph import raw
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, xla_lowering
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.linalg.axes import length_of
from jflow.ops.linalg.batches import cubic_flops, each_matrix, square_shape
from jflow.ops.linalg.matrices import adjoint
from jflow.ops.maths.precision import widen


def matrix_exponential(input: TensorLike, name: str | None = None) -> Tensor:
    """Give `I + A + A @ A / 2! + ...` for each square matrix `A` in the last two axes."""
    return raw.MatrixExponential(input, name=name or "matrix_exponential")


def matrix_logarithm(input: TensorLike, name: str | None = None) -> Tensor:
    """Give the principal inverse of `expm` for each square matrix, which must be complex."""
    return raw.MatrixLogarithm(input, name=name)


def matrix_square_root(input: TensorLike, name: str | None = None) -> Tensor:
    """Take the principal root, which is NaN for a real matrix that has only complex ones."""
    return raw.MatrixSquareRoot(input, name=name)


@kernel("MatrixExponential", shape=square_shape, flops=cubic_flops)
def _exponential(cx: Context, x: Array) -> Array:
    from scipy import linalg

    return _on_host(linalg.expm, x) if x.size else x


@xla_lowering("MatrixExponential")
def _traced_exponential(cx: Context, x: Array) -> Array:
    from jax.scipy.linalg import expm

    return expm(widen(x), max_squarings=32).astype(x.dtype) if x.size else x


@kernel("MatrixLogarithm", shape=square_shape, host=True)
def _logarithm(cx: Context, x: Array) -> Array:
    from scipy import linalg

    return _on_host(linalg.logm, x)


@kernel("MatrixSquareRoot", shape=square_shape, host=True)
def _square_root(cx: Context, x: Array) -> Array:
    from scipy import linalg

    return _on_host(linalg.sqrtm, x)


def _on_host(function: Callable[[Array], Array], x: Array) -> Array:
    """Apply a SciPy function in double precision, with NaN where it has no answer of this dtype."""

    def apply(matrix: Array) -> Array:
        if not np.isfinite(matrix).all():
            return np.nan
        result = function(matrix.astype(np.result_type(matrix, np.float64)))
        if x.dtype.kind == "c":
            return result
        return result.real if abs(result.imag).max() <= 1e-6 * abs(result).max() else np.nan

    return each_matrix(apply, x)


@gradient("MatrixExponential", "MatrixSquareRoot")
def _function_gradient(op: Operation, grad: Tensor) -> Tensor:
    """Read the derivative of f along G from the corner of f([[A, G], [0, A]]) (Mathias, 1996)."""
    a = adjoint(op.inputs[0])
    rows = [raw.ConcatV2(blocks, -1) for blocks in ([a, grad], [raw.ZerosLike(a), a])]
    size = length_of(a, -1)
    return raw.build(op.type, raw.ConcatV2(rows, -2))[..., :size, size:]
