"""Feature crosses: for each example, every combination of one value from each input."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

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
from jflow.ops.strings.hashing import fingerprints, in_buckets

DEFAULT_HASH_KEY = 0xDECAFCAFFE
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7800)
# NumPy takes an array of no dimensions sooner than a scalar.
_MULTIPLIER, _FOLDED_BITS = np.array(0xC6A4A7935BD1E995, np.uint64), np.array(47, np.uint64)
_SEPARATOR = np.array(b"_X_", object)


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
    columns += [_Column(len(dense), dense.shape[1], dense.ravel()) for dense in lists[3]]
    batches = sorted({column.batch for column in columns})
    cx.require(len(batches) == 1, f"needs inputs with one batch size, but got {batches}.")
    totals = math.prod([column.counts for column in columns])
    if isinstance(totals, int):
        grid = np.empty((batches[0], totals, 2), np.int64)
        grid[..., 0], grid[..., 1] = np.arange(batches[0])[:, None], np.arange(totals)
        indices, shape = grid.reshape(-1, 2), np.array([batches[0], totals if batches[0] else 0])
    else:
        indices, shape = coordinates.left_aligned(totals)
    if not hashed_output:
        texts = [_texts(column.values) for column in columns]
        texts[1:] = [_SEPARATOR + each for each in texts[1:]]
        return [indices, _combined(columns, totals, texts, np.add), shape]
    factors = [_hashes(column.values) for column in columns]
    mix = _mix_without_key if hash_key is None else _mix
    if hash_key is not None:
        factors = [_fold(factor * _MULTIPLIER) * _MULTIPLIER ^ _MULTIPLIER for factor in factors]
    start = np.array([DEFAULT_HASH_KEY if hash_key is None else hash_key % 2**64], np.uint64)
    factors[0] = mix(start, factors[0])
    hashes = _combined(columns, totals, factors, mix)
    return [indices, in_buckets(hashes, num_buckets or 2**63 - 1), shape]


class _Column(NamedTuple):
    """An input's values in order of example. `counts` is one number if all have as many."""

    batch: int
    counts: np.ndarray | int
    values: np.ndarray


def _by_example(cx: Context, indices: Array, values: Array, shape: Array) -> _Column:
    coordinates.check_bounds(cx, indices[:, :1], shape[:1])
    examples, batch = indices[:, 0], coordinates.known_sizes(shape)[0]
    if np.count_nonzero(examples[1:] < examples[:-1]):
        values = values.take(stable_order(examples))
    counts = np.bincount(examples, minlength=batch)
    return _Column(batch, 1 if np.count_nonzero(counts) == batch == len(values) else counts, values)


def _combined(
    columns: list[_Column],
    totals: np.ndarray | int,
    factors: list[np.ndarray],
    combine: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> np.ndarray:
    """Join a factor of each column in every way within an example, the last varying fastest."""
    if isinstance(totals, int):
        found, batch = factors[0], columns[0].batch
        for factor in factors[1:] if batch else ():
            found = combine(found.reshape(batch, -1, 1), factor.reshape(batch, 1, -1))
        return found.ravel()
    found = examples = totals.nonzero()[0]
    for number, ((batch, counts, _), factor) in enumerate(zip(columns, factors)):
        picks = examples
        if isinstance(counts, np.ndarray) or counts != 1:
            counts = np.full(batch, counts)
            repeats = counts.take(examples)
            origins = np.arange(len(examples)).repeat(repeats)
            picks = (counts.cumsum().take(examples) - repeats.cumsum()).take(origins)
            picks += np.arange(len(picks))
            examples, found = examples.take(origins), found.take(origins)
        found = combine(found, factor.take(picks)) if number else factor.take(picks)
    return found


def _texts(values: np.ndarray) -> np.ndarray:
    return values if values.dtype == object else values.astype(bytes).astype(object)


def _hashes(values: np.ndarray) -> np.ndarray:
    return fingerprints(values) if values.dtype == object else values.view(np.uint64)


def _fold(x: np.ndarray) -> np.ndarray:
    x ^= x >> _FOLDED_BITS
    return x


def _mix(result: np.ndarray, scrambled: np.ndarray) -> np.ndarray:
    return _fold(_fold((result ^ scrambled) * _MULTIPLIER) * _MULTIPLIER)


def _mix_without_key(result: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """The weaker mixing of contrib's first op, whose shift keeps the sign."""
    shifted = (result.view(np.int64) >> 4).view(np.uint64)
    return result ^ (factor + _GOLDEN_RATIO + (result << 10) + shifted)
