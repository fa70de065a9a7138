"""Kernels made by Theano, which convolves where TensorFlow correlates."""

from __future__ import annotations

import numpy as np

from jflow.keras.network import Network
from jflow.layers.keras.values import get_value, set_value
from jflow.layers.standard.convolutional import Conv1D, Conv2D, Conv2DTranspose, Conv3D


def convert_kernel(kernel: np.ndarray) -> np.ndarray:
    """Reverse each spatial axis."""
    if not 3 <= np.ndim(kernel) <= 5:
        raise ValueError(f"A kernel has 3 to 5 axes, but this has the shape {np.shape(kernel)}.")
    return np.flip(kernel, tuple(range(np.ndim(kernel) - 2))).copy()


def convert_all_kernels_in_model(model: Network) -> None:
    for layer in model.layers:
        if type(layer) in (Conv1D, Conv2D, Conv3D, Conv2DTranspose):
            kernel = vars(layer)["kernel"]
            set_value(kernel, convert_kernel(get_value(kernel)))
