"""The arithmetic of a convolution and of its two transposes, on channels-last arrays.

A filter is `[*sizes, inputs per group, outputs]`. This has what the methods of both backends share.
"""

from __future__ import annotations

import abc
import dataclasses
import math
from collections.abc import Callable

from jflow.graph.context import Array, Context
from jflow.graph.shape_rules import Shape
from jflow.ops.nn.windows import Window

COLOUR_CHANNELS = 4


@dataclasses.dataclass(frozen=True)
class Convolution(abc.ABC):
    cx: Context
    window: Window
    input_shape: Shape
    filter_shape: Shape

    @abc.abstractmethod
    def forward(self, x: Array, w: Array) -> Array: ...

    @abc.abstractmethod
    def to_input(self, w: Array, grad: Array) -> Array: ...

    @abc.abstractmethod
    def to_filter(self, x: Array, grad: Array) -> Array: ...

    @property
    def groups(self) -> int:
        return self.input_shape[-1] // self.filter_shape[-2]

    @property
    def transposes_to_convolution(self) -> bool:
        """Say whether `backward` is a window, as it is without strides or wide margins."""
        axes = zip(self.window.margins, self.window.spans)
        is_inside = all(0 <= n < span for ends, span in axes for n in ends)
        return is_inside and set(self.window.strides) == {1}

    @property
    def backward(self) -> Window:
        """The window by which the mirrored filter takes the output back, without strides."""
        axes = zip(self.window.spans, self.window.margins)
        padding = tuple((span - 1 - before, span - 1 - after) for span, (before, after) in axes)
        return dataclasses.replace(self.window, extents=self.window.counts, padding=padding)


@dataclasses.dataclass(frozen=True)
class WithWholeRows(Convolution):
    """For a filter as wide as the image, as over the words of a text: a row is one deep pixel."""

    method_for: Callable[[Context, Window, Shape, Shape], Convolution]

    @staticmethod
    def applies(window: Window, input_shape: Shape, filter_shape: Shape) -> bool:
        width = window.sizes[-1]
        is_whole = width > 1 and window.extents[-1] == width and window.margins[-1] == (0, 0)
        return is_whole and filter_shape[-2] == input_shape[-1]

    def forward(self, x: Array, w: Array) -> Array:
        inner = self._inner
        return inner.forward(x.reshape(inner.input_shape), w.reshape(inner.filter_shape))

    def to_input(self, w: Array, grad: Array) -> Array:
        inner = self._inner
        return inner.to_input(w.reshape(inner.filter_shape), grad).reshape(self.input_shape)

    def to_filter(self, x: Array, grad: Array) -> Array:
        inner = self._inner
        return inner.to_filter(x.reshape(inner.input_shape), grad).reshape(self.filter_shape)

    @property
    def _inner(self) -> Convolution:
        window, depth = self.window, math.prod(self.input_shape[-2:])
        extents, sizes, strides = (
            (*each[:-1], 1) for each in (window.extents, window.sizes, window.strides)
        )
        window = Window(extents, sizes, strides, window.rates, window.padding)
        shapes = (self.input_shape[0], *extents, depth), (*sizes, depth, self.filter_shape[-1])
        return self.method_for(self.cx, window, *shapes)


def mirrored(cx: Context, w: Array) -> Array:
    return cx.xp.flip(w, tuple(range(w.ndim - 2))).swapaxes(-1, -2)


class BySlices(Convolution):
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
        sums = [(part * grad).sum(axes[:-1]) for part in self._slices(x)]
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


def spread_planes(method: Convolution, taps: Array, grad: Array) -> Array:
    """Treat each of a few channels as an image, so that the inner loops run along its rows."""
    cx, window = method.cx, method.window
    products = taps.reshape(-1, grad.shape[-1]) @ grad.reshape(-1, grad.shape[-1]).T
    products = products.reshape(len(taps), -1, *window.counts, 1)
    planes = window.overlap_add(cx, products.__getitem__)
    return cx.xp.moveaxis(planes.reshape(-1, grad.shape[0], *window.extents), 0, -1)
