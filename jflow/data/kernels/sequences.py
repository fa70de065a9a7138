"""Transformations that choose, repeat or combine elements without looking at them."""

from __future__ import annotations

from collections.abc import Callable

from jflow.data import places
from jflow.data.blocks import END, Block
from jflow.data.kernels.sources import InMemory
from jflow.data.streams import (
    INFINITE_CARDINALITY,
    INTERRUPTIONS,
    MAX_BLOCK,
    UNKNOWN_CARDINALITY,
    Cursor,
    Source,
    State,
    Stream,
    dataset_kernel,
    other_pipeline,
    require_positive,
)
from jflow.graph import errors
from jflow.graph.context import Context


class Chain(Stream):
    """Reads `count` sources in turn, each on its branch."""

    saved: tuple[str, ...] = ("opened", "is_new")

    def __init__(self, count: int, source_at: Callable[[int], Source]) -> None:
        self._count, self._source_at, self._place = count, source_at, places.current()
        self._opened, self._is_new = 0, False

    def read(self, cx: Context, count: int) -> Block:
        while True:
            if self.input is not None:
                is_new, self._is_new = self._is_new, False
                if (block := self.input.read(cx, count)) or (is_new and self._count < 0):
                    return block
            if self._opened == self._count:
                return END
            self.input, self._is_new = self._open(self._opened), True
            self._opened += 1

    def _open(self, index: int) -> Cursor:
        return self._source_at(index).open(self._place.branch(index))

    def resume(self, cx: Context, state: State) -> None:
        if 0 <= self._count < self._opened:
            raise other_pipeline(f"{self._opened} files or epochs, or more, not {self._count}")
        if self._opened:
            self.input = self._open(self._opened - 1)


class Repeat(Chain):
    """With a negative `count`, it goes on until a pass is empty."""

    def __init__(self, source: Source, count: int) -> None:
        super().__init__(count, lambda _: source)
        self._all = source.stream.block if isinstance(source.stream, InMemory) else END

    def read(self, cx: Context, count: int) -> Block:
        """Give many passes over a few elements at once, from the end of a pass."""
        passes = count // (self._all.size or count + 1)
        if self._count >= 0:
            passes = min(passes, self._count - self._opened)
        if passes < 2 or self.input is None:
            return super().read(cx, count)
        if block := self.input.read(cx, count):
            return block
        self._opened += passes
        return self._all.select(list(range(self._all.size)) * passes)

    def _open(self, index: int) -> Cursor:
        return self._source_at(index).open(self._place.branch(0, index))


def repeated(source: Source, count: int) -> Source:
    size = source.cardinality
    if not count or not size:
        size = 0
    elif count < 0:
        size = INFINITE_CARDINALITY
    elif size > 0:
        size *= count
    return Source(lambda: Repeat(source, count), size)


@dataset_kernel("RepeatDataset")
def _repeat(cx: Context, source: Source, count: int) -> Source:
    return repeated(source, count)


@dataset_kernel("ConcatenateDataset")
def _concatenate(cx: Context, first: Source, second: Source) -> Source:
    sizes = first.cardinality, second.cardinality
    size = INFINITE_CARDINALITY if INFINITE_CARDINALITY in sizes else min(sizes)
    return Source(lambda: Chain(2, [first, second].__getitem__), size if size < 0 else sum(sizes))


class Take(Stream):
    saved = ("left",)

    def __init__(self, source: Source, count: int) -> None:
        self.input = source.open()
        self._left = count

    def read(self, cx: Context, count: int) -> Block:
        block = self.input.read(cx, min(count, self._left)) if self._left else END
        self._left -= block.size
        return block


@dataset_kernel("TakeDataset")
def _take(cx: Context, source: Source, count: int) -> Source:
    if count < 0:
        return source
    size = count if source.cardinality == INFINITE_CARDINALITY else min(source.cardinality, count)
    return Source(lambda: Take(source, count), size)


class Stride(Stream):
    """Drops `skipped` elements, then keeps one in every `step`."""

    saved = ("skipped",)

    def __init__(self, source: Source, skipped: int, step: int) -> None:
        self.input = source.open()
        self._skipped, self._step = skipped, step

    def read(self, cx: Context, count: int) -> Block:
        while True:
            needed = self._skipped + (count - 1) * self._step + 1
            if not (block := self.input.read(cx, min(needed, max(count, MAX_BLOCK)))):
                return END
            chosen = block[self._skipped :: self._step]
            self._skipped += chosen.size * self._step - block.size
            if chosen:
                return chosen


def _strided(source: Source, skipped: int, step: int) -> Source:
    size = source.cardinality
    size = size if size < 0 else len(range(skipped, size, step))
    return Source(lambda: Stride(source, skipped, step), size)


@dataset_kernel("SkipDataset")
def _skip(cx: Context, source: Source, count: int) -> Source:
    return _strided(source, count, 1) if count >= 0 else repeated(source, 0)


@dataset_kernel("ShardDataset")
def _shard(cx: Context, source: Source, num_shards: int, index: int) -> Source:
    require_positive(num_shards=num_shards)
    if not 0 <= index < num_shards:
        raise errors.invalid(f"needs an index from 0 to {num_shards - 1}, not {index}.")
    return _strided(source, index, num_shards)


class Zip(Stream):
    def __init__(self, sources: list[Source]) -> None:
        self._inputs = [s.open(places.current().branch(at)) for at, s in enumerate(sources)]
        self._impure = sum(not source.pure for source in sources)

    def read(self, cx: Context, count: int) -> Block:
        count = 1 if self._impure else count
        blocks: list[Block] = []
        try:
            for cursor in self._inputs:
                blocks.append(cursor.read(cx, count))
                if not (count := blocks[-1].size):
                    return END
        except errors.OpError as error:
            # As in TensorFlow, a failure uses up an element of each input before the one at fault.
            count = 0 if isinstance(error, INTERRUPTIONS) else 1
            raise
        finally:
            for cursor, block in zip(self._inputs, blocks):
                cursor.put_back(block[count:] or END)
        return Block([column for block in blocks for column in block[:count].columns], count)

    def cursors(self) -> list[Cursor]:
        return self._inputs


@dataset_kernel("ZipDataset")
def _zip(cx: Context, sources: list[Source]) -> Source:
    sizes = [s.cardinality for s in sources if s.cardinality != INFINITE_CARDINALITY]
    return Source(lambda: Zip(sources), min(sizes, default=INFINITE_CARDINALITY))


class IgnoreErrors(Stream):
    def __init__(self, source: Source) -> None:
        self.input = source.open()

    def read(self, cx: Context, count: int) -> Block:
        while True:
            try:
                return self.input.read(cx, count)
            except errors.OpError:
                cx.check_cancelled()


@dataset_kernel("IgnoreErrorsDataset")
def _ignore_errors(cx: Context, source: Source) -> Source:
    return Source(lambda: IgnoreErrors(source), UNKNOWN_CARDINALITY)
