"""Several heads on one model, each with its share of the logits and its own labels."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Generic, Protocol, TypeVar

from jflow.estimator.heads.base import Head, Labels, Penalties, Training, regularized, summarize
from jflow.estimator.heads.checks import Inputs, checked_logits
from jflow.estimator.heads.keys import MetricKeys
from jflow.estimator.signatures import DEFAULT_KEY, PredictOutput
from jflow.estimator.specs import EstimatorSpec, ModeKeys
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers.keras.metrics.means import Mean
from jflow.layers.keras.metrics.metric import Metric
from jflow.layers.metrics.means import mean
from jflow.ops.basic import no_op
from jflow.ops.maths.binary import add_n

Logits = TensorLike | Mapping[str, TensorLike]
LabelsByHead = Mapping[str, Labels] | None


class AnyHead(Protocol):
    """What the heads of both generations have."""

    @property
    def name(self) -> str | None: ...

    @property
    def logits_dimension(self) -> int: ...

    @property
    def create_estimator_spec(self) -> Callable[..., EstimatorSpec]: ...


Member = TypeVar("Member", bound=AnyHead)


class Heads(Generic[Member]):
    """The loss is the weighted sum of the heads'. A prediction's key is `(head's name, key)`."""

    def __init__(
        self, heads: Sequence[Member], head_weights: Sequence[float] | None = None
    ) -> None:
        if not heads or not all(head.name for head in heads):
            raise ValueError("heads must be one or more heads, each of which has a name.")
        if head_weights and len(head_weights) != len(heads):
            raise ValueError(f"There are {len(heads)} heads, but {len(head_weights)} head_weights.")
        self._heads, self._names = list(heads), [str(head.name) for head in heads]
        self._head_weights = list(head_weights or [1.0] * len(heads))

    @property
    def name(self) -> str:
        return "_".join(self._names)

    @property
    def logits_dimension(self) -> int:
        return sum(head.logits_dimension for head in self._heads)

    def _shares(
        self, logits: Logits, labels: LabelsByHead
    ) -> list[tuple[Member, TensorLike, Labels]]:
        if not isinstance(logits, Mapping):
            whole = checked_logits(logits, self.logits_dimension)
            ends = itertools.accumulate((head.logits_dimension for head in self._heads), initial=0)
            spans = zip(self._names, itertools.pairwise(ends))
            logits = {name: whole[..., start:end] for name, (start, end) in spans}
        labels = dict.fromkeys(self._names) if labels is None else labels
        for what, given in (("logits", logits), ("labels", labels)):
            if not isinstance(given, Mapping) or not given.keys() >= set(self._names):
                raise ValueError(f"The {what} must be a dictionary with the keys {self._names}.")
        return [(head, logits[name], labels[name]) for head, name in zip(self._heads, self._names)]

    def _total(self, losses: Iterable[Tensor], penalties: Penalties) -> Tensor:
        terms = [loss * weight for loss, weight in zip(losses, self._head_weights)]
        return regularized(add_n(terms), penalties)

    def _joined(self, each: Iterable[Mapping[str, Tensor]]) -> dict[tuple[str, str], Tensor]:
        pairs = zip(self._names, each)
        return {(name, key): value for name, found in pairs for key, value in found.items()}

    def _merged_spec(
        self,
        features: Inputs,
        mode: str,
        logits: Logits,
        labels: LabelsByHead,
        minimize: Callable[[Tensor], Operation | Tensor],
        penalties: Penalties,
    ) -> EstimatorSpec:
        specs = [
            head.create_estimator_spec(
                features=features, mode=mode, logits=x, labels=y, train_op_fn=lambda loss: no_op()
            )
            for head, x, y in self._shares(logits, labels)
        ]
        predictions = self._joined(spec.predictions for spec in specs)
        if mode == ModeKeys.PREDICT:
            outputs = {
                name if key == DEFAULT_KEY else f"{name}/{key}": output
                for name, spec in zip(self._names, specs)
                for key, output in spec.export_outputs.items()
            }
            outputs |= {DEFAULT_KEY: outputs[self._names[0]], "predict": PredictOutput(predictions)}
            return EstimatorSpec(mode, predictions, export_outputs=outputs)
        loss = self._total((spec.loss for spec in specs), penalties)
        if mode == ModeKeys.TRAIN:
            summarize(loss, penalties)
            return EstimatorSpec(mode, predictions, loss, minimize(loss))
        metrics = {key: pair for spec in specs for key, pair in spec.eval_metric_ops.items()}
        metrics |= {key: mean(spec.loss) for key, spec in zip(self._loss_keys(), specs)}
        if penalties:
            metrics[self._penalty_key()] = mean(add_n(list(penalties)))
        return EstimatorSpec(mode, predictions, loss, eval_metric_ops=metrics)

    def _loss_keys(self) -> list[str]:
        return [f"{MetricKeys.LOSS}/{name}" for name in self._names]

    def _penalty_key(self) -> str:
        return f"{MetricKeys.LOSS_REGULARIZATION}/{self.name}"


class MultiHead(Heads[Head], Head):
    @property
    def loss_reduction(self) -> str:
        if len(found := {head.loss_reduction for head in self._heads}) > 1:
            raise ValueError(f"The heads must have one loss_reduction, not {sorted(found)}.")
        return found.pop()

    def loss(
        self,
        labels: LabelsByHead,
        logits: Logits,
        features: Inputs | None = None,
        mode: str | None = None,
        regularization_losses: Penalties = None,
    ) -> Tensor:
        losses = (head.loss(y, x, features, mode) for head, x, y in self._shares(logits, labels))
        return self._total(losses, regularization_losses)

    def predictions(
        self, logits: Logits, keys: Sequence[str] | None = None
    ) -> dict[tuple[str, str], Tensor]:
        """Give every prediction, whatever `keys` says, as TensorFlow does."""
        return self._joined(head.predictions(x) for head, x, _ in self._shares(logits, None))

    def metrics(self, regularization_losses: Penalties = None) -> dict[str, Metric]:
        keys = self._loss_keys() + [self._penalty_key()] * bool(regularization_losses)
        return {key: Mean() for key in keys}

    def update_metrics(
        self,
        eval_metrics: dict[str, Metric],
        features: Inputs,
        logits: Logits,
        labels: LabelsByHead,
        regularization_losses: Penalties = None,
    ) -> dict[str, Metric]:
        """The metrics of each head are new on every call, as in TensorFlow."""
        if regularization_losses:
            eval_metrics[self._penalty_key()].update_state(add_n(list(regularization_losses)))
        for key, (head, x, y) in zip(self._loss_keys(), self._shares(logits, labels)):
            eval_metrics[key].update_state(head.loss(y, x, features))
            eval_metrics |= head.update_metrics(head.metrics(), features, x, y)
        return eval_metrics

    def _spec(
        self,
        features: Inputs,
        mode: str,
        logits: Logits,
        labels: LabelsByHead,
        training: Training,
        penalties: Penalties,
    ) -> EstimatorSpec:
        def train_op(loss: Tensor) -> Operation:
            return training.train_op(loss, self.loss_reduction)

        return self._merged_spec(features, mode, logits, labels, train_op, penalties)
