"""Distributions that are made of others: products and mixtures."""

from __future__ import annotations

from typing import Any

from jflow.graph import raw, static
from jflow.graph.conversion import convert
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.layers.distributions.base import (
    NOT_REPARAMETERIZED,
    Distribution,
    RegisterKL,
    kl_divergence,
)
from jflow.layers.distributions.discrete import Categorical, draw_classes
from jflow.layers.distributions.family import derived_seed
from jflow.ops.arrays.expanding import one_hot
from jflow.ops.arrays.filling import zeros
from jflow.ops.arrays.joining import concat, stack
from jflow.ops.maths.reductions import reduce_logsumexp, reduce_sum
from jflow.ops.nn.softmax import log_softmax


def known_rank(shape: TensorShape, what: str) -> int:
    if shape.ndims is None:
        raise ValueError(f"The rank of {what} must be known. Use set_shape on the parameters.")
    return shape.ndims


def last_axes(count: int) -> list[int]:
    return list(range(-count, 0))


class Independent(Distribution):
    """Counts the last batch axes of a distribution (by default, all but one) as event axes."""

    def __init__(
        self,
        distribution: Any,
        reinterpreted_batch_ndims: Any = None,
        validate_args: bool = False,
        name: str | None = None,
    ) -> None:
        rank = known_rank(distribution.batch_shape, "a batch")
        given = max(rank - 1, 0) if reinterpreted_batch_ndims is None else reinterpreted_batch_ndims
        count = static.constant_value(convert(given))
        if count is None or not 0 <= count <= rank:
            raise ValueError(f"reinterpreted_batch_ndims must be a constant from 0 to {rank}.")
        self.distribution, self.reinterpreted_batch_ndims = distribution, int(count)
        self._cut, self._axes = rank - int(count), last_axes(int(count))
        options = distribution.reparameterization_type, validate_args, distribution.allow_nan_stats
        super().__init__(distribution.dtype, *options, name=name or "Independent")

    def _batch_shape(self) -> TensorShape:
        return self.distribution.batch_shape[: self._cut]

    def _batch_shape_tensor(self) -> Tensor:
        return self.distribution.batch_shape_tensor()[: self._cut]

    def _event_shape(self) -> TensorShape:
        return self.distribution.batch_shape[self._cut :].concatenate(self.distribution.event_shape)

    def _event_shape_tensor(self) -> Tensor:
        inner = self.distribution
        return concat([inner.batch_shape_tensor()[self._cut :], inner.event_shape_tensor()], 0)

    def _evaluate(self, method: str, *args: Any) -> Tensor:
        if method in ("mean", "variance", "stddev", "mode", "sample_n"):
            return self.distribution._evaluate(method, *args)
        return super()._evaluate(method, *args)

    def _log_prob(self, x: Tensor) -> Tensor:
        return reduce_sum(self.distribution.log_prob(x), self._axes)

    def _entropy(self) -> Tensor:
        return reduce_sum(self.distribution.entropy(), self._axes)


@RegisterKL(Independent, Independent)
def _independent_divergence(a: Independent, b: Independent, name: Any = None) -> Tensor:
    if not a.event_shape.is_compatible_with(b.event_shape) or a._axes != b._axes:
        raise ValueError(f"Events of shapes {a.event_shape} and {b.event_shape} do not match.")
    return reduce_sum(kl_divergence(a.distribution, b.distribution), a._axes)


class _Mixture(Distribution):
    """Subclasses give a quantity for every component, along an axis just before the event's."""

    def __init__(
        self, chooser: Any, model: Any, validate_args: bool, allow_nan_stats: bool, name: str
    ) -> None:
        self._chooser, self._model = chooser, model
        self._rank = known_rank(model.event_shape, "an event")
        super().__init__(
            model.dtype, NOT_REPARAMETERIZED, validate_args, allow_nan_stats, name=name
        )

    def _each(self, method: str, *x: Tensor) -> Tensor:
        raise NotImplementedError

    def _each_sample(self, n: Any, seed: Any) -> Tensor:
        raise NotImplementedError

    def _event_shape(self) -> TensorShape:
        return self._model.event_shape

    def _event_shape_tensor(self) -> Tensor:
        return self._model.event_shape_tensor()

    def _weighted(self, values: Tensor, weights: Tensor, rank: int) -> Tensor:
        return reduce_sum(values * weights[(..., *[None] * rank)], -1 - rank)

    def _sample_n(self, n: Any, seed: Any = None) -> Tensor:
        drawn, logits = self._each_sample(n, seed), self._chooser.logits
        logits += zeros(self.batch_shape_tensor(), logits.dtype)[..., None]
        chosen = draw_classes(logits, n, derived_seed(seed, -1))
        mask = one_hot(chosen, self._chooser.event_size, dtype=drawn.dtype)
        return self._weighted(drawn, mask, self._rank)

    def _log_prob(self, x: Tensor) -> Tensor:
        return reduce_logsumexp(self._each("log_prob", x) + log_softmax(self._chooser.logits), -1)

    def _log_cdf(self, x: Tensor) -> Tensor:
        return reduce_logsumexp(self._each("log_cdf", x) + log_softmax(self._chooser.logits), -1)

    def _mean(self) -> Tensor:
        return self._weighted(self._each("mean"), self._chooser.probs, self._rank)

    def _offsets(self) -> Tensor:
        return self._each("mean") - raw.ExpandDims(self._mean(), -1 - self._rank)

    def _variance(self) -> Tensor:
        spreads = self._each("variance") + raw.Square(self._offsets())
        return self._weighted(spreads, self._chooser.probs, self._rank)


