"""Finding the fields of many well-formed CSV records at once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jflow.formats.csv_records import QUOTE
from jflow.formats.packed_strings import Packed, pack

_CR, _LF = b"\r\n"
_STARTS_BYTE_ORDER_MARK = 0xEF


def find_fields(
    records: Sequence[bytes], delimiter: bytes, has_quotes: bool, absent: bytes
) -> Packed | None:
    """Give matrices of spans with a row for each record, or None if any record is irregular.

    A span has no quotes, and is empty if its field is `absent`.
    """
    if records[0].endswith((b"\r", b"\n")):
        records = [record.rstrip(b"\r\n") for record in records]
    data, firsts, lasts = pack(records)
    is_odd = (firsts == lasts) | (data[firsts] == _STARTS_BYTE_ORDER_MARK)
    if delimiter in b'\0"\r\n' or is_odd.any():
        return None
    is_cut = data == delimiter[0]
    is_cut[lasts] = True
    ends, breaks = is_cut.nonzero()[0], ((data == _CR) | (data == _LF)).nonzero()[0]
    quotes = (data == QUOTE).nonzero()[0] if has_quotes else breaks[:0]
    # What comes after an odd number of quotes lies between two.
    if len(quotes) % 2 or not (quotes.searchsorted(breaks) % 2).all():
        return None
    if len(quotes):
        before = np.bincount(ends.searchsorted(quotes), minlength=len(ends)).cumsum()
        ends = ends[before[: len(ends)] & 1 == 0]
    width = len(ends) // len(records)
    if not width or not np.array_equal(ends[width - 1 :: width], lasts):
        return None
    spans = Packed(data, np.concatenate([[0], ends[:-1] + 1]), ends)
    if not (fields := _unquoted(spans, quotes) if len(quotes) else spans):
        return None
    data, starts, ends = fields
    if absent:
        same = (ends - starts == len(absent)).nonzero()[0]
        for offset, byte in enumerate(absent):
            same = same[data[starts[same] + offset] == byte]
        ends[same] = starts[same]
    return Packed(data, starts.reshape(-1, width), ends.reshape(-1, width))


def _unquoted(fields: Packed, quotes: np.ndarray) -> Packed | None:
    """Leave out the quotes around fields and halve those within, or give None for a stray one."""
    data, starts, ends = fields
    is_doubled = quotes[1:-1:2] + 1 == quotes[2::2]
    opening = quotes[::2][np.append(True, ~is_doubled)]
    closing = quotes[1::2][np.append(~is_doubled, True)]
    quoted = ends.searchsorted(opening)
    if (starts[quoted] != opening).any() or (ends[quoted] != closing + 1).any():
        return None
    starts[quoted] += 1
    ends[quoted] -= 1
    if not len(extra := quotes[1:-1:2][is_doubled]):
        return fields
    return Packed(np.delete(data, extra), *(x - extra.searchsorted(x) for x in (starts, ends)))
