"""LevelDB's sorted tables, which hold V1 checkpoints and the index of a V2 one.

A table is a run of checksummed blocks, then a block that indexes them, then a footer.
"""

from __future__ import annotations

import bisect
import io
import os
import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from jflow.formats import crc, varint
from jflow.platform import storage

Item = tuple[bytes, bytes]

_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_HANDLES_SIZE = 40
_FOOTER_SIZE = _HANDLES_SIZE + len(_MAGIC)
_TRAILER_SIZE = 5
_PLAIN, _SNAPPY = b"\0", b"\1"
_BLOCK_SIZE = 256 << 10
_RESTART_INTERVAL = 16
# Snappy's densest code gives 64 bytes for 3.
_SNAPPY_EXPANSION = 22


def is_table(path: str) -> bool:
    if not storage.isfile(path):
        return False
    with storage.open_file(path) as file:
        return _footer(file) is not None


def _footer(file: BinaryIO) -> bytes | None:
    if file.seek(0, os.SEEK_END) < _FOOTER_SIZE:
        return None
    file.seek(-_FOOTER_SIZE, os.SEEK_END)
    footer = file.read()
    return footer if footer.endswith(_MAGIC) else None


class Table:
    """Reads a table, a block at a time. Every sign of damage raises ValueError."""

    def __init__(self, path: str, content: bytes | None = None) -> None:
        """`content` is the whole file, if the caller has read it."""
        self._path, self._content = path, content
        footer = None
        if content is not None or storage.isfile(path):
            with self._open() as file:
                footer, self._end = _footer(file), file.tell() - _FOOTER_SIZE
        if footer is None:
            raise ValueError("it is cut short, or is not a checkpoint")
        handles = footer[:_HANDLES_SIZE]
        _, position = varint.decode(handles, 0, 2)
        self._index = list(_parse_block(self._read_block(handles[position:])))
        self._last: tuple[bytes, dict[bytes, bytes]] = (b"", {})

    def _open(self) -> BinaryIO:
        return storage.open_file(self._path) if self._content is None else io.BytesIO(self._content)

    def items(self) -> Iterator[Item]:
        for _, handle in self._index:
            yield from _parse_block(self._read_block(handle))

    def get(self, key: bytes) -> bytes | None:
        position = bisect.bisect_left(self._index, key, key=lambda item: item[0])
        if position == len(self._index):
            return None
        handle, last = self._index[position][1], self._last
        if last[0] != handle:
            last = self._last = handle, dict(_parse_block(self._read_block(handle)))
        return last[1].get(key)

    def _read_block(self, handle: bytes) -> bytes:
        (offset, size), _ = varint.decode(handle, 0, 2)
        if offset + size + _TRAILER_SIZE > self._end:
            raise ValueError("a block lies past its end")
        with self._open() as file:
            file.seek(offset)
            block, trailer = file.read(size), file.read(_TRAILER_SIZE)
        compression = trailer[:1]
        if trailer != _trailer(block, compression):
            raise ValueError("a block does not match its checksum")
        if compression not in (_PLAIN, _SNAPPY):
            raise ValueError("a block is compressed in an unknown way")
        return _decompress(block) if compression == _SNAPPY else block


def _decompress(block: bytes) -> bytes:
    import cramjam

    (size,), _ = varint.decode(block, 0)
    if size > _SNAPPY_EXPANSION * len(block):
        raise ValueError("a compressed block claims an impossible size")
    try:
        return bytes(cramjam.snappy.decompress_raw(block))
    except cramjam.DecompressionError as error:
        raise ValueError(f"a compressed block is invalid ({error})") from None


def _parse_block(block: bytes) -> Iterator[Item]:
    restarts = int.from_bytes(block[-4:], "little")
    end = len(block) - 4 * (restarts + 1)
    if end < 0:
        raise ValueError("a block is cut short")
    key, position = b"", 0
    while position < end:
        shared, unshared, size = block[position : (start := position + 3)]
        if shared | unshared | size > 0x7F:
            (shared, unshared, size), start = varint.decode(block, position, 3)
        position = start + unshared + size
        if shared > len(key) or position > end:
            raise ValueError("an entry overruns its block")
        key = key[:shared] + block[start : start + unshared]
        yield key, block[start + unshared : position]


def write_table(file: BinaryIO, items: Iterable[Item]) -> None:
    """Write `items`, which must be sorted by key, to a new file."""
    index = [(group[-1][0], _write_block(file, group)) for group in _groups(items)]
    handles = _write_block(file, []) + _write_block(file, index)
    file.write(handles.ljust(_HANDLES_SIZE, b"\0") + _MAGIC)


def _groups(items: Iterable[Item]) -> Iterator[list[Item]]:
    group, size = [], 0
    for key, value in items:
        group.append((key, value))
        size += len(key) + len(value)
        if size >= _BLOCK_SIZE:
            yield group
            group, size = [], 0
    if group:
        yield group


def _write_block(file: BinaryIO, items: list[Item]) -> bytes:
    """Write one block, and return the handle that locates it."""
    body, restarts, previous = bytearray(), [0], b""
    for count, (key, value) in enumerate(items):
        if count and count % _RESTART_INTERVAL == 0:
            restarts.append(len(body))
            previous = b""
        shared = _common_length(previous, key)
        lengths = shared, len(key) - shared, len(value)
        body += bytes(lengths) if max(lengths) < 0x80 else b"".join(map(varint.encode, lengths))
        body += key[shared:]
        body += value
        previous = key
    body += struct.pack(f"<{len(restarts) + 1}I", *restarts, len(restarts))
    block = bytes(body)
    handle = varint.encode(file.tell()) + varint.encode(len(block))
    file.write(block)
    file.write(_trailer(block, _PLAIN))
    return handle


def _common_length(a: bytes, b: bytes) -> int:
    size = min(len(a), len(b))
    differing_bits = (int.from_bytes(a[:size]) ^ int.from_bytes(b[:size])).bit_length()
    return size - (differing_bits + 7) // 8


def _trailer(block: bytes, compression: bytes) -> bytes:
    return compression + struct.pack("<I", crc.mask(crc.crc32c(compression, crc.crc32c(block))))
