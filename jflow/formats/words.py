"""Hashing strings by one body of code, in whichever of three ways is the quickest.

A body takes the little-endian `words` that start at each byte, a string's `start`, `end` and
`size`, and the `typical` size of a string that takes the same path through it. These are

- Python's integers, for a few strings. They do not wrap, so a body masks whatever it shifts down.
- arrays, with an element for each string of that path.
- machine integers, in a loop that is hot. Numba makes a word signed once it meets a signed one.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

import numpy as np

from jflow.formats.packed_strings import Packed, pack
from jflow.graph.context import Array
from jflow.platform.loops import Loop

Word: TypeAlias = Array

MASK = 2**64 - 1
# A pass over arrays costs as much as hashing this many strings alone.
_FEW = 16
# Arrays of this many words stay in the processor's cache.
_CHUNK = 8192
# A call earns the loop a step for each byte of its average string, and one for so many of all its
# bytes. That is a third of what the loop saves, so Numba starts once arrays have lost its price.
_BYTES_PER_STEP = 2048


class Words(Protocol):
    def __getitem__(self, at: Word, /) -> Word: ...


class _IntegerWords:
    def __init__(self, data: bytes) -> None:
        self._data = data

    def __getitem__(self, at: int) -> int:
        return int.from_bytes(self._data[at : at + 8], "little")


@dataclasses.dataclass(frozen=True)
class Hash:
    """A 64-bit hash.

    Attributes:
      each: the loop that applies `body` to the spans of a buffer.
      path_of: gives the same small number for the sizes that take the same path through `body`.
      key: if there is one, the last argument of both.
      cost: how many times as long as FarmHash it takes.
    """

    body: Callable[..., Word]
    each: Loop[..., None]
    path_of: Callable[[np.ndarray], np.ndarray]
    key: tuple[int, ...] = ()
    cost: int = 1

    def of_one(self, data: bytes) -> int:
        size = len(data)
        return self.body(_IntegerWords(data), 0, size, size, size, *self._keys(int))

    def of_strings(self, strings: Sequence[bytes] | np.ndarray) -> np.ndarray:
        if len(strings) < _FEW:
            return np.array([*map(self.of_one, strings)], np.uint64)
        if len(strings) <= _CHUNK:
            return self.of_packed(pack(strings))
        chunks = (strings[at : at + _CHUNK] for at in range(0, len(strings), _CHUNK))
        return np.concatenate([*map(self.of_strings, chunks)])

    def of_packed(self, strings: Packed) -> np.ndarray:
        data, starts, ends = strings
        if len(starts) < _FEW:
            return self._one_by_one(strings)
        words = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))
        hashes = np.empty(len(starts), np.uint64)
        if self.each.earns(self.cost * (len(data) // len(starts) + len(data) // _BYTES_PER_STEP)):
            self.each(words, starts, ends, hashes, *self._keys(np.uint64))
        else:
            self._by_paths(words, strings, hashes)
        return hashes

    def _by_paths(self, words: np.ndarray, strings: Packed, hashes: np.ndarray) -> None:
        sizes = strings.ends - strings.starts
        shortest, longest = self.path_of(sizes.take([sizes.argmin(), sizes.argmax()])).tolist()
        groups: list[slice | np.ndarray] = [slice(None)]
        if shortest != longest:
            paths = self.path_of(sizes)
            groups = [(paths == path).nonzero()[0] for path in np.bincount(paths).nonzero()[0]]
        for rows in groups:
            starts, ends, size = strings.starts[rows], strings.ends[rows], sizes[rows]
            if len(size) < _FEW:
                hashes[rows] = self._one_by_one(Packed(strings.data, starts, ends))
            else:
                given = starts, ends, size.view(np.uint64), size.item(0)
                hashes[rows] = self.body(words, *given, *self._keys(int))

    def _one_by_one(self, strings: Packed) -> np.ndarray:
        spans = zip(strings.starts.tolist(), strings.ends.tolist())
        return self.of_strings([strings.data[start:end].tobytes() for start, end in spans])

    def _keys(self, kind: Callable[[int], Word]) -> list[tuple[Word, ...]]:
        return [tuple(map(kind, self.key))] if self.key else []
