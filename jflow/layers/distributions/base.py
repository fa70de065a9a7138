"""`Distribution`, and the table of divergences between pairs of them.

A sample's shape is `sample_shape + batch_shape + event_shape`.
"""

from __future__ import annotations

import dataclasses
import inspect
import itertools
from collections.abc import Callable
from typing import Any, Self

from jflow.graph import dtypes, raw, static
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.shapes import TensorShape, as_shape
from jflow.graph.tensor import Tensor
from jflow.ops.arrays import measuring
from jflow.ops.arrays.joining import concat
from jflow.ops.arrays.reshaping import reshape
from jflow.ops.basic import with_dependencies
from jflow.ops.host.assertions import assert_equal
from jflow.ops.maths.reductions import reduce_prod

_DIVERGENCES: dict[tuple[type, type], Callable[..., Tensor]] = {}

# A method that a distribution leaves out follows from another, if that one is defined.
_DERIVATIONS: dict[str, tuple[str, Callable[[Tensor], Tensor]]] = {
    "log_prob": ("prob", raw.Log),
    "prob": ("log_prob", raw.Exp),
    "log_cdf": ("cdf", raw.Log),
    "cdf": ("log_cdf", raw.Exp),
    "log_survival_function": ("cdf", lambda p: raw.Log1p(-p)),
    "survival_function": ("cdf", lambda p: 1 - p),
    "variance": ("stddev", raw.Square),
    "stddev": ("variance", raw.Sqrt),
}


@dataclasses.dataclass(frozen=True)
class ReparameterizationType:
    """Whether gradients flow from a sample to the parameters."""

    rep_type: str


FULLY_REPARAMETERIZED = ReparameterizationType("FULLY_REPARAMETERIZED")
NOT_REPARAMETERIZED = ReparameterizationType("NOT_REPARAMETERIZED")


def shape_vector(shape: Any) -> Tensor:
    sizes = shape.as_list() if isinstance(shape, TensorShape) else shape
    return reshape(convert(sizes, dtypes.int32), [-1])


def _function(method: str) -> Callable[..., Tensor]:
    def evaluate(self: Distribution, value: Any, name: str = method) -> Tensor:
        with self._name_scope(name, [value]):
            return self._evaluate(method, convert(value, None, "value", self.dtype))

    return evaluate


def _statistic(method: str) -> Callable[..., Tensor]:
    def evaluate(self: Distribution, name: str = method) -> Tensor:
        with self._name_scope(name):
            return self._evaluate(method)

    return evaluate


