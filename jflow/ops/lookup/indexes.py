"""The part of a table that finds the row of a key. Rows are numbered as their keys are added.

Keys come as a matrix with a row for each. An index is never told to forget one.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Hashable

import numpy as np

from jflow.ops.arrays.appearances import GOLDEN_RATIO, numbered
from jflow.platform.loops import loop

ABSENT = -1

# A key's slots are the high bits of a congruential generator that starts from its hash. That
# reaches every slot, and keys that meet once do not go on together.
_STEP, _MASK = 0xD1342543DE82EF95, 2**64 - 1
_SLOTS_PER_KEY = 3
# A round of NumPy's calls costs as much as probing for this many keys alone.
_FEW = 6
_KEYS_PER_STEP = 128


class DictionaryIndex:
    def __init__(self, dtype: np.dtype, width: int) -> None:
        self._dtype, self._width = dtype, width
        self._rows: dict[Hashable, int] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def _listed(self, keys: np.ndarray) -> list[Hashable]:
        return keys.ravel().tolist() if self._width == 1 else list(map(tuple, keys.tolist()))

    def keys(self) -> np.ndarray:
        return np.array(list(self._rows), self._dtype).reshape(len(self), self._width)

    def find(self, keys: np.ndarray) -> np.ndarray:
        rows = map(self._rows.get, self._listed(keys), itertools.repeat(ABSENT))
        return np.frombuffer(bytearray(struct.pack(f"{len(keys)}n", *rows)), np.intp)

    def add(self, keys: np.ndarray) -> np.ndarray:
        """Give the rows of keys that were all absent, some of which may repeat."""
        listed, first = self._listed(keys), len(self)
        self._rows.update(zip(listed, itertools.count(first)))
        if len(self) == first + len(listed):
            return np.arange(first, len(self))
        self._rows.update(zip(dict.fromkeys(listed), itertools.count(first)))
        return self.find(keys)


class IntegerIndex:
    """Open addressing, in which a whole batch of keys probes at once."""

    def __init__(self, dtype: np.dtype) -> None:
        self._dtype, self._count = dtype, 0
        self._reserve(np.empty(0, np.int64), 1)

    def __len__(self) -> int:
        return self._count

    def keys(self) -> np.ndarray:
        return self._keys[: self._count, None].astype(self._dtype)

    def find(self, keys: np.ndarray) -> np.ndarray:
        keys = keys.ravel().astype(np.int64, copy=False)
        if len(keys) <= _FEW or _probe.earns(len(keys) // _KEYS_PER_STEP):
            return self._one_by_one(keys)
        states = keys.view(np.uint64) * GOLDEN_RATIO
        rows, waiting = self._round(keys, states)
        states = states.take(waiting)
        while len(waiting) > _FEW:
            states = states * _STEP + 1
            rows[waiting], left = self._round(keys.take(waiting), states)
            waiting, states = waiting.take(left), states.take(left)
        if len(waiting):
            rows[waiting] = self._one_by_one(keys.take(waiting))
        return rows

    def _round(self, keys: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the row in each key's present slot, and the places where that is another key's."""
        rows = self._slots.take(self._slots_of(states)).astype(np.intp)
        return rows, ((self._keys.take(rows) != keys) & (rows != ABSENT)).nonzero()[0]

    def _slots_of(self, states: np.ndarray) -> np.ndarray:
        return (states >> self._shift).view(np.int64)

    def _one_by_one(self, keys: np.ndarray) -> np.ndarray:
        rows = np.empty(len(keys), np.intp)
        _probe(self._slots, self._keys, self._shift, keys, rows)
        return rows

    def add(self, keys: np.ndarray) -> np.ndarray:
        """Give the rows of keys that were all absent, some of which may repeat."""
        firsts, numbers = numbered(keys.ravel())
        first, end = self._count, self._count + len(firsts)
        if end > len(self._keys):
            self._reserve(self._keys[:first], end)
        self._keys[first:end] = keys.take(firsts)
        self._place(first, end)
        self._count = end
        return numbers + first

    def _reserve(self, kept: np.ndarray, count: int) -> None:
        bits = (count * _SLOTS_PER_KEY).bit_length()
        self._slots = np.full(1 << bits, ABSENT, np.int32 if bits <= 32 else np.int64)
        self._keys, self._shift = np.zeros((1 << bits) // _SLOTS_PER_KEY, np.int64), 64 - bits
        self._keys[: len(kept)] = kept
        self._place(0, len(kept))

    def _place(self, first: int, end: int) -> None:
        """Put each row in the first of its slots that is free, and that no other row wins."""
        rows = np.arange(first, end, dtype=self._slots.dtype)
        states = self._keys[first:end].view(np.uint64) * GOLDEN_RATIO
        while len(rows):
            slots = self._slots_of(states)
            held = self._slots.take(slots)
            self._slots[slots] = np.where(held == ABSENT, rows, held)
            left = (self._slots.take(slots) != rows).nonzero()[0]
            rows, states = rows.take(left), states.take(left) * _STEP + 1


@loop(steps=lambda *_: 0)  # `find` counts what compiling would save.
def _probe(
    slots: np.ndarray, stored: np.ndarray, shift: int, keys: np.ndarray, rows: np.ndarray
) -> None:
    last = len(slots) - 1
    for at in range(len(keys)):
        key = keys[at]
        state = int(key) * GOLDEN_RATIO & _MASK
        row = slots[state >> shift & last]
        while row != ABSENT and stored[row] != key:
            state = state * _STEP + 1 & _MASK
            row = slots[state >> shift & last]
        rows[at] = row


Index = DictionaryIndex | IntegerIndex


def new_index(dtype: np.dtype, width: int) -> Index:
    return (
        IntegerIndex(dtype) if dtype.kind == "i" and width == 1 else DictionaryIndex(dtype, width)
    )
