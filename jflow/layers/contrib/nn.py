"""Small functions of `contrib.nn`, `contrib.sparsemax` and `contrib.nccl`."""

from __future__ import annotations

from typing import Any

from jflow.graph import raw
from jflow.graph.conversion import convert
from jflow.graph.scopes import device, name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers.standard.noise import SELU_FLOOR
from jflow.ops.arrays.filling import ones_like
from jflow.ops.arrays.sorting import sort
from jflow.ops.maths.casts import cast
from jflow.ops.random.distributions import random_uniform


def alpha_dropout(
    x: TensorLike,
    keep_prob: Any,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Drop to SELU's lowest value, then restore a mean of 0 and a variance of 1."""
    if isinstance(keep_prob, int | float) and not 0 < keep_prob <= 1:
        raise ValueError(f"keep_prob must be in (0, 1], not {keep_prob}.")
    with name_scope(name, "alpha_dropout", [x]):
        x = convert(x, name="x")
        keep = convert(keep_prob, x.dtype, "keep_prob")
        shape = raw.Shape(x) if noise_shape is None else noise_shape
        kept = raw.Floor(keep + random_uniform(shape, dtype=x.dtype, seed=seed))
        scale = raw.Rsqrt(keep + keep * (1 - keep) * SELU_FLOOR**2)
        return scale * (x * kept + SELU_FLOOR * (keep - kept))


def scaled_softplus(
    x: TensorLike, alpha: TensorLike, clip: Any = None, name: str | None = None
) -> Tensor:
    with name_scope(name, "scaled_softplus", [x, alpha]):
        y = alpha * raw.Softplus(convert(x) / alpha)
        return y if clip is None else raw.Minimum(y, clip)


def sparsemax(logits: TensorLike, name: str | None = None) -> Tensor:
    """Project each row onto the probability simplex (Martins and Astudillo, 2016)."""
    with name_scope(name, "sparsemax", [logits]):
        logits = convert(logits, name="logits")
        ordered = sort(logits, direction="DESCENDING")
        in_support = 1 + raw.Cumsum(ones_like(logits), 1) * ordered > raw.Cumsum(ordered, 1)
        support = cast(in_support, logits.dtype)
        excess = raw.Sum(ordered * support, 1, keep_dims=True) - 1
        return raw.Relu(logits - excess / raw.Sum(support, 1, keep_dims=True))


def all_sum(tensors: list[Tensor]) -> list[Tensor]:
    """Give the sum of `tensors` once on the device of each."""
    total, copies = raw.AddN(tensors), []
    for tensor in tensors:
        with device(tensor.device):
            copies.append(raw.Identity(total))
    return copies
