"""Turning random words into uniform and normal numbers, in the way that TensorFlow does."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jflow.graph import dtypes
from jflow.graph.context import Array, Context
from jflow.ops.control.kernel_loops import repeat
from jflow.ops.random.streams import PhiloxStream, Stream

# For |x| <= erf(sqrt(2)), sqrt(2) erfinv(x) / x is this polynomial in log(1 - x^2), to 3e-8.
_QUANTILE_FIT = (
    -6.403731175e-06, -9.09804533e-05, -0.0002163706738, 0.003276103869,
    0.01632381983, -0.3281181471, 1.253314109,
)  # fmt: skip
# A little under erf(sqrt(2)), so that rounding cannot carry a value past two deviations.
_CENTRAL_MASS = 0.9544996


def words_each(dtype: Any) -> int:
    return 2 if np.dtype(dtype).itemsize == 8 else 1


def _working(dtype: Any) -> Any:
    return np.float64 if dtype == np.float64 else np.float32


def _pairs(x: Array) -> tuple[Array, Array]:
    rows = x.reshape(x.shape[0] // 2, 2)
    return rows[:, 0], rows[:, 1]


def unit_interval(words: Array, dtype: Any) -> Array:
    """Use the low bits of each word, or pair of words for float64, as a fraction in [0, 1)."""
    if dtype == np.float64:
        high, low = _pairs(words)
        return (high & 0xFFFFF) * np.float64(2.0**-20) + low * np.float64(2.0**-52)
    digits = dtypes.finfo(np.dtype(dtype)).nmant
    # Signed integers convert faster than unsigned ones.
    fractions = (words & (2**digits - 1)).view(np.int32).astype(np.float32)
    fractions *= np.float32(2.0**-digits)
    return fractions


def below(words: Array, limit: Array) -> Array:
    """Reduce each word, or pair of words for a 64-bit `limit`, modulo that unsigned limit."""
    return _unsigned(words, limit.dtype) % limit


def _unsigned(words: Array, dtype: Any) -> Array:
    if words_each(dtype) == 1:
        return words
    low, high = _pairs(words)
    return low.astype(np.uint64) | high.astype(np.uint64) << np.uint64(32)


def gaussian(cx: Context, words: Array, dtype: Any) -> Array:
    """Make standard normal numbers, two at a time, by the Box-Muller transform."""
    xp, (first, second) = cx.xp, _pairs(unit_interval(words, _working(dtype)))
    radius = xp.sqrt(-2 * xp.log(xp.maximum(first, 1e-7)))
    angle = 2 * math.pi * second
    return xp.stack([xp.sin(angle) * radius, xp.cos(angle) * radius], 1).ravel()


def uniform(stream: Stream, shape: Any, dtype: Any) -> Array:
    return stream.fill(shape, dtype, words_each(dtype), lambda words: unit_interval(words, dtype))


def bits(stream: Stream, shape: Any, dtype: Any) -> Array:
    return stream.fill(shape, dtype, words_each(dtype), lambda words: _unsigned(words, dtype))


def integers(stream: Stream, shape: Any, low: Array, high: Array) -> Array:
    dtype = low.dtype
    if math.prod(shape):
        stream.cx.require(
            low < high, lambda: f"needs minval < maxval, but was given {low} and {high}."
        )
    span = (high - low).astype(f"u{dtype.itemsize}")
    return stream.fill(
        shape, dtype, words_each(dtype), lambda words: below(words, span).astype(dtype) + low
    )


def normal(stream: Stream, shape: Any, dtype: Any) -> Array:
    return stream.fill(shape, dtype, words_each(dtype), lambda w: gaussian(stream.cx, w, dtype))


def truncated_normal(stream: Stream, shape: Any, dtype: Any) -> Array:
    """Draw standard normal numbers that lie within two deviations of zero."""
    if isinstance(stream, PhiloxStream):
        return stream.assemble(shape, dtype, lambda *span: _by_rejection(stream, dtype, *span))
    return stream.fill(shape, dtype, 1, lambda words: central_quantiles(stream.cx, words, dtype))


def central_quantiles(cx: Context, words: Array, dtype: Any) -> Array:
    """Apply the truncated normal's inverse CDF to words read as signed fractions."""
    x = words.view(np.int32).astype(_working(dtype))
    x *= _CENTRAL_MASS / 2**31
    w = cx.xp.log(1 - x * x)
    ratio = w * _QUANTILE_FIT[0]
    for coefficient in _QUANTILE_FIT[1:-1]:
        ratio += coefficient
        ratio *= w
    ratio += _QUANTILE_FIT[-1]
    ratio *= x
    return ratio


def _by_rejection(stream: PhiloxStream, dtype: Any, start: int, count: int) -> Array:
    """Fill groups the size of a Philox block, each from its own stretch of 64 blocks an element."""
    xp, width = stream.cx.xp, 4 // words_each(dtype)
    groups = -(-count // width)
    stretches = (start // width + xp.arange(groups)) * (64 * width)
    slots = np.arange(width, dtype=np.int8)[:, None]

    def draw(block: int, filled: Array, values: Array) -> tuple[Any, ...]:
        candidates = gaussian(stream.cx, stream.blocks(stretches + block).ravel(), dtype)
        for candidate in candidates.reshape(groups, width).T:
            values = xp.where(slots == filled, candidate, values)
            filled = filled + (abs(candidate) < 2)
        return block + 1, filled, values

    empty = xp.zeros(groups, np.int8), xp.zeros((width, groups), _working(dtype))
    *_, values = repeat(stream.cx, lambda _, n, __: (n < width).any(), draw, 0, *empty)
    return values.T.ravel()
