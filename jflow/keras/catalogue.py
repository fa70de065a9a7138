"""Every layer that a Keras configuration may name."""

from __future__ import annotations

from jflow.keras import model, op_layer, premade, sequential, side_layers
from jflow.layers.base import Layer
from jflow.layers.keras import (
    cells,
    conv_lstm,
    core,
    cudnn,
    inputs,
    local,
    merging,
    recurrent,
    reshaping,
    wrappers,
)
from jflow.layers.keras.metrics.means import Mean
from jflow.layers.standard import batch_norm, convolutional, dense, noise, pooling

_STANDARD = batch_norm, convolutional, dense, noise, pooling
_KERAS = cells, conv_lstm, core, cudnn, inputs, local, merging, recurrent, reshaping, wrappers
LAYERS = {
    name: value
    for module in (*_STANDARD, *_KERAS, model, op_layer, premade, sequential, side_layers)
    for name, value in vars(module).items()
    if isinstance(value, type) and issubclass(value, Layer)
} | {"Mean": Mean}
