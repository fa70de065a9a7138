"""TensorFlow's V2 checkpoints: a table `PREFIX.index` that points into `PREFIX.data-*` files."""

from __future__ import annotations

import functools
import math
import os
import struct
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np

from jflow.formats import crc, protos, sstable, varint
from jflow.formats.checkpoints import files, pieces
from jflow.formats.checkpoints.pieces import Box, Piece, Sizes
from jflow.formats.checkpoints.reader import CheckpointReader
from jflow.formats.tensor_proto import read_shape, shape_proto
from jflow.graph import dtypes, errors
from jflow.platform import storage

if TYPE_CHECKING:
    from google.protobuf.message import Message

_HEADER_KEY = b""
_VERSION = 1
_BUFFER_BYTES = 128 << 10


class Extent(NamedTuple):
    """Where a value lies in a data file, and its checksum before masking."""

    offset: int
    size: int
    crc32c: int


NO_BYTES = Extent(0, 0, 0)


class Entry(NamedTuple):
    """What the index says of one piece. It holds only what JSON can carry between hosts."""

    name: str
    dtype: int
    shape: Sizes
    box: Box
    shard: int
    extent: Extent

    @classmethod
    def from_json(
        cls, name: str, dtype: int, shape: Sizes, box: Box, shard: int, extent: Extent
    ) -> Entry:
        """Turn lists into tuples again."""
        pairs = tuple((start, length) for start, length in box)
        return cls(name, dtype, tuple(shape), pairs, shard, Extent(*extent))


def entries(stored: list[Piece], extents: list[Extent], shard: int = 0) -> list[Entry]:
    return [
        Entry(piece.name, piece.dtype.as_datatype_enum, piece.shape, piece.box, shard, extent)
        for piece, extent in zip(stored, extents, strict=True)
    ]


# Reading


class _DataFile:
    """Stays open from its first use, so that a reader outlives the checkpoint's removal."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._opened: _OpenFile | None = None

    def release(self) -> None:
        self._opened = None

    def load(
        self,
        name: str,
        dtype: np.dtype,
        shape: Sizes,
        extent: Extent,
        index: tuple[slice, ...] | None = None,
    ) -> np.ndarray:
        """Read one value into an array of its own, which a variable can keep without a copy."""
        try:
            opened = self._opened
            # A forked child would move its parent's position in the file.
            if opened is None or opened.process != os.getpid():
                opened = self._opened = _OpenFile(self.path)
            offset, size, expected = extent
            if not 0 <= offset <= offset + size <= opened.size:
                raise ValueError(f"it ends before the end of '{name}'")
            if dtype.hasobject:
                content = opened.read(offset, np.empty(size, np.uint8))
                value, checksum = _parse_strings(content.tobytes(), shape)
            elif size != math.prod(shape) * dtype.itemsize:
                raise ValueError(f"the size of '{name}' does not fit its shape")
            elif index is None:
                value = opened.read(offset, np.empty(shape, dtype))
                checksum = crc.crc32c(value)
            else:
                value, checksum = opened.read_part(offset, dtype, shape, index)
            if checksum != expected:
                raise ValueError(f"'{name}' does not match its checksum")
            return value
        except Exception:
            with pieces.reading(self.path):  # Entering it takes longer than a small read.
                raise


class _OpenFile:
    def __init__(self, path: str) -> None:
        self.file = storage.open_file(path, "rb", _BUFFER_BYTES)
        weakref.finalize(self, self.file.close)
        self.size = self.file.seek(0, os.SEEK_END)
        self.process, self.lock = os.getpid(), threading.RLock()

    def read(self, offset: int, value: np.ndarray) -> np.ndarray:
        with self.lock:
            self.file.seek(offset)
            self.file.readinto(value)  # type: ignore[attr-defined]
        return value

    def read_part(
        self, offset: int, dtype: np.dtype, shape: Sizes, index: tuple[slice, ...]
    ) -> tuple[np.ndarray, int]:
        """Keep a part of an array. All of it passes by, since one checksum covers it."""
        rows, row_bytes = index[0], math.prod(shape[1:]) * dtype.itemsize
        part, checksum = np.empty([each.stop - each.start for each in index], dtype), 0
        step = max(pieces.BLOCK_BYTES // row_bytes, 1)
        for start in range(0, shape[0], step):
            block = np.empty((min(step, shape[0] - start), *shape[1:]), dtype)
            checksum = crc.crc32c(self.read(offset + start * row_bytes, block), checksum)
            kept = block[max(rows.start - start, 0) : max(rows.stop - start, 0), *index[1:]]
            part[max(start - rows.start, 0) :][: len(kept)] = kept
        return part, checksum


class _Index:
    """An index's entries, each of which is parsed when it is asked for."""

    def __init__(self, content: bytes) -> None:
        self.table = dict(sstable.Table("", content).items())
        if _HEADER_KEY not in self.table:
            raise ValueError("it has no header")
        self.header = protos.BundleHeaderProto.FromString(self.table.pop(_HEADER_KEY))
        # The other keys are those of slices, which their tensor's entry lists.
        self.tensors = {k.decode(): self.table[k] for k in sorted(self.table) if k[0]}

    @functools.cached_property
    def types(self) -> dict[str, tuple[dtypes.DType, Sizes]]:
        parsed = map(protos.BundleEntryProto.FromString, self.tensors.values())
        return dict(zip(self.tensors, map(_type_of, parsed)))


