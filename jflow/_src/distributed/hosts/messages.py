"""What processes tell each other: a line of JSON, then the bytes of some arrays."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from jflow._src.graph import dtypes
from jflow._src.graph.context import Array


def pack(header: Any, arrays: Iterable[Array] = ()) -> bytes:
    layouts: list[Any] = []
    chunks: list[bytes] = []
    for array in arrays:
        array = np.asarray(array, object if isinstance(array, bytes) else None)
        if array.dtype.hasobject:
            layouts.append(["string", array.shape, [len(text) for text in array.flat]])
            chunks.extend(array.flat)
        else:
            layouts.append([dtypes.as_dtype(array.dtype).name, array.shape, None])
            chunks.append(array.tobytes())
    return b"".join([json.dumps([header, layouts]).encode(), b"\n", *chunks])


def unpack(message: bytes) -> tuple[Any, list[np.ndarray]]:
    """Give the header, and read-only views of the arrays."""
    position = message.index(b"\n") + 1
    header, layouts = json.loads(message[:position])
    arrays = []
    for name, shape, lengths in layouts:
        if name == "string":
            array = np.empty(len(lengths), object)
            for index, length in enumerate(lengths):
                array[index] = message[position : position + length]
                position += length
        else:
            dtype = dtypes.as_dtype(name)._numpy
            array = np.frombuffer(message, dtype, math.prod(shape), position)
            position += array.nbytes
            array = array if array.flags.aligned else array.copy()
        arrays.append(array.reshape(shape))
    return header, arrays
