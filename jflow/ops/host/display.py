"""Tensors as text, in the two styles of TensorFlow's runtime."""

from __future__ import annotations

from typing import Any

import numpy as np

_ESCAPES = {
    **{code: f"\\{code:03o}" for code in (*range(32), *range(127, 256))},
    **{ord(character): "\\" + name for character, name in zip("\n\r\t\"'\\", "nrt\"'\\")},
}


def _float(value: Any) -> str:
    """Use few digits if they give back the same number, and otherwise enough that do."""
    number, (few, enough) = float(value), (15, 17) if value.dtype == np.float64 else (6, 9)
    text = f"{number:.{few}g}"
    parsed = float(text) if few == 15 else float(np.float32(text))
    return text if parsed == number else f"{number:.{enough}g}"


def _element(value: Any, quote: str = "") -> str:
    if isinstance(value, bytes):
        return quote + value.decode("latin-1").translate(_ESCAPES) + quote
    if isinstance(value, np.bool_ | np.integer):
        return str(int(value))
    if isinstance(value, np.complexfloating):
        return f"({_float(value.real)},{_float(value.imag)})"
    return _float(value) if isinstance(value, np.generic) else str(value)


def first_entries(value: Any, count: int) -> str:
    """Show the first `count` elements, or all if that is negative, as Print and Assert do.

    >>> first_entries(np.arange(6).reshape(2, 3), 5)
    '[0 1 2][3 4...]...'
    """
    array = np.asarray(value)
    count = array.size if count < 0 else count
    return _first(np.atleast_1d(array), count) + ("..." if count < array.size else "")


def _first(array: np.ndarray, count: int, nested: bool = False) -> str:
    if not array.size:
        return ""
    if array.ndim == 1:
        cut = "..." if nested and count < array.size else ""
        return " ".join(map(_element, array[:count])) + cut
    remaining = range(count, 0, -array[0].size)
    return "".join(f"[{_first(row, left, True)}]" for row, left in zip(array, remaining))


def edges(value: Any, count: int, depth: int = 1) -> str:
    """Show `count` elements at both ends of each axis, or all if negative, as tf.print does.

    >>> edges(np.arange(10), 2)
    '[0 1 ... 8 9]'
    """
    if np.ndim(value) == 0:
        return _element(value[()] if isinstance(value, np.ndarray) else value, '"')
    if not value.size:
        return "[]"
    cut = 0 <= 2 * count < len(value)
    rows = [*value[:count], *value[len(value) - count :]] if cut else value
    parts = [edges(row, count, depth + 1) for row in rows]
    if cut:
        parts.insert(count, "...")
    separator = " " if value.ndim == 1 else "\n" * (value.ndim - 1) + " " * depth
    return f"[{separator.join(parts)}]"
