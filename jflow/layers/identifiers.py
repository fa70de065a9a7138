"""The strings that layers accept in place of an initializer or an activation."""

from __future__ import annotations

import inspect
from typing import Any

from jflow.graph import raw
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers.keras import initializers as small
from jflow.layers.keras.objects import deserialize_keras_object
from jflow.ops.maths import unary
from jflow.ops.nn import activations, softmax
from jflow.ops.variables import initializers


def linear(x: Any) -> Any:
    return x


def exponential(x: TensorLike) -> Tensor:
    return unary.exp(x)


def hard_sigmoid(x: Any) -> Any:
    return raw.Maximum(raw.Minimum(0.2 * x + 0.5, 1.0), 0.0)


ACTIVATIONS: dict[str, Any] = {
    "elu": activations.elu,
    "exponential": exponential,
    "hard_sigmoid": hard_sigmoid,
    "linear": linear,
    "relu": activations.relu,
    "selu": activations.selu,
    "sigmoid": unary.sigmoid,
    "softmax": softmax.softmax,
    "softplus": activations.softplus,
    "softsign": activations.softsign,
    "tanh": unary.tanh,
}

# Keys have no underscores, so that "glorot_uniform" and "GlorotUniform" both match.
INITIALIZERS: dict[str, Any] = {
    "constant": initializers.Constant,
    "glorotnormal": initializers.GlorotNormal,
    "glorotuniform": initializers.GlorotUniform,
    "henormal": initializers.he_normal,
    "heuniform": initializers.he_uniform,
    "identity": initializers.Identity,
    "lecunnormal": initializers.lecun_normal,
    "lecununiform": initializers.lecun_uniform,
    "orthogonal": initializers.Orthogonal,
    "truncatednormal": small.TruncatedNormal,
    "variancescaling": initializers.VarianceScaling,
    **dict.fromkeys(["one", "ones"], initializers.Ones),
    **dict.fromkeys(["zero", "zeros"], initializers.Zeros),
    **dict.fromkeys(["normal", "randomnormal"], small.RandomNormal),
    **dict.fromkeys(["uniform", "randomuniform"], small.RandomUniform),
}


def get_activation(identifier: Any, custom_objects: Any = None) -> Any:
    identifier = "linear" if identifier is None else identifier
    return deserialize_keras_object(identifier, ACTIVATIONS, custom_objects, "activation")


def get_initializer(identifier: Any, custom_objects: Any = None) -> Any:
    """Take None, a function, a class, a name or what `describe` returned."""
    if inspect.isclass(identifier):
        return identifier()
    name = identifier.get("class_name") if isinstance(identifier, dict) else identifier
    make = INITIALIZERS.get(name.lower().replace("_", "")) if isinstance(name, str) else None
    if make is None:
        return deserialize_keras_object(identifier, None, custom_objects, "initializer")
    return make(**identifier["config"]) if isinstance(identifier, dict) else make()


def describe(setting: Any) -> Any:
    """Give the form in which `get_config` reports an initializer, an activation or the like."""
    if isinstance(setting, list) and any(hasattr(item, "get_config") for item in setting):
        return list(map(describe, setting))
    if hasattr(setting, "get_config"):
        return {"class_name": type(setting).__name__, "config": setting.get_config()}
    return getattr(setting, "__name__", setting)
