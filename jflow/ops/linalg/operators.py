"""Linear operators with a structure, and those made from others."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.composite import is_tensor
from jflow.graph.conversion import convert, shape_tensor
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.linalg import matrices, solvers
from jflow.ops.linalg.linear_operator import Hint, LinearOperator, same_batch
from jflow.ops.maths import casts, unary
from jflow.ops.maths.elementwise import conjugate


def unread(value: TensorLike, name: str) -> Any:
    """Convert anything but a variable, which must be read each time that the operator acts."""
    return value if is_tensor(value) else convert(value, name=name)


class LinearOperatorFullMatrix(LinearOperator):
    """A batch of dense float or complex matrices, behind the methods of a LinearOperator."""

    def __init__(
        self,
        matrix: TensorLike,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorFullMatrix",
    ) -> None:
        self._matrix = unread(matrix, "matrix")
        self._matrix.shape.with_rank_at_least(2)
        if not (self._matrix.dtype.is_floating or self._matrix.dtype.is_complex):
            raise TypeError(f"{name} needs real or complex floats, not {self._matrix!r}.")
        hints = is_non_singular, is_self_adjoint, is_positive_definite, is_square
        super().__init__(self._matrix.dtype, [self._matrix], *hints, name)

    def _shape(self) -> TensorShape:
        return self._matrix.shape

    def _shape_tensor(self) -> Tensor:
        return raw.Shape(self._matrix)

    def _to_dense(self) -> Tensor:
        return convert(self._matrix)


class _Triangular(LinearOperator):
    """An operator whose eigenvalues are its diagonal."""

    def _is_invertible(self) -> Tensor:
        return unary.abs(self._diag_part()) > 0

    def _determinant(self) -> Tensor:
        return raw.Prod(self._diag_part(), -1)

    def _log_abs_determinant(self) -> Tensor:
        return casts.cast(raw.Sum(raw.Log(unary.abs(self._diag_part())), -1), self.dtype)


class LinearOperatorLowerTriangular(_Triangular, LinearOperatorFullMatrix):
    """The lower triangle of `tril`."""

    def __init__(
        self,
        tril: TensorLike,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorLowerTriangular",
    ) -> None:
        hints = is_non_singular, is_self_adjoint, is_positive_definite, _square(is_square, name)
        super().__init__(unread(tril, "tril"), *hints, name)

    def _to_dense(self) -> Tensor:
        return matrices.triangle(convert(self._matrix))

    def _diag_part(self) -> Tensor:
        return raw.MatrixDiagPart(self._matrix)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        sides = same_batch(self._to_dense(), rhs, adjoint_arg)
        return solvers.matrix_triangular_solve(*sides, adjoint=adjoint)


def _square(is_square: Hint, name: str) -> bool:
    if is_square is False:
        raise ValueError(f"{name} is always square.")
    return True


class LinearOperatorDiag(_Triangular):
    """A batch of diagonal matrices, kept as their diagonals on the last axis of `diag`."""

    def __init__(
        self,
        diag: TensorLike,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorDiag",
    ) -> None:
        self._diag = unread(diag, "diag")
        self.diag.shape.with_rank_at_least(1)
        if not self._diag.dtype.is_complex:
            if is_self_adjoint is False:
                raise ValueError("A real diagonal operator is always self-adjoint.")
            is_self_adjoint = True
        hints = is_non_singular, is_self_adjoint, is_positive_definite, _square(is_square, name)
        super().__init__(self._diag.dtype, [self._diag], *hints, name)

    @property
    def diag(self) -> Tensor:
        return self._diag

    def _shape(self) -> TensorShape:
        return self._diag.shape.concatenate(self._diag.shape[-1:])

    def _shape_tensor(self) -> Tensor:
        shape = raw.Shape(self.diag)
        return raw.ConcatV2([shape, shape[-1:]], 0)

    def _column(self, adjoint: bool) -> Tensor:
        return raw.ExpandDims(conjugate(self._diag_part()) if adjoint else self.diag, -1)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return oriented(x, adjoint_arg) * self._column(adjoint)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return oriented(rhs, adjoint_arg) / self._column(adjoint)

    def _to_dense(self) -> Tensor:
        return raw.MatrixDiag(self.diag)

    def _diag_part(self) -> Tensor:
        return convert(self.diag)


def oriented(x: Tensor, adjoint: bool) -> Tensor:
    return matrices.adjoint(x) if adjoint else x


class LinearOperatorScaledIdentity(LinearOperatorDiag):
    """The identity times a scalar, where the shape of `multiplier` is that of the batch."""

    def __init__(
        self,
        num_rows: TensorLike,
        multiplier: TensorLike,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = True,
        assert_proper_shapes: bool = False,
        name: str = "LinearOperatorScaledIdentity",
    ) -> None:
        self.multiplier = unread(multiplier, "multiplier")
        self._ones = raw.Fill([num_rows], casts.cast(1, self.multiplier.dtype.base_dtype))
        hints = is_non_singular, is_self_adjoint, is_positive_definite, is_square
        super().__init__(self.diag, *hints, name)
        self.graph_parents = [self.multiplier]

    @property
    def diag(self) -> Tensor:
        is_fixed = isinstance(self.multiplier, Tensor) and hasattr(self, "_diag")
        return self._diag if is_fixed else raw.ExpandDims(self.multiplier, -1) * self._ones


class LinearOperatorIdentity(LinearOperatorScaledIdentity):
    """The identity matrix of `num_rows`, by default float32 and without batch axes."""

    def __init__(
        self,
        num_rows: TensorLike,
        batch_shape: Any = None,
        dtype: Any = None,
        is_non_singular: Hint = True,
        is_self_adjoint: Hint = True,
        is_positive_definite: Hint = True,
        is_square: Hint = True,
        assert_proper_shapes: bool = False,
        name: str = "LinearOperatorIdentity",
    ) -> None:
        hints = is_non_singular, is_self_adjoint, is_positive_definite, is_square
        if not all(hints):
            raise ValueError("The identity is square, self-adjoint and positive definite.")
        batch = shape_tensor([] if batch_shape is None else batch_shape)
        ones = raw.Fill(batch, casts.cast(1, dtype or dtypes.float32))
        super().__init__(num_rows, ones, *hints, name=name)


class _Derived(LinearOperator):
    """An operator that has every quality of the one that it is made from."""

    def __init__(
        self,
        operator: LinearOperator,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
    ) -> None:
        self.operator = operator
        given = is_non_singular, is_self_adjoint, is_positive_definite, is_square
        known = operator.is_non_singular, operator.is_self_adjoint, operator.is_positive_definite
        pairs = list(zip(given, [*known, operator.is_square]))
        if any({ours, theirs} == {True, False} for ours, theirs in pairs):
            raise ValueError(f"The hints given contradict those of {operator.name}.")
        singular, adjoint, definite, square = (b if a is None else a for a, b in pairs)
        parents = operator.graph_parents
        super().__init__(operator.dtype, parents, singular, adjoint, definite, square, name)
        self._check()

    def _check(self) -> None:
        pass


class LinearOperatorAdjoint(_Derived):
    """The conjugate transpose of another operator, applied without forming its matrix."""

    def _shape(self) -> TensorShape:
        sizes = self.operator.domain_dimension, self.operator.range_dimension
        return self.operator.batch_shape.concatenate(sizes)

    def _shape_tensor(self) -> Tensor:
        shape = self.operator.shape_tensor()
        return raw.ConcatV2([shape[:-2], shape[:-3:-1]], 0)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self.operator.matmul(x, not adjoint, adjoint_arg)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self.operator.solve(rhs, not adjoint, adjoint_arg)

    def _determinant(self) -> Tensor:
        return conjugate(self.operator.determinant())

    def _log_abs_determinant(self) -> Tensor:
        return self.operator.log_abs_determinant()


class LinearOperatorInversion(_Derived):
    """The inverse of another operator, whose `matmul` is that one's `solve` and the reverse."""

    def _check(self) -> None:
        if self.is_square is False or self.is_non_singular is False:
            raise ValueError(f"Cannot invert {self.operator.name}: it is singular or not square.")

    def _shape(self) -> TensorShape:
        return self.operator.shape

    def _shape_tensor(self) -> Tensor:
        return self.operator.shape_tensor()

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self.operator.solve(x, adjoint, adjoint_arg)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self.operator.matmul(rhs, adjoint, adjoint_arg)

    def _determinant(self) -> Tensor:
        return 1 / self.operator.determinant()

    def _log_abs_determinant(self) -> Tensor:
        return -self.operator.log_abs_determinant()


