"""Changing a tensor's dtype, by value or by reinterpreting its bits."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import dtypes, errors, raw, shape_rules
from jflow.graph.composite import CompositeTensor
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.dtypes import DType, as_dtype
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, numpy_lowering, passed_on
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.tensor import Operators, Tensor, TensorLike
from jflow.ops.maths import precision

with np.errstate(invalid="ignore"):
    _NUMPY_GIVES_LOWEST = np.array([np.inf]).astype(np.int32)[0] < 0


def cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    """Convert each element. Floats round toward zero, and integers wrap around."""
    dtype = as_dtype(dtype).base_dtype
    if isinstance(x, Operators) and x.dtype is dtype:  # type: ignore[attr-defined]
        return x
    with name_scope(name, "Cast", [x]) as scope:
        if isinstance(x, CompositeTensor):
            parts, values = x._components(), getattr(x, "flat_values", x.values)
            return x._with_components([cast(p, dtype, scope) if p is values else p for p in parts])
        x = convert(x, name="x")
        return x if x.dtype.base_dtype is dtype else raw.Cast(x, DstT=dtype, name=scope)


@kernel("Cast", shape=shape_rules.unchanged, elementwise=True)
def _cast(cx: Context, x: Array, *, SrcT: DType, DstT: DType, Truncate: bool) -> Array:
    if SrcT is DstT:
        return x
    if SrcT is dtypes.string or DstT is dtypes.string:
        raise errors.UnimplementedError(
            None,
            None,
            f"cannot cast {SrcT.name} to {DstT.name}. Use tf.strings.to_number or tf.as_string.",
        )
    if SrcT.is_complex and not DstT.is_complex:
        x = x.real
    if DstT.is_integer and (SrcT.is_floating or SrcT.is_complex):
        return to_integer(cx, x, DstT._numpy)
    if Truncate and SrcT.is_floating and DstT.is_floating and DstT.size < SrcT.size:
        x = _truncated(cx, x, dtypes.finfo(DstT._numpy).nmant)
    return x.astype(DstT._numpy)


@numpy_lowering("Cast")
def _caster(
    x: Array, *, SrcT: DType, DstT: DType, Truncate: bool
) -> Callable[[Array], Array] | None:
    if SrcT is DstT:
        return passed_on
    is_exact = SrcT.is_integer or SrcT.is_bool
    is_plain = is_exact or (SrcT.is_floating and not (DstT.is_integer or Truncate))
    return (
        operator.methodcaller("astype", DstT._numpy)
        if is_plain and DstT is not dtypes.string
        else None
    )


def to_integer(cx: Context, x: Array, dtype: np.dtype) -> Array:
    """Cast floats as TensorFlow does on x86, where XLA and other processors would saturate.

    What int32 or int64 cannot hold becomes its lowest value, and other types wrap around those.
    """
    x = precision.widen(x)
    if dtype == np.uint64:
        is_high = x >= 2.0**63
        low = to_integer(cx, cx.xp.where(is_high, x - 2.0**63, x), np.dtype(np.int64))
        return low.astype(dtype) ^ (is_high.astype(dtype) << 63)
    signed = np.dtype(np.int64 if dtype.itemsize == 8 or dtype == np.uint32 else np.int32)
    whole, lowest = x.astype(signed), precision.lowest(signed)
    if cx.traced or not _NUMPY_GIVES_LOWEST:
        whole = cx.xp.where(abs(x) < -float(lowest), whole, lowest)
    return precision.restore(whole, dtype)


def _truncated(cx: Context, x: Array, digits: int) -> Array:
    """Clear all but the first `digits` bits of each mantissa."""
    spare = dtypes.finfo(x.dtype).nmant - digits
    cleared = (x.view(f"i{x.dtype.itemsize}") >> spare << spare).view(x.dtype)
    return cx.xp.where(cx.xp.isnan(x), x, cleared)


@gradient("Cast")
def _cast_gradient(op: Operation, grad: Any) -> Any:
    source = op.inputs[0].dtype
    inexact = all(dtype.is_floating or dtype.is_complex for dtype in (source, grad.dtype))
    return cast(grad, source) if inexact else None


def to_float(x: Any, name: str | None = "ToFloat") -> Any:
    """Cast to float32, even from float64."""
    return cast(x, dtypes.float32, name)


def to_double(x: Any, name: str | None = "ToDouble") -> Any:
    """Cast to float64, which holds every int32 and float32 exactly."""
    return cast(x, dtypes.float64, name)


def to_int32(x: Any, name: str | None = "ToInt32") -> Any:
    """Cast to int32, rounding floats toward zero."""
    return cast(x, dtypes.int32, name)


def to_int64(x: Any, name: str | None = "ToInt64") -> Any:
    """Cast to int64, rounding floats toward zero."""
    return cast(x, dtypes.int64, name)


def to_bfloat16(x: Any, name: str | None = "ToBFloat16") -> Any:
    """Cast to bfloat16, which has the range of float32 but 8 bits of precision."""
    return cast(x, dtypes.bfloat16, name)


def to_complex64(x: Any, name: str | None = "ToComplex64") -> Any:
    """Cast to complex numbers of two float32 parts; reals get an imaginary part of zero."""
    return cast(x, dtypes.complex64, name)


def to_complex128(x: Any, name: str | None = "ToComplex128") -> Any:
    """Cast to complex numbers of two float64 parts; reals get an imaginary part of zero."""
    return cast(x, dtypes.complex128, name)


def saturate_cast(value: TensorLike, dtype: Any, name: str | None = None) -> Tensor:
    """Cast, after clamping to the range of `dtype`."""
    dtype = as_dtype(dtype).base_dtype
    with name_scope(name, "saturate_cast", [value]) as scope:
        value = convert(value, name="value")
        source = value.dtype
        if float(source.min) < float(dtype.min):
            value = raw.Maximum(value, convert(dtype.min, source, "min"))
        if float(source.max) > float(dtype.max):
            value = raw.Minimum(value, convert(dtype.max, source, "max"))
        return cast(value, dtype, scope)


def bitcast(input: TensorLike, type: Any, name: str | None = None) -> Tensor:
    """Reinterpret the bytes. A narrower type adds a last axis, and a wider one consumes it."""
    return raw.Bitcast(input, type=type, name=name)


def _bitcast_shape(x: Operand, *, T: DType, type: DType) -> Shape:
    if x.shape is None or T.size == type.size:
        return x.shape
    if T.size > type.size:
        return (*x.shape, T.size // type.size)
    count = type.size // T.size
    if not x.shape or x.shape[-1] not in (None, count):
        raise ValueError(
            f"needs a last axis of {count} to make {type.name} from {T.name}, "
            f"but '{x.name}' has shape {show(x.shape)}."
        )
    return x.shape[:-1]


@kernel("Bitcast", shape=_bitcast_shape, views=True)
def _bitcast(cx: Context, x: Array, *, T: DType, type: DType) -> Array:
    shape = _bitcast_shape(Operand("", x.shape), T=T, type=type)
    # Unlike `reshape`, `ravel` always gives the contiguous array that NumPy's `view` needs.
    return x.ravel().view(type._numpy).reshape(shape)
