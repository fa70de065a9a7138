"""Kernels, shape rules and gradients of the convolution ops; `convolutions.py` builds them.

A convolution is bilinear, so it and its two transposes are closed under differentiation.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from jflow.graph import errors, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.tensor import Tensor
from jflow.ops.maths.broadcasting import shape_of
from jflow.ops.maths.precision import widen
from jflow.ops.nn import correlation_numpy, correlation_xla, windows
from jflow.ops.nn.correlation import WithWholeRows
from jflow.ops.nn.windows import Window, join_axes, split_axes

# Each family is a forward op, its transpose toward the input and that toward the filter.
_PLANAR = ("Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter")
_VOLUMETRIC = ("Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2")
_DEPTHWISE = (
    "DepthwiseConv2dNative",
    "DepthwiseConv2dNativeBackpropInput",
    "DepthwiseConv2dNativeBackpropFilter",
)
_FAMILIES = [_PLANAR, _VOLUMETRIC, _DEPTHWISE]
_FORWARD, _TO_INPUT, _TO_FILTER = zip(*_FAMILIES)
_FAMILY_OF = {op_type: family for family in _FAMILIES for op_type in family}


def _rank(op: Operation) -> int:
    return 4 if op.type in _PLANAR or op.type in _DEPTHWISE else 5


def _format(op: Operation) -> str | None:
    return op._attrs.get("data_format")


def _is_depthwise(op: Operation) -> bool:
    return op.type in _DEPTHWISE


def _window(op: Operation, input_shape: Shape, filter_shape: Shape) -> Window:
    attrs, rank = op._attrs, _rank(op)
    windows.check_steps(rank, strides=attrs["strides"], dilations=attrs["dilations"])
    padding = attrs["padding"]
    if padding == "EXPLICIT":
        flat = attrs["explicit_paddings"]
        if len(flat) != 2 * rank or min(flat) < 0:
            raise ValueError(f"needs {rank} pairs of paddings, none negative, not {list(flat)}.")
        batch, padding, channels = split_axes(list(zip(flat[::2], flat[1::2])), _format(op))
        if any(batch + channels):
            raise ValueError("cannot pad the batch or the channels. Use tf.pad for those.")
    extents, strides, rates = (
        split_axes(values, _format(op))[1]
        for values in (input_shape, attrs["strides"], attrs["dilations"])
    )
    return Window(extents, filter_shape[:-2], strides, rates, padding)


def _output_shape(x: Operand, w: Operand, *, op: Operation) -> Shape:
    input_shape, filter_shape = (shape_rules.with_rank(operand, _rank(op)) for operand in (x, w))
    batch, _, channels = split_axes(input_shape, _format(op))
    depth, outputs = filter_shape[-2:]
    if channels is not None and depth is not None and channels != depth:
        grouped = not _is_depthwise(op) and channels and depth and channels % depth == 0
        if not grouped or (outputs or 0) % (channels // depth):
            raise ValueError(
                f"cannot convolve {show(x.shape)} with a filter of {show(w.shape)}.\n"
                f"'{x.name}' has {channels} channels but '{w.name}' is made for {depth}. "
                "Give the filter's last axis but one the number of channels."
            )
    if _is_depthwise(op):
        outputs = shape_rules.size((channels if depth is None else depth, outputs))
    return join_axes(batch, _window(op, input_shape, filter_shape).counts, outputs, _format(op))


def _requested_shape(op: Operation, sizes: Operand) -> Shape:
    """TensorFlow builds a transpose of any sizes, even -1, and checks them only if it runs."""
    found = sizes.partial
    shape = found and tuple(None if size is None or size < 0 else size for size in found)
    return shape_rules.with_rank(Operand(sizes.name, shape), _rank(op))


def _input_shape(sizes: Operand, w: Operand, grad: Operand, *, op: Operation) -> Shape:
    return _requested_shape(op, sizes)


def _filter_shape(x: Operand, sizes: Operand, grad: Operand, *, op: Operation) -> Shape:
    return _requested_shape(op, sizes)


def _check_transpose(op: Operation, input_shape: Shape, filter_shape: Shape, grad: Array) -> None:
    if any(size < 0 for size in input_shape + filter_shape):
        raise errors.invalid(
            f"needs every size, but got {list(input_shape)} and {list(filter_shape)}.\n"
            "For a batch size that is not fixed use tf.shape(x)[0], not -1."
        )
    try:
        made = _output_shape(Operand("output", input_shape), Operand("filter", filter_shape), op=op)
    except ValueError as error:
        raise errors.invalid(str(error)) from None
    if made != grad.shape:
        raise errors.invalid(
            f"cannot turn {show(grad.shape)} into {show(input_shape)}.\n"
            f"Convolving {show(input_shape)} with {show(filter_shape)} gives {show(made)}. "
            "Make the output shape agree with the batch size, strides and padding."
        )


def _run(
    cx: Context,
    op: Operation,
    shapes: tuple[Shape, Shape],
    compute: Callable[..., Array],
    *arrays: Array,
) -> Array:
    """Call `compute(method, *arrays)`, given the shapes of the op's input and filter."""
    for name in ("strides", "dilations"):
        batch, _, channels = split_axes(op._attrs[name], _format(op))
        if (batch, channels) != (1, 1):
            raise errors.invalid(f"needs {name} of 1 for the batch and the channels.")
    batch, extents, channels = split_axes(shapes[0], _format(op))
    window = _window(op, *shapes)
    problem = window, (batch, *extents, channels), _grouped(op, shapes[1])
    method_for = (correlation_xla if cx.traced else correlation_numpy).method_for
    has_whole_rows = WithWholeRows.applies(*problem)
    method = WithWholeRows(cx, *problem, method_for) if has_whole_rows else method_for(cx, *problem)
    operands = map(widen, arrays) if cx.platform == "cpu" or not cx.traced else arrays
    return compute(method, *operands).astype(arrays[0].dtype, copy=False)


