"""Local response normalisation, across neighbouring channels."""

from __future__ import annotations

from typing import Any

from jflow.graph import raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.gradients.vjp import gradient_by_vjp
from jflow.ops.maths.precision import widen


def local_response_normalization(
    input: TensorLike,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
    name: str | None = None,
) -> Tensor:
    """Divide by `(bias + alpha * the sum of squares within depth_radius channels) ** beta`."""
    return raw.LRN(input, depth_radius=depth_radius, bias=bias, alpha=alpha, beta=beta, name=name)


def _shape(*operands: Operand, depth_radius: int) -> Shape:
    if depth_radius < 0:
        raise ValueError(f"needs a depth_radius of 0 or more, not {depth_radius}.")
    return shape_rules.merge_all(shape_rules.with_rank(operand, 4) for operand in operands)


def _neighbourhood_sums(cx: Context, x: Array, radius: int) -> Array:
    channels = x.shape[-1]
    radius = min(radius, channels)
    padded = cx.xp.pad(x, [(0, 0)] * 3 + [(radius, radius)])
    return sum(padded[..., start : start + channels] for start in range(2 * radius + 1))


def _inverse_power(cx: Context, x: Array, beta: float) -> Array:
    # Square roots are several times cheaper than a power, and serve the usual exponents.
    if beta not in (0.5, 0.75):
        return x**-beta
    root = 1 / cx.xp.sqrt(x)
    return root if beta == 0.5 else root * cx.xp.sqrt(root)


@kernel("LRN", shape=_shape)
def _lrn(
    cx: Context, x: Array, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Array:
    wide = widen(x)
    norm = bias + alpha * _neighbourhood_sums(cx, wide * wide, depth_radius)
    return (wide * _inverse_power(cx, norm, beta)).astype(x.dtype, copy=False)


@kernel("LRNGrad", shape=_shape)
def _lrn_grad(
    cx: Context, *inputs: Array, depth_radius: int, bias: float, alpha: float, beta: float
) -> Array:
    grad, x, y = map(widen, inputs)
    norm = bias + alpha * _neighbourhood_sums(cx, x * x, depth_radius)
    through_norms = 2 * alpha * beta * x * _neighbourhood_sums(cx, grad * y / norm, depth_radius)
    return (grad * _inverse_power(cx, norm, beta) - through_norms).astype(inputs[0].dtype)


@gradient("LRN")
def _lrn_gradient(op: Operation, grad: Tensor) -> Any:
    attrs = {name: op._attrs[name] for name in ("depth_radius", "bias", "alpha", "beta")}
    return raw.LRNGrad(grad, op.inputs[0], op.outputs[0], **attrs)


gradient_by_vjp("LRNGrad")
