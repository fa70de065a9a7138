"""Working through an array of strings one element at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jflow.formats.packed_strings import as_array
from jflow.graph.context import Array

CONTINUATIONS = bytes(range(0x80, 0xC0))
"""The bytes of UTF-8 that come after the first of a character."""

_LONGEST_SHOWN = 80
_SAMPLE = 16


def each(function: Callable[[Any], Any], x: Array, dtype: Any = object) -> np.ndarray:
    return np.fromiter(map(function, x.ravel().tolist()), dtype, x.size).reshape(x.shape)


def on_joined(function: Callable[[bytes], bytes | None], x: Array) -> np.ndarray | None:
    """Call once, on the strings joined by zeros, a function that keeps those and adds none.

    Give None if the function does, or if a string has a zero of its own.
    """
    changed = function(b"\0".join(x.ravel().tolist()))
    results = [] if changed is None else changed.split(b"\0")
    return strings(results, x.shape) if len(results) == x.size else None


def strings(items: Sequence[bytes], shape: Any = -1) -> np.ndarray:
    return as_array(items).reshape(shape)


def estimated_bytes(x: Array) -> int:
    """Estimate the total length of an array's strings from a few of them."""
    sample = x.ravel()[:: x.size // _SAMPLE + 1].tolist()
    return sum(map(len, sample)) * x.size // max(len(sample), 1)


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def decoded(data: bytes) -> str:
    """Read UTF-8 in such a way that `encoded` gives back even the bytes that are not valid."""
    return data.decode("utf-8", "surrogateescape")


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def quoted(data: bytes) -> str:
    """Show the start of a string in a message."""
    text = data[:_LONGEST_SHOWN].decode("utf-8", "replace")
    return repr(text + "..." if len(data) > _LONGEST_SHOWN else text)
