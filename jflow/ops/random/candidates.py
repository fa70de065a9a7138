"""Candidate samplers, which pick a few classes to stand for all of them in a sampled loss.

Each gives the candidates, and how often each true class and each candidate is expected among them.
"""

from __future__ import annotations

import functools
import math
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import errors, shape_rules
from jflow.graph.context import Array, Context, Ref
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import TensorLike
from jflow.ops.arrays.stable_order import stable_order, traced_sort
from jflow.ops.control.kernel_loops import repeat
from jflow.ops.random import deviates, seeds, streams
from jflow.ops.random.seeds import random_kernel
from jflow.ops.random.streams import Stream
from jflow.platform import storage
from jflow.platform.paths import file_errors

# How far TensorFlow moves a sampler's Philox counter for each candidate.
_BLOCKS_EACH = 512

_Distribution = tuple[Callable[[Array], Array], Callable[[Array], Array]]
"""One function turns pairs of random words into classes; the other gives classes' probabilities."""


def _builder(op_type: str, *, doc: str) -> Callable[..., Any]:
    def sampler(
        true_classes: TensorLike,
        num_true: int,
        num_sampled: int,
        unique: bool,
        range_max: int,
        seed: int | None = None,
        name: str | None = None,
    ) -> Any:
        sizes = {"num_true": num_true, "num_sampled": num_sampled, "range_max": range_max}
        return seeds.build(op_type, true_classes, unique=unique, seed=seed, name=name, **sizes)

    sampler.__doc__ = doc
    return sampler


uniform_candidate_sampler = _builder(
    "UniformCandidateSampler",
    doc="Draw classes evenly, and give them with expected counts of the true and the drawn.",
)
log_uniform_candidate_sampler = _builder(
    "LogUniformCandidateSampler",
    doc="Draw class `k` in proportion to `log((k + 2) / (k + 1))`, with expected counts.",
)
learned_unigram_candidate_sampler = _builder(
    "LearnedUnigramCandidateSampler",
    doc="Draw classes by how often they have been true so far, with expected counts.",
)


def fixed_unigram_candidate_sampler(
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    vocab_file: str = "",
    distortion: float = 1.0,
    num_reserved_ids: int = 0,
    num_shards: int = 1,
    shard: int = 0,
    unigrams: Any = (),
    seed: int | None = None,
    name: str | None = None,
) -> Any:
    """Sample in proportion to counts raised to `distortion`.

    The counts are `unigrams`, or the last comma-separated field of each line of `vocab_file`.
    """
    return seeds.build(
        "FixedUnigramCandidateSampler",
        true_classes,
        num_true=num_true,
        num_sampled=num_sampled,
        unique=unique,
        range_max=range_max,
        vocab_file=vocab_file,
        distortion=distortion,
        num_reserved_ids=num_reserved_ids,
        num_shards=num_shards,
        shard=shard,
        unigrams=unigrams,
        seed=seed,
        name=name,
    )


def all_candidate_sampler(
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    seed: int | None = None,
    name: str | None = None,
) -> Any:
    """Return every class below `num_sampled`, which makes a sampled loss exact."""
    options = {"num_true": num_true, "num_sampled": num_sampled, "unique": unique}
    return seeds.build("AllCandidateSampler", true_classes, seed=seed, name=name, **options)


def _true_shape(true_classes: Operand, num_true: int) -> Shape:
    rows, columns = shape_rules.with_rank(true_classes, 2)
    if columns not in (None, num_true):
        raise ValueError(f"needs num_true={num_true} columns of true classes, but got {columns}.")
    return rows, num_true


def _sampler_shapes(true_classes: Operand, *, num_true: int, num_sampled: int) -> list[Shape]:
    return [(num_sampled,), _true_shape(true_classes, num_true), (num_sampled,)]


def _sample(
    cx: Context, state: Ref, true_classes: Array, op: Operation, distribution: _Distribution
) -> list[Array]:
    (draw, probability), count = distribution, op._attrs["num_sampled"]
    stream = streams.advance(cx, state, _BLOCKS_EACH * count)
    if op._attrs["unique"]:
        _check_enough(op, op._attrs["range_max"])
        sampled, tries = _distinct(stream, draw, count, op._attrs["range_max"] < 2**31)
    else:
        sampled, tries = draw(stream.words(0, 2 * count)), count

    def expected(classes: Array) -> Array:
        p = probability(classes)
        at_least_once = -cx.xp.expm1(tries * cx.xp.log1p(-p))
        return cx.xp.where(tries == count, p * count, at_least_once).astype(np.float32)

    return [sampled, expected(true_classes), expected(sampled)]


