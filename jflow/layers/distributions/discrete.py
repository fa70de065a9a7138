"""Distributions over a coin's sides or a few classes."""

from __future__ import annotations

from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.layers.distributions import special
from jflow.layers.distributions.base import NOT_REPARAMETERIZED, RegisterKL
from jflow.layers.distributions.bounded import choice_covariance
from jflow.layers.distributions.family import Family
from jflow.ops.arrays import measuring
from jflow.ops.arrays.expanding import one_hot
from jflow.ops.arrays.filling import zeros_like
from jflow.ops.arrays.joining import concat
from jflow.ops.arrays.reshaping import reshape, transpose
from jflow.ops.maths.binary import multiply_no_nan
from jflow.ops.maths.casts import cast
from jflow.ops.maths.positions import argmax
from jflow.ops.maths.reductions import reduce_sum
from jflow.ops.nn.activations import softplus
from jflow.ops.nn.cross_entropy import sparse_softmax_cross_entropy_with_logits
from jflow.ops.nn.softmax import log_softmax, softmax
from jflow.ops.random.choices import categorical


class Odds(Family):
    """A family that is given either `logits` or `probs`, and has both as attributes."""

    logits: Tensor
    probs: Tensor
    _reparameterization = NOT_REPARAMETERIZED
    _has_classes = False

    def __init__(self, logits: Any, probs: Any, *options: Any, **others: Any) -> None:
        if (logits is None) == (probs is None):
            raise ValueError(f"{type(self).__name__} takes either logits or probs, but not both.")
        given: Any = {"logits": logits} if probs is None else {"probs": probs}
        super().__init__(*options, **given | others)
        if probs is None:
            self.probs = softmax(self.logits) if self._has_classes else raw.Sigmoid(self.logits)
            return
        is_valid = (self.probs >= 0) & (self.probs <= 1)
        if self._has_classes:
            is_valid &= abs(reduce_sum(self.probs, -1, keepdims=True) - 1) < 1e-5
        self.probs = self._validated(self.probs, is_valid, "probs to be probabilities")
        self.logits = raw.Log(self.probs) if self._has_classes else special.logit(self.probs)


class Bernoulli(Odds):
    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = dtypes.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Bernoulli",
    ) -> None:
        super().__init__(logits, probs, validate_args, allow_nan_stats, name, dtype)

    def _sample_n(self, n: Any, seed: Any = None) -> Tensor:
        return cast(self._uniform(n, seed) < self.probs, self.dtype)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = cast(x, self.logits.dtype)
        x = self._validated(x, raw.Equal(x * (1 - x), 0), "samples of 0 or 1")
        ones, zeros = softplus(-self.logits), softplus(self.logits)
        return -multiply_no_nan(ones, x) - multiply_no_nan(zeros, 1 - x)

    def _entropy(self) -> Tensor:
        return self.logits * raw.Sigmoid(-self.logits) + softplus(-self.logits)

    def _mean(self) -> Tensor:
        return self.probs

    def _variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def _mode(self) -> Tensor:
        return cast(self.probs > 0.5, self.dtype)


@RegisterKL(Bernoulli, Bernoulli)
def _bernoulli_divergence(a: Bernoulli, b: Bernoulli, name: Any = None) -> Tensor:
    ones = raw.Sigmoid(a.logits) * (softplus(-b.logits) - softplus(-a.logits))
    return ones + raw.Sigmoid(-a.logits) * (softplus(b.logits) - softplus(a.logits))


def draw_classes(logits: Tensor, n: Any, seed: Any) -> Tensor:
    """Draw `n` classes for each vector of logits, along a new first axis."""
    sizes = measuring.shape(logits)
    drawn = categorical(reshape(logits, [-1, sizes[-1]]), n, dtypes.int32, seed)
    return reshape(transpose(drawn), concat([[n], sizes[:-1]], 0))


class Classes(Odds):
    """A family whose logits have a last axis of classes."""

    _has_classes = True
    _event_ndims = 1

    @property
    def event_size(self) -> Tensor:
        return measuring.shape(self.logits)[-1]


class _Choice(Classes):
    def _entropy(self) -> Tensor:
        return -reduce_sum(log_softmax(self.logits) * self.probs, -1)


class Categorical(_Choice):
    """A distribution over the indices of the last axis of `logits` or `probs`."""

    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = dtypes.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Categorical",
    ) -> None:
        super().__init__(logits, probs, validate_args, allow_nan_stats, name, dtype)

    def _event_shape(self) -> TensorShape:
        return TensorShape([])

    def _sample_n(self, n: Any, seed: Any = None) -> Tensor:
        return cast(draw_classes(self.logits, n, seed), self.dtype)

    def _log_prob(self, k: Tensor) -> Tensor:
        k, logits = cast(self._counts(k) if self.validate_args else k, dtypes.int32), self.logits
        if not (k.shape.is_fully_defined() and k.shape == self.batch_shape):
            logits += zeros_like(k, logits.dtype)[..., None]
            k += zeros_like(self._zeros[..., 0], k.dtype)
        return -sparse_softmax_cross_entropy_with_logits(labels=k, logits=logits)

    def _cdf(self, k: Tensor) -> Tensor:
        # As in TensorFlow 1.15, this leaves out class k itself.
        is_below = raw.Range(0, self.event_size, 1) < cast(k, dtypes.int32)[..., None]
        return reduce_sum(raw.SelectV2(is_below, self.probs, 0), -1)

    def _mode(self) -> Tensor:
        return cast(argmax(self.logits, -1), self.dtype)


class OneHotCategorical(_Choice):
    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = dtypes.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "OneHotCategorical",
    ) -> None:
        super().__init__(logits, probs, validate_args, allow_nan_stats, name, dtype)

    def _sample_n(self, n: Any, seed: Any = None) -> Tensor:
        return one_hot(draw_classes(self.logits, n, seed), self.event_size, dtype=self.dtype)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = cast(x, self.logits.dtype)
        x = self._validated(x, abs(reduce_sum(x, -1) - 1) < 1e-5, "samples that sum to 1")
        return reduce_sum(multiply_no_nan(log_softmax(self.logits), raw.StopGradient(x)), -1)

    def _mean(self) -> Tensor:
        return self.probs

    def _variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def _covariance(self) -> Tensor:
        return choice_covariance(self.probs)

    def _mode(self) -> Tensor:
        return one_hot(argmax(self.logits, -1), self.event_size, dtype=self.dtype)


@RegisterKL(Categorical, Categorical)
@RegisterKL(OneHotCategorical, OneHotCategorical)
def _choice_divergence(a: Classes, b: Classes, name: Any = None) -> Tensor:
    return reduce_sum(softmax(a.logits) * (log_softmax(a.logits) - log_softmax(b.logits)), -1)
