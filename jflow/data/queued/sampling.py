"""Changing how often each example appears, by dropping or repeating examples at random."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jflow.data.queued.batching import batch, maybe_batch
from jflow.data.queued.producers import local_variable
from jflow.graph import dtypes, raw
from jflow.graph.conversion import constant, convert_to_tensor
from jflow.graph.scopes import name_scope
from jflow.graph.shapes import dimension_value
from jflow.graph.static import constant_value
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.basic import with_dependencies
from jflow.ops.host.assertions import assert_
from jflow.ops.queues.components import as_list
from jflow.ops.random import seeds

# What each class's count starts from, so that the first few labels do not sway the estimate.
_PRIOR_COUNT = 10


def _singly(
    tensors: Sequence[Any], threads: int, capacity: int, enqueue_many: bool
) -> list[Tensor]:
    """Pass tensors through a queue, and give one example in each run."""
    batches = as_list(batch(tensors, 1, threads, capacity, enqueue_many))
    return [raw.Squeeze(tensor, squeeze_dims=[0]) for tensor in batches]


def _with_probability(probability: Tensor) -> Tensor:
    shape = np.zeros(0, np.int32)
    return seeds.build("RandomUniform", shape, seed=None, dtype=probability.dtype) < probability


def rejection_sample(
    tensors: Sequence[Any],
    accept_prob_fn: Callable[[list[Tensor]], TensorLike],
    batch_size: int,
    queue_threads: int = 1,
    enqueue_many: bool = False,
    prebatch_capacity: int = 16,
    prebatch_threads: int = 1,
    runtime_checks: bool = False,
    name: str | None = None,
) -> Any:
    """Batch the examples that are kept, each with the probability `accept_prob_fn(example)`."""
    with name_scope(name, "rejection_sample", list(tensors)):
        example = [convert_to_tensor(tensor) for tensor in tensors]
        if enqueue_many:
            example = _singly(example, prebatch_threads, prebatch_capacity, enqueue_many)
        chance = convert_to_tensor(accept_prob_fn(example))
        if runtime_checks:
            check = assert_(
                (chance >= 0) & (chance <= 1), ["A probability is outside [0, 1]:", chance]
            )
            chance = with_dependencies([check], chance)
        return maybe_batch(example, _with_probability(chance), batch_size, queue_threads)


def _distribution(probabilities: TensorLike, argument: str) -> Tensor:
    tensor = convert_to_tensor(probabilities, dtypes.float32)
    tensor.shape.assert_has_rank(1)
    tensor.shape.assert_is_fully_defined()
    known = constant_value(tensor)
    if known is not None and not ((known >= 0).all() and np.isclose(known.sum(), 1, atol=1e-6)):
        message = f"{argument} must be probabilities that add up to 1, not {known.tolist()}."
        return with_dependencies([assert_(False, [message])], tensor)
    return tensor


def _seen_distribution(labels: Tensor, classes: int) -> Tensor:
    counts = local_variable(constant(_PRIOR_COUNT, dtypes.int64, [classes]), "class_count")
    rows = raw.OneHot(raw.Reshape(labels, [-1]), classes, np.int64(1), np.int64(0))
    seen = raw.Cast(counts.assign_add(raw.Sum(rows, 0)), DstT=dtypes.float32)
    return seen / raw.Sum(seen, 0)


def stratified_sample(
    tensors: Sequence[Any],
    labels: TensorLike,
    target_probs: TensorLike,
    batch_size: int,
    init_probs: Any = None,
    enqueue_many: bool = False,
    queue_capacity: int = 16,
    threads_per_queue: int = 1,
    name: str | None = None,
) -> tuple[list[Tensor], Tensor]:
    """Drop examples so that the classes in the batches have `target_probs`.

    `init_probs` is how common the classes are in the input. By default that is counted as it goes.
    """
    with name_scope(name, "stratified_sample", [*tensors, labels]):
        labels = convert_to_tensor(labels)
        target = _distribution(target_probs, "target_probs")
        if init_probs is None:
            present = _seen_distribution(labels, dimension_value(target.shape[0]))
        else:
            present = _distribution(init_probs, "init_probs")
            present.shape.assert_is_compatible_with(target.shape)
        ratios = raw.DivNoNan(target, present)
        chances = raw.GatherV2(ratios / raw.Max(ratios, 0), labels, 0)
        *example, chance = _singly(
            [*tensors, labels, chances], threads_per_queue, queue_capacity, enqueue_many
        )
        *batches, batch_labels = maybe_batch(
            example, _with_probability(chance), batch_size, threads_per_queue
        )
        return batches, batch_labels


def resample_at_rate(
    inputs: Sequence[Any],
    rates: TensorLike,
    scope: str | None = None,
    seed: int | None = None,
    back_prop: bool = False,
) -> list[Tensor]:
    """Repeat each row a random number of times, which on average is its rate."""
    with name_scope(scope, "resample_at_rate", [*inputs, rates]):
        shape = np.zeros(0, np.int32)
        counts = seeds.build("RandomPoissonV2", shape, rates, seed=seed, dtype=dtypes.int32)
        copies = raw.Range(0, raw.Maximum(raw.Max(counts, 0), 0), 1)
        rows = raw.Where(copies < raw.ExpandDims(counts, 1))[:, 0]
        return [raw.GatherV2(tensor, rows, 0) for tensor in inputs]


def weighted_resample(
    inputs: Sequence[Any],
    weights: TensorLike,
    overall_rate: TensorLike,
    scope: str | None = None,
    mean_decay: float = 0.999,
    seed: int | None = None,
) -> tuple[list[Tensor], Tensor]:
    """Resample in proportion to `weights` over their moving mean. Also give each row's rate."""
    with name_scope(scope, "weighted_resample", [*inputs, weights]):
        weights = convert_to_tensor(weights)
        zero = constant(0, weights.dtype)
        count = local_variable(zero, "resample_count").assign_add(1)
        biased = local_variable(zero, "estimated_mean")
        moved = biased.assign_sub((1 - mean_decay) * (biased - raw.Mean(weights, 0)))
        rates = weights * overall_rate / (moved / (1 - mean_decay**count))
        *resampled, row_rates = resample_at_rate([*inputs, rates], rates, seed=seed)
        return resampled, row_rates
