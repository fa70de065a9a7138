"""`tf.keras.applications`: the networks of Keras-Applications, built from jflow's layers."""

from __future__ import annotations

import functools
import importlib
import inspect
import types
from collections.abc import Callable

import keras_applications


def _on_jflow(function: Callable[..., object]) -> Callable[..., object]:
    @functools.wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        parts = ("backend", "layers", "models", "utils")
        kwargs |= {name: importlib.import_module(f"jflow.keras.{name}") for name in parts}
        # The library keeps this tensor, which would then serve another graph or another mode.
        keras_applications.imagenet_utils._IMAGENET_MEAN = None
        return function(*args, **kwargs)

    return call


def _family(name: str) -> types.SimpleNamespace:
    members = vars(getattr(keras_applications, name)).items()
    return types.SimpleNamespace(
        **{key: _on_jflow(value) for key, value in members if inspect.isfunction(value)}
    )


densenet = _family("densenet")
imagenet_utils = _family("imagenet_utils")
inception_resnet_v2 = _family("inception_resnet_v2")
inception_v3 = _family("inception_v3")
mobilenet = _family("mobilenet")
mobilenet_v2 = _family("mobilenet_v2")
nasnet = _family("nasnet")
resnet = _family("resnet")
resnet_v2 = _family("resnet_v2")
vgg16 = _family("vgg16")
vgg19 = _family("vgg19")
xception = _family("xception")
