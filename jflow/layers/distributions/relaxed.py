"""The Concrete, or Gumbel-softmax, distributions (Maddison et al., 2017; Jang et al., 2017)."""

from __future__ import annotations

from typing import Any

from jflow.graph import raw
from jflow.graph.tensor import Tensor
from jflow.layers.distributions import bijectors
from jflow.layers.distributions.base import (
    FULLY_REPARAMETERIZED,
)
from jflow.layers.distributions.discrete import Bernoulli, Classes
from jflow.layers.distributions.family import floats
from jflow.layers.distributions.location_scale import Logistic
from jflow.layers.distributions.transformed import TransformedDistribution
from jflow.ops.maths.casts import cast
from jflow.ops.maths.reductions import reduce_logsumexp, reduce_sum
from jflow.ops.nn.softmax import log_softmax


class RelaxedBernoulli(TransformedDistribution):
    def __init__(
        self,
        temperature: Any,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "RelaxedBernoulli",
    ) -> None:
        coin = Bernoulli(logits, probs, validate_args=validate_args)
        self.logits, self.probs = coin.logits, coin.probs
        self.temperature, _ = floats(temperature=temperature, logits=self.logits)
        scale = 1 / self.temperature
        noisy = Logistic(self.logits * scale, scale, validate_args, allow_nan_stats)
        super().__init__(noisy, bijectors.Sigmoid(), validate_args=validate_args, name=name)


class ExpRelaxedOneHotCategorical(Classes):
    """Its samples are the logarithms of `RelaxedOneHotCategorical`'s, and do not underflow."""

    _reparameterization = FULLY_REPARAMETERIZED

    def __init__(
        self,
        temperature: Any,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "ExpRelaxedOneHotCategorical",
    ) -> None:
        super().__init__(logits, probs, validate_args, allow_nan_stats, name, dtype)
        heat, _ = floats(temperature=temperature, logits=self.logits)
        self.temperature = self._validated(heat, heat > 0, "temperature to be positive")

    def _sample_n(self, n: Any, seed: Any = None) -> Tensor:
        gumbel = -raw.Log(-raw.Log(self._open_uniform(n, seed)))
        return log_softmax((gumbel + self.logits) / self.temperature[..., None])

    def _log_prob(self, x: Tensor) -> Tensor:
        x = self._validated(x, abs(reduce_logsumexp(x, -1)) < 1e-5, "log probabilities as samples")
        classes = cast(self.event_size, x.dtype)
        constant = raw.Lgamma(classes) + (classes - 1) * raw.Log(self.temperature)
        return constant + reduce_sum(log_softmax(self.logits - x * self.temperature[..., None]), -1)


class RelaxedOneHotCategorical(TransformedDistribution):
    def __init__(
        self,
        temperature: Any,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "RelaxedOneHotCategorical",
    ) -> None:
        logs = ExpRelaxedOneHotCategorical(
            temperature, logits, probs, dtype, validate_args, allow_nan_stats
        )
        super().__init__(logs, bijectors.Exp(), name=name)
