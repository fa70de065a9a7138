"""IDX files of bytes, the format of MNIST and its look-alikes."""

from __future__ import annotations

import gzip
import io
import math
import struct
import zlib
from typing import IO, Any

import numpy as np

from jflow.formats.records import read_up_to

_UNSIGNED_BYTE = 0x800
_ADVICE = "Delete it, so that it is downloaded again, or put a whole copy in its place."


def read(file: IO[bytes], rank: int) -> np.ndarray:
    """Read an array of this rank, whether or not the file is gzipped."""
    name, data = getattr(file, "name", "The file"), file.read()
    stream: Any = io.BytesIO(data)
    if data.startswith(b"\x1f\x8b"):
        stream = gzip.GzipFile(fileobj=stream)
    try:
        return _parse(stream, rank)
    except EOFError:
        raise EOFError(f"{name} is truncated. {_ADVICE}") from None
    except (ValueError, zlib.error, gzip.BadGzipFile) as problem:
        raise ValueError(f"{name} is damaged: {problem}. {_ADVICE}") from None


def _parse(stream: IO[bytes], rank: int) -> np.ndarray:
    header = struct.Struct(f">{1 + rank}I")
    if len(start := stream.read(header.size)) < header.size:
        raise EOFError
    magic, *shape = header.unpack(start)
    if magic != _UNSIGNED_BYTE + rank:
        raise ValueError(f"invalid magic number {magic}, where {_UNSIGNED_BYTE + rank} belongs")
    size = math.prod(shape)
    # Asking for one byte more reaches the end, where gzip verifies its checksum.
    data = read_up_to(stream, size + 1)
    if len(data) != size:
        problem = "truncated" if len(data) < size else "too long"
        raise ValueError(f"it is {problem} for an array of shape {shape}")
    return np.frombuffer(data, np.uint8).reshape(shape)
