"""Distributions that shift and stretch a standard form, which is symmetric about zero."""

from __future__ import annotations

import math
from typing import Any

from jflow.graph import raw
from jflow.graph.conversion import convert
from jflow.graph.tensor import Tensor
from jflow.layers.distributions import special
from jflow.layers.distributions.base import RegisterKL
from jflow.layers.distributions.family import Family, derived_seed
from jflow.ops.nn.activations import softplus
from jflow.ops.random.distributions import random_normal
from jflow.ops.random.rejection import random_gamma


class _Symmetric(Family):
    """Subclasses describe the standard form, in terms of `z = (x - loc) / scale`."""

    loc: Tensor
    scale: Tensor
    _positive: tuple[str, ...] = ("scale",)
    _standard_entropy: Any
    _standard_stddev: Any

    @classmethod
    def _param_shapes(cls, sample_shape: Any) -> dict[str, Tensor]:
        return dict.fromkeys(("loc", "scale", *cls._positive), convert(sample_shape, "int32"))

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        raise NotImplementedError

    def _standard_cdf(self, z: Tensor) -> Tensor:
        raise NotImplementedError

    def _standard_log_cdf(self, z: Tensor) -> Tensor:
        return raw.Log(self._standard_cdf(z))

    def _standard_quantile(self, p: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define quantile.")

    def _standard_sample(self, n: Any, seed: Any) -> Tensor:
        return self._standard_quantile(self._open_uniform(n, seed))

    def _z(self, x: Tensor) -> Tensor:
        return (x - self.loc) / self.scale

    def _sample_n(self, n: Any, seed: Any = None) -> Tensor:
        return self._standard_sample(n, seed) * self.scale + self.loc

    def _log_prob(self, x: Tensor) -> Tensor:
        return self._standard_log_prob(self._z(x)) - raw.Log(self.scale)

    def _cdf(self, x: Tensor) -> Tensor:
        return self._standard_cdf(self._z(x))

    def _log_cdf(self, x: Tensor) -> Tensor:
        return self._standard_log_cdf(self._z(x))

    def _survival_function(self, x: Tensor) -> Tensor:
        return self._standard_cdf(-self._z(x))

    def _log_survival_function(self, x: Tensor) -> Tensor:
        return self._standard_log_cdf(-self._z(x))

    def _quantile(self, p: Tensor) -> Tensor:
        return self._standard_quantile(p) * self.scale + self.loc

    def _entropy(self) -> Tensor:
        return self._standard_entropy + raw.Log(self.scale) + self._zeros

    def _mode(self) -> Tensor:
        return self.loc + self._zeros

    def _mean(self) -> Tensor:
        return self._mode()

    def _stddev(self) -> Tensor:
        return self._standard_stddev * self.scale + self._zeros


class Normal(_Symmetric):
    """A batch of scalar Gaussians, whose `scale` is the standard deviation."""

    _standard_entropy = 0.5 + special.LOG_ROOT_TAU
    _standard_stddev = 1.0

    def __init__(
        self,
        loc: Any,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Normal",
    ) -> None:
        super().__init__(validate_args, allow_nan_stats, name, loc=loc, scale=scale)

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        return -0.5 * raw.Square(z) - special.LOG_ROOT_TAU

    def _standard_cdf(self, z: Tensor) -> Tensor:
        return special.ndtr(z)

    def _standard_log_cdf(self, z: Tensor) -> Tensor:
        return special.log_ndtr(z)

    def _standard_quantile(self, p: Tensor) -> Tensor:
        return special.ndtri(p)

    def _standard_sample(self, n: Any, seed: Any) -> Tensor:
        return random_normal(self._drawn_shape(n), dtype=self.dtype, seed=seed)


class NormalWithSoftplusScale(Normal):
    def __init__(
        self,
        loc: Any,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "NormalWithSoftplusScale",
    ) -> None:
        super().__init__(loc, softplus(scale), validate_args, allow_nan_stats, name)


@RegisterKL(Normal, Normal)
def _normal_divergence(a: Normal, b: Normal, name: Any = None) -> Tensor:
    ratio = raw.Square(a.scale / b.scale)
    return 0.5 * (raw.Square(b._z(a.loc)) + (ratio - 1 - raw.Log(ratio)))


class Laplace(_Symmetric):
    _standard_entropy = 1 + math.log(2)
    _standard_stddev = math.sqrt(2)

    def __init__(
        self,
        loc: Any,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Laplace",
    ) -> None:
        super().__init__(validate_args, allow_nan_stats, name, loc=loc, scale=scale)

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        return -abs(z) - math.log(2)

    def _standard_cdf(self, z: Tensor) -> Tensor:
        return 0.5 - 0.5 * raw.Sign(z) * raw.Expm1(-abs(z))

    def _standard_log_cdf(self, z: Tensor) -> Tensor:
        return raw.SelectV2(z < 0, z - math.log(2), raw.Log1p(-0.5 * raw.Exp(-abs(z))))

    def _standard_quantile(self, p: Tensor) -> Tensor:
        return raw.Sign(0.5 - p) * raw.Log(2 * raw.Minimum(p, 1 - p))


class Logistic(_Symmetric):
    _standard_entropy = 2.0
    _standard_stddev = math.pi / math.sqrt(3)

    def __init__(
        self,
        loc: Any,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Logistic",
    ) -> None:
        super().__init__(validate_args, allow_nan_stats, name, loc=loc, scale=scale)

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        return -z - 2 * softplus(-z)

    def _standard_cdf(self, z: Tensor) -> Tensor:
        return raw.Sigmoid(z)

    def _standard_log_cdf(self, z: Tensor) -> Tensor:
        return -softplus(-z)

    def _standard_quantile(self, p: Tensor) -> Tensor:
        return special.logit(p)


class Cauchy(_Symmetric):
    _standard_entropy = math.log(4 * math.pi)

    def __init__(
        self,
        loc: Any,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Cauchy",
    ) -> None:
        super().__init__(validate_args, allow_nan_stats, name, loc=loc, scale=scale)

    def _standard_log_prob(self, z: Tensor) -> Tensor:
        return -raw.Log1p(raw.Square(z)) - math.log(math.pi)

    def _standard_cdf(self, z: Tensor) -> Tensor:
        return raw.Atan(z) / math.pi + 0.5

    def _standard_quantile(self, p: Tensor) -> Tensor:
        return raw.Tan(math.pi * (p - 0.5))

    def _mean(self) -> Tensor:
        if not self.allow_nan_stats:
            raise ValueError("Cauchy has no mean or variance. Pass allow_nan_stats=True for NaN.")
        return self._zeros + math.nan

    _stddev = _mean


class StudentT(_Symmetric):
    df: Tensor
    _positive = ("df",)

    def __init__(
        self,
        df: Any,
        loc: Any,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "StudentT",
    ) -> None:
        super().__init__(validate_args, allow_nan_stats, name, df=df, loc=loc, scale=scale)

    def _z(self, x: Tensor) -> Tensor:
        return (x - self.loc) / abs(self.scale)

    def _log_normalizer(self) -> Tensor:
        beta = special.log_beta(self.df / 2, convert(0.5, self.dtype))
        return raw.Log(abs(self.scale)) + 0.5 * raw.Log(self.df) + beta

    def _log_prob(self, x: Tensor) -> Tensor:
        spread = raw.Log1p(raw.Square(self._z(x)) / self.df)
        return -0.5 * (self.df + 1) * spread - self._log_normalizer()

    def _standard_cdf(self, z: Tensor) -> Tensor:
        tail = 0.5 * special.betainc(self.df / 2, 0.5, self.df / (raw.Square(z) + self.df))
        return raw.SelectV2(z < 0, tail, 1 - tail)

    def _standard_sample(self, n: Any, seed: Any) -> Tensor:
        half = self.df / 2 + self._zeros
        precision = random_gamma([n], half, half, self.dtype, derived_seed(seed, 1))
        return random_normal(self._drawn_shape(n), dtype=self.dtype, seed=seed) * raw.Rsqrt(
            precision
        )

    def _entropy(self) -> Tensor:
        upper = (self.df + 1) / 2
        spread = upper * (raw.Digamma(upper) - raw.Digamma(self.df / 2))
        return self._log_normalizer() + spread + self._zeros

    def _mean(self) -> Tensor:
        return self._where_defined(self.df > 1, self.loc)

    def _stddev(self) -> Tensor:
        is_finite = self.df > 2
        finite = abs(self.scale) * raw.Sqrt(self.df / raw.SelectV2(is_finite, self.df - 2, 1))
        return self._where_defined(self.df > 1, raw.SelectV2(is_finite, finite, math.inf))
