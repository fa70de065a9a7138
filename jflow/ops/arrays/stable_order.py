"""A stable sort of integers in NumPy, whose own is ten times slower than its unstable one."""

from __future__ import annotations

import numpy as np

_LEAST_PACKED = 512


def stable_order(keys: np.ndarray) -> np.ndarray:
    """Give `keys.argsort(kind="stable")` for a vector of integers."""
    bits = len(keys).bit_length()
    if len(keys) < _LEAST_PACKED or keys.min() < 0 or int(keys.max()).bit_length() + bits > 63:
        return keys.argsort(kind="stable")
    # With its position in the low bits, no key equals another.
    packed = keys.astype(np.int64) << bits | np.arange(len(keys))
    packed.sort()
    return packed & ((1 << bits) - 1)
