"""The order in which each kind of queue gives up its elements."""

from __future__ import annotations

import collections
import heapq
import itertools
from collections.abc import Iterable
from typing import Any, Protocol

from jflow.ops.random.sequential import Draws

Element = tuple[Any, ...]
"""A value for each component. A scalar string is held as plain bytes."""


class Order(Protocol):
    def __len__(self) -> int: ...

    def extend(self, elements: Iterable[Element]) -> None: ...

    def remove(self, count: int) -> list[Element]: ...


class FirstIn(collections.deque[Element]):
    def remove(self, count: int) -> list[Element]:  # type: ignore[override]
        return [self.popleft() for _ in range(count)]


class Shuffled(list[Element]):
    """Chooses with one word for each element, as TensorFlow does, so that seeded orders agree."""

    def __init__(self, draws: Draws) -> None:
        self._draws = draws

    def remove(self, count: int) -> list[Element]:  # type: ignore[override]
        chosen = []
        for word in self._draws.words(count):
            index = word % len(self)
            chosen.append(self[index])
            self[index] = self[-1]
            self.pop()
        return chosen


class LowestFirst:
    """Orders by the first component, and equal priorities by arrival."""

    def __init__(self) -> None:
        self._heap: list[tuple[int, int, Element]] = []
        self._arrivals = itertools.count()

    def __len__(self) -> int:
        return len(self._heap)

    def extend(self, elements: Iterable[Element]) -> None:
        for element in elements:
            heapq.heappush(self._heap, (int(element[0]), next(self._arrivals), element))

    def remove(self, count: int) -> list[Element]:
        return [heapq.heappop(self._heap)[2] for _ in range(count)]
