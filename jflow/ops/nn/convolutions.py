"""The convolutions of `tf.nn`, in one to three dimensions."""

from __future__ import annotations

from typing import Any

from jflow.graph import dtypes, raw, static
from jflow.graph.arguments import renamed
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.nn.atrous import spatial_steps, with_space_to_batch
from jflow.ops.nn.windows import channels_first, for_each_axis, split_axes

_FORMATS = {1: ("NWC", "NCW"), 2: ("NHWC", "NCHW"), 3: ("NDHWC", "NCDHW")}


def format_for(rank: int, data_format: str | None) -> str:
    """Check the data format of an op with `rank` spatial axes; None means channels last."""
    if rank not in _FORMATS:
        raise ValueError(f"The input needs 1, 2 or 3 spatial axes, not {rank}.")
    # A one-dimensional op also answers to the names of the two-dimensional op that it becomes.
    if data_format not in (None, *_FORMATS[rank], *_FORMATS[max(rank, 2)]):
        raise ValueError(f"data_format must be one of {_FORMATS[rank]}, not {data_format!r}.")
    return _FORMATS[rank][channels_first(data_format)]


def as_planar(data_format: str | None, **steps: Any) -> tuple[int, dict[str, Any]]:
    """For a 1-D op run as a 2-D op of height 1, give the new axis and the op's attributes."""
    first = channels_first(format_for(1, data_format))
    axis = 2 if first else 1
    attrs: dict[str, Any] = {"data_format": _FORMATS[2][first]}
    for name, value in steps.items():
        attrs[name] = for_each_axis(value, 1, data_format, name)
        attrs[name].insert(axis, 1)
    return axis, attrs


def _steps(rank: int, data_format: str | None, strides: Any, dilations: Any) -> dict[str, Any]:
    return {
        "strides": for_each_axis(strides, rank, data_format, "strides"),
        "dilations": for_each_axis(dilations, rank, data_format, "dilations"),
        "data_format": data_format,
    }


def _padding(padding: Any) -> dict[str, Any]:
    if padding == "EXPLICIT":
        raise ValueError("For explicit padding, give the list of pairs itself as `padding`.")
    if not isinstance(padding, list | tuple):
        return {"padding": padding}
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in padding):
        raise ValueError(f"padding must be 'SAME', 'VALID' or a list of pairs, not {padding!r}.")
    return {"padding": "EXPLICIT", "explicit_paddings": [n for pair in padding for n in pair]}


def conv1d(
    value: TensorLike = None,
    filters: TensorLike = None,
    stride: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool | None = None,
    data_format: str | None = None,
    name: str | None = None,
    input: TensorLike = None,
    dilations: Any = None,
) -> Tensor:
    """Cross-correlate `[batch, width, in]` with filters of `[width, in, out]`."""
    value = renamed("input", input, "value", value)
    with name_scope(name, "conv1d", [value, filters]) as scope:
        axis, attrs = as_planar(data_format, strides=stride, dilations=dilations)
        value, filters = raw.ExpandDims(value, axis), raw.ExpandDims(filters, 0)
        planar = raw.Conv2D(
            value, filters, padding=padding, use_cudnn_on_gpu=use_cudnn_on_gpu, name=scope, **attrs
        )
        return raw.Squeeze(planar, squeeze_dims=[axis])


def conv2d(
    input: TensorLike,
    filter: TensorLike = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
    filters: TensorLike = None,
) -> Tensor:
    """Correlate images with a filter. One made for a fraction of the channels works in groups."""
    filter = renamed("filters", filters, "filter", filter)
    attrs = _steps(2, data_format, strides, dilations) | _padding(padding)
    return raw.Conv2D(input, filter, use_cudnn_on_gpu=use_cudnn_on_gpu, name=name, **attrs)


def conv3d(
    input: TensorLike,
    filter: TensorLike = None,
    strides: Any = None,
    padding: Any = None,
    data_format: str = "NDHWC",
    dilations: Any = (1, 1, 1, 1, 1),
    name: str | None = None,
    filters: TensorLike = None,
) -> Tensor:
    """Cross-correlate volumes with a filter of `[depth, height, width, in, out]`."""
    filter = renamed("filters", filters, "filter", filter)
    attrs = _steps(3, data_format, strides, dilations)
    return raw.Conv3D(input, filter, padding=padding, name=name, **attrs)


