"""Batch normalisation as one op, with closed forms for its first and second gradients."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import constant, convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.symbolic import larger
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths.casts import cast
from jflow.ops.maths.precision import widen
from jflow.ops.nn.windows import from_channels_last, join_axes, split_axes, to_channels_last

_FORWARD = ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"]
_BACKWARD = ["FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3"]
# The least that cuDNN accepts, to which TensorFlow raises epsilon on every device.
_LEAST_EPSILON = 1.001e-5


def fused_batch_norm(
    x: TensorLike,
    scale: TensorLike,
    offset: TensorLike,
    mean: TensorLike = None,
    variance: TensorLike = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Normalise with the biased variance of the batch, but return the unbiased one."""
    if is_training and (mean is not None or variance is not None):
        raise ValueError("fused_batch_norm computes mean and variance if is_training. Omit them.")
    x = convert(x, name="input")
    scale, offset = convert(scale, name="scale"), convert(offset, name="offset")
    statistics = [constant([]) if given is None else given for given in (mean, variance)]
    attrs = {"data_format": data_format, "is_training": is_training}
    return raw.FusedBatchNormV3(
        x, scale, offset, *statistics, epsilon=max(epsilon, _LEAST_EPSILON), name=name, **attrs
    )[:3]


def _with_channels(x: Shape, vectors: list[Operand], data_format: str) -> tuple[Shape, Shape]:
    """Give the shape of the images and of a vector with an element for each channel."""
    batch, extents, channels = split_axes(x, data_format)
    sizes = [shape_rules.with_rank(vector, 1)[0] for vector in vectors]
    channels = shape_rules.merge_sizes(channels, *sizes, what="numbers of channels")
    return join_axes(batch, extents, channels, data_format), (channels,)


def _forward_shapes(x: Operand, *vectors: Operand, op: Operation) -> list[Shape]:
    used = list(vectors[: 2 if op._attrs["is_training"] else 4])
    images, vector = _with_channels(shape_rules.with_rank(x, 4), used, op._attrs["data_format"])
    return [images, vector, vector, vector, vector, ()][: len(op.outputs)]


def _declared_shapes(*operands: Operand, op: Operation) -> list[Shape]:
    """TensorFlow leaves open the shape of the last output of V3, which is cuDNN's workspace."""
    return [*_forward_shapes(*operands, op=op)[:5], None][: len(op.outputs)]


def _channel_sums(cx: Context, x: Array) -> Array:
    if cx.traced:
        return x.sum((0, 1, 2))
    # Long rows keep NumPy's inner loop busy, and summing in stages limits the rounding.
    batch, height, width, channels = x.shape
    rows = x.reshape(batch, height, width * channels).sum(0).sum(0)
    return rows.reshape(width, channels).sum(0)


def _channel_products(cx: Context, a: Array, b: Array, shape: Shape) -> Array:
    """Give the channel sums of the product of two results of `_as_rows`."""
    if cx.traced:
        return _channel_sums(cx, a * b)
    a, b = (rows.reshape(shape[0], shape[1], rows.shape[-1]) for rows in (a, b))
    return np.einsum("nhr,nhr->nr", a, b).sum(0).reshape(shape[2:]).sum(0)


def _as_rows(cx: Context, images: Array) -> tuple[Array, Callable[[Array], Array]]:
    """In NumPy, make each row of pixels one vector. Give a function that fits a channel's to it."""
    if cx.traced:
        return images, lambda vector: vector
    batch, height, width, channels = images.shape
    return images.reshape(batch * height, width * channels), lambda vector: np.tile(vector, width)


@kernel(*_FORWARD, shape=_forward_shapes, declared_shape=_declared_shapes)
def _fused_batch_norm(
    cx: Context,
    x: Array,
    scale: Array,
    offset: Array,
    mean: Array,
    variance: Array,
    *,
    op: Operation,
) -> list[Array]:
    data_format, training = op._attrs["data_format"], op._attrs["is_training"]
    images = widen(to_channels_last(cx, x, data_format))
    count = math.prod(images.shape[:-1])
    rows, spread = _as_rows(cx, images)
    if training:
        mean = _channel_sums(cx, images) / count
    y, reported = rows - spread(mean), variance
    if training:
        variance = _channel_products(cx, y, y, images.shape) / count
        reported = variance * count / (larger(count - 1, 1) if count else -1)
    y *= spread(scale / cx.xp.sqrt(variance + op._attrs["epsilon"]))
    y += spread(offset)
    y = y.reshape(images.shape)
    y = from_channels_last(cx, y, data_format).astype(x.dtype, copy=False)
    return [y, mean, reported, mean, variance, np.float32(0)][: len(op.outputs)]


def _backward_shapes(grad: Operand, x: Operand, *vectors: Operand, op: Operation) -> list[Shape]:
    shape = shape_rules.merge(shape_rules.with_rank(grad, 4), shape_rules.with_rank(x, 4))
    images, vector = _with_channels(shape, list(vectors[:3]), op._attrs["data_format"])
    spare = (0,) if op._attrs["is_training"] else vector
    return [images, vector, vector, spare, spare]


