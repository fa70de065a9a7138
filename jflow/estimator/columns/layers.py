"""Columns as the first layer of a Keras model, which uses the same variables in every call."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from jflow.estimator.columns import models
from jflow.estimator.columns.base import DenseColumn, FeatureColumn, Features, MakeVariable
from jflow.estimator.columns.serialization import column_from, describe_column
from jflow.graph import dtypes
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.layers.base import Layer
from jflow.layers.keras.objects import Config, CustomObjects, CustomObjectScope
from jflow.ops.variables.variable import Variable


class _Weights:
    """Makes each variable of a column once, as a weight of the layer."""

    collections: list[str] | None = None

    def __init__(self, layer: Layer, scope: str) -> None:
        self._layer, self._scope = layer, scope
        self._made: dict[str, Variable] = {}
        self.kept: dict[str, object] = {}
        self.trainable = layer.trainable

    def __call__(
        self, name: str, shape: Sequence[int], initializer: object, trainable: bool = True
    ) -> Variable:
        if name not in self._made:
            path, trainable = f"{self._scope}/{name}", trainable and self._layer.trainable
            self._made[name] = self._layer.add_weight(
                path, shape, dtypes.float32, initializer, trainable=trainable
            )
        return self._made[name]


class _ColumnLayer(Layer):
    def __init__(
        self,
        feature_columns: Iterable[FeatureColumn],
        trainable: bool = True,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(trainable=trainable, name=name, **kwargs)
        self._columns = models.dense_columns(feature_columns)
        self._makers = {each.name: _Weights(self, each.scope_name) for each in self._columns}

    def _maker(self, column: DenseColumn) -> MakeVariable:
        return self._makers[column.name]

    def _width(self) -> int:
        return sum(math.prod(map(int, column.variable_shape)) for column in self._columns)

    def get_config(self) -> Config:
        return super().get_config() | {"feature_columns": list(map(describe_column, self._columns))}

    @classmethod
    def from_config(cls, config: Config, custom_objects: CustomObjects = None) -> Self:
        with CustomObjectScope(custom_objects or {}):
            columns = list(map(column_from, config["feature_columns"]))
        return super().from_config(config | {"feature_columns": columns})


class DenseFeatures(_ColumnLayer):
    """`input_layer` as a layer."""

    def call(  # type: ignore[override]
        self,
        features: Mapping[str, object],
        cols_to_output_tensors: dict[FeatureColumn, Tensor] | None = None,
    ) -> Tensor:
        inputs = Features(features)
        outputs = {each: models.rows_of(each, inputs, self._maker(each)) for each in self._columns}
        return models.joined(outputs, cols_to_output_tensors)

    def compute_output_shape(self, input_shape: Sequence[int | None]) -> TensorShape:
        return TensorShape([input_shape[0], self._width()])


class SequenceFeatures(_ColumnLayer):
    """`sequence_input_layer` as a layer."""

    def call(self, features: Mapping[str, object]) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        inputs = Features(features)
        found = [models.steps_of(each, inputs, self._maker(each)) for each in self._columns]
        return models.joined_sequences(found)
