"""Hash buckets and fingerprints, bit for bit as in TensorFlow: trained embeddings need that."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.formats import fingerprint as farmhash
from jflow.formats import hashes
from jflow.graph import raw, shape_rules
from jflow.graph.arguments import renamed
from jflow.graph.context import Array, Context
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape, unchanged
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.strings.elements import quoted

no_gradient("StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong")


class _Remembered(dict[bytes, int]):
    """The hashes of recent short strings, for batches that are too small to be hashed quickly."""

    _LONGEST, _MOST, _LARGEST_BATCH = 128, 1 << 17, 256

    def __init__(self, for_many: Callable[[list[bytes]], np.ndarray]) -> None:
        self._for_many = for_many

    def of(self, x: Array) -> np.ndarray:
        strings = x.ravel().tolist()
        if len(strings) > self._LARGEST_BATCH:
            return self._for_many(strings).reshape(x.shape)
        try:
            return np.array(list(map(self.get, strings)), np.uint64).reshape(x.shape)
        except TypeError:  # One of them is new.
            found = self._for_many(strings)
        if len(self) >= self._MOST:
            self.clear()
        self.update(pair for pair in zip(strings, found.tolist()) if len(pair[0]) <= self._LONGEST)
        return found.reshape(x.shape)


_FINGERPRINTS, _MURMURS = _Remembered(farmhash.fingerprints), _Remembered(hashes.murmurs)


def fingerprints(x: Array) -> np.ndarray:
    return _FINGERPRINTS.of(x)


def _buckets(found: np.ndarray, count: int) -> Array:
    # NumPy divides by a constant far faster than it takes a remainder.
    return np.asarray(found - found // np.uint64(count) * np.uint64(count)).view(np.int64)


def string_to_hash_bucket_fast(
    input: TensorLike, num_buckets: int, name: str | None = None
) -> Tensor:
    """Give each string's FarmHash fingerprint modulo `num_buckets`, the same in every process."""
    return raw.StringToHashBucketFast(input, num_buckets=num_buckets, name=name)


@kernel("StringToHashBucketFast", shape=unchanged, elementwise=True)
def _fast_buckets(cx: Context, x: Array, *, num_buckets: int) -> Array:
    return _buckets(fingerprints(x), num_buckets)


def string_to_hash_bucket(
    string_tensor: TensorLike = None,
    num_buckets: int | None = None,
    name: str | None = None,
    input: TensorLike = None,
) -> Tensor:
    """Hash strings to int64 below `num_buckets`, with other results than the `_fast` form."""
    texts = renamed("input", input, "string_tensor", string_tensor)
    return raw.StringToHashBucket(texts, num_buckets=num_buckets, name=name)


@kernel("StringToHashBucket", shape=unchanged, elementwise=True)
def _legacy_buckets(cx: Context, x: Array, *, num_buckets: int) -> Array:
    return _buckets(_MURMURS.of(x), num_buckets)


def string_to_hash_bucket_strong(
    input: TensorLike, num_buckets: int, key: Any, name: str | None = None
) -> Tensor:
    """Give each string's SipHash modulo `num_buckets`, under a `key` of two integers."""
    return raw.StringToHashBucketStrong(input, num_buckets=num_buckets, key=key, name=name)


@kernel("StringToHashBucketStrong", shape=unchanged, elementwise=True)
def _strong_buckets(cx: Context, x: Array, *, num_buckets: int, key: tuple[int, ...]) -> Array:
    cx.require(len(key) == 2, f"needs a key of two integers, not {list(key)}.")
    return _buckets(hashes.siphashes(x.ravel().tolist(), key).reshape(x.shape), num_buckets)


def fingerprint(
    data: TensorLike, method: TensorLike = "farmhash64", name: str | None = None
) -> Tensor:
    """Hash each entry of the first axis with FarmHash, giving uint8 of shape `[n, 8]`."""
    return raw.Fingerprint(data, method, name=name)


def _fingerprint_shape(data: Operand, method: Operand) -> Shape:
    shape_rules.with_rank(method, 0)
    rows = (shape_rules.with_rank_at_least(data, 1) or (None,))[0]
    return rows, None if method.value is None else 8


@kernel("Fingerprint", shape=_fingerprint_shape)
def _fingerprint(cx: Context, data: Array, method: Array) -> Array:
    cx.require(method == b"farmhash64", f"knows only 'farmhash64', not {quoted(method.item())}.")
    rows = fingerprints(data) if data.dtype == object else data
    if data.dtype != object or data.size != len(data):
        rows = farmhash.fingerprints([row.tobytes() for row in rows])
    return rows.reshape(-1, 1).view(np.uint8)
