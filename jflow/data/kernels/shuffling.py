"""Shuffling through a buffer. With a seed, the order is TensorFlow's."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from jflow.data import places
from jflow.data.blocks import END, Block, Column, boxed, picked
from jflow.data.kernels.sequences import repeated
from jflow.data.streams import (
    INFINITE_CARDINALITY,
    MAX_BLOCK,
    Source,
    State,
    Stream,
    dataset_kernel,
    require_positive,
)
from jflow.graph.context import Array, Context, kept
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel
from jflow.ops.random.sequential import Draws
from jflow.ops.random.streams import seeded_state
from jflow.platform.rows import rows

# An iterator remembers its shuffles by path. A `flat_map` can make any number of paths.
_MOST_PLACES = 1 << 14


class Words:
    """The Philox stream of a pair of seeds, at a position that can be saved."""

    def __init__(self, seed: int, seed2: int, taken: int = 0) -> None:
        self.restore([seed, seed2, taken])

    def take(self, count: int) -> list[int]:
        return self._draws.words(count)

    def save(self) -> list[int]:
        return [*self._seeds, self._draws.taken]

    def restore(self, saved: list[int]) -> None:
        *self._seeds, taken = saved
        self._draws = Draws.of_state(seeded_state(*self._seeds), taken)


def _seeds(seed: int, seed2: int, drawn: list[int]) -> Sequence[int]:
    """Give the seeds for a pass. For a pair of zeros, the first pass leaves new ones in `drawn`."""
    if seed or seed2:
        return seed, seed2
    drawn[:] = drawn or places.current().fresh_seeds()
    return drawn


class Slots:
    """Numbered places for elements: one array for each component, while its shapes agree."""

    def __init__(self, limit: int) -> None:
        self._columns: list[Column] = []
        self._free: list[int] = []
        self._capacity, self._limit = 0, limit

    def store(self, block: Block) -> list[int]:
        if not self._columns:
            self._columns = [column[:0] for column in block.columns]
        if block.size > len(self._free):
            self._grow(block.size - len(self._free))
        slots = self._free[-block.size :]
        del self._free[-block.size :]
        for index, new in enumerate(block.columns):
            column = self._columns[index]
            if list not in (type(column), type(new)) and column.shape[1:] == new.shape[1:]:
                column[slots] = new
                continue
            column = self._columns[index] = rows(column)
            for slot, row in zip(slots, rows(new)):
                column[slot] = kept(row)  # A view would keep its whole block alive.
        return slots

    def _grow(self, needed: int) -> None:
        old = self._capacity
        self._capacity = max(old + needed, min(4 * old, self._limit))
        self._free += range(old, self._capacity)
        for index, column in enumerate(self._columns):
            if type(column) is list:
                column += [None] * (self._capacity - old)
            else:
                self._columns[index] = np.empty((self._capacity, *column.shape[1:]), column.dtype)
                self._columns[index][:old] = column

    def remove(self, slots: list[int]) -> Block:
        self._free += slots
        return self.peek(slots)

    def peek(self, slots: list[int]) -> Block:
        return Block([picked(column, slots) for column in self._columns], len(slots))


class Shuffle(Stream):
    """A Fisher-Yates shuffle over a window: the next element is swapped with one of `size`."""

    saved = ("is_draining",)

    def __init__(self, source: Source, size: int, words: Words) -> None:
        self.input = source.open(places.current().branch(0))
        self._size, self._words = size, words
        limit = size + MAX_BLOCK
        self._slots = Slots(min(limit, source.cardinality) if source.cardinality > 0 else limit)
        self._order: list[int] = []
        self._is_draining = False

    def read(self, cx: Context, count: int) -> Block:
        order, size = self._order, self._size
        while len(order) < size and not self._is_draining:
            wanted = min(size - len(order) + count - 1, max(count, MAX_BLOCK))
            if block := self.input.read(cx, wanted):
                order += self._slots.store(block)
            else:
                self._is_draining = True
        held = len(order)
        count = min(count, held if self._is_draining else held - size + 1)
        if not count:
            return END
        for place, word in enumerate(self._words.take(count)):
            other = place + word % (size if held - place > size else held - place)
            order[place], order[other] = order[other], order[place]
        chosen = order[:count]
        del order[:count]
        return self._slots.remove(chosen)

    def save(self) -> State:
        return super().save() | {
            "buffer": self._slots.peek(self._order),
            "words": self._words.save(),
        }

    def resume(self, cx: Context, state: State) -> None:
        self._words.restore(state["words"])
        self._order = self._slots.store(state["buffer"]) if state["buffer"] else []


@dataset_kernel("ShuffleDataset")
def _shuffle(
    cx: Context, source: Source, size: int, seed: int, seed2: int, *, reshuffle_each_iteration: bool
) -> Source:
    require_positive(buffer_size=size)
    drawn: list[int] = []

    def stream() -> Stream:
        place, own = places.current(), _seeds(seed, seed2, drawn)
        if place.randomness.is_one_shot and drawn:
            # TensorFlow builds the dataset again for each of its readers, with new seeds.
            own = places.mixed(*drawn, place.path)
        if reshuffle_each_iteration:
            shuffles = place.randomness.shuffles
            first, second, passes = shuffles.get(place.path, (own[0], own[1], 0))
            if passes or len(shuffles) < _MOST_PLACES:
                shuffles[place.path] = first, second, passes + 1
            own = Words(first, second, 2 * passes).take(2)
        return Shuffle(source, size, Words(*own))

    return dataclasses.replace(source, stream=stream, memory=drawn)


@kernel("AnonymousRandomSeedGenerator", shape=lambda *seeds, **_: [(), ()], host=True)
def _seed_generator(cx: Context, seed: Array, seed2: Array, *, op: Operation) -> list[Array]:
    """The second result would delete it, which Python does."""
    seeds = int(seed), int(seed2)
    words = Words(*(seeds if any(seeds) else places.root(op.name).fresh_seeds()))
    return [boxed(words), boxed(None)]


@dataset_kernel("ShuffleDatasetV2")
def _shuffle_with_generator(cx: Context, source: Source, size: int, seeds: Words) -> Source:
    """All iterators draw from one generator, so each loop over the dataset has another order."""
    require_positive(buffer_size=size)

    def stream() -> Stream:
        return Shuffle(source, size, Words(*seeds.take(2)))

    return dataclasses.replace(source, stream=stream, memory=None)


@dataset_kernel("ShuffleAndRepeatDataset")
def _shuffle_and_repeat(
    cx: Context, source: Source, size: int, seed: int, seed2: int, count: int
) -> Source:
    require_positive(buffer_size=size)
    drawn: list[int] = []

    def stream() -> Stream:
        words = Words(*_seeds(seed, seed2, drawn))
        epoch = dataclasses.replace(source, stream=lambda: Shuffle(source, size, words))
        return repeated(epoch, count).stream()

    return dataclasses.replace(repeated(source, count), stream=stream, memory=drawn)


class Random(Stream):
    def __init__(self, words: Words) -> None:
        self._words = words

    def read(self, cx: Context, count: int) -> Block:
        return Block([np.array(self._words.take(count), np.int64)], count)

    def save(self) -> State:
        return super().save() | {"words": self._words.save()}

    def resume(self, cx: Context, state: State) -> None:
        self._words.restore(state["words"])


@dataset_kernel("RandomDataset")
def _random(cx: Context, seed: int, seed2: int) -> Source:
    drawn: list[int] = []
    return Source(
        lambda: Random(Words(*_seeds(seed, seed2, drawn))), INFINITE_CARDINALITY, memory=drawn
    )
