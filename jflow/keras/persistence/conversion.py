"""Converting stored weights from the layouts of cuDNN, Theano and Keras 1."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jflow.keras.network import Network
from jflow.layers.base import Layer
from jflow.layers.keras.wrappers import Bidirectional, TimeDistributed
from jflow.ops.variables.variable import Variable

Arrays = list[np.ndarray]

# How many of a convolutional layer's first weights are kernels.
_KERNELS = {"Conv1D": 1, "Conv2D": 1, "Conv3D": 1, "Conv2DTranspose": 1, "ConvLSTM2D": 2}
# Keras 1 kept three weights for each gate. These are the gates' places, in today's order.
_GATES = {"GRU": (0, 1, 2), "LSTM": (0, 2, 1, 3), "ConvLSTM2D": (0, 2, 1, 3)}


class Origin(NamedTuple):
    is_keras_1: bool
    is_theano: bool


def stored_order(layer: Layer) -> list[Variable]:
    """List a layer's weights as a file does. Freezing a part of it changes the order."""
    return layer.trainable_weights + layer.non_trainable_weights


def converted(layer: Layer, arrays: Arrays, origin: Origin) -> Arrays:
    """Give `arrays` as `layer` needs them. Those that fit no known layout are left as they are."""
    if isinstance(layer, Bidirectional):
        half = len(arrays) // 2
        forward = converted(layer.forward_layer, arrays[:half], origin)
        return forward + converted(layer.backward_layer, arrays[half:], origin)
    if isinstance(layer, TimeDistributed):
        return converted(layer.layer, arrays, origin)
    if isinstance(layer, Network):
        return _converted_within(layer, arrays, origin)
    kind = type(layer).__name__
    if origin.is_keras_1 and kind in _GATES and len(arrays) == 3 * len(_GATES[kind]):
        arrays = [np.concatenate([arrays[3 * g + i] for g in _GATES[kind]], -1) for i in range(3)]
    if kind in _KERNELS:
        kernels = zip(arrays[: _KERNELS[kind]], layer.weights)
        return [_kernel(layer, *pair, origin) for pair in kernels] + arrays[_KERNELS[kind] :]
    if kind.removeprefix("CuDNN") in ("LSTM", "GRU") and len(arrays) == len(layer.weights) == 3:
        return _recurrent(layer, *arrays)
    return arrays


def _converted_within(model: Network, arrays: Arrays, origin: Origin) -> Arrays:
    if len(weights := stored_order(model)) != len(arrays):
        return arrays
    stored = dict(zip(weights, arrays))
    result = dict(stored)
    for layer in model.layers:
        own = [weight for weight in stored_order(layer) if weight in stored]
        result.update(zip(own, converted(layer, [stored[weight] for weight in own], origin)))
    return list(result.values())


def _kernel(layer: Layer, kernel: np.ndarray, weight: Variable, origin: Origin) -> np.ndarray:
    wanted, kind = tuple(weight.shape.as_list()), type(layer).__name__
    if origin.is_keras_1 and kind == "Conv1D" and kernel.ndim == 4:
        is_window_first = kernel.shape == (wanted[0], 1, *wanted[1:])
        kernel = (kernel if is_window_first else kernel.transpose(2, 3, 1, 0))[:, 0]
    elif origin.is_keras_1 and kernel.ndim == len(wanted):
        if getattr(layer, "data_format", None) == "channels_first":
            kernel = kernel.transpose(*range(2, kernel.ndim), 1, 0)
        if kind == "Conv2DTranspose":
            kernel = kernel.swapaxes(2, 3)
    if origin.is_theano:  # Its convolutions flip the window, and TensorFlow's do not.
        kernel = np.flip(kernel, tuple(range(kernel.ndim - 2)))
    if kernel.ndim == 4 and kernel.shape != wanted == kernel.transpose(3, 2, 0, 1).shape:
        kernel = kernel.transpose(3, 2, 0, 1)
    return kernel


def _recurrent(layer: Layer, kernel: np.ndarray, recurrent: np.ndarray, bias: np.ndarray) -> Arrays:
    """Convert to or from cuDNN, which has two biases and keeps each gate's matrix transposed."""
    shapes = [tuple(weight.shape.as_list()) for weight in layer.weights]
    if [kernel.shape, recurrent.shape] != shapes[:2] or bias.shape == shapes[2]:
        return [kernel, recurrent, bias]
    units, width = recurrent.shape
    kind = type(layer).__name__
    plain = (width,) if kind.endswith("LSTM") else (2, width)

    def each_gate(matrix: np.ndarray, change: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return np.hstack([change(gate) for gate in np.hsplit(matrix, width // units)])

    if (bias.shape, shapes[2]) == ((2 * width,), plain):
        halves = bias.reshape(2, width)
        matrices = [each_gate(m, lambda g: g.reshape(g.shape[::-1]).T) for m in (kernel, recurrent)]
        return [*matrices, halves.sum(0) if kind == "LSTM" else halves]
    if (bias.shape, shapes[2]) == (plain, (2 * width,)):
        matrices = [each_gate(m, lambda g: g.T.reshape(g.shape)) for m in (kernel, recurrent)]
        return [*matrices, np.tile(bias / 2, 2) if kind == "CuDNNLSTM" else bias.ravel()]
    if kind.endswith("GRU"):
        raise ValueError(
            f"Layer {layer.name} and the stored GRU differ in reset_after. A CuDNNGRU matches "
            "GRU(reset_after=True, recurrent_activation='sigmoid')."
        )
    return [kernel, recurrent, bias]
