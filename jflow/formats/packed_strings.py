"""Many strings as spans of one buffer, which is the form that loops and NumPy can work on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

PADDING = 8
"""A packed buffer has this many zeros after its last string's own, so a word can be read there."""

_END = bytes(1 + PADDING)
# Between these bounds, finding the separators is quicker than asking each string for its length.
_FEWEST_SEARCHED, _LONGEST_SEARCHED = 48, 64
# Bytes are quicker to slice than a view, which repays copying this many for each string.
_LONGEST_COPIED = 1000
# NumPy makes strings of up to this size sooner than slicing does. Row `n` keeps `n` bytes.
_WIDEST = 48
_MASKS = np.tri(_WIDEST + 1, _WIDEST, -1, np.uint8) * np.uint8(0xFF)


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
    if len(starts) < 4 * _FEWEST_SEARCHED or len(data) < _WIDEST:
        return _sliced(data, starts, ends)
    sizes = ends - starts
    # Leave a few long strings to be sliced, so that they do not widen all the others.
    usual = min(int(sizes.max()), 2 * int(sizes.sum()) // len(sizes) + 4)
    if (width := max(usual + 7 & -8, 8)) > _WIDEST:
        return _sliced(data, starts, ends)
    last = len(data) - width
    windows = np.ndarray(last + 1, f"V{width}", data, strides=(1,))
    rows = windows[np.minimum(starts, last)].view(np.uint8).reshape(-1, width)
    rows &= _MASKS[:, :width].take(sizes, 0, mode="clip")
    found = rows.view(f"S{width}").ravel().astype(object)
    # NumPy drops the zeros from the end of a string.
    is_cut = (sizes > width) | (starts > last) | ((data.take(ends - 1) == 0) & (sizes > 0))
    if len(rest := is_cut.nonzero()[0]):
        found[rest] = _sliced(data, starts[rest], ends[rest])
    return found


def _sliced(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    spans = zip(starts.tolist(), ends.tolist())
    if len(data) > _LONGEST_COPIED * len(starts):
        view = data.data
        return as_array([view[start:end].tobytes() for start, end in spans])
    text = data.tobytes()
    return as_array([text[start:end] for start, end in spans])
