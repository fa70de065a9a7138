"""contrib.metrics. Most are those of tf.metrics with the predictions before the labels."""

from __future__ import annotations

import inspect
from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor
from jflow.layers.configured import bind
from jflow.layers.metrics import binary, means, ranking
from jflow.layers.metrics.totals import Metric, from_totals, metric_variable, published, ratio
from jflow.layers.weighting import element_weights, paired
from jflow.ops.arrays.sorting import in_top_k
from jflow.ops.maths.casts import to_double, to_float
from jflow.ops.maths.positions import argmax
from jflow.ops.maths.reductions import reduce_max, reduce_mean, reduce_sum
from jflow.ops.variables.assignment import assign
from jflow.ops.variables.scope import variable_scope


def _swapped(metric: Any, first: str = "predictions", dropped: str = "") -> Any:
    labels, predictions, *rest = inspect.signature(metric).parameters.values()
    kept = [parameter for parameter in rest if parameter.name != dropped]
    signature = inspect.Signature([predictions.replace(name=first), labels, *kept])

    def streaming(*args: Any, **kwargs: Any) -> Metric:
        arguments = bind(f"streaming_{metric.__name__}", signature, args, kwargs)
        return metric(arguments.pop("labels"), arguments.pop(first), **arguments)

    vars(streaming)["__signature__"] = signature
    return streaming


def swapped_metrics() -> dict[str, Any]:
    at_thresholds = """
        precision recall true_positives true_negatives false_positives false_negatives
        false_positive_rate false_negative_rate
    """.split()  # noqa: SIM905
    listed = {
        means: """
            accuracy mean_absolute_error mean_cosine_distance mean_iou mean_relative_error
            mean_squared_error root_mean_squared_error
        """,
        binary: "auc sensitivity_at_specificity specificity_at_sensitivity "
        + " ".join(f"{name} {name}_at_thresholds" for name in at_thresholds),
    }
    found = {
        name: _swapped(getattr(module, name))
        for module, names in listed.items()
        for name in names.split()
    }
    for name in ("precision_at_k", "recall_at_k", "average_precision_at_k"):
        found[f"sparse_{name}"] = _swapped(getattr(ranking, name))
    for name in ("precision_at_top_k", "average_precision_at_top_k"):
        found[f"sparse_{name}"] = _swapped(getattr(ranking, name), "top_k_predictions", "k")
    return {f"streaming_{name}": metric for name, metric in found.items()}


def sparse_recall_at_top_k(
    labels: Any, top_k_predictions: Any, *args: Any, **kwargs: Any
) -> Metric:
    return ranking.recall_at_top_k(labels, top_k_predictions, None, *args, **kwargs)


