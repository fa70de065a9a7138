"""Where TensorFlow's dense hash table keeps each key. Its checkpoints hold the buckets."""

from __future__ import annotations

import functools
from collections.abc import Collection

from jflow.formats.hashes import murmur64

Key = int | bytes | tuple[int | bytes, ...]

_WORD = (1 << 64) - 1


def _hash(key: Key) -> int:
    if isinstance(key, tuple):
        hashes = list(map(_hash, key))
        return hashes[0] if len(hashes) == 1 else functools.reduce(_combine, hashes, 0)
    return murmur64(key) if isinstance(key, bytes) else key & _WORD


def _combine(a: int, b: int) -> int:
    return (a ^ (b + 0x9E3779B97F4A7800 + (a << 10) + (a >> 4))) & _WORD


def place(keys: Collection[Key], least: int, max_load: float) -> tuple[int, list[int]]:
    """Give a count of buckets that is enough, and the bucket of each key, by quadratic probing."""
    count = 1 << (least - 1).bit_length()
    while len(keys) > count * max_load:
        count *= 2
    taken: dict[int, None] = {}
    for key in keys:
        bucket, probes = _hash(key) % count, 0
        while bucket in taken:
            probes += 1
            bucket = (bucket + probes) % count
        taken[bucket] = None
    return count, list(taken)
