"""Reading plain decimal numbers from spans of a buffer, to the bits that `float` and `int` give."""

from __future__ import annotations

import functools

import numpy as np

from jflow.formats.packed_strings import Packed
from jflow.platform.loops import loop, subroutine

_PLUS, _MINUS, _POINT, _ZERO, _SPACE, _E = b"+-.0 e"
_LOWER_CASE = 0x20
# One more digit on a number below this still fits in an int64.
_FULL = 10**17
_LARGEST_EXPONENT = 99


def is_worthwhile(count: int) -> bool:
    """Count so many strings for Python to convert, and say whether to read them here instead."""
    return count >= 200 and _read.earns(count // 8)


def read_decimals(texts: Packed, is_integer: bool) -> tuple[np.ndarray, np.ndarray]:
    """Give float64 or int64 values, and say which were read. The others are 0, and may be valid."""
    count = len(texts.starts)
    values, is_read = np.zeros(count, np.int64), np.zeros(count, bool)
    floats = values.view(np.float64)
    _read(*texts, _powers_of_ten(), is_integer, values, floats, is_read)
    return values if is_integer else floats, is_read


@functools.cache
def _powers_of_ten() -> np.ndarray:
    """Give each power as the nearest float and the rest."""
    powers = []
    for exponent in range(-_LARGEST_EXPONENT, _LARGEST_EXPONENT + 1):
        above, below = 10 ** max(exponent, 0), 10 ** max(-exponent, 0)
        top, bottom = (above / below).as_integer_ratio()
        powers.append((top / bottom, (above * bottom - top * below) / (below * bottom)))
    return np.array(powers)


@subroutine
def _halves(x: float) -> tuple[float, float]:
    """Split a float into two of 26 bits each, whose products are exact (Dekker, 1971)."""
    spread = x * 134217729.0
    high = spread - (spread - x)
    return high, x - high


@subroutine
def _product(digits: int, power: float, power_rest: float, doubt: float) -> tuple[float, bool]:
    """Multiply with 100 bits, and say whether a relative error of `doubt` would round alike."""
    x = float(digits)
    rounded = x * power
    (a, b), (c, d) = _halves(x), _halves(power)
    rest = a * c - rounded + a * d + b * c + b * d
    rest += x * power_rest + float(digits - int(x)) * power
    low, high = rounded + (rest - rounded * doubt), rounded + (rest + rounded * doubt)
    return low, low == high


@loop(steps=lambda data, starts, *_: 4 * len(starts))
def _read(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    powers: np.ndarray,
    is_integer: bool,
    integers: np.ndarray,
    floats: np.ndarray,
    is_read: np.ndarray,
) -> None:
    for index in range(len(starts)):
        at, end = int(starts[index]), int(ends[index])
        while at < end and data[np.uint64(at)] == _SPACE:
            at += 1
        if at == end:
            continue
        sign = int(data[np.uint64(at)])
        at += int(sign in (_MINUS, _PLUS))
        first, point, digits, dropped = at, -1, 0, 0
        while at < end:
            digit = int(data[np.uint64(at)]) - _ZERO
            if 0 <= digit <= 9 and digits < _FULL:
                digits = 10 * digits + digit
            elif 0 <= digit <= 9:
                dropped += 1
            elif digit == _POINT - _ZERO and point < 0:
                point = at
            else:
                break
            at += 1
        if at - first == int(point >= 0):
            continue
        if is_integer:
            if at == end and point < 0 and not dropped:
                integers[index], is_read[index] = -digits if sign == _MINUS else digits, True
            continue

        exponent = dropped - (at - point - 1 if point >= 0 else 0)
        if 2 <= end - at <= 5 and data[at] | _LOWER_CASE == _E:
            mark, written = int(data[at + 1]), 0
            at += 2 if mark in (_MINUS, _PLUS) and end - at > 2 else 1
            while at < end and 0 <= int(data[at]) - _ZERO <= 9:
                written, at = 10 * written + int(data[at]) - _ZERO, at + 1
            exponent += -written if mark == _MINUS else written
        if at == end and abs(exponent) <= _LARGEST_EXPONENT:
            row, doubt = exponent + _LARGEST_EXPONENT, 1.1 / _FULL if dropped else 2.0**-90
            value, is_sure = _product(digits, float(powers[row, 0]), float(powers[row, 1]), doubt)
            if is_sure:
                floats[index], is_read[index] = -value if sign == _MINUS else value, True
