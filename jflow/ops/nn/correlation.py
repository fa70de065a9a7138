"""The arithmetic of a convolution and of its two transposes, on channels-last arrays.

A filter is `[*sizes, inputs per group, outputs]`. There are several methods, each with the same
three functions, and `method_for` picks one.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jflow.graph.context import Array, Context
from jflow.graph.shape_rules import Shape
from jflow.graph.symbolic import is_symbolic
from jflow.ops.maths import blas
from jflow.ops.nn.windows import Window, pad_spatial
from jflow.platform import threads

# Patches are copied out a few images or rows at a time, so that they are multiplied while still in cache.
_PATCH_ELEMENTS = 1 << 17
# Each tap is a few more instructions for XLA to compile.
_MOST_UNROLLED_TAPS = 81
# A product for each tap takes this many times the memory of the images.
_MOST_OVERLAP = 16
# The float32 lanes of the widest vector registers.
_FEW_CHANNELS = 16
_COLOUR_CHANNELS = 4
# What NumPy takes for each multiplication of a depthwise filter.
_SECONDS_PER_TAP = 3e-10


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
        w = _mirrored(self.cx, w)
        return type(self)(self.cx, self.backward, grad.shape, w.shape).forward(grad, w)

    def to_filter(self, x: Array, grad: Array) -> Array:
        *sizes, inputs, outputs = self.filter_shape
        if inputs <= outputs:
            return self._plain(self.window, x.shape, self.filter_shape).to_filter(x, grad)
        swapped = self._plain(self.backward, grad.shape, (*sizes, outputs, inputs))
        return _mirrored(self.cx, swapped.to_filter(grad, x))

    def _plain(self, window: Window, input_shape: Shape, filter_shape: Shape) -> _ByXla:
        return _ByXla(self.cx, window, input_shape, filter_shape)


def _mirrored(cx: Context, w: Array) -> Array:
    return cx.xp.flip(w, tuple(range(w.ndim - 2))).swapaxes(-1, -2)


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


class _InNumpy(Convolution):
    """Threads share the places of the window: the images, or the rows if there is one image."""

    def _seconds(self, each: float) -> float:
        places = self.input_shape[0] * math.prod(self.window.counts)
        return places * math.prod(self.filter_shape) * each

    def _shared(self, work: Callable[[slice, slice], Array], each: float) -> list[Array]:
        """Call `work(images, rows)`, whose multiplications `each` take so many seconds."""
        images, rows, seconds = self.input_shape[0], self.window.counts[0], self._seconds(each)
        if images > 1:
            return threads.shared(lambda part: work(part, slice(0, rows)), images, seconds)
        return threads.shared(lambda part: work(slice(0, 1), part), rows, seconds)

    def _by_images(self, spread: Callable[[Array], Array], grad: Array, each: float) -> Array:
        x = np.empty(self.input_shape, grad.dtype)
        step = max(_PATCH_ELEMENTS // (math.prod(self.input_shape[1:]) * self.window.volume), 1)
        step = max(step, math.prod(self.filter_shape) // grad[0].size)

        def work(images: slice) -> None:
            for part in _steps(images, step):
                x[part] = spread(grad[part])

        threads.shared(work, len(x), self._seconds(each))
        return x


def _steps(whole: slice, step: int) -> list[slice]:
    return [slice(at, min(at + step, whole.stop)) for at in range(whole.start, whole.stop, step)]


class _ByEinsum(_InNumpy):
    """For a depthwise filter in NumPy: one `einsum` sums over the taps.

    Without a stride along it, a row of pixels is one vector, so that the loops are as long as a
    row and not as short as a pixel.
    """

    def forward(self, x: Array, w: Array) -> Array:
        view, (every, taps, places) = self._view(x), self._axes()
        weights = np.tile(w[..., 0, :], self._pixels)
        y = np.empty((len(x), *self.window.counts, w.shape[-1]), x.dtype)
        vectors = self._vectors(y)

        def work(*part: slice) -> None:
            np.einsum(view[part], every, weights, taps, places, out=vectors[part])

        self._shared(work, _SECONDS_PER_TAP)
        return y

    def to_input(self, w: Array, grad: Array) -> Array:
        if self.transposes_to_convolution and w.shape[-1] == self.input_shape[-1]:
            mirrored = np.flip(w, tuple(range(w.ndim - 2)))
            return _ByEinsum(self.cx, self.backward, grad.shape, w.shape).forward(grad, mirrored)

        def spread(part: Array) -> Array:
            shape = (len(part), *self.input_shape[1:])
            return _BySlices(self.cx, self.window, shape, w.shape).to_input(w, part)

        return self._by_images(spread, grad, _SECONDS_PER_TAP)

    def to_filter(self, x: Array, grad: Array) -> Array:
        view, vectors, (every, taps, places) = self._view(x), self._vectors(grad), self._axes()

        def work(*part: slice) -> Array:
            return np.einsum(view[part], every, vectors[part], places, taps)

        sums = sum(self._shared(work, _SECONDS_PER_TAP)).reshape(
            self.window.volume, self._pixels, -1
        )
        return sums.sum(1).reshape(self.filter_shape)

    @property
    def _pixels(self) -> int:
        """How many pixels make a vector."""
        is_dense = self.window.strides[-1] == 1 and len(self.window.counts) > 1
        return self.window.counts[-1] if is_dense else 1

    def _vectors(self, y: Array) -> Array:
        return y.reshape(*y.shape[:-2], -1, self._pixels * y.shape[-1])

    def _view(self, x: Array) -> Array:
        """See the images as `[batch, *places of a vector, *sizes, vector]`, without copying."""
        if self.filter_shape[-1] > x.shape[-1]:
            x = np.repeat(x, self.filter_shape[-1] // x.shape[-1], -1)
        padded = np.ascontiguousarray(pad_spatial(self.cx, x, self.window.margins))
        starts = self.window.view(padded)[
            (slice(None),) * (x.ndim - 2) + (slice(0, None, self._pixels),)
        ]
        shape = (*starts.shape[:-1], self._pixels * x.shape[-1])
        return np.lib.stride_tricks.as_strided(starts, shape, (*starts.strides[:-1], x.itemsize))

    def _axes(self) -> tuple[list[int], list[int], list[int]]:
        """Number the axes of that view, of the weights and of the result, for `einsum`."""
        rank = len(self.window.sizes)
        every = list(range(2 * rank + 2))
        return every, every[rank + 1 :], [*every[: rank + 1], every[-1]]


class _ByPatches(_InNumpy):
    """im2col and BLAS, for NumPy."""

    def forward(self, x: Array, w: Array) -> Array:
        view, matrix = self._view(x), w.reshape(-1, w.shape[-1])
        shape = (len(x), *self.window.counts, w.shape[-1])
        if self._is_one_product:
            return blas.product(view.reshape(-1, len(matrix)), matrix).reshape(shape)
        y = np.empty(shape, x.dtype)

        def work(*part: slice) -> None:
            for places, outputs, patches in self._patches(view, *part):
                np.matmul(
                    patches, matrix[:, outputs], out=y[places].reshape(len(patches), -1)[:, outputs]
                )

        self._shared(work, blas.SECONDS_PER_MULTIPLICATION)
        return y

    def to_input(self, w: Array, grad: Array) -> Array:
        *_, inputs, outputs = w.shape
        if self.transposes_to_convolution and self.groups == 1:
            if self.window.volume == 1 or (outputs <= 2 * inputs and w.size <= grad.size):
                w = _mirrored(self.cx, w)
                return _ByPatches(self.cx, self.backward, grad.shape, w.shape).forward(grad, w)
        taps = np.split(w.reshape(-1, inputs, outputs), self.groups, -1)
        spread = _spread_planes if inputs <= _COLOUR_CHANNELS else _spread_pixels

        def spread_groups(part: Array) -> Array:
            groups = [spread(self, *pair) for pair in zip(taps, np.split(part, self.groups, -1))]
            return groups[0] if len(groups) == 1 else np.concatenate(groups, -1)

        return self._by_images(spread_groups, grad, blas.SECONDS_PER_MULTIPLICATION)

    def to_filter(self, x: Array, grad: Array) -> Array:
        view, depth = self._view(x), math.prod(self.filter_shape[:-1])
        if self._is_one_product:
            patches = view.reshape(-1, depth)
            return blas.product(patches.T, grad.reshape(len(patches), -1)).reshape(
                self.filter_shape
            )

        def work(*part: slice) -> Array:
            w = np.zeros((depth, grad.shape[-1]), x.dtype)
            for places, outputs, patches in self._patches(view, *part):
                w[:, outputs] += patches.T @ grad[places].reshape(len(patches), -1)[:, outputs]
            return w

        first, *others = self._shared(work, blas.SECONDS_PER_MULTIPLICATION)
        return sum(others, first).reshape(self.filter_shape)

    @property
    def _is_one_product(self) -> bool:
        """Say whether the patches are the images themselves, or are few beside the filter."""
        places = self.input_shape[0] * math.prod(self.window.counts)
        return self.groups == 1 and (places <= self.filter_shape[-1] or self.window.volume == 1)

    def _view(self, x: Array) -> Array:
        return self.window.view(pad_spatial(self.cx, x, self.window.margins))

    def _patches(
        self, view: Array, images: slice, rows: slice
    ) -> Iterator[tuple[tuple[slice, slice], slice, Array]]:
        """Copy out a few images or rows at a time, and of those one group's input channels."""
        depth, width = self.filter_shape[-2], self.filter_shape[-1] // self.groups
        columns, (height, *others) = math.prod(self.filter_shape[:-1]), self.window.counts
        # A large filter is read once for each portion, so it is worth more rows at a time.
        step = max(_PATCH_ELEMENTS, 2 * math.prod(self.filter_shape)) // (
            math.prod(others) * columns
        )
        for places in itertools.product(
            _steps(images, max(step // height, 1)), _steps(rows, max(step, 1))
        ):
            for group in range(self.groups):
                inputs, outputs = (slice(group * n, (group + 1) * n) for n in (depth, width))
                yield (
                    places,
                    outputs,
                    np.ascontiguousarray(view[places][..., inputs]).reshape(-1, columns),
                )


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
        return (_ByEinsum if depthwise else _ByPatches)(cx, *problem)
    if cx.platform == "cpu" and depthwise and window.volume <= _MOST_UNROLLED_TAPS:
        return _BySlices(cx, *problem)
    if cx.platform == "cpu" and _ByXlaWithFewChannels.applies(*problem):
        return _ByXlaWithFewChannels(cx, *problem)
    if cx.platform == "cpu" and _ByXlaWithStrides.applies(*problem):
        return _ByXlaWithStrides(cx, *problem)
    return _ByXla(cx, *problem)
