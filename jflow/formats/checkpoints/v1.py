"""TensorFlow's V1 checkpoints: one table per shard, holding the values as protobuf messages."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from jflow.formats import protos, sstable, tensor_proto
from jflow.formats.checkpoints import files, pieces
from jflow.formats.checkpoints.pieces import Box, Piece
from jflow.graph import dtypes, errors

_HEADER_KEY = b""
_VERSION = 1
# A message holds under 2 GiB, and TensorFlow reserves room for its other fields.
_PIECE_LIMIT = 2**31 - 2**10


def read(path: str) -> Iterator[Piece]:
    table = sstable.Table(path)

    def message(key: bytes) -> Any:
        serialized = table.get(key)
        if serialized is None:
            raise ValueError("an entry is missing")
        return protos.SavedTensorSlices.FromString(serialized)

    def load(key: bytes, dtype: dtypes.DType, box: Box) -> np.ndarray:
        with pieces.reading(path):
            values = tensor_proto.listed_values(message(key).data.data, dtype)
            return values.reshape(pieces.lengths(box))

    for tensor in message(_HEADER_KEY).meta.tensor:
        dtype, shape = dtypes.as_dtype(tensor.type), tensor_proto.read_shape(tensor.shape)
        for extents in tensor.slice:
            key, box = pieces.slice_key(tensor.name, extents), pieces.read_box(extents, shape)
            yield Piece(tensor.name, dtype, shape, box, functools.partial(load, key, dtype, box))


def _serialize(piece: Piece) -> bytes:
    value = piece.load()
    if value.nbytes > _PIECE_LIMIT:
        raise errors.invalid(
            f"'{piece.name}' takes over 2 GB, which a V1 checkpoint cannot hold. "
            "Leave out Saver's write_version."
        )
    saved = protos.SavedTensorSlices()
    saved.data.name = piece.name
    saved.data.slice.CopyFrom(pieces.slice_proto(piece.box))
    tensor_proto.list_values(saved.data.data, value, piece.dtype)
    return saved.SerializeToString()


def write(path: str, stored: list[Piece]) -> None:
    header = protos.SavedTensorSlices(meta={"versions": {"producer": _VERSION}})
    for name, parts in pieces.by_name(stored).items():
        header.meta.tensor.add(
            name=name,
            shape=tensor_proto.shape_proto(parts[0].shape),
            type=parts[0].dtype.as_datatype_enum,
            slice=[pieces.slice_proto(part.box) for part in parts],
        )
    keyed = {pieces.slice_key(p.name, pieces.slice_proto(p.box)): p for p in stored}

    def items() -> Iterator[sstable.Item]:
        yield _HEADER_KEY, header.SerializeToString()
        for key in sorted(keyed):
            yield key, _serialize(keyed[key])

    with files.replacing(path) as file:
        sstable.write_table(file, items())
