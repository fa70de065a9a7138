"""Elementary functions of one tensor: signs, powers, logarithms, rounding and trigonometry."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import raw, shape_rules
from jflow.graph.composite import SparseTensor
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import (
    gradient,
    kernel,
    kernel_as_lowering,
    no_gradient,
    numpy_lowering,
    xla_lowering,
)
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths import blockwise, precision
from jflow.ops.maths.elementwise import Builder, conjugate, unary_op

DIVISION_BY_ZERO = "failed: Integer division by zero. Cast to a float type first."
_LEAST_VECTORIZED = 2048


def _sign(cx: Context, x: Array) -> Array:
    signs = cx.xp.sign(x)
    if precision.is_integer(x):
        return signs
    # TensorFlow gives NaN and -0 the sign 0.
    return cx.xp.where(cx.xp.isnan(x) | (x == 0), x.dtype.type(0), signs)


def _log1p(cx: Context, x: Array) -> Array:
    if cx.traced or x.size < _LEAST_VECTORIZED or x.dtype != np.float32:
        return cx.xp.log1p(x)
    # NumPy vectorizes only `log`. This corrects for what rounding has taken from `1 + x`.
    rounded = x + 1
    correction = x - (rounded - 1)
    correction /= rounded
    result = np.log(rounded)
    result += np.fmax(correction, -1, out=correction)  # At -1 and infinity it was NaN.
    return np.copysign(result, x, out=result)


def _round(cx: Context, x: Array) -> Array:
    if precision.is_integer(x):
        return x
    # Unlike Rint, this takes -0.25 to a zero that is positive.
    return cx.xp.where(x == 0, x, cx.xp.rint(x) + x.dtype.type(0))


negative = unary_op(
    "negative",
    "Neg",
    "negative",
    sparse=True,
    monotonic=-1,
    doc="Give `-x`, for a dense or a sparse tensor.",
)
sign = unary_op(
    "sign",
    "Sign",
    _sign,
    sparse=True,
    monotonic=1,
    doc="Give -1, 0 or 1 in the dtype of `x`, or `x / |x|` for a complex number.",
)
square = unary_op(
    "square",
    "Square",
    lambda cx, x: x * x,
    lambda x, y: x * 2,
    sparse=True,
    doc="Give `x * x` for each element of a dense or a sparse tensor.",
)
unary_op("abs", "Abs", "abs", lambda x, y: sign(x))
numpy_lowering("Square")(lambda x: np.square if x.dtype.kind in "fiu" else None)

gradient("Neg")(lambda op, grad: -grad)
gradient("Sign")(lambda op, grad: raw.ZerosLike(op.inputs[0]))


def abs(x: TensorLike, name: str | None = None) -> Any:
    """Give each element's magnitude, which is a real number for a complex one."""
    if isinstance(x, SparseTensor):
        return SparseTensor(x.indices, abs(x.values, name), x.dense_shape)
    with name_scope(name, "Abs", [x]) as scope:
        x = convert(x, name="x")
        if x.dtype.is_complex:
            return raw.ComplexAbs(x, Tout=x.dtype.real_dtype, name=scope)
        return raw.Abs(x, name=scope)


exp = unary_op(
    "exp",
    "Exp",
    "exp",
    lambda x, y: y,
    monotonic=1,
    doc="Give `e ** x` for each float or complex element.",
)
expm1 = unary_op(
    "expm1",
    "Expm1",
    "expm1",
    lambda x, y: exp(x),
    monotonic=1,
    doc="Give `exp(x) - 1`, without losing precision near zero.",
)
log = unary_op(
    "log",
    "Log",
    "log",
    lambda x, y: reciprocal(x),
    monotonic=1,
    doc="Give the natural logarithm: -inf at zero, and NaN for negative floats.",
)
log1p = unary_op(
    "log1p",
    "Log1p",
    blockwise.costing(3)(_log1p),
    lambda x, y: reciprocal(1 + x),
    monotonic=1,
    doc="Give `log(1 + x)`, without losing precision near zero.",
)

