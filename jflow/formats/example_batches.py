"""Reading the features of many serialized Examples at once, with array operations on their bytes.

This reads only the plain encoding that every protobuf library writes. For anything else, and for
damage, it raises `Unusual`, and protobuf itself reads the batch and finds the fault.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jflow.formats.words import LOW_BYTES, unaligned

BYTES, FLOATS, INTEGERS = 0x0A, 0x12, 0x1A
"""The tags of a Feature's three kinds of list."""

_FIELD_1, _FIELD_2 = 0x0A, 0x12
_PADDING = bytes(16)


class Unusual(Exception):
    pass


class Feature(NamedTuple):
    values: np.ndarray
    lengths: np.ndarray
    """The number of values in each record."""
    absent: np.ndarray
    """The records that lack it."""


class _Spans(NamedTuple):
    starts: np.ndarray
    ends: np.ndarray

    def at(self, rows: np.ndarray | slice) -> _Spans:
        return _Spans(self.starts[rows], self.ends[rows])


def _require(condition: np.ndarray | np.bool_ | bool) -> None:
    if not np.all(condition):
        raise Unusual


def read_features(records: Sequence[bytes], wanted: Sequence[tuple[bytes, int]]) -> list[Feature]:
    """Give a feature for each key and kind of list."""
    try:
        return _Batch(records).features(wanted)
    except IndexError:  # A length leads outside the data.
        raise Unusual from None


