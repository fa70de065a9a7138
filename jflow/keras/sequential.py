"""`Sequential`: a model in which each layer takes the output of the one before."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from jflow.graph import nest
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.keras.model import Model
from jflow.keras.network import masked
from jflow.keras.persistence.network_config import is_graph_network
from jflow.keras.wiring import Wiring
from jflow.layers.base import Call, Layer, passing_down
from jflow.layers.identifiers import describe
from jflow.layers.keras.inputs import Input, InputLayer
from jflow.layers.keras.objects import deserialize_layer


class Sequential(Model):
    """Builds as layers are added if the first knows its input's shape, and else when called."""

    _is_subclassed = False  # type: ignore[assignment]

    def __init__(self, layers: Any = None, name: str | None = None) -> None:
        super().__init__(name=name)
        self._layers = []
        for layer in layers or ():
            self.add(layer)

    def add(self, layer: Any) -> None:
        layer = layer._keras_history.layer if hasattr(layer, "_keras_history") else layer
        if not isinstance(layer, Layer):
            raise TypeError(f"Sequential holds layers, not {layer!r}. Use Lambda for a function.")
        if isinstance(layer, InputLayer):
            self.inputs = self.outputs = [layer.output]
            return
        if not self._layers and self.inputs is None and (first := _input_for(layer)) is not None:
            self.inputs = self.outputs = [first]
        if self.inputs is not None:
            self._check_names([*self._layers, layer])
        self._layers.append(layer)
        if self.inputs is not None:
            self._end_at(layer(self.outputs[0]))

    def pop(self) -> None:
        if not self._layers:
            raise TypeError(f"{self.name} has no layers to pop.")
        self._layers.pop()
        if self.inputs is not None:
            layer, index, _ = self.outputs[0]._keras_history
            self._end_at(layer.get_input_at(index))

    def _end_at(self, output: Any) -> None:
        if nest.is_sequence(output):
            raise TypeError("Each layer of a Sequential must give one tensor. Use Model instead.")
        self.outputs, self.built, self._is_graph_network = [output], True, True
        self._inbound_nodes[:1] = [Call(self.inputs[0], (), {}, output, self)]
        self._wiring = Wiring(self.inputs, output, self._extras) if self._extras else None
        self.predict_function = None

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        if self._wiring is not None:  # It has losses or metrics of its own.
            return super().call(inputs, training, mask)
        masked(nest.flatten(inputs), mask)
        with passing_down(training):
            for layer in self._layers:
                inputs = layer(inputs)
        return inputs

    def compute_output_shape(self, input_shape: Any) -> Any:
        for layer in self._layers:
            input_shape = layer.compute_output_shape(input_shape)
        return input_shape

    def predict_proba(self, x: Any, batch_size: int = 32, verbose: int = 0) -> np.ndarray:
        return self.predict(x, batch_size, verbose)

    def predict_classes(self, x: Any, batch_size: int = 32, verbose: int = 0) -> np.ndarray:
        scores = self.predict(x, batch_size, verbose)
        return scores.argmax(-1) if scores.shape[-1] > 1 else (scores > 0.5).astype(np.int32)

    def get_config(self) -> dict[str, Any]:
        config = {"name": self.name, "layers": describe(self._layers)}
        if is_graph_network(self):
            config["layers"][0]["config"].setdefault("batch_input_shape", self.inputs[0]._shape)
        elif self._build_input_shape is not None:
            config["build_input_shape"] = self._build_input_shape
        return config

    @classmethod
    def from_config(cls, config: Any, custom_objects: Any = None) -> Self:
        config = {"layers": config} if isinstance(config, list) else config  # Before Keras 2.2.3.
        model = cls(name=config.get("name"))
        for layer in config["layers"]:
            model.add(deserialize_layer(layer, custom_objects))
        if model.inputs is None and config.get("build_input_shape"):
            model.build(tuple(config["build_input_shape"]))
        return model

    _build_input_shape: tuple[int | None, ...] | None = None

    def build(self, input_shape: Any = None) -> None:
        if not self.built and isinstance(input_shape, tuple | TensorShape):
            shape = TensorShape(input_shape)
            self._build_input_shape = (None, *shape.as_list()[1:]) if shape.ndims else None
        super().build(input_shape)


def _input_for(layer: Any) -> Tensor | None:
    """Make the input of a layer or a model that knows its shape."""
    if isinstance(layer, Model) and layer.inputs is not None:
        shape, dtype = layer.inputs[0]._shape, layer.inputs[0].dtype
    else:
        shape, dtype = getattr(layer, "_batch_input_shape", None), layer.dtype
    return shape and Input(batch_shape=shape, dtype=dtype, name=f"{layer.name}_input")
