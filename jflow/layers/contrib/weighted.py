"""The layers of contrib that have weights, then a normalizer or biases, then an activation."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

from jflow.graph import raw
from jflow.graph.conversion import convert
from jflow.graph.tensor import Tensor
from jflow.layers import scoped_forms
from jflow.layers.configured import bind
from jflow.layers.contrib.arg_scopes import add_arg_scope
from jflow.layers.contrib.arguments import last_dimension
from jflow.layers.contrib.end_points import collect_named_outputs
from jflow.layers.contrib.variables import collect_variable, model_getter
from jflow.ops.nn import activations, convolutions
from jflow.ops.variables import initializers
from jflow.ops.variables.contrib_initializers import xavier_initializer
from jflow.ops.variables.scope import variable_scope

_FORMATS = (None, "NWC", "NCW", "NHWC", "NCHW", "NDHWC", "NCDHW")


def layout(data_format: str | None) -> str:
    if data_format not in _FORMATS:
        raise ValueError(f"data_format must be one of {_FORMATS}, not {data_format!r}.")
    return "channels_first" if data_format and data_format.startswith("NC") else "channels_last"


def finished(outputs: Tensor, activation_fn: Any, outputs_collections: Any, scope: Any) -> Tensor:
    outputs = outputs if activation_fn is None else activation_fn(outputs)
    return collect_named_outputs(outputs_collections, scope.name, outputs)


@dataclasses.dataclass
class _Options:
    """The parameters with which each of these functions ends."""

    activation_fn: Any = activations.relu
    normalizer_fn: Any = None
    normalizer_params: Any = None
    weights_initializer: Any = xavier_initializer()  # noqa: RUF009
    pointwise_initializer: Any = None
    weights_regularizer: Any = None
    biases_initializer: Any = initializers.Zeros()  # noqa: RUF009
    biases_regularizer: Any = None
    reuse: Any = None
    variables_collections: Any = None
    outputs_collections: Any = None
    trainable: bool = True
    scope: Any = None
    conv_dims: int | None = None

    def apply(
        self, kind: Any, default_scope: str, inputs: Any, *args: Any, **settings: Any
    ) -> Tensor:
        kernels = [
            name
            for name in ("kernel", "depthwise", "pointwise")
            if f"{name}_initializer" in kind._settings
        ]
        settings |= {f"{name}_initializer": self.weights_initializer for name in kernels}
        settings |= {f"{name}_regularizer": self.weights_regularizer for name in kernels}
        if "pointwise" in kernels and self.pointwise_initializer is not None:
            settings["pointwise_initializer"] = self.pointwise_initializer
        with variable_scope(
            self.scope, default_scope, [inputs], reuse=self.reuse, custom_getter=model_getter
        ) as scope:
            layer = kind(
                *args,
                use_bias=not self.normalizer_fn and self.biases_initializer is not None,
                bias_initializer=self.biases_initializer,
                bias_regularizer=self.biases_regularizer,
                trainable=self.trainable,
                name=scope.name,
                _scope=scope,
                _reuse=self.reuse,
                **settings,
            )
            outputs = layer(convert(inputs))
            for name in ("kernel", "depthwise_kernel", "pointwise_kernel", "bias"):
                group = "biases" if name == "bias" else "weights"
                collect_variable(getattr(layer, name, None), self.variables_collections, group)
            if self.normalizer_fn is not None:
                outputs = self.normalizer_fn(outputs, **(self.normalizer_params or {}))
            return finished(outputs, self.activation_fn, self.outputs_collections, scope)


def _layer(*rare: str) -> Callable[[Any], Any]:
    """Replace a function's keyword `options` by the fields of `_Options`, and let arg_scope in."""
    omitted = {"pointwise_initializer", "conv_dims"} - set(rare)
    shared = [
        p for name, p in inspect.signature(_Options).parameters.items() if name not in omitted
    ]

    def decorate(function: Any) -> Any:
        *own, _ = inspect.signature(function).parameters.values()
        signature = inspect.Signature([*own, *shared])

        @functools.wraps(function)
        def layer(*args: Any, **kwargs: Any) -> Tensor:
            arguments = bind(function.__name__, signature, args, kwargs)
            options = _Options(**{p.name: arguments.pop(p.name) for p in shared})
            return function(**arguments, options=options)

        vars(layer)["__signature__"] = signature
        return add_arg_scope(layer)

    return decorate


