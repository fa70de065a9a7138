"""Feature crosses: for each example, every combination of one value from each input."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.composite import SparseTensor, is_tensor
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.registry import kernel
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor
from jflow.ops.arrays.stable_order import stable_order
from jflow.ops.maths.casts import cast
from jflow.ops.sparse import coordinates
from jflow.ops.strings.hashing import fingerprints

DEFAULT_HASH_KEY = 0xDECAFCAFFE
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7800)
_MULTIPLIER = np.uint64(0xC6A4A7935BD1E995)


def sparse_cross(inputs: Any, name: str | None = None) -> SparseTensor:
    """Join each combination with "_X_". Sparse inputs come before dense ones, as in TensorFlow."""
    return _cross("SparseCross", inputs, False, 0, name, hash_key=DEFAULT_HASH_KEY)


def sparse_cross_hashed(
    inputs: Any, num_buckets: int = 0, hash_key: int | None = None, name: str | None = None
) -> SparseTensor:
    """Hash each combination, to below `num_buckets` unless that is 0."""
    key = hash_key or DEFAULT_HASH_KEY
    return _cross("SparseCross", inputs, True, num_buckets, name, hash_key=key)


def sparse_feature_cross(
    inputs: list[Tensor | SparseTensor],
    hashed_output: bool = False,
    num_buckets: int = 0,
    name: str | None = None,
    hash_key: int | None = None,
) -> SparseTensor:
    """Cross features as contrib does, which without `hash_key` has a hash of its own."""
    op_type, key = (
        ("SparseFeatureCrossV2", {"hash_key": hash_key}) if hash_key else ("SparseFeatureCross", {})
    )
    return _cross(op_type, inputs, hashed_output, num_buckets, name, **key)


def _cross(
    op_type: str, inputs: Any, hashed: bool, buckets: int, name: str | None, **key: int
) -> SparseTensor:
    if not isinstance(inputs, list | tuple) or not all(map(is_tensor, inputs)):
        raise TypeError("The inputs of a cross must be a list of tensors and SparseTensors.")
    sparse = [x for x in inputs if isinstance(x, SparseTensor)]
    values = [_features(x.values) for x in sparse]
    dense = [_features(convert(x)) for x in inputs if not isinstance(x, SparseTensor)]
    all_text = all(x.dtype is dtypes.string for x in values + dense)
    crossed = raw.build(
        op_type,
        [x.indices for x in sparse],
        values,
        [x.dense_shape for x in sparse],
        dense,
        hashed_output=hashed,
        num_buckets=buckets,
        out_type=dtypes.int64 if hashed else dtypes.string,
        internal_type=dtypes.string if all_text else dtypes.int64,
        name=name,
        **key,
    )
    return SparseTensor(*crossed)


def _features(x: Tensor) -> Tensor:
    return x if x.dtype.base_dtype is dtypes.string else cast(x, dtypes.int64)


def _crossed_shapes(*lists: list[Operand]) -> list[Shape]:
    for sparse in zip(*lists[:3]):
        shape_rules.merge_sizes(2, coordinates.count_and_rank(*sparse)[1], what="ranks")
    for dense in lists[3]:
        shape_rules.with_rank(dense, 2)
    return coordinates.sparse_shapes(None, 2)


@kernel(
    "SparseCross", "SparseFeatureCross", "SparseFeatureCrossV2", shape=_crossed_shapes, host=True
)
def _sparse_cross(
    cx: Context,
    *lists: list[Array],
    hashed_output: bool,
    num_buckets: int,
    hash_key: int | None = None,
) -> list[Array]:
    columns = [_by_example(cx, *sparse) for sparse in zip(*lists[:3])]
    columns += [(np.full(len(dense), dense.shape[1]), dense.ravel()) for dense in lists[3]]
    batches = sorted({len(counts) for counts, _ in columns})
    cx.require(len(batches) == 1, f"needs inputs with one batch size, but got {batches}.")
    totals = np.prod([counts for counts, _ in columns], 0)
    examples, places = np.arange(len(totals)).repeat(totals), coordinates.places_in_runs(totals)
    # A combination's place is a number with a digit for each input, the last varying fastest.
    factors, rest = [], places
    for counts, values in reversed(columns):
        rest, digits = np.divmod(rest, counts[examples])
        encoded = _hashes(values) if hashed_output else _texts(values)
        factors.append(encoded[(counts.cumsum() - counts)[examples] + digits])
    if hashed_output:
        crossed = _combine_hashes(factors[::-1], hash_key, num_buckets)
    else:
        crossed = np.array([b"_X_".join(row) for row in zip(*factors[::-1])], object)
    return [
        np.stack([examples, places], 1),
        crossed,
        np.array([len(totals), totals.max(initial=0)], np.int64),
    ]


def _by_example(cx: Context, indices: Array, values: Array, shape: Array) -> tuple[Array, Array]:
    coordinates.check_bounds(cx, indices[:, :1], shape[:1])
    counts = np.bincount(indices[:, 0], minlength=coordinates.known_sizes(shape)[0])
    return counts, values[stable_order(indices[:, 0])]


def _texts(values: np.ndarray) -> np.ndarray:
    return values if values.dtype == object else values.astype(bytes).astype(object)


def _hashes(values: np.ndarray) -> np.ndarray:
    return fingerprints(values) if values.dtype == object else values.astype(np.uint64)


def _mix(result: np.ndarray, factor: np.ndarray) -> np.ndarray:
    def fold(x: np.ndarray) -> np.ndarray:
        return x ^ x >> np.uint64(47)

    result = result ^ _MULTIPLIER ^ fold(factor * _MULTIPLIER) * _MULTIPLIER
    return fold(fold(result * _MULTIPLIER) * _MULTIPLIER)


def _mix_without_key(result: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """The weaker mixing of contrib's first op, whose shift keeps the sign."""
    shifted = (result.view(np.int64) >> 4).view(np.uint64)
    return result ^ (factor + _GOLDEN_RATIO + (result << np.uint64(10)) + shifted)


def _combine_hashes(factors: list[np.ndarray], key: int | None, buckets: int) -> np.ndarray:
    start = np.full(len(factors[0]), DEFAULT_HASH_KEY if key is None else key % 2**64, np.uint64)
    result = functools.reduce(_mix_without_key if key is None else _mix, factors, start)
    return (result % np.uint64(buckets or 2**63 - 1)).astype(np.int64)
