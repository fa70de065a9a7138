"""Text files as lines of bytes."""

from __future__ import annotations

import codecs
import contextlib
import io
import os
import zlib
from collections.abc import Iterator
from typing import IO, Any

from jflow._src.formats.records import open_compressed
from jflow._src.graph import errors
from jflow._src.platform.paths import file_errors

_SNIFFED_BYTES = 4096


def read_lines(path: Any, compression: Any = None, keep_returns: bool = False) -> Iterator[bytes]:
    """Give the same lines whatever mark, line ends or UTF form the file was saved with.

    TensorFlow's datasets drop a carriage return within a line, and its readers `keep_returns`.
    """
    with open_compressed(path, compression) as file, file_errors(path), inflating(path):
        yield from _lines(file, keep_returns)


def _lines(file: IO[bytes], keep_returns: bool) -> Iterator[bytes]:
    start = file.peek(_SNIFFED_BYTES)  # type: ignore[attr-defined]
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = io.TextIOWrapper(file, "utf-16", "replace")
        return (line.removesuffix("\n").encode() for line in text)
    if start.startswith(codecs.BOM_UTF8):
        file.read(len(codecs.BOM_UTF8))
    if b"\r" in start[:-1] and b"\n" not in start:
        text = io.TextIOWrapper(file, "latin-1")
        return (line.removesuffix("\n").encode("latin-1") for line in text)
    if keep_returns:
        return (line.removesuffix(b"\n").removesuffix(b"\r") for line in file)
    return (line.translate(None, b"\r\n") for line in file if line != b"\r")


@contextlib.contextmanager
def inflating(path: Any) -> Iterator[None]:
    """Report damage to a compressed file as a DataLossError that names it."""
    try:
        yield
    except zlib.error as error:
        message = f"cannot decompress {os.fsdecode(path)}: {error}.\nCheck its compression type."
        raise errors.DataLossError(None, None, message) from None
