"""Distributions over counts."""

from __future__ import annotations

from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.tensor import Tensor
from jflow.layers.distributions import special
from jflow.layers.distributions.base import NOT_REPARAMETERIZED
from jflow.layers.distributions.bounded import Dirichlet, choice_covariance
from jflow.layers.distributions.discrete import Classes, Odds, draw_classes
from jflow.layers.distributions.family import Family, derived_seed, floats
from jflow.ops.arrays import measuring
from jflow.ops.arrays.expanding import one_hot
from jflow.ops.arrays.filling import zeros_like
from jflow.ops.maths.binary import xlogy
from jflow.ops.maths.casts import cast
from jflow.ops.maths.reductions import reduce_max, reduce_sum
from jflow.ops.maths.special import lbeta
from jflow.ops.nn.activations import softplus
from jflow.ops.nn.softmax import log_softmax
from jflow.ops.random.rejection import random_gamma, random_poisson


class Poisson(Family):
    rate: Tensor
    log_rate: Tensor
    _reparameterization = NOT_REPARAMETERIZED
    _positive = ("rate",)

    def __init__(
        self,
        rate: Any = None,
        log_rate: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Poisson",
    ) -> None:
        if (rate is None) == (log_rate is None):
            raise ValueError("Poisson takes either rate or log_rate, but not both.")
        if rate is None:
            super().__init__(validate_args, allow_nan_stats, name, log_rate=log_rate)
            self.rate = raw.Exp(self.log_rate)
        else:
            super().__init__(validate_args, allow_nan_stats, name, rate=rate)
            self.log_rate = raw.Log(self.rate)

    def _sample_n(self, n: Any, seed: Any = None) -> Tensor:
        return random_poisson(self.rate, [n], self.dtype, seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = self._counts(x)
        return x * self.log_rate - raw.Lgamma(1 + x) - self.rate

    def _cdf(self, x: Tensor) -> Tensor:
        x = self._counts(x)
        return raw.Igammac(1 + (x if self.validate_args else raw.Floor(x)), self.rate)

    def _mean(self) -> Tensor:
        return self.rate

    _variance = _mean

    def _mode(self) -> Tensor:
        return raw.Floor(self.rate)


class Geometric(Odds):
    """The number of failures before the first success."""

    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Geometric",
    ) -> None:
        super().__init__(logits, probs, validate_args, allow_nan_stats, name)

    def _sample_n(self, n: Any, seed: Any = None) -> Tensor:
        return raw.Floor(raw.Log(self._open_uniform(n, seed)) / raw.Log1p(-self.probs))

    def _log_prob(self, x: Tensor) -> Tensor:
        return xlogy(raw.Floor(self._counts(x)), 1 - self.probs) + raw.Log(self.probs)

    def _cdf(self, x: Tensor) -> Tensor:
        tries = raw.Relu(raw.Floor(self._counts(x)) + 1)
        return -raw.Expm1(xlogy(tries, 1 - self.probs))

    def _entropy(self) -> Tensor:
        return softplus(self.logits) / self.probs - self.logits

    def _mean(self) -> Tensor:
        return raw.Exp(-self.logits)

    def _variance(self) -> Tensor:
        return self._mean() / self.probs

    def _mode(self) -> Tensor:
        return self._zeros


class NegativeBinomial(Odds):
    """The number of successes before `total_count` failures."""

    total_count: Tensor
    _positive = ("total_count",)

    def __init__(
        self,
        total_count: Any,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "NegativeBinomial",
    ) -> None:
        super().__init__(
            logits, probs, validate_args, allow_nan_stats, name, total_count=total_count
        )

    def _sample_n(self, n: Any, seed: Any = None) -> Tensor:
        rate = random_gamma([n], self.total_count, raw.Exp(-self.logits), self.dtype, seed)
        return random_poisson(rate, [], self.dtype, derived_seed(seed, 1))

    def _log_prob(self, x: Tensor) -> Tensor:
        x, failures = self._counts(x), self.total_count
        ways = -special.log_beta(1 + x, failures) - raw.Log(failures + x)
        return ways - failures * softplus(self.logits) - x * softplus(-self.logits)

    def _cdf(self, x: Tensor) -> Tensor:
        return special.betainc(self.total_count, 1 + self._counts(x), raw.Sigmoid(-self.logits))

    def _mean(self) -> Tensor:
        return self.total_count * raw.Exp(self.logits)

    def _variance(self) -> Tensor:
        return self._mean() / raw.Sigmoid(-self.logits)

    def _mode(self) -> Tensor:
        return raw.Floor(raw.Relu(self.total_count - 1) * raw.Exp(self.logits))


