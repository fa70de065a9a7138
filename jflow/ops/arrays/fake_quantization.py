"""Rounding floats to the values that a quantized model could hold, for training one."""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow.graph import raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike


def fake_quant_with_min_max_args(
    inputs: TensorLike,
    min: float = -6,
    max: float = 6,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """Clip floats to a fixed range and round them to `2 ** num_bits` levels that include zero."""
    options = {"min": min, "max": max, "num_bits": num_bits, "narrow_range": narrow_range}
    return raw.FakeQuantWithMinMaxArgs(inputs, name=name, **options)


def fake_quant_with_min_max_args_gradient(
    gradients: TensorLike,
    inputs: TensorLike,
    min: float = -6,
    max: float = 6,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """Pass `gradients` on where `inputs` lie in the quantized range, and give zero elsewhere."""
    options = {"min": min, "max": max, "num_bits": num_bits, "narrow_range": narrow_range}
    return raw.FakeQuantWithMinMaxArgsGradient(gradients, inputs, name=name, **options)


def _builders(op_type: str, bounds: str) -> tuple[Any, Any]:
    """Make the functions for an op whose range is a pair of tensors, and for its gradient."""

    def forward(
        inputs: TensorLike,
        min: TensorLike,
        max: TensorLike,
        num_bits: int = 8,
        narrow_range: bool = False,
        name: str | None = None,
    ) -> Tensor:
        options = {"num_bits": num_bits, "narrow_range": narrow_range}
        return raw.build(op_type, inputs, min, max, name=name, **options)

    def backward(
        gradients: TensorLike,
        inputs: TensorLike,
        min: TensorLike,
        max: TensorLike,
        num_bits: int = 8,
        narrow_range: bool = False,
        name: str | None = None,
    ) -> Any:
        options = {"num_bits": num_bits, "narrow_range": narrow_range}
        return raw.build(f"{op_type}Gradient", gradients, inputs, min, max, name=name, **options)

    forward.__doc__ = f"Clip floats and round them to `2 ** num_bits` levels between {bounds}."
    backward.__doc__ = f"Give the gradients of fake quantization for its inputs and for {bounds}."
    return forward, backward


_ARGS, _VARS = "FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars"
_PER_CHANNEL = f"{_VARS}PerChannel"

fake_quant_with_min_max_vars, fake_quant_with_min_max_vars_gradient = _builders(
    _VARS, "two scalar bounds"
)
fake_quant_with_min_max_vars_per_channel, fake_quant_with_min_max_vars_per_channel_gradient = (
    _builders(_PER_CHANNEL, "the bounds of each channel on the last axis")
)


def _grid(cx: Context, op: Operation, limits: tuple[Array, ...]) -> tuple[Array, ...]:
    """Give the ends and step of a grid shifted to hold zero, and where the range is empty."""
    attrs, xp = op._attrs, cx.xp
    low, high = limits or (np.float32(attrs["min"]), np.float32(attrs["max"]))
    cx.require(2 <= attrs["num_bits"] <= 16, f"needs num_bits in [2, 16], not {attrs['num_bits']}.")
    if not limits:
        cx.require(low < high, f"needs min to be less than max, but got {low} and {high}.")
    first, last = np.float32(attrs["narrow_range"]), np.float32(2 ** attrs["num_bits"] - 1)
    step = (high - low) / (last - first)
    zero = xp.floor(xp.clip(first - low / step, first, last) + np.float32(0.5))
    return (first - zero) * step, (last - zero) * step, step, (low == 0) & (high == 0)


def _quantized_shape(x: Operand, *limits: Operand, op: Operation) -> Shape:
    rank = int(op.type in (_PER_CHANNEL, f"{_PER_CHANNEL}Gradient"))
    shape = shape_rules.with_rank_at_least(x, rank)
    sizes = [size for limit in limits for size in shape_rules.with_rank(limit, rank)]
    if rank:
        shape_rules.merge_sizes(shape and shape[-1], *sizes, what="numbers of channels")
    return shape


@kernel(_ARGS, shape=_quantized_shape, elementwise=True)
@kernel(_VARS, _PER_CHANNEL, shape=_quantized_shape)
def _fake_quant(cx: Context, x: Array, *limits: Array, op: Operation) -> Array:
    low, high, step, is_empty = _grid(cx, op, limits)
    levels = cx.xp.clip(x, low, high) - low
    levels *= 1 / step
    levels += np.float32(0.5)
    levels = cx.xp.floor(levels)
    levels *= step
    levels += low
    return cx.xp.where(is_empty, np.float32(0), levels) if cx.traced or is_empty.any() else levels


def _gradient_shapes(grad: Operand, x: Operand, *limits: Operand, op: Operation) -> list[Shape]:
    shape = shape_rules.merge(grad.shape, _quantized_shape(x, *limits, op=op))
    return [shape, *(limit.shape for limit in limits)]


@kernel(*(f"{name}Gradient" for name in (_ARGS, _VARS, _PER_CHANNEL)), shape=_gradient_shapes)
def _fake_quant_grad(cx: Context, grad: Array, x: Array, *limits: Array, op: Operation) -> Any:
    # An empty range has NaN for its ends, so that the whole gradient passes through it.
    low, high, _, _ = _grid(cx, op, limits)
    sides = x < low, x > high
    inside = grad * ~(sides[0] | sides[1])
    if not limits:
        return inside
    axes = tuple(range(x.ndim - limits[0].ndim))
    return [inside, *(cx.xp.where(side, grad, np.float32(0)).sum(axes) for side in sides)]


@gradient(_ARGS, _VARS, _PER_CHANNEL)
def _fake_quant_gradient(op: Operation, grad: Tensor) -> Any:
    options = {key: op._attrs[key] for key in op._signature.attributes}
    return raw.build(f"{op.type}Gradient", grad, *op.inputs, **options)


def quantize_and_dequantize(
    input: TensorLike,
    input_min: TensorLike,
    input_max: TensorLike,
    signed_input: bool = True,
    num_bits: int = 8,
    range_given: bool = False,
    round_mode: str = "HALF_TO_EVEN",
    name: str | None = None,
    narrow_range: bool = False,
) -> Tensor:
    """Round to multiples of the smallest step with which `num_bits` cover the range."""
    return raw.QuantizeAndDequantizeV2(
        input,
        input_min,
        input_max,
        signed_input=signed_input,
        num_bits=num_bits,
        range_given=range_given,
        round_mode=round_mode,
        narrow_range=narrow_range,
        name=name,
    )


_ROUND_TRIPS = "QuantizeAndDequantize", "QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3"


@kernel(*_ROUND_TRIPS[:2], shape=shape_rules.unchanged)
@kernel(_ROUND_TRIPS[2], shape=shape_rules.unchanged, concrete=["num_bits"])
def _round_trip(cx: Context, x: Array, *inputs: Array, op: Operation) -> Array:
    attrs, xp, number = op._attrs, cx.xp, x.dtype.type
    low, high = inputs[:2] or (number(attrs["input_min"]), number(attrs["input_max"]))
    bits = inputs[2].item() if len(inputs) == 3 else attrs["num_bits"]
    cx.require(0 < bits < 63 - attrs["signed_input"], f"cannot take num_bits={bits}.")
    if attrs["range_given"]:
        cx.require(low <= high, lambda: f"needs input_min {low} to be at most input_max {high}.")
    elif x.size:
        low, high = x.min(), x.max()
    last = 2 ** (bits - attrs["signed_input"]) - 1
    first = attrs.get("narrow_range", False) - last - 1 if attrs["signed_input"] else 0
    first, last, unlimited = number(first), number(last), number(op._attrs["T"].max)
    scale = xp.minimum(
        xp.where(first * low > 0, first / low, unlimited),
        xp.where(last * high > 0, last / high, unlimited),
    )
    levels = xp.clip(x * scale, first, last) if attrs["range_given"] else x * scale
    rounds_up = attrs.get("round_mode") == "HALF_UP"
    return (xp.floor(levels + number(0.5)) if rounds_up else xp.round(levels)) / scale


@gradient(*_ROUND_TRIPS)
def _round_trip_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [grad, *[None] * (len(op.inputs) - 1)]