def convolution(
    input: TensorLike,
    filter: TensorLike = None,
    padding: Any = None,
    strides: Any = None,
    dilation_rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    filters: TensorLike = None,
    dilations: Any = None,
) -> Tensor:
    """Cross-correlate in 1, 2 or 3 axes, as the rank of the filter `[..., in, out]` implies."""
    filter = renamed("filters", filters, "filter", filter)
    rates = renamed("dilations", dilations, "dilation_rate", dilation_rate)
    with name_scope(name, "convolution", [input, filter]) as scope:
        input = convert(input, name="input")
        filter = convert(filter, name="filter", preferred_dtype=input.dtype)
        shape = filter._shape or input._shape
        if shape is None:
            raise ValueError("tf.nn.convolution needs the rank of its input or of its filter.")
        rank = len(shape) - 2
        data_format = format_for(rank, data_format)
        attrs = _steps(rank, data_format, strides, rates)
        strides, rates = (split_axes(attrs[n], data_format)[1] for n in ("strides", "dilations"))
        strides, rates = spatial_steps(strides, rates, rank)
        if rank == 1:
            return conv1d(input, filter, strides, padding, None, data_format, scope, None, rates)
        if rank == 2:
            return conv2d(input, filter, padding=padding, name=scope, **attrs)

        # TensorFlow's CPU cannot run a Conv3D with dilations, should the graph be exported.
        def dense(x: Tensor, _: int, padding: str) -> Tensor:
            return conv3d(x, filter, strides, padding, data_format, name=scope)

        sizes = raw.Shape(filter) if max(rates) > 1 else None
        return with_space_to_batch(input, rates, padding, dense, sizes, None, data_format)


def atrous_conv2d(
    value: TensorLike, filters: TensorLike, rate: Any, padding: str, name: str | None = None
) -> Tensor:
    """Convolve NHWC images at stride 1, with the filter's taps `rate` pixels apart."""
    return convolution(value, filters, padding, dilation_rate=rate, name=name)