# Programs open a checkpoint once for each variable that they load or initialize from it.
_parse_index = functools.lru_cache(2)(_Index)


def _type_of(entry: Message) -> tuple[dtypes.DType, Sizes]:
    return _parse_type(entry.dtype, entry.shape.SerializeToString())


@functools.lru_cache(4096)
def _parse_type(dtype: int, serialized_shape: bytes) -> tuple[dtypes.DType, Sizes]:
    shape = read_shape(protos.TensorShapeProto.FromString(serialized_shape))
    if shape is None or None in shape:
        raise ValueError("a tensor's shape is not fully known")
    return dtypes.as_dtype(dtype), shape


class Reader(CheckpointReader):
    """Reads the bundle whose index holds `content`."""

    def __init__(self, prefix: str, content: bytes) -> None:
        self._index, self._path = _parse_index(content), files.index_of(prefix)
        header = self._index.header
        if header.endianness or header.version.min_consumer > _VERSION:
            problem = "is big-endian or of a later version. Save it again with TensorFlow 1."
            raise errors.UnimplementedError(None, None, f"{self._path} {problem}")
        super().__init__(prefix, self._index.tensors)
        self._data_files: dict[int, _DataFile] = {}

    @property
    def format_name(self) -> str:
        with pieces.reading(self._path):
            parsed = map(protos.BundleEntryProto.FromString, self._index.table.values())
            # TensorFlow's data starts with a value, and an archive with a header.
            return "tensorflow" if any(e.size and not e.offset for e in parsed) else "jflow"

    def release(self) -> None:
        """Close the data files, which the next load opens again."""
        for file in list(self._data_files.values()):
            file.release()

    def _types(self) -> Mapping[str, tuple[dtypes.DType, Sizes]]:
        with pieces.reading(self._path):
            return self._index.types

    def _pieces(self, name: str) -> list[Piece]:
        try:
            parse = protos.BundleEntryProto.FromString
            entry = parse(self._index.tensors[name])
            dtype, shape = _type_of(entry)
            if not entry.slices:
                return [self._piece(name, dtype, shape, pieces.whole(shape), entry)]
            found = []
            for extents in entry.slices:
                part = parse(self._index.table[pieces.slice_key(name, extents)])
                box = pieces.read_box(extents, shape)
                if _type_of(part) != (dtype, pieces.lengths(box)):
                    raise ValueError(f"a slice of '{name}' has the wrong shape or dtype")
                found.append(self._piece(name, dtype, shape, box, part))
            return pieces.by_name(found)[name]
        except Exception:
            with pieces.reading(self._path):
                raise

    def _piece(
        self, name: str, dtype: dtypes.DType, shape: Sizes, box: Box, entry: Message
    ) -> Piece:
        if (data := self._data_files.get(shard := entry.shard_id)) is None:
            path = files.data_of(self.prefix, shard, self._index.header.num_shards)
            data = self._data_files.setdefault(shard, _DataFile(path))
        extent = Extent(entry.offset, entry.size, crc.unmask(entry.crc32c))
        load = functools.partial(data.load, name, dtype._numpy, pieces.lengths(box), extent)
        return Piece(name, dtype, shape, box, load, None if dtype is dtypes.string else load)


