"""Finding a metric by its name or its configuration."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping

from jflow.graph.scopes import init_scope
from jflow.graph.tensor import Tensor
from jflow.layers.keras import losses
from jflow.layers.keras.metrics import means, outcomes
from jflow.layers.keras.metrics.metric import Metric
from jflow.layers.keras.objects import deserialize_keras_object

_ACCURACIES: list[Callable[..., Tensor]] = [
    losses.accuracy,
    losses.binary_accuracy,
    losses.categorical_accuracy,
    losses.sparse_categorical_accuracy,
    losses.sparse_top_k_categorical_accuracy,
    losses.top_k_categorical_accuracy,
]


@functools.cache
def functions_and_classes() -> dict[str, object]:
    defined = [*vars(means).values(), *vars(outcomes).values(), *means.OF_FUNCTIONS]
    classes = [kind for kind in defined if isinstance(kind, type) and issubclass(kind, Metric)]
    named = {f.__name__: f for f in _ACCURACIES} | {kind.__name__: kind for kind in classes}
    return losses.functions() | {name: x for name, x in named.items() if not name.startswith("_")}


def deserialize(
    config: object, custom_objects: Mapping[str, object] | None = None
) -> Callable[..., Tensor]:
    return deserialize_keras_object(config, functions_and_classes(), custom_objects, "metric")


def get(identifier: object) -> Callable[..., Tensor]:
    if identifier is None:
        raise ValueError("A metric is a function, a Metric, a name or a configuration, not None.")
    return deserialize(identifier)


def clone_metric(metric: object) -> object:
    """Give a `Metric` with the same configuration and its own state. Anything else is shared."""
    with init_scope():
        return metric.from_config(metric.get_config()) if isinstance(metric, Metric) else metric
