"""Arrow's kernels for many strings at once: reading numbers, and RE2's matching and rewriting.

They release the GIL. Each function gives None for what Arrow refuses, which its caller then does
string by string. Values cross as buffers, since Arrow's own conversions import pandas.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from jflow.formats.packed_strings import Packed, unpack

if TYPE_CHECKING:
    import pyarrow

_SPACE, _CLOSING, _X = b" )x"
_LOWER_CASE = 0x20


def _array(texts: Packed, is_given: np.ndarray | bool = True) -> pyarrow.Array:
    """View spans that are in order as every other element, with nulls for the gaps between."""
    import pyarrow

    offsets = np.stack([texts.starts, texts.ends], 1).ravel()
    is_valid = np.zeros(len(offsets), bool)
    is_valid[::2] = is_given
    buffers = map(
        pyarrow.py_buffer, [np.packbits(is_valid, bitorder="little"), offsets, texts.data]
    )
    return pyarrow.Array.from_buffers(pyarrow.large_string(), len(offsets) - 1, list(buffers))


def numbers(texts: Packed, dtype: np.dtype, allows_empty: bool) -> np.ndarray | None:
    """Read decimal numbers, each perhaps after one space. An empty string has no set value."""
    import pyarrow

    data, starts, ends = texts
    is_given = starts < ends if allows_empty else True
    starts = starts + ((data.take(starts) == _SPACE) & (starts < ends))
    # Arrow would take `0x10` for an integer, and `nan(1)` for a float.
    if dtype.kind == "i":
        is_odd = data.take(starts + 1) | _LOWER_CASE == _X
    else:
        is_odd = data.take(ends - 1) == _CLOSING
    if (is_odd & is_given).any():
        return None
    try:
        found = _array(Packed(data, starts, ends), is_given).cast(pyarrow.from_numpy_dtype(dtype))
    except pyarrow.ArrowInvalid:
        return None
    return np.frombuffer(found.buffers()[1], dtype, len(found))[::2].copy()


def full_matches(texts: Packed, pattern: str) -> np.ndarray | None:
    import pyarrow.compute

    try:
        found = pyarrow.compute.match_substring_regex(_array(texts), rf"\A(?:{pattern})\z")
    except pyarrow.ArrowInvalid:
        return None
    bits = np.frombuffer(found.buffers()[1], np.uint8)
    return np.unpackbits(bits, count=len(found), bitorder="little")[::2].astype(bool)


def replaced(texts: Packed, pattern: str, rewrite: bytes) -> np.ndarray | None:
    """Rewrite every match."""
    import pyarrow.compute

    try:
        found = pyarrow.compute.replace_substring_regex(_array(texts), pattern, rewrite)
    except pyarrow.ArrowInvalid:
        return None
    _, offsets, data = found.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(found) + 1)
    return unpack(np.frombuffer(data, np.uint8), bounds[::2], bounds[1::2])
