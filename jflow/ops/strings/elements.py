"""Working through an array of strings one element at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jflow.formats.packed_strings import as_array
from jflow.graph.context import Array

_LONGEST_SHOWN = 80
_SAMPLE = 16


def each(function: Callable[[Any], Any], x: Array, dtype: Any = object) -> np.ndarray:
    return np.fromiter(map(function, x.ravel().tolist()), dtype, x.size).reshape(x.shape)


def bytewise(function: Callable[[bytes], bytes], x: Array) -> np.ndarray:
    """Call once, on the joined strings, a function that keeps zeros and does not look past them."""
    if x.size > 1:
        results = function(b"\0".join(x.ravel().tolist())).split(b"\0")
        if len(results) == x.size:
            return strings(results, x.shape)
    return each(function, x)


def strings(items: Sequence[bytes], shape: Any = -1) -> np.ndarray:
    return as_array(items).reshape(shape)


def estimated_bytes(x: Array) -> int:
    """Estimate the total length of an array's strings from a few of them."""
    sample = x.ravel()[:: x.size // _SAMPLE + 1].tolist()
    return sum(map(len, sample)) * x.size // max(len(sample), 1)


def decoded(data: bytes) -> str:
    """Read UTF-8 in such a way that `encoded` gives back even the bytes that are not valid."""
    return data.decode("utf-8", "surrogateescape")


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def quoted(data: bytes) -> str:
    """Show the start of a string in a message."""
    text = data[:_LONGEST_SHOWN].decode("utf-8", "replace")
    return repr(text + "..." if len(data) > _LONGEST_SHOWN else text)
