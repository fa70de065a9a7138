"""The functions of the Keras backend for activations, convolutions and cross-entropies."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from jflow.graph import raw
from jflow.graph.conversion import convert
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers.configured import sizes_per_axis
from jflow.layers.keras.arithmetic import clip, spatial_2d_padding
from jflow.layers.keras.state import epsilon, resolve_data_format
from jflow.layers.standard import pooling
from jflow.layers.standard.spatial import op_format
from jflow.ops.arrays.measuring import sizes
from jflow.ops.arrays.reshaping import reshape, transpose
from jflow.ops.maths.casts import cast
from jflow.ops.maths.reductions import reduce_sum
from jflow.ops.nn import activations, biases, convolutions, cross_entropy, moments
from jflow.ops.nn.dropout import dropout_v2
from jflow.ops.nn.softmax import softmax as softmax_along


def relu(x: Any, alpha: float = 0.0, max_value: Any = None, threshold: float = 0) -> Tensor:
    x = convert(x)
    if alpha and max_value is None and not threshold:
        return activations.leaky_relu(x, alpha)
    above = x * cast(x > threshold, x.dtype) if threshold else activations.relu(x)
    if max_value is not None:
        above = clip(above, 0.0, max_value)
    return above - alpha * activations.relu(threshold - x) if alpha else above


def elu(x: Any, alpha: float = 1.0) -> Tensor:
    y = activations.elu(x)
    return y if alpha == 1 else raw.Select(convert(x) > 0, y, alpha * y)


def selu(x: Any) -> Tensor:
    return activations.selu(x)


def softplus(x: Any) -> Tensor:
    return activations.softplus(x)


def softsign(x: Any) -> Tensor:
    return activations.softsign(x)


def softmax(x: Any, axis: int = -1) -> Tensor:
    return softmax_along(x, axis)


def dropout(x: Any, level: Any, noise_shape: Any = None, seed: int | None = None) -> Tensor:
    return dropout_v2(x, level, noise_shape, seed)


def _format(x: Tensor, data_format: str | None) -> str:
    return op_format(max(len(x.shape) - 2, 1), resolve_data_format(data_format))


def bias_add(x: Any, bias: Any, data_format: str | None = None) -> Tensor:
    rank = len(bias.shape)
    if rank == 1:
        return biases.bias_add(x, bias, _format(x, data_format))
    if resolve_data_format(data_format) == "channels_first":
        bias = reshape(bias, [sizes(bias)[-1], *sizes(bias)[:-1]])
    return x + bias


def batch_normalization(
    x: Any, mean: Any, var: Any, beta: Any, gamma: Any, axis: int = -1, epsilon: float = 1e-3
) -> Tensor:
    operands = mean, var, beta, gamma
    if len(x.shape) == 4 and axis in (1, -3):
        operands = tuple(v if v is None else reshape(v, [-1, 1, 1]) for v in operands)  # type: ignore[assignment]
    return moments.batch_normalization(x, *operands, epsilon)


def normalize_batch_in_training(
    x: Tensor,
    gamma: TensorLike,
    beta: TensorLike,
    reduction_axes: Sequence[int],
    epsilon: float = 1e-3,
) -> tuple[Tensor, Tensor, Tensor]:
    """Give the normalized batch, its mean and its variance."""
    axes = list(reduction_axes)
    mean, variance = moments.moments(x, axes)
    shape = [1 if axis in axes else size for axis, size in enumerate(sizes(x))]
    center, spread, beta, gamma = (
        v if v is None else reshape(v, shape) for v in (mean, variance, beta, gamma)
    )
    if len(shape) == 4 and axes == [0, 1, 2]:
        # TensorFlow fuses this case, and the fused op reports the unbiased variance.
        count = cast(math.prod(sizes(x)[:3]), x.dtype)
        variance *= count / raw.Maximum(count - 1, 1)
    return moments.batch_normalization(x, center, spread, beta, gamma, epsilon), mean, variance


def conv(
    x: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Tensor:
    rank = len(x.shape) - 2
    strides, rates = (list(sizes_per_axis(n, rank, "A step")) for n in (strides, dilation_rate))
    if padding == "causal":
        past = rates[0] * (int(kernel.shape[0]) - 1)
        x, padding = spatial_2d_padding(x, [(past, 0)], data_format), "valid"
    return convolutions.convolution(
        x, kernel, padding.upper(), strides, rates, None, _format(x, data_format)
    )


def separable_conv2d(
    x: TensorLike,
    depthwise_kernel: TensorLike,
    pointwise_kernel: TensorLike,
    strides: Sequence[int] = (1, 1),
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Sequence[int] = (1, 1),
) -> Tensor:
    x = depthwise_conv2d(x, depthwise_kernel, strides, padding, data_format, dilation_rate)
    return conv(x, pointwise_kernel, data_format=data_format)


def depthwise_conv2d(
    x: TensorLike,
    depthwise_kernel: TensorLike,
    strides: Sequence[int] = (1, 1),
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Sequence[int] = (1, 1),
) -> Tensor:
    layout = op_format(2, resolve_data_format(data_format))
    steps = [1, 1, *strides] if layout == "NCHW" else [1, *strides, 1]
    return convolutions.depthwise_conv2d(
        x, depthwise_kernel, steps, padding.upper(), list(dilation_rate), None, layout
    )


def conv2d_transpose(
    x: Any,
    kernel: Any,
    output_shape: Any,
    strides: Any = (1, 1),
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = (1, 1),
) -> Tensor:
    x = convert(x)
    if isinstance(output_shape, list | tuple) and output_shape[0] is None:
        output_shape = [raw.Shape(x)[0], *output_shape[1:]]
    layout = op_format(len(strides), resolve_data_format(data_format))
    return convolutions.conv_transpose(
        x, kernel, output_shape, list(strides), padding.upper(), layout, list(dilation_rate)
    )


def conv3d_transpose(
    x: TensorLike,
    kernel: TensorLike,
    output_shape: TensorLike,
    strides: Sequence[int] = (1, 1, 1),
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    return conv2d_transpose(x, kernel, output_shape, strides, padding, data_format, (1, 1, 1))


def _pool(maximum: Any, average: Any) -> Any:
    def pool(
        x: Any,
        pool_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str | None = None,
        pool_mode: str = "max",
    ) -> Tensor:
        if pool_mode not in ("max", "avg"):
            raise ValueError(f"pool_mode must be 'max' or 'avg', not {pool_mode!r}.")
        kind = maximum if pool_mode == "max" else average
        return kind(pool_size, strides, padding, data_format, name="pool").call(x)

    return pool


pool2d = _pool(pooling.MaxPooling2D, pooling.AveragePooling2D)
pool3d = _pool(pooling.MaxPooling3D, pooling.AveragePooling3D)


def _logits_behind(output: Any, op_type: str) -> Tensor | None:
    """Find what an activation was applied to, from which the loss is more accurate."""
    while isinstance(output, Tensor) and output.op.type == "Identity":
        output = output.op.inputs[0]
    return output.op.inputs[0] if isinstance(output, Tensor) and output.op.type == op_type else None


def _inside(probabilities: Any) -> Tensor:
    return clip(probabilities, epsilon(), 1 - epsilon())


def categorical_crossentropy(
    target: Any, output: Any, from_logits: bool = False, axis: int = -1
) -> Tensor:
    logits = output if from_logits else _logits_behind(output, "Softmax")
    if logits is not None:
        return cross_entropy.softmax_cross_entropy_with_logits_v2(target, logits, axis)
    output = _inside(output / reduce_sum(output, axis, keepdims=True))
    return -reduce_sum(target * raw.Log(output), axis)


def sparse_categorical_crossentropy(
    target: Any, output: Any, from_logits: bool = False, axis: int = -1
) -> Tensor:
    logits = convert(output) if from_logits else _logits_behind(output, "Softmax")
    logits = raw.Log(_inside(output)) if logits is None else logits
    if axis != -1:
        order = list(range(len(logits.shape)))
        order.append(order.pop(axis))
        logits = transpose(logits, order)
    labels = reshape(cast(target, "int64"), raw.Shape(logits)[:-1])
    return cross_entropy.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)


def binary_crossentropy(target: Any, output: Any, from_logits: bool = False) -> Tensor:
    logits = output if from_logits else _logits_behind(output, "Sigmoid")
    if logits is not None:
        return cross_entropy.sigmoid_cross_entropy_with_logits(labels=target, logits=logits)
    p = _inside(output)
    return -(raw.Log(p + epsilon()) * target + raw.Log(1 - p + epsilon()) * (1 - target))
