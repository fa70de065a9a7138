"""Where the records of a CSV file begin and end."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator

from jflow.formats.lines import read_whole_lines

Record = tuple[str, int, bytes]
"""A file, the number of a line in it, and the record that starts there, without its line end."""

QUOTE = ord('"')
_PLAIN = bytes(range(256)).translate(None, b'"\r\n')


def csv_records(
    path: str, compression: str | None, delimiter: bytes, has_quotes: bool
) -> Iterator[Record]:
    """Give each record. A blank line is one only in a file of one column, as a missing value."""
    spaces = b" \t".replace(delimiter, b"")

    def blocks() -> Iterator[Iterable[Record]]:
        found, opening, first = _blocks(path, compression, delimiter, has_quotes), [], b""
        for block in found:
            opening.append(block)
            if first := next((text for text in block[1] if text.strip(spaces)), b""):
                break
        drops_blanks = delimiter in (re.sub(rb'"[^"]*"', b"", first) if has_quotes else first)
        for numbers, texts in itertools.chain(opening, found):
            records = zip(itertools.repeat(path), numbers, texts)
            if drops_blanks and not all(map(bytes.strip, texts)):
                yield (record for record in records if record[2].strip(spaces))
            else:
                yield records

    return itertools.chain.from_iterable(blocks())


def _blocks(
    path: str, compression: str | None, delimiter: bytes, has_quotes: bool
) -> Iterator[tuple[Iterable[int], list[bytes]]]:
    """Give the records that end in each block of a file, after the numbers of their first lines."""
    opens_field = re.compile(rb'(?:^|%s)"(?:[^"]|"")*+\Z' % re.escape(delimiter)).search
    count, start, parts = 0, 0, list[bytes]()
    for block in read_whole_lines(path, compression):
        if not (parts or (has_quotes and _has_open_quote(block))):
            lines = block.splitlines()
            yield range(count + 1, count + 1 + len(lines)), lines
            count += len(lines)
            continue
        numbers, texts = [], []
        for line in block.splitlines(keepends=True):
            count, is_odd = count + 1, line.count(QUOTE) % 2
            start, goes_on = (start, not is_odd) if parts else (count, is_odd and opens_field(line))
            parts.append(line)
            if not goes_on:
                numbers.append(start)
                texts.append(b"".join(parts).rstrip(b"\r\n"))
                parts = []
        yield numbers, texts
    if parts:
        yield [start], [b"".join(parts).rstrip(b"\r\n")]


def _has_open_quote(block: bytes) -> bool:
    """Say whether any line has an odd number of quotes."""
    return QUOTE in block and QUOTE in block.translate(None, _PLAIN).replace(b'""', b"")
