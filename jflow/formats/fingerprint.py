"""The 64-bit fingerprint of FarmHash (Pike, 2014), by which TensorFlow puts strings in buckets.

Its Python bindings take one string a call, which costs more than this does on many.
"""

from __future__ import annotations

import numpy as np

from jflow.formats.words import MASK, Hash, Word, Words
from jflow.platform.loops import loop, subroutine

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_SEEDS = 81 * _K2 & MASK, 81 * _K1 + 113 & MASK
_PATHS = np.searchsorted([0, 3, 7, 16, 32], np.arange(65))


@subroutine
def _rotate(x: Word, bits: int) -> Word:
    return x >> bits & (1 << 64 - bits) - 1 | x << 64 - bits


@subroutine
def _fold(x: Word) -> Word:
    return x ^ x >> 47 & 0x1FFFF


@subroutine
def _mix(u: Word, v: Word, multiplier: Word) -> Word:
    return _fold((v ^ _fold((u ^ v) * multiplier)) * multiplier) * multiplier & MASK


@subroutine
def _short(words: Words, start: Word, end: Word, size: Word, typical: int) -> Word:
    multiplier = size * 2 + _K2
    if typical >= 8:
        a, b = words[start] + _K2, words[end - 8]
        return _mix(_rotate(b, 37) * multiplier + a, (_rotate(a, 25) + b) * multiplier, multiplier)
    if typical >= 4:
        first, last = words[start] & 0xFFFFFFFF, words[end - 4] & 0xFFFFFFFF
        return _mix(size + (first << 3), last, multiplier)
    if typical:
        low = (words[start] & 0xFF) + ((words[start + end >> 1] & 0xFF) << 8)
        high = size + ((words[end - 1] & 0xFF) << 2)
        return _fold(low * _K2 ^ high * _K0) * _K2 & MASK
    return multiplier


@subroutine
def _medium(words: Words, start: Word, end: Word, size: Word, typical: int) -> Word:
    multiplier = size * 2 + _K2
    a = words[start] * (_K1 if typical <= 32 else _K2)
    b, c, d = words[start + 8], words[end - 8] * multiplier, words[end - 16]
    y = _rotate(a + b, 43) + _rotate(c, 30) + d * _K2
    z = _mix(y, a + _rotate(b + _K2, 18) + c, multiplier)
    if typical <= 32:
        return z
    e, f = words[start + 16] * multiplier, words[start + 24]
    g, h = (y + words[end - 32]) * multiplier, (z + words[end - 24]) * multiplier
    return _mix(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, multiplier)


@subroutine
def _absorb(words: Words, at: Word, a: Word, b: Word) -> tuple[Word, Word]:
    a, last = a + words[at], words[at + 24]
    total = a + words[at + 8] + words[at + 16]
    return total + last & MASK, _rotate(b + a + last, 21) + _rotate(total, 44) + a & MASK


@subroutine
def _round(
    state: tuple[Word, ...], words: Words, at: Word, multiplier: Word, weight: int
) -> tuple[Word, ...]:
    x, y, z, v0, v1, w0, w1 = state
    x = _rotate(x + y + v0 + words[at + 8], 37) * multiplier ^ w1 * weight
    y = _rotate(y + v1 + words[at + 48], 42) * multiplier + v0 * weight + words[at + 40]
    z = _rotate(z + w0, 33) * multiplier
    v0, v1 = _absorb(words, at, v1 * multiplier, x + w0)
    w0, w1 = _absorb(words, at + 32, z + w1, y + words[at + 16])
    return z & MASK, y & MASK, x & MASK, v0, v1, w0, w1


@subroutine
def _long(words: Words, start: Word, end: Word, size: Word, typical: int) -> Word:
    zero = words[start] * 0
    x, y = zero + words[start] + _SEEDS[0], zero + _SEEDS[1]
    state: tuple[Word, ...] = x, y, _fold(y * _K2 + 113) * _K2, zero, zero, zero, zero
    for offset in range(0, typical - 64, 64):
        state = _round(state, words, start + offset, _K1, 1)
    x, y, z, v0, v1, w0, w1 = state
    multiplier = (z & 0xFF) * 2 + _K1
    w0 = w0 + (size - 1 & 63)
    state = x, y, z, v0 + w0, v1, v0 + 2 * w0, w1
    x, y, z, v0, v1, w0, w1 = _round(state, words, end - 64, multiplier, 9)
    low, high = _mix(v0, w0, multiplier), _mix(v1, w1, multiplier)
    return _mix(low + _fold(y) * _K0 + z, high + x, multiplier)


@subroutine
def _fingerprint(words: Words, start: Word, end: Word, size: Word, typical: int) -> Word:
    if typical <= 16:
        return _short(words, start, end, size, typical)
    if typical <= 64:
        return _medium(words, start, end, size, typical)
    return _long(words, start, end, size, typical)


@loop(steps=lambda words, *_: len(words) // 4)
def _fingerprint_each(words: Words, starts: np.ndarray, ends: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(out)):
        start, end = int(starts[at]), int(ends[at])
        out[at] = _fingerprint(words, start, end, end - start, end - start)


def _path_of(sizes: np.ndarray) -> np.ndarray:
    return _PATHS.take(sizes, mode="clip") + (np.maximum(sizes - 1, 0) >> 6)


FARMHASH = Hash(_fingerprint, _fingerprint_each, _path_of)
