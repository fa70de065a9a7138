"""Base64 in the alphabet for URLs, which has `-` and `_`, on many strings."""

from __future__ import annotations

import binascii
import string
from collections.abc import Sequence

import numpy as np

from jflow.formats.packed_strings import PADDING, as_array, pack, unpack
from jflow.platform.loops import loop

_ALPHABET = (string.ascii_uppercase + string.ascii_lowercase + string.digits + "-_").encode()
_DIGITS = np.array([_ALPHABET.find(byte) for byte in range(256)], np.int64)
_PAD = ord("=")
_FROM_WEB = bytes.maketrans(b"-_+/", b"+/??")
_MANY = 100


def encode(items: Sequence[bytes], pad: bool) -> np.ndarray:
    lines = b"".join(map(binascii.b2a_base64, items)).replace(b"+", b"-").replace(b"/", b"_")
    return as_array((lines if pad else lines.replace(b"=", b"")).split(b"\n")[:-1])


def decode_one(item: bytes) -> bytes | None:
    """Give None for a string that is not base64, either with all its padding or with none."""
    bare = item.rstrip(b"=")
    padded = bare + b"=" * (-len(bare) % 4)
    try:
        data = binascii.a2b_base64(padded.translate(_FROM_WEB), strict_mode=True)
    except binascii.Error:
        return None
    return data if item in (bare, padded) else None


def decode(items: Sequence[bytes]) -> np.ndarray:
    """Give what `decode_one` gives for each string."""
    if len(items) >= _MANY and _decode.earns(len(items) * (len(items[0]) + 100) // 256):
        data, starts, ends = pack(items)
        out, bounds = np.empty(len(data) + PADDING, np.uint8), np.zeros(len(items) + 1, np.int64)
        if _decode(data, starts, ends, _DIGITS, out, bounds):
            return unpack(out, bounds[:-1], bounds[1:])
    return np.fromiter(map(decode_one, items), object, len(items))


@loop(steps=lambda data, *_: len(data))
def _decode(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    digits: np.ndarray,
    out: np.ndarray,
    bounds: np.ndarray,
) -> bool:
    used = 0
    for row in range(len(starts)):
        start, end = int(starts[row]), int(ends[row])
        if end > start and (end - start) % 4 == 0 and data[end - 1] == _PAD:
            end -= 2 if data[end - 2] == _PAD else 1
        if (end - start) % 4 == 1:
            return False
        for at in range(start, end, 4):
            bits = 0
            for place in range(4):  # A digit of -1 makes all the bits negative.
                digit = int(digits[data[np.uint64(at + place)]])
                bits |= digit << 18 - 6 * place if at + place < end else 0
            if bits < 0:
                return False
            for place in range(3):
                out[np.uint64(used + place)] = bits >> 16 - 8 * place & 0xFF
            used += min(end - at - 1, 3)
        bounds[row + 1] = used
    return True