class Binomial(Odds):
    total_count: Tensor

    def __init__(
        self,
        total_count: Any,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Binomial",
    ) -> None:
        super().__init__(
            logits, probs, validate_args, allow_nan_stats, name, total_count=total_count
        )
        self.total_count = self._counts(self.total_count)

    def _log_prob(self, x: Tensor) -> Tensor:
        x, trials = self._counts(x), self.total_count
        x = self._validated(x, x <= trials, "counts of at most total_count")
        ways = raw.Lgamma(1 + trials) - raw.Lgamma(1 + x) - raw.Lgamma(1 + trials - x)
        return ways + x * raw.Log(self.probs) + (trials - x) * raw.Log1p(-self.probs)

    def _cdf(self, x: Tensor) -> Tensor:
        x = self._counts(x)
        is_all = x >= self.total_count
        failures = raw.SelectV2(is_all, 1, self.total_count - x)
        return raw.SelectV2(is_all, 1, special.betainc(failures, x + 1, 1 - self.probs))

    def _mean(self) -> Tensor:
        return self.total_count * self.probs

    def _variance(self) -> Tensor:
        return self._mean() * (1 - self.probs)

    def _mode(self) -> Tensor:
        return raw.Floor((1 + self.total_count) * self.probs)


class _Tally(Family):
    """Counts of each class over `total_count` trials, whose mean shares are `_shares`."""

    total_count: Tensor
    _shares: Tensor
    _overdispersion: Any = 1.0

    def _count_trials(self, total_count: Any) -> None:
        self.total_count = self._counts(floats(total_count=total_count, like=self._zeros)[0])
        self._zeros += zeros_like(self.total_count)[..., None]

    def _tally(self, logits: Tensor, seed: Any) -> Tensor:
        most = cast(reduce_max(self.total_count), dtypes.int32)
        drawn = draw_classes(logits, most, seed)
        trials = raw.Cumsum(raw.OnesLike(drawn), 0)
        drawn = raw.SelectV2(trials <= cast(self.total_count, dtypes.int32), drawn, -1)
        return reduce_sum(one_hot(drawn, measuring.shape(logits)[-1], dtype=self.dtype), 0)

    def _log_ways(self, x: Tensor) -> Tensor:
        is_whole = raw.Equal(reduce_sum(x, -1), self.total_count)
        x = self._validated(self._counts(x), is_whole, "counts that sum to total_count")
        return raw.Lgamma(self.total_count + 1) - reduce_sum(raw.Lgamma(x + 1), -1)

    def _mean(self) -> Tensor:
        return self.total_count[..., None] * self._shares

    def _variance(self) -> Tensor:
        spread = self.total_count * self._overdispersion
        return spread[..., None] * self._shares * (1 - self._shares)

    def _covariance(self) -> Tensor:
        spread = self.total_count * self._overdispersion
        return spread[..., None, None] * choice_covariance(self._shares)


class Multinomial(Classes, _Tally):
    def __init__(
        self,
        total_count: Any,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Multinomial",
    ) -> None:
        super().__init__(logits, probs, validate_args, allow_nan_stats, name)
        self._count_trials(total_count)
        self._shares = self.probs

    def _sample_n(self, n: Any, seed: Any = None) -> Tensor:
        return self._tally(raw.BroadcastTo(self.logits, self._drawn_shape(n)), seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        return self._log_ways(x) + reduce_sum(x * log_softmax(self.logits), -1)


class DirichletMultinomial(_Tally):
    concentration: Tensor
    _reparameterization = NOT_REPARAMETERIZED
    _positive = ("concentration",)
    _event_ndims = 1

    def __init__(
        self,
        total_count: Any,
        concentration: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "DirichletMultinomial",
    ) -> None:
        super().__init__(validate_args, allow_nan_stats, name, concentration=concentration)
        self._count_trials(total_count)
        self.total_concentration = total = reduce_sum(self.concentration, -1)
        self._shares = self.concentration / total[..., None]
        self._overdispersion = (total + self.total_count) / (total + 1)

    def _sample_n(self, n: Any, seed: Any = None) -> Tensor:
        shares = Dirichlet(self.concentration + self._zeros).sample([n], seed)
        return self._tally(raw.Log(shares), derived_seed(seed, 1))

    def _log_prob(self, x: Tensor) -> Tensor:
        return self._log_ways(x) + lbeta(self.concentration + x) - lbeta(self.concentration)
