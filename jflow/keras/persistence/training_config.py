"""The arguments of `compile`, and the optimizer's state, as a saved model keeps them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.layers.identifiers import describe
from jflow.layers.keras import losses
from jflow.layers.keras.metrics import lookup as metrics
from jflow.layers.keras.objects import Config, CustomObjects, CustomObjectScope, get_custom_objects
from jflow.platform import logging
from jflow.train.keras import lookup as optimizers
from jflow.train.keras.legacy import TFOptimizer

Model = Any


def describe_training(model: Model) -> Config | None:
    if getattr(model, "optimizer", None) is None:
        return None
    if isinstance(model.optimizer, TFOptimizer):
        logging.warning(
            "A tf.train optimizer has no configuration, so the model is saved without it. Compile "
            "the model again once it is loaded, or use one of tf.keras.optimizers."
        )
        return None
    return {
        "loss": model.loss,
        "metrics": model._compile_metrics,
        "weighted_metrics": model._compile_weighted_metrics,
        "sample_weight_mode": model.sample_weight_mode,
        "loss_weights": model.loss_weights,
        "optimizer_config": describe(model.optimizer),
    }


def _revived(stored: object, deserialize: Callable[[object], object]) -> object:
    """Make the objects in a structure of losses or metrics. `compile` knows Keras's own names."""
    if isinstance(stored, list):
        return [_revived(item, deserialize) for item in stored]
    if isinstance(stored, dict) and not {"class_name", "config"} <= stored.keys():
        return {output: _revived(item, deserialize) for output, item in stored.items()}
    is_builtin = isinstance(stored, str) and stored not in get_custom_objects()
    return stored if is_builtin else deserialize(stored)


def compile_from(model: Model, config: Config, custom_objects: CustomObjects) -> None:
    with CustomObjectScope(custom_objects or {}):
        model.compile(
            optimizers.deserialize(config["optimizer_config"]),
            _revived(config["loss"], losses.get),
            _revived(config["metrics"], metrics.deserialize),
            config.get("loss_weights"),
            config.get("sample_weight_mode"),
            _revived(config.get("weighted_metrics"), metrics.deserialize),
        )


def restore_optimizer(model: Model, arrays: list[np.ndarray]) -> None:
    try:
        model._make_train_function()
        model.optimizer.set_weights(arrays)
    except ValueError:
        logging.warning(
            f"The optimizer starts afresh, since the {len(arrays)} arrays of its stored state do "
            f"not fit its {len(model.optimizer.weights)} weights."
        )
