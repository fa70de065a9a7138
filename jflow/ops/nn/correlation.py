"""The arithmetic of a convolution and of its two transposes, on channels-last arrays.

A filter is `[*sizes, inputs per group, outputs]`. There are several methods, each with the same
three functions, and `method_for` picks one.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from jflow.graph.context import Array, Context
from jflow.graph.shape_rules import Shape
from jflow.graph.symbolic import is_symbolic
from jflow.ops.nn.windows import Window, pad_spatial

# Patches are copied out a few images at a time, so that they are multiplied while still in cache.
_PATCH_ELEMENTS = 1 << 19
# Each tap is a few more instructions for XLA to compile.
_MOST_UNROLLED_TAPS = 81
# A product for each tap takes this many times the memory of the images.
_MOST_OVERLAP = 16
# The float32 lanes of the widest vector registers.
_FEW_CHANNELS = 16
_COLOUR_CHANNELS = 4


@dataclasses.dataclass(frozen=True)
class Convolution:
    cx: Context
    window: Window
    input_shape: Shape
    filter_shape: Shape

    @property
    def groups(self) -> int:
        return self.input_shape[-1] // self.filter_shape[-2]

    @property
    def backward(self) -> Window:
        """The window by which the mirrored filter takes the output back, without strides."""
        axes = zip(self.window.spans, self.window.margins)
        padding = tuple((span - 1 - before, span - 1 - after) for span, (before, after) in axes)
        return dataclasses.replace(self.window, extents=self.window.counts, padding=padding)


class _ByXla(Convolution):
    """Even on the CPU this beats im2col and shifted products, unless channels are few."""

    def forward(self, x: Array, w: Array) -> Array:
        from jax import lax

        window, spatial = self.window, "DHW"[5 - x.ndim :]
        margins = window.margins
        if any(is_symbolic(size) for pair in margins for size in pair):
            x, margins = pad_spatial(self.cx, x, margins), [(0, 0)] * len(margins)
        return lax.conv_general_dilated(
            x,
            w,
            window.strides,
            [(before, max(after, 0)) for before, after in margins],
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


class _ByXlaWithStrides(_ByXla):
    """To transpose a strided convolution, XLA's CPU code spends most of its time on zeros."""

    @staticmethod
    def applies(window: Window, input_shape: Shape, filter_shape: Shape) -> bool:
        tile = math.prod(window.strides)
        most_taps = min(_MOST_UNROLLED_TAPS, _MOST_OVERLAP * tile)
        return filter_shape[-2] == input_shape[-1] and tile > 1 and window.volume <= most_taps

    def to_input(self, w: Array, grad: Array) -> Array:
        channels, depth = w.shape[-2:]
        if channels <= _COLOUR_CHANNELS:
            return _spread_planes(self, w.reshape(-1, channels, depth), grad)
        products = grad @ w.reshape(-1, depth).T
        return self.window.overlap_add(
            self.cx, lambda tap: products[..., tap * channels : (tap + 1) * channels]
        )


class _ByXlaWithFewChannels(Convolution):
    """Rearrangements for XLA's CPU convolution, which is slow to make few output channels.

    They need one group and no strides or dilations, so that each transpose is a convolution too.
    """

    @staticmethod
    def applies(window: Window, input_shape: Shape, filter_shape: Shape) -> bool:
        return (
            filter_shape[-2] == input_shape[-1]
            and min(filter_shape[-2:]) <= _FEW_CHANNELS
            and window.volume > 1
            and set(window.strides + window.rates) == {1}
            and all(max(margin) < size for margin, size in zip(window.margins, window.sizes))
        )

    def forward(self, x: Array, w: Array) -> Array:
        """Make several neighbouring pixels at once, as the channels of a wider, strided filter."""
        xp, window = self.cx.xp, self.window
        run = 4 if math.prod(w.shape[-2:]) <= 4 * _FEW_CHANNELS else 2
        if max(w.shape[-2:]) > _FEW_CHANNELS or window.counts[-1] % run:
            return self._plain(window, x.shape, w.shape).forward(x, w)
        rest = [(0, 0)] * (w.ndim - 3)
        shifted = [xp.pad(w, [*rest, (n, run - 1 - n), (0, 0), (0, 0)]) for n in range(run)]
        wide = xp.concatenate(shifted, -1)
        strides = (*window.strides[:-1], run)
        runs = Window(window.extents, wide.shape[:-2], strides, window.rates, tuple(window.margins))
        y = self._plain(runs, x.shape, wide.shape).forward(x, wide)
        return y.reshape(x.shape[0], *window.counts, w.shape[-1])

    def to_input(self, w: Array, grad: Array) -> Array:
        if w.shape[-2] <= _COLOUR_CHANNELS and self.window.volume <= _MOST_UNROLLED_TAPS:
            return _spread_planes(self, w.reshape(-1, *w.shape[-2:]), grad)
        w = self._mirrored(w)
        return type(self)(self.cx, self.backward, grad.shape, w.shape).forward(grad, w)

    def to_filter(self, x: Array, grad: Array) -> Array:
        *sizes, inputs, outputs = self.filter_shape
        if inputs <= outputs:
            return self._plain(self.window, x.shape, self.filter_shape).to_filter(x, grad)
        swapped = self._plain(self.backward, grad.shape, (*sizes, outputs, inputs))
        return self._mirrored(swapped.to_filter(grad, x))

    def _plain(self, window: Window, input_shape: Shape, filter_shape: Shape) -> _ByXla:
        return _ByXla(self.cx, window, input_shape, filter_shape)

    def _mirrored(self, w: Array) -> Array:
        return self.cx.xp.flip(w, tuple(range(w.ndim - 2))).swapaxes(-1, -2)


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


