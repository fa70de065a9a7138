"""What processes tell each other: a line of JSON, then the bytes of some arrays."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from jflow.graph import dtypes
from jflow.graph.context import Array

# Each array starts at a multiple of this, so that it can be used without a copy.
_ALIGNMENT = 16


def pack(header: Any, arrays: Iterable[Array] = ()) -> bytes:
    layouts: list[Any] = []
    chunks: list[Any] = []
    for array in arrays:
        array = np.asarray(array, object if isinstance(array, bytes) else None)
        if array.dtype.hasobject:
            lengths = [len(text) for text in array.flat]
            layouts.append(["string", array.shape, lengths])
            chunks += [*array.flat, _padding(sum(lengths))]
        else:
            layouts.append([dtypes.as_dtype(array.dtype).name, array.shape, None])
            chunks += [array.ravel().view(np.uint8), _padding(array.nbytes)]
    line = json.dumps([header, layouts]).encode()
    return b"".join([line, _padding(len(line) + 1), b"\n", *chunks])


def _padding(size: int) -> bytes:
    return b" " * (-size % _ALIGNMENT)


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
        position += -position % _ALIGNMENT
        arrays.append(array.reshape(shape))
    return header, arrays
