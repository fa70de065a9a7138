"""Keras's ready-made models: a linear one, and the mean of that and a deep one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from jflow.graph import nest
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.keras.compiled import Share
from jflow.keras.model import Model
from jflow.layers import regularizers
from jflow.layers.base import Layer
from jflow.layers.identifiers import describe, get_activation, get_initializer
from jflow.layers.keras.objects import Config, CustomObjects, CustomObjectScope, deserialize_layer
from jflow.layers.standard.dense import Dense
from jflow.ops.variables.variable import Variable

Inputs = Tensor | Sequence[Tensor]


class _Premade(Model):
    _described: tuple[str, ...]

    def get_config(self) -> Config:
        own = {name: describe(getattr(self, name)) for name in self._described}
        return Layer.get_config(self) | own

    @classmethod
    def from_config(cls, config: Config, custom_objects: CustomObjects = None) -> Self:
        with CustomObjectScope(custom_objects or {}):
            models = {k: deserialize_layer(v) for k, v in config.items() if k.endswith("_model")}
            return cls(**config | models)


class LinearModel(_Premade):
    """Has a kernel for each input, dense or sparse, and one bias."""

    _described = (
        "units",
        "activation",
        "use_bias",
        "kernel_initializer",
        "bias_initializer",
        "kernel_regularizer",
        "bias_regularizer",
    )

    def __init__(
        self,
        units: int = 1,
        activation: object = None,
        use_bias: bool = True,
        kernel_initializer: object = "glorot_uniform",
        bias_initializer: object = "zeros",
        kernel_regularizer: object = None,
        bias_regularizer: object = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.units, self.activation, self.use_bias = units, get_activation(activation), use_bias
        self.kernel_initializer = get_initializer(kernel_initializer)
        self.bias_initializer = get_initializer(bias_initializer)
        self.kernel_regularizer = regularizers.get(kernel_regularizer)
        self.bias_regularizer = regularizers.get(bias_regularizer)

    def build(self, input_shape: TensorShape | list[TensorShape]) -> None:
        kernel = {name: getattr(self, name) for name in self._described if "kernel" in name}
        shapes = (
            input_shape
            if nest.is_nested(input_shape)
            and isinstance(input_shape[0], TensorShape | list | tuple)
            else [input_shape]
        )
        self.dense_layers = [Dense(self.units, use_bias=False, **kernel) for _ in shapes]
        self.bias = None
        if self.use_bias:
            bias = self.bias_initializer, self.bias_regularizer
            self.bias = self.add_weight("bias", [self.units], self.dtype, *bias)
        self.built = True

    def call(self, inputs: Inputs) -> Tensor:  # type: ignore[override]
        listed = nest.flatten(inputs)
        if len(listed) != len(self.dense_layers):
            raise ValueError(
                f"{self.name} takes {len(self.dense_layers)} inputs, not {len(listed)}."
            )
        first, *others = (layer(x) for layer, x in zip(self.dense_layers, listed))
        total = sum(others, first)
        return self.activation(total if self.bias is None else total + self.bias)


class WideDeepModel(_Premade):
    """A pair of inputs, or of optimizers in `compile`, is for the linear model and the deep one."""

    _described = "linear_model", "dnn_model", "activation"

    def __init__(
        self, linear_model: Model, dnn_model: Model, activation: object = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.linear_model, self.dnn_model = linear_model, dnn_model
        self.activation = get_activation(activation)

    def call(self, inputs: Inputs) -> Tensor:  # type: ignore[override]
        is_pair = isinstance(inputs, list | tuple) and len(inputs) == 2
        wide, deep = inputs if is_pair else (inputs, inputs)
        return self.activation(0.5 * (self.linear_model(wide) + self.dnn_model(deep)))

    def _optimizer_for(self, given: object) -> object:
        read = super()._optimizer_for
        return list(map(read, given)) if isinstance(given, list | tuple) else read(given)

    def _shares(self, weights: list[Variable]) -> list[Share]:
        pair = self.optimizer if isinstance(self.optimizer, list) else [self.optimizer] * 2
        parts = set(self.linear_model.weights), set(self.dnn_model.weights)
        return [(each, [w for w in weights if w in part]) for each, part in zip(pair, parts)]
