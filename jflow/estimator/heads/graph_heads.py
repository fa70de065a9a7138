"""The older heads, of `contrib.estimator` and the ready-made estimators.

They are the same heads, with the reductions of `tf.losses`, the metrics of `tf.metrics` and the
optimizers of `tf.train`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from jflow.estimator.heads import base
from jflow.estimator.heads.base import Labels, LossFn, Penalties, Scores, SingleHead, TrainOpFn
from jflow.estimator.heads.checks import Inputs, WeightColumn
from jflow.estimator.heads.classification import (
    BinaryClassHead,
    MultiClassHead,
    MultiLabelHead,
    Thresholds,
    Vocabulary,
    head_for,
)
from jflow.estimator.heads.keys import MetricKeys
from jflow.estimator.heads.multiple import Heads, LabelsByHead, Logits
from jflow.estimator.heads.regression import (
    LogisticRegressionHead,
    PoissonRegressionHead,
    RegressionHead,
)
from jflow.estimator.specs import EstimatorSpec, ModeKeys
from jflow.graph import raw
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import Operation
from jflow.graph.scopes import get_collection, name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers.losses import Reduction, compute_weighted_loss
from jflow.layers.metrics.means import mean
from jflow.ops.basic import group
from jflow.ops.maths.binary import add_n
from jflow.ops.maths.reductions import reduce_sum
from jflow.ops.summaries.builders import scalar
from jflow.train.global_steps import get_global_step
from jflow.train.optimizer import Optimizer


class LossSpec(NamedTuple):
    """For several heads, all but the first are dictionaries."""

    training_loss: Tensor
    unreduced_loss: Any
    weights: Any
    processed_labels: Any


def _minimize(
    optimizer: Optimizer | None, train_op_fn: TrainOpFn | None, loss: Tensor
) -> Operation | Tensor:
    base.require_one(optimizer, train_op_fn)
    if optimizer is not None:
        return optimizer.minimize(loss, get_global_step())
    return train_op_fn(loss)  # type: ignore[misc]


class GraphHead:
    def __init__(self, head: SingleHead, loss_reduction: str) -> None:
        if loss_reduction not in set(Reduction.all()) - {Reduction.NONE}:
            raise ValueError(
                f"loss_reduction must be one of tf.losses.Reduction that gives a scalar, unlike "
                f"{loss_reduction!r}."
            )
        self._head, self._loss_reduction = head, loss_reduction
        self.name, self.logits_dimension = head.name, head.logits_dimension

    def create_loss(
        self, features: Inputs, mode: str, logits: TensorLike, labels: Labels
    ) -> LossSpec:
        scores = self._head._scores(features, logits, labels)
        loss = compute_weighted_loss(scores.losses, scores.weights, reduction=self._loss_reduction)
        return LossSpec(loss, *scores)

    def create_estimator_spec(
        self,
        features: Inputs,
        mode: str,
        logits: TensorLike,
        labels: Labels = None,
        optimizer: Optimizer | None = None,
        train_op_fn: TrainOpFn | None = None,
        regularization_losses: Penalties = None,
    ) -> EstimatorSpec:
        """To train, give `optimizer` or `train_op_fn`. The collection UPDATE_OPS runs too."""
        head, key = self._head, self._head._summary_key
        with name_scope(self.name, "head"):
            predictions = head.predictions(logits)
            if mode == ModeKeys.PREDICT:
                return head._serving_spec(predictions)
            plain, *rest = self.create_loss(features, mode, logits, labels)
            loss, scores = base.regularized(plain, regularization_losses), Scores(*rest)
            if mode == ModeKeys.EVAL:
                measured = head._measured(scores, predictions)
                metrics = {name: measure.function(*inputs) for name, measure, inputs in measured}
                if regularization_losses:
                    penalty = add_n(list(regularization_losses))
                    metrics[key(MetricKeys.LOSS_REGULARIZATION)] = mean(penalty)
                return EstimatorSpec(mode, predictions, loss, eval_metric_ops=metrics)
            step = _minimize(optimizer, train_op_fn, loss)
            train_op = group(step, *get_collection(GraphKeys.UPDATE_OPS))
        base.summarize(loss, regularization_losses, key(""))
        if self._loss_reduction == Reduction.SUM:
            with name_scope(""):
                weight = reduce_sum(scores.weights * raw.OnesLike(scores.losses))
                scalar(key(MetricKeys.LOSS_MEAN), plain / weight)
        return EstimatorSpec(mode, predictions, loss, train_op)


class GraphMultiHead(Heads[GraphHead]):
    def create_loss(
        self, features: Inputs, mode: str, logits: Logits, labels: LabelsByHead
    ) -> LossSpec:
        parts = [
            head.create_loss(features, mode, x, y) for head, x, y in self._shares(logits, labels)
        ]
        named = list(zip(self._names, parts, self._head_weights))
        return LossSpec(
            self._total((part.training_loss for part in parts), None),
            {name: part.unreduced_loss * weight for name, part, weight in named},
            {name: raw.Mul(part.weights, float(weight)) for name, part, weight in named},
            {name: part.processed_labels for name, part, _ in named},
        )

    def create_estimator_spec(
        self,
        features: Inputs,
        mode: str,
        logits: Logits,
        labels: LabelsByHead = None,
        optimizer: Optimizer | None = None,
        train_op_fn: TrainOpFn | None = None,
    ) -> EstimatorSpec:
        minimize = functools.partial(_minimize, optimizer, train_op_fn)
        return self._merged_spec(features, mode, logits, labels, minimize, None)


def multi_head(
    heads: Sequence[GraphHead], head_weights: Sequence[float] | None = None
) -> GraphMultiHead:
    return GraphMultiHead(heads, head_weights)


def multi_class_head(
    n_classes: int,
    weight_column: WeightColumn = None,
    label_vocabulary: Vocabulary = None,
    loss_reduction: str = Reduction.SUM_OVER_BATCH_SIZE,
    loss_fn: LossFn = None,
    name: str | None = None,
) -> GraphHead:
    head = MultiClassHead(n_classes, weight_column, label_vocabulary, loss_fn=loss_fn, name=name)
    return GraphHead(head, loss_reduction)


def binary_classification_head(
    weight_column: WeightColumn = None,
    thresholds: Thresholds = None,
    label_vocabulary: Vocabulary = None,
    loss_reduction: str = Reduction.SUM_OVER_BATCH_SIZE,
    loss_fn: LossFn = None,
    name: str | None = None,
) -> GraphHead:
    head = BinaryClassHead(weight_column, thresholds, label_vocabulary, loss_fn=loss_fn, name=name)
    return GraphHead(head, loss_reduction)


def multi_label_head(
    n_classes: int,
    weight_column: WeightColumn = None,
    thresholds: Thresholds = None,
    label_vocabulary: Vocabulary = None,
    loss_reduction: str = Reduction.SUM_OVER_BATCH_SIZE,
    loss_fn: LossFn = None,
    classes_for_class_based_metrics: Iterable[int | str] | None = None,
    name: str | None = None,
) -> GraphHead:
    head = MultiLabelHead(
        n_classes,
        weight_column,
        thresholds,
        label_vocabulary,
        loss_fn=loss_fn,
        classes_for_class_based_metrics=classes_for_class_based_metrics,
        name=name,
    )
    return GraphHead(head, loss_reduction)


def regression_head(
    weight_column: WeightColumn = None,
    label_dimension: int = 1,
    loss_reduction: str = Reduction.SUM_OVER_BATCH_SIZE,
    loss_fn: LossFn = None,
    inverse_link_fn: Callable[[Tensor], Tensor] | None = None,
    name: str | None = None,
) -> GraphHead:
    head = RegressionHead(
        label_dimension, weight_column, loss_fn=loss_fn, inverse_link_fn=inverse_link_fn, name=name
    )
    return GraphHead(head, loss_reduction)


def poisson_regression_head(
    weight_column: WeightColumn = None,
    label_dimension: int = 1,
    loss_reduction: str = Reduction.SUM_OVER_BATCH_SIZE,
    compute_full_loss: bool = True,
    name: str | None = None,
) -> GraphHead:
    head = PoissonRegressionHead(
        label_dimension, weight_column, compute_full_loss=compute_full_loss, name=name
    )
    return GraphHead(head, loss_reduction)


def logistic_regression_head(
    weight_column: WeightColumn = None,
    loss_reduction: str = Reduction.SUM_OVER_BATCH_SIZE,
    name: str | None = None,
) -> GraphHead:
    return GraphHead(LogisticRegressionHead(weight_column, name=name), loss_reduction)


def classification_head(
    n_classes: int, weight_column: WeightColumn, label_vocabulary: Vocabulary, loss_reduction: str
) -> GraphHead:
    return GraphHead(head_for(n_classes, weight_column, label_vocabulary), loss_reduction)


# Programs import these from the module behind the ready-made estimators, which sum the losses.
summed_binary_head, summed_multi_class_head, summed_regression_head = (
    functools.partial(make, loss_reduction=Reduction.SUM)
    for make in (binary_classification_head, multi_class_head, regression_head)
)
