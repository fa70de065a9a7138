"""Sums and products of eight-bit tensors, which give 32-bit ones."""

from __future__ import annotations

import math

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.quantized.levels import Levels, require_dtype, with_limits
from jflow.ops.stages import Stage

_FLOAT_OPS = {
    "QuantizedAdd": "Add",
    "QuantizedBiasAdd": "BiasAdd",
    "QuantizedConv2D": "Conv2D",
    "QuantizedMatMul": "MatMul",
    "QuantizedMul": "Mul",
}


def quantized_conv2d(
    input: TensorLike,
    filter: TensorLike,
    min_input: TensorLike,
    max_input: TensorLike,
    min_filter: TensorLike,
    max_filter: TensorLike,
    strides: list[int],
    padding: str,
    out_type: DType = dtypes.qint32,
    dilations: list[int] = [1, 1, 1, 1],  # noqa: B006
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Convolve quantized images exactly, and give the 32-bit sums with their range."""
    limits = min_input, max_input, min_filter, max_filter
    options = {"strides": strides, "padding": padding, "out_type": out_type, "dilations": dilations}
    return raw.QuantizedConv2D(input, filter, *limits, name=name, **options)


def _shapes(x: Operand, y: Operand, *limits: Operand, op: Operation) -> list[Shape]:
    return with_limits(Stage(op, _FLOAT_OPS[op.type]).shape(x, y), limits)


def _levels(cx: Context, op: Operation, x: Array, y: Array, *limits: Array) -> list[Levels]:
    require_dtype(op.outputs[0].dtype, "qint32")
    for operand in op.inputs[:2]:
        require_dtype(operand.dtype.base_dtype, "quint8", "qint8")
    return [Levels(cx, x.dtype, *limits[:2]), Levels(cx, y.dtype, *limits[2:])]


def _flops(x: Array, w: Array, *rest: Array, op: Operation) -> int:
    result = rest[-1][0].shape
    return 2 * math.prod(result) * math.prod(w.shape) // max(result[-1], 1)


@kernel("QuantizedConv2D", "QuantizedMatMul", shape=_shapes, flops=_flops)
@kernel("QuantizedMul", shape=_shapes)
def _product(cx: Context, x: Array, y: Array, *limits: Array, op: Operation) -> list[Array]:
    first, second = _levels(cx, op, x, y, *limits)
    # Doubles hold every such sum exactly, and BLAS has no product of integers.
    factors = first.centered(x).astype(np.float64), second.centered(y).astype(np.float64)
    product = Stage(op, _FLOAT_OPS[op.type], T=dtypes.float64)(cx, *factors)
    return [product.astype(np.int64).astype(np.int32), *first.times(second).limits]


def _sum_levels(cx: Context, limits: tuple[Array, ...], headroom: int) -> Levels:
    return Levels.around_zero(cx, abs(cx.xp.stack(limits)).max() * np.float32(2**headroom))


@kernel("QuantizedBiasAdd", shape=_shapes)
def _bias_add(cx: Context, x: Array, bias: Array, *limits: Array, op: Operation) -> list[Array]:
    total = _sum_levels(cx, limits, 17)
    x, bias = (
        total.quantize(levels.dequantize(term, np.float32), np.float32)
        for levels, term in zip(_levels(cx, op, x, bias, *limits), (x, bias))
    )
    return [x + bias + total.quantize(0), *total.limits]


@kernel("QuantizedAdd", shape=_shapes)
def _add(cx: Context, x: Array, y: Array, *limits: Array, op: Operation) -> list[Array]:
    total = _sum_levels(cx, limits, 14)

    def widened(levels: Levels, term: Array, is_single: bool) -> Array:
        if is_single:
            return total.quantize(levels.dequantize(term))
        # All other levels lie on the line through the first two, whose slope is a whole number.
        start, after = (total.nearest(levels.dequantize(level)) for level in (0, 1))
        return total.clipped(start + term.astype(np.int64) * (after - start))

    singles = [shape_rules.size(term.shape) == 1 for term in (x, y)]
    first, second = _levels(cx, op, x, y, *limits)
    terms = widened(first, x, singles[0]), widened(second, y, singles[1] and not singles[0])
    return [terms[0] + terms[1], *total.limits]