class _ByRows(_BySlices):
    """For a depthwise filter in NumPy. Without a stride along it, a row of pixels is one vector.

    One `einsum` then sums over the taps, in loops as long as a row and not as short as a pixel.
    """

    @staticmethod
    def applies(window: Window, input_shape: Shape, filter_shape: Shape) -> bool:
        return window.strides[-1] == 1 and filter_shape[-1] == input_shape[-1]

    def forward(self, x: Array, w: Array) -> Array:
        rows, (every, taps, places) = self._row_view(x), self._axes()
        weights = np.tile(w[..., 0, :], self.window.counts[-1])
        y = np.einsum(rows, every, weights, taps, places)
        return y.reshape(len(x), *self.window.counts, x.shape[-1])

    def to_input(self, w: Array, grad: Array) -> Array:
        window = self.window
        is_inside = all(
            0 <= n < span for ends, span in zip(window.margins, window.spans) for n in ends
        )
        if set(window.strides) != {1} or not is_inside:
            return super().to_input(w, grad)
        mirrored = np.flip(w, tuple(range(w.ndim - 2)))
        return _ByRows(self.cx, self.backward, grad.shape, w.shape).forward(grad, mirrored)

    def to_filter(self, x: Array, grad: Array) -> Array:
        rows, (every, taps, places) = self._row_view(x), self._axes()
        sums = np.einsum(rows, every, grad.reshape(*grad.shape[:-2], -1), places, taps)
        return sums.reshape(self.window.volume, -1, x.shape[-1]).sum(1).reshape(self.filter_shape)

    def _row_view(self, x: Array) -> Array:
        """See the images as `[batch, *counts but the last, *sizes, row]`, without copying."""
        padded = np.ascontiguousarray(pad_spatial(self.cx, x, self.window.margins))
        starts = self.window.view(padded)[(slice(None),) * (x.ndim - 2) + (0,)]
        shape = (*starts.shape[:-1], self.window.counts[-1] * x.shape[-1])
        return np.lib.stride_tricks.as_strided(starts, shape, (*starts.strides[:-1], x.itemsize))

    def _axes(self) -> tuple[list[int], list[int], list[int]]:
        """Number the axes of that view, of the weights and of the result, for `einsum`."""
        rank = len(self.window.sizes)
        every = list(range(2 * rank + 1))
        return every, every[rank:], [*every[:rank], every[-1]]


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
        taps = w.reshape(-1, *w.shape[-2:])
        spread = _spread_planes if w.shape[-2] <= _COLOUR_CHANNELS else _spread_pixels
        for images, inputs, outputs in self._portions():
            x[images, ..., inputs] = spread(self, taps[..., outputs], grad[images, ..., outputs])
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


def _spread_pixels(method: Convolution, taps: Array, grad: Array) -> Array:
    products = grad.reshape(-1, grad.shape[-1]) @ taps.transpose(0, 2, 1)
    products = products.reshape(len(taps), *grad.shape[:-1], -1)
    return method.window.overlap_add(method.cx, products.__getitem__)


def _spread_planes(method: Convolution, taps: Array, grad: Array) -> Array:
    """Treat each of a few channels as an image, so that the inner loops run along its rows."""
    cx, window = method.cx, method.window
    products = taps.reshape(-1, grad.shape[-1]) @ grad.reshape(-1, grad.shape[-1]).T
    products = products.reshape(len(taps), -1, *window.counts, 1)
    planes = window.overlap_add(cx, products.__getitem__)
    return cx.xp.moveaxis(planes.reshape(-1, grad.shape[0], *window.extents), 0, -1)


def method_for(cx: Context, window: Window, input_shape: Shape, filter_shape: Shape) -> Any:
    problem = window, input_shape, filter_shape
    depthwise = filter_shape[-2] == 1 and input_shape[-1] > 1
    if not cx.traced:
        if depthwise:
            return (_ByRows if _ByRows.applies(*problem) else _BySlices)(cx, *problem)
        return _ByPatches(cx, *problem)
    if cx.platform == "cpu" and depthwise and window.volume <= _MOST_UNROLLED_TAPS:
        return _BySlices(cx, *problem)
    if cx.platform == "cpu" and _ByXlaWithFewChannels.applies(*problem):
        return _ByXlaWithFewChannels(cx, *problem)
    if cx.platform == "cpu" and _ByXlaWithStrides.applies(*problem):
        return _ByXlaWithStrides(cx, *problem)
    return _ByXla(cx, *problem)
