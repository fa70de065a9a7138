"""Activations, pools, normalizations and resizing of quantized images."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.image import resampling
from jflow.ops.quantized.levels import Levels, require_dtype, same_shape, truncated, with_limits
from jflow.ops.stages import Stage

Quantized = tuple[Tensor, Tensor, Tensor]


def quantized_relu_x(
    features: TensorLike,
    max_value: TensorLike,
    min_features: TensorLike,
    max_features: TensorLike,
    out_type: DType = dtypes.quint8,
    name: str | None = None,
) -> Quantized:
    """Clip quantized values to between 0 and `max_value`, and keep their range."""
    limits = min_features, max_features
    return raw.QuantizedReluX(features, max_value, *limits, out_type=out_type, name=name)


@kernel("QuantizedRelu", "QuantizedRelu6", "QuantizedReluX", shape=same_shape)
def _relu(cx: Context, x: Array, *scalars: Array, op: Operation) -> list[Array]:
    require_dtype(op._attrs["out_type"], op._attrs["Tinput"].name)
    *cap, low, high = [6, *scalars] if op.type == "QuantizedRelu6" else scalars
    levels = Levels(cx, x.dtype, low, high)
    x = cx.xp.maximum(x, levels.quantize(0))
    return [cx.xp.minimum(x, levels.quantize(*cap)) if cap else x, low, high]


def _pool_builder(op_type: str, docstring: str) -> Callable[..., Quantized]:
    def pool(
        input: TensorLike,
        min_input: TensorLike,
        max_input: TensorLike,
        ksize: list[int],
        strides: list[int],
        padding: str,
        name: str | None = None,
    ) -> Quantized:
        window = {"ksize": ksize, "strides": strides, "padding": padding}
        return raw.build(op_type, input, min_input, max_input, name=name, **window)

    pool.__doc__ = docstring
    return pool


quantized_avg_pool = _pool_builder("QuantizedAvgPool", "Average each window of quantized images.")
quantized_max_pool = _pool_builder("QuantizedMaxPool", "Take the highest level in each window.")


def _pool(op: Operation) -> Stage:
    return Stage(op, op.type.removeprefix("Quantized"))


def _pooled(x: Operand, *limits: Operand, op: Operation) -> list[Shape]:
    return with_limits(_pool(op).shape(x), limits)


@kernel("QuantizedAvgPool", "QuantizedMaxPool", shape=_pooled)
def _pooling(cx: Context, x: Array, *limits: Array, op: Operation) -> list[Array]:
    pooled = _pool(op)(cx, x.astype(np.float64))
    # A mean is rounded toward zero, and a whole one must survive the rounding of its division.
    return [(pooled * (1 + 2.0**-48)).astype(x.dtype), *limits]


def _resized(x: Operand, size: Operand, *limits: Operand) -> list[Shape]:
    return with_limits(resampling.resized_shape(x, size), limits)


@kernel("QuantizedResizeBilinear", shape=_resized, concrete=["size"])
def _resize(cx: Context, x: Array, size: Array, *limits: Array, op: Operation) -> list[Array]:
    resize = Stage(op, "ResizeBilinear")
    if x.dtype == np.float32:
        return [resize(cx, x, size), *limits]
    one = 2**7 if x.dtype == np.uint8 else 2**30
    rows, columns = resampling.plan(resize, x.shape[1:3], size.tolist())  # type: ignore[arg-type]
    down, across = ((taps.weights[1] * one).astype(np.int64)[:, None] for taps in (rows, columns))
    left, right = (x[:, :, sources].astype(np.int64) for sources in columns.sources)
    wide = left * one + (right - left) * across
    top, bottom = (wide[:, sources] for sources in rows.sources)
    blended = top + truncated(cx, bottom - top, one) * down[..., None]
    return [truncated(cx, blended + one // 2, one).astype(x.dtype), *limits]


def _image_shapes(x: Operand, *limits: Operand) -> list[Shape]:
    return with_limits(shape_rules.with_rank(x, 4), limits)


@kernel("QuantizedInstanceNorm", shape=_image_shapes)
def _instance_norm(cx: Context, x: Array, low: Array, high: Array, *, op: Operation) -> list[Array]:
    xp, attrs = cx.xp, op._attrs
    require_dtype(attrs["T"], "quint8")
    cx.require(low < high, lambda: f"needs x_min {low} to be less than x_max {high}.")
    step, floats = Levels(cx, x.dtype, low, high).step, x.astype(np.float32)
    deviations = (floats - floats.mean((1, 2), keepdims=True)) * step
    variance = (deviations * deviations).mean((1, 2), keepdims=True)
    normal = deviations / xp.sqrt(variance + np.float32(attrs["variance_epsilon"]))
    if attrs["output_range_given"]:
        low, high = (xp.asarray(attrs[name], np.float32) for name in ("given_y_min", "given_y_max"))
        cx.require(low < high, "needs given_y_min to be less than given_y_max.")
    else:
        low, high = normal.min(), normal.max()
    high = xp.maximum(high, low + np.float32(attrs["min_separation"]))
    return [Levels(cx, x.dtype, low, high).quantize(normal, np.float32), low, high]


def _normalized(*operands: Operand, op: Operation) -> list[Shape]:
    shape = Stage(op, "BatchNormWithGlobalNormalization").shape(*operands[::3])
    return with_limits(shape, operands[1::3] + operands[2::3])


@kernel("QuantizedBatchNormWithGlobalNormalization", shape=_normalized)
def _batch_norm(
    cx: Context,
    *inputs: Array,
    out_type: DType,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> list[Array]:
    require_dtype(out_type, "qint32")
    x, mean, variance, beta, gamma = (
        Levels(cx, levels.dtype, low, high).dequantize(levels)
        for levels, low, high in zip(inputs[::3], inputs[1::3], inputs[2::3])
    )
    gain = 1 / cx.xp.sqrt(variance + variance_epsilon) * (gamma if scale_after_normalization else 1)
    wide = Levels.around_zero(cx, cx.xp.asarray(2**20, np.float32))
    scaled = truncated(cx, wide.quantize(x) * wide.quantize(gain), wide.quantize(1))
    return [scaled + wide.quantize(beta - mean * gain), *wide.limits]