class _Batch:
    def __init__(self, records: Sequence[bytes]) -> None:
        self._data = b"".join([*records, _PADDING])
        self._bytes = np.frombuffer(self._data, np.uint8)
        sizes = np.fromiter(map(len, records), np.int64, len(records))
        self._records = _Spans((ends := sizes.cumsum()) - sizes, ends)

    def _field(self, tags: np.ndarray) -> _Spans:
        """Find the contents of the fields that begin at `tags`."""
        sizes, starts = self._bytes.take(tags + 1).astype(np.int64), tags + 2
        longer, shift = (sizes > 0x7F).nonzero()[0], 7
        while len(longer):
            _require(shift < 35)
            more = self._bytes.take(starts[longer]).astype(np.int64)
            sizes[longer] += more - 1 << shift
            starts[longer] += 1
            longer, shift = longer[more > 0x7F], shift + 7
        return _Spans(starts, starts + sizes)

    def _only_field(self, spans: _Spans, tag: int) -> _Spans:
        """Find the one field that fills each span. An empty span stays empty."""
        if len(filled := (spans.starts < spans.ends).nonzero()[0]) < len(spans.starts):
            starts = spans.starts.copy()
            starts[filled] = self._only_field(spans.at(filled), tag).starts
            return _Spans(starts, spans.ends)
        inner = self._field(spans.starts)
        _require((self._bytes.take(spans.starts) == tag) & (inner.ends == spans.ends))
        return inner

    def _repeated_field(self, spans: _Spans) -> tuple[np.ndarray, _Spans]:
        """Find the fields that fill each span, and the span of each. First fields come first."""
        owners = (spans.starts < spans.ends).nonzero()[0]
        (tags, ends), total = spans.at(owners), 0
        rounds = [(owners[:0], tags[:0], tags[:0], tags[:0])]
        while len(owners):
            found = self._field(tags)
            rounds.append((owners, tags, *found))
            # A few very long spans are quicker for protobuf.
            if len(rounds) > 64 + (total := total + len(owners)) // 16:
                raise Unusual
            tags = found.ends
            if not (goes_on := tags < ends).all():
                _require(tags <= ends)
                owners, tags, ends = owners[goes_on], tags[goes_on], ends[goes_on]
        owners, tags, starts, ends = map(np.concatenate, zip(*rounds))
        _require(self._bytes.take(tags) == _FIELD_1)
        return owners, _Spans(starts, ends)

    def _key_numbers(self, found: _Spans, keys: tuple[bytes, ...]) -> np.ndarray:
        """Give the place in `keys` of each key that was found, or the number of keys."""
        table = _key_table(keys)
        sizes, words = found.ends - found.starts, unaligned(self._data, "<u8")
        columns = [sizes.view(np.uint64)]
        for at in range(0, 8 * (len(table.columns) - 1), 8):
            places = np.minimum(found.starts + at, found.ends)
            columns.append(words[places] & LOW_BYTES.take(found.ends - places, mode="clip"))
        numbers = table.numbers.take(_slots(columns, table.salt, table.bits))
        is_same = functools.reduce(
            np.logical_and, (known.take(numbers) == x for known, x in zip(table.columns, columns))
        )
        return np.where(is_same, numbers, len(keys))

    def features(self, wanted: Sequence[tuple[bytes, int]]) -> list[Feature]:
        keys, kinds = zip(*wanted)
        count = len(self._records.starts)
        records, entries = self._repeated_field(self._only_field(self._records, _FIELD_1))
        names = self._field(entries.starts)
        values = self._field(names.ends)
        is_entry = self._bytes.take(entries.starts) == _FIELD_1
        _require(is_entry & (self._bytes.take(names.ends) == _FIELD_2))
        _require(values.ends == entries.ends)
        # A cell is one key of one record. One more row takes the keys that nobody asked for.
        cells = self._key_numbers(names, keys) * count + records
        entry_of = np.full((len(keys) + 1, count), -1)
        entry_of.ravel()[cells] = np.arange(len(cells))
        entry_of = entry_of[:-1]
        _require(np.count_nonzero(entry_of >= 0) == np.count_nonzero(cells < entry_of.size))
        values = _Spans(*(np.append(bounds, 0) for bounds in values))
        found = {}
        for kind, read in (
            (BYTES, self._strings),
            (FLOATS, self._floats),
            (INTEGERS, self._integers),
        ):
            if rows := [row for row, each in enumerate(kinds) if each == kind]:
                spans = values.at(entry_of[rows].ravel())
                flat, lengths = read(self._only_field(spans, kind))
                lengths = lengths.reshape(-1, count)
                ends = lengths.sum(1).cumsum().tolist()
                is_absent = (spans.starts == spans.ends).reshape(-1, count)
                for row, start, end, *rest in zip(rows, [0, *ends], ends, lengths, is_absent):
                    found[row] = Feature(flat[start:end], rest[0], rest[1].nonzero()[0])
        return [found[row] for row in range(len(keys))]

    def _slices(self, spans: _Spans) -> list[bytes]:
        data = self._data
        return [data[start:end] for start, end in zip(spans.starts.tolist(), spans.ends.tolist())]

    def _joined(self, spans: _Spans, dtype: str) -> np.ndarray:
        width, sizes = np.dtype(dtype).itemsize, spans.ends - spans.starts
        if (total := int(sizes.sum())) > 40 * width * len(sizes):
            return np.frombuffer(bytearray().join(self._slices(spans)), dtype)
        places = (spans.ends - sizes.cumsum()).repeat(sizes // width) + np.arange(0, total, width)
        return self._bytes.take(places) if width == 1 else unaligned(self._data, dtype)[places]

    def _strings(self, lists: _Spans) -> tuple[np.ndarray, np.ndarray]:
        owners, spans = self._repeated_field(lists)
        strings = self._slices(spans.at(owners.argsort(kind="stable")))
        lengths = np.bincount(owners, minlength=len(lists.starts))
        return np.fromiter(strings, object, len(strings)), lengths

    def _floats(self, lists: _Spans) -> tuple[np.ndarray, np.ndarray]:
        packed = self._only_field(lists, _FIELD_1)
        sizes = packed.ends - packed.starts
        _require(sizes & 3 == 0)
        return self._joined(packed, "<f4"), sizes >> 2

    def _integers(self, lists: _Spans) -> tuple[np.ndarray, np.ndarray]:
        packed = self._only_field(lists, _FIELD_1)
        sizes = packed.ends - packed.starts
        _require((self._bytes.take(packed.ends - 1) < 0x80) | (sizes == 0))
        data = self._joined(packed, "u1")
        lasts = (data < 0x80).nonzero()[0]
        if len(lasts) == len(data):
            return data.astype(np.int64), sizes
        before = np.zeros(len(data) + 1, np.int32)
        np.cumsum(data < 0x80, out=before[1:])
        return varints(data, lasts), np.diff(before.take(sizes.cumsum()), prepend=0).astype(
            np.int64
        )


def varints(data: np.ndarray, lasts: np.ndarray) -> np.ndarray:
    """Decode a run of variable-length integers, given the place of each one's last byte."""
    # Each number starts from its last byte, which holds the highest bits, and works backwards.
    values, sizes = data.take(lasts).astype(np.int64), np.diff(lasts, prepend=-1)
    growing = (sizes > 1).nonzero()[0]
    for back in range(1, 11):
        if not len(growing):
            return values
        values[growing] = values[growing] << 7 | data.take(lasts[growing] - back) & 0x7F
        growing = growing[sizes[growing] > back + 1]
    raise Unusual


class _KeyTable(NamedTuple):
    """A perfect hash of some keys. There is a column for their sizes, and one for each word."""

    columns: list[np.ndarray]
    salt: int
    bits: int
    numbers: np.ndarray


def _slots(columns: Sequence[np.ndarray], salt: int, bits: int) -> np.ndarray:
    mixed = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        mixed = (mixed + column ^ mixed >> 29) * salt
    return (mixed >> 64 - bits).view(np.int64)


@functools.lru_cache(64)
def _key_table(keys: tuple[bytes, ...]) -> _KeyTable:
    width = -(-max(map(len, keys)) // 8) * 8
    words = np.frombuffer(b"".join(key.ljust(width, b"\0") for key in keys), "<u8")
    columns = [np.array(list(map(len, keys)), np.uint64), *words.reshape(len(keys), -1).T.copy()]
    for attempt in range(40):
        salt = 0x9E3779B97F4A7C15 * (2 * attempt + 1) % 2**64
        bits = min(2 * len(keys).bit_length() + attempt // 8, 22)
        slots = _slots(columns, salt, bits)
        if len(set(slots.tolist())) == len(keys):
            numbers = np.zeros(1 << bits, np.int32)
            numbers[slots] = np.arange(len(keys))
            return _KeyTable(columns, salt, bits, numbers)
    raise Unusual  # A key is listed twice, or there are many thousands.
