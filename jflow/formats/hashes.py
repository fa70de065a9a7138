"""The hashes behind TensorFlow's legacy and keyed string buckets."""

from __future__ import annotations

import struct

import numpy as np

from jflow.formats.words import MASK, Hash, Word, Words
from jflow.platform.loops import loop, subroutine

_MURMUR, _MURMUR_SEED = 0xC6A4A7935BD1E995, 0xDECAFCAFFE
_SIP_START = struct.unpack(">4Q", b"somepseudorandomlygeneratedbytes")


@subroutine
def _rest(words: Words, start: Word, size: Word, typical: int) -> Word:
    """Read the bytes after the last whole word."""
    return words[start + (typical & -8)] & (1 << 8 * (size & 7)) - 1


@subroutine
def _fold(x: Word) -> Word:
    return x ^ x >> 47 & 0x1FFFF


@subroutine
def _murmur(words: Words, start: Word, end: Word, size: Word, typical: int) -> Word:
    state = size * _MURMUR & MASK ^ _MURMUR_SEED
    for offset in range(0, typical - 7, 8):
        state = (state ^ _fold(words[start + offset] * _MURMUR) * _MURMUR) * _MURMUR & MASK
    if typical & 7:
        state = (state ^ _rest(words, start, size, typical)) * _MURMUR
    return _fold(_fold(state) * _MURMUR) & MASK


@loop(steps=lambda words, *_: len(words) // 8)
def _murmur_each(words: Words, starts: np.ndarray, ends: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(out)):
        start, end = int(starts[at]), int(ends[at])
        out[at] = _murmur(words, start, end, end - start, end - start)


MURMUR = Hash(_murmur, _murmur_each, lambda sizes: (sizes >> 3) + (sizes + 7 >> 3))
"""MurmurHash64A (Appleby, 2008), with TensorFlow's seed."""


@subroutine
def _rotate(x: Word, bits: int) -> Word:
    return x << bits & MASK | x >> 64 - bits & (1 << bits) - 1


@subroutine
def _sip_rounds(count: int, a: Word, b: Word, c: Word, d: Word) -> tuple[Word, Word, Word, Word]:
    for _ in range(count):
        a, c = a + b, c + d
        b, d = _rotate(b, 13) ^ a, _rotate(d, 16) ^ c
        a, c = _rotate(a, 32) + d, c + b
        b, d = _rotate(b, 17) ^ c, _rotate(d, 21) ^ a
        c = _rotate(c, 32)
    return a, b, c, d


@subroutine
def _siphash(
    words: Words, start: Word, end: Word, size: Word, typical: int, key: tuple[Word, ...]
) -> Word:
    low, high = size * 0 + key[0], size * 0 + key[1]
    a, b = low ^ _SIP_START[0], high ^ _SIP_START[1]
    c, d = low ^ _SIP_START[2], high ^ _SIP_START[3]
    for offset in range(0, typical - 7, 8):
        word = words[start + offset]
        a, b, c, d = _sip_rounds(2, a, b, c, d ^ word)
        a, b, d = (a ^ word) & MASK, b & MASK, d & MASK
    last = _rest(words, start, size, typical) | (size & 0xFF) << 56
    a, b, c, d = _sip_rounds(2, a, b, c, d ^ last)
    a, b, c, d = _sip_rounds(4, a ^ last, b, c ^ 0xFF, d)
    return (a ^ b ^ c ^ d) & MASK


@loop(steps=lambda words, *_: len(words))
def _siphash_each(
    words: Words, starts: np.ndarray, ends: np.ndarray, out: np.ndarray, key: tuple[Word, ...]
) -> None:
    for at in range(len(out)):
        start, end = int(starts[at]), int(ends[at])
        out[at] = _siphash(words, start, end, end - start, end - start, key)


def siphash(key: tuple[int, ...]) -> Hash:
    """SipHash-2-4 (Aumasson and Bernstein, 2012), for a key of two 64-bit words."""
    words = tuple(word & MASK for word in key)
    return Hash(_siphash, _siphash_each, lambda sizes: sizes >> 3, words, cost=4)
