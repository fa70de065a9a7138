"""`Bijector`, and the distribution of what one makes of another distribution's samples."""

from __future__ import annotations

from typing import Any

from jflow._src.graph import raw, static
from jflow._src.graph.conversion import convert
from jflow._src.graph.scopes import name_scope
from jflow._src.graph.shapes import TensorShape, as_shape
from jflow._src.graph.tensor import Tensor
from jflow._src.layers.distributions.base import Distribution, shape_vector
from jflow._src.layers.distributions.compound import known_rank, last_axes
from jflow._src.layers.naming import snake_case
from jflow._src.ops.arrays import measuring
from jflow._src.ops.arrays.filling import ones, zeros
from jflow._src.ops.arrays.joining import concat
from jflow._src.ops.arrays.reshaping import transpose
from jflow._src.ops.maths.reductions import reduce_prod, reduce_sum

_CUMULATIVE = "cdf", "log_cdf", "survival_function", "log_survival_function"


class Bijector:
    """A subclass defines `_forward`, `_inverse` and either `_*_log_det_jacobian`.

    A bijector remembers the tensors that it made, so undoing one gives back the very input, even
    where the function saturates.
    """

    def __init__(
        self,
        graph_parents: Any = None,
        is_constant_jacobian: bool = False,
        validate_args: bool = False,
        dtype: Any = None,
        forward_min_event_ndims: int | None = None,
        inverse_min_event_ndims: int | None = None,
        name: str | None = None,
    ) -> None:
        ranks = [n for n in (forward_min_event_ndims, inverse_min_event_ndims) if n is not None]
        if not ranks:
            raise ValueError("A Bijector needs forward_min_event_ndims or inverse_min_event_ndims.")
        self.forward_min_event_ndims, self.inverse_min_event_ndims = ranks[0], ranks[-1]
        self.graph_parents, self.is_constant_jacobian = graph_parents or [], is_constant_jacobian
        self.validate_args, self.dtype = validate_args, dtype
        self.name = name or snake_case(type(self).__name__.lstrip("_"))
        self._sources: dict[tuple[str, Tensor], Tensor] = {}

    def _scope(self, name: str, x: Any) -> name_scope:
        return name_scope(f"{self.name}/{name}", values=[x])

    def _apply(self, direction: str, opposite: str, x: Any, name: str) -> Tensor:
        if not hasattr(self, f"_{direction}"):
            raise NotImplementedError(f"{type(self).__name__} does not define {direction}.")
        with self._scope(name, x):
            x = convert(x)
            if (opposite, x) in self._sources:
                return self._sources[opposite, x]
            result = getattr(self, f"_{direction}")(x)
            self._sources[direction, result] = x
            return result

    def forward(self, x: Any, name: str = "forward") -> Tensor:
        return self._apply("forward", "inverse", x, name)

    def inverse(self, y: Any, name: str = "inverse") -> Tensor:
        return self._apply("inverse", "forward", y, name)

    def _log_det(
        self, direction: str, opposite: str, x: Any, event_ndims: Any, name: str
    ) -> Tensor:
        least, rank = getattr(self, f"{direction}_min_event_ndims"), _constant(event_ndims)
        if rank < least:
            raise ValueError(f"{self.name} needs event_ndims of {least} or more, not {rank}.")
        own, other = (getattr(self, f"_{d}_log_det_jacobian", None) for d in (direction, opposite))
        with self._scope(name, x):
            x = convert(x)
            if own:
                log_det = own(x)
            elif other:
                log_det = -other(getattr(self, direction)(x))
            else:
                raise NotImplementedError(f"{type(self).__name__} defines no log_det_jacobian.")
            log_det = convert(log_det, None, "log_det", x.dtype)
            if rank == least:
                return log_det
            # A constant Jacobian may lack the axes that it is to be summed over.
            summed = measuring.shape(x)[-rank : -least or None]
            return reduce_sum(log_det * ones(summed, log_det.dtype), last_axes(rank - least))

    def forward_log_det_jacobian(
        self, x: Any, event_ndims: Any, name: str = "forward_log_det_jacobian"
    ) -> Tensor:
        return self._log_det("forward", "inverse", x, event_ndims, name)

    def inverse_log_det_jacobian(
        self, y: Any, event_ndims: Any, name: str = "inverse_log_det_jacobian"
    ) -> Tensor:
        return self._log_det("inverse", "forward", y, event_ndims, name)

    def _reshaped(self, hook: str, shape: Any) -> Any:
        """Apply a subclass's rule for event shapes, which by default do not change."""
        return getattr(self, hook)(shape) if hasattr(self, hook) else shape

    def forward_event_shape(self, input_shape: Any) -> TensorShape:
        return self._reshaped("_forward_event_shape", as_shape(input_shape))

    def inverse_event_shape(self, output_shape: Any) -> TensorShape:
        return self._reshaped("_inverse_event_shape", as_shape(output_shape))

    def forward_event_shape_tensor(
        self, input_shape: Any, name: str = "forward_event_shape_tensor"
    ) -> Tensor:
        with self._scope(name, input_shape):
            return self._reshaped("_forward_event_shape_tensor", shape_vector(input_shape))

    def inverse_event_shape_tensor(
        self, output_shape: Any, name: str = "inverse_event_shape_tensor"
    ) -> Tensor:
        with self._scope(name, output_shape):
            return self._reshaped("_inverse_event_shape_tensor", shape_vector(output_shape))


def _constant(event_ndims: Any) -> int:
    value = static.constant_value(convert(event_ndims))
    if value is None:
        raise ValueError("event_ndims must be known when the graph is built.")
    return int(value)


class Identity(Bijector):
    def __init__(self, validate_args: bool = False, name: str = "identity") -> None:
        super().__init__(None, True, validate_args, forward_min_event_ndims=0, name=name)

    def _forward(self, x: Tensor) -> Tensor:
        return x

    _inverse = _forward

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return zeros([], x.dtype)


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
