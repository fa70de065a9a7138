"""TensorFlow's V2 checkpoints: a table `PREFIX.index` that points into `PREFIX.data-*` files."""

from __future__ import annotations

import functools
import math
import os
import shutil
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from jflow._src.formats import crc, protos, sstable, varint
from jflow._src.formats.checkpoints import files, pieces
from jflow._src.formats.checkpoints.pieces import Piece
from jflow._src.formats.tensor_proto import read_shape, shape_proto
from jflow._src.graph import dtypes, errors

_HEADER_KEY = b""
_VERSION = 1


def _data_path(prefix: str, shard: int, shards: int) -> str:
    return f"{prefix}.data-{shard:05d}-of-{shards:05d}"


def read(prefix: str) -> Iterator[Piece]:
    index = files.index_of(prefix)
    table = dict(sstable.Table(index).items())
    if _HEADER_KEY not in table:
        raise ValueError("it has no header")
    header = protos.BundleHeaderProto.FromString(table.pop(_HEADER_KEY))
    if header.endianness or header.version.min_consumer > _VERSION:
        message = f"{index} is big-endian or of a later version. Save it again with TensorFlow 1."
        raise errors.UnimplementedError(None, None, message)

    def loader(name: str, entry: Any) -> Any:
        path = _data_path(prefix, entry.shard_id, header.num_shards)
        return functools.partial(_load, path, name, entry)

    for key, serialized in table.items():
        if key.startswith(b"\0"):  # A slice, which its tensor's entry lists.
            continue
        name, entry = key.decode(), protos.BundleEntryProto.FromString(serialized)
        dtype, shape = dtypes.as_dtype(entry.dtype), read_shape(entry.shape)
        if not entry.slices:
            yield Piece(name, dtype, shape, pieces.whole(shape), loader(name, entry))
        for extents in entry.slices:
            part = protos.BundleEntryProto.FromString(table[pieces.slice_key(name, extents)])
            box = pieces.read_box(extents, shape)
            if (part.dtype, read_shape(part.shape)) != (entry.dtype, pieces.lengths(box)):
                raise ValueError(f"a slice of '{name}' has the wrong shape or dtype")
            yield Piece(name, dtype, shape, box, loader(name, part))


def _load(path: str, name: str, entry: Any) -> np.ndarray:
    dtype, shape = dtypes.as_dtype(entry.dtype), read_shape(entry.shape)
    with pieces.reading(path), open(path, "rb") as file:
        if not 0 <= entry.offset <= entry.offset + entry.size <= os.path.getsize(path):
            raise ValueError(f"it ends before the end of '{name}'")
        file.seek(entry.offset)
        if dtype is dtypes.string:
            values, checksum = _parse_strings(file.read(entry.size), math.prod(shape))
        else:
            content = np.empty(entry.size, np.uint8)
            file.readinto(content.data)
            values, checksum = content.view(dtype._numpy), crc.crc32c(content)
        if crc.mask(checksum) != entry.crc32c:
            raise ValueError(f"'{name}' does not match its checksum")
        return values.reshape(shape)


# Strings are stored as their lengths, a checksum of the lengths, and then their bytes.


def _lengths_checksum(lengths: list[int]) -> int:
    return crc.crc32c(b"".join(n.to_bytes(4 if n < 2**32 else 8, "little") for n in lengths))


def _parse_strings(content: bytes, count: int) -> tuple[np.ndarray, int]:
    lengths, position = varint.decode(content, 0, count)
    values = np.array(varint.split(content, position + 4, lengths), object)
    return values, crc.crc32c(content[position:], _lengths_checksum(lengths))


def _write_value(file: BinaryIO, piece: Piece) -> Any:
    value, offset = piece.load(), file.tell()
    if piece.dtype is dtypes.string:
        lengths, text = pieces.join_strings(value)
        checksum = _lengths_checksum([len(string) for string in value.flat])
        rest = struct.pack("<I", crc.mask(checksum)) + text
        file.write(lengths + rest)
        checksum = crc.crc32c(rest, checksum)
    else:
        content = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        file.write(content.data)
        checksum = crc.crc32c(content)
    return protos.BundleEntryProto(
        dtype=piece.dtype.as_datatype_enum,
        shape=shape_proto(value.shape),
        offset=offset,
        size=file.tell() - offset,
        crc32c=crc.mask(checksum),
    )


def _write_data(file: BinaryIO, stored: list[Piece]) -> dict[bytes, Any]:
    entries: dict[bytes, Any] = {}
    for piece in stored:
        key = piece.name.encode()
        if not piece.is_whole:
            if key not in entries:
                dtype, shape = piece.dtype.as_datatype_enum, shape_proto(piece.shape)
                entries[key] = protos.BundleEntryProto(dtype=dtype, shape=shape)
            extents = pieces.slice_proto(piece.box)
            entries[key].slices.append(extents)
            key = pieces.slice_key(piece.name, extents)
        entries[key] = _write_value(file, piece)
    return entries


def _write_index(prefix: str, entries: dict[bytes, Any], shards: int) -> None:
    header = protos.BundleHeaderProto(num_shards=shards, version={"producer": _VERSION})
    messages = {_HEADER_KEY: header, **entries}
    with files.replacing(files.index_of(prefix)) as file:
        sstable.write_table(file, [(k, messages[k].SerializeToString()) for k in sorted(messages)])


def write(prefix: str, stored: list[Piece]) -> str:
    """Write a bundle, and return the path of its data."""
    path = _data_path(prefix, 0, 1)
    with files.staged(path) as temporary:
        with files.durable(temporary) as file:
            entries = _write_data(file, stored)
        if os.path.exists(path):
            _bridge(prefix, temporary, entries)
        os.replace(temporary, path)
    _write_index(prefix, entries, shards=1)
    return path


def _bridge(prefix: str, data: str, entries: dict[bytes, Any]) -> None:
    """Make the new checkpoint loadable without the name that the old one's data is using.

    Data and index cannot be replaced at once. But the data's name includes the header's count of
    shards, and no reader opens a shard that no entry uses.
    """
    shards = 2
    while os.path.exists(path := _data_path(prefix, 0, shards)):
        shards += 1
    try:
        os.link(data, path)
    except OSError:
        with open(data, "rb") as source, files.replacing(path) as copy:
            shutil.copyfileobj(source, copy)
    _write_index(prefix, entries, shards)
