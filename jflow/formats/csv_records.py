"""Where the records of a CSV file begin and end."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from jflow.formats.lines import read_ended_lines

Record = tuple[str, int, bytes]
"""A file, the number of a line in it, and the record that starts there, without its line end."""

QUOTE = ord('"')


def csv_records(
    path: str, compression: str | None, delimiter: bytes, has_quotes: bool
) -> Iterator[Record]:
    """Yield each record. A blank line is one only in a file of one column, as a missing value."""
    records = _records(path, compression, delimiter, has_quotes)
    spaces = b" \t".replace(delimiter, b"")
    opening = []
    for record in records:
        opening.append(record)
        if record[2].strip(spaces):
            break
    first = opening[-1][2] if opening else b""
    records = itertools.chain(opening, records)
    if delimiter in (re.sub(rb'"[^"]*"', b"", first) if has_quotes else first):
        records = (record for record in records if record[2].strip(spaces))
    yield from records


def _records(
    path: str, compression: str | None, delimiter: bytes, has_quotes: bool
) -> Iterator[Record]:
    opens_field = re.compile(rb'(?:^|%s)"(?:[^"]|"")*+\Z' % re.escape(delimiter)).search
    lines = enumerate(read_ended_lines(path, compression), 1)
    for number, line in lines:
        if has_quotes and line.count(QUOTE) % 2 and opens_field(line):
            parts = [line]
            for _, more in lines:
                parts.append(more)
                if more.count(QUOTE) % 2:
                    break
            line = b"".join(parts)
        yield path, number, line.rstrip(b"\r\n")
