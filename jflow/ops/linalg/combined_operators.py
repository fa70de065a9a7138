"""Linear operators that set others side by side, or add to them."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jflow.graph import raw
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.linalg import matrices, solvers
from jflow.ops.linalg.linear_operator import Hint, LinearOperator, same_batch
from jflow.ops.linalg.operators import (
    LinearOperatorDiag,
    LinearOperatorFullMatrix,
    LinearOperatorIdentity,
    LinearOperatorLowerTriangular,
    LinearOperatorScaledIdentity,
    batch_shape_of,
    oriented,
    unread,
)
from jflow.ops.maths import casts

_QUALITIES = "is_non_singular", "is_self_adjoint", "is_positive_definite"


class _Assembly(LinearOperator):
    """An operator that has each quality that all of its `operators` have."""

    _combine: Callable[..., TensorLike]
    """How the sizes of the parts give that of the whole."""

    def __init__(
        self,
        operators: Iterable[LinearOperator],
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
    ) -> None:
        self.operators = parts = list(operators)
        if not parts:
            raise ValueError(f"{type(self).__name__} needs at least one operator.")
        if len({part.dtype for part in parts}) > 1:
            raise TypeError(f"Cannot combine the dtypes {[part.dtype.name for part in parts]}.")
        hints = dict(zip(_QUALITIES, (is_non_singular, is_self_adjoint, is_positive_definite)))
        for quality, hint in hints.items():
            if all(getattr(part, quality) for part in parts):
                if hint is False:
                    raise ValueError(f"{quality} holds for every operator, and so for the whole.")
                hints[quality] = True
        parents = [parent for part in parts for parent in part.graph_parents]
        super().__init__(parts[0].dtype, parents, is_square=is_square, name=name, **hints)

    def _shape(self) -> TensorShape:
        sizes = ([part.shape[axis] for part in self.operators] for axis in (-2, -1))
        combined = [functools.reduce(self._combine, each) for each in sizes]
        return batch_shape_of(self.operators).concatenate(combined)

    def _shape_tensor(self) -> Tensor:
        shapes = [part.shape_tensor() for part in self.operators]
        batch = functools.reduce(raw.BroadcastArgs, (shape[:-2] for shape in shapes))
        sizes = functools.reduce(self._combine, (shape[-2:] for shape in shapes))
        return raw.ConcatV2([batch, sizes], 0)

    def cholesky(self, name: str = "cholesky") -> LinearOperator:
        if not all(part.is_self_adjoint and part.is_positive_definite for part in self.operators):
            return super().cholesky(name)
        return type(self)([part.cholesky(name) for part in self.operators], is_non_singular=True)


def _joined(blocks: Sequence[Tensor], axis: int) -> Tensor:
    """Concatenate matrices, after broadcasting their batches."""
    zeros = functools.reduce(operator.add, (raw.ZerosLike(x[..., :1, :1]) for x in blocks))
    return raw.ConcatV2([x + zeros for x in blocks], axis) if len(blocks) > 1 else blocks[0]


class LinearOperatorBlockDiag(_Assembly):
    """Square `operators` along the diagonal."""

    _combine = staticmethod(operator.add)

    def __init__(
        self,
        operators: Iterable[LinearOperator],
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = True,
        name: str | None = None,
    ) -> None:
        blocks = list(operators)
        if is_square is False or not all(block.is_square for block in blocks):
            raise ValueError("Each block of a LinearOperatorBlockDiag must be square.")
        super().__init__(blocks, is_non_singular, is_self_adjoint, is_positive_definite, True, name)

    def _spans(self) -> list[tuple[LinearOperator, slice]]:
        sizes = (b.domain_dimension.value or b.domain_dimension_tensor() for b in self.operators)
        ends = itertools.pairwise(itertools.accumulate(sizes, initial=0))
        return [(block, slice(*pair)) for block, pair in zip(self.operators, ends)]

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        x = oriented(x, adjoint_arg)
        return _joined([b.matmul(x[..., rows, :], adjoint) for b, rows in self._spans()], -2)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        x = oriented(rhs, adjoint_arg)
        return _joined([b.solve(x[..., rows, :], adjoint) for b, rows in self._spans()], -2)

    def _diag_part(self) -> Tensor:
        return _joined([block.diag_part()[..., None] for block in self.operators], -2)[..., 0]

    def _to_dense(self) -> Tensor:
        spans, rows = self._spans(), []
        for block, span in spans:
            dense = block.to_dense()
            rank = raw.Rank(dense) if dense.shape.rank is None else dense.shape.rank
            margins = [[span.start, spans[-1][1].stop - span.stop]]
            rows.append(raw.Pad(dense, raw.Pad(margins, [[rank - 1, 0], [0, 0]])))
        dense = _joined(rows, -2)
        dense.set_shape(self.shape)
        return dense

    def _determinant(self) -> Tensor:
        return functools.reduce(operator.mul, (b.determinant() for b in self.operators))

    def _log_abs_determinant(self) -> Tensor:
        return functools.reduce(operator.add, (b.log_abs_determinant() for b in self.operators))


class LinearOperatorKronecker(_Assembly):
    """The Kronecker product of `operators`, each of which acts on one axis of the operand."""

    _combine = staticmethod(operator.mul)

    def _by_factor(self, x: Tensor, method: str, adjoint: bool, side: int) -> Tensor:
        columns, sizes = raw.Shape(x)[-1], [self.shape[-1 if adjoint else -2], x.shape[-1]]
        for factor in self.operators:
            x = getattr(factor, method)(_with_rows(x, factor.shape_tensor()[side]), adjoint)
            x = matrices.matrix_transpose(x)
        result = matrices.matrix_transpose(_with_rows(x, columns))
        result.set_shape(result.shape[:-2].concatenate(sizes))
        return result

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._by_factor(oriented(x, adjoint_arg), "matmul", adjoint, -2 if adjoint else -1)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._by_factor(oriented(rhs, adjoint_arg), "solve", adjoint, -1)

    def _powers(self) -> list[tuple[LinearOperator, Tensor]]:
        """Pair each factor with the number of times that its eigenvalues occur."""
        size = self.domain_dimension_tensor()
        counts = (size // factor.domain_dimension_tensor() for factor in self.operators)
        return [(f, casts.cast(count, self.dtype)) for f, count in zip(self.operators, counts)]

    def _determinant(self) -> Tensor:
        return functools.reduce(operator.mul, (f.determinant() ** n for f, n in self._powers()))

    def _log_abs_determinant(self) -> Tensor:
        terms = (factor.log_abs_determinant() * count for factor, count in self._powers())
        return functools.reduce(operator.add, terms)


def _with_rows(x: Tensor, rows: Tensor) -> Tensor:
    return raw.Reshape(x, raw.ConcatV2([raw.Shape(x)[:-2], [rows, -1]], 0))


class LinearOperatorLowRankUpdate(LinearOperator):
    """`base_operator + u diag(diag_update) v^H`, which is solved by Woodbury's identity."""

    def __init__(
        self,
        base_operator: LinearOperator,
        u: TensorLike,
        diag_update: TensorLike = None,
        v: TensorLike = None,
        is_diag_update_positive: Hint = None,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorLowRankUpdate",
    ) -> None:
        dtype = base_operator.dtype
        if diag_update is None and is_diag_update_positive is False:
            raise ValueError("Without a diag_update it is the identity, which is positive.")
        self.base_operator, self.u = base_operator, unread(u, "u")
        self.v = self.u if v is None else unread(v, "v")
        self.diag_update = None if diag_update is None else unread(diag_update, "diag_update")
        self.is_diag_update_positive = diag_update is None or is_diag_update_positive
        own = [x for x in (self.u, self.diag_update, self.v) if x is not None]
        if any(x.dtype.base_dtype is not dtype for x in own):
            raise TypeError(f"u, v and diag_update must be {dtype.name}, as base_operator is.")
        if base_operator.is_self_adjoint and v is None and not dtype.is_complex:
            if is_self_adjoint is False:
                raise ValueError("Without v, the update of a self-adjoint operator is one too.")
            is_self_adjoint = True
            if base_operator.is_positive_definite and self.is_diag_update_positive:
                is_positive_definite = True
        hints = is_non_singular, is_self_adjoint, is_positive_definite, is_square
        super().__init__(dtype, [*base_operator.graph_parents, *own], *hints, name)
        self.diag_operator: LinearOperator
        if self.diag_update is None:
            rank = self.u.shape[-1].value or raw.Shape(self.u)[-1]
            self.diag_operator = LinearOperatorIdentity(rank, dtype=dtype)
        else:
            positive = is_diag_update_positive
            self.diag_operator = LinearOperatorDiag(self.diag_update, is_positive_definite=positive)
        self._left, self._right = map(LinearOperatorFullMatrix, (self.u, self.v))
        self._parts = [base_operator, self._left, self.diag_operator, self._right]
        self.u.shape[-2].assert_is_compatible_with(base_operator.range_dimension)
        self.v.shape[-2].assert_is_compatible_with(base_operator.domain_dimension)
        self.u.shape[-1].assert_is_compatible_with(self.diag_operator.domain_dimension)

    def _shape(self) -> TensorShape:
        return batch_shape_of(self._parts).concatenate(self.base_operator.shape[-2:])

    def _shape_tensor(self) -> Tensor:
        batch = functools.reduce(raw.BroadcastArgs, (p.batch_shape_tensor() for p in self._parts))
        return raw.ConcatV2([batch, self.base_operator.shape_tensor()[-2:]], 0)

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        last, first = (self._right, self._left) if adjoint else (self._left, self._right)
        update = last.matmul(self.diag_operator.matmul(first.matmul(x, True, adjoint_arg), adjoint))
        return self.base_operator.matmul(x, adjoint, adjoint_arg) + update

    def _capacitance(self) -> Tensor:
        """`I + D v^H base^-1 u`, which unlike the usual form allows a zero in `D`."""
        inner = self.diag_operator.matmul(
            self._right.matmul(self.base_operator.solve(self.u), True)
        )
        return raw.MatrixSetDiag(inner, raw.MatrixDiagPart(inner) + 1)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        base, diag = self.base_operator, self.diag_operator
        plain = base.solve(rhs, adjoint, adjoint_arg)
        small = LinearOperatorFullMatrix(self._capacitance(), is_square=True)
        if adjoint:
            weights = small.solve(self._left.matmul(plain, True), True)
            update = self._right.matmul(diag.matmul(weights, True))
        else:
            update = self._left.matmul(small.solve(diag.matmul(self._right.matmul(plain, True))))
        return plain - base.solve(update, adjoint)

    def _determinant(self) -> Tensor:
        return raw.MatrixDeterminant(self._capacitance()) * self.base_operator.determinant()

    def _log_abs_determinant(self) -> Tensor:
        update = raw.LogMatrixDeterminant(self._capacitance()).log_abs_determinant
        return update + self.base_operator.log_abs_determinant()


