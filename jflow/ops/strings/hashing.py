"""Hash buckets and fingerprints, bit for bit as in TensorFlow: trained embeddings need that."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from jflow.formats.fingerprint import FARMHASH
from jflow.formats.hashes import MURMUR, siphash
from jflow.formats.packed_strings import PADDING, Packed
from jflow.formats.words import Hash
from jflow.graph import raw, shape_rules
from jflow.graph.arguments import renamed
from jflow.graph.context import Array, Context
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape, unchanged
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.strings.elements import quoted

no_gradient("StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong")

_LEAST_DIVIDED = 512


class _Remembered(dict[bytes, bytes]):
    """The hashes of recent short strings, for batches that are too small to be hashed quickly."""

    _LONGEST, _MOST, _LARGEST_BATCH, _MOST_ADDED = 128, 1 << 17, 2048, 64

    def __init__(self, function: Hash) -> None:
        self._hash = function

    def of(self, x: Array) -> np.ndarray:
        if x.size > self._LARGEST_BATCH:
            return self._hash.of_strings(x.ravel()).reshape(x.shape)
        strings = x.ravel().tolist()
        if len(strings) > self._MOST_ADDED and self.keys().isdisjoint(strings[-3:]):
            return self._learn(strings, len(strings) // 32).reshape(x.shape)
        known = [*map(self.get, strings)]
        try:
            found = np.frombuffer(bytearray().join(known), np.uint64)  # type: ignore[arg-type]
        except TypeError:  # One of them is new.
            found = self._completed(strings, known)
        return found.reshape(x.shape)

    def _completed(self, strings: list[bytes], known: list[bytes | None]) -> np.ndarray:
        new = [at for at, each in enumerate(known) if each is None]
        found = np.frombuffer(bytearray().join([each or bytes(8) for each in known]), np.uint64)
        found[new] = self._learn([strings[at] for at in new], self._MOST_ADDED)
        return found

    def _learn(self, strings: list[bytes], count: int) -> np.ndarray:
        """Hash the strings, and remember only the first few, since none may come again."""
        found = self._hash.of_strings(strings)
        if len(self) >= self._MOST:
            self.clear()
        pairs = zip(strings, found[:count].view("V8").tolist())
        self.update([pair for pair in pairs if len(pair[0]) <= self._LONGEST])
        return found


_FINGERPRINTS, _MURMURS = _Remembered(FARMHASH), _Remembered(MURMUR)


@functools.lru_cache(8)
def _siphashes(key: tuple[int, ...]) -> _Remembered:
    return _Remembered(siphash(key))


def fingerprints(x: Array) -> np.ndarray:
    return _FINGERPRINTS.of(x)


def in_buckets(hashes: np.ndarray, count: int) -> Array:
    """Give unsigned hashes modulo `count`, as int64."""
    if hashes.size < _LEAST_DIVIDED:
        return np.asarray(hashes % count).view(np.int64)
    # NumPy divides by a constant far faster than it takes a remainder.
    return (hashes - hashes // count * count).view(np.int64)


def string_to_hash_bucket_fast(
    input: TensorLike, num_buckets: int, name: str | None = None
) -> Tensor:
    """Give each string's FarmHash fingerprint modulo `num_buckets`, the same in every process."""
    return raw.StringToHashBucketFast(input, num_buckets=num_buckets, name=name)


@kernel("StringToHashBucketFast", shape=unchanged, elementwise=True)
def _fast_buckets(cx: Context, x: Array, *, num_buckets: int) -> Array:
    return in_buckets(fingerprints(x), num_buckets)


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
    return in_buckets(_MURMURS.of(x), num_buckets)


def string_to_hash_bucket_strong(
    input: TensorLike, num_buckets: int, key: Any, name: str | None = None
) -> Tensor:
    """Give each string's SipHash modulo `num_buckets`, under a `key` of two integers."""
    return raw.StringToHashBucketStrong(input, num_buckets=num_buckets, key=key, name=name)


@kernel("StringToHashBucketStrong", shape=unchanged, elementwise=True)
def _strong_buckets(cx: Context, x: Array, *, num_buckets: int, key: tuple[int, ...]) -> Array:
    cx.require(len(key) == 2, f"needs a key of two integers, not {list(key)}.")
    return in_buckets(_siphashes(tuple(key)).of(x), num_buckets)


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
        rows = FARMHASH.of_packed(_packed_rows(rows))
    return rows.reshape(-1, 1).view(np.uint8)


def _packed_rows(rows: np.ndarray) -> Packed:
    data = np.frombuffer(rows.tobytes() + bytes(1 + PADDING), np.uint8)
    bounds = np.arange(len(rows) + 1) * (rows.nbytes // max(len(rows), 1))
    return Packed(data, bounds[:-1], bounds[1:])
