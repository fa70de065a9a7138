"""The hashes behind TensorFlow's legacy and keyed string buckets."""

from __future__ import annotations

import struct

_MASK = 2**64 - 1
_MURMUR = 0xC6A4A7935BD1E995
_SIP_START = struct.unpack(">4Q", b"somepseudorandomlygeneratedbytes")


def _words(data: bytes) -> tuple[tuple[int, ...], int]:
    """Read the whole 64-bit words, and the bytes left over as one more."""
    count = len(data) // 8
    return struct.unpack_from(f"<{count}Q", data), int.from_bytes(data[8 * count :], "little")


def murmur64(data: bytes, seed: int = 0xDECAFCAFFE) -> int:
    """MurmurHash64A (Appleby, 2008), with TensorFlow's seed."""
    words, rest = _words(data)
    state = seed ^ len(data) * _MURMUR & _MASK
    for word in words:
        product = word * _MURMUR & _MASK
        state = (state ^ (product ^ product >> 47) * _MURMUR) * _MURMUR & _MASK
    if len(data) % 8:
        state = (state ^ rest) * _MURMUR & _MASK
    state = (state ^ state >> 47) * _MURMUR & _MASK
    return state ^ state >> 47


def _rotate(x: int, bits: int) -> int:
    return x << bits & _MASK | x >> 64 - bits


def _sip_rounds(count: int, a: int, b: int, c: int, d: int) -> tuple[int, int, int, int]:
    for _ in range(count):
        a, c = a + b & _MASK, c + d & _MASK
        b, d = _rotate(b, 13) ^ a, _rotate(d, 16) ^ c
        a, c = _rotate(a, 32) + d & _MASK, c + b & _MASK
        b, d = _rotate(b, 17) ^ c, _rotate(d, 21) ^ a
        c = _rotate(c, 32)
    return a, b, c, d


def siphash(data: bytes, key: tuple[int, ...]) -> int:
    """SipHash-2-4 (Aumasson and Bernstein, 2012), for a key of two 64-bit words."""
    words, rest = _words(data)
    a, b, c, d = (start ^ word & _MASK for start, word in zip(_SIP_START, key * 2))
    for word in (*words, rest | len(data) % 256 << 56):
        a, b, c, d = _sip_rounds(2, a, b, c, d ^ word)
        a ^= word
    a, b, c, d = _sip_rounds(4, a, b, c ^ 0xFF, d)
    return a ^ b ^ c ^ d