@_layer()
def fully_connected(inputs: Any, num_outputs: int, *, options: _Options) -> Tensor:
    """Apply a dense layer to the last axis, then ReLU unless `activation_fn` says otherwise."""
    if not hasattr(num_outputs, "__index__"):
        raise ValueError(f"num_outputs must be an integer, not {num_outputs!r}.")
    return options.apply(scoped_forms.Dense, "fully_connected", inputs, num_outputs)


linear = functools.partial(fully_connected, activation_fn=None)
relu = functools.partial(fully_connected, activation_fn=activations.relu)
relu6 = functools.partial(fully_connected, activation_fn=activations.relu6)
elu = functools.partial(fully_connected, activation_fn=activations.elu)

_CONVOLUTIONS = {1: scoped_forms.Conv1D, 2: scoped_forms.Conv2D, 3: scoped_forms.Conv3D}


def _convolution(name: str, rank: int | None, *, doc: str) -> Any:
    def function(
        inputs: Any,
        num_outputs: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: str = "SAME",
        data_format: str | None = None,
        rate: Any = 1,
        *,
        options: _Options,
    ) -> Tensor:
        inputs = convert(inputs)
        found = (inputs.shape.ndims or 0) - 2
        if found not in _CONVOLUTIONS or (rank or options.conv_dims or found) != found:
            wanted = rank or options.conv_dims or "1, 2 or 3"
            raise ValueError(f"{name} needs an input with {wanted} spatial axes, not {inputs!r}.")
        window = num_outputs, kernel_size, stride, padding, layout(data_format), rate
        return options.apply(_CONVOLUTIONS[found], "Conv", inputs, *window)

    # `repeat` and `stack` name their scopes after the function.
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return (_layer() if rank else _layer("conv_dims"))(function)


convolution = _convolution(
    "convolution",
    None,
    doc="Convolve in 1, 2 or 3 axes with new filters, by default with SAME padding and ReLU.",
)
convolution1d = _convolution(
    "convolution1d",
    1,
    doc="Convolve sequences with new filters, by default with SAME padding and ReLU.",
)
convolution2d = _convolution(
    "convolution2d",
    2,
    doc="Convolve images with new filters, by default with SAME padding and ReLU.",
)
convolution3d = _convolution(
    "convolution3d",
    3,
    doc="Convolve volumes with new filters, by default with SAME padding and ReLU.",
)


@_layer()
def convolution2d_transpose(
    inputs: Any,
    num_outputs: int,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str = "NHWC",
    *,
    options: _Options,
) -> Tensor:
    """Enlarge images by `stride` with a learned transposed convolution, and by default ReLU."""
    window = num_outputs, kernel_size, stride, padding, layout(data_format)
    return options.apply(scoped_forms.Conv2DTranspose, "Conv2d_transpose", inputs, *window)


@_layer()
def convolution3d_transpose(
    inputs: Any,
    num_outputs: int,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str = "NDHWC",
    *,
    options: _Options,
) -> Tensor:
    window = num_outputs, kernel_size, stride, padding, layout(data_format)
    return options.apply(scoped_forms.Conv3DTranspose, "Conv3d_transpose", inputs, *window)


@_layer("pointwise_initializer")
def separable_convolution2d(
    inputs: Any,
    num_outputs: int | None,
    kernel_size: Any,
    depth_multiplier: int = 1,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str = "NHWC",
    rate: Any = 1,
    *,
    options: _Options,
) -> Tensor:
    """With `num_outputs=None` there is no pointwise stage."""
    kind, sizes = scoped_forms.DepthwiseConv2D, [kernel_size]
    if num_outputs is not None:
        kind, sizes = scoped_forms.SeparableConv2D, [num_outputs, kernel_size]
    return options.apply(
        kind,
        "SeparableConv2d",
        inputs,
        *sizes,
        stride,
        padding,
        depth_multiplier=depth_multiplier,
        data_format=layout(data_format),
        dilation_rate=rate,
    )


class _InPlane(scoped_forms.DepthwiseConv2D):
    """Applies one filter to every channel."""

    def _add_kernels(self, channels: int) -> int:
        self.kernel = self._weight("kernel", [*self.kernel_size, 1, 1], prefix="depthwise")
        return channels

    def _convolve(self, x: Tensor) -> Tensor:
        kernel = raw.Tile(self.kernel, [1, 1, last_dimension(x.shape), 1])
        return convolutions.depthwise_conv2d(x, kernel, [1, *self.strides, 1], self._op_padding)


@_layer()
def convolution2d_in_plane(
    inputs: Any, kernel_size: Any, stride: Any = 1, padding: str = "SAME", *, options: _Options
) -> Tensor:
    return options.apply(_InPlane, "ConvInPlane", inputs, kernel_size, stride, padding)
