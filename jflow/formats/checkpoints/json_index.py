"""Checkpoints of versions 1 and 2: `PREFIX.index` is JSON that names an orbax directory.

docs/checkpoints.md specifies them. They are no longer written, and must stay readable.
"""

from __future__ import annotations

import functools
import itertools
import json
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from jflow.formats import crc, varint
from jflow.formats.checkpoints import files, orbax_directory, pieces
from jflow.formats.checkpoints.pieces import Piece
from jflow.graph import dtypes, errors

_LAST_VERSION = 2
_SUFFIX = re.compile(r"\.orbax-[0-9a-f]{12}")
_PART = re.compile(r"(host-\d+)?")


def _first_line(body: bytes) -> bytes:
    return files.JSON_MAGIC + b"%08x" % crc.crc32c(body)


def read(prefix: str, content: bytes) -> Iterator[Piece]:
    path = files.index_of(prefix)
    # Git and FTP give a text file Windows line ends.
    first, _, body = content.partition(b"\n")
    first, body = first.rstrip(b"\r"), body.replace(b"\r\n", b"\n")
    if first != _first_line(body):
        raise ValueError("it does not match its checksum")
    index = json.loads(body)
    if index["version"] > _LAST_VERSION:
        raise errors.UnimplementedError(
            None,
            None,
            f"{path} is in version {index['version']} of jflow's checkpoint format, and this "
            f"release reads up to version {_LAST_VERSION}. Upgrade jflow.",
        )
    if not _SUFFIX.fullmatch(index["data"]):
        raise ValueError(f"'{index['data']}' is not the suffix of a data directory")
    directory = functools.cache(orbax_directory.Directory)
    for entry in index["tensors"]:
        _check_entry(entry)
        if not _PART.fullmatch(part := entry.get("part", "")):
            raise ValueError(f"'{part}' is not the name of a host's part")
        arrays = directory(prefix + index["data"] + (part and f"/{part}"))
        dtype, shape = dtypes.as_dtype(entry["dtype"]), tuple(entry["shape"])
        box = tuple(map(tuple, entry["slice"])) if "slice" in entry else pieces.whole(shape)
        load = functools.partial(_load, arrays, entry, dtype, pieces.lengths(box))
        yield Piece(entry["name"], dtype, shape, box, load)


def _check_entry(entry: Any) -> None:
    name, shape, dtype = entry["name"], entry["shape"], entry["dtype"]
    sizes = [*shape, *itertools.chain(*entry.get("slice", ()))]
    if {type(name), type(dtype), type(entry.get("key", ""))} != {str}:
        raise ValueError("a name, dtype or key is not a string")
    if not all(type(size) is int for size in sizes):
        raise ValueError(f"a size of '{name}' is not an integer")


def _load(
    arrays: orbax_directory.Directory, entry: Any, dtype: dtypes.DType, shape: pieces.Sizes
) -> np.ndarray:
    count = math.prod(shape)
    with pieces.reading(arrays.path):
        if not count:
            return np.empty(shape, dtype._numpy)
        stored = arrays.read(entry["key"])
        if crc.crc32c(stored) != entry["crc32c"]:
            raise ValueError(f"'{entry['name']}' does not match its checksum")
        if dtype is dtypes.string:
            content = stored.tobytes()
            lengths, position = varint.decode(content, 0, count)
            return np.array(varint.split(content, position, lengths), object).reshape(shape)
        return stored.view(dtype._numpy).reshape(shape)