sin = unary_op("sin", "Sin", "sin", lambda x, y: cos(x), doc="Give the sine of angles in radians.")
cos: Builder = unary_op(
    "cos", "Cos", "cos", lambda x, y: -sin(x), doc="Give the cosine of angles in radians."
)
tan = unary_op(
    "tan",
    "Tan",
    "tan",
    lambda x, y: square(reciprocal(cos(x))),
    doc="Give the tangent of angles in radians.",
)
asin = unary_op(
    "asin",
    "Asin",
    "arcsin",
    lambda x, y: rsqrt(1 - square(x)),
    monotonic=1,
    doc="Give the inverse sine, from -pi / 2 to pi / 2, or NaN where `|x| > 1`.",
)
acos = unary_op(
    "acos",
    "Acos",
    "arccos",
    lambda x, y: -rsqrt(1 - square(x)),
    monotonic=-1,
    doc="Give the inverse cosine, from 0 to pi, or NaN where `|x| > 1`.",
)
atan = unary_op(
    "atan",
    "Atan",
    "arctan",
    lambda x, y: reciprocal(1 + square(x)),
    monotonic=1,
    doc="Give the inverse tangent, from -pi / 2 to pi / 2.",
)
sinh = unary_op(
    "sinh", "Sinh", "sinh", lambda x, y: cosh(x), monotonic=1, doc="Give `(exp(x) - exp(-x)) / 2`."
)
cosh: Builder = unary_op(
    "cosh", "Cosh", "cosh", lambda x, y: sinh(x), doc="Give `(exp(x) + exp(-x)) / 2`."
)
asinh = unary_op(
    "asinh",
    "Asinh",
    "arcsinh",
    lambda x, y: reciprocal(cosh(y)),
    monotonic=1,
    doc="Give the inverse of `sinh`, `log(x + sqrt(x ** 2 + 1))`.",
)
acosh = unary_op(
    "acosh",
    "Acosh",
    "arccosh",
    lambda x, y: reciprocal(sinh(y)),
    monotonic=1,
    doc="Give the inverse of `cosh` that is not negative, or NaN for floats below 1.",
)
atanh = unary_op(
    "atanh",
    "Atanh",
    "arctanh",
    lambda x, y: reciprocal(1 - square(x)),
    monotonic=1,
    doc="Give the inverse of `tanh`, which is infinite at -1 and 1, and NaN beyond.",
)

floor = unary_op(
    "floor",
    "Floor",
    "floor",
    monotonic=1,
    doc="Round toward minus infinity, keeping the float dtype.",
)
ceil = unary_op(
    "ceil", "Ceil", "ceil", monotonic=1, doc="Round toward plus infinity, keeping the float dtype."
)
rint = unary_op(
    "rint",
    "Rint",
    "rint",
    monotonic=1,
    doc="Round floats to the nearest whole number, with halves going to the even one.",
)
unary_op("round", "Round", _round)
no_gradient("Floor", "Ceil", "Rint", "Round")


def round(x: TensorLike, name: str | None = None) -> Tensor:
    """Round to the nearest integer, sending halves to the even one."""
    x = convert(x, name="x")
    return x if x.dtype.is_integer else raw.Round(x, name=name)


# The slope of each remaining function is a polynomial or ratio in its result `y`. A backward op
# applies that to `dy` in one node.


def _backward_shape(y: Operand, dy: Operand) -> Shape:
    shape_rules.matching(y, dy)
    return y.shape


def _backward_op(
    op_types: str,
    body: Callable[[Array, Array], Array],
    curvature: Callable[..., Tensor],
    singular: bool = False,
) -> None:
    """Register `body(y, dy)` as the gradient of `op_types`; `curvature` is its own slope in `y`.

    A `singular` slope can be infinite. Where nothing flows back it still gives zero and not NaN,
    as masked distances and quotients rely on. As in TensorFlow, the kernel of a singular op
    conjugates a complex `y` itself, and any other gets `y` conjugated by the gradient rule.
    """

    def unguarded(y: Array, dy: Array) -> Array:
        return body(y.conj() if singular and y.dtype.kind == "c" else y, dy)

    def guarded(cx: Context, y: Array, dy: Array) -> Array:
        result = unguarded(y, dy)
        return cx.xp.where(dy == 0, dy, result)

    @precision.widened
    def compute(cx: Context, y: Array, dy: Array) -> Array:
        return guarded(cx, y, dy) if singular and not dy.all() else unguarded(y, dy)

    def first_order(op: Operation, grad: Any) -> Tensor:
        y = op.outputs[0]
        return raw.build(op.type + "Grad", y if singular else conjugate(y), grad)

    def second_order(op: Operation, grad: Any) -> tuple[Tensor, Tensor]:
        y, dy, grad = conjugate(op.inputs[0]), op.inputs[1], convert(grad)
        factors = (conjugate(grad), dy) if singular else (grad, conjugate(dy))
        return factors[0] * curvature(y, factors[1]), raw.build(op.type, y, grad)

    for op_type in op_types.split():
        backward = op_type + "Grad"
        kernel(backward, shape=_backward_shape, elementwise=True)(compute)
        if singular:
            xla_lowering(backward)(precision.widened(guarded))
            kernel_as_lowering(backward)
        else:
            numpy_lowering(backward)(lambda y, dy: None if precision.is_narrow(y.dtype) else body)
        gradient(op_type)(first_order)
        gradient(backward)(second_order)


