"""Text files as lines of bytes.

A byte order mark is dropped, and the UTF-16 that one announces becomes UTF-8. Any other file gives
its own bytes, whatever their encoding. TensorFlow has three rules for where a line ends.
"""

from __future__ import annotations

import codecs
import contextlib
import itertools
import os
import warnings
import zlib
from collections.abc import Iterator
from typing import Any

from jflow.formats.records import open_compressed
from jflow.graph import errors
from jflow.platform.paths import file_errors

_BLOCK_BYTES = 1 << 16


def read_lines(path: Any, compression: Any = None, keep_returns: bool = False) -> Iterator[bytes]:
    """Give the lines that line feeds end, without their ends.

    TensorFlow's datasets drop every carriage return. Its readers and vocabularies `keep_returns`,
    but for one at the end of a line.
    """

    def split(index: int, block: bytes) -> list[bytes]:
        if not index and b"\n" not in block and b"\r" in block.strip(b"\r"):
            warnings.warn(
                f"{os.fsdecode(path)} is read as one line: it has carriage returns (CR) but no "
                "line feed. If it holds many lines, save it with LF or CRLF line ends.",
                stacklevel=1,
            )
        lines = (block if keep_returns else block.replace(b"\r", b"")).split(b"\n")
        if keep_returns and b"\r" in block:
            lines = [line.removesuffix(b"\r") for line in lines]
        return lines if lines[-1] else lines[:-1]

    blocks = _cut_after(b"\n", _blocks(path, compression))
    return itertools.chain.from_iterable(itertools.starmap(split, enumerate(blocks)))


def read_ended_lines(path: Any, compression: Any = None) -> Iterator[bytes]:
    """Give the lines of a CSV file, each with the LF, CRLF or CR that ends it."""
    blocks = read_whole_lines(path, compression)
    return itertools.chain.from_iterable(block.splitlines(keepends=True) for block in blocks)


def read_whole_lines(path: Any, compression: Any = None) -> Iterator[bytes]:
    """Give a CSV file in blocks, each of which stops at the end of a line."""
    return _cut_after(b"\r\n", _blocks(path, compression))


def _blocks(path: Any, compression: Any) -> Iterator[bytes]:
    import webencodings  # A program that reads no text file runs without it.

    any_bytes = webencodings.Encoding("latin-1", codecs.lookup("latin-1"))
    with open_compressed(path, compression) as file, file_errors(path), inflating(path):
        stored = iter(lambda: file.read1(_BLOCK_BYTES), b"")  # type: ignore[attr-defined]
        try:
            texts, encoding = webencodings.iter_decode(stored, any_bytes, "surrogateescape")
            for text in texts:
                yield text.encode(
                    "latin-1" if encoding is any_bytes else "utf-8", "surrogateescape"
                )
        except UnicodeError as error:
            raise errors.invalid(
                f"cannot read {os.fsdecode(path)}, which starts with the byte order mark of "
                f"UTF-16: {error}.\nSave it again, as UTF-8."
            ) from None


def _cut_after(ends: bytes, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Give the same bytes, in blocks that stop after one of `ends` and never within a CRLF."""
    rest: list[bytes] = []
    for block in blocks:
        stop = len(block) - block.endswith(b"\r")
        if cut := 1 + max(block.rfind(end, 0, stop) for end in ends):
            yield b"".join([*rest, block[:cut]])
            rest = []
        rest.append(block[cut:])
    yield b"".join(rest)


@contextlib.contextmanager
def inflating(path: Any) -> Iterator[None]:
    """Report damage to a compressed file as a DataLossError that names it."""
    try:
        yield
    except zlib.error as error:
        message = f"cannot decompress {os.fsdecode(path)}: {error}.\nCheck its compression type."
        raise errors.DataLossError(None, None, message) from None