def _grouped(op: Operation, filter_shape: Shape) -> Shape:
    """A depthwise filter is one with a group for each channel."""
    if _is_depthwise(op):
        return (*filter_shape[:-2], 1, math.prod(filter_shape[-2:]))
    return filter_shape


def _flops(op: Operation, filter_shape: Shape, output_shape: Shape) -> int:
    return 2 * math.prod(output_shape) * math.prod(_grouped(op, filter_shape)[:-1])


@kernel(
    *_FORWARD,
    shape=_output_shape,
    flops=lambda x, w, outputs, *, op: _flops(op, w.shape, outputs[0].shape),
    multiplies=True,
    convolves=True,
)
def _convolve(cx: Context, x: Array, w: Array, *, op: Operation) -> Array:
    shapes = x.shape, w.shape
    if 0 in x.shape + w.shape:
        shape = _output_shape(Operand("input", x.shape), Operand("filter", w.shape), op=op)
        return cx.xp.zeros(shape, x.dtype)
    x, w = windows.to_channels_last(cx, x, _format(op)), w.reshape(_grouped(op, w.shape))
    y = _run(cx, op, shapes, lambda method, x, w: method.forward(x, w), x, w)
    return windows.from_channels_last(cx, y, _format(op))


def _to_input(cx: Context, op: Operation, shape: Shape, w: Array, grad: Array) -> Array:
    shapes = shape, w.shape
    _check_transpose(op, *shapes, grad)
    if 0 in shape + w.shape:
        return cx.xp.zeros(shape, w.dtype)
    w, grad = w.reshape(_grouped(op, w.shape)), windows.to_channels_last(cx, grad, _format(op))
    x = _run(cx, op, shapes, lambda method, w, grad: method.to_input(w, grad), w, grad)
    return windows.from_channels_last(cx, x, _format(op))


def _to_filter(cx: Context, op: Operation, x: Array, shape: Shape, grad: Array) -> Array:
    shapes = x.shape, shape
    _check_transpose(op, *shapes, grad)
    if 0 in shape + x.shape:
        return cx.xp.zeros(shape, x.dtype)
    x, grad = (windows.to_channels_last(cx, array, _format(op)) for array in (x, grad))
    w = _run(cx, op, shapes, lambda method, x, grad: method.to_filter(x, grad), x, grad)
    return w.reshape(shape)


def _input_flops(sizes: Any, w: Any, grad: Any, outputs: Any, *, op: Operation) -> int:
    return _flops(op, w.shape, grad.shape)


def _filter_flops(x: Any, sizes: Any, grad: Any, outputs: Any, *, op: Operation) -> int:
    return _flops(op, outputs[0].shape, grad.shape)


@kernel(
    *_TO_INPUT,
    shape=_input_shape,
    concrete=["input_sizes"],
    flops=_input_flops,
    multiplies=True,
    convolves=True,
)
def _backprop_input(cx: Context, sizes: Array, w: Array, grad: Array, *, op: Operation) -> Array:
    return _to_input(cx, op, tuple(sizes.tolist()), w, grad)


@kernel(
    *_TO_FILTER,
    shape=_filter_shape,
    concrete=["filter_sizes"],
    flops=_filter_flops,
    multiplies=True,
    convolves=True,
    sums_batch=(0, 2),
)
def _backprop_filter(cx: Context, x: Array, sizes: Array, grad: Array, *, op: Operation) -> Array:
    return _to_filter(cx, op, x, tuple(sizes.tolist()), grad)


@kernel(
    "Conv3DBackpropInput",
    shape=shape_rules.unchanged,
    flops=_input_flops,
    multiplies=True,
    convolves=True,
)
def _backprop_input_v1(cx: Context, x: Array, w: Array, grad: Array, *, op: Operation) -> Array:
    return _to_input(cx, op, x.shape, w, grad)


@kernel(
    "Conv3DBackpropFilter",
    shape=lambda x, w, grad: w.shape,
    flops=_filter_flops,
    multiplies=True,
    convolves=True,
    sums_batch=(0, 2),
)
def _backprop_filter_v1(cx: Context, x: Array, w: Array, grad: Array, *, op: Operation) -> Array:
    return _to_filter(cx, op, x, w.shape, grad)


def _relatives(op: Operation) -> list[Callable[..., Tensor]]:
    """Give builders for the three ops of the family of `op`, with its attributes."""
    declared = op._signature
    attrs = {n: op._attrs[n] for n in declared.attributes if n not in declared.inferred}

    def builder(op_type: str) -> Callable[..., Tensor]:
        return lambda *inputs: raw.build(op_type, *inputs, **attrs)

    return [builder(op_type) for op_type in _FAMILY_OF[op.type]]


@gradient(*_FORWARD)
def _convolution_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, Tensor]:
    _, to_input, to_filter = _relatives(op)
    x, w = op.inputs
    return to_input(shape_of(x), w, grad), to_filter(x, shape_of(w), grad)


@gradient(*_TO_INPUT)
def _backprop_input_gradient(op: Operation, grad: Tensor) -> tuple[None, Tensor, Tensor]:
    forward, _, to_filter = _relatives(op)
    _, w, y = op.inputs
    return None, to_filter(grad, shape_of(w), y), forward(grad, w)


@gradient(*_TO_FILTER)
def _backprop_filter_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, None, Tensor]:
    forward, to_input, _ = _relatives(op)
    x, _, y = op.inputs
    return to_input(shape_of(x), grad, y), None, forward(x, grad)
