"""The hashes behind TensorFlow's legacy and keyed string buckets."""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterator, Sequence

import numpy as np

from jflow.formats.words import MASK, OneString, Word, Words, hash_all

_MURMUR, _MURMUR_SEED = 0xC6A4A7935BD1E995, 0xDECAFCAFFE
_SIP_START = struct.unpack(">4Q", b"somepseudorandomlygeneratedbytes")


def murmur64(data: bytes) -> int:
    return _murmur(OneString(data))


def murmurs(strings: Sequence[bytes]) -> np.ndarray:
    """MurmurHash64A (Appleby, 2008), with TensorFlow's seed."""
    return hash_all(_murmur, lambda sizes: (sizes >> 3) + (sizes + 7 >> 3), strings)


def siphashes(strings: Sequence[bytes], key: tuple[int, ...]) -> np.ndarray:
    """SipHash-2-4 (Aumasson and Bernstein, 2012), for a key of two 64-bit words."""
    return hash_all(functools.partial(_siphash, key=key), lambda sizes: sizes >> 3, strings)


def _whole_words(words: Words[Word]) -> Iterator[Word]:
    return map(words.read, range(0, words.typical_size - 7, 8))


def _rest(words: Words[Word]) -> Word:
    return words.read(words.typical_size // 8 * 8, words.size & 7)


def _murmur(words: Words[Word]) -> Word:
    state = words.size * _MURMUR & MASK ^ _MURMUR_SEED
    for word in _whole_words(words):
        product = word * _MURMUR & MASK
        state = (state ^ (product ^ product >> 47) * _MURMUR) * _MURMUR & MASK
    if words.typical_size % 8:
        state = (state ^ _rest(words)) * _MURMUR & MASK
    state = (state ^ state >> 47) * _MURMUR & MASK
    return state ^ state >> 47


def _rotate(x: Word, bits: int) -> Word:
    return x << bits & MASK | x >> 64 - bits


def _sip_rounds(count: int, a: Word, b: Word, c: Word, d: Word) -> tuple[Word, Word, Word, Word]:
    for _ in range(count):
        a, c = a + b & MASK, c + d & MASK
        b, d = _rotate(b, 13) ^ a, _rotate(d, 16) ^ c
        a, c = _rotate(a, 32) + d & MASK, c + b & MASK
        b, d = _rotate(b, 17) ^ c, _rotate(d, 21) ^ a
        c = _rotate(c, 32)
    return a, b, c, d


def _siphash(words: Words[Word], key: tuple[int, ...]) -> Word:
    zero = words.size * 0
    a, b, c, d = (zero + (start ^ word & MASK) for start, word in zip(_SIP_START, key * 2))
    for word in (*_whole_words(words), _rest(words) | words.size % 256 << 56):
        a, b, c, d = _sip_rounds(2, a, b, c, d ^ word)
        a = a ^ word
    a, b, c, d = _sip_rounds(4, a, b, c ^ 0xFF, d)
    return a ^ b ^ c ^ d
