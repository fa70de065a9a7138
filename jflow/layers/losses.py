"""tf.losses: weighted and reduced losses, which also join a collection."""

from __future__ import annotations

from typing import Any

from jflow.graph import raw
from jflow.graph.arguments import renamed
from jflow.graph.conversion import constant, convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import executing_eagerly_outside_functions
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import add_to_collection, get_collection, name_scope
from jflow.graph.tensor import Tensor
from jflow.layers import weighting
from jflow.ops.maths.binary import add_n
from jflow.ops.maths.casts import cast, to_float
from jflow.ops.maths.counting import remove_squeezable_dimensions
from jflow.ops.maths.reductions import reduce_sum
from jflow.ops.nn import cross_entropy

LOSSES = GraphKeys.LOSSES


class Reduction:
    """How weighted losses are combined: by default, the sum over the count of nonzero weights."""

    NONE = "none"
    SUM = "weighted_sum"
    MEAN = "weighted_mean"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"

    @classmethod
    def all(cls) -> tuple[str, ...]:
        return tuple(value for name, value in vars(cls).items() if name.isupper())

    @classmethod
    def validate(cls, key: str) -> None:
        if key not in cls.all():
            raise ValueError(f"Invalid reduction {key!r}. Pass one of {cls.all()}.")


_DEFAULT = Reduction.SUM_BY_NONZERO_WEIGHTS


def add_loss(loss: Any, loss_collection: Any = LOSSES) -> None:
    """Put a loss in the collection that `get_total_loss` sums."""
    if loss_collection and not executing_eagerly_outside_functions():  # It would grow for ever.
        add_to_collection(loss_collection, loss)


def get_losses(scope: str | None = None, loss_collection: Any = LOSSES) -> list[Tensor]:
    """List the losses that `tf.losses` has collected, which leaves out regularization."""
    return get_collection(loss_collection, scope)


def get_regularization_losses(scope: str | None = None) -> list[Tensor]:
    """List the penalties that regularizers have collected, perhaps only under `scope`."""
    return get_collection(GraphKeys.REGULARIZATION_LOSSES, scope)


def get_regularization_loss(
    scope: str | None = None, name: str = "total_regularization_loss"
) -> Tensor:
    """Sum the penalties that regularizers have collected, giving 0.0 if there are none."""
    losses = get_regularization_losses(scope)
    return add_n(losses, name) if losses else constant(0.0)


def get_total_loss(
    add_regularization_losses: bool = True, name: str = "total_loss", scope: str | None = None
) -> Tensor:
    """Sum the collected losses, by default with the regularization penalties."""
    penalties = get_regularization_losses(scope) if add_regularization_losses else []
    return add_n(get_losses(scope) + penalties, name)


def _present(weights: Tensor, losses: Tensor) -> Tensor:
    return weighting.broadcast_weights(to_float(raw.NotEqual(weights, 0.0)), losses)


def compute_weighted_loss(
    losses: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: Any = LOSSES,
    reduction: str = _DEFAULT,
) -> Tensor:
    """Reduce `losses * weights` as `reduction` says, and add the result to `loss_collection`."""
    Reduction.validate(reduction)
    with name_scope(scope, "weighted_loss", [losses, weights]):
        get_default_graph()._is_last_loss_a_sum = reduction == Reduction.SUM
        given, factors = convert(losses), to_float(weights)
        weighting.check_broadcastable(factors, given)
        losses = to_float(given)
        loss = raw.Mul(losses, factors)
        if reduction != Reduction.NONE:
            loss = reduce_sum(loss)
        is_uniform = isinstance(weights, int | float) and weights != 0
        if reduction == Reduction.MEAN:
            total = reduce_sum(weighting.broadcast_weights(factors, losses))
            loss = raw.DivNoNan(loss, total, name="value")
        elif reduction == Reduction.SUM_OVER_BATCH_SIZE or (reduction == _DEFAULT and is_uniform):
            loss = raw.DivNoNan(loss, to_float(raw.Size(losses)), name="value")
        elif reduction == _DEFAULT:
            loss = raw.DivNoNan(loss, reduce_sum(_present(factors, losses)), name="value")
        loss = cast(loss, given.dtype.base_dtype)
        add_loss(loss, loss_collection)
        return loss


def _pair(labels: Any, predictions: Any, dtype: Any = "float32") -> tuple[Tensor, Tensor]:
    """Give both in `dtype`, or for None in that of the predictions."""
    if labels is None or predictions is None:
        raise ValueError("A loss needs both labels and predictions, but one of them is None.")
    predictions = convert(predictions) if dtype is None else cast(predictions, dtype)
    labels = cast(labels, predictions.dtype.base_dtype)
    predictions.shape.assert_is_compatible_with(labels.shape)
    return labels, predictions