def _check_enough(op: Operation, classes: int) -> None:
    if op._attrs["unique"] and op._attrs["num_sampled"] > classes:
        raise errors.invalid(
            f"cannot pick {op._attrs['num_sampled']} different classes out of {classes}: the "
            "sampler's range is too small.\nLower num_sampled, or pass unique=False."
        )


def _distinct(
    stream: Stream, draw: Callable[[Array], Array], count: int, is_narrow: bool
) -> tuple[Array, Array]:
    """Find the first `count` different classes in a stream, and how many draws that takes."""
    xp, batch = stream.cx.xp, 2 * count
    end = count + batch

    def extend(rounds: int, found: Array, last: Array) -> tuple[Any, ...]:
        # An empty place in `found` holds -1, and so does the pool's end.
        pool = xp.concatenate([found, draw(stream.attempt(rounds, 2 * batch)), np.array([-1])])
        order = traced_sort(pool, is_narrow)[1] if stream.cx.traced else stable_order(pool + 1)
        order = order.astype(np.int32)
        ranked = pool[order]
        firsts = xp.sort(xp.where(ranked[1:] != ranked[:-1], order[1:], end))[:count]
        return rounds + 1, pool[firsts], firsts[-1]

    start = 0, np.full(count, -1, np.int64), np.int32(end)
    rounds, found, last = repeat(stream.cx, lambda *c: c[2] == end, extend, *start)
    return found, (rounds - 1) * batch + last - count + 1


@random_kernel("UniformCandidateSampler", shape=_sampler_shapes)
def _uniform(cx: Context, state: Ref, true_classes: Array, *, op: Operation) -> list[Array]:
    size = op._attrs["range_max"]
    distribution = (
        lambda words: deviates.below(words, np.uint64(size)).astype(np.int64),
        lambda classes: cx.xp.full(classes.shape, 1 / size),
    )
    return _sample(cx, state, true_classes, op, distribution)


@random_kernel("LogUniformCandidateSampler", shape=_sampler_shapes)
def _log_uniform(cx: Context, state: Ref, true_classes: Array, *, op: Operation) -> list[Array]:
    xp, size = cx.xp, op._attrs["range_max"]
    scale = math.log1p(size)

    def draw(words: Array) -> Array:
        ranks = xp.exp(deviates.unit_interval(words, np.float64) * scale).astype(np.int64)
        return xp.minimum(ranks, size) - 1

    distribution = draw, lambda classes: xp.log1p(1 / (classes.astype(np.float64) + 1)) / scale
    return _sample(cx, state, true_classes, op, distribution)


def _tabulated(cx: Context, weights: np.ndarray, totals: np.ndarray) -> _Distribution:
    xp, total = cx.xp, totals[-1]

    def draw(words: Array) -> Array:
        targets = deviates.unit_interval(words, np.float64) * total
        return xp.searchsorted(totals, targets, "right").astype(np.int64)

    def probability(classes: Array) -> Array:
        inside = (classes >= 0) & (classes < len(weights))
        return xp.where(inside, xp.take(weights, classes, mode="clip") / total, 0)

    return draw, probability


_fixed_tables: weakref.WeakKeyDictionary[Operation, Any] = weakref.WeakKeyDictionary()


@random_kernel("FixedUnigramCandidateSampler", shape=_sampler_shapes)
def _fixed_unigram(cx: Context, state: Ref, true_classes: Array, *, op: Operation) -> list[Array]:
    if op not in _fixed_tables:
        weights = _fixed_weights(op)
        _fixed_tables[op] = weights, weights.cumsum()
    return _sample(cx, state, true_classes, op, _tabulated(cx, *_fixed_tables[op]))


