"""Reading from several datasets in turn."""

from __future__ import annotations

import math

import numpy as np

from jflow.data import places
from jflow.data.blocks import END, Block
from jflow.data.kernels.calls import Call, parallelism, scalar
from jflow.data.kernels.nesting import Nested, Opener
from jflow.data.streams import (
    AUTOTUNE,
    Cursor,
    Source,
    State,
    Stream,
    dataset_kernel,
    other_pipeline,
    require_positive,
)
from jflow.graph import errors
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.platform.rows import stacked


class Interleave(Stream):
    """Takes `run` elements from each of `cycle` datasets, and keeps `ahead` ready in each."""

    saved = ("turn", "taken", "opened", "is_exhausted")

    def __init__(self, source: Source, call: Call, cycle: int, run: float, ahead: int = 0) -> None:
        place = places.current()
        self.input = source.open(place.branch(-1))
        self._opener = Opener(call.at(place), place, True, ahead)
        self._run = run if cycle > 1 else math.inf  # One dataset has nobody to take turns with.
        self._open: list[Nested | None] = [None] * cycle
        self._turn = self._taken = self._opened = 0
        self._is_exhausted = False

    def read(self, cx: Context, count: int) -> Block:
        blocks = [self._read_run(cx, count)]
        # Joining what is ready in memory spares each later stage a call for every short run.
        while blocks[-1] and (count := count - blocks[-1].size):
            nested = self._open[self._turn]
            if nested is None or not nested.cursor.ready:
                break
            blocks.append(self._read_rounds(cx, count) or self._read_run(cx, count))
        return Block.join(blocks)

    def _read_rounds(self, cx: Context, count: int) -> Block:
        """Go round all the datasets as often as each has a run ready."""
        if self._taken or count < 2 * self._run * len(self._open) or not all(self._open):
            return END
        turns = self._open[self._turn :] + self._open[: self._turn]
        cursors, run = [nested.cursor for nested in turns if nested], int(self._run)
        if not (rounds := min(count // len(cursors), *(each.ready for each in cursors)) // run):
            return END
        block = Block.join([cursor.read(cx, rounds * run) for cursor in cursors])
        return block.select(
            np.arange(block.size).reshape(-1, rounds, run).swapaxes(0, 1).ravel().tolist()
        )

    def _read_run(self, cx: Context, count: int) -> Block:
        while not self._is_exhausted or any(self._open):
            if nested := self._open[self._turn] or self._open_next(cx):
                if block := nested.cursor.read(cx, int(min(count, self._run - self._taken))):
                    self._taken += block.size
                    if self._taken == self._run:
                        self._advance()
                    return block
                self._open[self._turn] = None
            self._advance()
        return END

    def _open_next(self, cx: Context) -> Nested | None:
        if (element := self.input.next(cx)) is None:
            self._is_exhausted = True
            return None
        self._open[self._turn] = self._opener.open(cx, self._opened, element)
        self._opened += 1
        return self._open[self._turn]

    def _advance(self) -> None:
        self._turn, self._taken = (self._turn + 1) % len(self._open), 0

    def cursors(self) -> list[Cursor]:
        return [*(nested.cursor for nested in self._open if nested), self.input]

    def save(self) -> State:
        return super().save() | {"open": [nested and nested.save() for nested in self._open]}

    def resume(self, cx: Context, state: State) -> None:
        self._open = [self._opener.reopen(cx, each) for each in state["open"]]
        if self._taken >= self._run:
            raise other_pipeline(f"a block_length above {self._run}")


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

    saved = ("ended",)

    def __init__(self, selector: Source, sources: list[Source]) -> None:
        self.input = selector.open(places.current().branch(-1))
        self._inputs = [s.open(places.current().branch(at)) for at, s in enumerate(sources)]
        self._ended: set[int] = set()

    def read(self, cx: Context, count: int) -> Block:
        total = len(self._inputs)
        is_pure = self.input.pure and all(each.pure for each in self._inputs)
        if is_pure and count > total and (block := self._read_many(cx, count)):
            return block
        while len(self._ended) < total and (choice := self.input.next(cx)) is not None:
            index = scalar(choice[0], "its selector")
            if not 0 <= index < total:
                raise errors.invalid(f"was told to read dataset {index} of {total}.")
            if block := self._inputs[index].read(cx, 1):
                return block
            self._ended.add(index)
        return END

    def _read_many(self, cx: Context, count: int) -> Block:
        """Follow the selector up to the first choice that meets an end or an error."""
        if not (selected := self.input.look_ahead(cx, count)):
            return END
        if (choices := stacked(selected.columns[0])) is None or choices.ndim != 1:
            return END
        is_served = np.isin(choices, list(self._ended))
        places = [np.flatnonzero((choices == at) & ~is_served) for at in range(len(self._inputs))]
        for cursor, own in zip(self._inputs, places):
            is_served[own[: cursor.look_ahead(cx, len(own)).size]] = True
        stop = len(choices) if is_served.all() else int(is_served.argmin())
        places = [own[own < stop] for own in places]
        blocks = [each.read(cx, len(own)) for each, own in zip(self._inputs, places) if len(own)]
        if not blocks:
            return END
        self.input.read(cx, stop)
        return Block.join(blocks).select(np.concatenate(places).argsort().tolist())

    def cursors(self) -> list[Cursor]:
        return [*self._inputs, self.input]


@dataset_kernel("DirectedInterleaveDataset")
def _directed_interleave(cx: Context, selector: Source, sources: list[Source]) -> Source:
    return Source(lambda: Directed(selector, sources))
