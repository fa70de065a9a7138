"""Embeddings, activations, layer normalisation and other small layers."""

from __future__ import annotations

import inspect
from typing import Any, Self

import numpy as np

from jflow.graph import dtypes, nest, raw
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.layers.base import Layer
from jflow.layers.calls import as_shapes
from jflow.layers.configured import REQUIRED, Configured, weight_settings
from jflow.layers.keras import neural
from jflow.layers.keras.bytecode import describe_function, take_function
from jflow.layers.keras.objects import CustomObjectScope
from jflow.layers.keras.state import floatx
from jflow.layers.regularizers import L1L2
from jflow.ops.arrays.reshaping import reshape
from jflow.ops.maths.casts import cast
from jflow.ops.maths.reductions import reduce_any
from jflow.ops.nn.embeddings import embedding_lookup
from jflow.ops.nn.moments import batch_normalization, moments


class Embedding(Configured):
    """Looks up a learned vector for each id below `input_dim`; `mask_zero` makes 0 padding."""

    _settings = (
        {"input_dim": REQUIRED, "output_dim": REQUIRED}
        | weight_settings(embeddings="uniform")
        | {"mask_zero": False, "input_length": None}
    )
    _takes_default_policy = False

    def _configure(self) -> None:
        self._dtype, self._autocast = self._dtype or floatx(), False
        self.supports_masking = self.mask_zero
        if not hasattr(self, "_batch_input_shape"):
            self._batch_input_shape = (None, self.input_length)

    def build(self, input_shape: Any) -> None:
        self.embeddings = self._weight("embeddings", [self.input_dim, self.output_dim])
        self.built = True

    def call(self, inputs: Any) -> Tensor:
        is_index = inputs.dtype.base_dtype in (dtypes.int32, dtypes.int64)
        return embedding_lookup(self.embeddings, inputs if is_index else cast(inputs, "int32"))

    def compute_mask(self, inputs: Any, mask: Any = None) -> Tensor | None:
        return raw.NotEqual(inputs, 0) if self.mask_zero else None


class Masking(Configured):
    """Zeroes and masks each time step whose features all equal `mask_value`."""

    _settings = {"mask_value": 0.0}
    supports_masking = True

    def compute_mask(self, inputs: Any, mask: Any = None) -> Tensor:
        return reduce_any(raw.NotEqual(inputs, self.mask_value), -1)

    def call(self, inputs: Any) -> Tensor:
        return inputs * cast(self.compute_mask(inputs), inputs.dtype)[..., None]


class Lambda(Configured):
    """`output_shape` serves only `compute_output_shape`."""

    _settings = {"function": REQUIRED, "output_shape_hint": None, "mask": None, "arguments": None}

    def __init__(self, function: Any, output_shape: Any = None, *args: Any, **kwargs: Any) -> None:
        super().__init__(function, output_shape, *args, **kwargs)

    def call(self, inputs: Any, mask: Any = None, training: Any = None) -> Any:
        try:
            wanted: Any = inspect.signature(self.function).parameters
        except ValueError:
            wanted = ()
        implied = {k: v for k, v in {"mask": mask, "training": training}.items() if k in wanted}
        return self.function(inputs, **(self.arguments or {}) | implied)

    def compute_output_shape(self, input_shape: Any) -> Any:
        if (hint := self.output_shape_hint) is None:
            return self._trial(input_shape, self.call, lambda output: output.shape)
        shapes = as_shapes(input_shape)
        if callable(hint):
            return as_shapes(hint(nest.map_structure(lambda x: tuple(x.as_list()), shapes)))
        return nest.map_structure(nest.flatten(shapes)[0][:1].concatenate, as_shapes(hint))

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return self.mask(inputs, mask) if callable(self.mask) else self.mask

    def get_config(self) -> dict[str, Any]:
        config = Layer.get_config(self) | describe_function("function", self.function)
        config |= describe_function("output_shape", self.output_shape_hint)
        config |= {} if self.mask is None else describe_function("mask", self.mask)
        return config | {"arguments": self.arguments or {}}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        config = dict(config)
        with CustomObjectScope(custom_objects or {}):
            functions = {k: take_function(config, k) for k in ("function", "output_shape", "mask")}
        # This is how Keras 2 writes an array.
        config["arguments"] = {
            name: np.array(x["value"]) if isinstance(x, dict) and x.get("type") == "ndarray" else x
            for name, x in (config.get("arguments") or {}).items()
        }
        return cls(**config | functions)


