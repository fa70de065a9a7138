"""Weighted cross-entropy over sequences, held in one tensor or in a list of steps."""

from __future__ import annotations

from typing import Any

from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor
from jflow.ops.arrays import measuring
from jflow.ops.arrays.reshaping import reshape
from jflow.ops.maths.binary import add_n, div_no_nan
from jflow.ops.maths.casts import cast
from jflow.ops.maths.reductions import count_nonzero, reduce_sum
from jflow.ops.nn.cross_entropy import sparse_softmax_cross_entropy_with_logits


def sequence_loss(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    sum_over_timesteps: bool = False,
    sum_over_batch: bool = False,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Tensor:
    """An average divides by the sum of the weights, and a "sum" by how many are not zero."""
    averaged = average_across_batch, average_across_timesteps
    summed = sum_over_batch, sum_over_timesteps
    if any(averaged) and any(summed):
        raise ValueError(
            "sequence_loss cannot both average and sum. To use sum_over_batch or "
            "sum_over_timesteps, set average_across_batch and average_across_timesteps to False."
        )
    with name_scope(name, "sequence_loss", [logits, targets, weights]):
        logits, targets, weights = convert(logits), convert(targets), convert(weights)
        if [x.shape.ndims for x in (logits, targets, weights)] != [3, 2, 2]:
            raise ValueError(
                "sequence_loss needs logits of shape [batch, time, classes], and targets and "
                f"weights of [batch, time], not {logits.shape}, {targets.shape}, {weights.shape}."
            )
        sizes = measuring.shape(logits)
        loss_function = softmax_loss_function or sparse_softmax_cross_entropy_with_logits
        losses = loss_function(
            labels=reshape(targets, [-1]), logits=reshape(logits, [-1, sizes[2]])
        )
        losses = reshape(losses * reshape(weights, [-1]), sizes[:2])
        axes = [axis for axis in (0, 1) if averaged[axis] or summed[axis]]
        if not axes:
            return losses
        total = reduce_sum(weights, axes) if any(averaged) else count_nonzero(weights, axes)
        return div_no_nan(reduce_sum(losses, axes), cast(total, losses.dtype))


def sequence_loss_by_example(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Tensor:
    """Give each example's loss, from lists that have a tensor for each step."""
    if not len(logits) == len(targets) == len(weights):
        raise ValueError(
            "logits, targets and weights must be lists of one length, not of "
            f"{len(logits)}, {len(targets)} and {len(weights)}."
        )

    def loss(step_logits: Any, labels: Any) -> Tensor:
        if softmax_loss_function is not None:
            return softmax_loss_function(labels=labels, logits=step_logits)
        labels = reshape(labels, [-1])
        return sparse_softmax_cross_entropy_with_logits(labels=labels, logits=step_logits)

    with name_scope(name, "sequence_loss_by_example", [*logits, *targets, *weights]):
        total = add_n([loss(x, y) * weight for x, y, weight in zip(logits, targets, weights)])
        return total / (add_n(list(weights)) + 1e-12) if average_across_timesteps else total


def legacy_sequence_loss(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "sequence_loss", [*logits, *targets, *weights]):
        options = average_across_timesteps, softmax_loss_function
        total = reduce_sum(sequence_loss_by_example(logits, targets, weights, *options))
        if not average_across_batch:
            return total
        return total / cast(measuring.shape(targets[0])[0], total.dtype)
