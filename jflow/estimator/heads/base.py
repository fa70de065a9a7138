"""`Head`, and what the heads with one kind of label have in common."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from jflow.estimator.heads import checks, measures
from jflow.estimator.heads.checks import Inputs, WeightColumn
from jflow.estimator.heads.keys import MetricKeys
from jflow.estimator.heads.measures import LABELS, LOSSES, Measure
from jflow.estimator.signatures import DEFAULT_KEY, ExportOutput, PredictOutput
from jflow.estimator.specs import EstimatorSpec, ModeKeys, call_with_wanted, parameters_of
from jflow.graph.composite import SparseTensor
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers.keras.losses import Reduction, compute_weighted_loss, replicas_share
from jflow.layers.keras.metrics.means import Mean
from jflow.layers.keras.metrics.metric import Metric
from jflow.ops.basic import group
from jflow.ops.maths.binary import add_n
from jflow.ops.summaries.builders import scalar
from jflow.ops.variables.variable import Variable
from jflow.train.keras.optimizer import OptimizerV2

Labels = TensorLike | SparseTensor | None
Predictions = dict[str, Tensor]
Penalties = Sequence[Tensor] | None
LossFn = Callable[..., Tensor] | None
TrainOpFn = Callable[[Tensor], Operation | Tensor]


class Head(abc.ABC):
    """Turns logits into an `EstimatorSpec`, with Keras's metrics and optimizers."""

    @property
    @abc.abstractmethod
    def name(self) -> str | None: ...

    @property
    @abc.abstractmethod
    def logits_dimension(self) -> int: ...

    @property
    @abc.abstractmethod
    def loss_reduction(self) -> str: ...

    @abc.abstractmethod
    def loss(
        self,
        labels: Any,
        logits: Any,
        features: Inputs | None = None,
        mode: str | None = None,
        regularization_losses: Penalties = None,
    ) -> Tensor: ...

    @abc.abstractmethod
    def predictions(self, logits: Any, keys: Sequence[str] | None = None) -> dict[Any, Tensor]: ...

    @abc.abstractmethod
    def metrics(self, regularization_losses: Penalties = None) -> dict[str, Metric]: ...

    @abc.abstractmethod
    def update_metrics(
        self,
        eval_metrics: dict[str, Metric],
        features: Inputs,
        logits: Any,
        labels: Any,
        regularization_losses: Penalties = None,
    ) -> dict[str, Metric]: ...

    def _summary_key(self, key: str) -> str:
        return f"{key}/{self.name}" if self.name else key

    def create_estimator_spec(
        self,
        features: Inputs,
        mode: str,
        logits: Any,
        labels: Any = None,
        optimizer: OptimizerV2 | None = None,
        trainable_variables: Sequence[Variable] | None = None,
        train_op_fn: TrainOpFn | None = None,
        update_ops: Sequence[Operation] | None = None,
        regularization_losses: Penalties = None,
    ) -> EstimatorSpec:
        """To train, give either `optimizer` and `trainable_variables`, or `train_op_fn`."""
        training = Training(optimizer, trainable_variables, train_op_fn, update_ops)
        return self._spec(features, mode, logits, labels, training, regularization_losses)

    def _spec(
        self,
        features: Inputs,
        mode: str,
        logits: Any,
        labels: Any,
        training: Training,
        penalties: Penalties,
    ) -> EstimatorSpec:
        if (for_tpu := getattr(self, "_create_tpu_estimator_spec", None)) is None:
            raise NotImplementedError(f"{type(self).__name__} must define create_estimator_spec.")
        return for_tpu(features, mode, logits, labels, *training, penalties).as_estimator_spec()


class Training(NamedTuple):
    optimizer: OptimizerV2 | None
    variables: Sequence[Variable] | None
    train_op_fn: TrainOpFn | None
    update_ops: Sequence[Operation] | None

    def train_op(self, loss: Tensor, reduction: str) -> Operation:
        require_one(self.optimizer, self.train_op_fn)
        if not isinstance(self.update_ops, list | tuple | None):
            raise ValueError(f"update_ops must be a list, not {self.update_ops!r}.")
        with name_scope(""), name_scope("training"):
            step = self.train_op_fn(loss) if self.train_op_fn else self._minimize(loss, reduction)
            return group(step, *(self.update_ops or ()))

    def _minimize(self, loss: Tensor, reduction: str) -> Operation:
        if not isinstance(self.optimizer, OptimizerV2):
            raise ValueError(
                f"This head needs one of tf.keras.optimizers, not {self.optimizer!r}. For one of "
                "tf.train, pass train_op_fn."
            )
        if not isinstance(self.variables, list | tuple):
            raise ValueError(f"trainable_variables must be a list, not {self.variables!r}.")
        return group(self.optimizer.get_updates(replicas_share(loss, reduction), self.variables))


def require_one(optimizer: object, train_op_fn: object) -> None:
    if (optimizer is None) == (train_op_fn is None):
        raise ValueError("To train, a head needs exactly one of optimizer and train_op_fn.")


def regularized(loss: Tensor, penalties: Penalties) -> Tensor:
    return loss + add_n(list(penalties)) if penalties else loss


def summarize(loss: Tensor, penalties: Penalties, suffix: str = "") -> None:
    with name_scope(""):
        scalar(MetricKeys.LOSS + suffix, loss)
        if penalties:
            scalar(MetricKeys.LOSS_REGULARIZATION + suffix, add_n(list(penalties)))


class Scores(NamedTuple):
    """A batch's losses before they are weighed, and its labels as numbers."""

    losses: Tensor
    weights: Tensor | float
    labels: Tensor


