"""A model's architecture as JSON or YAML."""

from __future__ import annotations

import json
from collections.abc import Mapping

import numpy as np

from jflow.graph.dtypes import DType
from jflow.graph.shapes import Dimension, TensorShape
from jflow.keras.network import Network
from jflow.layers.identifiers import describe
from jflow.layers.keras.objects import Config, CustomObjects, deserialize_layer
from jflow.platform.versions import KERAS_VERSION

ORIGIN = {"keras_version": KERAS_VERSION, "backend": "tensorflow"}


def _as_json(value: object) -> object:
    if hasattr(value, "get_config") or (callable(value) and hasattr(value, "__name__")):
        return value.__name__ if isinstance(value, type) else describe(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, TensorShape):
        return value.as_list()
    if isinstance(value, Dimension):
        return value.value
    if isinstance(value, DType | np.dtype):
        return value.name
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"A configuration cannot hold {value!r}, which has no form in JSON.")


def encode(config: Config, **options: object) -> str:
    return json.dumps(config, default=_as_json, **options)  # type: ignore[arg-type]


def describe_model(model: Network) -> Config:
    return describe(model) | ORIGIN


def to_yaml(model: Network, **options: object) -> str:
    import yaml

    return yaml.safe_dump(json.loads(encode(describe_model(model))), **options)


def model_from_config(config: Config, custom_objects: CustomObjects = None) -> Network:
    if not isinstance(config, dict):
        raise TypeError(
            f"model_from_config takes a dictionary, not a {type(config).__name__}. For a list of "
            "layers, use Sequential.from_config."
        )
    if not {"class_name", "config"} <= config.keys():
        raise ValueError(
            f"A model's description has 'class_name' and 'config', but this has "
            f"{list(config)[:8]}. For what get_config gives, use Model.from_config or "
            "Sequential.from_config."
        )
    return deserialize_layer(config, custom_objects)


def model_from_json(json_string: str | bytes, custom_objects: CustomObjects = None) -> Network:
    return model_from_config(json.loads(json_string), custom_objects)


def model_from_yaml(yaml_string: str | bytes, custom_objects: CustomObjects = None) -> Network:
    from jflow.keras.persistence import yaml_config

    return model_from_config(yaml_config.load(yaml_string), custom_objects)
