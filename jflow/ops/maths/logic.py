"""Comparisons, tests of floats, and operations on truth values and on bits."""

from __future__ import annotations

import numpy as np

from jflow.graph import raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.registry import kernel, no_gradient, numpy_lowering
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths.elementwise import Builder, binary_op, named, unary_op


def _equality_shape(x: Operand, y: Operand, *, incompatible_shape_error: bool) -> Shape:
    try:
        shape = shape_rules.broadcasting(x, y)
    except ValueError:
        if incompatible_shape_error:
            raise
        return ()
    is_settled = shape_rules.is_known(x.shape) and shape_rules.is_known(y.shape)
    return shape if incompatible_shape_error or is_settled else None


def _equality(name: str, op_type: str, if_incompatible: bool, *, doc: str) -> Builder:
    """Register Equal or NotEqual, which may answer with one scalar for shapes that clash."""

    @kernel(op_type, shape=_equality_shape, elementwise=True)
    def compute(cx: Context, x: Array, y: Array, *, incompatible_shape_error: bool) -> Array:
        if not incompatible_shape_error:
            sizes = zip(x.shape[::-1], y.shape[::-1])
            if any(a != b and 1 not in (a, b) for a, b in sizes):
                return np.bool_(if_incompatible)
        return getattr(cx.xp, name)(x, y)

    @numpy_lowering(op_type)
    def on_host(x: Array, y: Array, *, incompatible_shape_error: bool) -> np.ufunc | None:
        return getattr(np, name) if incompatible_shape_error and not x.dtype.hasobject else None

    def build(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
        return raw.build(op_type, x, y, name=name)

    return named(build, name, doc)


equal = _equality(
    "equal",
    "Equal",
    if_incompatible=False,
    doc="Compare element by element, with broadcasting, which `==` by default does not do.",
)
not_equal = _equality(
    "not_equal",
    "NotEqual",
    if_incompatible=True,
    doc="Give true where elements differ, with broadcasting, which `!=` by default does not do.",
)
less = binary_op("less", "Less", "<", doc="Give the booleans `x < y`, with broadcasting.")
less_equal = binary_op(
    "less_equal", "LessEqual", "<=", doc="Give the booleans `x <= y`, with broadcasting."
)
greater = binary_op("greater", "Greater", ">", doc="Give the booleans `x > y`, with broadcasting.")
greater_equal = binary_op(
    "greater_equal", "GreaterEqual", ">=", doc="Give the booleans `x >= y`, with broadcasting."
)
no_gradient("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual")


@kernel("ApproximateEqual", shape=shape_rules.matching, elementwise=True)
def _approximate_equal(cx: Context, x: Array, y: Array, *, tolerance: float) -> Array:
    return cx.xp.abs(x - y) <= tolerance


is_finite = unary_op(
    "is_finite", "IsFinite", "isfinite", doc="Give true where a float is neither infinite nor NaN."
)
is_inf = unary_op(
    "is_inf", "IsInf", "isinf", doc="Give true where a float is infinite, of either sign."
)
is_nan = unary_op(
    "is_nan", "IsNan", "isnan", doc="Give true where a float is NaN, which `equal` cannot find."
)
no_gradient("ApproximateEqual", "IsFinite", "IsInf", "IsNan")

logical_not = unary_op(
    "logical_not", "LogicalNot", "logical_not", doc="Give `~x` for a boolean tensor."
)
logical_and = binary_op(
    "logical_and", "LogicalAnd", "&", doc="Give `x & y` for boolean tensors, always computing both."
)
logical_or = binary_op(
    "logical_or", "LogicalOr", "|", doc="Give `x | y` for boolean tensors, always computing both."
)
no_gradient("LogicalNot", "LogicalAnd", "LogicalOr")


def logical_xor(x: TensorLike, y: TensorLike, name: str | None = "LogicalXor") -> Tensor:
    """Give true where exactly one of two boolean tensors is, with broadcasting."""
    with name_scope(name, "LogicalXor", [x, y]) as scope:
        return logical_and(logical_or(x, y), logical_not(logical_and(x, y)), scope)


def _packed_shape(x: Operand, threshold: Operand) -> Shape:
    shape_rules.with_rank(threshold, 0)
    shape = shape_rules.with_rank_at_least(x, 1)
    if shape is None or shape[-1] is None:
        return shape
    if shape[-1] % 8:
        raise ValueError(f"needs a last axis that is a multiple of 8, not {shape[-1]}.")
    return (*shape[:-1], shape[-1] // 8)


@kernel("CompareAndBitpack", shape=_packed_shape)
def _compare_and_bitpack(cx: Context, x: Array, threshold: Array) -> Array:
    return cx.xp.packbits(x if x.dtype == bool else x > threshold, axis=-1)


def _distance(cx: Context, y: Array) -> Array:
    """Clamp a shift to less than the width of its type, as TensorFlow does."""
    return cx.xp.minimum(cx.xp.maximum(y, 0), 8 * y.dtype.itemsize - 1)


@kernel("PopulationCount", shape=shape_rules.unchanged, elementwise=True)
def _population_count(cx: Context, x: Array) -> Array:
    # Both libraries count the bits of a signed integer's magnitude.
    return cx.xp.bitwise_count(x.astype(np.dtype(f"u{x.dtype.itemsize}")))


invert = unary_op("invert", "Invert", "invert")
bitwise_and = binary_op("bitwise_and", "BitwiseAnd", "bitwise_and")
bitwise_or = binary_op("bitwise_or", "BitwiseOr", "bitwise_or")
bitwise_xor = binary_op("bitwise_xor", "BitwiseXor", "bitwise_xor")
left_shift = binary_op("left_shift", "LeftShift", lambda cx, x, y: x << _distance(cx, y))
right_shift = binary_op("right_shift", "RightShift", lambda cx, x, y: x >> _distance(cx, y))
no_gradient("Invert", "PopulationCount", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
no_gradient("LeftShift", "RightShift")
