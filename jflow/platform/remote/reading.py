"""Reading a remote file by ranges."""

from __future__ import annotations

import errno
import io
import os
from typing import TYPE_CHECKING

from jflow.platform.remote.connections import connected, failure

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer
    from fsspec import AbstractFileSystem

_LEAST_BYTES = 1 << 20
_READ_AHEAD_BYTES = 8 << 20
_MOST_BYTES = 32 << 20


class Reader(io.RawIOBase):
    """Reads further ahead the longer it is read in order, and never joins two versions of a file.

    A file that has only grown, as an event file does, counts as the same version.
    """

    def __init__(self, path: str) -> None:
        self.name = path
        with connected(path) as (fs, key, _):
            self._info = fs.info(key)
        if self._info["type"] == "directory":
            raise failure(errno.EISDIR, path)
        self._size: int = self._info["size"]
        self._position = self._start = 0
        self._block = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise failure(errno.EINVAL, self.name)
        self._position = position
        return position

    def readinto(self, buffer: WriteableBuffer) -> int:
        target = memoryview(buffer).cast("B")
        part = self._next(len(target))
        target[: len(part)] = part
        return len(part)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._next(_MOST_BYTES), b""))

    def _next(self, wanted: int) -> memoryview:
        offset = self._position - self._start
        if not 0 <= offset < len(self._block):
            if self._position >= self._size:
                return memoryview(b"")
            ahead = min(2 * offset, _READ_AHEAD_BYTES) if offset == len(self._block) else 0
            block = self._fetch(max(_LEAST_BYTES, ahead, min(wanted, _MOST_BYTES)))
            self._block, self._start, offset = block, self._position, 0
        part = memoryview(self._block)[offset : offset + wanted]
        self._position += len(part)
        return part

    def _fetch(self, length: int) -> bytes:
        with connected(self.name) as (fs, key, _):
            while self._position < self._size:
                block = _range(fs, key, self._position, length)
                if not (self._position or self._block) and len(block) < length:
                    self._size = len(block)  # One request gave the whole file.
                    return block
                info = fs.info(key)
                if info == self._info:
                    return block
                if self._block and not self._has_grown(fs, key, info["size"]):
                    raise failure(errno.EBUSY, self.name, "It was replaced while being read")
                self._info, self._size = info, info["size"]
        return b""

    def _has_grown(self, fs: AbstractFileSystem, key: str, size: int) -> bool:
        return size > self._size and _range(fs, key, self._start, len(self._block)) == self._block


def _range(fs: AbstractFileSystem, key: str, start: int, length: int) -> bytes:
    from fsspec.implementations.arrow import ArrowFSWrapper

    if isinstance(fs, ArrowFSWrapper):  # HDFS, whose `cat_file` fails for a range that starts at 0.
        with fs.open(key, "rb") as file:
            file.seek(start)
            return file.read(length)
    return fs.cat_file(key, start=start, end=start + length)
