"""tf.layers: the standard layers with variables from `get_variable`, and a function for each."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jflow.graph.tensor import Tensor
from jflow.layers.configured import REQUIRED, Configured, Settings, bind, signature_of
from jflow.layers.scoped import ScopedLayer
from jflow.layers.standard import batch_norm, convolutional, noise, pooling
from jflow.layers.standard import dense as affine
from jflow.layers.standard.convolutional import without
from jflow.ops.variables import initializers

# An initializer of None defers to the variable scope.
_INITIALIZERS = {"glorot_uniform": None, "zeros": initializers.Zeros(), "ones": initializers.Ones()}
_WEIGHTED = {"trainable": True, "name": None}
_POOLED = {"pool_size": REQUIRED, "strides": REQUIRED, "name": None}
_NOT_TRANSPOSED = ("output_padding", "dilation_rate")


def _scoped(layer: type[Configured], changes: Settings, dropped: tuple[str, ...] = ()) -> Any:
    kept = without(layer._settings, *dropped)
    settings: Settings = {
        name: _INITIALIZERS.get(default, default) for name, default in kept.items()
    }
    if "data_format" in settings:
        settings["data_format"] = "channels_last"
    members = {"_settings": settings | changes, "__module__": __name__}
    return type(layer.__name__, (layer, ScopedLayer), members)


Dense = _scoped(affine.Dense, _WEIGHTED)
Flatten = _scoped(affine.Flatten, {})
Conv1D = _scoped(convolutional.Conv1D, _WEIGHTED)
Conv2D = _scoped(convolutional.Conv2D, _WEIGHTED)
Conv3D = _scoped(convolutional.Conv3D, _WEIGHTED)
Conv2DTranspose = _scoped(convolutional.Conv2DTranspose, _WEIGHTED, _NOT_TRANSPOSED)
Conv3DTranspose = _scoped(convolutional.Conv3DTranspose, _WEIGHTED, _NOT_TRANSPOSED)
SeparableConv1D = _scoped(convolutional.SeparableConv1D, _WEIGHTED)
SeparableConv2D = _scoped(convolutional.SeparableConv2D, _WEIGHTED)
DepthwiseConv2D = _scoped(convolutional.DepthwiseConv2D, _WEIGHTED)
MaxPooling1D = _scoped(pooling.MaxPooling1D, _POOLED)
MaxPooling2D = _scoped(pooling.MaxPooling2D, _POOLED)
MaxPooling3D = _scoped(pooling.MaxPooling3D, _POOLED)
AveragePooling1D = _scoped(pooling.AveragePooling1D, _POOLED)
AveragePooling2D = _scoped(pooling.AveragePooling2D, _POOLED)
AveragePooling3D = _scoped(pooling.AveragePooling3D, _POOLED)


class Dropout(noise.Dropout, ScopedLayer):
    _settings = noise.Dropout._settings | {"rate": 0.5, "name": None}

    def call(self, inputs: Any, training: Any = False) -> Tensor:
        return super().call(inputs, training)


class BatchNormalization(batch_norm.BatchNormalization, ScopedLayer):
    _settings = _scoped(batch_norm.BatchNormalization, {})._settings

    def call(self, inputs: Any, training: Any = False) -> Tensor:
        return super().call(inputs, training)


def _function(name: str, layer: Any, parameters: Settings | None = None) -> Callable[..., Tensor]:
    """Make the function that builds a layer and calls it once."""
    if parameters is None:
        parameters = layer._settings | ({"reuse": None} if "trainable" in layer._settings else {})
    signature = signature_of({"inputs": REQUIRED} | parameters)

    def function(*args: Any, **kwargs: Any) -> Tensor:
        settings = bind(name, signature, args, kwargs)
        inputs = settings.pop("inputs")
        mode = {"training": settings.pop("training")} if "training" in settings else {}
        if "reuse" in settings:
            settings.update(_reuse=settings.pop("reuse"), _scope=settings["name"])
        return layer(**settings)(inputs, **mode)

    function.__name__ = function.__qualname__ = name
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


def _batch_norm_parameters() -> Settings:
    settings = without(BatchNormalization._settings, *_WEIGHTED)
    items = list(settings.items())
    split = list(settings).index("renorm")
    return dict(items[:split], training=False, **_WEIGHTED, reuse=None) | dict(items[split:])


dense = _function("dense", Dense)
flatten = _function("flatten", Flatten, {"name": None, "data_format": "channels_last"})
conv1d = _function("conv1d", Conv1D)
conv2d = _function("conv2d", Conv2D)
conv3d = _function("conv3d", Conv3D)
conv2d_transpose = _function("conv2d_transpose", Conv2DTranspose)
conv3d_transpose = _function("conv3d_transpose", Conv3DTranspose)
separable_conv1d = _function("separable_conv1d", SeparableConv1D)
separable_conv2d = _function("separable_conv2d", SeparableConv2D)
max_pooling1d = _function("max_pooling1d", MaxPooling1D)
max_pooling2d = _function("max_pooling2d", MaxPooling2D)
max_pooling3d = _function("max_pooling3d", MaxPooling3D)
average_pooling1d = _function("average_pooling1d", AveragePooling1D)
average_pooling2d = _function("average_pooling2d", AveragePooling2D)
average_pooling3d = _function("average_pooling3d", AveragePooling3D)
batch_normalization = _function("batch_normalization", BatchNormalization, _batch_norm_parameters())
dropout = _function(
    "dropout", Dropout, without(Dropout._settings, "name") | {"training": False, "name": None}
)
