"""`Objective`: the losses and metrics that `compile` was given, matched to a model's outputs."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jflow.graph.arguments import accepts
from jflow.graph.composite import is_tensor
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.keras.per_output import per_output
from jflow.layers.keras import losses
from jflow.layers.keras.metrics import lookup
from jflow.layers.keras.metrics.means import Mean, MeanMetricWrapper
from jflow.layers.keras.metrics.metric import Metric
from jflow.layers.naming import unique_among
from jflow.layers.weighting import with_rank_of
from jflow.ops.maths.casts import cast
from jflow.platform import logging

LossFunction = Callable[..., Tensor]

_SHORT_NAMES = {"acc": "acc", "accuracy": "acc", "ce": "ce", "crossentropy": "ce"}
_BY_SHORT_NAME: dict[str, tuple[LossFunction, ...]] = {
    "acc": (
        losses.binary_accuracy,
        losses.sparse_categorical_accuracy,
        losses.categorical_accuracy,
    ),
    "ce": (
        losses.binary_crossentropy,
        losses.sparse_categorical_crossentropy,
        losses.categorical_crossentropy,
    ),
}


@dataclasses.dataclass
class Settings:
    """The arguments of `compile`. Here a model does not take their variables for its weights."""

    metrics: Any = None
    weighted_metrics: Any = None
    loss_weights: Any = None
    target_tensors: Any = None
    session_arguments: dict[str, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Endpoint:
    """An output that has a loss.

    Attributes:
      place: its position among the model's outputs.
      target: the tensor that `target_tensors` gave it.
      mean: the running mean of its loss, if the model has other outputs.
    """

    place: int
    name: str
    shape: Shape
    loss: LossFunction
    loss_weight: TensorLike
    is_temporal: bool
    target: Tensor | None
    mean: Metric | None = None
    metrics: list[Metric] = dataclasses.field(default_factory=list)
    weighted_metrics: list[Metric] = dataclasses.field(default_factory=list)

    @property
    def function(self) -> LossFunction:
        return getattr(self.loss, "fn", self.loss)

    @property
    def is_fed(self) -> bool:
        return self.target is None or self.target.op.type == "Placeholder"


class Objective:
    """`taken` has the names of the metrics that the model's layers add."""

    def __init__(
        self,
        names: list[str],
        shapes: list[Shape],
        loss: object,
        sample_weight_mode: object,
        settings: Settings,
        taken: Sequence[str],
    ) -> None:
        self.loss_functions = _loss_functions(loss, names)
        if not isinstance(settings.loss_weights, Mapping | list | tuple | None):
            raise TypeError(
                f"loss_weights must be a list or a dict, not {settings.loss_weights!r}."
            )
        weights = per_output("loss_weights", settings.loss_weights, names, 1.0)
        modes = per_output("sample_weight_mode", sample_weight_mode, names)
        if unknown := [mode for mode in modes if mode not in (None, "samplewise", "temporal")]:
            raise ValueError(f"sample_weight_mode must be None or 'temporal', not {unknown[0]!r}.")
        targets = _target_tensors(settings.target_tensors, names)
        self.endpoints = [
            Endpoint(
                at, name, shapes[at], function, weights[at], modes[at] == "temporal", targets[at]
            )
            for at, (name, function) in enumerate(zip(names, self.loss_functions))
            if function is not None
        ]
        self._has_many = len(names) > 1
        for endpoint in self.endpoints if self._has_many else ():
            endpoint.mean = Mean(f"{endpoint.name}_loss")
        self.means = [endpoint.mean for endpoint in self.endpoints if endpoint.mean]
        self.metrics: list[Metric] = []
        self._taken = {"loss", *taken, *(mean.name for mean in self.means)}
        plain = _metrics_per_output("metrics", settings.metrics, names)
        weighted = _metrics_per_output("weighted_metrics", settings.weighted_metrics, names)
        for end in self.endpoints:
            end.metrics = self._metrics(end, plain[end.place], "")
            end.weighted_metrics = self._metrics(end, weighted[end.place], "weighted_")

    def _metrics(self, endpoint: Endpoint, given: list[object], prefix: str) -> list[Metric]:
        """Of those that have one name only the last is kept, as in TensorFlow."""
        prefix = f"{endpoint.name}_{prefix}" if self._has_many else prefix
        metrics = []
        for name, found in dict(_named(endpoint, each) for each in given).items():
            metric = found if isinstance(found, Metric) else MeanMetricWrapper(found, name)
            metric._name = unique_among(prefix + name, self._taken)
            self._taken.add(metric.name)
            metrics.append(metric)
        self.metrics += metrics
        return metrics

    def measure(
        self,
        outputs: Sequence[Tensor],
        targets: Sequence[Tensor],
        weights: Sequence[Tensor | None],
        penalties: Sequence[Tensor],
    ) -> list[Tensor]:
        """Give the total loss, and then the results of `means` and of `metrics` after this batch.

        There is a target and a weight for each endpoint. `penalties` are the layers' own losses.
        """
        terms, means, results = [], [], []
        for endpoint, target, weight in zip(self.endpoints, targets, weights):
            output = outputs[endpoint.place]
            if (mask := getattr(output, "_keras_mask", None)) is not None:
                mask = cast(mask, output.dtype)
                weight = mask if weight is None else _masked(cast(weight, mask.dtype), mask)
            with name_scope("loss"), name_scope(f"{endpoint.name}_loss"):
                loss = endpoint.loss(target, output, sample_weight=weight)
                means += [endpoint.mean(loss)] if endpoint.mean else []
                reduction = getattr(endpoint.loss, "reduction", losses.Reduction.AUTO)
                terms.append(endpoint.loss_weight * losses.replicas_share(loss, reduction))
            with name_scope("metrics"):
                results += [m(target, output, sample_weight=mask) for m in endpoint.metrics]
                results += [
                    m(target, output, sample_weight=weight) for m in endpoint.weighted_metrics
                ]
        with name_scope("loss"):
            terms += [losses.replicas_share(_sum(penalties))] if penalties else []
            if not terms:
                raise ValueError("The model has no loss. Give compile one, or call add_loss.")
            return [_sum(terms), *means, *results]


