"""Products and quotients of complex numbers, from real operations that each round once.

NumPy's and XLA's own fuse some of those, so that `z * conj(z)` is not real and `z / z` is not 1.
"""

from __future__ import annotations

from jflow.graph.context import Array, Context
from jflow.graph.registry import inline


def multiply(cx: Context, x: Array, y: Array) -> Array:
    if x.dtype.kind != "c":
        return x * y
    return inline(
        cx, "Complex", x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real
    )


def divide(cx: Context, x: Array, y: Array) -> Array:
    if x.dtype.kind != "c":
        return x / y
    # Scaling by a power of two is exact, and keeps the squares from overflowing.
    largest = cx.xp.maximum(abs(y.real), abs(y.imag))
    scale = cx.xp.frexp(largest)[0] / largest
    real, imag = y.real * scale, y.imag * scale
    norm = y.real * real + y.imag * imag
    parts = x.real * real + x.imag * imag, x.imag * real - x.real * imag
    return inline(cx, "Complex", *(part / norm for part in parts))
