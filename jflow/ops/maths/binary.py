"""Arithmetic on two or more tensors: sums, products, quotients, remainders and powers."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import dtypes, errors, raw, shape_rules, shapes
from jflow.graph.composite import IndexedSlices
from jflow.graph.context import Array, Context, is_concrete
from jflow.graph.conversion import convert, convert_n_to_tensor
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
from jflow.graph.tensor import Operators, Tensor, TensorLike
from jflow.ops.maths import blockwise, casts, complex_arithmetic, extremes, precision
from jflow.ops.maths.broadcasting import unbroadcast
from jflow.ops.maths.elementwise import Builder, binary_op, register_binary
from jflow.ops.maths.selection import route
from jflow.ops.maths.unary import DIVISION_BY_ZERO

# For these, multiplying is many times faster than `pow` and rounds nearly as well.
_UNROLLED_POWERS = (1, 2, 3, 4)


def _add(cx: Context, x: Array, y: Array) -> Array:
    total = x + y
    return np.array(total, object) if type(total) is bytes else total


add = binary_op(
    "add",
    "Add",
    _add,
    passes_flows=True,
    doc="Give `x + y` with broadcasting, which for strings joins them.",
)
numpy_lowering("Add")(lambda x, y: None if x.dtype.hasobject else operator.add)
register_binary("AddV2", "+", passes_flows=True)
subtract = binary_op(
    "subtract", "Sub", "-", doc="Give `x - y` with broadcasting; the two must have one dtype."
)
multiply = binary_op(
    "multiply",
    "Mul",
    complex_arithmetic.multiply,
    lambda g, x, y, z: (g * y, x * g),
    doc="Give `x * y` element by element, with broadcasting; `matmul` is the matrix product.",
)
numpy_lowering("Mul")(lambda x, y: None if x.dtype.kind == "c" else operator.mul)


@gradient("Add", "AddV2", "Sub")
def _add_gradient(op: Operation, grad: Any) -> tuple[Tensor, Tensor]:
    grad = convert(grad)
    gx, gy = unbroadcast(op, grad, grad)
    return gx, -gy if op.type == "Sub" else gy


def _summands(inputs: Any, function: str) -> list[Tensor]:
    if not isinstance(inputs, list | tuple) or not inputs:
        raise ValueError(f"{function} needs a list of at least one tensor, not {inputs!r}.")
    return convert_n_to_tensor(inputs)


def add_n(inputs: Any, name: str | None = None) -> Tensor:
    """Add tensors of one shape. They do not broadcast."""
    inputs = _summands(inputs, "add_n")
    if len(inputs) == 1:
        return raw.Identity(inputs[0], name=name) if name else inputs[0]
    return raw.AddN(inputs, name=name)


def accumulate_n(
    inputs: Any, shape: Any = None, tensor_dtype: Any = None, name: str | None = None
) -> Tensor:
    """Sum a list of tensors of one shape and dtype element by element, without broadcasting."""
    inputs = _summands(inputs, "accumulate_n")
    found = {x.dtype.base_dtype for x in inputs}
    if len(found) > 1:
        raise ValueError(f"accumulate_n needs one dtype, but got {found}. Use tf.cast.")
    if tensor_dtype is not None and dtypes.as_dtype(tensor_dtype) not in found:
        raise TypeError(f"tensor_dtype is {tensor_dtype}, but the inputs are {found.pop()}.")
    shape = shape_rules.merge_all([shapes.to_shape(shape), *(x._shape for x in inputs)])
    if len(inputs) == 1:
        return add_n(inputs, name)
    return raw.AccumulateNV2(inputs, shape=shape, name=name)


def _sum_shape(inputs: list[Operand], *, shape: Shape = None) -> Shape:
    return shape_rules.merge(shape_rules.matching(*inputs), shape)


@kernel("AddN", "AccumulateNV2", shape=_sum_shape, elementwise=True, passes_flows=True)
def _add_n(cx: Context, inputs: list[Array]) -> Array:
    # The gradients of TensorArrays come through here too, and support only `+`.
    dtype = getattr(inputs[0], "dtype", None)
    if dtype is not None and precision.is_narrow(dtype):
        return _add_n(cx, [precision.widen(x) for x in inputs]).astype(dtype)
    if dtype is not None and dtype.hasobject:
        return np.asarray(sum(inputs[1:], inputs[0]), object)  # NumPy would unbox a TensorList.
    return inputs[0] if len(inputs) == 1 else _total(*inputs)


@numpy_lowering("AddN")
def _adder(inputs: list[Array]) -> Callable[..., Array] | None:
    if len(inputs) == 1 or precision.is_narrow(inputs[0].dtype) or inputs[0].dtype.hasobject:
        return None
    return operator.add if len(inputs) == 2 else _total


def _total(first: Array, second: Array, *others: Array) -> Array:
    total = first + second
    for term in others:
        total += term
    return total


@gradient("AddN", "AccumulateNV2")
def _add_n_gradient(op: Operation, grad: Any) -> list[Any]:
    return [grad] * len(op.inputs)


def scalar_mul(scalar: TensorLike, x: Any, name: str | None = None) -> Any:
    """Scale a tensor, or an IndexedSlices without making it dense."""
    values = x.values if isinstance(x, IndexedSlices) else convert(x)
    scalar = convert(scalar, values.dtype, "scalar")
    if scalar._shape != ():
        raise ValueError(f"scalar_mul needs a scalar, not shape {scalar.shape}. Use tf.multiply.")
    scaled = raw.Mul(scalar, values, name=name)
    if isinstance(x, IndexedSlices):
        return IndexedSlices(scaled, x.indices, x.dense_shape)
    return scaled


def _dividing(
    on_integers: Callable[..., Array],
    on_floats: Callable[..., Array],
    error: type[Any] = errors.InvalidArgumentError,
) -> Any:
    """Make the kernel of a quotient or remainder from two kernels."""

    def compute(cx: Context, x: Array, y: Array) -> Array:
        if not precision.is_integer(x):
            return on_floats(cx, x, y)
        if x.size:
            cx.require(y != 0, DIVISION_BY_ZERO, error)
        return on_integers(cx, x, y)

    return compute


def _truncated_remainder(cx: Context, x: Array, y: Array) -> Array:
    return cx.xp.fmod(x, y)


def _floored_remainder(cx: Context, x: Array, y: Array) -> Array:
    if precision.is_integer(x):
        return x % y
    # NumPy's own `%` gives a zero the sign of `y`, and TensorFlow that of `x`.
    rest = cx.xp.fmod(x, y)
    return cx.xp.where((rest != 0) & ((rest < 0) != (y < 0)), rest + y, rest)


def _quotient_partials(grad: Tensor, x: Tensor, y: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
    return raw.Div(grad, y), grad * raw.Div(-z, y)


_quotient = functools.partial(
    _dividing, lambda cx, x, y: (x - cx.xp.fmod(x, y)) // y, complex_arithmetic.divide
)
_remainder = functools.partial(_dividing, _truncated_remainder, _truncated_remainder)

register_binary("Div", _quotient(), _quotient_partials)
register_binary("Mod", _remainder())
realdiv = binary_op(
    "realdiv",
    "RealDiv",
    _quotient(),
    _quotient_partials,
    doc="Give `x / y` for floats, without the cast that `truediv` applies to integers.",
)
numpy_lowering("RealDiv")(lambda x, y: None if x.dtype.kind in "iuc" else operator.truediv)
# These two alone report a zero divisor as an InternalError in TensorFlow.
truncatediv = binary_op(
    "truncatediv",
    "TruncateDiv",
    _quotient(errors.InternalError),
    doc="Divide integers and round toward zero, so that -7 by 2 is -3.",
)
truncatemod = binary_op(
    "truncatemod",
    "TruncateMod",
    _remainder(errors.InternalError),
    doc="Give the remainder that has the sign of `x`, so that -7 by 2 leaves -1.",
)
floor_div = binary_op(
    "floor_div",
    "FloorDiv",
    # NumPy's own `//` on floats makes 1 // 0.1 nine, where TensorFlow makes it ten.
    _dividing(lambda cx, x, y: x // y, lambda cx, x, y: cx.xp.floor(x / y)),
    doc="Divide and round toward minus infinity, keeping the dtype.",
)
floormod = binary_op(
    "floormod",
    "FloorMod",
    _dividing(_floored_remainder, _floored_remainder),
    lambda grad, x, y, z: (grad, grad * -floor_div(x, y)),
    doc="Give `x % y`, which has the sign of `y`, so that -7 by 2 leaves 1.",
)
no_gradient("FloorDiv", "TruncateDiv")


def truediv(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Divide as Python 3 does. Integers of 8 or 16 bits give float32, and wider ones float64."""
    with name_scope(name, "truediv", [x, y]) as scope:
        first = next((value.dtype for value in (x, y) if isinstance(value, Operators)), None)  # type: ignore[attr-defined]
        x = convert(x, None if isinstance(x, Operators) else first, "x")
        y = convert(y, None if isinstance(y, Operators) else x.dtype, "y")
        if x.dtype.is_integer and x.dtype.base_dtype is y.dtype.base_dtype:
            wide = dtypes.float64 if x.dtype.size > 2 else dtypes.float32
            x, y = casts.cast(x, wide), casts.cast(y, wide)
        return raw.RealDiv(x, y, name=scope)


