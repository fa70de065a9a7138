"""Losses that pull together the embeddings that share a label, and push the others apart."""

from __future__ import annotations

from typing import Any

from jflow.graph import raw
from jflow.graph.arguments import unsupported
from jflow.graph.conversion import convert
from jflow.graph.tensor import Tensor
from jflow.ops.maths.casts import cast
from jflow.ops.maths.reductions import reduce_any, reduce_max, reduce_mean, reduce_sum


def _same(labels: Any) -> Tensor:
    """Say for each pair of examples whether their labels are equal."""
    labels = raw.Reshape(labels, [-1])
    return raw.Equal(labels[:, None], labels)


def _off_diagonal(square: Tensor) -> Tensor:
    return raw.MatrixSetDiag(square, raw.ZerosLike(square[0]))


def pairwise_distance(feature: Any, squared: bool = False) -> Tensor:
    """Give the Euclidean distance between each pair of rows. At zero its gradient is zero."""
    rows = convert(feature)
    lengths = reduce_sum(raw.Square(rows), 1)
    squares = lengths[:, None] + lengths - 2 * raw.MatMul(rows, rows, transpose_b=True)
    is_apart = squares > 0
    distances = squares if squared else raw.Sqrt(raw.SelectV2(is_apart, squares, 1))
    return _off_diagonal(raw.SelectV2(is_apart, distances, 0))


def contrastive_loss(
    labels: Any, embeddings_anchor: Any, embeddings_positive: Any, margin: Any = 1.0
) -> Tensor:
    """Penalize the distance of each pair labelled 1, and what those labelled 0 lack of `margin`."""
    distances = raw.Sqrt(
        reduce_sum(raw.SquaredDifference(embeddings_anchor, embeddings_positive), 1)
    )
    is_match = cast(labels, distances.dtype)
    shortfalls = raw.Relu(margin - distances)
    losses = is_match * raw.Square(distances) + (1 - is_match) * raw.Square(shortfalls)
    return reduce_mean(losses, name="contrastive_loss")


def triplet_semihard_loss(labels: Any, embeddings: Any, margin: Any = 1.0) -> Tensor:
    """Set each positive against the nearest negative beyond it, or else the farthest of all.

    Schroff, Kalenichenko and Philbin, "FaceNet", 2015.
    """
    distances, same = pairwise_distance(embeddings, squared=True), _same(labels)
    farthest = reduce_max(raw.SelectV2(same, 0, distances), 1, keepdims=True)
    # The axes are anchor, positive and negative.
    to_negative = distances[:, None]
    is_beyond = ~same[:, None] & (to_negative > distances[..., None])
    nearest = -reduce_max(raw.SelectV2(is_beyond, -to_negative, distances.dtype.min), 2)
    chosen = raw.SelectV2(reduce_any(is_beyond, 2), nearest, farthest)
    pairs = _off_diagonal(cast(same, distances.dtype))
    total = reduce_sum(raw.Relu(margin + distances - chosen) * pairs)
    return raw.RealDiv(total, reduce_sum(pairs), name="triplet_semihard_loss")


def npairs_loss(
    labels: Any,
    embeddings_anchor: Any,
    embeddings_positive: Any,
    reg_lambda: Any = 0.002,
    print_losses: bool = False,
) -> Tensor:
    """Have each anchor pick out, by dot product, the positives that have its label.

    Sohn, "Improved Deep Metric Learning with Multi-class N-pair Loss Objective", 2016.
    """
    unsupported("npairs_loss", print_losses=print_losses or None)
    logits = raw.MatMul(embeddings_anchor, embeddings_positive, transpose_b=True)
    matches = cast(_same(labels), logits.dtype)
    losses = -reduce_sum(matches * raw.LogSoftmax(logits), 1) / reduce_sum(matches, 1)
    lengths = reduce_sum(raw.Square(embeddings_anchor) + raw.Square(embeddings_positive), 1)
    return reduce_mean(losses + reg_lambda / 4 * lengths)
