"""Continuous distributions over an interval, the positive numbers or a simplex."""

from __future__ import annotations

import math
from typing import Any

from jflow.graph import raw
from jflow.graph.conversion import convert
from jflow.graph.tensor import Tensor
from jflow.layers.distributions import special
from jflow.layers.distributions.base import RegisterKL
from jflow.layers.distributions.family import Family, derived_seed
from jflow.ops.maths.binary import xlogy
from jflow.ops.maths.casts import cast
from jflow.ops.maths.clipping import clip_by_value
from jflow.ops.maths.reductions import reduce_all, reduce_sum
from jflow.ops.maths.special import lbeta
from jflow.ops.random.distributions import random_normal
from jflow.ops.random.rejection import random_gamma


class Uniform(Family):
    low: Tensor
    high: Tensor

    def __init__(
        self,
        low: Any = 0.0,
        high: Any = 1.0,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Uniform",
    ) -> None:
        super().__init__(validate_args, allow_nan_stats, name, low=low, high=high)
        self.low = self._validated(self.low, self.low < self.high, "low to be less than high")

    def range(self, name: str = "range") -> Tensor:
        with self._name_scope(name):
            return self.high - self.low

    def _sample_n(self, n: Any, seed: Any = None) -> Tensor:
        return self.low + self.range() * self._uniform(n, seed)

    def _prob(self, x: Tensor) -> Tensor:
        density = raw.SelectV2((x < self.low) | (x >= self.high), 0, 1 / self.range())
        return raw.SelectV2(raw.IsNan(x), x, density)

    def _cdf(self, x: Tensor) -> Tensor:
        return clip_by_value((x - self.low) / self.range(), 0, 1)

    def _entropy(self) -> Tensor:
        return raw.Log(self.range())

    def _mean(self) -> Tensor:
        return (self.low + self.high) / 2

    def _stddev(self) -> Tensor:
        return self.range() / math.sqrt(12)


class HalfNormal(Family):
    scale: Tensor
    _positive = ("scale",)

    def __init__(
        self,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "HalfNormal",
    ) -> None:
        super().__init__(validate_args, allow_nan_stats, name, scale=scale)

    def _sample_n(self, n: Any, seed: Any = None) -> Tensor:
        return abs(random_normal(self._drawn_shape(n), dtype=self.dtype, seed=seed) * self.scale)

    def _prob(self, x: Tensor) -> Tensor:
        peak = math.sqrt(2 / math.pi) / self.scale
        return peak * raw.Exp(-0.5 * raw.Square(x / self.scale)) * cast(x >= 0, self.dtype)

    def _cdf(self, x: Tensor) -> Tensor:
        return raw.Erf(raw.Relu(x) / self.scale / math.sqrt(2))

    def _quantile(self, p: Tensor) -> Tensor:
        return self.scale * special.ndtri((p + 1) / 2)

    def _entropy(self) -> Tensor:
        return raw.Log(self.scale) + 0.5 * math.log(math.pi / 2) + 0.5

    def _mean(self) -> Tensor:
        return self.scale * math.sqrt(2 / math.pi)

    def _mode(self) -> Tensor:
        return self._zeros

    def _variance(self) -> Tensor:
        return raw.Square(self.scale) * (1 - 2 / math.pi)


