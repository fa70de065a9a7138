"""Convolutional layers: plain, transposed, separable and depthwise."""

from __future__ import annotations

from typing import Any

from jflow.graph import raw
from jflow.graph.shapes import dimension_value
from jflow.graph.tensor import Tensor
from jflow.layers.configured import REQUIRED, Settings, weight_settings
from jflow.layers.input_spec import InputSpec
from jflow.layers.standard.dense import ACTIVATION, AFFINE
from jflow.layers.standard.spatial import Spatial, deconv_output_length, op_format
from jflow.ops.arrays.padding import pad
from jflow.ops.nn import convolutions
from jflow.ops.nn.biases import bias_add


def window(rank: int, **after_padding: Any) -> Settings:
    ones = 1 if rank == 1 else (1,) * rank
    sizes = {"filters": REQUIRED, "kernel_size": REQUIRED, "strides": ones, "padding": "valid"}
    return sizes | after_padding | {"data_format": None, "dilation_rate": ones}


def without(settings: Settings, *names: str) -> Settings:
    return {name: default for name, default in settings.items() if name not in names}


class Conv(Spatial):
    _settings = {"rank": REQUIRED} | window(1) | AFFINE

    def _configure(self) -> None:
        super()._configure()
        self._check_padding(*["causal"] * (self.rank == 1))

    def build(self, input_shape: Any) -> None:
        channels = self._size_at(input_shape, self._channel_axis)
        self.input_spec = InputSpec(ndim=self.rank + 2, axes={self._channel_axis: channels})
        outputs = self._add_kernels(channels)
        self.bias = self._weight("bias", [outputs]) if self.use_bias else None
        self.built = True

    def _add_kernels(self, channels: int) -> int:
        """Make the kernels, and return the number of channels that they give."""
        self.kernel = self._weight("kernel", [*self.kernel_size, channels, self.filters])
        return self.filters

    def call(self, inputs: Any) -> Tensor:
        if self.padding == "causal":
            inputs = pad(inputs, self._compute_causal_padding())
        outputs = self._convolve(inputs)
        if self.use_bias:
            outputs = bias_add(outputs, self.bias, self._format)
        return outputs if self.activation is None else self.activation(outputs)

    def _compute_causal_padding(self) -> list[list[int]]:
        past = self.dilation_rate[0] * (self.kernel_size[0] - 1)
        return self._arranged([0, 0], [[past, 0]], [0, 0])

    def _convolve(self, x: Tensor) -> Tensor:
        return self._convolution_op(x, self.kernel)

    @property
    def _op_padding(self) -> str:
        return "VALID" if self.padding == "causal" else self.padding.upper()

    def _convolution_op(self, x: Tensor, kernel: Any) -> Tensor:
        """Subclasses that normalize the kernel call this, by TensorFlow's name."""
        name = "conv1d" if self.rank == 1 else f"Conv{self.rank}D"
        steps = list(self.strides), list(self.dilation_rate)
        return convolutions.convolution(x, kernel, self._op_padding, *steps, name, self._format)


class Conv1D(Conv):
    """Slides learned filters along `[batch, steps, channels]`; causal padding pads the start."""

    _settings = window(1) | {"data_format": "channels_last"} | AFFINE
    rank = 1


class Conv2D(Conv):
    """Slides learned filters over images, by default with no padding and no activation."""

    _settings = window(2) | AFFINE


class Conv3D(Conv):
    """Slides learned filters over volumes, by default with channels last and no padding."""

    _settings = window(3) | AFFINE
    rank = 3


