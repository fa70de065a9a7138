"""Decoding many strings into one vector of code points, and encoding them again."""

from __future__ import annotations

import codecs
import itertools
from collections.abc import Sequence

import numpy as np

from jflow.formats.packed_strings import PADDING, as_array, unpack

BAD, STILL_BAD = 0xD800, 0xD801
"""No text has these surrogates. They stand for the first and each later byte of an error."""

UNORDERED = "utf-16", "utf-32"
"""These leave the order of bytes to a mark. Without one, the high byte is first."""
MANY = 64
"""From this many strings on, one call on all of them is quicker than one for each."""

_MARK_ERRORS = "jflow.mark"
# The size of any character in each of Unicode's own encodings, and where it grows by as much again.
_WIDTHS = {"utf-8": (1, 0x80, 0x800, 0x10000), "utf-16": (2, 0x10000), "utf-32": (4,)}


def _mark(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return chr(BAD) + chr(STILL_BAD) * (error.end - error.start - 1), error.end


codecs.register_error(_MARK_ERRORS, _mark)


def _form(codec: str) -> str:
    return codec.removesuffix("-le").removesuffix("-be")


def decode(items: Sequence[bytes], codec: str) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Give the int32 code points and the bounds of each string's. `codec` is Python's own name.

    For a codec that is `UNORDERED`, the third result has the size of each string's mark.
    """
    splits, marks = np.zeros(len(items) + 1, np.int64), None
    if codec == "utf-8" and len(items) >= MANY:
        points = _as_points((b"\0".join(items) + b"\0").decode(codec, _MARK_ERRORS))
        is_text = points != 0
        if len(ends := (~is_text).nonzero()[0]) == len(items):
            np.subtract(ends, np.arange(len(items)), out=splits[1:])
            return points[is_text], splits, None
    if codec in UNORDERED:
        orders = {"\ufeff".encode(name): name for name in (f"{codec}-le", f"{codec}-be")}
        size = _WIDTHS[codec][0]
        marks = np.array([size * (item[:size] in orders) for item in items], np.int64)
        texts = [
            item[mark:].decode(orders.get(item[:size], f"{codec}-be"), _MARK_ERRORS)
            for item, mark in zip(items, marks.tolist())
        ]
    else:
        texts = [item.decode(codec, _MARK_ERRORS) for item in items]
    splits[1:] = list(itertools.accumulate(map(len, texts)))
    return _as_points("".join(texts)), splits, marks


def _as_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<i4")


def offsets(points: np.ndarray, codec: str) -> np.ndarray:
    """Give the byte at which each code point starts, and at which the last one ends."""
    if _form(codec) in _WIDTHS:
        unit, *steps = _WIDTHS[_form(codec)]
        sizes = np.ones(len(points), np.uint8)
        for step in steps:
            sizes += (points >= step).view(np.uint8)
        sizes *= unit
    else:
        distinct, places = np.unique(points, return_inverse=True)
        sizes = np.array([len(chr(p).encode(codec, "replace")) for p in distinct], np.uint8)[places]
    sizes[points | 1 == STILL_BAD] = 1
    found = np.zeros(len(points) + 1, np.int64)
    found[1:] = sizes
    return found.cumsum(out=found)


def encode(points: np.ndarray, splits: np.ndarray, codec: str) -> np.ndarray:
    """Give a string for each row. A number that is no character raises UnicodeDecodeError."""
    text = str(points.astype("<i4", order="C", copy=False).data, "utf-32-le")
    if len(splits) < 4 * MANY:
        bounds = itertools.pairwise(splits.tolist())
        return as_array([text[start:stop].encode(codec) for start, stop in bounds])
    data = np.frombuffer(text.encode(codec) + bytes(PADDING), np.uint8)
    cuts = (
        splits.astype(np.int64)
        if len(data) == len(text) + PADDING
        else offsets(points, codec)[splits]
    )
    return unpack(data, cuts[:-1], cuts[1:])
