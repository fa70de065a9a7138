"""Fourier transforms over the last one, two or three axes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules, static
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.linalg.axes import Length, larger, length_of, pad_to, resize
from jflow.ops.maths import casts, complex_numbers


def _op_types(kind: str) -> list[str]:
    return [kind, f"{kind}2D", f"{kind}3D"]


_AXES = {
    op_type: range(-count, 0)
    for kind in ("FFT", "IFFT", "RFFT", "IRFFT")
    for count, op_type in enumerate(_op_types(kind), 1)
}
_INVERSES = {*_op_types("IFFT"), *_op_types("IRFFT")}


def _similar(op: Operation, kind: str, *inputs: Any) -> Tensor:
    """Build another kind of transform, over as many axes as `op`."""
    return raw.build(_op_types(kind)[len(_AXES[op.type]) - 1], *inputs)


def _product(lengths: list[Length], like: Tensor) -> Tensor:
    return casts.cast(functools.reduce(operator.mul, lengths), like.dtype)


def _library(cx: Context) -> Any:
    if cx.traced:
        return cx.xp.fft
    import scipy.fft

    return scipy.fft


def _flops(x: Array, *_: Any) -> int:
    return 5 * x.size * x.shape[-1].bit_length()


def _complex_transform(op_type: str, *, doc: str) -> Callable[..., Tensor]:
    def transform(input: TensorLike, name: str | None = None) -> Tensor:
        return raw.build(op_type, input, name=name)

    transform.__name__ = transform.__qualname__ = op_type.lower()
    transform.__doc__ = doc
    return transform


fft = _complex_transform(
    "FFT",
    doc="Give the discrete Fourier transform of complex numbers over the last axis, unscaled.",
)
fft2d = _complex_transform(
    "FFT2D", doc="Give the Fourier transform of complex numbers over the last two axes, unscaled."
)
fft3d = _complex_transform(
    "FFT3D", doc="Give the Fourier transform of complex numbers over the last three axes, unscaled."
)
ifft = _complex_transform(
    "IFFT", doc="Invert `fft` over the last axis, which includes dividing by its size."
)
ifft2d = _complex_transform(
    "IFFT2D", doc="Invert `fft2d` over the last two axes, which includes dividing by their sizes."
)
ifft3d = _complex_transform(
    "IFFT3D", doc="Invert `fft3d` over the last three axes, which includes dividing by their sizes."
)


def _complex_shape(x: Operand, *, op: Operation) -> Shape:
    return shape_rules.with_rank_at_least(x, len(_AXES[op.type]))


@kernel(*_op_types("FFT"), *_op_types("IFFT"), shape=_complex_shape, flops=_flops)
def _fft(cx: Context, x: Array, *, op: Operation) -> Array:
    transform = _library(cx).ifftn if op.type in _INVERSES else _library(cx).fftn
    return transform(x, axes=tuple(_AXES[op.type])) if x.size else x


@gradient(*_op_types("FFT"), *_op_types("IFFT"))
def _fft_gradient(op: Operation, grad: Any) -> Tensor:
    grad = convert(grad)
    size = _product([length_of(grad, axis) for axis in _AXES[op.type]], grad)
    if op.type in _INVERSES:
        return _similar(op, "FFT", grad) / size
    return _similar(op, "IFFT", grad) * size


def _real_transform(op_type: str) -> Callable[..., Tensor]:
    axes, inverse = _AXES[op_type], op_type in _INVERSES

    def transform(
        input_tensor: TensorLike, fft_length: TensorLike = None, name: str | None = None
    ) -> Tensor:
        """Transform after cutting or zero-padding the input to suit `fft_length`."""
        with name_scope(name, op_type.lower(), [input_tensor, fft_length]) as scope:
            x = convert(input_tensor, dtypes.complex64 if inverse else dtypes.float32)
            x.shape.with_rank_at_least(len(axes))
            if fft_length is None:
                lengths = [length_of(x, axis) for axis in axes]
                lengths[-1] = larger(2 * (lengths[-1] - 1), 0) if inverse else lengths[-1]
                return raw.build(op_type, x, lengths, name=scope)
            fft_length = convert(fft_length, dtypes.int32, "fft_length")
            lengths = _lengths(fft_length, len(axes))
            for axis, length in zip(axes, _spectrum(lengths) if inverse else lengths):
                x = pad_to(x, axis, length)
            return raw.build(op_type, x, fft_length, name=scope)

    transform.__name__ = transform.__qualname__ = op_type.lower()
    return transform


rfft, rfft2d, rfft3d = map(_real_transform, _op_types("RFFT"))
irfft, irfft2d, irfft3d = map(_real_transform, _op_types("IRFFT"))


def _lengths(fft_length: Tensor, count: int) -> list[Length]:
    if not fft_length.shape.is_compatible_with([count]):
        raise ValueError(f"fft_length must be a list of {count} lengths, not {fft_length!r}.")
    known = static.partial_value(fft_length) or [None] * count
    return [fft_length[n] if length is None else length for n, length in enumerate(known)]


def _spectrum(lengths: list[Length]) -> list[Length]:
    """Give the sizes of the half spectrum of a real signal."""
    *others, last = lengths
    return [
        *others,
        last if last is None or (isinstance(last, int) and not last) else last // 2 + 1,
    ]


def _real_shape(x: Operand, fft_length: Operand, *, op: Operation) -> Shape:
    count, inverse = len(_AXES[op.type]), op.type in _INVERSES
    shape_rules.merge(fft_length.shape, (count,))
    lengths = list(shape_rules.shape_from(fft_length) or [None] * count)
    shape = shape_rules.with_rank_at_least(x, count)
    return shape and (*shape[:-count], *(lengths if inverse else _spectrum(lengths)))


@kernel(
    *_op_types("RFFT"),
    *_op_types("IRFFT"),
    shape=_real_shape,
    concrete=["fft_length"],
    flops=_flops,
)
def _real_fft(cx: Context, x: Array, fft_length: Array, *, op: Operation) -> Array:
    axes, lengths = tuple(_AXES[op.type]), fft_length.tolist()
    inverse = op.type in _INVERSES
    needed, given = (_spectrum(lengths), lengths) if inverse else (lengths, _spectrum(lengths))
    if not x.size or 0 in lengths:
        return np.zeros((*x.shape[: axes[0]], *given), op.outputs[0].dtype._numpy)
    long_enough = all(x.shape[axis] >= length for axis, length in zip(axes, needed))
    cx.require(long_enough, f"needs last axes of at least {needed}, but got {list(x.shape)}.")
    return (_library(cx).irfftn if inverse else _library(cx).rfftn)(x, lengths, axes)


def _like_input(op: Operation, grad: Tensor) -> tuple[Tensor, None]:
    """Give zeros to the part of the input that `fft_length` cut off."""
    for axis in _AXES[op.type]:
        grad = resize(grad, axis, length_of(op.inputs[0], axis))
    return grad, None


def _multiplicity(length: Length) -> Tensor:
    """Count how often each bin of a half spectrum occurs in the whole one."""
    bins = raw.Range(0, length // 2 + 1, 1)
    return casts.cast(2 - casts.cast(raw.Equal(2 * bins % length, 0), dtypes.int32), "complex64")


@gradient(*_op_types("RFFT"))
def _rfft_gradient(op: Operation, grad: Any) -> tuple[Tensor, None]:
    lengths = _lengths(op.inputs[1], len(_AXES[op.type]))
    whole = _similar(op, "IFFT", pad_to(convert(grad), -1, lengths[-1]))
    signal = complex_numbers.real(whole)
    return _like_input(op, signal * _product(lengths, signal))


@gradient(*_op_types("IRFFT"))
def _irfft_gradient(op: Operation, grad: Any) -> tuple[Tensor, None]:
    lengths = _lengths(op.inputs[1], len(_AXES[op.type]))
    spectrum = _similar(op, "RFFT", grad, op.inputs[1])
    return _like_input(op, spectrum * (_multiplicity(lengths[-1]) / _product(lengths, spectrum)))


def fftshift(x: TensorLike, axes: Any = None, name: str | None = None) -> Tensor:
    """Move the zero frequency to the middle of each of `axes`, or of all."""
    return _shift(x, axes, 1, name or "fftshift")


def ifftshift(x: TensorLike, axes: Any = None, name: str | None = None) -> Tensor:
    return _shift(x, axes, -1, name or "ifftshift")


def _shift(x: TensorLike, axes: Any, direction: int, name: str) -> Tensor:
    with name_scope(name, values=[x]) as scope:
        x = convert(x)
        rank = raw.Rank(x)
        axes = raw.Range(0, rank, 1) if axes is None else raw.Reshape(axes, [-1]) % rank
        return raw.Roll(x, direction * (raw.GatherV2(raw.Shape(x), axes, 0) // 2), axes, name=scope)
