"""The arithmetic of a convolution and of its two transposes, on channels-last arrays.

A filter is `[*sizes, inputs per group, outputs]`. There are three methods, each with the same
three functions, and `method_for` picks one.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from jflow._src.graph.context import Array, Context
from jflow._src.graph.shape_rules import Shape
from jflow._src.ops.nn.windows import Window, pad_spatial

# Patches are copied out a few images at a time, so that they are multiplied while still in cache.
_PATCH_ELEMENTS = 1 << 19
# Each tap is a few more instructions for XLA to compile.
_MOST_UNROLLED_TAPS = 81


@dataclasses.dataclass(frozen=True)
class Convolution:
    cx: Context
    window: Window
    input_shape: Shape
    filter_shape: Shape

    @property
    def groups(self) -> int:
        return self.input_shape[-1] // self.filter_shape[-2]


class _ByXla(Convolution):
    """On the CPU too this beats im2col, shifted products and splitting by phase."""

    def forward(self, x: Array, w: Array) -> Array:
        from jax import lax

        window, spatial = self.window, "DHW"[5 - x.ndim :]
        return lax.conv_general_dilated(
            x,
            w,
            window.strides,
            [(before, max(after, 0)) for before, after in window.margins],
            rhs_dilation=window.rates,
            dimension_numbers=(f"N{spatial}C", f"{spatial}IO", f"N{spatial}C"),
            feature_group_count=self.groups,
        )

    def to_input(self, w: Array, grad: Array) -> Array:
        return transposed(lambda x: self.forward(x, w), self.input_shape, grad)

    def to_filter(self, x: Array, grad: Array) -> Array:
        return transposed(lambda w: self.forward(x, w), self.filter_shape, grad)


def transposed(linear: Any, shape: Shape, grad: Array) -> Array:
    """Apply the transpose of a linear JAX function whose argument has the given shape."""
    import jax

    return jax.linear_transpose(linear, jax.ShapeDtypeStruct(shape, grad.dtype))(grad)[0]


class _BySlices(Convolution):
    """For a depthwise filter, which XLA's CPU convolution takes 5 to 80 times as long over."""

    def forward(self, x: Array, w: Array) -> Array:
        terms = (part * row for part, row in zip(self._slices(x), self._rows(w)))
        total = next(terms)
        for term in terms:
            total += term
        return total

    def to_input(self, w: Array, grad: Array) -> Array:
        rows = self._rows(w)
        spread = self.window.overlap_add(self.cx, lambda tap: grad * rows[tap])
        if self._multiplier == 1:
            return spread
        return spread.reshape(*self.input_shape, self._multiplier).sum(-1)

    def to_filter(self, x: Array, grad: Array) -> Array:
        axes = tuple(range(x.ndim))
        if self.cx.traced:
            sums = [(part * grad).sum(axes[:-1]) for part in self._slices(x)]
        else:
            sums = [np.einsum(part, axes, grad, axes, axes[-1:]) for part in self._slices(x)]
        return self.cx.xp.stack(sums).reshape(self.filter_shape)

    @property
    def _multiplier(self) -> int:
        return self.filter_shape[-1] // self.groups

    def _rows(self, w: Array) -> Array:
        return w.reshape(self.window.volume, w.shape[-1])

    def _slices(self, x: Array) -> list[Array]:
        if self._multiplier > 1:
            x = self.cx.xp.repeat(x, self._multiplier, -1)
        return self.window.slices(self.cx, x)


class _ByPatches(Convolution):
    """im2col and BLAS, for NumPy."""

    def forward(self, x: Array, w: Array) -> Array:
        y = np.empty((len(x), *self.window.counts, w.shape[-1]), x.dtype)
        matrix = w.reshape(-1, w.shape[-1])
        for images, outputs, patches in self._blocks(x):
            rows = y[images].reshape(-1, w.shape[-1])
            np.matmul(patches, matrix[:, outputs], out=rows[:, outputs])
        return y

    def to_input(self, w: Array, grad: Array) -> Array:
        x = np.empty(self.input_shape, grad.dtype)
        taps = w.reshape(-1, *w.shape[-2:]).transpose(0, 2, 1)
        for images, inputs, outputs in self._portions():
            part = grad[images, ..., outputs]
            products = part.reshape(-1, part.shape[-1]) @ taps[:, outputs]
            products = products.reshape(len(taps), *part.shape[:-1], -1)
            x[images, ..., inputs] = self.window.overlap_add(self.cx, products.__getitem__)
        return x

    def to_filter(self, x: Array, grad: Array) -> Array:
        w = np.zeros((math.prod(self.filter_shape[:-1]), grad.shape[-1]), x.dtype)
        for images, outputs, patches in self._blocks(x):
            w[:, outputs] += patches.T @ grad[images, ..., outputs].reshape(len(patches), -1)
        return w.reshape(self.filter_shape)

    def _portions(self) -> Iterator[tuple[slice, slice, slice]]:
        """Divide the work into a few images, and one group's input and output channels."""
        depth, width = self.filter_shape[-2], self.filter_shape[-1] // self.groups
        elements = math.prod(self.window.counts) * self.window.volume * depth
        # A large filter is read once for each portion, so it is worth more images at a time.
        step = max(max(_PATCH_ELEMENTS, math.prod(self.filter_shape)) // elements, 1)
        for start in range(0, self.input_shape[0], step):
            for group in range(self.groups):
                inputs, outputs = (slice(group * n, (group + 1) * n) for n in (depth, width))
                yield slice(start, start + step), inputs, outputs

    def _blocks(self, x: Array) -> Iterator[tuple[slice, slice, Array]]:
        view = self.window.view(pad_spatial(self.cx, x, self.window.margins))
        columns = math.prod(self.filter_shape[:-1])
        for images, inputs, outputs in self._portions():
            patches = np.ascontiguousarray(view[images, ..., inputs])
            yield images, outputs, patches.reshape(-1, columns)


def method_for(cx: Context, window: Window, input_shape: Shape, filter_shape: Shape) -> Any:
    depthwise = filter_shape[-2] == 1 and input_shape[-1] > 1
    if cx.traced:
        unrolled = depthwise and cx.platform == "cpu" and window.volume <= _MOST_UNROLLED_TAPS
        method: type[Convolution] = _BySlices if unrolled else _ByXla
    else:
        method = _BySlices if depthwise else _ByPatches
    return method(cx, window, input_shape, filter_shape)
