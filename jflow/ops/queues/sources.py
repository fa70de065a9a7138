"""How each kind of reader turns one unit of work, usually a file's name, into keyed records."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from jflow.formats import records
from jflow.formats.lines import inflating, read_lines
from jflow.graph import errors
from jflow.platform import file_io
from jflow.platform.paths import file_errors

Records = Iterator[tuple[bytes, bytes]]

_TFRECORD_FRAME_BYTES = 16


def identity(work: bytes) -> Records:
    yield work, work


def whole_file(path: bytes) -> Records:
    yield path, file_io.read_file_to_string(path, binary_mode=True)


def text_lines(path: bytes, *, skip_header_lines: int) -> Records:
    lines = read_lines(path, keep_returns=True)
    for number, line in itertools.islice(enumerate(lines, 1), skip_header_lines, None):
        yield b"%s:%d" % (path, number), line


def tf_records(path: bytes, *, compression_type: str) -> Records:
    offset = 0
    for record in records.tf_record_iterator(path, compression_type):
        yield b"%s:%d" % (path, offset), record
        offset += len(record) + _TFRECORD_FRAME_BYTES


def fixed_length(
    path: bytes,
    *,
    header_bytes: int,
    record_bytes: int,
    footer_bytes: int,
    hop_bytes: int,
    encoding: str = "",
) -> Records:
    """Give a record every `hop_bytes`, for as long as one fits before the footer."""
    if record_bytes <= 0 or min(header_bytes, footer_bytes, hop_bytes) < 0:
        raise errors.invalid("needs its reader's record_bytes above 0, and no negative size.")
    hop, size = hop_bytes or record_bytes, record_bytes + footer_bytes
    with records.open_compressed(path, encoding) as file, file_errors(path), inflating(path):
        records.read_up_to(file, header_bytes)
        window = b""
        for index in itertools.count():
            window += records.read_up_to(file, size - len(window))
            if len(window) < size:
                return
            yield b"%s:%d" % (path, index), window[:record_bytes]
            records.read_up_to(file, max(hop - size, 0))
            window = window[hop:]
