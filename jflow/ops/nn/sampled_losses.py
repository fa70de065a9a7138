"""Losses over many classes that score only the true classes and a sample of the others."""

from __future__ import annotations

from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.linalg import products
from jflow.ops.maths import casts, reductions
from jflow.ops.nn import cross_entropy, embeddings
from jflow.ops.random import candidates


def nce_loss(
    weights: Any,
    biases: Any,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = False,
    partition_strategy: str = "mod",
    name: str | None = "nce_loss",
) -> Tensor:
    """Compute each example's noise-contrastive loss (Gutmann and Hyvärinen, 2010)."""
    logits, targets = compute_sampled_logits(
        *(weights, biases, labels, inputs, num_sampled, num_classes, num_true, sampled_values),
        remove_accidental_hits=remove_accidental_hits,
        partition_strategy=partition_strategy,
        name=name,
    )
    losses = cross_entropy.sigmoid_cross_entropy_with_logits(
        labels=targets, logits=logits, name="sampled_losses"
    )
    return raw.Sum(losses, 1)


def sampled_softmax_loss(
    weights: Any,
    biases: Any,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = True,
    partition_strategy: str = "mod",
    name: str | None = "sampled_softmax_loss",
    seed: int | None = None,
) -> Tensor:
    """Estimate each example's softmax cross-entropy from a sample (Jean et al., 2015)."""
    logits, targets = compute_sampled_logits(
        *(weights, biases, labels, inputs, num_sampled, num_classes, num_true, sampled_values),
        remove_accidental_hits=remove_accidental_hits,
        partition_strategy=partition_strategy,
        name=name,
        seed=seed,
    )
    return cross_entropy.softmax_cross_entropy_with_logits_v2(targets, logits)


def compute_sampled_logits(
    weights: Any,
    biases: Any,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    subtract_log_q: bool = True,
    remove_accidental_hits: bool = False,
    partition_strategy: str = "mod",
    name: str | None = None,
    seed: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Give the logits of the true classes and then the sampled ones, and a target for each."""
    with name_scope(name, "compute_sampled_logits", [*embeddings.shards_of(weights), inputs]):
        labels, inputs = casts.cast(labels, dtypes.int64), convert(inputs, name="inputs")
        dtype = inputs.dtype.base_dtype
        if sampled_values is None:
            sampled_values = candidates.log_uniform_candidate_sampler(
                labels, num_true, num_sampled, True, num_classes, seed
            )
        sampled, true_counts, sampled_counts = sampled_values
        labels, sampled = raw.Reshape(labels, [-1, num_true]), casts.cast(sampled, dtypes.int64)

        def rows(table: Any, ids: Tensor) -> Tensor:
            return casts.cast(embeddings.embedding_lookup(table, ids, partition_strategy), dtype)

        def offsets(ids: Tensor, counts: TensorLike) -> Tensor:
            bias = raw.Reshape(rows(biases, ids), raw.Shape(ids))
            if not subtract_log_q:
                return bias
            return bias - casts.cast(raw.Log(raw.StopGradient(counts)), dtype)

        true_logits = raw.Sum(raw.ExpandDims(inputs, 1) * rows(weights, labels), 2)
        true_logits += offsets(labels, true_counts)
        sampled_logits = products.matmul(inputs, rows(weights, sampled), transpose_b=True)
        sampled_logits += offsets(sampled, sampled_counts)
        if remove_accidental_hits:
            lowest = max(dtype.min, dtypes.float32.min)
            sampled_logits += casts.cast(_accidental_hits(labels, sampled), dtype) * lowest
        targets = [raw.OnesLike(true_logits) / num_true, raw.ZerosLike(sampled_logits)]
        logits = raw.ConcatV2([true_logits, sampled_logits], 1)
        return logits, raw.StopGradient(raw.ConcatV2(targets, 1))


def _accidental_hits(labels: Tensor, sampled: Tensor) -> Tensor:
    """Mark what `compute_accidental_hits` lists. A mask has a fixed shape, so it compiles."""
    hits = reductions.reduce_any(raw.Equal(raw.ExpandDims(labels, 2), sampled), 1)
    if sampled.op._attrs.get("unique"):
        return hits
    # Of a class that was sampled twice, TensorFlow removes only the last.
    places = raw.Range(0, raw.Size(sampled), 1)
    repeats = raw.Equal(raw.ExpandDims(sampled, 1), sampled) & (raw.ExpandDims(places, 1) < places)
    return hits & ~reductions.reduce_any(repeats, 1)