def streaming_recall_at_k(
    predictions: Any,
    labels: Any,
    k: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    found = in_top_k(predictions, labels, k)
    return means.mean(
        found, weights, metrics_collections, updates_collections, name or f"recall_at_{k}"
    )


def aggregate_metrics(*value_update_tuples: Metric) -> tuple[list[Tensor], list[Tensor]]:
    if not value_update_tuples:
        raise ValueError("aggregate_metrics needs at least one (value, update) pair.")
    values, updates = zip(*value_update_tuples)
    return list(values), list(updates)


def aggregate_metric_map(names_to_tuples: dict[str, Metric]) -> tuple[Any, Any]:
    values, updates = aggregate_metrics(*names_to_tuples.values())
    return dict(zip(names_to_tuples, values)), dict(zip(names_to_tuples, updates))


def accuracy(
    predictions: Tensor, labels: Tensor, weights: Any = None, name: str | None = None
) -> Tensor:
    """The accuracy of one batch."""
    if labels.dtype.is_floating or not labels.dtype.is_compatible_with(predictions.dtype):
        raise ValueError(
            f"accuracy needs classes of one dtype, not {predictions!r} and {labels!r}."
        )
    with name_scope(name, "accuracy", [predictions, labels]):
        right = to_float(raw.Equal(predictions, labels))
        if weights is None:
            return reduce_mean(right)
        return reduce_sum(right * weights) / reduce_sum(raw.OnesLike(right) * weights)


def count(
    values: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    with variable_scope(name, "count", [values, weights]):
        amounts = {"count": reduce_sum(element_weights(weights, convert(values)))}
        return from_totals(raw.Identity, amounts, metrics_collections, updates_collections)


def streaming_concat(
    values: Any,
    axis: int = 0,
    max_size: int | None = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """Keep every batch, or the first `max_size` items. The update gives the number kept."""
    with variable_scope(name, "streaming_concat", [values]):
        values = convert(values)
        sizes = values.shape.as_list()
        if not -len(sizes) <= axis < len(sizes):
            raise ValueError(f"streaming_concat finds no axis {axis} in shape {values.shape}.")
        sizes[axis] = 0
        if None in sizes:
            raise ValueError(f"Shape {values.shape} must be known on every axis but {axis}.")
        kept = metric_variable(sizes, values.dtype, validate_shape=False, name="array")
        index = (slice(None),) * (axis % len(sizes)) + (slice(max_size),)
        joined = assign(kept, raw.ConcatV2([kept, values], axis)[index], validate_shape=False)
        value, sizes[axis] = raw.Identity(kept), None
        value.set_shape(sizes)
        return published(value, raw.Shape(joined)[axis], metrics_collections, updates_collections)


def _of_moments(label: str, formula: Any) -> Any:
    def metric(
        predictions: Any,
        labels: Any,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        def from_sums(n: Any, x: Any, y: Any, xx: Any, xy: Any, yy: Any) -> Tensor:
            pairs = (xx, x, x), (xy, x, y), (yy, y, y)
            # With one example or none, the quotient is NaN, as it is in TensorFlow.
            return to_float(formula(*((ab - a * b / n) / raw.Relu(n - 1) for ab, a, b in pairs)))

        with variable_scope(name, label, [predictions, labels, weights]):
            y, x = map(to_double, paired(labels, predictions))
            weights = element_weights(weights, x, dtypes.float64)
            terms = {"count": 1, "x": x, "y": y, "xx": x * x, "xy": x * y, "yy": y * y}
            amounts = {key: reduce_sum(term * weights) for key, term in terms.items()}
            return from_totals(from_sums, amounts, metrics_collections, updates_collections)

    return metric


streaming_covariance = _of_moments("covariance", lambda xx, xy, yy: xy)
streaming_pearson_correlation = _of_moments("pearson_r", lambda xx, xy, yy: xy / raw.Sqrt(xx * yy))


def cohen_kappa(
    labels: Any,
    predictions_idx: Any,
    num_classes: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    def kappa(counts: Tensor) -> Tensor:
        total, agreed = reduce_sum(counts), reduce_sum(raw.DiagPart(counts))
        chance = ratio(reduce_sum(reduce_sum(counts, 0) * reduce_sum(counts, 1)), total)
        return raw.DivNoNan(agreed - chance, total - chance)

    if num_classes < 2:
        raise ValueError(f"num_classes must be at least 2, not {num_classes}.")
    with variable_scope(name, "cohen_kappa", [labels, predictions_idx, weights]):
        amounts = {"counts": means.batch_confusion(labels, predictions_idx, num_classes, weights)}
        return from_totals(kappa, amounts, metrics_collections, updates_collections)


def _of_curve(
    name: Any,
    label: str,
    formula: Any,
    labels: Any,
    predictions: Any,
    weights: Any,
    size: int,
    *collections: Any,
) -> Metric:
    with variable_scope(name, label, [labels, predictions, weights]):
        counts = binary.counts_at(labels, predictions, binary.even_thresholds(size), weights)
        return from_totals(formula, counts, *collections)


def f1_score(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The F1 score at the best of the thresholds."""

    def best(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> Tensor:
        return reduce_max(ratio(2 * tp, 2 * tp + fp + fn))

    return _of_curve(
        name,
        "f1",
        best,
        labels,
        predictions,
        weights,
        num_thresholds,
        metrics_collections,
        updates_collections,
    )


def streaming_curve_points(
    labels: Any = None,
    predictions: Any = None,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    curve: str = "ROC",
    name: str | None = None,
) -> tuple[Tensor, Any]:
    def points(*counts: Tensor) -> Tensor:
        return raw.Pack(list(binary.curve_points(curve, *counts)), axis=1)

    value, update = _of_curve(
        name, "curve_points", points, labels, predictions, weights, num_thresholds, None, None
    )
    return published(value, update.op, metrics_collections, updates_collections)


def precision_at_recall(
    labels: Any,
    predictions: Any,
    target_recall: float,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The precision at the highest threshold whose recall reaches `target_recall`."""

    def formula(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> Tensor:
        reached = to_float(ratio(tp, tp + fn) >= target_recall)
        return ratio(tp, tp + fp)[::-1][argmax(reached[::-1])]

    return _of_curve(
        name,
        "precision_at_recall",
        formula,
        labels,
        predictions,
        weights,
        num_thresholds,
        metrics_collections,
        updates_collections,
    )