def _fixed_weights(op: Operation) -> np.ndarray:
    attrs = op._attrs
    if bool(attrs["vocab_file"]) == bool(attrs["unigrams"]):
        raise errors.invalid("needs exactly one of vocab_file and unigrams.")
    counts = np.array(attrs["unigrams"] or _read_counts(attrs["vocab_file"]), np.float64)
    shard, shards = attrs["shard"], attrs["num_shards"]
    reserved = np.zeros(attrs["num_reserved_ids"])[shard::shards]
    kept = counts[(shard - len(reserved)) % shards :: shards]
    weights = np.concatenate([reserved, kept ** attrs["distortion"]])
    if len(weights) != attrs["range_max"]:
        raise errors.invalid(f"has {len(weights)} classes, but range_max is {attrs['range_max']}.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise errors.invalid("needs counts that are finite, not negative and not all zero.")
    _check_enough(op, int(np.count_nonzero(weights)))
    return weights


def _read_counts(path: str) -> list[float]:
    try:
        with file_errors(path) as given, storage.open_file(given) as lines:
            return [float(line.rpartition(b",")[2]) for line in lines if line.strip()]
    except errors.NotFoundError:
        raise errors.NotFoundError(None, None, f"cannot find its vocab_file, {path}.") from None
    except ValueError as error:
        raise errors.invalid(f"needs each line of {path} to end in a count: {error}.") from None


class _Tally:
    """How often each class has been a true class, counting from 1."""

    def __init__(self, size: int) -> None:
        self.counts = np.ones(size)
        self.lock = threading.Lock()
        # Running totals take a pass over every class, so the latest classes wait in a list.
        self._totals, self._latest = self.counts.cumsum(), np.zeros(0, np.int64)

    def add(self, classes: np.ndarray) -> None:
        np.add.at(self.counts, classes, 1.0)
        self._latest = np.append(self._latest, classes)
        if len(self._latest) > len(self.counts) // 8:
            self._totals, self._latest = self.counts.cumsum(), self._latest[:0]

    def draw(self, words: Array) -> Array:
        targets = deviates.unit_interval(words, np.float64) * self._total()
        classes = self._totals.searchsorted(targets, "right").astype(np.int64)
        is_late = classes == len(self.counts)
        classes[is_late] = self._latest[(targets[is_late] - self._totals[-1]).astype(np.int64)]
        return classes

    def probability(self, classes: Array) -> Array:
        return self.counts[classes] / self._total()

    def _total(self) -> float:
        return self._totals[-1] + len(self._latest)


_LEARNED = "LearnedUnigramCandidateSampler", "ThreadUnsafeUnigramCandidateSampler"


@random_kernel(*_LEARNED, shape=_sampler_shapes, host=True)
def _learned_unigram(cx: Context, state: Ref, true_classes: Array, *, op: Operation) -> list[Array]:
    size = op._attrs["range_max"]
    inside = (true_classes >= 0) & (true_classes < size)
    cx.require(inside, lambda: f"got class {true_classes[~inside][0]}, outside [0, {size}).")
    tally = cx.resource(op, functools.partial(_Tally, size))
    with tally.lock:
        results = _sample(cx, state, true_classes, op, (tally.draw, tally.probability))
        tally.add(true_classes.ravel())
    return results


@kernel("AllCandidateSampler", shape=_sampler_shapes, ignores=["unique", "seed", "seed2"])
def _all(cx: Context, true_classes: Array, *, num_sampled: int) -> list[Array]:
    ones = functools.partial(cx.xp.ones, dtype=np.float32)
    return [cx.xp.arange(num_sampled, dtype=np.int64), ones(true_classes.shape), ones(num_sampled)]


def compute_accidental_hits(
    true_classes: TensorLike,
    sampled_candidates: TensorLike,
    num_true: int,
    seed: int | None = None,
    name: str | None = None,
) -> Any:
    """List each (row, candidate position) where a candidate is a true class, with a penalty."""
    inputs = true_classes, sampled_candidates
    return seeds.build("ComputeAccidentalHits", *inputs, num_true=num_true, seed=seed, name=name)


def _hits_shape(true_classes: Operand, sampled: Operand, *, num_true: int) -> Shape:
    _true_shape(true_classes, num_true)
    shape_rules.with_rank(sampled, 1)
    return (None,)


@kernel("ComputeAccidentalHits", shape=_hits_shape, host=True, ignores=["seed", "seed2"])
def _accidental_hits(cx: Context, true_classes: Array, sampled: Array) -> list[Array]:
    hit = np.isin(true_classes, sampled)
    # A class that was sampled twice is reported at its last position.
    order = np.argsort(sampled, stable=True)
    positions = order[np.searchsorted(sampled[order], true_classes[hit], "right") - 1]
    penalties = np.full(len(positions), np.finfo(np.float32).min)
    return [hit.nonzero()[0].astype(np.int32), positions.astype(np.int64), penalties]


no_gradient(
    "AllCandidateSampler",
    "ComputeAccidentalHits",
    "FixedUnigramCandidateSampler",
    "LogUniformCandidateSampler",
    "UniformCandidateSampler",
    *_LEARNED,
)
