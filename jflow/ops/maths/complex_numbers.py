"""Putting complex numbers together and taking them apart."""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, xla_lowering
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths import broadcasting

_COMPLEX = {dtypes.float32: dtypes.complex64, dtypes.float64: dtypes.complex128}


def complex(real: TensorLike, imag: TensorLike, name: str | None = None) -> Tensor:
    """Give `real + imag * 1j`, as complex64 from float32 and complex128 from float64."""
    real, imag = convert(real, name="real"), convert(imag, name="imag")
    return raw.Complex(real, imag, Tout=_COMPLEX.get(real.dtype.base_dtype), name=name)


@kernel("Complex", shape=shape_rules.broadcasting, elementwise=True)
def _complex(cx: Context, real: Array, imag: Array) -> Array:
    real, imag = np.broadcast_arrays(real, imag)
    # `real + 1j * imag` would spread an infinite imaginary part into the real one, as NaN.
    result = np.empty(real.shape, np.result_type(real, np.complex64))
    result.real, result.imag = real, imag
    return result


@xla_lowering("Complex")
def _traced_complex(cx: Context, real: Array, imag: Array) -> Array:
    from jax import lax

    return lax.complex(*cx.xp.broadcast_arrays(real, imag))


@gradient("Complex")
def _complex_gradient(op: Operation, grad: Any) -> tuple[Tensor, Tensor]:
    return broadcasting.unbroadcast(op, real(grad), imag(grad))


def real(input: TensorLike, name: str | None = None) -> Tensor:
    """Give the real parts as floats; a real tensor comes back as it is."""
    with name_scope(name, "Real", [input]) as scope:
        x = convert(input, name="input")
        return raw.Real(x, Tout=x.dtype.real_dtype, name=scope) if x.dtype.is_complex else x


def imag(input: TensorLike, name: str | None = None) -> Tensor:
    """Give the imaginary parts as floats, which are zeros for a real tensor."""
    return _part_or_zeros("Imag", input, name)


def angle(input: TensorLike, name: str | None = None) -> Tensor:
    """Return the argument in radians. That of any real tensor is zero, even if it is negative."""
    return _part_or_zeros("Angle", input, name)


def _part_or_zeros(op_type: str, value: TensorLike, name: str | None) -> Tensor:
    with name_scope(name, op_type, [value]) as scope:
        x = convert(value, name="input")
        if x.dtype.is_complex:
            return raw.build(op_type, x, Tout=x.dtype.real_dtype, name=scope)
        return raw.ZerosLike(x, name="zeros_like")


def conj(x: TensorLike, name: str | None = None) -> Tensor:
    """Negate the imaginary parts; a real tensor comes back as it is."""
    with name_scope(name, "Conj", [x]) as scope:
        x = convert(x, name="x")
        return x if x.dtype.is_floating or x.dtype.is_integer else raw.Conj(x, name=scope)


kernel("Real", shape=shape_rules.unchanged, elementwise=True, views=True)(lambda cx, x: x.real)
kernel("Imag", shape=shape_rules.unchanged, elementwise=True, views=True)(lambda cx, x: x.imag)
kernel("Conj", shape=shape_rules.unchanged, elementwise=True)(lambda cx, x: cx.xp.conj(x))
kernel("Angle", shape=shape_rules.unchanged, elementwise=True)(lambda cx, x: cx.xp.angle(x))
kernel("ComplexAbs", shape=shape_rules.unchanged, elementwise=True)(lambda cx, x: cx.xp.abs(x))


def _from_real(x: Any) -> Tensor:
    return complex(x, convert(0, x.dtype))


gradient("Real")(lambda op, grad: _from_real(grad))
gradient("Imag")(lambda op, grad: complex(convert(0, grad.dtype), grad))
gradient("Conj")(lambda op, grad: conj(grad))


@gradient("Angle")
def _angle_gradient(op: Operation, grad: Any) -> Tensor:
    x = op.inputs[0]
    return -_from_real(grad) / complex(imag(x), real(x))


@gradient("ComplexAbs")
def _magnitude_gradient(op: Operation, grad: Any) -> Tensor:
    return raw.DivNoNan(_from_real(grad) * op.inputs[0], _from_real(op.outputs[0]))