def batch_shape_of(operators: Sequence[LinearOperator]) -> TensorShape:
    if any(each.tensor_rank is None for each in operators):
        return TensorShape(None)
    batches = (tuple(each.batch_shape.as_list()) for each in operators)
    return TensorShape(functools.reduce(shape_rules.broadcast, batches))


class LinearOperatorComposition(LinearOperator):
    """The product of `operators`, of which the last acts first."""

    def __init__(
        self,
        operators: Iterable[LinearOperator],
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
    ) -> None:
        self.operators = factors = list(operators)
        if not factors:
            raise ValueError("A composition needs at least one operator.")
        if len({factor.dtype for factor in factors}) > 1:
            raise TypeError(f"Cannot compose the dtypes {[f.dtype.name for f in factors]}.")
        for left, right in itertools.pairwise(factors):
            left.domain_dimension.assert_is_compatible_with(right.range_dimension)
        is_non_singular = all(factor.is_non_singular for factor in factors) or is_non_singular
        parents = [parent for factor in factors for parent in factor.graph_parents]
        hints = is_non_singular, is_self_adjoint, is_positive_definite, is_square
        super().__init__(factors[0].dtype, parents, *hints, name)

    def _shape(self) -> TensorShape:
        sizes = self.operators[0].range_dimension, self.operators[-1].domain_dimension
        return batch_shape_of(self.operators).concatenate(sizes)

    def _shape_tensor(self) -> Tensor:
        shapes = [factor.shape_tensor() for factor in self.operators]
        batch = functools.reduce(raw.BroadcastArgs, (shape[:-2] for shape in shapes))
        return raw.ConcatV2([batch, [shapes[0][-2], shapes[-1][-1]]], 0)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        x = oriented(x, adjoint_arg)
        for factor in self.operators if adjoint else reversed(self.operators):
            x = factor.matmul(x, adjoint)
        return x

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        if not all(factor.is_square for factor in self.operators):
            return super()._solve(rhs, adjoint, adjoint_arg)
        x = oriented(rhs, adjoint_arg)
        for factor in reversed(self.operators) if adjoint else self.operators:
            x = factor.solve(x, adjoint)
        return x
