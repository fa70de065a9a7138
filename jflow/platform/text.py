"""`tf.compat`: moving between text, bytes and paths."""

from __future__ import annotations

import numbers
import os
from typing import Any

import numpy as np

integral_types = (numbers.Integral, np.integer)
real_types = (numbers.Real, np.integer, np.floating)
complex_types = (numbers.Complex, np.number)
bytes_or_text_types = (bytes, str)


def as_bytes(bytes_or_text: Any, encoding: str = "utf-8") -> bytes:
    """Encode text, by default as UTF-8, and pass bytes through; other types are an error."""
    if type(bytes_or_text) is bytes:
        return bytes_or_text
    if isinstance(bytes_or_text, (bytes, bytearray)):
        return bytes(bytes_or_text)
    return as_text(bytes_or_text).encode(encoding)


def as_text(bytes_or_text: Any, encoding: str = "utf-8") -> str:
    if isinstance(bytes_or_text, bytes):
        return bytes_or_text.decode(encoding)
    if not isinstance(bytes_or_text, str):
        raise TypeError(f"Expected bytes or a string, not {bytes_or_text!r}.")
    return bytes_or_text


def as_str_any(value: Any) -> str:
    return as_text(value) if isinstance(value, bytes) else str(value)


def path_to_str(path: Any) -> Any:
    """Turn a path object into a string, and return anything else as it is."""
    return os.fsdecode(path) if isinstance(path, os.PathLike) else path
