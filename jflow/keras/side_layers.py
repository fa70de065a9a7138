"""The layers that stand for `model.add_loss` and `model.add_metric` in a model's wiring."""

from __future__ import annotations

from typing import Any

from jflow.graph.tensor import Tensor
from jflow.layers.base import Layer


class AddLoss(Layer):
    def __init__(self, unconditional: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.unconditional = unconditional

    def call(self, inputs: Tensor) -> Tensor:  # type: ignore[override]
        self.add_loss(inputs)
        return inputs

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"unconditional": self.unconditional}


class AddMetric(Layer):
    def __init__(
        self, aggregation: str | None = None, metric_name: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.aggregation, self.metric_name = aggregation, metric_name

    def call(self, inputs: Tensor) -> Tensor:  # type: ignore[override]
        self.add_metric(inputs, self.aggregation, self.metric_name)
        return inputs

    def get_config(self) -> dict[str, Any]:
        own = {"aggregation": self.aggregation, "metric_name": self.metric_name}
        return super().get_config() | own