class _Transposed(Conv):
    output_padding: Any = None

    def _configure(self) -> None:
        super()._configure()
        if any(extra >= step for extra, step in zip(self.output_padding or (), self.strides)):
            raise ValueError(f"output_padding {self.output_padding} must be less than the strides.")

    def _add_kernels(self, channels: int) -> int:
        self.kernel = self._weight("kernel", [*self.kernel_size, self.filters, channels])
        return self.filters

    def _output_size(self, size: Any, index: int) -> Any:
        extra = self.output_padding and self.output_padding[index]
        steps = self.strides[index], self.dilation_rate[index]
        return deconv_output_length(size, self.kernel_size[index], self.padding, extra, *steps)

    def _convolve(self, x: Tensor) -> Tensor:
        dynamic = raw.Shape(x)
        sizes = [
            dynamic[a] if dimension_value(x.shape[a]) is None else dimension_value(x.shape[a])
            for a in self._spatial_axes
        ]
        sizes = [self._output_size(size, index) for index, size in enumerate(sizes)]
        shape = raw.Pack(self._arranged(dynamic[0], sizes, self.filters), name="stack")
        transposed = getattr(convolutions, f"conv{self.rank}d_transpose")
        outputs = transposed(
            x,
            self.kernel,
            shape,
            self.strides,
            self._op_padding,
            self._format,
            dilations=self.dilation_rate,
        )
        known = [None if isinstance(size, Tensor) else size for size in sizes]
        outputs.set_shape(self._arranged(x.shape[0], known, self.filters))
        return outputs


class Conv2DTranspose(_Transposed, Conv2D):
    """The transpose of a learned 2-D convolution, which enlarges images by `strides`."""

    _settings = window(2, output_padding=None) | AFFINE


class Conv3DTranspose(_Transposed, Conv3D):
    """The transpose of a learned 3-D convolution, which enlarges volumes by `strides`."""

    _settings = without(window(3, output_padding=None), "dilation_rate") | AFFINE


_SEPARABLE = {"depth_multiplier": 1, **ACTIVATION} | weight_settings(
    depthwise="glorot_uniform", pointwise="glorot_uniform", bias="zeros"
)


class _Separable(Conv):
    def _take_options(self, options: Settings) -> None:
        # TensorFlow's configurations have these, though the layer has no weight named kernel.
        for kind in ("initializer", "regularizer", "constraint"):
            options.pop(f"kernel_{kind}", None)
        super()._take_options(options)

    def _add_depthwise(self, channels: int) -> int:
        shape = [*self.kernel_size, channels, self.depth_multiplier]
        self.depthwise_kernel = self._weight("depthwise_kernel", shape, prefix="depthwise")
        return channels * self.depth_multiplier

    def _add_kernels(self, channels: int) -> int:
        shape = [1] * self.rank + [self._add_depthwise(channels), self.filters]
        self.pointwise_kernel = self._weight("pointwise_kernel", shape, prefix="pointwise")
        return self.filters

    def _convolve(self, x: Tensor) -> Tensor:
        kernels = [self.depthwise_kernel, self.pointwise_kernel]
        strides, rates = list(self.strides), list(self.dilation_rate)
        added = self._spatial_axes[:1]
        if self.rank == 1:
            x, kernels = raw.ExpandDims(x, added[0]), [raw.ExpandDims(k, 0) for k in kernels]
            strides, rates = strides * 2, [1, *rates]
        planar = op_format(2, self.data_format)
        outputs = convolutions.separable_conv2d(
            x,
            kernels[0],
            kernels[1],
            self._arranged(1, strides, 1),
            self._op_padding,
            rates,
            None,
            planar,
        )
        return raw.Squeeze(outputs, squeeze_dims=added) if self.rank == 1 else outputs


class SeparableConv1D(_Separable):
    """Convolves each channel of a sequence alone, then mixes the channels at each step."""

    _settings = window(1) | _SEPARABLE
    rank = 1


class SeparableConv2D(_Separable):
    """Convolves each channel of an image alone, then mixes the channels with a 1 by 1 kernel."""

    _settings = window(2) | _SEPARABLE


class DepthwiseConv2D(_Separable):
    """Convolves each channel of an image alone, into `depth_multiplier` channels of its own."""

    _settings = (
        without(window(2, depth_multiplier=1), "filters", "dilation_rate")
        | ACTIVATION
        | weight_settings(depthwise="glorot_uniform", bias="zeros")
        | {"dilation_rate": (1, 1)}
    )

    def _add_kernels(self, channels: int) -> int:
        return self._add_depthwise(channels)

    def _convolve(self, x: Tensor) -> Tensor:
        strides, rates = self._arranged(1, self.strides, 1), list(self.dilation_rate)
        return convolutions.depthwise_conv2d(
            x, self.depthwise_kernel, strides, self._op_padding, rates, None, self._format
        )
