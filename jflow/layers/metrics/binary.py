"""Metrics of true and false positives and negatives, for booleans and at thresholds."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.conversion import constant
from jflow.graph.scopes import control_dependencies
from jflow.graph.tensor import Tensor
from jflow.layers.metrics.totals import Metric, from_totals, ratio, share
from jflow.layers.weighting import element_weights, paired
from jflow.ops.arrays.reshaping import reshape
from jflow.ops.host.assertions import assert_greater_equal, assert_less_equal
from jflow.ops.maths.casts import cast, to_float
from jflow.ops.maths.positions import argmin
from jflow.ops.maths.reductions import reduce_sum
from jflow.ops.variables.scope import variable_scope

TP, FN, TN, FP = "true_positives", "false_negatives", "true_negatives", "false_positives"
# The label and the prediction of each outcome.
_OUTCOMES = {TP: (True, True), FN: (True, False), TN: (False, False), FP: (False, True)}
_EPSILON = 1e-7


def _counts(
    truth: Tensor, guess: Tensor, weights: Tensor, kinds: Any, axis: Any
) -> dict[str, Tensor]:
    def count(label: bool, prediction: bool) -> Tensor:
        is_kind = raw.LogicalAnd(raw.Equal(truth, label), raw.Equal(guess, prediction))
        return reduce_sum(to_float(is_kind) * weights, axis)

    return {kind: count(*_OUTCOMES[kind]) for kind in kinds}


def probabilities(predictions: Any) -> Tensor:
    scores, message = to_float(predictions), "predictions must be in [0, 1]"
    checks = [
        assert_greater_equal(scores, 0.0, message=message),
        assert_less_equal(scores, 1.0, message=message),
    ]
    with control_dependencies(checks):
        return raw.Identity(scores)


def counts_at(
    labels: Any, predictions: Any, thresholds: Any, weights: Any, kinds: Any = _OUTCOMES
) -> dict[str, Tensor]:
    truth, scores = paired(cast(labels, dtypes.bool), probabilities(predictions))
    return counts_over(truth, scores, thresholds, weights, kinds)


def counts_over(
    truth: Tensor, scores: Tensor, thresholds: Any, weights: Any, kinds: Iterable[str]
) -> dict[str, Tensor]:
    """Count outcomes at each threshold. A score is positive if it exceeds the threshold."""
    truth, scores, weights = (
        reshape(x, [1, -1]) for x in (truth, scores, element_weights(weights, scores))
    )
    limits = constant([[float(threshold)] for threshold in thresholds], dtypes.float32)
    return _counts(truth, scores > limits, weights, kinds, 1)


def even_thresholds(count: int, last: float = 1 + _EPSILON) -> list[float]:
    return [-_EPSILON, *(index / (count - 1) for index in range(1, count - 1)), last]


def _named(metric: Any, label: str, doc: str) -> Any:
    metric.__name__ = metric.__qualname__ = label
    metric.__doc__ = doc
    return metric


def _of_booleans(label: str, formula: Callable[..., Tensor], *kinds: str, doc: str) -> Any:
    def metric(
        labels: Any,
        predictions: Any,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        with variable_scope(name, label, [predictions, labels, weights]):
            truth, guess = paired(cast(labels, dtypes.bool), cast(predictions, dtypes.bool))
            counts = _counts(truth, guess, element_weights(weights, guess), kinds, None)
            amounts = {
                "count" if kind == label else f"{kind}/count": count
                for kind, count in counts.items()
            }
            return from_totals(formula, amounts, metrics_collections, updates_collections)

    return _named(metric, label, doc)


def _at_thresholds(label: str, formula: Callable[..., Tensor], *kinds: str, doc: str) -> Any:
    def metric(
        labels: Any,
        predictions: Any,
        thresholds: Any,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        with variable_scope(name, label, [predictions, labels, weights]):
            counts = counts_at(labels, predictions, thresholds, weights, kinds)
            return from_totals(formula, counts, metrics_collections, updates_collections)

    return _named(metric, label, doc)


def soft_share(part: Tensor, rest: Tensor) -> Tensor:
    return part / (_EPSILON + part + rest)


true_positives = _of_booleans(
    TP,
    raw.Identity,
    TP,
    doc="Give the running count where label and prediction are both nonzero, and its update op.",
)
true_negatives = _of_booleans(
    TN,
    raw.Identity,
    TN,
    doc="Give the running count where label and prediction are both zero, and its update op.",
)
false_positives = _of_booleans(
    FP,
    raw.Identity,
    FP,
    doc="Give the running count where only the prediction is nonzero, and its update op.",
)
false_negatives = _of_booleans(
    FN,
    raw.Identity,
    FN,
    doc="Give the running count where only the label is nonzero, and its update op.",
)
precision = _of_booleans(
    "precision",
    share,
    TP,
    FP,
    doc="Give the running `tp / (tp + fp)`, taking any nonzero as true, and its update op.",
)
recall = _of_booleans(
    "recall",
    share,
    TP,
    FN,
    doc="Give the running `tp / (tp + fn)`, taking any nonzero as true, and its update op.",
)
false_positive_rate = _of_booleans(
    "false_positive_rate",
    share,
    FP,
    TN,
    doc="Give the running `fp / (fp + tn)`, taking any nonzero as true, and its update op.",
)
false_negative_rate = _of_booleans(
    "false_negative_rate",
    share,
    FN,
    TP,
    doc="Give the running `fn / (fn + tp)`, taking any nonzero as true, and its update op.",
)
true_positives_at_thresholds = _at_thresholds(
    TP,
    raw.Identity,
    TP,
    doc="Give running counts of true labels scored above each threshold, and their update op.",
)
true_negatives_at_thresholds = _at_thresholds(
    TN,
    raw.Identity,
    TN,
    doc="Give running counts of false labels not above each threshold, and their update op.",
)
false_positives_at_thresholds = _at_thresholds(
    FP,
    raw.Identity,
    FP,
    doc="Give running counts of false labels scored above each threshold, and their update op.",
)
false_negatives_at_thresholds = _at_thresholds(
    FN,
    raw.Identity,
    FN,
    doc="Give running counts of true labels not above each threshold, and their update op.",
)
precision_at_thresholds = _at_thresholds(
    "precision_at_thresholds",
    soft_share,
    TP,
    FP,
    doc="Give the running `tp / (tp + fp)` of scores above each threshold, and its update op.",
)
recall_at_thresholds = _at_thresholds(
    "recall_at_thresholds",
    soft_share,
    TP,
    FN,
    doc="Give the running `tp / (tp + fn)` of scores above each threshold, and its update op.",
)
false_positive_rate_at_thresholds = _at_thresholds(
    "false_positive_rate_at_thresholds",
    soft_share,
    FP,
    TN,
    doc="Give the running `fp / (fp + tn)` of scores above each threshold, and its update op.",
)
false_negative_rate_at_thresholds = _at_thresholds(
    "false_negative_rate_at_thresholds",
    soft_share,
    FN,
    TP,
    doc="Give the running `fn / (fn + tp)` of scores above each threshold, and its update op.",
)

# The height of a strip under a curve, from the heights of its two sides.
_HEIGHTS = {
    "trapezoidal": lambda left, right: (left + right) / 2,
    "careful_interpolation": lambda left, right: (left + right) / 2,
    "minoring": raw.Minimum,
    "majoring": raw.Maximum,
}


def area_under(x: Tensor, y: Tensor, summation_method: str) -> Tensor:
    return reduce_sum((x[:-1] - x[1:]) * _HEIGHTS[summation_method](y[:-1], y[1:]))


def curve_points(
    curve: str, tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor
) -> tuple[Tensor, Tensor]:
    if curve not in ("ROC", "PR"):
        raise ValueError(f"curve must be 'ROC' or 'PR', not {curve!r}.")
    slack = 1e-6
    found = (tp + slack) / (tp + fn + slack)
    if curve == "ROC":
        return fp / (fp + tn + slack), found
    return found, (tp + slack) / (tp + fp + slack)


def interpolated_pr_area(tp: Tensor, fn: Tensor, fp: Tensor) -> Tensor:
    """Integrate precision exactly, with the counts linear between thresholds (Davis & Goadrich)."""
    flagged, gained = tp + fp, tp[:-1] - tp[1:]
    slope = ratio(gained, flagged[:-1] - flagged[1:])
    intercept = tp[1:] - slope * flagged[1:]
    growth = ratio(flagged[:-1], flagged[1:])
    logarithm = raw.Log(growth + to_float(raw.Equal(growth, 0.0)))
    return reduce_sum(ratio(slope * (gained + intercept * logarithm), (tp + fn)[1:]))


def auc(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    curve: str = "ROC",
    name: str | None = None,
    summation_method: str = "trapezoidal",
    thresholds: Any = None,
) -> Metric:
    """Give the running area under the ROC or PR curve at fixed thresholds, and its update op."""
    if summation_method not in _HEIGHTS:
        raise ValueError(f"summation_method must be in {list(_HEIGHTS)}: {summation_method!r}")

    def area(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> Tensor:
        if (curve, summation_method) == ("PR", "careful_interpolation"):
            return interpolated_pr_area(tp, fn, fp)
        x, y = curve_points(curve, tp, fn, tn, fp)
        return area_under(x, y, summation_method)

    if thresholds is None:
        thresholds = even_thresholds(num_thresholds)
    else:
        thresholds = [-_EPSILON, *sorted(thresholds), 1 + _EPSILON]
    with variable_scope(name, "auc", [labels, predictions, weights]):
        counts = counts_at(labels, predictions, thresholds, weights)
        return from_totals(area, counts, metrics_collections, updates_collections)


def nearest(rates: Tensor, target: float, last: bool = False) -> Tensor:
    """Find the first, or the last, of the thresholds whose rate is nearest to `target`."""
    if not 0 <= target <= 1:
        raise ValueError(f"The target rate must be between 0 and 1, not {target}.")
    distances = raw.Abs(rates - target)
    if last:
        return raw.Size(rates) - 1 - argmin(distances[::-1], output_type=dtypes.int32)
    return argmin(distances, output_type=dtypes.int32)


def sensitivity_at_specificity(
    labels: Any,
    predictions: Any,
    specificity: float,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """Give the true positive rate at the threshold nearest `specificity`, and its update op."""

    def formula(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> Tensor:
        return soft_share(tp, fn)[nearest(soft_share(tn, fp), specificity)]

    with variable_scope(name, "sensitivity_at_specificity", [predictions, labels, weights]):
        counts = counts_at(labels, predictions, even_thresholds(num_thresholds), weights)
        return from_totals(formula, counts, metrics_collections, updates_collections)


def specificity_at_sensitivity(
    labels: Any,
    predictions: Any,
    sensitivity: float,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """Give the true negative rate at the threshold nearest `sensitivity`, and its update op."""

    def formula(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> Tensor:
        return soft_share(tn, fp)[nearest(soft_share(tp, fn), sensitivity, last=True)]

    with variable_scope(name, "specificity_at_sensitivity", [predictions, labels, weights]):
        counts = counts_at(
            labels, predictions, even_thresholds(num_thresholds, 1 - _EPSILON), weights
        )
        return from_totals(formula, counts, metrics_collections, updates_collections)
