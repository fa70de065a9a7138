"""Activation functions, each with the fused op that computes its gradient."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import (
    gradient,
    inline,
    kernel,
    kernel_as_lowering,
    numpy_lowering,
    xla_lowering,
)
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths import blockwise
from jflow.ops.maths.blending import blend
from jflow.ops.maths.extremes import at_least, larger, smaller

# From Klambauer et al., "Self-Normalizing Neural Networks" (2017).
_SELU_SCALE = 1.0507009873554804934193349852946
_SELU_FLOOR = 1.7580993408473768599402175208123

_forward = functools.partial(kernel, shape=shape_rules.unchanged, elementwise=True)
_backward = functools.partial(kernel, shape=shape_rules.matching, elementwise=True)


def relu(features: TensorLike, name: str | None = None) -> Tensor:
    """Give `max(x, 0)` for each element, with a gradient of 0 at zero."""
    return raw.Relu(features, name=name)


@_forward("Relu", monotonic=1)
def _relu(cx: Context, x: Array) -> Array:
    return larger(cx, x, x.dtype.type(0))


numpy_lowering("Relu")(lambda x: at_least(x.dtype.type(0), x.size))


@_backward("ReluGrad")
def _relu_grad(cx: Context, grad: Array, x: Array) -> Array:
    return grad * (x > 0)  # Unlike a select, this lets a NaN in `grad` show.


def relu6(features: TensorLike, name: str | None = None) -> Tensor:
    """Clip each element to the range from 0 to 6."""
    return raw.Relu6(features, name=name)


@_forward("Relu6", monotonic=1)
def _relu6(cx: Context, x: Array) -> Array:
    if not cx.traced and x.dtype.char in "fd":
        return x.clip(x.dtype.type(0), x.dtype.type(6))
    return smaller(cx, _relu(cx, x), x.dtype.type(6))


@_backward("Relu6Grad")
def _relu6_grad(cx: Context, grad: Array, x: Array) -> Array:
    return grad * ((x > 0) & (x < 6))


def leaky_relu(features: TensorLike, alpha: Any = 0.2, name: str | None = None) -> Tensor:
    """Multiply negative values by `alpha`, which may be a tensor. Integers become float32."""
    with name_scope(name, "LeakyRelu", [features, alpha]) as scope:
        x = convert(features, name="features")
        if x.dtype.is_integer:
            x = raw.Cast(x, DstT=dtypes.float32)
        if isinstance(alpha, int | float | np.generic) or getattr(alpha, "size", None) == 1:
            return raw.LeakyRelu(x, alpha=np.asarray(alpha, float).item(), name=scope)
        return raw.Maximum(convert(alpha, x.dtype, "alpha") * x, x, name=scope)


@_forward("LeakyRelu")
def _leaky_relu(cx: Context, x: Array, *, alpha: float) -> Array:
    if alpha <= 0:
        return _leaky_relu_by_sign(cx, x, alpha=alpha)
    return (np.maximum if alpha <= 1 else np.minimum)(x, x * x.dtype.type(alpha))


@xla_lowering("LeakyRelu")
def _leaky_relu_by_sign(cx: Context, x: Array, *, alpha: float) -> Array:
    leaked = x * x.dtype.type(alpha)
    return blend(cx, x > 0, x, leaked)


@_backward("LeakyReluGrad")
def _leaky_relu_grad(cx: Context, grad: Array, x: Array, *, alpha: float) -> Array:
    return blend(cx, x > 0, grad, grad * x.dtype.type(alpha))


def elu(features: TensorLike, name: str | None = None) -> Tensor:
    """Give `x` where it is positive and `exp(x) - 1` elsewhere."""
    return raw.Elu(features, name=name)


@_forward("Elu", monotonic=1)
def _elu(cx: Context, x: Array) -> Array:
    return blend(cx, x < 0, _exp_less_one(cx, x), x)


def _exp_less_one(cx: Context, x: Array) -> Array:
    """TensorFlow too subtracts, which NumPy does seven times as quickly as `expm1`."""
    return cx.xp.exp(x) - 1 if x.dtype == np.float32 else cx.xp.expm1(x)


@_backward("EluGrad")
def _elu_grad(cx: Context, grad: Array, y: Array) -> Array:
    return blend(cx, y < 0, grad * (y + y.dtype.type(1)), grad)


def selu(features: TensorLike, name: str | None = None) -> Tensor:
    """Give `1.0507 * x` where it is positive and `1.7581 * (exp(x) - 1)` elsewhere."""
    return raw.Selu(features, name=name)


@_forward("Selu", monotonic=1)
def _selu(cx: Context, x: Array) -> Array:
    number = x.dtype.type
    return blend(cx, x < 0, _exp_less_one(cx, x) * number(_SELU_FLOOR), x * number(_SELU_SCALE))


@_backward("SeluGrad")
def _selu_grad(cx: Context, grad: Array, y: Array) -> Array:
    number = y.dtype.type
    return grad * blend(cx, y < 0, y + number(_SELU_FLOOR), number(_SELU_SCALE))


def softplus(features: TensorLike, name: str | None = None) -> Tensor:
    """Give `log(1 + exp(x))`, without overflow for large `x`."""
    return raw.Softplus(features, name=name)


@_forward("Softplus", monotonic=1)
@blockwise.costing(5)
def _softplus(cx: Context, x: Array) -> Array:
    return _relu(cx, x) + inline(cx, "Log1p", cx.xp.exp(-abs(x)))


@_backward("SoftplusGrad")
def _softplus_grad(cx: Context, grad: Array, x: Array) -> Array:
    return grad / (cx.xp.exp(-x) + x.dtype.type(1))


@gradient("SoftplusGrad")
def _softplus_grad_gradient(op: Operation, grad: Tensor) -> Any:
    x = op.inputs[1]
    return raw.SoftplusGrad(grad, x), grad * op.outputs[0] * raw.Sigmoid(-x)


def softsign(features: TensorLike, name: str | None = None) -> Tensor:
    """Give `x / (1 + |x|)`, which lies between -1 and 1."""
    return raw.Softsign(features, name=name)


@_forward("Softsign", monotonic=1)
def _softsign(cx: Context, x: Array) -> Array:
    return x / (abs(x) + x.dtype.type(1))


@_backward("SoftsignGrad")
def _softsign_grad(cx: Context, grad: Array, x: Array) -> Array:
    return grad / cx.xp.square(abs(x) + x.dtype.type(1))


kernel_as_lowering("ReluGrad", "Relu6", "Relu6Grad", "Elu", "EluGrad", "Selu", "SeluGrad")
kernel_as_lowering("Softplus", "SoftplusGrad", "Softsign", "SoftsignGrad")


@gradient("SoftsignGrad")
def _softsign_grad_gradient(op: Operation, grad: Tensor) -> Any:
    x = op.inputs[1]
    return raw.SoftsignGrad(grad, x), -2 * grad * op.outputs[0] * raw.Sign(x) / (raw.Abs(x) + 1)


def crelu(features: TensorLike, name: str | None = None, axis: Any = -1) -> Tensor:
    """Join the positive part and the negated negative part, doubling the size of `axis`."""
    with name_scope(name, "CRelu", [features]) as scope:
        x = convert(features, name="features")
        return relu(raw.ConcatV2([x, -x], axis, name=scope))


def swish(features: TensorLike) -> Tensor:
    """Give `x * sigmoid(x)` for each element."""
    x = convert(features, name="features")
    # TensorFlow's is one op, whose gradient no override of Sigmoid or Mul reaches.
    with x.graph._scopes.changed(gradient_overrides={}):
        return x * raw.Sigmoid(x)


def _apply_backward(op_type: str, op: Operation, grad: Tensor, point: Tensor) -> Tensor:
    return raw.build(op_type, grad, point, **{k: v for k, v in op._attrs.items() if k == "alpha"})


@gradient("Relu", "Relu6", "Elu", "Selu")
def _gradient_from_output(op: Operation, grad: Tensor) -> Tensor:
    return _apply_backward(f"{op.type}Grad", op, grad, op.outputs[0])


@gradient("LeakyRelu", "Softplus", "Softsign")
def _gradient_from_input(op: Operation, grad: Tensor) -> Tensor:
    return _apply_backward(f"{op.type}Grad", op, grad, op.inputs[0])


@gradient("ReluGrad", "Relu6Grad", "LeakyReluGrad")
def _piecewise_linear_gradient(op: Operation, grad: Tensor) -> Any:
    x = op.inputs[1]
    return _apply_backward(op.type, op, grad, x), raw.ZerosLike(x)


@gradient("EluGrad", "SeluGrad")
def _exponential_gradient(op: Operation, grad: Tensor) -> Any:
    upstream, y = op.inputs
    curved = raw.Select(y < 0, grad * upstream, raw.ZerosLike(y))
    return _apply_backward(op.type, op, grad, y), curved
