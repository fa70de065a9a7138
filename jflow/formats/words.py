"""Reading strings as little-endian words, so that one body of code hashes one string or many.

For one string a word is a Python integer, and for many it is an array of uint64.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Generic, Protocol, TypeVar

import numpy as np

Word = TypeVar("Word", int, np.ndarray)

MASK = 2**64 - 1
LOW_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)
# A pass over arrays costs as much as hashing this many strings alone.
_FEW = 16
# Arrays of this many words stay in the processor's cache.
_CHUNK = 8192


class Words(Protocol, Generic[Word]):
    size: Word
    typical_size: int
    """The size of a string that takes the same path through the hash as the others."""

    def read(self, offset: Word | int, width: Word | int = 8) -> Word: ...


class Hash(Protocol):
    def __call__(self, words: Words[Word], /) -> Word: ...


class OneString:
    def __init__(self, data: bytes) -> None:
        self._data, self.size, self.typical_size = data, len(data), len(data)

    def read(self, offset: int, width: int = 8) -> int:
        return int.from_bytes(self._data[offset : offset + width], "little")


class _ManyStrings:
    def __init__(self, words: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> None:
        self._words, self._starts = words, starts.view(np.uint64)
        self.size, self.typical_size = sizes.view(np.uint64), int(sizes[0])

    def read(self, offset: np.ndarray | int, width: np.ndarray | int = 8) -> np.ndarray:
        words = self._words[(self._starts + offset).view(np.int64)]
        return words if type(width) is int and width == 8 else words & LOW_BYTES[width]


def unaligned(data: bytes, dtype: str) -> np.ndarray:
    """View `data` as the number that starts at each byte, as far as there is a whole one."""
    return np.ndarray(len(data) - np.dtype(dtype).itemsize + 1, dtype, data, strides=(1,))


def hash_all(
    function: Hash, path_of: Callable[[np.ndarray], np.ndarray], strings: Sequence[bytes]
) -> np.ndarray:
    """Hash together the strings for whose sizes `path_of` gives the same small number."""
    if len(strings) < _FEW:
        return np.array([function(OneString(data)) for data in strings], np.uint64)
    if len(strings) > _CHUNK:
        chunks = (strings[at : at + _CHUNK] for at in range(0, len(strings), _CHUNK))
        return np.concatenate([hash_all(function, path_of, chunk) for chunk in chunks])
    words, starts, sizes = _packed(strings)
    paths, hashes = path_of(sizes), np.empty(len(strings), np.uint64)
    if paths.min() == paths.max():
        return function(_ManyStrings(words, starts, sizes))
    for path in np.bincount(paths).nonzero()[0]:
        rows = (paths == path).nonzero()[0]
        if len(rows) < _FEW:
            hashes[rows] = [function(OneString(strings[row])) for row in rows.tolist()]
        else:
            hashes[rows] = function(_ManyStrings(words, starts[rows], sizes[rows]))
    return hashes


def _packed(strings: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Join the strings, and find where each lies."""
    data = b"\0".join(strings) + bytes(9)
    # Finding the separators is much quicker than asking each string for its length.
    is_zero = np.frombuffer(data, np.uint8)[:-8] == 0
    if np.count_nonzero(is_zero) == len(strings):
        ends = is_zero.nonzero()[0]
    else:
        ends = (np.fromiter(map(len, strings), np.int64, len(strings)) + 1).cumsum() - 1
    starts = np.concatenate([[0], ends[:-1] + 1])
    return unaligned(data, "<u8"), starts, ends - starts
