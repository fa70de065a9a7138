"""`tf.linalg.LinearOperator`: a batch of matrices that is known by what it does."""

from __future__ import annotations

from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.scopes import name_scope
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.linalg import matrices, products, solvers, spectra
from jflow.ops.maths import casts, complex_numbers, reductions

Hint = bool | None


class LinearOperator:
    """A subclass defines `_shape`, `_shape_tensor` and `_matmul`.

    Every other private method falls back on the dense matrix unless it is overridden. The `is_`
    arguments are promises, and are never checked against the values.
    """

    def __init__(
        self,
        dtype: Any,
        graph_parents: Any = None,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
    ) -> None:
        if is_positive_definite and is_non_singular is False:
            raise ValueError("A positive definite operator is always non-singular.")
        is_non_singular = True if is_positive_definite else is_non_singular
        if is_non_singular or is_self_adjoint:
            if is_square is False:
                raise ValueError("A non-singular or self-adjoint operator is always square.")
            is_square = True
        self.dtype = dtypes.as_dtype(dtype).base_dtype
        self.graph_parents = list(graph_parents or ())
        self.is_non_singular, self.is_self_adjoint = is_non_singular, is_self_adjoint
        self.is_positive_definite, self._is_square = is_positive_definite, is_square
        self._name = name or type(self).__name__

    @property
    def name(self) -> str:
        return self._name

    @property
    def is_square(self) -> Hint:
        sizes = self.range_dimension.value, self.domain_dimension.value
        return sizes[0] == sizes[1] if self._is_square is None and all(sizes) else self._is_square

    # Shapes

    @property
    def shape(self) -> TensorShape:
        return self._shape()

    @property
    def batch_shape(self) -> TensorShape:
        return self.shape[:-2]

    @property
    def tensor_rank(self) -> int | None:
        return self.shape.ndims

    @property
    def range_dimension(self) -> Any:
        return self.shape[-2]

    @property
    def domain_dimension(self) -> Any:
        return self.shape[-1]

    def shape_tensor(self, name: str = "shape_tensor") -> Tensor:
        with self._scope(name):
            return self._shape_tensor()

    def batch_shape_tensor(self, name: str = "batch_shape_tensor") -> Tensor:
        return self.shape_tensor(name)[:-2]

    def tensor_rank_tensor(self, name: str = "tensor_rank_tensor") -> Tensor:
        return raw.Size(self.shape_tensor(name))

    def range_dimension_tensor(self, name: str = "range_dimension_tensor") -> Tensor:
        return self.shape_tensor(name)[-2]

    def domain_dimension_tensor(self, name: str = "domain_dimension_tensor") -> Tensor:
        return self.shape_tensor(name)[-1]

    # Actions

    def matmul(
        self, x: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "matmul"
    ) -> Any:
        """Multiply a tensor, or compose with another operator."""
        if isinstance(x, LinearOperator):
            factors = [self.H if adjoint else self, x.H if adjoint_arg else x]
            return _derived().LinearOperatorComposition(factors)
        with self._scope(name):
            x = self._operand(x, self.shape[-2 if adjoint else -1], adjoint_arg)
            return self._matmul(x, adjoint=adjoint, adjoint_arg=adjoint_arg)

    def matvec(self, x: TensorLike, adjoint: bool = False, name: str = "matvec") -> Tensor:
        return self.matmul(convert(x)[..., None], adjoint, name=name)[..., 0]

    def solve(
        self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "solve"
    ) -> Any:
        self._require_square("solve")
        if self.is_non_singular is False:
            raise NotImplementedError(f"Cannot solve with {self.name}, which is singular.")
        if isinstance(rhs, LinearOperator):
            return self.inverse().matmul(rhs, adjoint, adjoint_arg)
        with self._scope(name):
            rhs = self._operand(rhs, self.domain_dimension, adjoint_arg)
            return self._solve(rhs, adjoint=adjoint, adjoint_arg=adjoint_arg)

    def solvevec(self, rhs: TensorLike, adjoint: bool = False, name: str = "solve") -> Tensor:
        return self.solve(convert(rhs)[..., None], adjoint, name=name)[..., 0]

    def determinant(self, name: str = "det") -> Tensor:
        self._require_square("determinant")
        with self._scope(name):
            return self._determinant()

    def log_abs_determinant(self, name: str = "log_abs_det") -> Tensor:
        self._require_square("log_abs_determinant")
        with self._scope(name):
            return self._log_abs_determinant()

    def to_dense(self, name: str = "to_dense") -> Tensor:
        with self._scope(name):
            return self._to_dense()

    def diag_part(self, name: str = "diag_part") -> Tensor:
        with self._scope(name):
            return self._diag_part()

    def trace(self, name: str = "trace") -> Tensor:
        return raw.Sum(self.diag_part(name), -1)

    def add_to_tensor(self, x: TensorLike, name: str = "add_to_tensor") -> Tensor:
        return self.to_dense(name) + x

    def adjoint(self, name: str = "adjoint") -> LinearOperator:
        return self if self.is_self_adjoint else _derived().LinearOperatorAdjoint(self)

    H = property(adjoint)

    def inverse(self, name: str = "inverse") -> LinearOperator:
        return _derived().LinearOperatorInversion(self)

    def cholesky(self, name: str = "cholesky") -> LinearOperator:
        if not (self.is_self_adjoint and self.is_positive_definite):
            raise ValueError("cholesky needs is_self_adjoint=True and is_positive_definite=True.")
        factor = raw.Cholesky(self.to_dense(name))
        return _derived().LinearOperatorLowerTriangular(factor, is_non_singular=True)

    def assert_non_singular(self, name: str = "assert_non_singular") -> Operation:
        return self._assert(self._is_invertible(), "non-singular", name)

    def assert_self_adjoint(self, name: str = "assert_self_adjoint") -> Operation:
        dense = self.to_dense()
        return self._assert(raw.Equal(dense, matrices.adjoint(dense)), "self-adjoint", name)

    def assert_positive_definite(self, name: str = "assert_positive_definite") -> Operation:
        return self._assert(self._is_definite(), "positive definite", name)

    def _is_definite(self) -> Tensor:
        dense = self.to_dense()
        values = raw.SelfAdjointEigV2(dense + matrices.adjoint(dense), compute_v=False).e
        return complex_numbers.real(values) > 0

    def _is_invertible(self) -> Tensor:
        """Like TensorFlow, count a matrix as singular if rounding could make it so."""
        if self.is_self_adjoint and self.is_positive_definite:
            return self._is_definite()
        values = spectra.svd(self.to_dense(), compute_uv=False)
        size = casts.cast(raw.Max(self.shape_tensor()[-2:], 0), values.dtype)
        rounding = raw.Maximum(size, 100) * float(dtypes.finfo(values.dtype._numpy).eps)
        return values[..., -1] > rounding * values[..., 0]

    def _assert(self, holds: Tensor, quality: str, name: str) -> Operation:
        with self._scope(name):
            return raw.Assert(reductions.reduce_all(holds), [f"{self.name} is not {quality}."])

    def _scope(self, name: str) -> name_scope:
        return name_scope(f"{self.name}/{name}")

    def _require_square(self, method: str) -> None:
        if self.is_square is False:
            raise NotImplementedError(f"{method} needs a square operator, not {self.shape}.")

    def _operand(self, x: TensorLike, size: Any, adjoint_arg: bool) -> Tensor:
        x = convert(x, name="x")
        if x.dtype.base_dtype is not self.dtype:
            raise TypeError(f"{self.name} is {self.dtype.name}, but was given {x!r}. Use tf.cast.")
        size.assert_is_compatible_with(x.shape[-1 if adjoint_arg else -2])
        return x

    # For subclasses to override

    def _shape(self) -> TensorShape:
        raise NotImplementedError(f"{type(self).__name__} needs to define _shape.")

    def _shape_tensor(self) -> Tensor:
        return convert(self.shape.as_list(), dtypes.int32)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return products.matmul(self._to_dense(), x, adjoint_a=adjoint, adjoint_b=adjoint_arg)

    def _to_dense(self) -> Tensor:
        if type(self)._matmul is LinearOperator._matmul:
            raise NotImplementedError(f"{type(self).__name__} needs to define _matmul.")
        shape = self.shape_tensor()
        dense = self._matmul(matrices.eye(shape[-1], batch_shape=shape[:-2], dtype=self.dtype))
        dense.set_shape(self.shape)
        return dense

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return solvers.matrix_solve(*same_batch(self._to_dense(), rhs, adjoint_arg), adjoint)

    def _diag_part(self) -> Tensor:
        return raw.MatrixDiagPart(self._to_dense())

    def _determinant(self) -> Tensor:
        return raw.MatrixDeterminant(self._to_dense())

    def _log_abs_determinant(self) -> Tensor:
        return raw.LogMatrixDeterminant(self._to_dense()).log_abs_determinant


def same_batch(matrix: Tensor, rhs: Tensor, adjoint_rhs: bool) -> tuple[Tensor, Tensor]:
    """Broadcast the batches of a system's two sides, which the solving ops do not do."""
    sides = matrix, matrices.adjoint(rhs) if adjoint_rhs else rhs
    if matrix.shape[:-2].is_fully_defined() and matrix.shape[:-2] == rhs.shape[:-2]:
        return sides
    zeros = [raw.ZerosLike(side[..., :1, :1]) for side in sides]
    return sides[0] + zeros[1], sides[1] + zeros[0]


def _derived() -> Any:
    """Import the subclasses that this class's methods return."""
    from jflow.ops.linalg import operators

    return operators
