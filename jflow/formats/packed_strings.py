"""Many strings as spans of one buffer, which is the form that loops and NumPy can work on."""

from __future__ import annotations

import marshal
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jflow.platform.loops import loop

PADDING = 8
"""A packed buffer has this many zeros after its last string's own, so a word can be read there."""

_END = bytes(1 + PADDING)
# Between these bounds, finding the separators is quicker than asking each string for its length.
_FEWEST_SEARCHED, _LONGEST_SEARCHED = 48, 64
# In version 2 of marshal's format, a list or a string starts with a tag and a size of four bytes.
_LIST, _STRING, _HEADER = ord("["), ord("s"), 5
_LARGEST_MARSHALLED = 2**31 - 1
# For each size up to a word's: its bytes, and the least word whose last byte is not zero.
_MASKS = np.array([256**size - 1 for size in range(9)], "<u8")
_LEAST_WORDS = np.array([256**size // 256 for size in range(9)], "<u8")


class Packed(NamedTuple):
    """String `i` is `data[starts[i]:ends[i]]`. The bytes are uint8, and the offsets int64."""

    data: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


def pack(strings: Sequence[bytes] | np.ndarray) -> Packed:
    """Join the strings in a read-only buffer, with a zero after each. An array is flattened."""
    items = strings.ravel().tolist() if isinstance(strings, np.ndarray) else strings
    data, count = np.frombuffer(b"\0".join(items) + _END, np.uint8), len(items)
    ends = None
    if count >= _FEWEST_SEARCHED and len(data) <= count * _LONGEST_SEARCHED:
        is_zero = data[:-PADDING] == 0
        if np.count_nonzero(is_zero) == count:
            ends = is_zero.nonzero()[0]
    if ends is None:
        sizes = np.fromiter(map(len, items), np.int64, count)
        ends = sizes.cumsum()
        ends += np.arange(count)
        return Packed(data, ends - sizes, ends)
    starts = np.empty(count, np.int64)
    starts[0] = 0
    np.add(ends[:-1], 1, out=starts[1:])
    return Packed(data, starts, ends)


def as_array(strings: Sequence[bytes]) -> np.ndarray:
    """Give the vector of objects in which a tensor holds its strings."""
    return np.fromiter(strings, object, len(strings))


def unpack(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Give a vector of strings. The spans may overlap, and come in any order."""
    if (count := len(starts)) >= _FEWEST_SEARCHED:
        sizes = ends - starts
        if sizes.max() <= 8 and starts.max() + 8 <= len(data):
            words = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))[starts] & _MASKS[sizes]
            # NumPy would drop zeros from the end of a string.
            if (words >= _LEAST_WORDS[sizes]).all():
                return words.view("S8").astype(object)
        size = int(sizes.sum()) + _HEADER * (count + 1)
        is_short = size <= min(_LARGEST_MARSHALLED, 4 * _LONGEST_SEARCHED * count)
        if is_short and _marshal.earns(count // 16):
            stream, source = np.empty(size, np.uint8), data.view()
            source.flags.writeable = False  # One compiled form serves every caller.
            _marshal(source, np.ascontiguousarray(starts), np.ascontiguousarray(ends), stream)
            return as_array(marshal.loads(stream.data))
    text = data.tobytes()
    return as_array([text[start:end] for start, end in zip(starts.tolist(), ends.tolist())])


@loop(steps=lambda data, starts, ends, stream: len(stream) // 8)
def _marshal(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, stream: np.ndarray) -> None:
    """Write the spans as a marshalled list, from which one call of C makes every object."""
    stream[0] = _LIST
    for byte in range(4):
        stream[1 + byte] = (len(starts) >> 8 * byte) & 0xFF
    at = _HEADER
    for index in range(len(starts)):
        start, size = int(starts[index]), int(ends[index] - starts[index])
        stream[at] = _STRING
        for byte in range(4):
            stream[np.uint64(at + 1 + byte)] = (size >> 8 * byte) & 0xFF
        at += _HEADER
        for offset in range(size):
            stream[np.uint64(at + offset)] = data[np.uint64(start + offset)]
        at += size