class Gamma(Family):
    concentration: Tensor
    rate: Tensor
    _positive = ("concentration", "rate")

    def __init__(
        self,
        concentration: Any,
        rate: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Gamma",
    ) -> None:
        super().__init__(
            validate_args, allow_nan_stats, name, concentration=concentration, rate=rate
        )

    def _sample_n(self, n: Any, seed: Any = None) -> Tensor:
        return random_gamma([n], self.concentration, self.rate, self.dtype, seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        x, shape = self._validated(x, x > 0, "positive samples"), self.concentration
        return xlogy(shape - 1, x) - self.rate * x + shape * raw.Log(self.rate) - raw.Lgamma(shape)

    def _cdf(self, x: Tensor) -> Tensor:
        return raw.Igamma(self.concentration, self.rate * x)

    def _entropy(self) -> Tensor:
        shape = self.concentration
        return shape - raw.Log(self.rate) + raw.Lgamma(shape) + (1 - shape) * raw.Digamma(shape)

    def _mean(self) -> Tensor:
        return self.concentration / self.rate

    def _variance(self) -> Tensor:
        return self.concentration / raw.Square(self.rate)

    def _mode(self) -> Tensor:
        return self._where_defined(self.concentration > 1, (self.concentration - 1) / self.rate)


@RegisterKL(Gamma, Gamma)
def _gamma_divergence(a: Gamma, b: Gamma, name: Any = None) -> Tensor:
    first, second, ratio = a.concentration, b.concentration, b.rate / a.rate
    shapes = (first - second) * raw.Digamma(first) + raw.Lgamma(second) - raw.Lgamma(first)
    return shapes - second * raw.Log(ratio) + first * (ratio - 1)


class Exponential(Gamma):
    def __init__(
        self,
        rate: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Exponential",
    ) -> None:
        super().__init__(1.0, convert(rate), validate_args, allow_nan_stats, name)

    def _sample_n(self, n: Any, seed: Any = None) -> Tensor:
        return -raw.Log(self._open_uniform(n, seed)) / self.rate

    def _log_survival_function(self, x: Tensor) -> Tensor:
        return -self.rate * x


class Chi2(Gamma):
    def __init__(
        self, df: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: str = "Chi2"
    ) -> None:
        self.df = convert(df)
        super().__init__(self.df / 2, 0.5, validate_args, allow_nan_stats, name)


class InverseGamma(Family):
    concentration: Tensor
    rate: Tensor
    _positive = ("concentration", "rate")

    def __init__(
        self,
        concentration: Any,
        rate: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "InverseGamma",
    ) -> None:
        super().__init__(
            validate_args, allow_nan_stats, name, concentration=concentration, rate=rate
        )

    def _sample_n(self, n: Any, seed: Any = None) -> Tensor:
        return 1 / random_gamma([n], self.concentration, self.rate, self.dtype, seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        x, shape = self._validated(x, x > 0, "positive samples"), self.concentration
        kernel = -(shape + 1) * raw.Log(x) - self.rate / x
        return kernel + shape * raw.Log(self.rate) - raw.Lgamma(shape)

    def _cdf(self, x: Tensor) -> Tensor:
        return raw.Igammac(self.concentration, self.rate / x)

    def _entropy(self) -> Tensor:
        shape = self.concentration
        return shape + raw.Log(self.rate) + raw.Lgamma(shape) - (1 + shape) * raw.Digamma(shape)

    def _mean(self) -> Tensor:
        return self._where_defined(self.concentration > 1, self.rate / (self.concentration - 1))

    def _variance(self) -> Tensor:
        shape = self.concentration
        return self._where_defined(shape > 2, raw.Square(self.rate / (shape - 1)) / (shape - 2))

    def _mode(self) -> Tensor:
        return self.rate / (self.concentration + 1)


class Beta(Family):
    concentration1: Tensor
    concentration0: Tensor
    _positive = ("concentration1", "concentration0")

    def __init__(
        self,
        concentration1: Any = None,
        concentration0: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Beta",
    ) -> None:
        given = {"concentration1": concentration1, "concentration0": concentration0}
        super().__init__(validate_args, allow_nan_stats, name, **given)
        self.total_concentration = self.concentration1 + self.concentration0

    def _sample_n(self, n: Any, seed: Any = None) -> Tensor:
        ones, zeros = (
            random_gamma([n], each + self._zeros, None, self.dtype, derived_seed(seed, index))
            for index, each in enumerate([self.concentration1, self.concentration0])
        )
        return ones / (ones + zeros)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = self._validated(x, (x > 0) & (x < 1), "samples between 0 and 1")
        a, b = self.concentration1, self.concentration0
        return xlogy(a - 1, x) + (b - 1) * raw.Log1p(-x) - special.log_beta(a, b)

    def _cdf(self, x: Tensor) -> Tensor:
        return special.betainc(self.concentration1, self.concentration0, x)

    def _cross_entropy_with(self, other: Beta) -> Tensor:
        a, b, total = other.concentration1, other.concentration0, self.total_concentration
        ones = (a - 1) * (raw.Digamma(self.concentration1) - raw.Digamma(total))
        zeros = (b - 1) * (raw.Digamma(self.concentration0) - raw.Digamma(total))
        return special.log_beta(a, b) - ones - zeros

    def _entropy(self) -> Tensor:
        return self._cross_entropy_with(self)

    def _mean(self) -> Tensor:
        return self.concentration1 / self.total_concentration

    def _variance(self) -> Tensor:
        return self._mean() * (1 - self._mean()) / (1 + self.total_concentration)

    def _mode(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return self._where_defined((a > 1) & (b > 1), (a - 1) / (a + b - 2))


def choice_covariance(probs: Tensor) -> Tensor:
    """Give the covariance of a one-hot vector that is drawn with `probs`."""
    return raw.MatrixDiag(probs) - probs[..., None] * probs[..., None, :]


class Dirichlet(Family):
    concentration: Tensor
    _positive = ("concentration",)
    _event_ndims = 1

    def __init__(
        self,
        concentration: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Dirichlet",
    ) -> None:
        super().__init__(validate_args, allow_nan_stats, name, concentration=concentration)
        self.total_concentration = reduce_sum(self.concentration, -1)

    def _sample_n(self, n: Any, seed: Any = None) -> Tensor:
        weights = random_gamma([n], self.concentration, None, self.dtype, seed)
        return weights / reduce_sum(weights, -1, keepdims=True)

    def _log_prob(self, x: Tensor) -> Tensor:
        is_inside = reduce_all(x > 0, -1) & (abs(reduce_sum(x, -1) - 1) < 1e-5)
        x = self._validated(x, is_inside, "positive samples that sum to 1")
        return reduce_sum(xlogy(self.concentration - 1, x), -1) - lbeta(self.concentration)

    def _cross_entropy_with(self, other: Dirichlet) -> Tensor:
        logs = raw.Digamma(self.concentration) - raw.Digamma(self.total_concentration)[..., None]
        return lbeta(other.concentration) - reduce_sum((other.concentration - 1) * logs, -1)

    def _entropy(self) -> Tensor:
        return self._cross_entropy_with(self)

    def _mean(self) -> Tensor:
        return self.concentration / self.total_concentration[..., None]

    def _variance(self) -> Tensor:
        return self._mean() * (1 - self._mean()) / (1 + self.total_concentration[..., None])

    def _covariance(self) -> Tensor:
        return choice_covariance(self._mean()) / (1 + self.total_concentration[..., None, None])

    def _mode(self) -> Tensor:
        excess = self.concentration - 1
        is_peaked = reduce_all(excess > 0, -1, keepdims=True)
        return self._where_defined(is_peaked, excess / reduce_sum(excess, -1, keepdims=True))


@RegisterKL(Beta, Beta)
@RegisterKL(Dirichlet, Dirichlet)
def _simplex_divergence(a: Any, b: Any, name: Any = None) -> Tensor:
    return a._cross_entropy_with(b) - a.entropy()
