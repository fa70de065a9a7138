"""The methods of convolution in a compiled program."""

from __future__ import annotations

import math
from collections.abc import Callable

from jflow.graph.context import Array, Context
from jflow.graph.shape_rules import Shape
from jflow.graph.symbolic import hint, is_symbolic
from jflow.ops.nn.correlation import COLOUR_CHANNELS, BySlices, Convolution, mirrored, spread_planes
from jflow.ops.nn.windows import Window, pad_spatial

# Each tap is a few more instructions for XLA to compile.
_MOST_UNROLLED_TAPS = 81
# A product for each tap takes this many times the memory of the images.
_MOST_OVERLAP = 16
# The float32 lanes of the widest vector registers.
_FEW_CHANNELS = 16


def method_for(cx: Context, window: Window, input_shape: Shape, filter_shape: Shape) -> Convolution:
    problem = window, input_shape, filter_shape
    if cx.platform != "cpu":
        return _ByXla(cx, *problem)
    if filter_shape[-2] == 1 and input_shape[-1] > 1 and window.volume <= _MOST_UNROLLED_TAPS:
        return BySlices(cx, *problem)
    methods = _ByXlaWithStrides, _ByXlaWithLargeFilter, _ByXlaWithFewChannels
    return next((each for each in methods if each.applies(*problem)), _ByXla)(cx, *problem)


def transposed(linear: Callable[[Array], Array], shape: Shape, grad: Array) -> Array:
    """Apply the transpose of a linear JAX function whose argument has the given shape."""
    import jax

    return jax.linear_transpose(linear, jax.ShapeDtypeStruct(shape, grad.dtype))(grad)[0]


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


class _ByXlaWithStrides(_ByXla):
    """To transpose a strided convolution, XLA's CPU code spends most of its time on zeros."""

    @staticmethod
    def applies(window: Window, input_shape: Shape, filter_shape: Shape) -> bool:
        tile = math.prod(window.strides)
        most_taps = min(_MOST_UNROLLED_TAPS, _MOST_OVERLAP * tile)
        return filter_shape[-2] == input_shape[-1] and tile > 1 and window.volume <= most_taps

    def to_input(self, w: Array, grad: Array) -> Array:
        channels, depth = w.shape[-2:]
        if channels <= COLOUR_CHANNELS:
            return spread_planes(self, w.reshape(-1, channels, depth), grad)
        products = grad @ w.reshape(-1, depth).T
        return self.window.overlap_add(
            self.cx, lambda tap: products[..., tap * channels : (tap + 1) * channels]
        )


class _ByXlaWithLargeFilter(_ByXla):
    """XLA's transpose applies the filter at each pixel of the input, though the window may have
    stopped at only a few. This multiplies at those few, and adds up the patches."""

    @staticmethod
    def applies(window: Window, input_shape: Shape, filter_shape: Shape) -> bool:
        places, pixels = (hint(math.prod(each)) for each in (window.counts, window.extents))
        is_plain = filter_shape[-2] == input_shape[-1] and set(window.rates) == {1}
        return (
            is_plain and 2 * places <= pixels and places * window.volume <= _MOST_OVERLAP * pixels
        )

    def to_input(self, w: Array, grad: Array) -> Array:
        return self.window.fold(self.cx, self.cx.xp.tensordot(grad, w, (-1, -1)))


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
        if w.shape[-2] <= COLOUR_CHANNELS and self.window.volume <= _MOST_UNROLLED_TAPS:
            return spread_planes(self, w.reshape(-1, *w.shape[-2:]), grad)
        w = mirrored(self.cx, w)
        return type(self)(self.cx, self.backward, grad.shape, w.shape).forward(grad, w)

    def to_filter(self, x: Array, grad: Array) -> Array:
        *sizes, inputs, outputs = self.filter_shape
        if inputs <= outputs:
            return self._plain(self.window, x.shape, self.filter_shape).to_filter(x, grad)
        swapped = self._plain(self.backward, grad.shape, (*sizes, outputs, inputs))
        return mirrored(self.cx, swapped.to_filter(grad, x))

    def _plain(self, window: Window, input_shape: Shape, filter_shape: Shape) -> _ByXla:
        return _ByXla(self.cx, window, input_shape, filter_shape)
