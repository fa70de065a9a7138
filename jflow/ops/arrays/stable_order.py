"""A stable sort of integers by one unstable sort, which NumPy and XLA do many times faster."""

from __future__ import annotations

import numpy as np

from jflow.graph.context import Array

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


def traced_sort(keys: Array, is_narrow: bool = False) -> tuple[Array, Array]:
    """Give a vector sorted, and its stable order. `is_narrow` says that 32 bits hold each key."""
    from jax import lax

    places = lax.iota(np.int32, keys.size)

    def packed() -> tuple[Array, Array]:
        both = lax.sort(keys.astype(np.int64) << 32 | places, is_stable=False)
        return (both >> 32).astype(keys.dtype), both.astype(np.int32)

    def general() -> tuple[Array, Array]:
        return tuple(lax.sort((keys, places), is_stable=True))

    if keys.dtype.kind != "i":
        return general()
    if is_narrow or keys.dtype.itemsize <= 4:
        return packed()
    return lax.cond((keys == keys.astype(np.int32)).all(), packed, general)