# Strings are stored as their lengths, a checksum of the lengths, and then their bytes.


def _lengths_checksum(lengths: list[int]) -> int:
    return crc.crc32c(b"".join(n.to_bytes(4 if n < 2**32 else 8, "little") for n in lengths))


def _parse_strings(content: bytes, shape: Sizes) -> tuple[np.ndarray, int]:
    lengths, position = varint.decode(content, 0, math.prod(shape))
    values = np.array(varint.split(content, position + 4, lengths), object).reshape(shape)
    return values, crc.crc32c(content[position:], _lengths_checksum(lengths))


def _join_strings(values: np.ndarray) -> tuple[np.ndarray, int]:
    strings = values.ravel().tolist()
    lengths = list(map(len, strings))
    head, checksum = b"".join(map(varint.encode, lengths)), _lengths_checksum(lengths)
    joined = b"".join([head, struct.pack("<I", crc.mask(checksum)), *strings])
    content = np.frombuffer(joined, np.uint8)
    return content, crc.crc32c(content[len(head) :], checksum)


# Writing


def is_empty(piece: Piece) -> bool:
    """Say whether a piece takes no bytes. Strings always have the checksum of their lengths."""
    return piece.dtype is not dtypes.string and 0 in pieces.lengths(piece.box)


def write_value(piece: Piece, append_array: Callable[[np.ndarray], Extent]) -> Extent:
    if piece.dtype is not dtypes.string:
        return append_array(piece.load())
    content, checksum = _join_strings(piece.load())
    return append_array(content)._replace(crc32c=checksum)


def append(file: BinaryIO, value: np.ndarray, write: Callable[[np.ndarray], object]) -> Extent:
    """Add one value to the end of `file`, by way of `write`."""
    offset, size, checksum = file.tell(), 0, 0
    for block in pieces.blocks(value):
        content = np.ascontiguousarray(block).reshape(-1).view(np.uint8)
        checksum = crc.crc32c(content, checksum)
        write(content)
        files.start_writeback(file, offset + size, len(content))
        size += len(content)
    return Extent(offset, size, checksum)


def write_plain_data(path: str, stored: list[Piece]) -> list[Extent]:
    """Write the values end to end, as TensorFlow does, and say where each lies."""
    with files.durable(path) as file:
        append_array = functools.partial(append, file, write=lambda part: file.write(part.data))
        return [write_value(piece, append_array) for piece in stored]


@functools.lru_cache(4096)
def _entry_head(dtype: int, shape: Sizes) -> bytes:
    """Joining serialized messages merges them."""
    return protos.BundleEntryProto(dtype=dtype, shape=shape_proto(shape)).SerializeToString()


def serialized(listed: list[Entry]) -> list[sstable.Item]:
    table: dict[bytes, bytes] = {}
    message = protos.BundleEntryProto
    for name, dtype, shape, box, shard, (offset, size, checksum) in listed:
        key, lengths = name.encode(), pieces.lengths(box)
        if lengths != shape:
            extents = pieces.slice_proto(box)
            head = table.get(key) or _entry_head(dtype, shape)
            table[key] = head + message(slices=[extents]).SerializeToString()
            key = pieces.slice_key(name, extents)
        place = message(shard_id=shard, offset=offset, size=size, crc32c=crc.mask(checksum))
        table[key] = _entry_head(dtype, lengths) + place.SerializeToString()
    return sorted(table.items())


def read_serialized(index: str) -> list[sstable.Item]:
    return [item for item in sstable.Table(index).items() if item[0] != _HEADER_KEY]


def write_index(path: str, items: list[sstable.Item], shards: int) -> None:
    header = protos.BundleHeaderProto(num_shards=shards, version={"producer": _VERSION})
    with files.durable(path) as file:
        table = {_HEADER_KEY: header.SerializeToString(), **dict(items)}
        sstable.write_table(file, table.items())
