"""Transformations that sort elements by a key."""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow.data import places
from jflow.data.blocks import END, Block, Element, boxed
from jflow.data.kernels.calls import Call, scalar, scalars
from jflow.data.kernels.mapping import Map
from jflow.data.kernels.nesting import Nested, Opener
from jflow.data.kernels.sources import in_memory
from jflow.data.streams import (
    MAX_BLOCK,
    READ_AHEAD_BYTES,
    Cursor,
    Source,
    State,
    Stream,
    dataset_kernel,
    require_positive,
)
from jflow.graph.context import Context, kept
from jflow.graph.operation import Operation
from jflow.platform.rows import rows


class _Keyed(Map):
    """Reads its input as pairs of a key and an element."""

    saved: tuple[str, ...] = (*Map.saved, "pairs")

    def __init__(self, source: Source, key: Call, *others: Call) -> None:
        places.current().branch(-1).call(lambda: Map.__init__(self, source, key))
        is_pure = source.pure and all(call.pure for call in (key, *others))
        self._at_once = 2 if is_pure else 1
        self._pairs: list[tuple[int, Element]] = []

    def _next_keyed(self, cx: Context) -> tuple[int, Element] | None:
        if not self._pairs:
            elements, keys = self._next_pair(cx, self._at_once)
            if not elements:
                return None
            # A view would keep its whole block alive for as long as its window waits.
            parts = [list(map(kept, rows(column))) for column in elements.columns]
            self._pairs = list(zip(scalars(keys, "key_func").tolist(), zip(*parts)))
            self._pairs.reverse()
            if self._at_once > 1:
                most = READ_AHEAD_BYTES // (elements.element_bytes() + 1)
                self._at_once = min(max(most, 2), MAX_BLOCK)
        return self._pairs.pop()

    def resume(self, cx: Context, state: State) -> None:
        self._pairs = [(int(key), element) for key, element in self._pairs]


class GroupByWindow(_Keyed):
    saved = (*_Keyed.saved, "groups", "sizes")

    def __init__(self, source: Source, key: Call, reduce: Call, size: Call) -> None:
        super().__init__(source, key, reduce, size)
        place = places.current()
        self._opener, self._size = Opener(reduce.at(place), place, False), size.at(place)
        self._groups: dict[int, list[Element]] = {}
        self._sizes: dict[int, int] = {}
        self._current: Nested | None = None

    def read(self, cx: Context, count: int) -> Block:
        while self._current is None or not (block := self._current.cursor.read(cx, count)):
            if (key := self._next_window(cx)) is None:
                return END
            window = boxed(in_memory(Block.of(self._groups.pop(key))))
            number = 0 if self._current is None else self._current.number + 1
            self._current = self._opener.open(cx, number, [np.int64(key), window])
        return block

    def _next_window(self, cx: Context) -> int | None:
        """Find the key of the next window that fills, or at the end the smallest that is left."""
        while (pair := self._next_keyed(cx)) is not None:
            key, element = pair
            if key not in self._sizes:
                size = scalar(self._size(cx, [np.int64(key)])[0], "window_size_func")
                require_positive(window_size=size)
                self._sizes[key] = size
            self._groups.setdefault(key, []).append(element)
            if len(self._groups[key]) == self._sizes[key]:
                return key
        return min(self._groups, default=None)

    def cursors(self) -> list[Cursor]:
        return [self.input] if self._current is None else [self._current.cursor, self.input]

    def save(self) -> State:
        return super().save() | {"current": self._current and self._current.save()}

    def resume(self, cx: Context, state: State) -> None:
        super().resume(cx, state)
        self._current = self._opener.reopen(cx, state["current"])


class GroupByReducer(_Keyed):
    saved = (*_Keyed.saved, "states", "keys")

    def __init__(self, source: Source, key: Call, start: Call, reduce: Call, finish: Call) -> None:
        super().__init__(source, key, start, reduce, finish)
        self._start, self._reduce, self._finish = (
            call.at(places.current()) for call in (start, reduce, finish)
        )
        self._states: dict[int, Element] = {}
        self._keys: list[int] | None = None

    def read(self, cx: Context, count: int) -> Block:
        if self._keys is None:
            while (pair := self._next_keyed(cx)) is not None:
                key, element = pair
                state = self._states.get(key) or self._start(cx, [np.int64(key)])
                self._states[key] = self._reduce(cx, [*state, *element])
            self._keys = sorted(self._states, reverse=True)
        if not self._keys:
            return END
        return Block.of([self._finish(cx, self._states.pop(self._keys.pop()))])


def _grouped(cx: Context, op: Operation, stream: Any, source: Source, captured: Any) -> Source:
    names = [name for name, declared in op._signature.attributes.items() if declared.kind == "func"]
    calls = [Call(cx, op, name, values) for name, values in zip(names, captured, strict=True)]
    return Source(lambda: stream(source, *calls), pure=all(call.pure for call in calls))


@dataset_kernel("GroupByWindowDataset")
def _group_by_window(cx: Context, source: Source, *captured: Any, op: Operation) -> Source:
    return _grouped(cx, op, GroupByWindow, source, captured)


@dataset_kernel("GroupByReducerDataset")
def _group_by_reducer(cx: Context, source: Source, *captured: Any, op: Operation) -> Source:
    return _grouped(cx, op, GroupByReducer, source, captured)


class Unique(Stream):
    saved = ("seen",)

    def __init__(self, source: Source) -> None:
        self.input = source.open()
        self._seen: set[Any] = set()

    def next(self, cx: Context) -> Element | None:
        while (element := self.input.next(cx)) is not None:
            if (key := (element[0].shape, *np.ravel(element[0]).tolist())) not in self._seen:
                self._seen.add(key)
                return element
        return None


@dataset_kernel("UniqueDataset")
def _unique(cx: Context, source: Source) -> Source:
    return Source(lambda: Unique(source))
