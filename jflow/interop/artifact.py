"""The file that `export` writes: a serialized `jax.export.Exported`, and then a trailer.

A flatbuffer's reader ignores whatever follows it, so JAX opens the file as it is. The trailer holds
the format's version, a CRC32C of all that comes before the checksum, and a signature.
"""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Iterator
from typing import Any

import jax.export

from jflow.formats.checkpoints import files
from jflow.formats.crc import crc32c
from jflow.graph import errors
from jflow.platform import storage
from jflow.platform.paths import file_errors

VERSION = 1
PLATFORMS = ("cpu", "cuda", "tpu")

_SIGNATURE = b"jflowAOT"
_NUMBER = struct.Struct("<I")
_SEAL_SIZE = _NUMBER.size + len(_SIGNATURE)


@contextlib.contextmanager
def without_source_lines() -> Iterator[None]:
    """Keep the paths of this machine out of a file that is made to be passed on."""
    limit = jax.config.jax_traceback_in_locations_limit
    jax.config.update("jax_traceback_in_locations_limit", 0)
    try:
        yield
    finally:
        jax.config.update("jax_traceback_in_locations_limit", limit)


def save(exported: jax.export.Exported, path: Any) -> None:
    contents = bytes(exported.serialize()) + _NUMBER.pack(VERSION)
    with file_errors(path) as given, files.replacing(given) as file:
        file.write(contents)
        file.write(_NUMBER.pack(crc32c(contents)) + _SIGNATURE)


def load(path: Any) -> jax.export.Exported:
    """Open what `export` wrote, checking that it is whole. Run it with `.call(*inputs)`."""
    with file_errors(path) as given, storage.open_file(given) as file:
        data = file.read()
    contents, seal = data[:-_SEAL_SIZE], data[-_SEAL_SIZE:]
    if len(contents) < _NUMBER.size or not seal.endswith(_SIGNATURE):
        raise _damaged(f"{given} is cut short, or was not written by `jflow export`.")
    if _NUMBER.unpack_from(seal)[0] != crc32c(contents):
        raise _damaged(f"{given} is damaged: its checksum does not match.")
    (version,) = _NUMBER.unpack(contents[-_NUMBER.size :])
    if version > VERSION:
        message = f"{given} has format {version}, and this jflow reads up to {VERSION}. Upgrade it."
        raise errors.UnimplementedError(None, None, message)
    try:
        return jax.export.deserialize(bytearray(contents[: -_NUMBER.size]))
    except (NotImplementedError, ValueError, KeyError) as error:
        message = f"JAX {jax.__version__} cannot read {given}: {error}\nUse the JAX that wrote it."
        raise errors.UnimplementedError(None, None, message) from None


def _damaged(problem: str) -> errors.OpError:
    return errors.DataLossError(None, None, f"{problem} Copy or export it again.")
