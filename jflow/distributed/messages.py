"""What processes tell each other: a line of JSON, then the bytes of some arrays."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from jflow.graph import dtypes
from jflow.graph.context import Array

Message = tuple[Any, list[np.ndarray]]
"""A header, which suits JSON, and arrays."""

Allocate = Callable[[Sequence[int], np.dtype], np.ndarray]
"""Gives an array of a shape and a dtype."""

# Each array starts at a multiple of this, so that it can be used without a copy.
_ALIGNMENT = 16

_BYTE = np.dtype(np.uint8)


def pack(header: Any, arrays: Iterable[Array] = ()) -> bytes:
    return b"".join(_buffers(header, arrays))


def pack_chunks(header: Any, arrays: Iterable[Array], size: int) -> Iterator[bytes]:
    """Give the bytes of `pack`, `size` at a time. Each is copied only when its turn comes."""
    return _cut(_buffers(header, arrays), size)


def _buffers(header: Any, arrays: Iterable[Array]) -> list[bytes | memoryview]:
    layouts: list[object] = []
    buffers: list[bytes | memoryview] = []
    for array in arrays:
        array = np.asarray(array, object if isinstance(array, bytes) else None)
        if array.dtype.hasobject:
            lengths = [len(text) for text in array.flat]
            layouts.append(["string", array.shape, lengths])
            buffers += [*array.flat, _padding(sum(lengths))]
        else:
            layouts.append([dtypes.as_dtype(array.dtype).name, array.shape, None])
            buffers += [_bytes_of(array).data, _padding(array.nbytes)]
    line = json.dumps([header, layouts]).encode()
    return [line, _padding(len(line) + 1), b"\n", *buffers]


def _bytes_of(array: np.ndarray) -> np.ndarray:
    return array.ravel().view(_BYTE)


def _padding(size: int) -> bytes:
    return b" " * (-size % _ALIGNMENT)


def _cut(buffers: list[bytes | memoryview], size: int) -> Iterator[bytes]:
    held: list[bytes | memoryview] = []
    room = size
    for buffer in buffers:
        while len(buffer) > room:
            view = memoryview(buffer)
            yield b"".join([*held, view[:room]])
            held, buffer, room = [], view[room:], size
        held.append(buffer)
        room -= len(buffer)
    yield b"".join(held)


def unpack(message: bytes) -> Message:
    """Give the header, and read-only views of the arrays."""
    return unpack_chunks(iter([message]), np.empty)


def unpack_chunks(chunks: Iterator[bytes], empty: Allocate) -> Message:
    """Read one message, or raise EOFError.

    An array that lies in one chunk is a read-only view. Any other is put together in `empty(...)`.
    """
    reader = _Reader(chunks, empty)
    header, layouts = json.loads(reader.line())
    arrays = []
    for name, shape, lengths in layouts:
        if name == "string":
            text = reader.array([sum(lengths)], _BYTE).data
            array = np.empty(len(lengths), object)
            for index, (length, end) in enumerate(zip(lengths, itertools.accumulate(lengths))):
                array[index] = bytes(text[end - length : end])
            arrays.append(array.reshape(shape))
        else:
            arrays.append(reader.array(shape, dtypes.as_dtype(name)._numpy))
    return header, arrays


class _Reader:
    """Takes no chunk before it needs one, since the next may belong to another message."""

    def __init__(self, chunks: Iterator[bytes], empty: Allocate) -> None:
        self._chunks, self._empty = chunks, empty
        self._chunk, self._position = b"", 0

    def _advance(self) -> None:
        if (chunk := next(self._chunks, None)) is None:
            raise EOFError("The message is cut short.")
        self._chunk, self._position = chunk, 0

    def line(self) -> bytes:
        earlier = []
        while not (end := self._chunk.find(b"\n") + 1):
            earlier.append(self._chunk)
            self._advance()
        self._position = end
        return b"".join([*earlier, self._chunk[:end]])

    def array(self, shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
        size = math.prod(shape) * dtype.itemsize
        if self._position + size <= len(self._chunk):
            array = np.ndarray(shape, dtype, self._chunk, self._position)
            self._position += size
        else:
            array = self._empty(shape, dtype)
            target = _bytes_of(array)
            for piece in self._pieces(size):
                target[: len(piece)] = piece
                target = target[len(piece) :]
        list(self._pieces(-size % _ALIGNMENT))
        return array

    def _pieces(self, size: int) -> Iterator[np.ndarray]:
        while size:
            if self._position == len(self._chunk):
                self._advance()
            count = min(size, len(self._chunk) - self._position)
            yield np.frombuffer(self._chunk, _BYTE, count, self._position)
            self._position += count
            size -= count
