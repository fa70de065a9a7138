"""Resampling a batch of images along its height and then its width, by a table for each."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from jflow.graph.context import Array, Context
from jflow.ops.image.pixel_loops import is_hot, operand, spread, unrolled
from jflow.platform.loops import Loop, loop

# With more taps than this, XLA multiplies by the whole matrix sooner than it gathers.
_MOST_GATHERS = 12


@dataclasses.dataclass(frozen=True)
class Taps:
    """Output `i` is `sum(weights[:, i] * input[sources[:, i]])`, from an input of `size`."""

    sources: np.ndarray
    weights: np.ndarray
    size: int

    @functools.cached_property
    def matrix(self) -> np.ndarray:
        matrix = np.zeros((self.sources.shape[1], self.size), np.float32)
        np.add.at(matrix, (np.arange(len(matrix)), self.sources), self.weights)
        return matrix

    @functools.cached_property
    def transposed(self) -> Taps:
        """The taps of the gradient, which thus gathers too, and need not scatter."""
        count, used = self.sources.shape[1], self.weights != 0
        pairs, which = np.unique((self.sources * count + np.arange(count))[used], False, True)
        inputs, outputs = np.divmod(pairs, count)
        ranks = np.arange(len(pairs)) - inputs.searchsorted(inputs)
        shape = ranks.max(initial=0) + 1, self.size
        sources, weights = np.zeros(shape, np.intp), np.zeros(shape, np.float32)
        sources[ranks, inputs] = outputs
        weights[ranks, inputs] = np.bincount(which, self.weights[used])
        return Taps(sources, weights, count)

    @functools.cached_property
    def by_output(self) -> tuple[np.ndarray, np.ndarray]:
        """Give a row of sources and of weights for each output. An unsigned index is faster."""
        return self.sources.T.astype(np.uint32, "C"), self.weights.T.astype(np.float32, "C")


def take(cx: Context, x: Array, sources: np.ndarray, axis: int) -> Array:
    return cx.xp.take(x, sources.astype(np.int32) if cx.traced else sources, axis, mode="clip")


def resample(
    cx: Context, x: Array, plan: Sequence[Taps], dtype: type = np.float32, lerp: bool = False
) -> Array:
    """`lerp` is for two taps. It keeps a flat region flat, which a cast to integers relies on."""
    rows, columns = plan
    shape = x.shape[0], rows.sources.shape[1], columns.sources.shape[1], x.shape[3]
    if not cx.traced and dtype == np.float32 and x.size:
        pixels = shape[0] * max(shape[1] * shape[2], x.shape[1] * x.shape[2])
        hot = _lerp_rows if lerp else _weigh_rows
        if is_hot(hot, pixels * -(-shape[3] // 3)):
            return _resample_in_loop(hot, x, rows, columns, np.empty(shape, np.float32))
    for axis, taps in enumerate(plan, 1):
        x = _resample_axis(cx, x, taps, axis, dtype, lerp)
    return x


def _resample_axis(cx: Context, x: Array, taps: Taps, axis: int, dtype: type, lerp: bool) -> Array:
    if cx.traced and len(taps.sources) > _MOST_GATHERS:
        matrix: np.ndarray = taps.matrix.astype(dtype)
        product = cx.xp.tensordot(matrix, x.astype(dtype), (1, axis), precision="highest")
        return cx.xp.moveaxis(product, 0, axis)
    parts = (take(cx, x, sources, axis).astype(dtype, copy=False) for sources in taps.sources)
    weights: np.ndarray = taps.weights.astype(dtype).reshape(*taps.weights.shape, *[1] * (3 - axis))
    total = next(parts)
    if lerp:
        return total + (next(parts) - total) * weights[1]
    total *= weights[0]
    for part, weight in zip(parts, weights[1:]):
        part *= weight
        total += part
    return total


def _resample_in_loop(
    hot: Loop[..., None], x: np.ndarray, rows: Taps, columns: Taps, result: np.ndarray
) -> np.ndarray:
    sources, weights = columns.by_output
    images, lines = operand(x).reshape(*x.shape[:2], -1), result.reshape(*result.shape[:2], -1)
    tables = *rows.by_output, sources * np.uint32(x.shape[3]), weights
    lengths = [x.shape[3]] if hot is _lerp_rows else [x.shape[3], sources.shape[1]]

    def call(start: int, stop: int) -> None:
        line = np.empty(images.shape[2], np.float32)
        hot(images, *tables, *map(unrolled, lengths), start, stop, line, lines)

    spread(call, len(result) * result.shape[1], max(x.size, result.size))
    return result


_row_loop = loop(steps=lambda *arguments: arguments[-1].size, checked=False)


@_row_loop
def _lerp_rows(
    images: np.ndarray,
    rows: np.ndarray,
    row_weights: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    lanes: tuple[int, ...],
    first: int,
    last: int,
    line: np.ndarray,
    result: np.ndarray,
) -> None:
    """Blend rows of the input into `line`, and its pixels, which lie at `starts`, into a row."""
    channels = len(lanes) or result.shape[2] // len(starts)
    for row in range(first, last):
        image, y = divmod(row, len(rows))
        near, far, weight = images[image, rows[y, 0]], images[image, rows[y, 1]], row_weights[y, 1]
        for at in range(len(line)):
            line[at] = np.float32(near[at]) + (np.float32(far[at]) - np.float32(near[at])) * weight
        out = result[image, y]
        for x in range(len(starts)):
            left, right, weight = int(starts[x, 0]), int(starts[x, 1]), weights[x, 1]
            for n in range(channels):
                a, b = line[np.uint64(left + n)], line[np.uint64(right + n)]
                out[np.uint64(x * channels + n)] = a + (b - a) * weight


@_row_loop
def _weigh_rows(
    images: np.ndarray,
    rows: np.ndarray,
    row_weights: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    lanes: tuple[int, ...],
    taps: tuple[int, ...],
    first: int,
    last: int,
    line: np.ndarray,
    result: np.ndarray,
) -> None:
    """Do as `_lerp_rows` does, with any number of taps."""
    width, count = len(starts), len(taps) or starts.shape[1]
    channels, zero = len(lanes) or result.shape[2] // width, np.float32(-0.0)  # It keeps a sign.
    for row in range(first, last):
        image, y = divmod(row, len(rows))
        line[:] = zero
        for tap in range(rows.shape[1]):
            source, weight = images[image, rows[y, tap]], row_weights[y, tap]
            for at in range(len(line)):
                line[at] += np.float32(source[at]) * weight
        out = result[image, y]
        if channels == 3:  # These sums stay in registers.
            reds, greens, blues = line, line[1:], line[2:]
            for x in range(width):
                red = green = blue = zero
                for tap in range(count):
                    at, weight = starts[x, tap], weights[x, tap]
                    red += reds[at] * weight
                    green += greens[at] * weight
                    blue += blues[at] * weight
                out[3 * x], out[3 * x + 1], out[3 * x + 2] = red, green, blue
            continue
        out[:] = zero
        for x in range(width):
            for tap in range(count):
                start, weight = int(starts[x, tap]), weights[x, tap]
                for n in range(channels):
                    out[np.uint64(x * channels + n)] += line[np.uint64(start + n)] * weight
