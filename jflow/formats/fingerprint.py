"""The 64-bit fingerprint of FarmHash (Pike, 2014), by which TensorFlow puts strings in buckets."""

from __future__ import annotations

import struct

_MASK = 2**64 - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F

# Python's integers do not wrap. Sums and products are left to grow, and are reduced wherever
# their high bits could move down.


def _rotate(x: int, bits: int) -> int:
    x &= _MASK
    return x >> bits | x << 64 - bits


def _fold(x: int) -> int:
    x &= _MASK
    return x ^ x >> 47


def _mix(u: int, v: int, multiplier: int) -> int:
    return _fold((v ^ _fold((u ^ v) * multiplier)) * multiplier) * multiplier & _MASK


def fingerprint64(data: bytes) -> int:
    size = len(data)
    if size <= 16:
        return _short(data, _K2 + 2 * size)
    return _medium(data, _K2 + 2 * size) if size <= 64 else _long(data)


def _short(data: bytes, multiplier: int) -> int:
    size = len(data)
    if size >= 8:
        a, b = struct.unpack("<2Q", data[:8] + data[-8:])
        a += _K2
        return _mix(_rotate(b, 37) * multiplier + a, (_rotate(a, 25) + b) * multiplier, multiplier)
    if size >= 4:
        a, b = struct.unpack("<2I", data[:4] + data[-4:])
        return _mix(size + (a << 3), b, multiplier)
    if size:
        low, high = data[0] + (data[size // 2] << 8), size + (data[-1] << 2)
        return _fold(low * _K2 ^ high * _K0) * _K2 & _MASK
    return _K2


def _medium(data: bytes, multiplier: int) -> int:
    a, b, d, c = struct.unpack("<4Q", data[:16] + data[-16:])
    a *= _K1 if len(data) <= 32 else _K2
    c *= multiplier
    y = _rotate(a + b, 43) + _rotate(c, 30) + d * _K2
    z = _mix(y, a + _rotate(b + _K2, 18) + c, multiplier)
    if len(data) <= 32:
        return z
    e, f, g, h = struct.unpack("<4Q", data[16:32] + data[-32:-16])
    e, g, h = e * multiplier, (y + g) * multiplier, (z + h) * multiplier
    return _mix(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, multiplier)


def _absorb(words: tuple[int, ...], a: int, b: int) -> tuple[int, int]:
    a += words[0]
    total = a + words[1] + words[2]
    b = _rotate(b + a + words[3], 21) + _rotate(total, 44) + a
    return (total + words[3]) & _MASK, b & _MASK


def _round(state: tuple[int, ...], block: bytes, multiplier: int, weight: int) -> tuple[int, ...]:
    (x, y, z, v0, v1, w0, w1), words = state, struct.unpack("<8Q", block)
    x = _rotate(x + y + v0 + words[1], 37) * multiplier ^ w1 * weight
    y = _rotate(y + v1 + words[6], 42) * multiplier + v0 * weight + words[5]
    z = _rotate(z + w0, 33) * multiplier
    v, w = _absorb(words[:4], v1 * multiplier, x + w0), _absorb(words[4:], z + w1, y + words[2])
    return z, y, x, *v, *w


def _long(data: bytes) -> int:
    y = 81 * _K1 + 113
    x = 81 * _K2 + int.from_bytes(data[:8], "little")
    state: tuple[int, ...] = x, y, _fold(y * _K2 + 113) * _K2, 0, 0, 0, 0
    for start in range(0, len(data) - 64, 64):
        state = _round(state, data[start : start + 64], _K1, 1)
    x, y, z, v0, v1, w0, w1 = state
    multiplier = _K1 + 2 * (z & 0xFF)
    w0 += (len(data) - 1) % 64
    state = x, y, z, v0 + w0, v1, v0 + 2 * w0, w1
    x, y, z, v0, v1, w0, w1 = _round(state, data[-64:], multiplier, 9)
    low, high = _mix(v0, w0, multiplier), _mix(v1, w1, multiplier)
    return _mix(low + _fold(y) * _K0 + z, high + x, multiplier)
