"""Discrete cosine transforms, built on the real Fourier transform."""

from __future__ import annotations

import math

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.linalg.axes import length_of, resize
from jflow.ops.maths import casts, complex_numbers
from jflow.ops.signal.fft import irfft, rfft

_INVERSE_TYPES = {1: 1, 2: 3, 3: 2}


def dct(
    input: TensorLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Transform the last axis, with the scaling of `scipy.fftpack.dct`."""
    _check(type, n, axis, norm)
    with name_scope(name, "dct", [input]):
        x = convert(input, dtypes.float32)
        x = x if n is None else resize(x, -1, n)
        if type == 1:
            if x._shape and x._shape[-1] in (0, 1):
                raise ValueError(f"A DCT of type 1 needs two samples or more, but got {x!r}.")
            return complex_numbers.real(rfft(raw.ConcatV2([x, x[..., -2:0:-1]], -1)))
        length = length_of(x, -1)
        count = casts.cast(length, dtypes.float32)
        bins = casts.cast(raw.Range(0, length, 1), dtypes.float32)
        turns = raw.Exp(complex_numbers.complex(0.0, bins * (math.pi / 2) / count))
        is_first = casts.cast(raw.Equal(bins, 0), dtypes.float32)
        if type == 2:
            y = 2 * complex_numbers.real(resize(rfft(x, [2 * length]), -1, length) / turns)
            return y * raw.Rsqrt(2 * count * (1 + is_first)) if norm else y
        x = x * raw.Rsqrt(count * (2 - is_first)) if norm else x
        spectrum = complex_numbers.complex(2 * count * x, 0.0) * turns
        return resize(irfft(spectrum, [2 * length]), -1, length)


def idct(
    input: TensorLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Undo `dct`, up to a constant factor unless `norm` is 'ortho'."""
    return dct(input, _INVERSE_TYPES.get(type, type), n, axis, norm, name)


def _check(kind: int, n: int | None, axis: int, norm: str | None) -> None:
    if axis != -1:
        raise NotImplementedError(f"A DCT works on axis -1, not {axis}. Transpose the input.")
    if kind not in _INVERSE_TYPES:
        raise ValueError(f"A DCT's type is 1, 2 or 3, not {kind!r}.")
    if n is not None and n < 1:
        raise ValueError(f"A DCT's n must be positive or None, not {n}.")
    if norm not in ((None,) if kind == 1 else (None, "ortho")):
        raise ValueError(f"A DCT's norm is None or, for types 2 and 3, 'ortho', not {norm!r}.")