def _sum(terms: Sequence[Tensor]) -> Tensor:
    first = convert(terms[0])
    return sum((cast(term, first.dtype) for term in terms[1:]), first)


def _masked(weight: Tensor, mask: Tensor) -> Tensor:
    return with_rank_of(weight, mask) * mask


def _named(endpoint: Endpoint, given: object) -> tuple[str, LossFunction]:
    if isinstance(given, str) and (name := _SHORT_NAMES.get(given)):
        return name, _suited(endpoint, *_BY_SHORT_NAME[name])
    metric = lookup.get(given)
    return getattr(metric, "name", getattr(metric, "__name__", type(metric).__name__)), metric


def _suited(endpoint: Endpoint, *choices: LossFunction) -> LossFunction:
    """Choose the binary, the sparse or the categorical form of a metric."""
    binary, sparse, categorical = choices
    if (endpoint.shape or ())[-1:] == (1,) or endpoint.function is losses.binary_crossentropy:
        return binary
    return sparse if endpoint.function is losses.sparse_categorical_crossentropy else categorical


def _loss_functions(loss: object, names: list[str]) -> list[LossFunction | None]:
    if isinstance(loss, Mapping) and loss and (missing := [n for n in names if n not in loss]):
        logging.warning("The outputs %s have no loss, so they will take no targets.", missing)
    return [_loss_function(each) for each in per_output("loss", loss, names)]


def _loss_function(given: object) -> LossFunction | None:
    found = losses.get(given)
    if found is None or isinstance(found, losses.Loss):
        return found
    if not hasattr(found, "__name__") and accepts(found, "sample_weight"):
        return found
    return losses.LossFunctionWrapper(found, name=getattr(found, "__name__", None))


def _target_tensors(given: object, names: list[str]) -> list[Tensor | None]:
    if is_tensor(given):
        given = [given]
    elif not isinstance(given, Mapping | list | tuple | None):
        raise TypeError(f"target_tensors must be a tensor, a list or a dict, not {given!r}.")
    found = per_output("target_tensors", given or None, names)
    return [None if target is None else convert(target) for target in found]


def _metrics_per_output(argument: str, given: object, names: list[str]) -> list[list[object]]:
    if not isinstance(given, Mapping | list | tuple | None):
        raise TypeError(f"{argument} must be a list or a dict, not {given!r}.")
    if isinstance(given, Mapping) or any(isinstance(each, list) for each in given or ()):
        found = per_output(argument, given, names, [])
        return [each if isinstance(each, list) else [each] for each in found]
    if len(names) == 1:
        return [list(given or ())]
    return [[lookup.clone_metric(each) for each in given or ()] for _ in names]
