"""A window that slides over the spatial axes: the geometry that convolutions and pools share.

Methods take arrays as `[batch, *extents, channels]`. A *tap* is one position inside the window;
its slice holds the element under that tap at every place where the window stops.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from jflow.graph.context import Array, Context
from jflow.graph.shape_rules import Shape, show
from jflow.graph.symbolic import is_symbolic, larger

Pairs = list[tuple[int, int]]


def channels_first(data_format: str | None) -> bool:
    return data_format is not None and data_format.startswith("NC")


def split_axes(values: Sequence[Any], data_format: str | None) -> tuple[Any, tuple[Any, ...], Any]:
    """Divide one value for each axis into that of the batch, the spatial ones and the channels'."""
    if channels_first(data_format):
        return values[0], tuple(values[2:]), values[1]
    return values[0], tuple(values[1:-1]), values[-1]


def join_axes(batch: Any, spatial: Iterable[Any], channels: Any, data_format: str | None) -> Shape:
    if channels_first(data_format):
        return (batch, channels, *spatial)
    return (batch, *spatial, channels)


def to_channels_last(cx: Context, x: Array, data_format: str | None) -> Array:
    return cx.xp.moveaxis(x, 1, -1) if channels_first(data_format) else x


def from_channels_last(cx: Context, x: Array, data_format: str | None) -> Array:
    return cx.xp.moveaxis(x, -1, 1) if channels_first(data_format) else x


