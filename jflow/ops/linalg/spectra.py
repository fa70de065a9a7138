"""Eigenvalues and singular values.

Each eigenvector and pair of singular vectors is defined only up to its sign, which is LAPACK's
choice here and can differ from TensorFlow's.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow.graph import raw
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.linalg import batches, lapack
from jflow.ops.linalg.axes import length_of
from jflow.ops.linalg.batches import batched, cubic_flops
from jflow.ops.linalg.matrices import adjoint, halved_triangle
from jflow.ops.linalg.products import matmul
from jflow.ops.maths import complex_numbers
from jflow.ops.maths.precision import widen


def self_adjoint_eig(tensor: TensorLike, name: str | None = None) -> tuple[Tensor, Tensor]:
    """Give rising eigenvalues, and eigenvectors as columns. Only the lower triangle is read."""
    values, vectors = raw.SelfAdjointEigV2(tensor, compute_v=True, name=name)
    return values, vectors


def self_adjoint_eigvals(tensor: TensorLike, name: str | None = None) -> Tensor:
    """Give the eigenvalues of each Hermitian matrix in ascending order."""
    return raw.SelfAdjointEigV2(tensor, compute_v=False, name=name).e


def _eig_shape(x: Operand, *, compute_v: bool) -> list[Shape]:
    batch, size = batches.square_sizes(x)
    return [batched(batch, size), batched(batch, size, size) if compute_v else (0,)]


@kernel("SelfAdjointEigV2", "BatchSelfAdjointEigV2", shape=_eig_shape, flops=cubic_flops)
def _eig(cx: Context, x: Array, *, compute_v: bool) -> list[Array]:
    xp = cx.xp
    if cx.traced or not np.isfinite(x).all():
        cx.require(xp.isfinite(xp.tril(x)), "cannot decompose a matrix with NaN or infinity.")
    # NumPy and TensorFlow read only the lower triangle. JAX would average it with the upper.
    options = {"symmetrize_input": False} if cx.traced else {}
    if compute_v:
        parts = xp.linalg.eigh(widen(x), **options) if cx.traced else lapack.eigh(widen(x))
        return [part.astype(x.dtype) for part in parts]
    (values,) = batches.decomposed(cx, lambda x: [xp.linalg.eigvalsh(x, **options)], x)
    return [values.astype(x.dtype), np.zeros(0, x.dtype)]


@gradient("SelfAdjointEigV2")
def _eig_gradient(op: Operation, for_values: Tensor, for_vectors: Tensor) -> Tensor:
    inner = raw.MatrixDiag(for_values)
    if op._attrs["compute_v"]:
        values, vectors = op.outputs
        inner += _over_gaps(matmul(vectors, for_vectors, adjoint_a=True), values)
    else:
        _, vectors = self_adjoint_eig(op.inputs[0])
    whole = _between(vectors, inner, vectors)
    return halved_triangle(whole + adjoint(whole))


def _over_gaps(x: Tensor, values: Tensor) -> Tensor:
    """Divide `x[i, j]` by `values[j] - values[i]`, giving zero where those are equal."""
    return raw.DivNoNan(x, values[..., None, :] - values[..., None])


def _between(left: Tensor, inner: Tensor, right: Tensor) -> Tensor:
    return matmul(left, matmul(inner, right, adjoint_b=True))


def svd(
    tensor: TensorLike,
    full_matrices: bool = False,
    compute_uv: bool = True,
    name: str | None = None,
) -> Any:
    """Return `s, u, v`, or only `s`. Unlike NumPy's, `v` is not transposed."""
    s, u, v = raw.Svd(tensor, compute_uv=compute_uv, full_matrices=full_matrices, name=name)
    return (complex_numbers.real(s), u, v) if compute_uv else complex_numbers.real(s)


def _svd_shape(x: Operand, *, compute_uv: bool, full_matrices: bool) -> list[Shape]:
    batch, *sizes = batches.matrix_sizes(x)
    count = batches.smaller(*sizes)
    bases = [batched(batch, size, size if full_matrices else count) for size in sizes]
    return [batched(batch, count), *(bases if compute_uv else [(0,), (0,)])]


@kernel("Svd", "BatchSvd", shape=_svd_shape, flops=cubic_flops)
def _svd(cx: Context, x: Array, *, compute_uv: bool, full_matrices: bool) -> list[Array]:
    xp = cx.xp
    # LAPACK raises on NaN and can hang on infinity. TensorFlow gives NaN singular values.
    finite = xp.isfinite(x).all((-2, -1))[..., None]
    numbers = widen(xp.where(finite[..., None], x, 0))
    decompose = xp.linalg.svd if cx.traced else lapack.svd
    if compute_uv:
        u, s, v = decompose(numbers, full_matrices, compute_uv)
        v = batches.hermitian(v)
    else:
        s, u, v = decompose(numbers, False, compute_uv), np.zeros(0), np.zeros(0)
    return [part.astype(x.dtype) for part in (xp.where(finite, s, np.nan), u, v)]


@gradient("Svd")
def _svd_gradient(op: Operation, for_s: Tensor, for_u: Tensor, for_v: Tensor) -> Tensor:
    """See Townsend, "Differentiating the singular value decomposition", 2016."""
    x = op.inputs[0]
    if not op._attrs["compute_uv"]:
        _, u, v = svd(x)
        return _between(u, raw.MatrixDiag(for_s), v)
    if x.dtype.is_complex:
        raise NotImplementedError(op._explain("has no gradient for complex singular vectors."))
    s, full = op.outputs[0], op._attrs["full_matrices"]
    known = x._shape is not None and None not in x._shape[-2:]
    rows, columns = x._shape[-2:] if known else (0, 0)
    if full and (not known or abs(rows - columns) > 1):
        problem = "has no gradient with full_matrices unless its input is known to be near square."
        raise NotImplementedError(op._explain(problem))
    u, turn_u, rest_u = _basis_gradient(s, op.outputs[1], for_u, full)
    v, turn_v, rest_v = _basis_gradient(s, op.outputs[2], for_v, full)
    total = _between(u, raw.MatrixDiag(for_s) + turn_u + adjoint(turn_v), v)
    if not known or rows > columns:
        total += matmul(rest_u, v, adjoint_b=True)
    if not known or rows < columns:
        total += matmul(u, rest_v, adjoint_b=True)
    return total


def _basis_gradient(s: Tensor, basis: Tensor, grad: Tensor, full: bool) -> tuple[Tensor, ...]:
    """Give the thin basis, then its gradient's parts inside and outside the space it spans."""
    if full:
        count = length_of(s, -1)
        basis, extra = basis[..., :count], basis[..., count:]
        grad = grad[..., :count] - matmul(extra, matmul(grad[..., count:], basis, adjoint_a=True))
    inside, scales = matmul(basis, grad, adjoint_a=True), s[..., None, :]
    turn = _over_gaps(inside - adjoint(inside), s * s) * scales
    return basis, turn, raw.DivNoNan(grad - matmul(basis, inside), scales)