def _reciprocal(cx: Context, x: Array) -> Array:
    if precision.is_integer(x):
        cx.require(x != 0, DIVISION_BY_ZERO)
        return cx.xp.where(cx.xp.abs(x) == 1, x, 0)
    return cx.xp.reciprocal(x)


@precision.widened
def _rsqrt(cx: Context, x: Array) -> Array:
    return 1 / np.sqrt(x)


@xla_lowering("Rsqrt")
@precision.widened
def _traced_rsqrt(cx: Context, x: Array) -> Array:
    from jax import lax

    return lax.rsqrt(x)


@precision.widened
def _sigmoid(cx: Context, x: Array) -> Array:
    return _logistic(x, cx.xp)


def _logistic(x: Array, xp: Any = np) -> Array:
    return 1 / (1 + xp.exp(-x))


reciprocal: Builder = unary_op(
    "reciprocal",
    "Reciprocal",
    _reciprocal,
    doc="Give `1 / x` for each element, which is infinite for a float zero.",
)
inv = unary_op(
    "inv",
    "Inv",
    _reciprocal,
    doc="Give `1 / x` for each element, as `reciprocal` does; it inverts no matrix.",
)
sqrt = unary_op(
    "sqrt",
    "Sqrt",
    "sqrt",
    sparse=True,
    monotonic=1,
    doc="Give the square root, or NaN for a negative float; its gradient at zero is infinite.",
)
rsqrt: Builder = unary_op(
    "rsqrt", "Rsqrt", _rsqrt, monotonic=-1, doc="Give `1 / sqrt(x)` for each element."
)
tanh = unary_op(
    "tanh",
    "Tanh",
    "tanh",
    sparse=True,
    monotonic=1,
    doc="Give the hyperbolic tangent, which lies between -1 and 1.",
)
sigmoid = unary_op(
    "sigmoid",
    "Sigmoid",
    _sigmoid,
    monotonic=1,
    doc="Give `1 / (1 + exp(-x))`, which lies between 0 and 1.",
)
numpy_lowering("Sigmoid")(lambda x: None if precision.is_narrow(x.dtype) else _logistic)
numpy_lowering("Reciprocal", "Inv")(lambda x: np.reciprocal if x.dtype.kind == "f" else None)
kernel_as_lowering("Rsqrt", "Log1p")

_singular = functools.partial(_backward_op, singular=True)
_singular("Reciprocal Inv", lambda y, dy: -dy * y * y, lambda y, dy: -2 * dy * y)
_singular("Sqrt", lambda y, dy: 0.5 * dy / y, lambda y, dy: -0.5 * dy / square(y))
_singular("Rsqrt", lambda y, dy: -0.5 * (dy * y) * (y * y), lambda y, dy: -1.5 * dy * square(y))
_backward_op("Tanh", lambda y, dy: dy * (1 - y * y), lambda y, dy: -2 * dy * y)
_backward_op("Sigmoid", lambda y, dy: dy * y * (1 - y), lambda y, dy: dy * (1 - 2 * y))


def log_sigmoid(x: TensorLike, name: str | None = None) -> Tensor:
    """Give `log(sigmoid(x))` as `-softplus(-x)`, which stays finite for very negative `x`."""
    with name_scope(name, "LogSigmoid", [x]) as scope:
        return negative(raw.Softplus(-convert(x, name="x")), scope)


def reciprocal_no_nan(x: TensorLike, name: str | None = None) -> Tensor:
    """Give `1 / x`, but 0 where `x` is 0."""
    with name_scope(name, "reciprocal_no_nan", [x]) as scope:
        x = convert(x, name="x")
        return raw.DivNoNan(convert(1, x.dtype, "one"), x, name=scope)
