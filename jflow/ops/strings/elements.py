"""Working through an array of strings one element at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jflow.graph.context import Array

_LONGEST_SHOWN = 80


def each(function: Callable[[Any], Any], x: Array, dtype: Any = object) -> np.ndarray:
    return np.fromiter(map(function, x.ravel().tolist()), dtype, x.size).reshape(x.shape)


def strings(items: Sequence[bytes], shape: Any = -1) -> np.ndarray:
    return np.array(items, object).reshape(shape)


def decoded(data: bytes) -> str:
    """Read UTF-8 in such a way that `encoded` gives back even the bytes that are not valid."""
    return data.decode("utf-8", "surrogateescape")


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def quoted(data: bytes) -> str:
    """Show the start of a string in a message."""
    text = data[:_LONGEST_SHOWN].decode("utf-8", "replace")
    return repr(text + "..." if len(data) > _LONGEST_SHOWN else text)
