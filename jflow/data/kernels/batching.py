"""Joining consecutive elements into batches and windows, and splitting them again."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from jflow.data.blocks import END, Block, Column, Element, boxed
from jflow.data.kernels.prefetching import prefetched, unbuffered
from jflow.data.kernels.sources import in_memory, sliced
from jflow.data.streams import INTERRUPTIONS, Source, Stream, dataset_kernel, require_positive
from jflow.graph import errors
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.platform.rows import padded, rows, stacked

Join = Callable[[Block], Element]

_SMALL_BATCH = 8

_MAPS = ("MapDataset", "ParallelMapDataset")


class Batch(Stream):
    """An error takes the place of the elements before it in its batch.

    TensorFlow fuses a plain batch with a map just before it, and then loses those after it too.
    """

    def __init__(self, source: Source, size: int, drop_remainder: bool, join: Join) -> None:
        follows_map = source.op is not None and source.op.type in _MAPS
        self._is_fused = follows_map and join is _stack
        self.input = source.open()
        self._size, self._drop_remainder, self._join = size, drop_remainder, join

    def read(self, cx: Context, count: int) -> Block:
        """Make many small batches by one reshape."""
        size = self._size
        is_small = count > 1 and size <= _SMALL_BATCH and self.input.pure and self._join is _stack
        if is_small and (ready := self.input.look_ahead(cx, count * size).size // size):
            block = self.input.read(cx, ready * size)
            columns = [x for x in map(stacked, block.columns) if x is not None]
            if len(columns) == len(block.columns):
                return Block([x.reshape(ready, size, *x.shape[1:]) for x in columns], ready)
            self.input.put_back(block)
        return super().read(cx, count)

    def next(self, cx: Context) -> Element | None:
        block = END
        try:
            block = self.input.gather(cx, self._size)
            if block.size < self._size:
                self.input.read(cx, 1)  # If an error cut the batch short, this raises it.
        except errors.OpError as error:
            if self._is_fused and not isinstance(error, INTERRUPTIONS):
                self._discard(cx, self._size - block.size - 1)
            raise
        if not block or (self._drop_remainder and block.size < self._size):
            return None
        return self._join(block)

    def _discard(self, cx: Context, count: int) -> None:
        while count > 0:
            try:
                count -= self.input.read(cx, count).size or count
            except errors.OpError:
                count -= 1


def _batched(source: Source, size: int, drop_remainder: bool, join: Join) -> Source:
    require_positive(batch_size=size)
    total = source.cardinality
    if total > 0:
        total = total // size if drop_remainder else -(-total // size)
    return Source(lambda: Batch(source, size, drop_remainder, join), total)


def _stack(block: Block) -> Element:
    batch = list(map(stacked, block.columns))
    for component, (array, column) in enumerate(zip(batch, block.columns)):
        if array is None:
            index = next(i for i, row in enumerate(column) if row.shape != column[0].shape)
            raise errors.invalid(
                f"cannot batch tensors with different shapes in component {component}: the first "
                f"has shape {list(column[0].shape)} and element {index} has "
                f"{list(column[index].shape)}.\nUse padded_batch, or resize them in a map."
            )
    return batch


@dataset_kernel("BatchDataset", "BatchDatasetV2")
def _batch(
    cx: Context, source: Source, size: int, drop_remainder: bool = False, *, op: Operation
) -> Source:
    if source.op is None or source.op.type not in _MAPS or unbuffered(source) is source:
        return _batched(source, size, drop_remainder, _stack)
    # A parallel map reads ahead by whole batches, so that each of its blocks is one.
    batches = _batched(unbuffered(source), size, drop_remainder, _stack)
    return prefetched(dataclasses.replace(batches, op=op), 1)


def _padded(column: Column, shape: Array, padding: Array) -> Array:
    parts = rows(column)
    shapes = [part.shape for part in parts] if type(column) is list else [column.shape[1:]]
    if ranks := set(map(len, distinct := set(shapes))) - {len(shape)}:
        raise errors.invalid(f"cannot pad an element of rank {ranks.pop()} to {shape.tolist()}.")
    largest = np.array(list(map(max, zip(*distinct))), np.int64)
    sizes = np.where(shape < 0, largest, shape)
    if (largest > sizes).any():
        problem = (
            f"cannot pad elements as large as {largest.tolist()} to the smaller {shape.tolist()}.\n"
            "Truncate them in a map, or put None in padded_shapes."
        )
        raise errors.DataLossError(None, None, problem)
    if distinct == {wanted := tuple(sizes.tolist())}:
        return stacked(column)
    if {each[1:] for each in distinct} == {wanted[1:]}:
        return padded(np.concatenate(parts), list(map(len, parts)), padding.item(), wanted[0])
    batch: Array = np.full((len(parts), *sizes), padding, padding.dtype)
    for index, part in enumerate(parts):
        batch[(index, *map(slice, part.shape), ...)] = part
    return batch


@dataset_kernel("PaddedBatchDataset", "PaddedBatchDatasetV2")
def _padded_batch(
    cx: Context,
    source: Source,
    size: int,
    shapes: list[Array],
    paddings: list[Array],
    drop_remainder: bool = False,
) -> Source:
    def join(block: Block) -> Element:
        return list(map(_padded, block.columns, shapes, paddings))

    return _batched(source, size, drop_remainder, join)


def _sparse_batch(row_shape: Array, block: Block) -> Element:
    parts = rows(block.columns[0])
    for part in parts:
        if part.ndim != len(row_shape) or ((row_shape >= 0) & (row_shape < part.shape)).any():
            shapes = f"{list(part.shape)} in a row of shape {row_shape.tolist()}"
            raise errors.invalid(f"cannot fit an element of shape {shapes}.")
    present = _padded([np.ones(part.shape, bool) for part in parts], row_shape, np.array(False))
    sparse = np.empty(3, object)
    sparse[0] = np.argwhere(present)
    sparse[1] = np.concatenate([part.ravel() for part in parts])
    sparse[2] = np.array(present.shape, np.int64)
    return [sparse]


@dataset_kernel("DenseToSparseBatchDataset")
def _dense_to_sparse_batch(cx: Context, source: Source, size: int, row_shape: Array) -> Source:
    return _batched(source, size, False, functools.partial(_sparse_batch, row_shape))


class Unbatch(Stream):
    def __init__(self, source: Source) -> None:
        self.input = source.open()

    def read(self, cx: Context, count: int) -> Block:
        while (batch := self.input.next(cx)) is not None:
            if block := sliced(batch):
                return block
        return END


@dataset_kernel("UnbatchDataset")
def _unbatch(cx: Context, source: Source) -> Source:
    return Source(lambda: Unbatch(source))


class Window(Stream):
    saved = ("held", "skipped")

    def __init__(
        self, source: Source, size: int, shift: int, stride: int, drop_remainder: bool, join: Join
    ) -> None:
        self.input = source.open()
        self._span = (size - 1) * stride + 1
        self._size, self._shift, self._stride = size, shift, stride
        self._drop_remainder, self._join = drop_remainder, join
        self._held = END
        self._skipped = 0

    def next(self, cx: Context) -> Element | None:
        while self._held.size < self._span:
            if not (block := self.input.read(cx, self._skipped + self._span - self._held.size)):
                break
            new, self._skipped = block[self._skipped :], max(0, self._skipped - block.size)
            if new:
                self._held = Block.join([self._held, new]) if self._held else new
        window = self._held[:: self._stride]
        if not window or (self._drop_remainder and window.size < self._size):
            return None
        self._skipped = max(0, self._shift - self._held.size)
        self._held = self._held[self._shift :]
        return self._join(window)


def _datasets(window: Block) -> Element:
    return [boxed(in_memory(Block([column], window.size))) for column in window.columns]


@dataset_kernel("WindowDataset")
def _window(
    cx: Context, source: Source, size: int, shift: int, stride: int, drop_remainder: bool
) -> Source:
    require_positive(size=size, shift=shift, stride=stride)
    total = source.cardinality
    if total > 0:
        total = len(range(0, total - ((size - 1) * stride if drop_remainder else 0), shift))
    return Source(lambda: Window(source, size, shift, stride, drop_remainder, _datasets), total)


@dataset_kernel("SlidingWindowDataset")
def _sliding_window(cx: Context, source: Source, size: int, shift: int, stride: int) -> Source:
    require_positive(window_size=size, window_shift=shift, window_stride=stride)
    return Source(lambda: Window(source, size, shift, stride, True, _stack))
