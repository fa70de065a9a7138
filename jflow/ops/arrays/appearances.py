"""Numbering the distinct elements of a vector in order of first appearance, in NumPy."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence

import numpy as np

GOLDEN_RATIO = 0x9E3779B97F4A7C15
"""The high bits of its multiples are a hash that keeps the integers of a range apart."""

# A table is never cleared, so one of this size costs only the slots that are used.
_FREE_SLOTS = 1 << 16
_SLOTS_PER_KEY = 8


def numbered(keys: np.ndarray | Sequence[Hashable]) -> tuple[np.ndarray, np.ndarray]:
    """Give the place where each distinct key first appears, and each key's number among those."""
    places = np.arange(len(keys))
    firsts = _first_places(keys, places)
    distinct = (firsts == places).nonzero()[0]
    if len(distinct) == len(places):
        return distinct, places
    places[distinct] = np.arange(len(distinct))
    return distinct, places.take(firsts)


def _first_places(keys: np.ndarray | Sequence[Hashable], places: np.ndarray) -> np.ndarray:
    if isinstance(keys, np.ndarray) and keys.dtype.hasobject:
        keys = keys.tolist()
    if not isinstance(keys, np.ndarray):
        seen: dict[Hashable, int] = {}
        return np.fromiter(map(seen.setdefault, keys, itertools.count()), np.intp, len(keys))
    if keys.dtype.kind not in "iub" or not len(keys):
        return _by_sorting(keys)
    keys = keys.astype(np.int64, copy=False)
    unsigned = keys.view(np.uint64)
    if (largest := unsigned.item(unsigned.argmax())) < _FREE_SLOTS + _SLOTS_PER_KEY * len(keys):
        return _first_in_slot(keys, largest + 1, places)
    bits = (_SLOTS_PER_KEY * len(keys)).bit_length() - 1
    slots = (unsigned * GOLDEN_RATIO >> 64 - bits).view(np.int64)
    firsts = _first_in_slot(slots, 1 << bits, places)
    if len(displaced := (keys.take(firsts) != keys).nonzero()[0]):
        firsts[displaced] = displaced.take(_by_sorting(keys.take(displaced)))
    return firsts


def _first_in_slot(slots: np.ndarray, size: int, places: np.ndarray) -> np.ndarray:
    table = np.empty(size, np.intp)
    table[slots[::-1]] = places[::-1]  # Of several values for one slot, NumPy keeps the last.
    return table.take(slots)


def _by_sorting(keys: np.ndarray) -> np.ndarray:
    _, firsts, groups = np.unique(keys, True, True, equal_nan=False)
    return firsts.take(groups)