def absolute_difference(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: Any = LOSSES,
    reduction: str = _DEFAULT,
) -> Tensor:
    """Give the loss `|predictions - labels|`, averaged over all elements by default."""
    with name_scope(scope, "absolute_difference", [predictions, labels, weights]) as scope:
        labels, predictions = _pair(labels, predictions)
        losses = raw.Abs(predictions - labels)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def mean_squared_error(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: Any = LOSSES,
    reduction: str = _DEFAULT,
) -> Tensor:
    """Give the loss `(predictions - labels) ** 2`, averaged over all elements by default."""
    with name_scope(scope, "mean_squared_error", [predictions, labels, weights]) as scope:
        labels, predictions = _pair(labels, predictions)
        losses = raw.SquaredDifference(predictions, labels)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def cosine_distance(
    labels: Any,
    predictions: Any,
    axis: Any = None,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: Any = LOSSES,
    reduction: str = _DEFAULT,
    dim: Any = None,
) -> Tensor:
    """Take one minus the dot product. Both sides must already have unit length."""
    if (axis := renamed("axis", axis, "dim", dim)) is None:
        raise ValueError("cosine_distance needs the axis along which the vectors lie.")
    with name_scope(scope, "cosine_distance_loss", [predictions, labels, weights]) as scope:
        labels, predictions = _pair(labels, predictions)
        losses = 1 - reduce_sum(predictions * labels, axis, keepdims=True)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def hinge_loss(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: Any = LOSSES,
    reduction: str = _DEFAULT,
) -> Tensor:
    """The labels are 0 and 1, not -1 and 1."""
    with name_scope(scope, "hinge_loss", [logits, labels, weights]) as scope:
        labels, logits = _pair(labels, logits)
        losses = raw.Relu(1 - (2 * labels - 1) * logits)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def huber(errors: Tensor, delta: Any) -> Tensor:
    size = raw.Abs(errors)
    quadratic = raw.Minimum(size, delta)
    return 0.5 * quadratic * quadratic + delta * (size - quadratic)


def huber_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    delta: Any = 1.0,
    scope: str | None = None,
    loss_collection: Any = LOSSES,
    reduction: str = _DEFAULT,
) -> Tensor:
    """Give a loss that is `error ** 2 / 2` up to `delta` and linear beyond, averaged by default."""
    with name_scope(scope, "huber_loss", [predictions, labels, weights]) as scope:
        labels, predictions = _pair(labels, predictions)
        losses = huber(predictions - labels, delta)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def log_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    epsilon: float = 1e-7,
    scope: str | None = None,
    loss_collection: Any = LOSSES,
    reduction: str = _DEFAULT,
) -> Tensor:
    """Give the binary cross entropy of probabilities, with `epsilon` added inside each log."""
    with name_scope(scope, "log_loss", [predictions, labels, weights]) as scope:
        labels, p = _pair(labels, predictions)
        losses = -labels * raw.Log(p + epsilon) - (1 - labels) * raw.Log(1 - p + epsilon)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def mean_pairwise_squared_error(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: Any = LOSSES,
) -> Tensor:
    """Sum, over examples, the mean squared error of the differences between pairs of elements."""
    with name_scope(scope, "mean_pairwise_squared_error", [predictions, labels, weights]):
        labels, predictions = _pair(labels, predictions)
        errors, weights = predictions - labels, to_float(weights)
        axes = raw.Range(1, raw.Rank(errors), 1)
        count = reduce_sum(_present(weights, errors), axes, keepdims=True)
        squares = reduce_sum(raw.Square(errors), axes, keepdims=True)
        squared_sum = raw.Square(reduce_sum(errors, axes, keepdims=True))
        spread = raw.DivNoNan(squares, raw.Maximum(count - 1, 0.0))
        shared = raw.DivNoNan(squared_sum, count * (count - 1))
        loss = reduce_sum(2 * (spread - shared) * weights, name="value")
        add_loss(loss, loss_collection)
        return loss


def sigmoid_cross_entropy(
    multi_class_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: Any = LOSSES,
    reduction: str = _DEFAULT,
) -> Tensor:
    """Give the binary cross entropy of each logit, averaged; smoothing moves labels toward 0.5."""
    with name_scope(
        scope, "sigmoid_cross_entropy_loss", [logits, multi_class_labels, weights]
    ) as scope:
        labels, logits = _pair(multi_class_labels, logits, None)
        if label_smoothing > 0:
            labels = labels * (1 - label_smoothing) + 0.5 * label_smoothing
        losses = cross_entropy.sigmoid_cross_entropy_with_logits(
            labels=labels, logits=logits, name="xentropy"
        )
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def smoothed(labels: Tensor, smoothing: Any) -> Tensor:
    """Move a share of each row's probability to the uniform distribution."""
    if isinstance(smoothing, int | float) and smoothing <= 0:
        return labels
    return labels * (1 - smoothing) + smoothing / cast(raw.Shape(labels)[-1], labels.dtype)


def softmax_cross_entropy(
    onehot_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: Any = LOSSES,
    reduction: str = _DEFAULT,
) -> Tensor:
    """Give the cross entropy of each row, averaged by default; no gradient reaches the labels."""
    with name_scope(scope, "softmax_cross_entropy_loss", [logits, onehot_labels, weights]) as scope:
        labels, logits = _pair(onehot_labels, logits, None)
        labels = raw.StopGradient(smoothed(labels, label_smoothing), name="labels_stop_gradient")
        losses = cross_entropy.softmax_cross_entropy_with_logits_v2(labels, logits, name="xentropy")
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def sparse_softmax_cross_entropy(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: Any = LOSSES,
    reduction: str = _DEFAULT,
) -> Tensor:
    """Give the loss `-log(softmax(logits)[label])` for class indices, averaged by default."""
    if labels is None or logits is None:
        raise ValueError("A loss needs both labels and logits, but one of them is None.")
    with name_scope(scope, "sparse_softmax_cross_entropy_loss", [logits, labels, weights]) as scope:
        labels, logits = remove_squeezable_dimensions(labels, logits, expected_rank_diff=1)
        if not isinstance(weights, int | float):
            weights = convert(weights)
            ranks = weights.shape.ndims, labels.shape.ndims
            if None in ranks or ranks[0] > ranks[1]:
                weights = weighting.with_rank_of(weights, labels)
        losses = cross_entropy.sparse_softmax_cross_entropy_with_logits(
            labels=labels, logits=logits, name="xentropy"
        )
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)