def for_each_axis(value: Any, spatial_rank: int, data_format: str | None, what: str) -> list[Any]:
    """Expand one number, or one for each spatial axis, to one for every axis."""
    values = [1] if value is None else list(value) if np.iterable(value) else [value]
    if len(values) == spatial_rank + 2:
        return values
    if len(values) not in (1, spatial_rank):
        raise ValueError(
            f"{what} needs a length of 1, {spatial_rank} or {spatial_rank + 2}, but is {value!r}."
        )
    return list(join_axes(1, values * (spatial_rank // len(values)), 1, data_format))


def check_steps(rank: int, **lists: Sequence[int]) -> None:
    """Check, for a shape rule, attributes that give a positive number for each axis."""
    for name, values in lists.items():
        if len(values) != rank or min(values) < 1:
            raise ValueError(f"needs {name} to be {rank} positive numbers, not {list(values)}.")


def pad_spatial(cx: Context, x: Array, margins: Pairs, fill: Any = 0) -> Array:
    """Pad the spatial axes. A negative margin at the end of an axis crops it."""
    if cx.traced:
        from jax import lax

        config = [(before, after, 0) for before, after in [(0, 0), *margins, (0, 0)]]
        return lax.pad(x, x.dtype.type(fill), config) if any(map(any, margins)) else x
    if any(after < 0 for _, after in margins):
        x = x[:, *(slice(after if after < 0 else None) for _, after in margins)]
        margins = [(before, max(after, 0)) for before, after in margins]
    if not any(map(any, margins)):
        return x
    extents = x.shape[1:-1]
    sizes = [n + sum(margin) for n, margin in zip(extents, margins)]
    padded = np.empty((len(x), *sizes, x.shape[-1]), x.dtype)
    padded[:, *(slice(before, before + n) for n, (before, _) in zip(extents, margins))] = x
    for axis, (n, (before, _)) in enumerate(zip(extents, margins), 1):
        edges = padded.swapaxes(0, axis)
        edges[:before] = edges[before + n :] = fill
    return padded


def _interleaved(first: Iterable[int], second: Iterable[int]) -> list[int]:
    return [size for pair in zip(first, second) for size in pair]


@dataclasses.dataclass(frozen=True)
class Window:
    """A window over an input of the given `extents`. Only `counts` allows for unknown sizes."""

    extents: tuple[Any, ...]
    sizes: tuple[Any, ...]
    strides: tuple[int, ...]
    rates: tuple[int, ...]
    padding: str | tuple[tuple[int, int], ...]

    @functools.cached_property
    def spans(self) -> list[Any]:
        return [None if k is None else (k - 1) * r + 1 for k, r in zip(self.sizes, self.rates)]

    @functools.cached_property
    def counts(self) -> tuple[Any, ...]:
        """How many times the window stops along each axis."""
        return tuple(self._count(axis) for axis in range(len(self.extents)))

    def _count(self, axis: int) -> int | None:
        extent, span, stride = self.extents[axis], self.spans[axis], self.strides[axis]
        if extent is not None and self.padding == "SAME":
            return -(-extent // stride)
        if extent is None or span is None:
            return None
        extent += 0 if isinstance(self.padding, str) else sum(self.padding[axis])
        if extent < span:
            raise ValueError(
                f"cannot fit a window of {show(self.spans)} in an input of {show(self.extents)}.\n"
                "Use padding='SAME', a smaller window or a larger input."
            )
        return (extent - span) // stride + 1

    @functools.cached_property
    def margins(self) -> Pairs:
        """The padding of each axis; that at the end is negative if the window leaves some out."""
        reaches = [(n - 1) * s + span for n, s, span in zip(self.counts, self.strides, self.spans)]
        extras = [reach - extent for reach, extent in zip(reaches, self.extents)]
        if isinstance(self.padding, str):
            befores = [larger(extra, 0) // 2 for extra in extras]
        else:
            befores = [before for before, _ in self.padding]
        return [(before, extra - before) for before, extra in zip(befores, extras)]

    @property
    def volume(self) -> int:
        return math.prod(self.sizes)

    @property
    def is_tiling(self) -> bool:
        """Say whether the window's places neither overlap nor leave gaps."""
        axes = zip(self.sizes, self.strides, self.rates, self.counts)
        return all(rate == 1 and (size == stride or n == 1) for size, stride, rate, n in axes)

    def by_axis(self) -> list[Window]:
        """Give windows along one axis each, the last first, which in turn do what this does."""
        found, extents = [], self.extents
        for axis in reversed(range(len(extents))):
            own = [at == axis for at in range(len(extents))]
            steps = (self.sizes, self.strides, self.rates)
            sizes, strides, rates = (
                tuple(n if is_own else 1 for n, is_own in zip(each, own)) for each in steps
            )
            padding = self.padding
            if not isinstance(padding, str):
                padding = tuple(pair if is_own else (0, 0) for pair, is_own in zip(padding, own))
            found.append(Window(extents, sizes, strides, rates, padding))
            extents = found[-1].counts
        return found

    def offsets(self) -> list[tuple[int, ...]]:
        """List how far each tap lies from the window's corner, in row-major order."""
        return list(itertools.product(*map(range, itertools.repeat(0), self.spans, self.rates)))

    def slices(self, cx: Context, x: Array, fill: Any = 0) -> list[Array]:
        """Give the slice of each tap, as `[batch, *counts, channels]`."""
        padded = pad_spatial(cx, x, self.margins, fill)
        if not cx.traced:
            return [padded[:, *self._region(offset)] for offset in self.offsets()]
        from jax import lax

        # Indexing with a step may become a gather, which XLA does not fuse as well.
        return [
            lax.slice(
                padded,
                (0, *offset, 0),
                (x.shape[0], *(part.stop for part in self._region(offset)), x.shape[-1]),
                (1, *self.strides, 1),
            )
            for offset in self.offsets()
        ]

    def _region(self, offset: tuple[int, ...]) -> list[slice]:
        axes = zip(offset, self.counts, self.strides)
        return [slice(start, start + (n - 1) * step + 1, step) for start, n, step in axes]

    def view(self, padded: np.ndarray) -> np.ndarray:
        """See a padded NumPy array as `[batch, *counts, *sizes, channels]`, without copying."""
        batch, *steps, channel = padded.strides
        places, taps = (map(operator.mul, steps, scale) for scale in (self.strides, self.rates))
        shape = (len(padded), *self.counts, *self.sizes, padded.shape[-1])
        strides = (batch, *places, *taps, channel)
        return np.lib.stride_tricks.as_strided(padded, shape, strides, writeable=False)

    def patches(self, cx: Context, x: Array, fill: Any = 0) -> Array:
        """Copy out what the window covers, as `[batch, *counts, volume, channels]`."""
        padded, rank = pad_spatial(cx, x, self.margins, fill), len(self.extents)
        if not cx.traced:
            found = self.view(padded)
        elif self.is_tiling:
            order = (0, *range(1, 2 * rank, 2), *range(2, 2 * rank + 1, 2), 2 * rank + 1)
            tiles = (x.shape[0], *_interleaved(self.counts, self.sizes), x.shape[-1])
            found = padded.reshape(tiles).transpose(order)
        else:
            found = padded[:, *self.coordinates(cx, np.array(self.offsets()).T)]
        return found.reshape(x.shape[0], *self.counts, self.volume, x.shape[-1])

    def coordinates(self, cx: Context, offsets: Iterable[Array]) -> list[Array]:
        """Locate offsets, which broadcast with `[*counts, 1]`, in the padded input."""
        xp = cx.xp if any(map(is_symbolic, self.counts)) else np
        places = xp.meshgrid(
            *(xp.arange(n, dtype=np.int32) for n in self.counts), indexing="ij", sparse=True
        )
        axes = zip(places, self.strides, offsets)
        return [place[..., None] * stride + offset for place, stride, offset in axes]

    def overlap_add(self, cx: Context, part: Callable[[int], Array]) -> Array:
        """Transpose `slices`: add up `part(tap)` for each tap, each where its slice came from."""
        if cx.traced:
            return self._unpadded(cx, self._add_by_phase(cx, part))
        first = part(0)
        sizes = [n + sum(margin) for n, margin in zip(self.extents, self.margins)]
        total = np.zeros((len(first), *sizes, first.shape[-1]), first.dtype)
        for tap, offset in enumerate(self.offsets()):
            total[:, *self._region(offset)] += part(tap) if tap else first
        return self._unpadded(cx, total)

    def _add_by_phase(self, cx: Context, part: Callable[[int], Array]) -> Array:
        """Sum the taps that agree modulo the strides, then interleave those dense sums."""
        shifts = [(span - 1) // stride for span, stride in zip(self.spans, self.strides)]
        sums: dict[tuple[int, ...], Array] = {}
        for tap, offset in enumerate(self.offsets()):
            steps, phase = zip(*map(divmod, offset, self.strides))
            moved = pad_spatial(cx, part(tap), [(n, most - n) for n, most in zip(steps, shifts)])
            sums[phase] = sums[phase] + moved if phase in sums else moved
        blocks = [sums.get(phase, cx.xp.zeros_like(moved)) for phase in np.ndindex(*self.strides)]
        for axis, stride in reversed(list(enumerate(self.strides, 1))):
            runs = [blocks[start : start + stride] for start in range(0, len(blocks), stride)]
            shape = list(blocks[0].shape)
            shape[axis] *= stride
            blocks = [cx.xp.stack(run, axis + 1).reshape(shape) for run in runs]
        return blocks[0]

    def fold(self, cx: Context, patches: Array) -> Array:
        """Transpose `view`, for a window without dilation: add up `[batch, *counts, *sizes,
        channels]`. This takes one axis at a time, in as few sums as it has places or shifts."""
        xp, rank = cx.xp, len(self.sizes)

        def moved(x: Array, axis: int, before: int, after: int) -> Array:
            return xp.pad(x, [(before, after) if at == axis else (0, 0) for at in range(x.ndim)])

        for axis, (count, size, stride) in enumerate(zip(self.counts, self.sizes, self.strides), 1):
            taps, shifts = rank + axis, -(-size // stride)
            patches = moved(patches, taps, 0, -size % stride)
            shape = patches.shape
            patches = patches.reshape(*shape[:taps], shifts, stride, *shape[taps + 1 :])
            if not is_symbolic(count) and count < shifts:
                patches = patches.swapaxes(axis, taps)
            parts = xp.unstack(patches, axis=taps)
            terms = [moved(part, axis, at, len(parts) - 1 - at) for at, part in enumerate(parts)]
            patches = sum(terms[1:], terms[0])
        order = _interleaved(range(1, rank + 1), range(rank + 1, 2 * rank + 1))
        batch, *tiles, channels = (patches.shape[at] for at in (0, *range(1, rank + 1), -1))
        padded = patches.transpose(0, *order, 2 * rank + 1)
        return self._unpadded(
            cx, padded.reshape(batch, *map(operator.mul, tiles, self.strides), channels)
        )

    def fill_tiles(self, cx: Context, compute: Callable[..., Array], *arrays: Array) -> Array:
        """Give each element the sum of `compute(its tap, *the values of arrays at that place)`
        over the places where the window covers it. A tap is -1 where the window does not reach.

        The input is cut into tiles of one stride, each of which a few neighbouring places cover.
        """
        ones, tile = [1] * len(self.sizes), self.sizes if self.is_tiling else self.strides
        batch, channels = arrays[0].shape[0], arrays[0].shape[-1]
        shifts = [(size - 1) // step for size, step in zip(self.sizes, tile)]
        counts = list(map(operator.add, self.counts, shifts))
        taps = np.arange(self.volume, dtype=np.int32).reshape(self.sizes)
        taps = np.pad(
            taps, [(0, -size % step) for size, step in zip(self.sizes, tile)], constant_values=-1
        )
        parts = []
        for shift in np.ndindex(*(most + 1 for most in shifts)):
            own = taps[*(slice(n * step, (n + 1) * step) for n, step in zip(shift, tile))]
            moved = (
                pad_spatial(cx, x, [(n, most - n) for n, most in zip(shift, shifts)])
                for x in arrays
            )
            spaced = (x.reshape(batch, *_interleaved(counts, ones), channels) for x in moved)
            parts.append(compute(own.reshape(*_interleaved(ones, tile), 1), *spaced))
        tiles = (batch, *_interleaved(counts, tile), channels)
        filled = cx.xp.broadcast_to(sum(parts[1:], parts[0]), tiles)
        return self._unpadded(cx, filled.reshape(batch, *map(operator.mul, counts, tile), channels))

    def _unpadded(self, cx: Context, padded: Array) -> Array:
        axes = list(zip(self.extents, self.margins, padded.shape[1:]))
        if cx.traced:
            return pad_spatial(
                cx, padded, [(-start, start + n - size) for n, (start, _), size in axes]
            )
        padded = pad_spatial(cx, padded, [(0, start + n - size) for n, (start, _), size in axes])
        return padded[:, *(slice(start, None) for _, (start, _), _ in axes)]
