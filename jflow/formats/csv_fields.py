"""Finding the fields of many well-formed CSV records at once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jflow.formats.csv_records import QUOTE
from jflow.formats.packed_strings import Packed, pack
from jflow.platform.loops import loop

_CR, _LF = b"\r\n"
_BYTE_ORDER_MARK = 0xEFBBBF


def is_worthwhile(rows: int, columns: int) -> bool:
    """Count a table for Python to read, and say whether to find its fields here instead."""
    microseconds = (rows + 10) * (columns + 4) // 4
    return microseconds >= 100 and _find.earns(microseconds)


def find_fields(
    records: Sequence[bytes],
    delimiter: bytes,
    has_quotes: bool,
    absent: bytes,
    places: np.ndarray,
    allows_more: bool,
) -> Packed | None:
    """Give a matrix of spans with a column for each record, or None if any record is irregular.

    Field `i` goes to the row `places[i]`, unless that is negative. It is empty if it is `absent`.
    """
    if delimiter in b'"\r\n':
        return None
    data, starts, ends = pack(records)
    is_special = np.zeros(256, bool)
    is_special[[_CR, _LF, delimiter[0], QUOTE if has_quotes else _LF]] = True
    spans = np.empty((2, places.max() + 1, len(records)), np.int64)
    dialect = delimiter[0], has_quotes, is_special, np.frombuffer(absent, np.uint8)
    unquoted = data.copy()
    if not _find(unquoted, starts, ends, *dialect, places, allows_more, spans):
        return None
    unquoted.flags.writeable = False
    return Packed(unquoted, *spans)


@loop(steps=lambda data, *_: len(data) // 4)
def _find(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    delimiter: int,
    has_quotes: bool,
    is_special: np.ndarray,
    absent: np.ndarray,
    places: np.ndarray,
    allows_more: bool,
    spans: np.ndarray,
) -> bool:
    """Doubled quotes become single ones, in place."""
    for row in range(len(starts)):
        at, last = int(starts[row]), int(ends[row])
        while at < last and int(data[last - 1]) in (_CR, _LF):
            last -= 1
        opening = int(data[at]) << 16 | int(data[at + 1]) << 8 | int(data[at + 2])
        if at == last or opening == _BYTE_ORDER_MARK:
            return False
        count = 0
        while at <= last:
            start = end = at
            if has_quotes and at < last and data[np.uint64(at)] == QUOTE:
                while True:
                    at += 1
                    if at >= last:
                        return False
                    if data[np.uint64(at)] == QUOTE:
                        at += 1
                        if data[np.uint64(at)] != QUOTE:
                            break
                    data[np.uint64(end)] = data[np.uint64(at)]
                    end += 1
            else:
                while at < last and not is_special[data[np.uint64(at)]]:
                    at += 1
                end = at
            if at < last and data[np.uint64(at)] != delimiter:
                return False
            place = int(places[count]) if count < len(places) else -1
            if place >= 0:
                if end - start == len(absent):
                    same = 0
                    while same < len(absent) and data[start + same] == absent[same]:
                        same += 1
                    end = start if same == len(absent) else end
                spans[0, place, row], spans[1, place, row] = start, end
            at, count = at + 1, count + 1
        if count < len(places) or (count > len(places) and not allows_more):
            return False
    return True
