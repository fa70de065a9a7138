"""The metrics of heads, each both as a function of `tf.metrics` and as a Keras metric."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

from jflow.estimator.heads.keys import MetricKeys
from jflow.graph import raw
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers.keras import losses
from jflow.layers.keras.metrics import outcomes
from jflow.layers.keras.metrics.means import Mean, MeanMetricWrapper
from jflow.layers.keras.metrics.metric import Metric
from jflow.layers.metrics import binary, means
from jflow.ops.maths.casts import to_float

LABELS, LOSSES = "labels", "losses"
Pair = tuple[Tensor, Tensor]


class Measure(NamedTuple):
    """One metric. Either form takes the weights after its other arguments.

    Attributes:
      keys: name its arguments among the predictions, `LABELS` and `LOSSES`.
      column: is the one class to take of each argument.
    """

    function: Callable[..., Pair]
    metric: Callable[..., Metric]
    keys: tuple[str, ...]
    column: int | None = None

    def arguments(self, tensors: Mapping[str, Tensor]) -> list[Tensor]:
        if (at := self.column) is None:
            return [tensors[key] for key in self.keys]
        return [tensors[key][..., at : at + 1] for key in self.keys]


def mean(key: str, column: int | None = None) -> Measure:
    return Measure(means.mean, Mean, (key,), column)


def accuracy(key: str) -> Measure:
    metric = functools.partial(MeanMetricWrapper, losses.accuracy)
    return Measure(means.accuracy, metric, (LABELS, key))


def precision(key: str) -> Measure:
    return Measure(binary.precision, outcomes.Precision, (LABELS, key))


def recall(key: str) -> Measure:
    return Measure(binary.recall, outcomes.Recall, (LABELS, key))


def auc(key: str, curve: str, column: int | None = None) -> Measure:
    function, metric = (functools.partial(f, curve=curve) for f in (binary.auc, outcomes.AUC))
    return Measure(function, metric, (LABELS, key), column)  # type: ignore[arg-type]


def _commoner(share: Tensor) -> Tensor:
    return raw.Maximum(share, 1 - share)


class _Baseline(Mean):
    def result(self) -> Tensor:
        return _commoner(super().result())


def _baseline(labels: Tensor, weights: TensorLike) -> Pair:
    value, update = means.mean(labels, weights)
    return _commoner(value), _commoner(update)


BASELINE = Measure(_baseline, _Baseline, (LABELS,))
"""The accuracy of always guessing the commoner of two classes."""


def at_threshold(key: str, threshold: float) -> dict[str, Measure]:
    def hits(labels: Tensor, scores: Tensor, weights: TensorLike) -> Pair:
        return means.accuracy(labels, to_float(scores >= threshold), weights)

    def rate(function: Callable[..., Pair], metric: Callable[..., Metric]) -> Measure:
        def scalar(labels: Tensor, scores: Tensor, weights: TensorLike) -> Pair:
            value, update = function(labels, scores, [threshold], weights)
            return value[0], update[0]

        return Measure(scalar, functools.partial(metric, threshold), (LABELS, key))

    metric = functools.partial(MeanMetricWrapper, losses.binary_accuracy, threshold=threshold)
    found = {
        MetricKeys.ACCURACY_AT_THRESHOLD: Measure(hits, metric, (LABELS, key)),
        MetricKeys.PRECISION_AT_THRESHOLD: rate(binary.precision_at_thresholds, outcomes.Precision),
        MetricKeys.RECALL_AT_THRESHOLD: rate(binary.recall_at_thresholds, outcomes.Recall),
    }
    return {name % threshold: measure for name, measure in found.items()}
