"""The strings that layers accept in place of an initializer or an activation."""

from __future__ import annotations

import inspect
from typing import Any

from jflow._src.graph import raw
from jflow._src.layers.keras import initializers as small
from jflow._src.ops.maths import unary
from jflow._src.ops.nn import activations, softmax
from jflow._src.ops.variables import initializers


def linear(x: Any) -> Any:
    return x


def hard_sigmoid(x: Any) -> Any:
    return raw.Maximum(raw.Minimum(0.2 * x + 0.5, 1.0), 0.0)


ACTIVATIONS: dict[str, Any] = {
    "elu": activations.elu,
    "exponential": unary.exp,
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


def _look_up(table: dict[str, Any], key: Any, kind: str) -> Any:
    if not isinstance(key, str) or key not in table:
        raise ValueError(f"Unknown {kind} {key!r}. Pass a function or one of {', '.join(table)}.")
    return table[key]


def get_activation(identifier: Any) -> Any:
    if callable(identifier):
        return identifier
    return _look_up(ACTIVATIONS, "linear" if identifier is None else identifier, "activation")


def get_initializer(identifier: Any) -> Any:
    """Take None, a function, a class, a name or what `describe` returned."""
    if identifier is None or callable(identifier):
        return identifier() if inspect.isclass(identifier) else identifier
    config = {}
    if isinstance(identifier, dict):
        identifier, config = identifier["class_name"], identifier["config"]
    key = identifier.lower().replace("_", "") if isinstance(identifier, str) else identifier
    return _look_up(INITIALIZERS, key, "initializer")(**config)


def describe(setting: Any) -> Any:
    """Give the form in which `get_config` reports an initializer, an activation or the like."""
    if hasattr(setting, "get_config"):
        return {"class_name": type(setting).__name__, "config": setting.get_config()}
    return getattr(setting, "__name__", setting)
