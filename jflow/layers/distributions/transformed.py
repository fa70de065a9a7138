"""The distribution of what a bijector makes of another distribution's samples."""

from __future__ import annotations

from typing import Any

from jflow.graph import raw, static
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.layers.distributions.base import Distribution, shape_vector
from jflow.layers.distributions.bijector import Identity
from jflow.layers.distributions.compound import known_rank
from jflow.ops.arrays.filling import zeros
from jflow.ops.arrays.joining import concat
from jflow.ops.arrays.reshaping import transpose
from jflow.ops.maths.reductions import reduce_prod, reduce_sum

_CUMULATIVE = "cdf", "log_cdf", "survival_function", "log_survival_function"


class _Copies(Distribution):
    """Independent copies of a distribution, which give it a batch or an event that it lacks."""

    def __init__(self, inner: Any, batch_shape: Any, event_shape: Any) -> None:
        for kind, given in (("batch_shape", batch_shape), ("event_shape", event_shape)):
            if given is not None and known_rank(getattr(inner, kind), kind):
                raise ValueError(f"{kind} can be given only to a distribution that has none.")
        self._inner = inner
        self._batch, self._event = (
            shape_vector([] if x is None else x) for x in (batch_shape, event_shape)
        )
        self._added = static.constant_value_as_shape(self._event)
        self._ranks = known_rank(self._added, "an event"), known_rank(inner.batch_shape, "a batch")
        super().__init__(inner.dtype, inner.reparameterization_type, False, inner.allow_nan_stats)

    def _batch_shape(self) -> TensorShape:
        return static.constant_value_as_shape(self._batch).concatenate(self._inner.batch_shape)

    def _batch_shape_tensor(self) -> Tensor:
        return concat([self._batch, self._inner.batch_shape_tensor()], 0)

    def _event_shape(self) -> TensorShape:
        return self._added.concatenate(self._inner.event_shape)

    def _event_shape_tensor(self) -> Tensor:
        return concat([self._event, self._inner.event_shape_tensor()], 0)

    def _sample_n(self, n: Any, seed: Any = None) -> Tensor:
        event, batch = self._ranks
        drawn = self._inner.sample(concat([[n], self._batch, self._event], 0), seed)
        return _swap_last(drawn, event, batch)

    def _log_prob(self, x: Tensor) -> Tensor:
        event, batch = self._ranks
        if event and batch:
            x += zeros(concat([self.batch_shape_tensor(), self._event], 0), x.dtype)
        each = self._inner.log_prob(_swap_last(x, batch, event))
        return reduce_sum(each, list(range(-event - batch, -batch))) + self._zeros(each.dtype)

    def _entropy(self) -> Tensor:
        each = self._inner.entropy()
        return each * raw.Cast(reduce_prod(self._event), DstT=each.dtype) + self._zeros(each.dtype)

    def _evaluate(self, method: str, *args: Any) -> Tensor:
        if method in (*_CUMULATIVE, "quantile") and not self._ranks[0]:
            return self._inner._evaluate(method, *args)
        return super()._evaluate(method, *args)

    def _zeros(self, dtype: Any) -> Tensor:
        return zeros(self.batch_shape_tensor(), dtype)


def _swap_last(x: Tensor, first: int, second: int) -> Tensor:
    """Exchange the last `second` axes of `x` with the `first` axes before them."""
    if not (first and second):
        return x
    axes = list(range(known_rank(x.shape, "a sample")))
    return transpose(x, axes[: -first - second] + axes[-second:] + axes[-first - second : -second])


class TransformedDistribution(Distribution):
    """`batch_shape` and `event_shape` make independent copies of a scalar distribution."""

    def __init__(
        self,
        distribution: Any,
        bijector: Any = None,
        batch_shape: Any = None,
        event_shape: Any = None,
        validate_args: bool = False,
        name: str | None = None,
    ) -> None:
        self.distribution = self._source = distribution
        self.bijector = bijector or Identity()
        if batch_shape is not None or event_shape is not None:
            self._source = _Copies(distribution, batch_shape, event_shape)
        options = distribution.reparameterization_type, validate_args, distribution.allow_nan_stats
        super().__init__(distribution.dtype, *options, name=name)

    def _batch_shape(self) -> TensorShape:
        return self._source.batch_shape

    def _batch_shape_tensor(self) -> Tensor:
        return self._source.batch_shape_tensor()

    def _event_shape(self) -> TensorShape:
        return self.bijector.forward_event_shape(self._source.event_shape)

    def _event_shape_tensor(self) -> Tensor:
        return self.bijector.forward_event_shape_tensor(self._source.event_shape_tensor())

    def sample(
        self, sample_shape: Any = (), seed: int | None = None, name: str = "sample"
    ) -> Tensor:
        # The bijector comes last, so that it recognizes the sample in `log_prob`.
        with self._name_scope(name, [sample_shape]):
            return self.bijector.forward(self._source.sample(sample_shape, seed))

    def _sample_n(self, n: Any, seed: Any = None) -> Tensor:
        return self.sample([n], seed)

    def _log_det(self, y: Tensor) -> Tensor:
        return self.bijector.inverse_log_det_jacobian(y, known_rank(self.event_shape, "an event"))

    def _log_prob(self, y: Tensor) -> Tensor:
        return self._source.log_prob(self.bijector.inverse(y)) + self._log_det(y)

    def _evaluate(self, method: str, *args: Any) -> Tensor:
        if method in _CUMULATIVE:
            return self._source._evaluate(method, self.bijector.inverse(*args))
        return super()._evaluate(method, *args)

    def _quantile(self, p: Tensor) -> Tensor:
        return self.bijector.forward(self._source.quantile(p))

    def _entropy(self) -> Tensor:
        if not self.bijector.is_constant_jacobian:
            raise NotImplementedError("entropy needs a bijector whose Jacobian is constant.")
        sizes = concat([self.batch_shape_tensor(), self.event_shape_tensor()], 0)
        return self._source.entropy() - self._log_det(zeros(sizes, self.dtype))
