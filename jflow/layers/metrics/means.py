"""Metrics that are weighted means, and those of a confusion matrix."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.dtypes import DType
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers.metrics.totals import Metric, from_totals, published, ratio, running_totals
from jflow.layers.weighting import element_weights, paired
from jflow.ops.arrays.reshaping import reshape
from jflow.ops.maths.casts import cast, to_float, to_int64
from jflow.ops.maths.counting import confusion_matrix
from jflow.ops.maths.reductions import reduce_mean, reduce_sum
from jflow.ops.variables.scope import variable_scope


def mean(
    values: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """Give the weighted mean of all values so far, kept in local variables, and its update op."""
    with variable_scope(name, "mean", [values, weights]):
        values = to_float(values)
        if weights is None:
            count = to_float(raw.Size(values))
        else:
            weights = element_weights(weights, values)
            values, count = values * weights, reduce_sum(weights)
        amounts = {"total": reduce_sum(values), "count": count}
        return from_totals(ratio, amounts, metrics_collections, updates_collections)


def mean_tensor(
    values: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """Give a running mean for each element, in the shape of `values`, and its update op."""
    with variable_scope(name, "mean", [values, weights]):
        values = to_float(values)
        weights = element_weights(weights, values)
        amounts = {"total_tensor": values * weights, "count_tensor": weights}
        return from_totals(ratio, amounts, metrics_collections, updates_collections)


def _mean_of(
    label: str, score: Callable[[Tensor, Tensor], Tensor], after: Any = None, *, doc: str
) -> Any:
    def metric(
        labels: Any,
        predictions: Any,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        pair = mean(score(*paired(labels, predictions)), weights, name=name or label)
        value, update = pair if after is None else map(after, pair)
        return published(value, update, metrics_collections, updates_collections)

    metric.__name__ = metric.__qualname__ = label
    metric.__doc__ = doc
    return metric


accuracy = _mean_of(
    "accuracy",
    lambda y, guess: raw.Equal(cast(guess, y.dtype), y),
    doc="Give the running share of predictions, not scores, equal to labels, and its update op.",
)
mean_absolute_error = _mean_of(
    "mean_absolute_error",
    lambda y, guess: raw.Abs(guess - y),
    doc="Give the running mean of `|predictions - labels|`, and its update op.",
)
mean_squared_error = _mean_of(
    "mean_squared_error",
    raw.SquaredDifference,
    doc="Give the running mean of `(predictions - labels) ** 2`, and its update op.",
)
root_mean_squared_error = _mean_of(
    "root_mean_squared_error",
    raw.SquaredDifference,
    raw.Sqrt,
    doc="Give the root of the mean squared error over all batches so far, and its update op.",
)


def mean_relative_error(
    labels: Any,
    predictions: Any,
    normalizer: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """Give the running mean of `|labels - predictions| / normalizer`, and its update op."""
    labels, predictions = paired(labels, predictions)
    normalizer, predictions = paired(normalizer, predictions)
    errors = raw.DivNoNan(raw.Abs(labels - predictions), normalizer)
    return mean(
        errors, weights, metrics_collections, updates_collections, name or "mean_relative_error"
    )


def mean_cosine_distance(
    labels: Any,
    predictions: Any,
    dim: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """Give 1 minus the running mean dot product of unit vectors on `dim`, and its update op."""
    labels, predictions = paired(labels, predictions)
    cosines = reduce_sum(predictions * labels, [dim], keepdims=True)
    value, update = mean(cosines, weights, name=name or "mean_cosine_distance")
    return published(1.0 - value, 1.0 - update, metrics_collections, updates_collections)


def percentage_below(
    values: Any,
    threshold: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """Give the running fraction, from 0 to 1, of values under `threshold`, and its update op."""
    name = name or "percentage_below_threshold"
    return mean(
        raw.Less(values, threshold), weights, metrics_collections, updates_collections, name
    )


def _flat(labels: Any, predictions: Any, weights: Any) -> list[Tensor]:
    predictions = convert(predictions)
    if weights is None or convert(weights)._shape == ():
        weights = element_weights(weights, predictions)
    return [reshape(x, [-1]) for x in (to_int64(labels), to_int64(predictions), weights)]


def batch_confusion(labels: Any, predictions: Any, num_classes: int, weights: Any) -> Tensor:
    labels, predictions, weights = _flat(labels, predictions, weights)
    counts = confusion_matrix(labels, predictions, num_classes, dtypes.float64, weights=weights)
    counts.set_shape([num_classes, num_classes])
    return counts


def running_confusion(
    labels: TensorLike, predictions: TensorLike, num_classes: int, weights: TensorLike = None
) -> Metric:
    """Give the confusion matrix of all batches so far, and its update op."""
    batch = batch_confusion(labels, predictions, num_classes, weights)
    [counts], [update] = running_totals({"total_confusion_matrix": batch})
    return counts, update


def iou_of(counts: TensorLike, dtype: DType = dtypes.float32) -> Tensor:
    """Average each class's intersection over union, for the classes in a confusion matrix."""
    overlap = cast(raw.DiagPart(counts), dtype)
    union = cast(reduce_sum(counts, 0) + reduce_sum(counts, 1), dtype) - overlap
    seen = reduce_sum(cast(raw.NotEqual(union, 0.0), dtype))
    return raw.DivNoNan(reduce_sum(ratio(overlap, union)), seen, name="mean_iou")


def mean_iou(
    labels: Any,
    predictions: Any,
    num_classes: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """Average over the classes that have occurred. The update gives the confusion matrix."""
    with variable_scope(name, "mean_iou", [predictions, labels, weights]):
        convert(predictions).shape.assert_is_compatible_with(convert(labels).shape)
        counts, update = running_confusion(labels, predictions, num_classes, weights)
        return published(iou_of(counts), update, metrics_collections, updates_collections)


def mean_per_class_accuracy(
    labels: Any,
    predictions: Any,
    num_classes: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """Average over every class, seen or not. The update gives the accuracy of each."""
    with variable_scope(name, "mean_accuracy", [predictions, labels, weights]):
        labels, predictions, weights = _flat(labels, predictions, weights)
        predictions.shape.assert_is_compatible_with(labels.shape)
        weights = to_float(weights)
        counts = {"total": weights, "count": weights * to_float(raw.Equal(labels, predictions))}
        sums = {key: raw.UnsortedSegmentSum(x, labels, num_classes) for key, x in counts.items()}
        (total, right), (new_total, new_right) = running_totals(sums)
        value = reduce_mean(ratio(right, total), name="mean_accuracy")
        return published(
            value, ratio(new_right, new_total), metrics_collections, updates_collections
        )
