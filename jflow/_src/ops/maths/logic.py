"""Comparisons, tests of floats, and operations on truth values and on bits."""

from __future__ import annotations

import numpy as np

from jflow._src.graph import raw, shape_rules
from jflow._src.graph.context import Array, Context
from jflow._src.graph.registry import kernel, no_gradient
from jflow._src.graph.scopes import name_scope
from jflow._src.graph.tensor import Tensor, TensorLike
from jflow._src.ops.maths.elementwise import binary_op, unary_op

equal = binary_op("equal", "Equal", "equal")
not_equal = binary_op("not_equal", "NotEqual", "not_equal")
less = binary_op("less", "Less", "less")
less_equal = binary_op("less_equal", "LessEqual", "less_equal")
greater = binary_op("greater", "Greater", "greater")
greater_equal = binary_op("greater_equal", "GreaterEqual", "greater_equal")
no_gradient("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual")


def approximate_equal(
    x: TensorLike, y: TensorLike, tolerance: float = 1e-05, name: str | None = None
) -> Tensor:
    return raw.ApproximateEqual(x, y, tolerance=tolerance, name=name)


@kernel("ApproximateEqual", shape=shape_rules.matching)
def _approximate_equal(cx: Context, x: Array, y: Array, *, tolerance: float) -> Array:
    return cx.xp.abs(x - y) <= tolerance


is_finite = unary_op("is_finite", "IsFinite", "isfinite")
is_inf = unary_op("is_inf", "IsInf", "isinf")
is_nan = unary_op("is_nan", "IsNan", "isnan")
no_gradient("ApproximateEqual", "IsFinite", "IsInf", "IsNan")

logical_not = unary_op("logical_not", "LogicalNot", "logical_not")
logical_and = binary_op("logical_and", "LogicalAnd", "logical_and")
logical_or = binary_op("logical_or", "LogicalOr", "logical_or")
no_gradient("LogicalNot", "LogicalAnd", "LogicalOr")


def logical_xor(x: TensorLike, y: TensorLike, name: str | None = "LogicalXor") -> Tensor:
    with name_scope(name, "LogicalXor", [x, y]) as scope:
        return logical_and(logical_or(x, y), logical_not(logical_and(x, y)), scope)


def _distance(cx: Context, y: Array) -> Array:
    """Clamp a shift to less than the width of its type, as TensorFlow does."""
    return cx.xp.minimum(cx.xp.maximum(y, 0), 8 * y.dtype.itemsize - 1)


def _population_count(cx: Context, x: Array) -> Array:
    # Both libraries count the bits of a signed integer's magnitude.
    return cx.xp.bitwise_count(x.astype(np.dtype(f"u{x.dtype.itemsize}")))


invert = unary_op("invert", "Invert", "invert")
population_count = unary_op("population_count", "PopulationCount", _population_count)
bitwise_and = binary_op("bitwise_and", "BitwiseAnd", "bitwise_and")
bitwise_or = binary_op("bitwise_or", "BitwiseOr", "bitwise_or")
bitwise_xor = binary_op("bitwise_xor", "BitwiseXor", "bitwise_xor")
left_shift = binary_op("left_shift", "LeftShift", lambda cx, x, y: x << _distance(cx, y))
right_shift = binary_op("right_shift", "RightShift", lambda cx, x, y: x >> _distance(cx, y))
no_gradient("Invert", "PopulationCount", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
no_gradient("LeftShift", "RightShift")
