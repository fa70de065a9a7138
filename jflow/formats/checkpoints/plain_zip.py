"""Writing a zip archive without compression. `zipfile` takes ten times as long for a small file."""

from __future__ import annotations

import contextlib
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np

ZIP64_LIMIT = (1 << 31) - 1
"""A greater size or offset goes in a field of 64 bits, since some readers take 32 as signed."""

_IN_ZIP64 = 0xFFFFFFFF
_MOST_MEMBERS = 0xFFFF
_VERSION, _ZIP64_VERSION = 20, 45
_UNIX = 3 << 8
_FIRST_DAY = 1 << 5 | 1
_FILE_MODE = 0o100644 << 16
_CHECKSUM_OFFSET = 14

_local_header = struct.Struct("<4sH6xH3I2H").pack
_central_header = struct.Struct("<4s2H6xH3I2H6x2I").pack


class Archive:
    """Appends members, whose names are ASCII, to a new file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._end = file, 0
        self._directory: list[bytes] = []

    def add(self, name: bytes, content: bytes) -> int:
        """Give the offset of the content."""
        start, size, checksum = self._end, len(content), zlib.crc32(content)
        self._begin(name, size, checksum)
        self._file.write(content)
        self._list(name, size, checksum, start)
        return self._end - size

    @contextlib.contextmanager
    def member(self, name: bytes, size: int) -> Iterator[Callable[[np.ndarray], None]]:
        """Give a function that takes the content in parts."""
        start, checksum = self._end, 0

        def write(part: np.ndarray) -> None:
            nonlocal checksum
            checksum = zlib.crc32(part.data, checksum)
            self._file.write(part.data)

        self._begin(name, size, checksum)
        yield write
        self._file.seek(start + _CHECKSUM_OFFSET)
        self._file.write(struct.pack("<I", checksum))
        self._file.seek(self._end)
        self._list(name, size, checksum, start)

    def _begin(self, name: bytes, size: int, checksum: int) -> None:
        version, stated, extra = _VERSION, size, b""
        if size > ZIP64_LIMIT:
            version, stated, extra = _ZIP64_VERSION, _IN_ZIP64, _zip64_field(size, size)
        header = _local_header(
            b"PK\3\4", version, _FIRST_DAY, checksum, stated, stated, len(name), len(extra)
        )
        self._end += self._file.write(header + name + extra) + size

    def _list(self, name: bytes, size: int, checksum: int, start: int) -> None:
        version, extra = _VERSION, b""
        if self._end > ZIP64_LIMIT:
            version, extra = _ZIP64_VERSION, _zip64_field(size, size, start)
            size = start = _IN_ZIP64
        header = _central_header(
            b"PK\1\2", _UNIX | version, version, _FIRST_DAY, checksum, size, size,
            len(name), len(extra), _FILE_MODE, start,
        )  # fmt: skip
        self._directory.append(header + name + extra)

    def finish(self) -> None:
        write, count, start = self._file.write, len(self._directory), self._end
        size = write(b"".join(self._directory))
        if count >= _MOST_MEMBERS or start + size > ZIP64_LIMIT:
            versions = _UNIX | _ZIP64_VERSION, _ZIP64_VERSION
            write(struct.pack("<4sQ2H8x4Q", b"PK\6\6", 44, *versions, count, count, size, start))
            write(struct.pack("<4s4xQI", b"PK\6\7", start + size, 1))
            count, size, start = _MOST_MEMBERS, _IN_ZIP64, _IN_ZIP64
        write(struct.pack("<4s4x2H2I2x", b"PK\5\6", count, count, size, start))


def _zip64_field(*numbers: int) -> bytes:
    return struct.pack(f"<2H{len(numbers)}Q", 1, 8 * len(numbers), *numbers)
