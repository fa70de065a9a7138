"""The methods of convolution in the interpreter."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from jflow.graph.context import Array, Context
from jflow.graph.shape_rules import Shape
from jflow.ops.maths import blas
from jflow.ops.nn.correlation import COLOUR_CHANNELS, BySlices, Convolution, mirrored, spread_planes
from jflow.ops.nn.windows import Window, pad_spatial
from jflow.platform import threads

# Patches are copied out in portions, so that they are multiplied while still in cache.
_PATCH_ELEMENTS = 1 << 17
# Adding patches up takes a call for each tap, which must have enough to do.
_SPREAD_ELEMENTS = 1 << 20
# What NumPy takes for each multiplication of a depthwise filter.
_SECONDS_PER_TAP = 3e-10


def method_for(cx: Context, window: Window, input_shape: Shape, filter_shape: Shape) -> Convolution:
    is_depthwise = filter_shape[-2] == 1 and input_shape[-1] > 1
    return (_ByEinsum if is_depthwise else _ByPatches)(cx, window, input_shape, filter_shape)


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
        patches = math.prod(self.window.counts) * self.window.volume * self.input_shape[-1]
        step = max(_SPREAD_ELEMENTS // patches, math.prod(self.filter_shape) // grad[0].size, 1)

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
            flipped = np.flip(w, tuple(range(w.ndim - 2)))
            return _ByEinsum(self.cx, self.backward, grad.shape, w.shape).forward(grad, flipped)

        def spread(part: Array) -> Array:
            shape = (len(part), *self.input_shape[1:])
            return BySlices(self.cx, self.window, shape, w.shape).to_input(w, part)

        return self._by_images(spread, grad, _SECONDS_PER_TAP)

    def to_filter(self, x: Array, grad: Array) -> Array:
        view, vectors, (every, taps, places) = self._view(x), self._vectors(grad), self._axes()

        def work(*part: slice) -> Array:
            return np.einsum(view[part], every, vectors[part], places, taps)

        sums = np.sum(self._shared(work, _SECONDS_PER_TAP), 0)
        sums = sums.reshape(self.window.volume, self._pixels, -1)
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
                rows = y[places].reshape(len(patches), -1)
                np.matmul(patches, matrix[:, outputs], out=rows[:, outputs])

        self._shared(work, blas.SECONDS_PER_MULTIPLICATION)
        return y

    def to_input(self, w: Array, grad: Array) -> Array:
        *_, inputs, outputs = w.shape
        has_few_patches = self.window.volume == 1 or (outputs <= 2 * inputs and w.size <= grad.size)
        if self.transposes_to_convolution and self.groups == 1 and has_few_patches:
            w = mirrored(self.cx, w)
            return _ByPatches(self.cx, self.backward, grad.shape, w.shape).forward(grad, w)
        taps = np.split(w.reshape(-1, inputs, outputs), self.groups, -1)
        spread = spread_planes if inputs <= COLOUR_CHANNELS else _spread_pixels

        def spread_groups(part: Array) -> Array:
            groups = [spread(self, *pair) for pair in zip(taps, np.split(part, self.groups, -1))]
            return groups[0] if len(groups) == 1 else np.concatenate(groups, -1)

        return self._by_images(spread_groups, grad, blas.SECONDS_PER_MULTIPLICATION)

    def to_filter(self, x: Array, grad: Array) -> Array:
        view, depth = self._view(x), math.prod(self.filter_shape[:-1])
        if self._is_one_product:
            patches = view.reshape(-1, depth)
            w = blas.product(patches.T, grad.reshape(len(patches), -1))
            return w.reshape(self.filter_shape)

        def work(*part: slice) -> Array:
            w = np.zeros((depth, grad.shape[-1]), x.dtype)
            for places, outputs, patches in self._patches(view, *part):
                w[:, outputs] += patches.T @ grad[places].reshape(len(patches), -1)[:, outputs]
            return w

        parts = self._shared(work, blas.SECONDS_PER_MULTIPLICATION)
        return functools.reduce(np.add, parts).reshape(self.filter_shape)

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
        elements = max(_PATCH_ELEMENTS, 2 * math.prod(self.filter_shape))
        step = max(elements // (math.prod(others) * columns), 1)
        for places in itertools.product(_steps(images, max(step // height, 1)), _steps(rows, step)):
            for group in range(self.groups):
                inputs, outputs = (slice(group * n, (group + 1) * n) for n in (depth, width))
                patches = np.ascontiguousarray(view[places][..., inputs])
                yield places, outputs, patches.reshape(-1, columns)


def _spread_pixels(method: Convolution, taps: Array, grad: Array) -> Array:
    products = grad.reshape(-1, grad.shape[-1]) @ taps.transpose(0, 2, 1)
    products = products.reshape(len(taps), *grad.shape[:-1], -1)
    return method.window.overlap_add(method.cx, products.__getitem__)
