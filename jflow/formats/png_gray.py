"""A colour PNG in gray, with the levels that libpng 1.6.37, and so TensorFlow, gives.

If the file states a gamma, the colours are mixed in linear light. Gammas are in units of 1e-5.
"""

from __future__ import annotations

import contextlib
import functools
import zlib

import numpy as np

_WEIGHTS = np.array([9797, 19234, 3737], np.uint32)  # Red, green and blue, in units of 2 ** -15.
_ONE, _SRGB_GAMMA = 100_000, 45_455
# The CRC-32 of each published sRGB profile. No other ICC profile has an effect.
_SRGB_PROFILES = (
    0x3B8772B9,
    0x427EBB21,
    0x306FD8AE,
    0xBBEF7812,
    0x5D5129CE,
    0x182EA552,
    0xF29E526D,
)
_SHORTEST_PROFILE_CHUNK, _LONGEST_SRGB_PROFILE = 92, 1 << 16


def luma(colour: np.ndarray, rounds: bool = False) -> np.ndarray:
    return (colour @ _WEIGHTS + (rounds << 14) >> 15).astype(colour.dtype)


def to_gray(colour: np.ndarray, chunks: list[tuple[bytes, bytes]], to_8_bits: bool) -> np.ndarray:
    """Mix the last axis of `colour`. The `chunks` are those before the palette and the pixels."""
    gamma, bits = _gamma(chunks), 8 * colour.itemsize
    if _is_linear(gamma) and _is_linear(_inverse(gamma)):
        return luma(colour, rounds=bits == 16)
    kept = 8
    if bits == 16:  # The tables leave out bits that the file or the result does not need.
        stated = max(dict(reversed(chunks)).get(b"sBIT", b"")[:3], default=0) or 16
        kept = min(max(stated, 8), 11 if to_8_bits else 16)
    shift = bits - kept
    linear = _power_table(_inverse(gamma), kept, bits).take(colour >> shift)
    mixed = _power_table(_inverse(_inverse(gamma)), kept, bits).take(luma(linear, True) >> shift)
    red, green, blue = np.moveaxis(colour, -1, 0)
    same = _rounding_table(kept) if bits == 16 and to_8_bits else _power_table(_ONE, kept, bits)
    return np.where((red == green) & (red == blue), same.take(red >> shift), mixed)


def _inverse(gamma: int) -> int:
    return int(_ONE**2 / gamma + 0.5)


def _is_linear(gamma: float) -> bool:
    return abs(gamma - _ONE) <= 5000


@functools.lru_cache(maxsize=16)
def _power_table(gamma: int, bits_in: int, bits_out: int) -> np.ndarray:
    levels = np.linspace(0, 1, 1 << bits_in) ** (1 if _is_linear(gamma) else gamma / _ONE)
    return (levels * ((1 << bits_out) - 1) + 0.5).astype(f"uint{bits_out}")


def _rounding_table(bits: int) -> np.ndarray:
    """Take each level to the 16-bit form of the nearest 8-bit one."""
    last_of_each = ((np.arange(255) * 257 + 128) * ((1 << bits) - 1) + 32768) // 65535
    return (last_of_each.searchsorted(np.arange(1 << bits)) * 257).astype(np.uint16)


def _gamma(chunks: list[tuple[bytes, bytes]]) -> int:
    """Read the chunks about colour, up to the first that is invalid or repeats another."""
    gamma, has_gamma, is_srgb = _ONE, False, False
    for kind, content in chunks:
        if kind == b"gAMA" and len(content) == 4:
            stated = int.from_bytes(content)
            if has_gamma or not 16 <= stated <= 625_000_000:
                break
            has_gamma = True
            if not is_srgb or _is_linear(gamma * _ONE / stated):
                gamma = stated
        elif kind == b"sRGB" and len(content) == 1:
            if is_srgb or content[0] > 3:
                break
            gamma, is_srgb = _SRGB_GAMMA, True
        elif kind == b"iCCP" and len(content) >= _SHORTEST_PROFILE_CHUNK:
            profile = _profile(content)
            if is_srgb or profile[16:20] != b"RGB " or profile[36:40] != b"acsp":
                break
            if zlib.crc32(profile) in _SRGB_PROFILES:
                gamma, is_srgb = _SRGB_GAMMA, True
        elif kind == b"cHRM" and len(content) == 32 and not _is_gamut(content):
            break
    return gamma


def _profile(content: bytes) -> bytes:
    with contextlib.suppress(zlib.error):
        return zlib.decompressobj().decompress(
            content.partition(b"\0")[2][1:], _LONGEST_SRGB_PROFILE
        )
    return b""


def _is_gamut(content: bytes) -> bool:
    """Tell whether white, red, green and blue are colours, with white among the other three."""
    points = np.frombuffer(content, ">u4").reshape(4, 2) / _ONE
    white, *primaries = np.column_stack([points, 1 - points.sum(1)])
    with contextlib.suppress(np.linalg.LinAlgError):
        shares = np.linalg.solve(np.transpose(primaries), white)
        return bool((points.sum(1) <= 1 + 1e-9).all() and (shares > 0).all())
    return False
