"""Reading from several datasets in turn."""

from __future__ import annotations

import itertools

from jflow._src.data import places
from jflow._src.data.blocks import END, Block
from jflow._src.data.kernels.calls import Call, parallelism, scalar
from jflow._src.data.kernels.prefetching import prefetched
from jflow._src.data.streams import (
    AUTOTUNE,
    Cursor,
    Source,
    Stream,
    dataset_kernel,
    require_positive,
)
from jflow._src.graph import errors
from jflow._src.graph.context import Array, Context
from jflow._src.graph.operation import Operation


class Interleave(Stream):
    """Takes `run` elements from each of `cycle` datasets, and keeps `ahead` ready in each."""

    def __init__(self, source: Source, call: Call, cycle: int, run: float, ahead: int = 0) -> None:
        self.input = source.open()
        self._call, self._run, self._ahead = call, run, ahead
        self._open: list[Cursor | None] = [None] * cycle
        self._turn = self._taken = 0
        self._places = map(places.current().branch, itertools.count())
        self._is_exhausted = False

    def read(self, cx: Context, count: int) -> Block:
        blocks = [self._read_run(cx, count)]
        # Joining what is ready in memory spares each later stage a call for every short run.
        while blocks[-1] and (count := count - blocks[-1].size):
            cursor = self._open[self._turn]
            if cursor is None or not cursor.is_ready:
                break
            blocks.append(self._read_run(cx, count))
        return Block.join(blocks)

    def _read_run(self, cx: Context, count: int) -> Block:
        while not self._is_exhausted or any(self._open):
            if cursor := self._open[self._turn] or self._open_next(cx):
                if block := cursor.read(cx, int(min(count, self._run - self._taken))):
                    self._taken += block.size
                    if self._taken == self._run:
                        self._advance()
                    return block
                self._open[self._turn] = None
            self._advance()
        return END

    def _open_next(self, cx: Context) -> Cursor | None:
        if (element := self.input.next(cx)) is None:
            self._is_exhausted = True
            return None
        source = self._call(cx, element)[0].item()
        cursor = (prefetched(source, self._ahead) if self._ahead else source).open(
            next(self._places)
        )
        self._open[self._turn] = cursor
        return cursor

    def _advance(self) -> None:
        self._turn, self._taken = (self._turn + 1) % len(self._open), 0

    def close(self) -> None:
        for cursor in filter(None, self._open):
            cursor.close()
        super().close()


@dataset_kernel("FlatMapDataset")
def _flat_map(cx: Context, source: Source, captured: list[Array], *, op: Operation) -> Source:
    call = Call(cx, op, "f", captured)
    return Source(lambda: Interleave(source, call, 1, float("inf")), pure=call.pure)


@dataset_kernel("InterleaveDataset", "ParallelInterleaveDatasetV2")
def _interleave(
    cx: Context,
    source: Source,
    captured: list[Array],
    cycle: int,
    run: int,
    calls: int | None = None,
    *,
    op: Operation,
) -> Source:
    cycle = parallelism(cycle) if cycle == AUTOTUNE else cycle
    require_positive(cycle_length=cycle, block_length=run)
    if calls is not None and calls != AUTOTUNE and parallelism(calls) > cycle:
        raise errors.invalid(f"needs num_parallel_calls, {calls}, to be at most cycle_length.")
    call, ahead = Call(cx, op, "f", captured), 0 if calls is None else run
    return Source(lambda: Interleave(source, call, cycle, run, ahead), pure=call.pure)


@dataset_kernel("ParallelInterleaveDataset")
def _parallel_interleave(
    cx: Context,
    source: Source,
    captured: list[Array],
    cycle: int,
    run: int,
    sloppy: bool,
    ahead: int,
    opened_ahead: int,
    *,
    op: Operation,
) -> Source:
    """Keep the order even if `sloppy`, which only permits another."""
    require_positive(cycle_length=cycle, block_length=run, buffer_output_elements=ahead)
    call = Call(cx, op, "f", captured)
    return Source(lambda: Interleave(source, call, cycle, run, ahead), pure=call.pure)


class Directed(Stream):
    """Reads whichever dataset the selector names, and passes over those that have ended."""

    def __init__(self, selector: Source, sources: list[Source]) -> None:
        self.input = selector.open()
        self._count = len(sources)
        self._open = {at: s.open(places.current().branch(at)) for at, s in enumerate(sources)}

    def read(self, cx: Context, count: int) -> Block:
        while self._open and (choice := self.input.next(cx)) is not None:
            index = scalar(choice[0], "its selector")
            if not 0 <= index < self._count:
                raise errors.invalid(f"was told to read dataset {index} of {self._count}.")
            if index in self._open:
                if block := self._open[index].read(cx, 1):
                    return block
                del self._open[index]
        return END

    def close(self) -> None:
        for cursor in self._open.values():
            cursor.close()
        super().close()


@dataset_kernel("DirectedInterleaveDataset")
def _directed_interleave(cx: Context, selector: Source, sources: list[Source]) -> Source:
    return Source(lambda: Directed(selector, sources))
