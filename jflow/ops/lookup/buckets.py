"""Where TensorFlow's dense hash table keeps each key. Its checkpoints hold the buckets."""

from __future__ import annotations

import numpy as np

from jflow.formats.hashes import MURMUR
from jflow.platform.loops import loop

# A table is exported far less often than a batch comes, so it must be larger to start Numba.
_KEYS_PER_STEP = 50


def _hashes(keys: np.ndarray) -> np.ndarray:
    if keys.dtype.hasobject:
        parts = MURMUR.of_strings(keys.ravel().tolist()).reshape(keys.shape)
    else:
        parts = keys.astype(np.int64).view(np.uint64)
    if keys.shape[1] == 1:
        return parts[:, 0]
    found = np.zeros(len(keys), np.uint64)
    for part in parts.T:
        found ^= part + 0x9E3779B97F4A7800 + (found << 10) + (found >> 4)
    return found


def place(keys: np.ndarray, least: int, max_load: float) -> tuple[int, np.ndarray]:
    """Give a count of buckets that is enough, and the bucket of each row of `keys`."""
    count = 1 << (least - 1).bit_length()
    while len(keys) > count * max_load:
        count *= 2
    buckets = (_hashes(keys) & count - 1).view(np.int64)
    _probe_quadratically(buckets, np.zeros(count, bool))
    return count, buckets


@loop(steps=lambda buckets, is_taken: len(buckets) // _KEYS_PER_STEP)
def _probe_quadratically(buckets: np.ndarray, is_taken: np.ndarray) -> None:
    for at in range(len(buckets)):
        bucket, probes = int(buckets[at]), 0
        while is_taken[bucket]:
            probes += 1
            bucket = (bucket + probes) % len(is_taken)
        buckets[at], is_taken[bucket] = bucket, True
