"""Lining up labels, predictions and weights, for losses and metrics."""

from __future__ import annotations

from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor
from jflow.ops.maths.casts import cast
from jflow.ops.maths.counting import remove_squeezable_dimensions


def check_broadcastable(weights: Tensor, values: Tensor) -> None:
    """Require a scalar, or the rank of `values`, since a shorter shape may suit the wrong axes."""
    ours, theirs = weights._shape, values._shape
    if not ours or theirs is None:
        return
    fits = all(w in (1, None, v) or v is None for w, v in zip(ours, theirs))
    if len(ours) != len(theirs) or not fits:
        raise ValueError(
            f"weights can not be broadcast to values: their shapes are {weights.shape} and "
            f"{values.shape}. Pass a scalar, or weights of the same rank with sizes of 1 to repeat."
        )


def broadcast_weights(weights: Any, values: Any) -> Tensor:
    with name_scope(None, "broadcast_weights", [weights, values]) as scope:
        values = convert(values, name="values")
        weights = convert(weights, name="weights", preferred_dtype=values.dtype.base_dtype)
        check_broadcastable(weights, values)
        spread = raw.BroadcastTo(weights, raw.Shape(values), name=scope)
        spread.set_shape(values.shape)
        return spread


def with_rank_of(weights: Any, values: Tensor) -> Tensor:
    """Add or drop a last axis of size 1, if that gives `weights` the rank of `values`."""
    weights = convert(weights)
    if weights._shape == ():
        return weights
    if weights._shape is None or values._shape is None:
        longer = raw.ConcatV2([raw.Shape(weights), [1]], 0)
        return raw.Reshape(weights, longer[: raw.Rank(values)])
    excess = len(weights._shape) - len(values._shape)
    if excess == 1:
        return raw.Squeeze(weights, squeeze_dims=[-1])
    return raw.ExpandDims(weights, -1) if excess == -1 else weights


def element_weights(weights: Any, values: Tensor, dtype: Any = dtypes.float32) -> Tensor:
    """Give one weight for each element of `values`, which is 1 if `weights` is None."""
    return broadcast_weights(
        cast(with_rank_of(1.0 if weights is None else weights, values), dtype), values
    )


def paired(labels: Any, predictions: Any) -> tuple[Tensor, Tensor]:
    labels, predictions = remove_squeezable_dimensions(labels, predictions)
    predictions.shape.assert_is_compatible_with(labels.shape)
    return labels, predictions
