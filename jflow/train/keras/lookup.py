"""Finding an optimizer by its name or its configuration."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from jflow.layers.keras.objects import deserialize_keras_object
from jflow.train.keras import optimizers
from jflow.train.keras.legacy import Optimizer as LegacyOptimizer
from jflow.train.keras.legacy import TFOptimizer
from jflow.train.keras.optimizer import OptimizerV2
from jflow.train.optimizer import Optimizer

_NAMES = "Adadelta", "Adagrad", "Adam", "Adamax", "Ftrl", "Nadam", "RMSprop", "SGD"
_KNOWN = {name.lower(): getattr(optimizers, name) for name in _NAMES}


def deserialize(
    config: Mapping[str, Any], custom_objects: Mapping[str, object] | None = None
) -> OptimizerV2 | LegacyOptimizer:
    name = config["class_name"]
    known = {name: _KNOWN[name.lower()]} if name.lower() in _KNOWN else {}
    return deserialize_keras_object(dict(config), known, custom_objects, "optimizer")


def get(identifier: object) -> OptimizerV2 | LegacyOptimizer:
    """Take a Keras optimizer, one of `tf.train`, a name in any case, or a configuration."""
    if isinstance(identifier, OptimizerV2 | LegacyOptimizer):
        return identifier
    if isinstance(identifier, Optimizer):
        return TFOptimizer(identifier)
    if isinstance(identifier, str):
        return deserialize({"class_name": identifier, "config": {}})
    if isinstance(identifier, dict):
        return deserialize(identifier)
    raise ValueError(f"Expected an optimizer, its name or its configuration, not {identifier!r}.")
