"""contrib.losses. Predictions come before labels, and weights line up with the leading axes."""

from __future__ import annotations

from typing import Any

from jflow.graph import raw
from jflow.graph.arguments import renamed
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor
from jflow.layers import losses as core
from jflow.layers.contrib.arg_scopes import add_arg_scope
from jflow.ops.arrays.reshaping import reshape
from jflow.ops.maths.casts import to_float
from jflow.ops.maths.reductions import reduce_mean, reduce_sum

_UNREDUCED: dict[str, Any] = {
    "scope": "unweighted",
    "loss_collection": None,
    "reduction": core.Reduction.NONE,
}

add_loss = add_arg_scope(core.add_loss)


def compute_weighted_loss(losses: Any, weights: Any = 1.0, scope: str | None = None) -> Tensor:
    losses = convert(losses)
    if not isinstance(weights, int | float):
        weights = convert(weights)
        if weights._shape is None or losses._shape is None:
            raise ValueError("contrib.losses needs the ranks of the losses and of the weights.")
        has_spare_axis = len(weights._shape) > len(losses._shape)
        if len(weights._shape) > 1 and weights._shape[-1] in (1, None if has_spare_axis else 1):
            weights = raw.Squeeze(weights, squeeze_dims=[-1])
        for _ in range(len(losses.shape) - len(weights.shape)):
            weights = raw.ExpandDims(weights, -1)
    loss = core.compute_weighted_loss(losses, weights, scope, loss_collection=None)
    add_loss(loss)
    return loss


def _weighted(scope: str | None, default_scope: str, losses: Tensor, weights: Any) -> Tensor:
    with name_scope(scope, default_scope, [losses]) as scope:
        return compute_weighted_loss(losses, weights, scope)


def absolute_difference(
    predictions: Any, labels: Any = None, weights: Any = 1.0, scope: str | None = None
) -> Tensor:
    losses = core.absolute_difference(labels, predictions, **_UNREDUCED)
    return _weighted(scope, "absolute_difference", losses, weights)


def mean_squared_error(
    predictions: Any, labels: Any = None, weights: Any = 1.0, scope: str | None = None
) -> Tensor:
    losses = core.mean_squared_error(labels, predictions, **_UNREDUCED)
    return _weighted(scope, "mean_squared_error", losses, weights)


def log_loss(
    predictions: Any,
    labels: Any = None,
    weights: Any = 1.0,
    epsilon: float = 1e-7,
    scope: str | None = None,
) -> Tensor:
    losses = core.log_loss(labels, predictions, epsilon=epsilon, **_UNREDUCED)
    return _weighted(scope, "log_loss", losses, weights)


def cosine_distance(
    predictions: Any,
    labels: Any = None,
    axis: Any = None,
    weights: Any = 1.0,
    scope: str | None = None,
    dim: Any = None,
) -> Tensor:
    axis = renamed("axis", axis, "dim", dim)
    losses = reduce_sum(core.cosine_distance(labels, predictions, axis, **_UNREDUCED), axis)
    return _weighted(scope, "cosine_distance_loss", losses, weights)


def hinge_loss(logits: Any, labels: Any = None, scope: str | None = None) -> Tensor:
    """Unlike the others, this is neither reduced nor collected."""
    return core.hinge_loss(labels, logits, 1.0, scope, None, core.Reduction.NONE)


def sigmoid_cross_entropy(
    logits: Any,
    multi_class_labels: Any,
    weights: Any = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
) -> Tensor:
    losses = core.sigmoid_cross_entropy(
        multi_class_labels, logits, 1.0, label_smoothing, **_UNREDUCED
    )
    return _weighted(scope, "sigmoid_cross_entropy_loss", losses, weights)


def softmax_cross_entropy(
    logits: Any,
    onehot_labels: Any,
    weights: Any = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
) -> Tensor:
    losses = core.softmax_cross_entropy(onehot_labels, logits, 1.0, label_smoothing, **_UNREDUCED)
    return _weighted(scope, "softmax_cross_entropy_loss", losses, weights)


def sparse_softmax_cross_entropy(
    logits: Any, labels: Any, weights: Any = 1.0, scope: str | None = None
) -> Tensor:
    losses = core.sparse_softmax_cross_entropy(reshape(labels, [-1]), logits, **_UNREDUCED)
    return _weighted(scope, "sparse_softmax_cross_entropy_loss", losses, weights)


def mean_pairwise_squared_error(
    predictions: Any, labels: Any = None, weights: Any = 1.0, scope: str | None = None
) -> Tensor:
    """Unlike that of tf.losses, this counts each element as a pair with itself."""
    with name_scope(scope, "mean_pairwise_squared_error", [predictions, labels, weights]):
        errors = to_float(predictions) - to_float(labels)
        errors = reshape(errors, [raw.Shape(errors)[0], -1])
        variances = reduce_mean(raw.Square(errors), 1) - raw.Square(reduce_mean(errors, 1))
        loss = reduce_sum(2 * variances * to_float(weights), name="value")
        add_loss(loss)
        return loss
