"""Reading the features of many serialized Examples or SequenceExamples straight from their bytes.

This reads only the plain encoding that every protobuf library writes. For anything else, and for
damage, it raises `Unusual`, and protobuf itself reads the batch and finds the fault.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jflow.formats.packed_strings import unpack
from jflow.platform.loops import loop, subroutine

BYTES, FLOATS, INTEGERS = 0x0A, 0x12, 0x1A
"""The tags of a Feature's three kinds of list."""

ABSENT = -1

_FIELD_1, _FIELD_2 = 0x0A, 0x12
_NOWHERE = 1 << 62
_LONGEST_VARINT = 10


class Unusual(Exception):
    pass


class Wanted(NamedTuple):
    """Some keys and the kind of list of each. The first `sparse` of them need indices."""

    keys: tuple[bytes, ...]
    kinds: tuple[int, ...]
    sparse: int


class Feature(NamedTuple):
    """One key's values from a run of Feature messages, its *rows*."""

    values: np.ndarray
    lengths: np.ndarray
    """The number of values in each row, or `ABSENT`."""
    longest: int
    indices: np.ndarray | None
    """The row of each value, and its place there."""


class Batch:
    def __init__(self, records: Sequence[bytes]) -> None:
        self._data = b"".join(records)
        self._bytes = np.frombuffer(self._data, np.uint8)
        self._sizes = np.fromiter(map(len, records), np.int64, len(records))

    def features(self, wanted: Wanted) -> list[Feature]:
        """Read the features of Examples, or the context of SequenceExamples."""
        counts = np.full(len(wanted.keys), len(self._sizes))
        return self._read(self._entries(_FIELD_1, wanted.keys), counts, wanted)

    def feature_lists(self, wanted: Wanted) -> tuple[list[Feature], np.ndarray]:
        """Give a row for every step, and each key's steps in each record, or `ABSENT`."""
        lists = self._entries(_FIELD_2, wanted.keys)
        steps = np.empty(len(lists), np.int64)
        # A step takes two bytes or more. The system gives memory only for those that are written.
        spans = np.empty((len(self._data) // 2, 2), np.int64)
        _require(_find_steps(self._bytes, lists, steps, spans))
        by_key = steps.reshape(len(wanted.keys), -1)
        counts = np.maximum(by_key, 0).sum(1)
        return self._read(spans[: counts.sum()], counts, wanted), by_key

    def _entries(self, tag: int, keys: tuple[bytes, ...]) -> np.ndarray:
        spans = np.zeros((len(keys) * len(self._sizes), 2), np.int64)
        _require(_find_entries(self._bytes, self._sizes, tag, *_key_table(keys), spans))
        return spans

    def _read(self, spans: np.ndarray, counts: np.ndarray, wanted: Wanted) -> list[Feature]:
        kinds, lengths = np.array(wanted.kinds), np.empty(len(spans), np.int64)
        sizes = np.zeros((len(kinds), 2), np.int64)
        _require(_measure(self._bytes, spans, counts, kinds, lengths, sizes))
        totals, longests = sizes.T.tolist()
        ends, starts = dict.fromkeys((BYTES, FLOATS, INTEGERS), 0), []
        for kind, total in zip(wanted.kinds, totals):
            starts.append(ends[kind])
            ends[kind] += total
        slices, floats = np.empty((ends[BYTES], 2), np.int64), np.empty(4 * ends[FLOATS], np.uint8)
        integers = np.empty(ends[INTEGERS], np.int64)
        indices = np.empty((sum(totals[: wanted.sparse]), 2), np.int64)
        _decode(self._bytes, spans, counts, kinds, slices, floats, integers)
        if len(indices):
            _number(lengths, counts[: wanted.sparse], indices)
        strings = unpack(self._bytes, *slices.T) if len(slices) else np.empty(0, object)
        values = {BYTES: strings, FLOATS: floats.view("<f4"), INTEGERS: integers}
        found, row, index = [], 0, 0
        for key, count in enumerate(counts.tolist()):
            start, total = starts[key], totals[key]
            own = values[wanted.kinds[key]][start : start + total]
            places = indices[index : index + total] if key < wanted.sparse else None
            found.append(Feature(own, lengths[row : row + count], longests[key], places))
            row, index = row + count, index + total
        return found


def is_worth_compiling(microseconds: int) -> bool:
    """Say whether to read a batch here, over which protobuf would take so long."""
    return _find_entries.earns(microseconds, loops=4)


def _require(is_plain: bool) -> None:
    if not is_plain:
        raise Unusual


def _steps(data: np.ndarray, *_: object) -> int:
    return len(data)


@subroutine
def _field(data: np.ndarray, at: int, limit: int) -> tuple[int, int]:
    """Find the contents of the field whose tag is at `at`. It ends `_NOWHERE` if it is damaged."""
    if at + 1 < limit and data[np.uint64(at + 1)] < 0x80:
        return at + 2, at + 2 + int(data[np.uint64(at + 1)])
    size = shift = 0
    while at + 1 < limit and shift < 35:
        at += 1
        size |= (int(data[at]) & 0x7F) << shift
        if data[at] < 0x80:
            return at + 1, at + 1 + size
        shift += 7
    return _NOWHERE, _NOWHERE


@subroutine
def _hash(data: np.ndarray, start: int, end: int) -> int:
    mixed = 0
    for at in range(start, end):
        mixed = (mixed + int(data[np.uint64(at)])) * 0x2C1B3C6D & 0x7FFFFFFF
    return mixed >> 9


@functools.lru_cache(64)
def _key_table(keys: tuple[bytes, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the keys' bytes, where each begins, and a hash table of their numbers."""
    _require(len(set(keys)) == len(keys))
    text = np.frombuffer(b"".join(keys), np.uint8)
    starts = np.cumsum([0, *map(len, keys)])
    slots = np.full(8 << len(keys).bit_length(), ABSENT)
    for number in range(len(keys)):
        slot = _hash(text, starts[number], starts[number + 1])
        while slots[slot % len(slots)] != ABSENT:
            slot += 1
        slots[slot % len(slots)] = number
    return text, starts, slots


@subroutine
def _key_number(
    data: np.ndarray, key: int, end: int, text: np.ndarray, starts: np.ndarray, slots: np.ndarray
) -> int:
    slot = _hash(data, key, end)
    while True:
        number = int(slots[slot & len(slots) - 1])
        if number == ABSENT:
            return number
        ours, theirs, our_end = int(starts[number]), key, int(starts[number + 1])
        while ours < our_end and theirs < end and text[np.uint64(ours)] == data[np.uint64(theirs)]:
            ours, theirs = ours + 1, theirs + 1
        if ours == our_end and theirs == end:
            return number
        slot += 1


@loop(_steps)
def _find_entries(
    data: np.ndarray,
    sizes: np.ndarray,
    tag: int,
    text: np.ndarray,
    starts: np.ndarray,
    slots: np.ndarray,
    spans: np.ndarray,
) -> bool:
    """Find each key's value in the map of each record that has this tag."""
    at = 0
    for record in range(len(sizes)):
        record_end = at + int(sizes[record])
        while at < record_end:
            found = data[at]
            at, map_end = _field(data, at, record_end)
            if map_end > record_end or (found != _FIELD_1 and found != _FIELD_2):
                return False
            while found == tag and at < map_end:
                entry, end = _field(data, at, map_end)
                key, key_end = _field(data, entry, min(end, map_end))
                value, value_end = _field(data, key_end, min(end, map_end))
                if end > map_end or value_end != end or data[at] != _FIELD_1:
                    return False
                if data[entry] != _FIELD_1 or data[key_end] != _FIELD_2:
                    return False
                number = _key_number(data, key, key_end, text, starts, slots)
                if number != ABSENT:
                    spans[number * len(sizes) + record, 0] = value
                    spans[number * len(sizes) + record, 1] = end
                at = end
            at = map_end
    return True


@loop(_steps)
def _find_steps(data: np.ndarray, lists: np.ndarray, steps: np.ndarray, spans: np.ndarray) -> bool:
    row = 0
    for each in range(len(lists)):
        at, limit, first = int(lists[each, 0]), int(lists[each, 1]), row
        while at < limit:
            start, end = _field(data, at, limit)
            if end > limit or data[at] != _FIELD_1:
                return False
            spans[row, 0], spans[row, 1] = start, end
            at, row = end, row + 1
        steps[each] = row - first if limit else ABSENT
    return True


@loop(_steps)
def _measure(
    data: np.ndarray,
    spans: np.ndarray,
    counts: np.ndarray,
    kinds: np.ndarray,
    lengths: np.ndarray,
    sizes: np.ndarray,
) -> bool:
    """Check each Feature, narrow its span to its values, and count them: in all, and at most."""
    row = 0
    for key in range(len(kinds)):
        kind = kinds[key]
        for _ in range(counts[key]):
            at, limit, length = int(spans[row, 0]), int(spans[row, 1]), 0
            if at == limit:
                length = ABSENT
            else:
                start, end = _field(data, at, limit)
                if end != limit or data[at] != kind:
                    return False
                spans[row, 0] = at = start
            while at < limit:
                start, end = _field(data, at, limit)
                if end > limit or data[at] != _FIELD_1 or (kind != BYTES and end != limit):
                    return False
                if kind == BYTES:
                    length += 1
                else:
                    spans[row, 0], length, unfinished = start, (end - start) >> 2, (end - start) & 3
                    if kind == INTEGERS:
                        length = unfinished = 0
                        for place in range(start, end):
                            goes_on = int(data[np.uint64(place)]) >> 7
                            length, unfinished = length + 1 - goes_on, (unfinished + 1) * goes_on
                            if unfinished == _LONGEST_VARINT:
                                return False
                    if unfinished:
                        return False
                at = end
            lengths[row] = length
            sizes[key, 0] += max(length, 0)
            sizes[key, 1] = max(int(sizes[key, 1]), length)
            row += 1
    return True


@loop(_steps, checked=False)
def _decode(
    data: np.ndarray,
    spans: np.ndarray,
    counts: np.ndarray,
    kinds: np.ndarray,
    slices: np.ndarray,
    floats: np.ndarray,
    integers: np.ndarray,
) -> None:
    """Write out the values, whose spans `_measure` has checked and for which it has made room."""
    row = string = byte = integer = 0
    for key in range(len(kinds)):
        for _ in range(counts[key]):
            at, limit = int(spans[row, 0]), int(spans[row, 1])
            if kinds[key] == BYTES:
                while at < limit:
                    slices[string, 0], at = _field(data, at, limit)
                    slices[string, 1] = at
                    string += 1
            elif kinds[key] == FLOATS:
                for offset in range(limit - at):
                    floats[np.uint64(byte + offset)] = data[np.uint64(at + offset)]
                byte += limit - at
            else:
                value = shift = np.int64(0)
                for place in range(at, limit):
                    bits = np.int64(data[np.uint64(place)])
                    integers[np.uint64(integer)] = value = value | (bits & 0x7F) << shift
                    goes_on = bits >> 7
                    value, shift = value * goes_on, (shift + 7) * goes_on
                    integer += 1 - int(goes_on)
            row += 1


@loop(lambda lengths, counts, indices: len(indices))
def _number(lengths: np.ndarray, counts: np.ndarray, indices: np.ndarray) -> None:
    first = at = 0
    for key in range(len(counts)):
        for row in range(counts[key]):
            for place in range(lengths[first + row]):
                indices[at, 0], indices[at, 1] = row, place
                at += 1
        first += int(counts[key])
