"""The 64-bit fingerprint of FarmHash (Pike, 2014), by which TensorFlow puts strings in buckets.

Its Python bindings take one string a call, which costs more than this does on arrays.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jflow.formats.words import MASK, Word, Words, hash_all

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_PATHS = np.searchsorted([0, 3, 7, 16, 32], np.arange(65))


def fingerprints(strings: Sequence[bytes]) -> np.ndarray:
    return hash_all(_fingerprint, _path_of, strings)


def _path_of(sizes: np.ndarray) -> np.ndarray:
    return _PATHS.take(sizes, mode="clip") + (np.maximum(sizes - 1, 0) >> 6)


# Python's integers do not wrap. Sums and products are left to grow, and are reduced wherever
# their high bits could move down.


def _rotate(x: Word, bits: int) -> Word:
    x = x & MASK
    return x >> bits | x << 64 - bits


def _fold(x: Word) -> Word:
    x = x & MASK
    return x ^ x >> 47


def _mix(u: Word, v: Word, multiplier: Word) -> Word:
    return _fold((v ^ _fold((u ^ v) * multiplier)) * multiplier) * multiplier & MASK


def _fingerprint(words: Words[Word]) -> Word:
    if words.typical_size > 64:
        return _long(words)
    multiplier = words.size * 2 + _K2
    return _short(words, multiplier) if words.typical_size <= 16 else _medium(words, multiplier)


def _short(words: Words[Word], multiplier: Word) -> Word:
    size, read = words.size, words.read
    if words.typical_size >= 8:
        a, b = read(0) + _K2, read(size - 8)
        return _mix(_rotate(b, 37) * multiplier + a, (_rotate(a, 25) + b) * multiplier, multiplier)
    if words.typical_size >= 4:
        return _mix(size + (read(0, 4) << 3), read(size - 4, 4), multiplier)
    if words.typical_size:
        low, high = read(0, 1) + (read(size >> 1, 1) << 8), size + (read(size - 1, 1) << 2)
        return _fold(low * _K2 ^ high * _K0) * _K2 & MASK
    return multiplier


def _medium(words: Words[Word], multiplier: Word) -> Word:
    size, read = words.size, words.read
    a = read(0) * (_K1 if words.typical_size <= 32 else _K2)
    b, c, d = read(8), read(size - 8) * multiplier, read(size - 16)
    y = _rotate(a + b, 43) + _rotate(c, 30) + d * _K2
    z = _mix(y, a + _rotate(b + _K2, 18) + c, multiplier)
    if words.typical_size <= 32:
        return z
    e, f = read(16) * multiplier, read(24)
    g, h = (y + read(size - 32)) * multiplier, (z + read(size - 24)) * multiplier
    return _mix(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, multiplier)


def _absorb(block: list[Word], a: Word, b: Word) -> tuple[Word, Word]:
    a = a + block[0]
    total = a + block[1] + block[2]
    b = _rotate(b + a + block[3], 21) + _rotate(total, 44) + a
    return (total + block[3]) & MASK, b & MASK


def _round(
    state: Sequence[Word],
    words: Words[Word],
    start: Word | int,
    multiplier: Word | int,
    weight: int,
) -> Sequence[Word]:
    (x, y, z, v0, v1, w0, w1), block = state, [words.read(start + at) for at in range(0, 64, 8)]
    x = _rotate(x + y + v0 + block[1], 37) * multiplier ^ w1 * weight
    y = _rotate(y + v1 + block[6], 42) * multiplier + v0 * weight + block[5]
    z = _rotate(z + w0, 33) * multiplier
    v0, v1 = _absorb(block[:4], v1 * multiplier, x + w0)
    w0, w1 = _absorb(block[4:], z + w1, y + block[2])
    return z, y, x, v0, v1, w0, w1


def _long(words: Words[Word]) -> Word:
    zero = words.size * 0
    x, y = words.read(0) + (81 * _K2 & MASK), zero + (81 * _K1 + 113 & MASK)
    state: Sequence[Word] = x, y, _fold(y * _K2 + 113) * _K2, zero, zero, zero, zero
    for start in range(0, words.typical_size - 64, 64):
        state = _round(state, words, start, _K1, 1)
    x, y, z, v0, v1, w0, w1 = state
    multiplier = (z & 0xFF) * 2 + _K1
    w0 = w0 + (words.size - 1) % 64
    state = x, y, z, v0 + w0, v1, v0 + 2 * w0, w1
    x, y, z, v0, v1, w0, w1 = _round(state, words, words.size - 64, multiplier, 9)
    low, high = _mix(v0, w0, multiplier), _mix(v1, w1, multiplier)
    return _mix(low + _fold(y) * _K0 + z, high + x, multiplier)