class Distribution:
    """A subclass gives the method `log_prob` by defining `_log_prob`, and so on.

    It also defines `_sample_n(n, seed)`, and its batch and event shapes as `_batch_shape`,
    `_batch_shape_tensor` and the like.
    """

    _arguments: Any

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        self._arguments = args, kwargs
        return self

    def __init__(
        self,
        dtype: Any,
        reparameterization_type: ReparameterizationType,
        validate_args: bool,
        allow_nan_stats: bool,
        parameters: Any = None,
        graph_parents: Any = None,
        name: str | None = None,
    ) -> None:
        self._dtype, self._reparameterization_type = dtype, reparameterization_type
        self._validate_args, self._allow_nan_stats = validate_args, allow_nan_stats
        self._parameters, self._graph_parents = parameters, graph_parents or []
        with name_scope(name or type(self).__name__.lstrip("_")) as self._name:
            pass

    name = property(lambda self: self._name)
    dtype = property(lambda self: self._dtype)
    reparameterization_type = property(lambda self: self._reparameterization_type)
    validate_args = property(lambda self: self._validate_args)
    allow_nan_stats = property(lambda self: self._allow_nan_stats)

    @property
    def parameters(self) -> dict[str, Any]:
        """The arguments that the constructor was given."""
        given = self._parameters
        if given is None:
            args, kwargs = self._arguments
            bound = inspect.signature(type(self).__init__).bind(self, *args, **kwargs)
            bound.apply_defaults()
            given = bound.arguments
        return {key: x for key, x in given.items() if key != "self" and not key.startswith("__")}

    @classmethod
    def _param_shapes(cls, sample_shape: Any) -> dict[str, Tensor]:
        raise NotImplementedError(f"{cls.__name__} does not define param_shapes.")

    @classmethod
    def param_shapes(
        cls, sample_shape: Any, name: str = "DistributionParamShapes"
    ) -> dict[str, Tensor]:
        """Give the shape that each parameter needs for one draw to have `sample_shape`."""
        with name_scope(name, values=[sample_shape]):
            return cls._param_shapes(sample_shape)

    @classmethod
    def param_static_shapes(cls, sample_shape: Any) -> dict[str, TensorShape]:
        shapes = cls.param_shapes(sample_shape)
        known = {name: static.constant_value_as_shape(shape) for name, shape in shapes.items()}
        if not all(shape.is_fully_defined() for shape in known.values()):
            raise ValueError(f"{sample_shape} is not fully known yet. Use param_shapes.")
        return known

    def copy(self, **override_parameters_kwargs: Any) -> Self:
        return type(self)(**self.parameters | override_parameters_kwargs)

    def __repr__(self) -> str:
        shapes = f"batch_shape={self.batch_shape} event_shape={self.event_shape}"
        return f"<{type(self).__name__} '{self.name}' {shapes} dtype={self.dtype.name}>"

    def _name_scope(self, name: str, values: Any = ()) -> name_scope:
        return name_scope(
            self.name.rstrip("/").rpartition("/")[2] + "/" + name, values=list(values)
        )

    def _evaluate(self, method: str, *args: Any) -> Tensor:
        if own := getattr(self, f"_{method}", None):
            return own(*args)
        if method in _DERIVATIONS:
            source, derive = _DERIVATIONS[method]
            if hasattr(self, f"_{source}") or hasattr(self, f"_log_{source}"):
                return derive(self._evaluate(source, *args))
        raise NotImplementedError(f"{type(self).__name__} does not define {method}.")

    log_prob = _function("log_prob")
    prob = _function("prob")
    log_cdf = _function("log_cdf")
    cdf = _function("cdf")
    log_survival_function = _function("log_survival_function")
    survival_function = _function("survival_function")
    quantile = _function("quantile")
    entropy = _statistic("entropy")
    mean = _statistic("mean")
    variance = _statistic("variance")
    stddev = _statistic("stddev")
    covariance = _statistic("covariance")
    mode = _statistic("mode")

    def _batch_shape(self) -> Any:
        return None

    def _event_shape(self) -> Any:
        return None

    @property
    def batch_shape(self) -> TensorShape:
        return as_shape(self._batch_shape())

    @property
    def event_shape(self) -> TensorShape:
        return as_shape(self._event_shape())

    def _shape_tensor(self, kind: str, known: TensorShape, name: str) -> Tensor:
        with self._name_scope(name):
            return shape_vector(known) if known.is_fully_defined() else self._evaluate(kind)

    def batch_shape_tensor(self, name: str = "batch_shape_tensor") -> Tensor:
        return self._shape_tensor("batch_shape_tensor", self.batch_shape, name)

    def event_shape_tensor(self, name: str = "event_shape_tensor") -> Tensor:
        return self._shape_tensor("event_shape_tensor", self.event_shape, name)

    def is_scalar_batch(self, name: str = "is_scalar_batch") -> Tensor:
        return raw.Equal(measuring.size(self.batch_shape_tensor()), 0, name=name)

    def is_scalar_event(self, name: str = "is_scalar_event") -> Tensor:
        return raw.Equal(measuring.size(self.event_shape_tensor()), 0, name=name)

    def sample(
        self, sample_shape: Any = (), seed: int | None = None, name: str = "sample"
    ) -> Tensor:
        with self._name_scope(name, [sample_shape]):
            leading = shape_vector(sample_shape)
            drawn = self._evaluate("sample_n", reduce_prod(leading), seed)
            drawn = reshape(drawn, concat([leading, measuring.shape(drawn)[1:]], 0))
            known = static.constant_value_as_shape(leading).concatenate(self.batch_shape)
            drawn.set_shape(known.concatenate(self.event_shape))
            return drawn

    def kl_divergence(self, other: Distribution, name: str = "kl_divergence") -> Tensor:
        return kl_divergence(self, other, name=name)

    def cross_entropy(self, other: Distribution, name: str = "cross_entropy") -> Tensor:
        with self._name_scope(name):
            return self.entropy() + kl_divergence(self, other)


class RegisterKL:
    """A decorator for `function(a, b, name)`, which gives the divergence of two classes."""

    def __init__(self, dist_cls_a: type, dist_cls_b: type) -> None:
        self._key = dist_cls_a, dist_cls_b

    def __call__(self, kl_fn: Any) -> Any:
        if not callable(kl_fn):
            raise TypeError(f"RegisterKL decorates a function, not {kl_fn!r}.")
        if self._key in _DIVERGENCES:
            a, b = self._key
            raise ValueError(f"KL({a.__name__} || {b.__name__}) is registered already.")
        _DIVERGENCES[self._key] = kl_fn
        return kl_fn


def kl_divergence(
    distribution_a: Any, distribution_b: Any, allow_nan_stats: bool = True, name: str | None = None
) -> Tensor:
    """Give KL(a || b) by the rule registered for the nearest base classes of the two."""
    first, second = type(distribution_a).__mro__, type(distribution_b).__mro__
    pairs = [pair for pair in itertools.product(first, second) if pair in _DIVERGENCES]
    if not pairs:
        raise NotImplementedError(
            f"There is no formula for KL({first[0].__name__} || {second[0].__name__}). "
            "Add one with RegisterKL, or estimate it from samples."
        )
    nearest = min(pairs, key=lambda pair: first.index(pair[0]) + second.index(pair[1]))
    with name_scope(name, "KullbackLeibler"):
        divergence = _DIVERGENCES[nearest](distribution_a, distribution_b, name=name)
        if allow_nan_stats:
            return divergence
        check = assert_equal(raw.IsNan(divergence), False, message="A KL divergence is NaN.")
        return with_dependencies([check], divergence)
