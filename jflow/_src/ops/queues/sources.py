"""How each kind of reader turns one unit of work, usually a file's name, into keyed records."""

from __future__ import annotations

import codecs
import contextlib
import io
import itertools
import os
import zlib
from collections.abc import Iterator
from typing import IO

from jflow._src.formats import records
from jflow._src.graph import errors
from jflow._src.platform import file_io
from jflow._src.platform.paths import file_errors

Records = Iterator[tuple[bytes, bytes]]

_TFRECORD_FRAME_BYTES = 16
_SNIFFED_BYTES = 4096


def identity(work: bytes) -> Records:
    yield work, work


def whole_file(path: bytes) -> Records:
    yield path, file_io.read_file_to_string(path, binary_mode=True)


def text_lines(path: bytes, *, skip_header_lines: int) -> Records:
    with records.open_compressed(path) as file, file_errors(path):
        for number, line in itertools.islice(enumerate(_lines(file), 1), skip_header_lines, None):
            yield b"%s:%d" % (path, number), line


def _lines(file: IO[bytes]) -> Iterator[bytes]:
    """Give the same lines whatever mark, line ends or UTF form the file was saved with."""
    start = file.peek(_SNIFFED_BYTES)  # type: ignore[attr-defined]
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = io.TextIOWrapper(file, "utf-16", "replace")
        return (line.removesuffix("\n").encode() for line in text)
    if start.startswith(codecs.BOM_UTF8):
        file.read(len(codecs.BOM_UTF8))
    if b"\r" in start[:-1] and b"\n" not in start:
        text = io.TextIOWrapper(file, "latin-1")
        return (line.removesuffix("\n").encode("latin-1") for line in text)
    return (line.removesuffix(b"\n").removesuffix(b"\r") for line in file)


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
    with records.open_compressed(path, encoding) as file, file_errors(path), _inflating(path):
        records.read_up_to(file, header_bytes)
        window = b""
        for index in itertools.count():
            window += records.read_up_to(file, size - len(window))
            if len(window) < size:
                return
            yield b"%s:%d" % (path, index), window[:record_bytes]
            records.read_up_to(file, max(hop - size, 0))
            window = window[hop:]


@contextlib.contextmanager
def _inflating(path: bytes) -> Iterator[None]:
    try:
        yield
    except zlib.error as error:
        message = f"cannot decompress {os.fsdecode(path)}: {error}.\nCheck the reader's encoding."
        raise errors.DataLossError(None, None, message) from None
