"""The metrics that are weighted sums and means."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.dtypes import DType
from jflow.graph.scopes import control_dependencies
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers.configured import Settings, bind, signature_of
from jflow.layers.keras import losses, state
from jflow.layers.keras.metrics.metric import Metric, Update
from jflow.layers.keras.values import get_value
from jflow.layers.metrics.means import batch_confusion, iou_of
from jflow.layers.weighting import broadcast_weights, paired, with_rank_of
from jflow.ops.maths.casts import cast
from jflow.ops.maths.counting import remove_squeezable_dimensions
from jflow.ops.maths.reductions import reduce_mean, reduce_sum
from jflow.ops.variables.variable import Variable

Dtype = DType | str | None


def _weighted(
    values: Tensor, sample_weight: TensorLike, reduce: Callable[..., Tensor]
) -> tuple[Tensor, Tensor]:
    """Give the products and the weights. Axes that the weights lack are reduced first."""
    weights = with_rank_of(cast(sample_weight, values.dtype), values)
    try:
        weights = broadcast_weights(weights, values)
    except ValueError:
        values = reduce(values, list(range(len(weights.shape), len(values.shape))))
    return values * weights, weights


class Sum(Metric):
    def __init__(self, name: str | None = "sum", dtype: Dtype = None) -> None:
        super().__init__(name, dtype)
        self.total = self.add_weight("total", initializer="zeros")

    def update_state(self, values: TensorLike, sample_weight: TensorLike | None = None) -> Update:
        terms = cast(values, self.dtype)
        if sample_weight is not None:
            terms, _ = _weighted(terms, sample_weight, reduce_sum)
        return self.total.assign_add(reduce_sum(terms))

    def result(self) -> Tensor:
        return self.total.read_value()


class Mean(Metric):
    def __init__(self, name: str | None = "mean", dtype: Dtype = None) -> None:
        super().__init__(name, dtype)
        self.total = self.add_weight("total", initializer="zeros")
        self.count = self.add_weight("count", initializer="zeros")

    def update_state(self, values: TensorLike, sample_weight: TensorLike | None = None) -> Update:
        return self._add(values, sample_weight)

    def _add(self, values: TensorLike, sample_weight: TensorLike | None) -> Update:
        terms = cast(values, self.dtype)
        if sample_weight is None:
            count = cast(raw.Size(terms), self.dtype)
        else:
            terms, weights = _weighted(terms, sample_weight, reduce_mean)
            count = reduce_sum(weights)
        return _add_both(self.total, reduce_sum(terms), self.count, count)

    def _pair(self, y_true: TensorLike, y_pred: TensorLike) -> tuple[Tensor, Tensor]:
        """Predictions keep an axis of classes that the labels lack, unless its size is 1."""
        return remove_squeezable_dimensions(cast(y_true, self.dtype), cast(y_pred, self.dtype))

    def result(self) -> Tensor:
        return raw.DivNoNan(self.total, self.count)


def _add_both(total: Variable, value: Tensor, count: Variable, weight: Tensor) -> Update:
    with control_dependencies([total.assign_add(value, read_value=False)]):
        return count.assign_add(weight)


class MeanMetricWrapper(Mean):
    """The mean of a function of labels and predictions. Other keywords go to the function."""

    def __init__(
        self,
        fn: Callable[..., Tensor],
        name: str | None = None,
        dtype: Dtype = None,
        **kwargs: object,
    ) -> None:
        super().__init__(name, dtype)
        self._fn, self._fn_kwargs = fn, kwargs

    def update_state(  # type: ignore[override]
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike | None = None
    ) -> Update:
        return self._add(self._fn(*self._pair(y_true, y_pred), **self._fn_kwargs), sample_weight)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {key: get_value(x) for key, x in self._fn_kwargs.items()}


class RootMeanSquaredError(MeanMetricWrapper):
    def __init__(self, name: str = "root_mean_squared_error", dtype: Dtype = None) -> None:
        super().__init__(raw.SquaredDifference, name, dtype)

    def result(self) -> Tensor:
        return raw.Sqrt(super().result())


class MeanRelativeError(MeanMetricWrapper):
    def __init__(
        self, normalizer: TensorLike, name: str | None = None, dtype: Dtype = None
    ) -> None:
        self.normalizer = cast(normalizer, dtype or state.floatx())
        super().__init__(_relative_error, name, dtype, normalizer=self.normalizer)


def _relative_error(y_true: Tensor, y_pred: Tensor, normalizer: Tensor) -> Tensor:
    y_true, y_pred = paired(y_true, y_pred)
    errors, normalizer = remove_squeezable_dimensions(raw.Abs(y_true - y_pred), normalizer)
    return raw.DivNoNan(errors, normalizer)


class MeanTensor(Metric):
    """The mean of each element. It takes its shape from the first values that it is given."""

    def __init__(self, name: str = "mean_tensor", dtype: Dtype = None) -> None:
        super().__init__(name, dtype)
        self.total: Variable | None = None
        self.count: Variable | None = None

    def update_state(self, values: TensorLike, sample_weight: TensorLike | None = None) -> Update:
        terms = cast(values, self.dtype)
        if self.total is None or self.count is None:
            self.total = self.add_weight("total", terms.shape.as_list(), initializer="zeros")
            self.count = self.add_weight("count", terms.shape.as_list(), initializer="zeros")
            get_value(self.total)  # This initializes both, which a program could not do earlier.
        if terms.shape != self.total.shape:
            raise ValueError(
                f"{self.name} was first given the shape {self.total.shape}, and now {terms.shape}. "
                "Use a MeanTensor for each shape."
            )
        weights = 1.0 if sample_weight is None else sample_weight
        terms, weights = _weighted(terms, weights, reduce_mean)
        return _add_both(self.total, terms, self.count, weights)

    def result(self) -> Tensor:
        if self.total is None:
            raise ValueError(f"{self.name} has no result before its first update_state.")
        return raw.DivNoNan(self.total, self.count)


class MeanIoU(Metric):
    def __init__(self, num_classes: int, name: str | None = None, dtype: Dtype = None) -> None:
        super().__init__(name, dtype)
        self.num_classes = num_classes
        self.total_cm = self.add_weight(
            "total_confusion_matrix", [num_classes] * 2, initializer="zeros", dtype=dtypes.float64
        )

    def update_state(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike | None = None
    ) -> Update:
        batch = batch_confusion(y_true, y_pred, self.num_classes, sample_weight)
        return self.total_cm.assign_add(batch)

    def result(self) -> Tensor:
        return iou_of(self.total_cm, self.dtype)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"num_classes": self.num_classes}


def _mean_of(class_name: str, function: Callable[..., Tensor], **options: object) -> type[Metric]:
    first: Settings = {"k": options["k"]} if "k" in options else {}
    signature = signature_of(first | {"name": function.__name__, "dtype": None} | options)

    class FunctionMetric(MeanMetricWrapper):
        def __init__(self, *args: object, **kwargs: object) -> None:
            super().__init__(function, **bind(class_name, signature, args, kwargs))

    FunctionMetric.__name__ = FunctionMetric.__qualname__ = class_name
    return FunctionMetric


_SMOOTHED = {"from_logits": False, "label_smoothing": 0}
OF_FUNCTIONS = [
    _mean_of("Accuracy", losses.accuracy),
    _mean_of("BinaryAccuracy", losses.binary_accuracy, threshold=0.5),
    _mean_of("BinaryCrossentropy", losses.binary_crossentropy, **_SMOOTHED),
    _mean_of("CategoricalAccuracy", losses.categorical_accuracy),
    _mean_of("CategoricalCrossentropy", losses.categorical_crossentropy, **_SMOOTHED),
    _mean_of("CategoricalHinge", losses.categorical_hinge),
    _mean_of("CosineSimilarity", losses.cosine_similarity, axis=-1),
    _mean_of("Hinge", losses.hinge),
    _mean_of("KLDivergence", losses.kullback_leibler_divergence),
    _mean_of("LogCoshError", losses.logcosh),
    _mean_of("MeanAbsoluteError", losses.mean_absolute_error),
    _mean_of("MeanAbsolutePercentageError", losses.mean_absolute_percentage_error),
    _mean_of("MeanSquaredError", losses.mean_squared_error),
    _mean_of("MeanSquaredLogarithmicError", losses.mean_squared_logarithmic_error),
    _mean_of("Poisson", losses.poisson),
    _mean_of("SparseCategoricalAccuracy", losses.sparse_categorical_accuracy),
    _mean_of(
        "SparseCategoricalCrossentropy",
        losses.sparse_categorical_crossentropy,
        from_logits=False,
        axis=-1,
    ),
    _mean_of("SparseTopKCategoricalAccuracy", losses.sparse_top_k_categorical_accuracy, k=5),
    _mean_of("SquaredHinge", losses.squared_hinge),
    _mean_of("TopKCategoricalAccuracy", losses.top_k_categorical_accuracy, k=5),
]
