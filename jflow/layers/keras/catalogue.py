"""Making a Keras layer from its class's name and its configuration."""

from __future__ import annotations

from typing import Any

from jflow.layers.base import Layer
from jflow.layers.keras import (
    cells,
    core,
    inputs,
    merging,
    recurrent,
    reshaping,
    sequential,
    wrappers,
)
from jflow.layers.keras.objects import deserialize_keras_object
from jflow.layers.standard import batch_norm, convolutional, dense, noise, pooling

_STANDARD = batch_norm, convolutional, dense, noise, pooling
_KERAS = cells, core, inputs, merging, recurrent, reshaping, sequential, wrappers
_LAYERS = {
    name: value
    for module in (*_STANDARD, *_KERAS)
    for name, value in vars(module).items()
    if isinstance(value, type) and issubclass(value, Layer)
}


def deserialize(config: Any, custom_objects: Any = None) -> Any:
    if isinstance(config, list):
        return [deserialize(item, custom_objects) for item in config]
    return deserialize_keras_object(config, _LAYERS, custom_objects, "layer")