class SingleHead(Head):
    """A subclass says what it predicts, how it reads labels, and its loss and its measures."""

    _has_loss_per_logit = False

    def __init__(
        self,
        width: int,
        weight_column: WeightColumn,
        loss_reduction: str,
        loss_fn: LossFn,
        name: str | None,
    ) -> None:
        if loss_reduction not in Reduction.all() or loss_reduction == Reduction.NONE:
            raise ValueError(
                f"loss_reduction must be 'sum' or 'sum_over_batch_size', not {loss_reduction!r}."
            )
        if loss_fn is not None:
            names = set(parameters_of(loss_fn)) - {"features", "loss_reduction"}
            if names != {"labels", "logits"}:
                raise ValueError(
                    f"loss_fn must take labels and logits, and may take features, not {names}."
                )
        self._width, self._weight_column, self._name = width, weight_column, name
        self._loss_reduction, self._loss_fn = loss_reduction, loss_fn

    name = property(lambda self: self._name)
    logits_dimension = property(lambda self: self._width)
    loss_reduction = property(lambda self: self._loss_reduction)

    @abc.abstractmethod
    def _predictions(self, logits: Tensor) -> Predictions: ...

    @abc.abstractmethod
    def _outputs(self, predictions: Predictions) -> Mapping[str, ExportOutput]:
        """Give the export outputs, of which the first is the default."""

    @abc.abstractmethod
    def _targets(self, labels: Labels, logits: Tensor) -> Tensor:
        """Check and convert the labels, giving them the rank of the logits."""

    @abc.abstractmethod
    def _losses(self, targets: Tensor, logits: Tensor) -> Tensor: ...

    @abc.abstractmethod
    def _own_measures(self) -> dict[str, Measure]: ...

    def _measures(self) -> dict[str, Measure]:
        found = {MetricKeys.LOSS_MEAN: measures.mean(LOSSES)} | self._own_measures()
        return {self._summary_key(key): measure for key, measure in found.items()}

    def _scores(self, features: Inputs | None, logits: TensorLike, labels: Labels) -> Scores:
        logits = checks.checked_logits(logits, self._width)
        targets = self._targets(labels, logits)
        width = self._width if self._has_loss_per_logit else 1
        if self._loss_fn is None:
            losses = self._losses(targets, logits)
        else:
            given = call_with_wanted(
                self._loss_fn, labels=targets, logits=logits, features=features
            )
            problem = f"loss_fn must give the shape [batch_size, ..., {width}]."
            losses = checks.beside(logits, convert(given), width, problem)
        weights = checks.example_weights(features, self._weight_column, logits, width)
        return Scores(losses, weights, targets)

    def _measured(
        self, scores: Scores, predictions: Predictions
    ) -> list[tuple[str, Measure, list[Tensor | float]]]:
        tensors = predictions | {LABELS: scores.labels, LOSSES: scores.losses}
        listed = self._measures().items()
        return [(key, each, [*each.arguments(tensors), scores.weights]) for key, each in listed]

    def _serving_spec(self, predictions: Predictions) -> EstimatorSpec:
        outputs = {**self._outputs(predictions), "predict": PredictOutput(predictions)}
        outputs[DEFAULT_KEY] = next(iter(outputs.values()))
        return EstimatorSpec(ModeKeys.PREDICT, predictions, export_outputs=outputs)

    def loss(
        self,
        labels: Labels,
        logits: TensorLike,
        features: Inputs | None = None,
        mode: str | None = None,
        regularization_losses: Penalties = None,
    ) -> Tensor:
        with name_scope("losses"):
            losses, weights, _ = self._scores(features, logits, labels)
            loss = compute_weighted_loss(losses, weights, self._loss_reduction)
            return regularized(loss, regularization_losses)

    def predictions(self, logits: TensorLike, keys: Sequence[str] | None = None) -> Predictions:
        with name_scope("predictions"):
            found = self._predictions(checks.checked_logits(logits, self._width))
        if unknown := [key for key in keys or () if key not in found]:
            raise ValueError(f"This head predicts {sorted(found)}, not {unknown}.")
        return {key: found[key] for key in keys or found}

    def metrics(self, regularization_losses: Penalties = None) -> dict[str, Metric]:
        with name_scope("metrics"):
            made = {key: measure.metric() for key, measure in self._measures().items()}
            if regularization_losses:
                made[self._summary_key(MetricKeys.LOSS_REGULARIZATION)] = Mean()
        return made

    def update_metrics(
        self,
        eval_metrics: dict[str, Metric],
        features: Inputs,
        logits: TensorLike,
        labels: Labels,
        regularization_losses: Penalties = None,
    ) -> dict[str, Metric]:
        scores = self._scores(features, logits, labels)
        for key, _, arguments in self._measured(scores, self.predictions(logits)):
            eval_metrics[key].update_state(*arguments)
        if regularization_losses:
            total = add_n(list(regularization_losses))
            eval_metrics[self._summary_key(MetricKeys.LOSS_REGULARIZATION)].update_state(total)
        return eval_metrics

    def _spec(
        self,
        features: Inputs,
        mode: str,
        logits: TensorLike,
        labels: Labels,
        training: Training,
        penalties: Penalties,
    ) -> EstimatorSpec:
        with name_scope(self._name, "head"):
            predictions = self.predictions(logits)
            if mode == ModeKeys.PREDICT:
                return self._serving_spec(predictions)
            loss = self.loss(labels, logits, features, mode, penalties)
            if mode == ModeKeys.EVAL:
                metrics = self.metrics(penalties)
                self.update_metrics(metrics, features, logits, labels, penalties)
                return EstimatorSpec(mode, predictions, loss, eval_metric_ops=metrics)
        summarize(loss, penalties, self._summary_key(""))
        return EstimatorSpec(mode, predictions, loss, training.train_op(loss, self.loss_reduction))