class _Elementwise(Configured):
    supports_masking = True


class ActivityRegularization(_Elementwise):
    """Passes its input on, and adds a loss from `l1 * sum(|x|) + l2 * sum(x ** 2)`."""

    _settings = {"l1": 0.0, "l2": 0.0}

    def _configure(self) -> None:
        self.activity_regularizer = L1L2(self.l1, self.l2)


class Activation(_Elementwise):
    """A layer without weights that applies a function, given as itself or by its name."""

    _settings = {"activation": REQUIRED}

    def call(self, inputs: Any) -> Tensor:
        return self.activation(inputs)


class ReLU(_Elementwise):
    """Gives `x` up to `max_value`, and `negative_slope * (x - threshold)` below the threshold."""

    _settings = {"max_value": None, "negative_slope": 0, "threshold": 0}

    def call(self, inputs: Any) -> Tensor:
        return neural.relu(inputs, self.negative_slope, self.max_value, self.threshold)


class LeakyReLU(_Elementwise):
    """Multiplies negative inputs by `alpha`, which is 0.3 by default."""

    _settings = {"alpha": 0.3}

    def call(self, inputs: Any) -> Tensor:
        return neural.relu(inputs, self.alpha)


class ThresholdedReLU(_Elementwise):
    """Gives `x` where it exceeds `theta`, by default 1, and zero elsewhere."""

    _settings = {"theta": 1.0}

    def call(self, inputs: Any) -> Tensor:
        return neural.relu(inputs, threshold=self.theta)


class ELU(_Elementwise):
    """Gives `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""

    _settings = {"alpha": 1.0}

    def call(self, inputs: Any) -> Tensor:
        return neural.elu(inputs, self.alpha)


class Softmax(_Elementwise):
    """Turns scores into probabilities that sum to 1 along `axis`, by default the last."""

    _settings = {"axis": -1}

    def call(self, inputs: Any) -> Tensor:
        return neural.softmax(inputs, self.axis)


class PReLU(_Elementwise):
    """Multiplies negative inputs by learned slopes, one for each position outside `shared_axes`."""

    _settings = weight_settings(activity=False, alpha="zeros") | {"shared_axes": None}

    def build(self, input_shape: Any) -> None:
        shared = [self.shared_axes] if isinstance(self.shared_axes, int) else self.shared_axes or ()
        axes = range(1, len(input_shape))
        self.alpha = self._weight(
            "alpha", [1 if a in shared else self._size_at(input_shape, a) for a in axes]
        )
        self.built = True

    def call(self, inputs: Any) -> Tensor:
        return raw.Relu(inputs) - self.alpha * raw.Relu(-inputs)


class LayerNormalization(_Elementwise):
    """Standardizes each example along `axis`, by default the last, then scales and shifts it."""

    _settings = (
        {"axis": -1, "epsilon": 1e-3, "center": True, "scale": True}
        | weight_settings(activity=False, beta="zeros", gamma="ones")
        | {"trainable": True, "name": None}
    )
    axis: Any

    def build(self, input_shape: Any) -> None:
        rank = len(TensorShape(input_shape))
        self.axis = [a % rank for a in ([self.axis] if isinstance(self.axis, int) else self.axis)]
        sizes = {axis: self._size_at(input_shape, axis) for axis in self.axis}
        self._broadcast = [sizes.get(axis, 1) for axis in range(rank)]
        self.gamma = self._weight("gamma", list(sizes.values())) if self.scale else None
        self.beta = self._weight("beta", list(sizes.values())) if self.center else None
        self.built = True

    def call(self, inputs: Any) -> Tensor:
        beta, gamma = (
            v if v is None else reshape(v, self._broadcast) for v in (self.beta, self.gamma)
        )
        mean, variance = moments(inputs, self.axis, keep_dims=True)
        return batch_normalization(inputs, mean, variance, beta, gamma, self.epsilon)
