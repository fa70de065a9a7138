"""The losses and accuracies of Keras. The functions reduce only the last axis."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, Self

from jflow.graph import raw
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers import losses as weighted
from jflow.layers.configured import bind, signature_of
from jflow.layers.keras import neural
from jflow.layers.keras.arithmetic import argmax, clip
from jflow.layers.keras.objects import deserialize_keras_object
from jflow.layers.keras.state import epsilon, floatx
from jflow.layers.keras.values import get_value
from jflow.layers.weighting import with_rank_of
from jflow.ops.arrays.reshaping import reshape
from jflow.ops.arrays.sorting import in_top_k
from jflow.ops.maths.casts import cast
from jflow.ops.maths.counting import remove_squeezable_dimensions
from jflow.ops.maths.reductions import reduce_all, reduce_max, reduce_mean, reduce_sum
from jflow.ops.nn.moments import l2_normalize


def _pair(y_true: Any, y_pred: Any) -> tuple[Tensor, Tensor]:
    y_pred = convert(y_pred)
    return cast(y_true, y_pred.dtype.base_dtype), y_pred


def _over_last_axis(
    name: str, term: Callable[[Tensor, Tensor], Tensor], reduce: Any = reduce_mean
) -> Any:
    def loss(y_true: Any, y_pred: Any) -> Tensor:
        return reduce(term(*_pair(y_true, y_pred)), -1)

    loss.__name__ = loss.__qualname__ = name
    return loss


def _log1p(x: Tensor) -> Tensor:
    return raw.Log(raw.Maximum(x, epsilon()) + 1)


def _margin(y: Tensor, guess: Tensor) -> Tensor:
    """Labels that are all 0 or 1 stand for -1 and 1."""
    is_binary = reduce_all(raw.Equal(y, 0) | raw.Equal(y, 1))
    return raw.Maximum(1 - raw.SelectV2(is_binary, 2 * y - 1, y) * guess, 0)


def _divergence(y: Tensor, guess: Tensor) -> Tensor:
    y, guess = clip(y, epsilon(), 1), clip(guess, epsilon(), 1)
    return y * raw.Log(y / guess)


mean_squared_error = _over_last_axis("mean_squared_error", raw.SquaredDifference)
mean_absolute_error = _over_last_axis("mean_absolute_error", lambda y, guess: raw.Abs(guess - y))
mean_absolute_percentage_error = _over_last_axis(
    "mean_absolute_percentage_error",
    lambda y, guess: 100 * raw.Abs(y - guess) / raw.Maximum(raw.Abs(y), epsilon()),
)
mean_squared_logarithmic_error = _over_last_axis(
    "mean_squared_logarithmic_error", lambda y, guess: raw.Square(_log1p(guess) - _log1p(y))
)
hinge = _over_last_axis("hinge", _margin)
squared_hinge = _over_last_axis("squared_hinge", lambda y, guess: raw.Square(_margin(y, guess)))
logcosh = _over_last_axis(
    "logcosh", lambda y, guess: guess - y + raw.Softplus(2 * (y - guess)) - math.log(2)
)
poisson = _over_last_axis("poisson", lambda y, guess: guess - y * raw.Log(guess + epsilon()))
kullback_leibler_divergence = _over_last_axis(
    "kullback_leibler_divergence", _divergence, reduce_sum
)


def categorical_hinge(y_true: Any, y_pred: Any) -> Tensor:
    y, guess = _pair(y_true, y_pred)
    return raw.Relu(reduce_max((1 - y) * guess, -1) - reduce_sum(y * guess, -1) + 1)


def huber_loss(y_true: Any, y_pred: Any, delta: float = 1.0) -> Tensor:
    y, guess = _pair(y_true, y_pred)
    return weighted.huber(guess - y, delta)


def cosine_similarity(y_true: Any, y_pred: Any, axis: int = -1) -> Tensor:
    y, guess = (l2_normalize(x, axis) for x in _pair(y_true, y_pred))
    return reduce_sum(y * guess, axis)


def categorical_crossentropy(
    y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: Any = 0
) -> Tensor:
    y, guess = _pair(y_true, y_pred)
    return neural.categorical_crossentropy(
        weighted.smoothed(y, label_smoothing), guess, from_logits
    )


def sparse_categorical_crossentropy(
    y_true: Any, y_pred: Any, from_logits: bool = False, axis: int = -1
) -> Tensor:
    return neural.sparse_categorical_crossentropy(y_true, y_pred, from_logits, axis)


def binary_crossentropy(
    y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: Any = 0
) -> Tensor:
    y, guess = _pair(y_true, y_pred)
    y = y * (1 - label_smoothing) + 0.5 * label_smoothing
    return reduce_mean(neural.binary_crossentropy(y, guess, from_logits), -1)


def accuracy(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    labels, guesses = convert(y_true), convert(y_pred)
    guesses.shape.assert_is_compatible_with(labels.shape)
    return cast(raw.Equal(labels, cast(guesses, labels.dtype.base_dtype)), floatx())


def binary_accuracy(y_true: Any, y_pred: Any, threshold: float = 0.5) -> Tensor:
    y, guess = _pair(y_true, y_pred)
    return reduce_mean(cast(raw.Equal(y, cast(guess > threshold, y.dtype)), floatx()), -1)


def categorical_accuracy(y_true: Any, y_pred: Any) -> Tensor:
    return sparse_categorical_accuracy(argmax(y_true), y_pred)


def sparse_categorical_accuracy(y_true: Any, y_pred: Any) -> Tensor:
    labels, guesses = remove_squeezable_dimensions(cast(y_true, "int64"), argmax(y_pred))
    return cast(raw.Equal(labels, guesses), floatx())


def top_k_categorical_accuracy(y_true: Any, y_pred: Any, k: int = 5) -> Tensor:
    return sparse_top_k_categorical_accuracy(argmax(y_true), y_pred, k)


def sparse_top_k_categorical_accuracy(y_true: Any, y_pred: Any, k: int = 5) -> Tensor:
    return cast(in_top_k(y_pred, reshape(cast(y_true, "int32"), [-1]), k), floatx())


class Reduction:
    AUTO, NONE, SUM, SUM_OVER_BATCH_SIZE = "auto", "none", "sum", "sum_over_batch_size"

    @classmethod
    def all(cls) -> tuple[str, ...]:
        return tuple(_REDUCTIONS)

    @classmethod
    def validate(cls, key: str) -> None:
        if key not in _REDUCTIONS:
            raise ValueError(f"reduction must be one of {list(_REDUCTIONS)}, not {key!r}.")


_REDUCTIONS = {
    Reduction.AUTO: weighted.Reduction.SUM_OVER_BATCH_SIZE,
    Reduction.NONE: weighted.Reduction.NONE,
    Reduction.SUM: weighted.Reduction.SUM,
    Reduction.SUM_OVER_BATCH_SIZE: weighted.Reduction.SUM_OVER_BATCH_SIZE,
}


def compute_weighted_loss(
    losses: TensorLike,
    sample_weight: TensorLike | None = None,
    reduction: str = Reduction.SUM_OVER_BATCH_SIZE,
    name: str | None = None,
) -> Tensor:
    Reduction.validate(reduction)
    losses = convert(losses)
    weights = 1.0 if sample_weight is None else with_rank_of(sample_weight, losses)
    return weighted.compute_weighted_loss(losses, weights, name, None, _REDUCTIONS[reduction])


def replicas_share(loss: Tensor, reduction: str = Reduction.AUTO) -> Tensor:
    """Inside a strategy's replica, divide a mean by the number of replicas, which are summed."""
    scopes = get_default_graph()._scopes
    count = scopes.strategy.num_replicas_in_sync if scopes.strategy and scopes.replica else 1
    return loss if count == 1 or reduction == Reduction.SUM else loss / count