def add_operators(
    operators: Iterable[LinearOperator], operator_name: str | None = None, name: str | None = None
) -> list[LinearOperator]:
    """Give a list of one operator, their sum, which has any structure that they all have."""
    terms = list(operators)
    if not terms:
        raise ValueError("add_operators needs at least one operator.")
    if not all(isinstance(term, LinearOperator) for term in terms):
        raise TypeError(f"add_operators adds LinearOperators, not {terms}.")
    if len(terms) == 1:
        return terms
    for term in terms:
        term.shape[-2:].assert_is_compatible_with(terms[0].shape[-2:])
    hints: dict[str, Any] = {
        key: all(getattr(term, key) for term in terms) or None for key in _QUALITIES[1:]
    }

    def all_are(*kinds: type) -> bool:
        return all(isinstance(term, kinds) for term in terms)

    def total(part: Callable[..., Tensor]) -> Tensor:
        return functools.reduce(operator.add, map(part, terms))

    with name_scope(name, "add_operators"):
        make: Callable[..., LinearOperator]
        if all_are(LinearOperatorScaledIdentity):
            make = functools.partial(
                LinearOperatorScaledIdentity, terms[0].range_dimension_tensor()
            )
            value = total(operator.attrgetter("multiplier"))
        elif all_are(LinearOperatorDiag):
            make, value = LinearOperatorDiag, total(LinearOperator.diag_part)
        else:
            is_lower = all_are(LinearOperatorDiag, LinearOperatorLowerTriangular)
            make = LinearOperatorLowerTriangular if is_lower else LinearOperatorFullMatrix
            value = total(LinearOperator.to_dense)
        return [make(value, name=operator_name or "Add", **hints)]


def triangular_solve_with_broadcast(
    matrix: TensorLike,
    rhs: TensorLike,
    lower: bool = True,
    adjoint: bool = False,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "MatrixTriangularSolve", [matrix, rhs]):
        matrix = convert(matrix, name="matrix")
        sides = same_batch(matrix, convert(rhs, matrix.dtype.base_dtype, "rhs"), False)
        return solvers.matrix_triangular_solve(*sides, lower, adjoint)
