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


def _scoped(
    layer: type[Configured],
    changes: Settings,
    dropped: tuple[str, ...] = (),
    doc: str | None = None,
) -> Any:
    kept = without(layer._settings, *dropped)
    settings: Settings = {
        name: _INITIALIZERS.get(default, default) for name, default in kept.items()
    }
    if "data_format" in settings:
        settings["data_format"] = "channels_last"
    members = {"_settings": settings | changes, "__module__": __name__, "__doc__": doc}
    return type(layer.__name__, (layer, ScopedLayer), members)


Dense = _scoped(
    affine.Dense,
    _WEIGHTED,
    doc="A layer of `activation(x @ kernel + bias)`, whose weights come from `get_variable`.",
)
Flatten = _scoped(
    affine.Flatten, {}, doc="A layer that keeps the batch axis and merges all the others into one."
)
Conv1D = _scoped(
    convolutional.Conv1D,
    _WEIGHTED,
    doc="A convolution layer for sequences, whose weights come from `get_variable`.",
)
Conv2D = _scoped(
    convolutional.Conv2D,
    _WEIGHTED,
    doc="A convolution layer for images, whose weights come from `get_variable`.",
)
Conv3D = _scoped(
    convolutional.Conv3D,
    _WEIGHTED,
    doc="A convolution layer for volumes, whose weights come from `get_variable`.",
)
Conv2DTranspose = _scoped(
    convolutional.Conv2DTranspose,
    _WEIGHTED,
    _NOT_TRANSPOSED,
    doc="A layer that enlarges images by `strides`, with weights from `get_variable`.",
)
Conv3DTranspose = _scoped(
    convolutional.Conv3DTranspose,
    _WEIGHTED,
    _NOT_TRANSPOSED,
    doc="A layer that enlarges volumes by `strides`, with weights from `get_variable`.",
)
SeparableConv1D = _scoped(
    convolutional.SeparableConv1D,
    _WEIGHTED,
    doc="A depthwise and then a pointwise 1-D convolution, with weights from `get_variable`.",
)
SeparableConv2D = _scoped(
    convolutional.SeparableConv2D,
    _WEIGHTED,
    doc="A depthwise and then a pointwise 2-D convolution, with weights from `get_variable`.",
)
DepthwiseConv2D = _scoped(
    convolutional.DepthwiseConv2D,
    _WEIGHTED,
    doc="A convolution of each channel of an image alone, with weights from `get_variable`.",
)
MaxPooling1D = _scoped(
    pooling.MaxPooling1D,
    _POOLED,
    doc="A layer that takes the maxima of a sequence's windows; `strides` has no default.",
)
MaxPooling2D = _scoped(
    pooling.MaxPooling2D,
    _POOLED,
    doc="A layer that takes the maxima of an image's windows; `strides` has no default.",
)
MaxPooling3D = _scoped(
    pooling.MaxPooling3D,
    _POOLED,
    doc="A layer that takes the maxima of a volume's windows; `strides` has no default.",
)
AveragePooling1D = _scoped(
    pooling.AveragePooling1D,
    _POOLED,
    doc="A layer that averages a sequence's windows; `strides` has no default.",
)
AveragePooling2D = _scoped(
    pooling.AveragePooling2D,
    _POOLED,
    doc="A layer that averages an image's windows; `strides` has no default.",
)
AveragePooling3D = _scoped(
    pooling.AveragePooling3D,
    _POOLED,
    doc="A layer that averages a volume's windows; `strides` has no default.",
)


class Dropout(noise.Dropout, ScopedLayer):
    """Zeroes a fraction `rate` of elements and scales up the rest, only if called as `training`."""

    _settings = noise.Dropout._settings | {"rate": 0.5, "name": None}

    def call(self, inputs: Any, training: Any = False) -> Tensor:
        return super().call(inputs, training)


class BatchNormalization(batch_norm.BatchNormalization, ScopedLayer):
    """Standardizes by moving averages, or if `training` by the batch; UPDATE_OPS moves those."""

    _settings = _scoped(batch_norm.BatchNormalization, {})._settings

    def call(self, inputs: Any, training: Any = False) -> Tensor:
        return super().call(inputs, training)


def _function(
    name: str, layer: Any, parameters: Settings | None = None, *, doc: str
) -> Callable[..., Tensor]:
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
    function.__doc__ = doc
    return function


def _batch_norm_parameters() -> Settings:
    settings = without(BatchNormalization._settings, *_WEIGHTED)
    items = list(settings.items())
    split = list(settings).index("renorm")
    return dict(items[:split], training=False, **_WEIGHTED, reuse=None) | dict(items[split:])


dense = _function(
    "dense",
    Dense,
    doc="Give `activation(inputs @ kernel + bias)` on the last axis, making weights unless reused.",
)
flatten = _function(
    "flatten",
    Flatten,
    {"name": None, "data_format": "channels_last"},
    doc="Reshape to `[batch, features]`, merging every axis but the first.",
)
conv1d = _function(
    "conv1d",
    Conv1D,
    doc="Convolve sequences with new or reused filters, by default with no padding or activation.",
)
conv2d = _function(
    "conv2d",
    Conv2D,
    doc="Convolve images with new or reused filters, by default with no padding or activation.",
)
conv3d = _function(
    "conv3d",
    Conv3D,
    doc="Convolve volumes with new or reused filters, by default with no padding or activation.",
)
conv2d_transpose = _function(
    "conv2d_transpose",
    Conv2DTranspose,
    doc="Enlarge images by `strides`, with new or reused filters of `[h, w, out, in]`.",
)
conv3d_transpose = _function(
    "conv3d_transpose",
    Conv3DTranspose,
    doc="Enlarge volumes by `strides`, with new or reused filters of `[d, h, w, out, in]`.",
)
separable_conv1d = _function(
    "separable_conv1d",
    SeparableConv1D,
    doc="Convolve each channel of sequences alone, then mix the results into `filters` channels.",
)
separable_conv2d = _function(
    "separable_conv2d",
    SeparableConv2D,
    doc="Convolve each channel of images alone, then mix the results into `filters` channels.",
)
max_pooling1d = _function(
    "max_pooling1d",
    MaxPooling1D,
    doc="Take the maximum of each window of `[batch, steps, channels]`, by default unpadded.",
)
max_pooling2d = _function(
    "max_pooling2d",
    MaxPooling2D,
    doc="Take the maximum of each window of images, by default channels last and unpadded.",
)
max_pooling3d = _function(
    "max_pooling3d",
    MaxPooling3D,
    doc="Take the maximum of each window of volumes, by default channels last and unpadded.",
)
average_pooling1d = _function(
    "average_pooling1d",
    AveragePooling1D,
    doc="Average each window of `[batch, steps, channels]`, by default unpadded.",
)
average_pooling2d = _function(
    "average_pooling2d",
    AveragePooling2D,
    doc="Average each window of images, by default channels last and unpadded.",
)
average_pooling3d = _function(
    "average_pooling3d",
    AveragePooling3D,
    doc="Average each window of volumes, by default channels last and unpadded.",
)
batch_normalization = _function(
    "batch_normalization",
    BatchNormalization,
    _batch_norm_parameters(),
    doc="Standardize by the batch if `training`, else by averages that only UPDATE_OPS move.",
)
dropout = _function(
    "dropout",
    Dropout,
    without(Dropout._settings, "name") | {"training": False, "name": None},
    doc="Zero a fraction `rate` of elements and scale up the rest, but only if `training`.",
)