class Loss:
    """Weighs and reduces what `call` gives for each example."""

    def __init__(self, reduction: str = "auto", name: str | None = None) -> None:
        Reduction.validate(reduction)
        self.reduction, self.name = reduction, name

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Tensor:
        with name_scope((self.name or type(self).__name__).strip("<>_")):
            return compute_weighted_loss(self.call(y_true, y_pred), sample_weight, self.reduction)

    def call(self, y_true: Any, y_pred: Any) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define call.")

    def get_config(self) -> dict[str, Any]:
        return {"reduction": self.reduction, "name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)


class LossFunctionWrapper(Loss):
    """A function as a `Loss`. Other keywords go to the function."""

    def __init__(
        self,
        fn: Callable[..., Tensor],
        reduction: str = "auto",
        name: str | None = None,
        **kwargs: object,
    ) -> None:
        super().__init__(reduction, name)
        self.fn, self._fn_kwargs = fn, kwargs

    def call(self, y_true: Any, y_pred: Any) -> Tensor:
        return self.fn(y_true, y_pred, **self._fn_kwargs)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {key: get_value(x) for key, x in self._fn_kwargs.items()}


def _as_class(class_name: str, function: Any, **options: Any) -> type[Loss]:
    signature = signature_of(options | {"reduction": "auto", "name": function.__name__})

    class FunctionLoss(LossFunctionWrapper):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(function, **bind(class_name, signature, args, kwargs))

    FunctionLoss.__name__ = FunctionLoss.__qualname__ = class_name
    return FunctionLoss


_SPELLINGS = {
    mean_squared_error: "mse MSE",
    mean_absolute_error: "mae MAE",
    mean_absolute_percentage_error: "mape MAPE",
    mean_squared_logarithmic_error: "msle MSLE",
    kullback_leibler_divergence: "kld KLD",
    cosine_similarity: "cosine cosine_proximity",
    **dict.fromkeys([hinge, squared_hinge, categorical_hinge, logcosh, poisson], ""),
    **dict.fromkeys([binary_crossentropy, categorical_crossentropy], ""),
    sparse_categorical_crossentropy: "",
}
_SMOOTHED = {"from_logits": False, "label_smoothing": 0}
_CLASSES = [
    _as_class("BinaryCrossentropy", binary_crossentropy, **_SMOOTHED),
    _as_class("CategoricalCrossentropy", categorical_crossentropy, **_SMOOTHED),
    _as_class("CategoricalHinge", categorical_hinge),
    _as_class("CosineSimilarity", cosine_similarity, axis=-1),
    _as_class("Hinge", hinge),
    _as_class("Huber", huber_loss, delta=1.0),
    _as_class("KLDivergence", kullback_leibler_divergence),
    _as_class("LogCosh", logcosh),
    _as_class("MeanAbsoluteError", mean_absolute_error),
    _as_class("MeanAbsolutePercentageError", mean_absolute_percentage_error),
    _as_class("MeanSquaredError", mean_squared_error),
    _as_class("MeanSquaredLogarithmicError", mean_squared_logarithmic_error),
    _as_class("Poisson", poisson),
    _as_class("SparseCategoricalCrossentropy", sparse_categorical_crossentropy, from_logits=False),
    _as_class("SquaredHinge", squared_hinge),
]


def functions() -> dict[str, Any]:
    return {name: f for f, others in _SPELLINGS.items() for name in (f.__name__, *others.split())}


@functools.cache
def functions_and_classes() -> dict[str, Any]:
    return functions() | {kind.__name__: kind for kind in _CLASSES}


def get(identifier: Any, custom_objects: Any = None) -> Any:
    return deserialize_keras_object(identifier, functions_and_classes(), custom_objects, "loss")