class Mixture(_Mixture):
    """Sampling draws from every component and keeps one, whatever `use_static_graph` is."""

    def __init__(
        self,
        cat: Any,
        components: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        use_static_graph: bool = False,
        name: str = "Mixture",
    ) -> None:
        if not isinstance(cat, Categorical):
            raise TypeError(f"cat must be a Categorical, not {cat!r}.")
        if not components:
            raise ValueError("Mixture needs at least one component.")
        if not all(
            isinstance(c, Distribution) and c.dtype == components[0].dtype for c in components
        ):
            raise TypeError("The components of a Mixture must be Distributions of one dtype.")
        if not cat.logits.shape[-1:].is_compatible_with([len(components)]):
            raise ValueError(f"cat must have a class for each of the {len(components)} components.")
        self.cat, self.components, self.num_components = cat, list(components), len(components)
        self._common_batch = cat.batch_shape
        for component in components:
            self._common_batch = self._common_batch.merge_with(component.batch_shape)
            component.event_shape.assert_is_compatible_with(components[0].event_shape)
        super().__init__(cat, components[0], validate_args, allow_nan_stats, name)

    def _batch_shape(self) -> TensorShape:
        return self._common_batch

    def _batch_shape_tensor(self) -> Tensor:
        return self.cat.batch_shape_tensor()

    def _each(self, method: str, *x: Tensor) -> Tensor:
        axis = -1 if x else -1 - self._rank
        return stack([getattr(component, method)(*x) for component in self.components], axis)

    def _each_sample(self, n: Any, seed: Any) -> Tensor:
        drawn = [c.sample([n], derived_seed(seed, i)) for i, c in enumerate(self.components)]
        return stack(drawn, -1 - self._rank)

    def entropy_lower_bound(self, name: str = "entropy_lower_bound") -> Tensor:
        with self._name_scope(name):
            entropies = stack([component.entropy() for component in self.components], -1)
            return self._weighted(entropies, self.cat.probs, 0)


class MixtureSameFamily(_Mixture):
    """The components lie along the last batch axis of `components_distribution`."""

    def __init__(
        self,
        mixture_distribution: Any,
        components_distribution: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MixtureSameFamily",
    ) -> None:
        self.mixture_distribution = mixture_distribution
        self.components_distribution = components_distribution
        classes = mixture_distribution.logits.shape[-1:]
        if not classes.is_compatible_with(components_distribution.batch_shape[-1:]):
            raise ValueError(
                f"A mixture of {classes[0]} classes needs as many components along the last batch "
                f"axis, but their batch shape is {components_distribution.batch_shape}."
            )
        super().__init__(
            mixture_distribution, components_distribution, validate_args, allow_nan_stats, name
        )

    def _batch_shape(self) -> TensorShape:
        return self._model.batch_shape[:-1]

    def _batch_shape_tensor(self) -> Tensor:
        return self._model.batch_shape_tensor()[:-1]

    def _each(self, method: str, *x: Tensor) -> Tensor:
        return getattr(self._model, method)(*(raw.ExpandDims(each, -1 - self._rank) for each in x))

    def _each_sample(self, n: Any, seed: Any) -> Tensor:
        return self._model.sample([n], seed)

    def _covariance(self) -> Tensor:
        offsets = self._offsets()
        spreads = self._each("covariance") + offsets[..., None] * offsets[..., None, :]
        return self._weighted(spreads, self._chooser.probs, 2)