def depthwise_conv2d_native(
    input: TensorLike,
    filter: TensorLike,
    strides: Any,
    padding: str,
    data_format: str | None = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    """Convolve each channel alone in one op, keeping the outputs of each next to one another."""
    attrs = _steps(2, data_format, strides, dilations)
    return raw.DepthwiseConv2dNative(input, filter, padding=padding, name=name, **attrs)


def depthwise_conv2d(
    input: TensorLike,
    filter: TensorLike,
    strides: Any,
    padding: str,
    rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """Convolve each channel alone; a filter `[h, w, in, m]` gives `in * m` channels."""
    rate = renamed("dilations", dilations, "rate", rate)
    with name_scope(name, "depthwise", [input, filter]) as scope:
        input = convert(input, name="tensor_in")
        filter = convert(filter, name="filter_in", preferred_dtype=input.dtype)

        def dense(x: Tensor, _: int, padding: str) -> Tensor:
            return depthwise_conv2d_native(x, filter, strides, padding, data_format, name=scope)

        if rate is None:
            return dense(input, 2, padding)
        return with_space_to_batch(
            input, rate, padding, dense, raw.Shape(filter), None, data_format
        )


def separable_conv2d(
    input: TensorLike,
    depthwise_filter: TensorLike,
    pointwise_filter: TensorLike,
    strides: Any,
    padding: str,
    rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """Apply `depthwise_conv2d`, then mix its channels with a 1 by 1 `pointwise_filter`."""
    with name_scope(name, "separable_conv2d", [input, depthwise_filter, pointwise_filter]) as scope:
        spread = depthwise_conv2d(
            input, depthwise_filter, strides, padding, rate, "depthwise", data_format, dilations
        )
        pointwise = convert(pointwise_filter, name="pointwise_filter", preferred_dtype=spread.dtype)
        if any(size not in (1, None) for size in (pointwise._shape or ())[:2]):
            raise ValueError(f"pointwise_filter must be 1 by 1, but is {pointwise!r}.")
        return conv2d(spread, pointwise, 1, "VALID", True, format_for(2, data_format), name=scope)


def conv2d_backprop_input(
    input_sizes: TensorLike,
    filter: TensorLike = None,
    out_backprop: TensorLike = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
    filters: TensorLike = None,
) -> Tensor:
    """Give the gradient of `conv2d` for its input, from `out_backprop`, that of its output."""
    filter = renamed("filters", filters, "filter", filter)
    attrs = _steps(2, data_format, strides, dilations) | _padding(padding)
    return raw.Conv2DBackpropInput(
        input_sizes, filter, out_backprop, use_cudnn_on_gpu=use_cudnn_on_gpu, name=name, **attrs
    )


def conv2d_backprop_filter(
    input: TensorLike,
    filter_sizes: TensorLike,
    out_backprop: TensorLike,
    strides: Any,
    padding: Any,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    """Give the gradient of `conv2d` for its filter, from `out_backprop`, that of its output."""
    attrs = _steps(2, data_format, strides, dilations) | _padding(padding)
    return raw.Conv2DBackpropFilter(
        input, filter_sizes, out_backprop, use_cudnn_on_gpu=use_cudnn_on_gpu, name=name, **attrs
    )


def _filter_backprop(op_type: str, rank: int, *, doc: str) -> Any:
    def backprop_filter(
        input: TensorLike,
        filter_sizes: TensorLike,
        out_backprop: TensorLike,
        strides: Any,
        padding: str,
        data_format: str = _FORMATS[rank][0],
        dilations: Any = None,
        name: str | None = None,
    ) -> Tensor:
        attrs = _steps(rank, data_format, strides, dilations) | {"padding": padding}
        return raw.build(op_type, input, filter_sizes, out_backprop, name=name, **attrs)

    backprop_filter.__doc__ = doc
    return backprop_filter


conv3d_backprop_filter = _filter_backprop(
    "Conv3DBackpropFilterV2",
    3,
    doc="Give the gradient of `conv3d` for its filter, from `out_backprop`, that of its output.",
)
depthwise_conv2d_backprop_filter = _filter_backprop(
    "DepthwiseConv2dNativeBackpropFilter",
    2,
    doc="Give the gradient of a depthwise convolution for its filter, of shape `filter_sizes`.",
)


def depthwise_conv2d_backprop_input(
    input_sizes: TensorLike,
    filter: TensorLike,
    out_backprop: TensorLike,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    """Give the gradient of a depthwise convolution for its input, of shape `input_sizes`."""
    attrs = _steps(2, data_format, strides, dilations)
    return raw.DepthwiseConv2dNativeBackpropInput(
        input_sizes, filter, out_backprop, padding=padding, name=name, **attrs
    )


def conv1d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    strides: Any,
    padding: str = "SAME",
    data_format: str | None = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Apply the transpose of `conv1d`, with filters of `[width, out, in]`."""
    with name_scope(name, "conv1d_transpose", [input, filters, output_shape]) as scope:
        axis, attrs = as_planar(data_format, strides=strides, dilations=dilations)
        shape = convert(output_shape, dtypes.int32, "output_shape")
        shape = raw.ConcatV2([shape[:axis], [1], shape[axis:]], 0, name="concat")
        input, filters = raw.ExpandDims(input, axis), raw.ExpandDims(filters, 0)
        planar = conv2d_backprop_input(shape, filters, input, padding=padding, name=scope, **attrs)
        return raw.Squeeze(planar, squeeze_dims=[axis])


def _transposed(op_type: str, rank: int, *, doc: str) -> Any:
    def transposed(
        value: TensorLike = None,
        filter: TensorLike = None,
        output_shape: TensorLike = None,
        strides: Any = None,
        padding: Any = "SAME",
        data_format: str | None = _FORMATS[rank][0],
        name: str | None = None,
        input: TensorLike = None,
        filters: TensorLike = None,
        dilations: Any = None,
    ) -> Tensor:
        value = renamed("input", input, "value", value)
        filter = renamed("filters", filters, "filter", filter)
        attrs = _steps(rank, data_format, strides, dilations) | _padding(padding)
        name = name or f"conv{rank}d_transpose"
        return raw.build(op_type, output_shape, filter, value, name=name, **attrs)

    transposed.__doc__ = doc
    return transposed


conv2d_transpose = _transposed(
    "Conv2DBackpropInput",
    2,
    doc="Apply the transpose of a `conv2d` of `output_shape`, with a filter `[h, w, out, in]`.",
)
conv3d_transpose = _transposed(
    "Conv3DBackpropInputV2",
    3,
    doc="Apply the transpose of a `conv3d` of `output_shape`, with a filter `[d, h, w, out, in]`.",
)


def conv_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    strides: Any,
    padding: str = "SAME",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Apply a transposed convolution in 1, 2 or 3 axes, as the length of `output_shape` implies."""
    with name_scope(name, "conv_transpose", [input, filters, output_shape]) as scope:
        shape = convert(output_shape, dtypes.int32, "output_shape")
        rank = len(static.partial_value(shape) or ()) - 2
        data_format = format_for(rank, data_format)
        build = (conv1d_transpose, conv2d_transpose, conv3d_transpose)[rank - 1]
        options = {"dilations": dilations, "name": scope}
        return build(input, filters, shape, strides, padding, data_format, **options)


def atrous_conv2d_transpose(
    value: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    rate: int,
    padding: str,
    name: str | None = None,
) -> Tensor:
    """Apply the transpose of `atrous_conv2d`, with filters of `[height, width, out, in]`."""
    if rate < 1:
        raise ValueError(f"rate must be at least 1, not {rate}.")
    name = name or "atrous_conv2d_transpose"
    return conv2d_transpose(value, filters, output_shape, 1, padding, name=name, dilations=rate)
