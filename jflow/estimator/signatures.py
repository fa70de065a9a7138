"""The inputs and outputs of an exported model, and the signatures that join them."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jflow.graph import dtypes
from jflow.graph.composite import is_tensor
from jflow.graph.eager import EagerTensor
from jflow.graph.tensor import Tensor
from jflow.ops.basic import placeholder
from jflow.ops.parsing.features import parse_example
from jflow.platform import logging
from jflow.train.saved_model import signatures

DEFAULT_KEY = "serving_default"


def named(what: str, tensors: Any, default_name: str) -> dict[Any, Any]:
    found = tensors if isinstance(tensors, dict) else {default_name: tensors}
    for name, tensor in found.items():
        if not is_tensor(tensor):
            raise ValueError(f"The {what} '{name}' must be a tensor, not {tensor!r}.")
    return found


class ExportOutput:
    @abc.abstractmethod
    def as_signature_def(self, receiver_tensors: dict[str, Any]) -> Any:
        """Describe this output with those inputs, or raise ValueError if they do not suit it."""


def _serialized_examples(receiver_tensors: dict[str, Any]) -> Tensor:
    first, *others = receiver_tensors.values()
    if others or first.dtype is not dtypes.string:
        raise ValueError("its input must be one tensor of serialized Examples")
    return first


class ClassificationOutput(ExportOutput):
    def __init__(self, scores: Tensor | None = None, classes: Tensor | None = None) -> None:
        if scores is None and classes is None:
            raise ValueError("ClassificationOutput needs scores, classes or both.")
        if scores is not None and not (is_tensor(scores) and scores.dtype.is_floating):
            raise ValueError(f"Classification scores must be a float tensor, not {scores!r}.")
        if classes is not None and getattr(classes, "dtype", None) is not dtypes.string:
            raise ValueError(f"Classification classes must be a string tensor, not {classes!r}.")
        self.scores, self.classes = scores, classes

    def as_signature_def(self, receiver_tensors: dict[str, Any]) -> Any:
        examples = _serialized_examples(receiver_tensors)
        return signatures.classification_signature_def(examples, self.classes, self.scores)


class RegressionOutput(ExportOutput):
    def __init__(self, value: Tensor) -> None:
        if not (is_tensor(value) and value.dtype.is_floating):
            raise ValueError(f"A regression output must be a float tensor, not {value!r}.")
        self.value = value

    def as_signature_def(self, receiver_tensors: dict[str, Any]) -> Any:
        examples = _serialized_examples(receiver_tensors)
        return signatures.regression_signature_def(examples, self.value)


class PredictOutput(ExportOutput):
    def __init__(self, outputs: Any) -> None:
        self.outputs = {
            "/".join(name) if isinstance(name, tuple) else name: tensor
            for name, tensor in named("prediction", outputs, "output").items()
        }

    def as_signature_def(self, receiver_tensors: dict[str, Any]) -> Any:
        return signatures.predict_signature_def(receiver_tensors, self.outputs)


def with_default_output(outputs: Any, predictions: Any) -> dict[str, ExportOutput]:
    if outputs is None:
        return {DEFAULT_KEY: PredictOutput(predictions)}
    if not isinstance(outputs, dict) or not all(
        isinstance(output, ExportOutput) for output in outputs.values()
    ):
        raise TypeError(f"export_outputs must be a dictionary of ExportOutputs, not {outputs!r}.")
    if len(outputs) > 1 and DEFAULT_KEY not in outputs:
        raise ValueError(f"Of several export_outputs, one must have the key '{DEFAULT_KEY}'.")
    return dict(zip([DEFAULT_KEY], outputs.values())) | outputs


class _Fields(NamedTuple):
    features: Any
    receiver_tensors: dict[str, Any]
    receiver_tensors_alternatives: Any


class TensorServingInputReceiver(_Fields):
    """The placeholders that a server feeds, and the features that the model gets from them."""

    __slots__ = ()

    def __new__(
        cls, features: Any, receiver_tensors: Any, receiver_tensors_alternatives: Any = None
    ) -> Any:
        named("feature", features, "feature")
        alternatives = receiver_tensors_alternatives and {
            name: named("receiver tensor", tensors, "input")
            for name, tensors in receiver_tensors_alternatives.items()
        }
        receivers = named("receiver tensor", receiver_tensors, "input")
        return super().__new__(cls, features, receivers, alternatives)


class ServingInputReceiver(TensorServingInputReceiver):
    """Always gives the model a dictionary, in which a lone tensor has the key "feature"."""

    __slots__ = ()

    def __new__(
        cls, features: Any, receiver_tensors: Any, receiver_tensors_alternatives: Any = None
    ) -> Any:
        features = named("feature", features, "feature")
        return super().__new__(cls, features, receiver_tensors, receiver_tensors_alternatives)


def build_parsing_serving_input_receiver_fn(
    feature_spec: Mapping[str, Any], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    def serving_input_receiver_fn() -> ServingInputReceiver:
        examples = placeholder(dtypes.string, [default_batch_size], "input_example_tensor")
        return ServingInputReceiver(parse_example(examples, feature_spec), {"examples": examples})

    return serving_input_receiver_fn


def placeholders_like(tensors: Mapping[str, Tensor], batch_size: int | None) -> dict[str, Tensor]:
    def like(x: Tensor) -> Tensor:
        name = None if isinstance(x, EagerTensor) else x.op.name
        return placeholder(x.dtype, [batch_size, *x.shape[1:]], name)

    return {key: like(x) for key, x in tensors.items()}


def build_raw_serving_input_receiver_fn(
    features: Mapping[str, Tensor], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    def serving_input_receiver_fn() -> ServingInputReceiver:
        fed = placeholders_like(features, default_batch_size)
        return ServingInputReceiver(fed, dict(fed))

    return serving_input_receiver_fn


def signature_defs(receiver: Any, outputs: dict[str, ExportOutput]) -> dict[str, Any]:
    """Pair every set of inputs with every output that can take it."""
    inputs = {"": receiver.receiver_tensors}
    for name, tensors in (receiver.receiver_tensors_alternatives or {}).items():
        inputs[f"{name}:"] = tensors
    found = {}
    for prefix, tensors in inputs.items():
        for name, output in outputs.items():
            try:
                found[prefix + name] = output.as_signature_def(tensors)
            except ValueError as problem:
                logging.warning("The export leaves out '%s%s': %s.", prefix, name, problem)
    return found
