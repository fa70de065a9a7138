"""Multivariate normals: `loc + scale @ z`, for a linear operator and a standard normal `z`."""

from __future__ import annotations

from typing import Any

from jflow.graph import raw
from jflow.graph.conversion import convert
from jflow.graph.tensor import Tensor
from jflow.layers.distributions import special
from jflow.layers.distributions.base import RegisterKL
from jflow.layers.distributions.family import Family, floats
from jflow.ops.arrays import measuring
from jflow.ops.arrays.filling import zeros
from jflow.ops.arrays.reshaping import matrix_transpose
from jflow.ops.basic import with_dependencies
from jflow.ops.host.assertions import assert_near
from jflow.ops.linalg.factorizations import cholesky
from jflow.ops.linalg.operators import LinearOperatorDiag, LinearOperatorLowerTriangular
from jflow.ops.linalg.products import matmul
from jflow.ops.maths.reductions import reduce_sum
from jflow.ops.nn.activations import softplus
from jflow.ops.random.distributions import random_normal


class MultivariateNormalLinearOperator(Family):
    loc: Any
    _event_ndims = 1

    def __init__(
        self,
        loc: Any = None,
        scale: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalLinearOperator",
    ) -> None:
        if scale is None:
            raise ValueError(f"{type(self).__name__} needs a scale.")
        given = {"_diagonal": scale.diag_part()} | ({} if loc is None else {"loc": loc})
        self.loc, self.scale = None, scale
        super().__init__(validate_args, allow_nan_stats, name, **given)
        if validate_args:
            self._zeros = with_dependencies([scale.assert_non_singular()], self._zeros)

    def _mean(self) -> Tensor:
        return self._zeros if self.loc is None else self.loc + self._zeros

    _mode = _mean

    def _sample_n(self, n: Any, seed: Any = None) -> Tensor:
        noise = random_normal(self._drawn_shape(n), dtype=self.dtype, seed=seed)
        return self.scale.matvec(noise) + self._mean()

    def _log_prob(self, x: Tensor) -> Tensor:
        z = self.scale.solvevec(x - self._mean())
        standard = reduce_sum(-0.5 * raw.Square(z) - special.LOG_ROOT_TAU, -1)
        return standard - self.scale.log_abs_determinant()

    def _entropy(self) -> Tensor:
        standard = reduce_sum(self._zeros + (0.5 + special.LOG_ROOT_TAU), -1)
        return standard + self.scale.log_abs_determinant()

    def _covariance(self) -> Tensor:
        dense = self.scale.to_dense()
        return matmul(dense, dense, adjoint_b=True)

    def _stddev(self) -> Tensor:
        if isinstance(self.scale, LinearOperatorDiag):
            return abs(self.scale.diag_part())
        return raw.Sqrt(reduce_sum(raw.Square(self.scale.to_dense()), -1))


@RegisterKL(MultivariateNormalLinearOperator, MultivariateNormalLinearOperator)
def _divergence(a: Any, b: Any, name: Any = None) -> Tensor:
    if isinstance(a.scale, LinearOperatorDiag) and isinstance(b.scale, LinearOperatorDiag):
        spread = raw.Square(a.stddev() / b.stddev())
    else:
        spread = reduce_sum(raw.Square(b.scale.solve(a.scale.to_dense())), -1)
    distance = raw.Square(b.scale.solvevec(b.mean() - a.mean()))
    volumes = b.scale.log_abs_determinant() - a.scale.log_abs_determinant()
    return volumes + 0.5 * reduce_sum(spread + distance - 1, -1)


def diagonal_scale(loc: Any, scale_diag: Any, multiplier: Any) -> Tensor:
    """Add a vector and a multiple of the identity. With neither, give the identity's diagonal."""
    if scale_diag is None:
        if loc is None:
            raise ValueError("The size of an event is unknown. Give loc or a scale that shows it.")
        (loc,) = floats(loc=loc)
        scale_diag = zeros(measuring.shape(loc)[-1:], loc.dtype.base_dtype)
        multiplier = 1 if multiplier is None else multiplier
    (diagonal,) = floats(scale_diag=scale_diag)
    if multiplier is None:
        return diagonal
    return diagonal + convert(multiplier, diagonal.dtype.base_dtype)[..., None]


def _diagonal_operator(diagonal: Tensor) -> Any:
    return LinearOperatorDiag(diagonal, is_non_singular=True)


class MultivariateNormalDiag(MultivariateNormalLinearOperator):
    """A Gaussian over the last axis, with independent standard deviations `scale_diag`."""

    def __init__(
        self,
        loc: Any = None,
        scale_diag: Any = None,
        scale_identity_multiplier: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalDiag",
    ) -> None:
        scale = _diagonal_operator(diagonal_scale(loc, scale_diag, scale_identity_multiplier))
        super().__init__(loc, scale, validate_args, allow_nan_stats, name)


class MultivariateNormalDiagWithSoftplusScale(MultivariateNormalDiag):
    def __init__(
        self,
        loc: Any,
        scale_diag: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalDiagWithSoftplusScale",
    ) -> None:
        super().__init__(loc, softplus(scale_diag), None, validate_args, allow_nan_stats, name)


class MultivariateNormalTriL(MultivariateNormalLinearOperator):
    def __init__(
        self,
        loc: Any = None,
        scale_tril: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalTriL",
    ) -> None:
        if scale_tril is None:
            scale = _diagonal_operator(diagonal_scale(loc, None, None))
        else:
            scale = LinearOperatorLowerTriangular(scale_tril, is_non_singular=True)
        super().__init__(loc, scale, validate_args, allow_nan_stats, name)


class MultivariateNormalFullCovariance(MultivariateNormalTriL):
    def __init__(
        self,
        loc: Any = None,
        covariance_matrix: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalFullCovariance",
    ) -> None:
        factor = None
        if covariance_matrix is not None:
            matrix = convert(covariance_matrix, name="covariance_matrix")
            if validate_args:
                symmetry = assert_near(matrix, matrix_transpose(matrix), message="Not symmetric.")
                matrix = with_dependencies([symmetry], matrix)
            factor = cholesky(matrix)
        super().__init__(loc, factor, validate_args, allow_nan_stats, name)