def divide(x: TensorLike, y: TensorLike, name: str | None = None) -> Any:
    """Compute `x / y`. Without a tensor or a name, that is Python's own division."""
    return x / y if name is None else truediv(x, y, name)


def div(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Divide as Python 2 did, rounding a quotient of integers down."""
    with name_scope(name, "div", [x, y]) as scope:
        x, y = _like_first(x, y)
        return (floor_div if x.dtype.is_integer else realdiv)(x, y, scope)


def floordiv(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Give `x // y`, which rounds down, so that -7 by 2 is -4."""
    return floor_div(x, y, name or "floordiv")


def _like_first(x: TensorLike, y: TensorLike) -> tuple[Tensor, Tensor]:
    x = convert(x, name="x")
    return x, convert(y, x.dtype, "y")


def div_no_nan(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Divide, giving zero wherever `y` is zero."""
    with name_scope(name, "div_no_nan", [x, y]) as scope:
        return raw.DivNoNan(*_like_first(x, y), name=scope)


def multiply_no_nan(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Multiply, giving zero wherever `y` is zero, even if `x` is infinite or NaN."""
    with name_scope(name, "multiply_no_nan", [x, y]) as scope:
        return raw.MulNoNan(*_like_first(x, y), name=scope)


def _is_nonzero(x: Tensor) -> Tensor:
    return casts.cast(raw.NotEqual(x, 0), x.dtype)


register_binary(
    "DivNoNan",
    lambda cx, x, y: cx.xp.where(y == 0, 0, x / y),
    lambda grad, x, y, z: (raw.DivNoNan(grad, y), grad * raw.DivNoNan(-z, y)),
)
register_binary(
    "MulNoNan",
    lambda cx, x, y: cx.xp.where(y == 0, 0, x * y),
    lambda grad, x, y, z: (raw.MulNoNan(grad, y), raw.MulNoNan(x, grad)),
)
xdivy: Builder = binary_op(
    "xdivy",
    "Xdivy",
    lambda cx, x, y: cx.xp.where(x == 0, x, x / y),
    lambda grad, x, y, z: (grad * xdivy(_is_nonzero(x), y), grad * xdivy(-x, y * y)),
    doc="Give `x / y`, but 0 where `x` is 0, even if `y` is too.",
)
xlogy: Builder = binary_op(
    "xlogy",
    "Xlogy",
    lambda cx, x, y: cx.xp.where(x == 0, x, x * cx.xp.log(y)),
    lambda grad, x, y, z: (grad * xlogy(_is_nonzero(x), y), grad * xdivy(x, y)),
    doc="Give `x * log(y)`, but 0 where `x` is 0, even if `y` is too.",
)


def _raise(cx: Context, x: Array, y: Array, power: Callable[[Array, Array], Array]) -> Array:
    if precision.is_integer(x):
        cx.require(y >= 0, "cannot raise integers to a negative power. Cast to a float type first.")
    if is_concrete(y) and y.ndim == 0 and y.item() in _UNROLLED_POWERS:
        return functools.reduce(operator.mul, [x] * int(y.real))
    return power(x, y)


def _pow(cx: Context, x: Array, y: Array) -> Array:
    return _raise(cx, x, y, _host_power)


def _host_power(x: Array, y: Array) -> Array:
    if y.size == 1 and y.item() == 0.5:
        # For a lone exponent NumPy would take the root, which differs at -0 and -inf.
        x = np.where(x == -np.inf, -x, x + x.dtype.type(0))
    return blockwise.lowered(np.power, 5, x)(x, y)


@xla_lowering("Pow")
def _traced_pow(cx: Context, x: Array, y: Array) -> Array:
    by_squaring = functools.partial(_traced_integer_power, cx.xp)
    return _raise(cx, x, y, by_squaring if precision.is_integer(x) else cx.xp.power)


def _traced_integer_power(xp: Any, x: Array, y: Array) -> Array:
    """Multiply by repeated squaring. JAX's own `power` reads only six bits of the exponent."""
    result, square = xp.ones(np.broadcast_shapes(x.shape, y.shape), x.dtype), xp.asarray(x)
    for bit in range(int(y.max(initial=0)).bit_length() if is_concrete(y) else 8 * y.itemsize - 1):
        result = xp.where(y >> bit & 1, result * square, result)
        square = square * square
    return result


def _pow_partials(grad: Tensor, x: Tensor, y: Tensor, z: Tensor) -> tuple[Tensor, Any]:
    gx = grad * y * pow(x, y - 1)
    if x.dtype.is_integer:
        return gx, None
    has_log = raw.NotEqual(x, 0) if x.dtype.is_complex else x > 0
    return gx, grad * z * raw.Log(raw.SelectV2(has_log, x, 1))


pow = binary_op(
    "pow",
    "Pow",
    _pow,
    _pow_partials,
    doc="Give `x ** y` with broadcasting; the two must have one dtype.",
)


# At a tie, the whole gradient goes to `x`.
maximum = binary_op(
    "maximum",
    "Maximum",
    extremes.larger,
    lambda g, x, y, z: route(x >= y, g),
    doc="Give the larger of each pair, with broadcasting; at a tie the gradient goes to `x`.",
)
minimum = binary_op(
    "minimum",
    "Minimum",
    extremes.smaller,
    lambda g, x, y, z: route(x <= y, g),
    doc="Give the smaller of each pair, with broadcasting; at a tie the gradient goes to `x`.",
)


def _squared_difference(cx: Context, x: Array, y: Array) -> Array:
    difference = x - y
    if x.dtype.kind == "c":
        return complex_arithmetic.multiply(cx, difference, difference.conj())
    return difference * difference


squared_difference = binary_op(
    "squared_difference",
    "SquaredDifference",
    _squared_difference,
    doc="Give `(x - y) ** 2` for each element, with broadcasting.",
)
kernel_as_lowering("Maximum", "Minimum", "SquaredDifference", "DivNoNan", "MulNoNan")


@gradient("SquaredDifference")
def _squared_difference_gradient(op: Operation, grad: Any) -> tuple[Tensor, Tensor]:
    x, y = op.inputs
    scaled = raw.Mul(grad, 2) * (x - y)
    gx, gy = unbroadcast(op, scaled, scaled)
    return gx, -gy


def atan2(y: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """Give the angle of the point `(x, y)` from -pi to pi; `y` is the first argument."""
    return raw.Atan2(y, x, name=name)


def _atan2_partials(grad: Tensor, y: Tensor, x: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    scaled = grad / (x * x + y * y)
    return x * scaled, -y * scaled


def nextafter(x1: TensorLike, x2: TensorLike, name: str | None = None) -> Tensor:
    """Give the float next to each `x1` in the direction of `x2`."""
    return raw.NextAfter(x1, x2, name=name)


register_binary("Atan2", "arctan2", _atan2_partials)
register_binary("NextAfter", "nextafter", lambda grad, x, y, z: (grad, raw.ZerosLike(grad)))
