"""The inputs and the signatures of a model that is exported for training or evaluation."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from jflow.estimator.input_functions import features_and_labels
from jflow.estimator.signatures import PredictOutput, named, placeholders_like
from jflow.estimator.specs import EstimatorSpec
from jflow.graph.conversion import constant, convert
from jflow.graph.graph import Graph
from jflow.graph.operation import Operation
from jflow.graph.scopes import control_dependencies
from jflow.graph.tensor import Tensor

Tensors = Tensor | dict[str, Tensor]
LOSS, PREDICTIONS, METRICS = "loss", "predictions", "metrics"
VALUE, UPDATE = "/value", "/update_op"


class SupervisedInputReceiver(NamedTuple):
    features: Tensors
    labels: Tensors
    receiver_tensors: Tensors


def build_raw_supervised_input_receiver_fn(
    features: Tensors, labels: Tensors, default_batch_size: int | None = None
) -> Callable[[], SupervisedInputReceiver]:
    """Make a function that gives placeholders like these tensors."""
    sides = named("feature", features, "input"), named("label", labels, "label")
    if shared := sides[0].keys() & sides[1].keys():
        raise ValueError(f"{sorted(shared)} name both features and labels. Rename one of each.")

    def supervised_input_receiver_fn() -> SupervisedInputReceiver:
        x, y = (placeholders_like(side, default_batch_size) for side in sides)
        return SupervisedInputReceiver(
            x if isinstance(features, dict) else x["input"],
            y if isinstance(labels, dict) else y["label"],
            x | y,
        )

    return supervised_input_receiver_fn


def build_supervised_input_receiver_fn_from_input_fn(
    input_fn: Callable[..., object], **input_fn_args: object
) -> Callable[[], SupervisedInputReceiver]:
    with Graph().as_default():
        features, labels, _ = features_and_labels(input_fn(**input_fn_args))
    return build_raw_supervised_input_receiver_fn(features, labels)


def _prefixed(prefix: str, key: str) -> str:
    return key if key.startswith(prefix) else f"{prefix}/{key}"


def _as_tensor(update: Operation | Tensor) -> Tensor:
    if not isinstance(update, Operation):
        return convert(update)
    with control_dependencies([update]):
        return constant([], name="metric_op_wrapper")


def outputs_of(spec: EstimatorSpec) -> Mapping[str, Tensor]:
    given = spec.predictions
    predictions = PredictOutput(given if isinstance(given, dict) else {PREDICTIONS: given}).outputs
    found = {LOSS: spec.loss} | {_prefixed(PREDICTIONS, key): x for key, x in predictions.items()}
    for key, (value, update) in spec.eval_metric_ops.items():
        found[_prefixed(METRICS, key) + VALUE] = value
        found[_prefixed(METRICS, key) + UPDATE] = _as_tensor(update)
    return found
