"""Hash buckets and fingerprints, bit for bit as in TensorFlow: trained embeddings need that."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.formats.fingerprint import fingerprint64
from jflow.formats.hashes import murmur64, siphash
from jflow.graph import raw, shape_rules
from jflow.graph.arguments import renamed
from jflow.graph.context import Array, Context
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape, unchanged
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.strings.elements import each, quoted

no_gradient("StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong")


class _Remembered(dict[bytes, int]):
    """The hashes of recent short strings. Categorical values recur, and hashing costs far more."""

    _LONGEST, _MOST = 128, 1 << 17

    def __init__(self, function: Callable[[bytes], int]) -> None:
        self._function = function

    def __missing__(self, data: bytes) -> int:
        value = self._function(data)
        if len(self) >= self._MOST:
            self.clear()
        if len(data) <= self._LONGEST:
            self[data] = value
        return value


_FINGERPRINTS, _MURMURS = _Remembered(fingerprint64), _Remembered(murmur64)


def fingerprints(x: Array) -> np.ndarray:
    return each(_FINGERPRINTS.__getitem__, x, np.uint64)


def _buckets(hashes: np.ndarray, count: int) -> Array:
    return (hashes % np.uint64(count)).astype(np.int64)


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
    return _buckets(each(_MURMURS.__getitem__, x, np.uint64), num_buckets)


def string_to_hash_bucket_strong(
    input: TensorLike, num_buckets: int, key: Any, name: str | None = None
) -> Tensor:
    """Give each string's SipHash modulo `num_buckets`, under a `key` of two integers."""
    return raw.StringToHashBucketStrong(input, num_buckets=num_buckets, key=key, name=name)


@kernel("StringToHashBucketStrong", shape=unchanged, elementwise=True)
def _strong_buckets(cx: Context, x: Array, *, num_buckets: int, key: tuple[int, ...]) -> Array:
    cx.require(len(key) == 2, f"needs a key of two integers, not {list(key)}.")
    return _buckets(each(functools.partial(siphash, key=key), x, np.uint64), num_buckets)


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
        rows = np.array([fingerprint64(row.tobytes()) for row in rows], np.uint64)
    return rows.reshape(-1, 1).view(np.uint8)
