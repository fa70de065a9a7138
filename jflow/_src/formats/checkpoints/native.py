"""jflow's own checkpoints: `PREFIX.index` names an orbax directory and checksums what it holds.

docs/checkpoints.md specifies the format. Every version that was ever written must stay readable.
"""

from __future__ import annotations

import functools
import itertools
import json
import math
import re
import urllib.parse
from collections.abc import Iterator
from typing import Any

import numpy as np

from jflow._src.formats import crc, varint
from jflow._src.formats.checkpoints import files, orbax_arrays, pieces
from jflow._src.formats.checkpoints.pieces import Piece
from jflow._src.graph import dtypes, errors

VERSION = 2
"""Version 2 adds "part", and is written only when many hosts each save their own shards."""

_MAGIC = b"jflow checkpoint "
_SUFFIX = re.compile(r"\.orbax-[0-9a-f]{12}")
_PART = re.compile(r"(host-\d+)?")
_PLAIN_KEY = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)


def recognises(index: str) -> bool:
    with open(index, "rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def _first_line(body: bytes) -> bytes:
    return _MAGIC + b"%08x" % crc.crc32c(body)


def read(prefix: str) -> Iterator[Piece]:
    path = files.index_of(prefix)
    with open(path, "rb") as file:
        # Git and FTP give a text file Windows line ends.
        first, body = file.readline().rstrip(b"\r\n"), file.read().replace(b"\r\n", b"\n")
    if first != _first_line(body):
        raise ValueError("it does not match its checksum")
    index = json.loads(body)
    if index["version"] > VERSION:
        raise errors.UnimplementedError(
            None,
            None,
            f"{path} is in version {index['version']} of jflow's checkpoint format, and this "
            f"release reads up to version {VERSION}. Upgrade jflow.",
        )
    if not _SUFFIX.fullmatch(index["data"]):
        raise ValueError(f"'{index['data']}' is not the suffix of a data directory")
    directory = functools.cache(orbax_arrays.Directory)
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
    arrays: orbax_arrays.Directory, entry: Any, dtype: dtypes.DType, shape: pieces.Sizes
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


def _key(piece: Piece) -> str:
    """Name a piece's array. Orbax treats a key as a path, so any odd name is escaped."""
    key = piece.name
    if not _PLAIN_KEY.fullmatch(key):
        key = "=" + urllib.parse.quote(key, safe="").replace("%", "=")
    return key if piece.is_whole else key + "@" + ",".join(f"{i}+{n}" for i, n in piece.box)


def new_suffix() -> str:
    return f".orbax-{files.unique_suffix()}"


def write(prefix: str, stored: list[Piece]) -> str:
    """Write a checkpoint, and return the path of its data."""
    suffix = new_suffix()
    return write_index(prefix, suffix, _write_arrays(prefix + suffix, stored))


def write_part(data: str, part: str, stored: list[Piece]) -> list[Any]:
    """Write one host's pieces within the directory `data`, and return their entries."""
    return [entry | {"part": part} for entry in _write_arrays(f"{data}/{part}", stored)]


def _write_arrays(path: str, stored: list[Piece]) -> list[Any]:
    arrays, entries = {}, []
    for piece in stored:
        entry: dict[str, Any] = {"name": piece.name, "dtype": piece.dtype.name}
        entry["shape"] = piece.shape
        if not piece.is_whole:
            entry["slice"] = piece.box
        value = piece.load()
        if value.size:  # Orbax refuses empty arrays and strings.
            if piece.dtype is dtypes.string:
                value = np.frombuffer(b"".join(pieces.join_strings(value)), np.uint8)
            entry |= {"key": _key(piece), "crc32c": crc.crc32c(value)}
            arrays[entry["key"]] = value
        entries.append(entry)
    if arrays:
        orbax_arrays.write(path, arrays)
    return entries


def write_index(prefix: str, suffix: str, entries: list[Any]) -> str:
    """Make the data that has been written a checkpoint, and return its path."""
    version = 2 if any("part" in entry for entry in entries) else 1
    index = {"version": version, "data": suffix, "tensors": entries}
    body = json.dumps(index).encode() + b"\n"
    try:
        with files.replacing(files.index_of(prefix)) as file:
            file.write(_first_line(body) + b"\n" + body)
    except OSError:
        files.discard(prefix + suffix)
        raise
    return prefix + suffix
