"""CRC32C, which guards every block of TensorFlow's tables, bundles and record files."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np


@functools.cache
def extender() -> Callable[[int, bytes | np.ndarray], int]:
    """Give the function that continues a checksum over contiguous bytes."""
    import google_crc32c  # A program that touches no such file runs without it.

    return google_crc32c.extend


def crc32c(data: bytes | np.ndarray, start: int = 0) -> int:
    """Checksum bytes or an array's memory, continuing from the checksum `start`."""
    if isinstance(data, np.ndarray):
        data = np.ascontiguousarray(data)
    return extender()(start, data)


def mask(checksum: int) -> int:
    """Rotate and offset a checksum, as files store it."""
    return ((checksum >> 15 | checksum << 17) + 0xA282EAD8) & 0xFFFFFFFF


def unmask(masked: int) -> int:
    rotated = (masked - 0xA282EAD8) & 0xFFFFFFFF
    return (rotated >> 17 | rotated << 15) & 0xFFFFFFFF


def masked_crc32c(data: bytes | np.ndarray) -> int:
    """Give the checksum that TensorFlow would store for `data`.

    >>> hex(masked_crc32c(b"123456789"))
    '0xc78ab0e5'
    """
    return mask(crc32c(data))
