"""Losses other than cross-entropy, and the share of zeros that programs report beside them."""

from __future__ import annotations

import math

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths import precision, reductions
from jflow.ops.nn import cross_entropy


def l2_loss(t: TensorLike, name: str | None = None) -> Tensor:
    """Compute half the sum of squares."""
    return raw.L2Loss(t, name=name)


@kernel("L2Loss", shape=shape_rules.scalar)
def _l2_loss(cx: Context, t: Array) -> Array:
    wide = precision.widen(t)
    return ((wide * wide).sum() / 2).astype(t.dtype)


@gradient("L2Loss")
def _l2_loss_gradient(op: Operation, grad: Tensor) -> Tensor:
    return op.inputs[0] * grad


def log_poisson_loss(
    targets: TensorLike,
    log_input: TensorLike,
    compute_full_loss: bool = False,
    name: str | None = None,
) -> Tensor:
    """Compute the negative log-likelihood of the counts `targets` at the rates `exp(log_input)`.

    The constant `log(targets!)` is left out, or with `compute_full_loss` found by Stirling's rule.
    """
    with name_scope(name, "log_poisson_loss", [log_input, targets]):
        log_rate, counts = cross_entropy.convert_matching(log_input=log_input, targets=targets)
        loss = raw.Exp(log_rate) - log_rate * counts
        if not compute_full_loss:
            return loss
        stirling = counts * raw.Log(counts) - counts + 0.5 * raw.Log(2 * math.pi * counts)
        return loss + raw.Select((counts >= 0) & (counts <= 1), raw.ZerosLike(counts), stirling)


def zero_fraction(value: TensorLike, name: str | None = None) -> Tensor:
    """Give the share of elements that are zero, as float32; it is NaN if there are none."""
    with name_scope(name, "zero_fraction", [value]):
        value = convert(value, name="value")
        zeros = raw.Cast(raw.Equal(value, raw.ZerosLike(value)), DstT=dtypes.int64)
        count = raw.Cast(reductions.reduce_sum(zeros), DstT=dtypes.float32)
        size = raw.Cast(raw.Size(value, out_type=dtypes.int64), DstT=dtypes.float32)
        return raw.Identity(count / size, name="fraction")


def compute_average_loss(
    per_example_loss: TensorLike,
    sample_weight: TensorLike = None,
    global_batch_size: TensorLike = None,
) -> Tensor:
    """Divide the weighted sum of a loss by the batch size, by default that of all replicas."""
    loss = convert(per_example_loss)
    dtype = loss.dtype.base_dtype
    if global_batch_size is None:
        global_batch_size = raw.Shape(loss)[0] * _replicas()
    if sample_weight is not None:
        weight = raw.Cast(sample_weight, DstT=dtype)
        if weight._shape and loss._shape is not None:
            if len(weight._shape) == len(loss._shape) + 1:
                weight = weight[..., 0]
            elif len(weight._shape) == len(loss._shape) - 1:
                weight = weight[..., None]
        loss *= weight
    return reductions.reduce_sum(loss) / raw.Cast(global_batch_size, DstT=dtype)


def scale_regularization_loss(regularization_loss: TensorLike) -> Tensor:
    """Sum a loss, and give one replica's share of that."""
    return reductions.reduce_sum(regularization_loss) / _replicas()


def _replicas() -> int:
    strategy = get_default_graph()._scopes.strategy
    return 1 if strategy is None else strategy.num_replicas_in_sync