@kernel(*_BACKWARD, shape=_backward_shapes)
def _fused_batch_norm_grad(
    cx: Context, grad: Array, x: Array, scale: Array, *statistics: Array, op: Operation
) -> list[Array]:
    data_format, training = op._attrs["data_format"], op._attrs["is_training"]
    grad, images = (widen(to_channels_last(cx, array, data_format)) for array in (grad, x))
    mean, variance = statistics[:2]
    (rows, spread), slopes = _as_rows(cx, images), _as_rows(cx, grad)[0]
    centred, inverse = rows - spread(mean), 1 / cx.xp.sqrt(variance + op._attrs["epsilon"])
    for_offset = _channel_sums(cx, grad)
    for_scale = _channel_products(cx, slopes, centred, images.shape) * inverse
    if not images.size:
        for_scale = for_offset  # Zeros, though the statistics of no images are NaN.
    elif training:
        count = math.prod(images.shape[:-1])
        centred *= spread(for_scale * inverse / count)
        slopes = slopes - spread(for_offset / count)
        slopes -= centred
        slopes *= spread(scale * inverse)
    else:
        slopes = slopes * spread(scale * inverse)
    for_x = from_channels_last(cx, slopes.reshape(images.shape), data_format)
    spare = np.zeros(0 if training else scale.shape, np.float32)
    return [for_x.astype(x.dtype, copy=False), for_scale, for_offset, spare, spare]


@gradient(*_FORWARD)
def _fused_batch_norm_gradient(op: Operation, grad: Tensor, *_: Any) -> list[Tensor | None]:
    """As in TensorFlow, no gradient passes through the statistics that go in or come out."""
    attrs = {name: op._attrs[name] for name in ("epsilon", "data_format", "is_training")}
    statistics = op.outputs[3:5] if attrs["is_training"] else op.inputs[3:5]
    backward = _BACKWARD[_FORWARD.index(op.type)]
    found = raw.build(backward, grad, *op.inputs[:2], *statistics, *op.outputs[5:], **attrs)
    return [*found[:3], None, None]


@gradient(*_BACKWARD)
def _fused_batch_norm_grad_gradient(
    op: Operation, for_x: Tensor, for_scale: Tensor, for_offset: Tensor, *_: Any
) -> list[Tensor | None]:
    """Differentiate `(scale * inverse * project(g), sum(g * unit), sum(g))`.

    `unit` is the normalised input. When training, `project` removes the components along the
    constant and along `unit`; it is symmetric, and `inverse * project` is the Jacobian of `unit`.
    """
    data_format, training = op._attrs["data_format"], op._attrs["is_training"]
    axes = [0, *split_axes(range(4), data_format)[1]]
    g, x, a = (cast(tensor, dtypes.float32) for tensor in (*op.inputs[:2], for_x))
    scale, mean, variance, b, c = (
        raw.Reshape(vector, join_axes(1, (1, 1), -1, data_format))
        for vector in (*op.inputs[2:5], for_scale, for_offset)
    )

    def average(u: Tensor) -> Tensor:
        return raw.Mean(u, axes, keep_dims=True)

    def project(u: Tensor) -> Tensor:
        return u - average(u) - unit * average(u * unit) if training else u

    if training:
        # Computed afresh, so that a third gradient sees how they depend on x.
        mean = average(x)
        variance = average(raw.SquaredDifference(x, mean))
    inverse = raw.Rsqrt(variance + op._attrs["epsilon"])
    unit, gain = (x - mean) * inverse, scale * inverse
    to_x, overlap = b * g, a * project(g)
    if training:
        to_unit = to_x - gain * (a * average(g * unit) + g * average(a * unit))
        to_x = project(to_unit) - gain * unit * average(overlap)
    to_g = gain * project(a) + b * unit + c
    dtype, unused = op.inputs[1].dtype, [None] * (len(op.inputs) - 3)
    return [
        cast(to_g, dtype),
        cast(to_x * inverse, dtype),
        raw.Sum(overlap * inverse, axes),
        *unused,
    ]


def _global_shape(x: Operand, *vectors: Operand) -> Shape:
    return _with_channels(shape_rules.with_rank(x, 4), list(vectors), "NHWC")[0]


@kernel("BatchNormWithGlobalNormalization", shape=_global_shape)
def _global_batch_norm(
    cx: Context,
    x: Array,
    *vectors: Array,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Array:
    """Graphs frozen before 2016, such as the published Inception, hold this op."""
    mean, variance, offset, scale = vectors
    gain = (scale if scale_after_normalization else 1) / cx.xp.sqrt(variance + variance_epsilon)
    return ((x - mean) * gain + offset).astype(x.dtype, copy=False)


@gradient("BatchNormWithGlobalNormalization")
def _global_batch_norm_gradient(op: Operation, grad: Tensor) -> list[Tensor]:
    x, mean, variance, _, scale = op.inputs
    scaled = op._attrs["scale_after_normalization"]
    inverse = raw.Rsqrt(variance + op._attrs["variance_epsilon"])
    gain = scale * inverse if scaled else inverse
    total, moment = (raw.Sum(term, [0, 1, 2]) for term in (grad, grad * (x - mean)))
    for_scale = moment * inverse if scaled else raw.ZerosLike(scale)
    return [grad * gain, -total * gain, -0.5 * moment * gain * inverse * inverse, total, for_scale]
