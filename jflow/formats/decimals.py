"""Reading many decimal numbers from a buffer at once, to the bits that `float` and `int` give.

The last bytes of each number become a column of a matrix, so that NumPy works along its rows.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from jflow.formats.packed_strings import Packed

_PLUS, _MINUS, _POINT, _ZERO, _SPACE, _E = b"+-.0 e"
_LOWER_CASE = 0x20
_WIDEST = 24
_LARGEST_EXPONENT = 99
# A float holds each of these exactly, so that dividing by one rounds only once.
_EXACT_POWERS = np.array([float(10**n) for n in range(23)])
# So many numbers stay in the processor's cache.
_CHUNK = 16384


class _Plain(NamedTuple):
    """Numbers without an exponent. `point` is 1 for a last byte that is one, and 0 without any."""

    digits: np.ndarray
    point: np.ndarray
    is_negative: np.ndarray
    is_read: np.ndarray


def read_decimals(texts: Packed, is_integer: bool) -> tuple[np.ndarray, np.ndarray]:
    """Give int64 or float64 values, and say which were read. The others may still be valid."""
    padded = np.concatenate([np.zeros(_WIDEST, np.uint8), texts.data])
    read, count = _integers if is_integer else _floats, len(texts.starts)
    values, is_read = np.empty(count, np.int64 if is_integer else np.float64), np.empty(count, bool)
    for at in range(0, count, _CHUNK):
        part = slice(at, at + _CHUNK)
        values[part], is_read[part] = read(padded, texts.starts[part], texts.ends[part])
    return values, is_read


def _plain(padded: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> _Plain:
    data = padded[_WIDEST:]
    first = data.take(starts)
    if (is_space := first == _SPACE).any():
        first = data.take(starts := starts + is_space)
    is_negative = first == _MINUS
    sizes = np.maximum(ends - starts - (is_negative | (first == _PLUS)), 0)
    sizes = np.minimum(sizes, _WIDEST + 1).astype(np.uint8)
    width = min(max(int(sizes.max()) + 7 & -8, 8), _WIDEST)
    windows = np.ndarray(len(data), f"V{width}", padded, _WIDEST - width, (1,))
    rows = windows[ends].view(np.uint8).reshape(-1, width).T.copy()
    places = np.arange(width, 0, -1, np.uint8)[:, None]
    rows -= _ZERO
    rows *= (places <= sizes).view(np.uint8)
    is_point = (rows == (_POINT - _ZERO) % 256).view(np.uint8)
    points, point = is_point.sum(0, np.uint8), (is_point * places).max(0)
    rows *= is_point ^ 1
    is_read = (rows.max(0) <= 9) & (points <= 1) & (points < sizes) & (sizes <= width)
    if points.any():  # The digits before a point move up to close its gap.
        before = rows * (places > point - 1).view(np.uint8)
        rows -= before
        rows[1:] += before[:-1]
    for scale in np.uint8(10), np.uint16(100), np.uint32(10**4):
        rows = rows[::2] * scale + rows[1::2]
    digits = rows[0].astype(np.uint64)
    for eight_more in rows[1:]:
        is_read &= digits < 10**11
        digits = digits * 10**8 + eight_more
    return _Plain(digits, point, is_negative, is_read)


def _integers(
    padded: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    digits, point, is_negative, is_read = _plain(padded, starts, ends)
    values = digits.view(np.int64)
    return values * _signs(is_negative), is_read & (point == 0) & (values >= 0)


def _signs(is_negative: np.ndarray) -> np.ndarray:
    return 1 - 2 * is_negative.view(np.int8)


def _floats(
    padded: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    values, is_read = _scaled(_plain(padded, starts, ends), 0)
    if len(rest := (~is_read & (starts < ends)).nonzero()[0]):
        starts, ends, marks = starts[rest], ends[rest], starts[rest]
        for back in range(2, 6):
            is_mark = padded[_WIDEST - back :].take(ends) | _LOWER_CASE == _E
            marks = np.maximum(marks, (ends - back) * is_mark)
        exponents, has_exponent = _integers(padded, marks + 1, ends)
        values[rest], has_digits = _scaled(_plain(padded, starts, marks), exponents * has_exponent)
        is_read[rest] = has_digits & has_exponent & (padded[_WIDEST + 1 :].take(marks) != _SPACE)
    return values, is_read


def _scaled(number: _Plain, exponents: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
    digits, point, is_negative, is_read = number
    exponents = exponents - (point - (point > 0)).astype(np.int64)
    if digits.max() <= 2**53 and -len(_EXACT_POWERS) < exponents.min() <= exponents.max() <= 0:
        values = digits.view(np.int64) / _EXACT_POWERS.take(-exponents)
    else:
        powers = _powers_of_ten().take(exponents + _LARGEST_EXPONENT, 1, mode="clip")
        values, is_sure = _product(digits * is_read, *powers)
        is_read = is_read & is_sure & (abs(exponents) <= _LARGEST_EXPONENT)
    return values * _signs(is_negative), is_read


@functools.cache
def _powers_of_ten() -> np.ndarray:
    """Give a row of the floats that are nearest to the powers, and a row of what those lack."""
    powers = []
    for exponent in range(-_LARGEST_EXPONENT, _LARGEST_EXPONENT + 1):
        above, below = 10 ** max(exponent, 0), 10 ** max(-exponent, 0)
        top, bottom = (above / below).as_integer_ratio()
        powers.append((top / bottom, (above * bottom - top * below) / (below * bottom)))
    return np.array(powers).T.copy()


def _halves(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split each float into two of 26 bits, whose products are exact (Dekker, 1971)."""
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return high, x - high


def _product(
    digits: np.ndarray, power: np.ndarray, power_rest: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Multiply with 100 bits, and say where that leaves no doubt of how to round."""
    x = digits.astype(np.float64)
    rounded = x * power
    (a, b), (c, d) = _halves(x), _halves(power)
    rest = a * c - rounded + a * d + b * c + b * d
    rest += x * power_rest + (digits - x.astype(np.uint64)).view(np.int64) * power
    doubt = rounded * 2.0**-90
    low, high = rounded + (rest - doubt), rounded + (rest + doubt)
    return low, low == high
