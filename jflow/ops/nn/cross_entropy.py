"""Cross-entropy between labels and logits, through a softmax or a sigmoid."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import arguments, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import VARIABLE_OPS, Operation
from jflow.graph.registry import gradient, kernel, xla_lowering
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths import casts
from jflow.ops.nn import softmax


def _is_learnt(value: Any) -> bool:
    """Say whether a floating-point variable affects `value`, other than through a shape."""
    pending, seen = [value], set()
    while pending:
        tensor = pending.pop()
        if not hasattr(tensor, "op") or tensor.op in seen:
            continue
        seen.add(tensor.op)
        if tensor.op.type in VARIABLE_OPS:
            return True
        if tensor.op.type not in ("OnesLike", "StopGradient", "ZerosLike"):
            pending += [x for x in tensor.op.inputs if not x.dtype.is_integer]
    return False


def _logits(function: str, sentinel: Any, labels: Any, logits: Any) -> Any:
    """Find the logits, accepting TensorFlow 0's order `(logits, labels)` where it is evident."""
    if labels is not None and sentinel is None and logits is not None:
        return logits
    if labels is not None and logits is None and _is_learnt(sentinel) and not _is_learnt(labels):
        return sentinel
    raise ValueError(f"Only call `{function}` with named arguments (labels=..., logits=...).")


def softmax_cross_entropy_with_logits(
    _sentinel: None = None,
    labels: TensorLike = None,
    logits: TensorLike = None,
    dim: Any = -1,
    name: str | None = None,
    axis: Any = None,
) -> Tensor:
    """Like `softmax_cross_entropy_with_logits_v2`, but no gradient reaches `labels`."""
    logits = _logits("softmax_cross_entropy_with_logits", _sentinel, labels, logits)
    with name_scope(name, "softmax_cross_entropy_with_logits_sg", [logits, labels]) as scope:
        labels = raw.StopGradient(labels, name="labels_stop_gradient")
    return softmax_cross_entropy_with_logits_v2(
        labels, logits, dim if axis is None else axis, scope
    )


def softmax_cross_entropy_with_logits_v2(
    labels: TensorLike,
    logits: TensorLike,
    axis: Any = None,
    name: str | None = None,
    dim: Any = None,
) -> Tensor:
    """Compute `-sum(labels * log_softmax(logits))` over `axis`.

    The gradient is `softmax(logits) - labels`, which is right only if each row of labels sums to 1.
    """
    axis = arguments.renamed("axis", axis, "dim", dim)
    with name_scope(name, "softmax_cross_entropy_with_logits", [logits, labels]) as scope:
        logits = convert(logits, name="logits")
        labels = casts.cast(convert(labels, name="labels"), logits.dtype.base_dtype)
        order = softmax.order_with_axis_last(logits, axis)
        if order is not None:
            logits, labels = raw.Transpose(logits, order), raw.Transpose(labels, order)
        loss, _ = raw.SoftmaxCrossEntropyWithLogits(_as_rows(logits), _as_rows(labels), name=scope)
        if logits.shape.ndims == 2:
            loss.set_shape(logits.shape[:1])
            return loss
        loss = raw.Reshape(loss, raw.Shape(logits)[:-1])
        loss.set_shape(None if logits._shape is None else logits._shape[:-1])
        return loss


def _as_rows(x: Tensor) -> Tensor:
    if x.shape.ndims == 2:
        return x
    classes = x._shape[-1] if x._shape else None
    return raw.Reshape(x, [-1, classes or raw.Shape(x)[-1]])


def _dense_shapes(logits: Operand, labels: Operand) -> list[Shape]:
    shapes = shape_rules.with_rank(logits, 2), shape_rules.with_rank(labels, 2)
    try:
        shape = shape_rules.broadcast(*shapes)
    except ValueError:
        raise ValueError(
            f"cannot match logits of shape {show(shapes[0])} with labels of {show(shapes[1])}.\n"
            "Give a row of probabilities for each row of logits. For class numbers, use "
            "sparse_softmax_cross_entropy_with_logits."
        ) from None
    return [shape[:1], shape]


@kernel("SoftmaxCrossEntropyWithLogits", shape=_dense_shapes)
def _dense(cx: Context, logits: Array, labels: Array) -> tuple[Array, Array]:
    dtype = logits.dtype
    if logits.shape != labels.shape:
        logits, labels = cx.xp.broadcast_arrays(logits, labels)
    shifted, powers, total = softmax.exponentiate(cx, logits)
    loss = ((cx.xp.log(total) - shifted) * labels).sum(-1)
    powers /= total
    powers -= labels
    return loss.astype(dtype, copy=False), powers.astype(dtype, copy=False)


@gradient("SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits")
def _fused_gradient(op: Operation, loss_grad: Tensor, backprop_grad: Tensor) -> Any:
    logits, labels = op.inputs
    column = raw.ExpandDims(loss_grad, -1)
    logits_grad = column * op.outputs[1]
    labels_grad = column * -raw.LogSoftmax(logits) if labels.dtype.is_floating else None
    # The second output has a gradient only when a gradient is itself differentiated.
    if backprop_grad.op.type != "ZerosLike":
        logits_grad += softmax.through_softmax(backprop_grad, raw.Softmax(logits))
        labels_grad = None if labels_grad is None else labels_grad - backprop_grad
    return logits_grad, labels_grad


def sparse_softmax_cross_entropy_with_logits(
    _sentinel: None = None,
    labels: TensorLike = None,
    logits: TensorLike = None,
    name: str | None = None,
) -> Tensor:
    """Compute `-log_softmax(logits)` at each label. A label that is not a class is an error."""
    logits = _logits("sparse_softmax_cross_entropy_with_logits", _sentinel, labels, logits)
    with name_scope(name, "SparseSoftmaxCrossEntropyWithLogits", [labels, logits]):
        labels, logits = convert(labels), convert(logits)
        leading = None if logits._shape is None else logits._shape[:-1]
        if logits._shape == () or not shape_rules.compatible(labels._shape, leading):
            raise ValueError(_sparse_mismatch(logits._shape, labels._shape))
        if logits.shape.ndims == 2:
            return raw.SparseSoftmaxCrossEntropyWithLogits(logits, labels, name=name).loss
        # Broadcasting refuses labels that have the right size in the wrong shape.
        if not (shape_rules.is_known(labels._shape) and shape_rules.is_known(leading)):
            flat = raw.Reshape(raw.BroadcastTo(labels, raw.Shape(logits)[:-1]), [-1])
        else:
            flat = raw.Reshape(labels, [-1])
        loss, _ = raw.SparseSoftmaxCrossEntropyWithLogits(_as_rows(logits), flat, name=name)
        loss = raw.Reshape(loss, raw.Shape(labels))
        loss.set_shape(labels.shape)
        return loss


def _sparse_mismatch(logits: Shape, labels: Shape) -> str:
    return (
        f"cannot match logits of shape {show(logits)} with labels of {show(labels)}.\n"
        "Labels are class numbers, with the shape of the logits less the last axis. "
        "For one-hot labels, use softmax_cross_entropy_with_logits_v2."
    )


def _sparse_shapes(logits: Operand, labels: Operand) -> list[Shape]:
    rows, classes = shape_rules.with_rank(logits, 2)
    if not shape_rules.compatible(labels.shape, (rows,)):
        raise ValueError(_sparse_mismatch(logits.shape, labels.shape))
    batch: Shape = shape_rules.merge(labels.shape, (rows,))
    return [batch, (*batch, classes)]


@kernel("SparseSoftmaxCrossEntropyWithLogits", shape=_sparse_shapes)
def _sparse(cx: Context, logits: Array, labels: Array) -> tuple[Array, Array]:
    def by_indexing(shifted: Array, powers: Array) -> tuple[Array, Array]:
        chosen = np.arange(len(labels)), labels
        powers[chosen] -= 1
        return shifted[chosen], powers

    return _sparse_loss(cx, logits, labels, by_indexing)


@xla_lowering("SparseSoftmaxCrossEntropyWithLogits")
def _traced_sparse(cx: Context, logits: Array, labels: Array) -> tuple[Array, Array]:
    # A comparison fuses with its neighbours, where a gather and a scatter would not.
    def by_comparing(shifted: Array, powers: Array) -> tuple[Array, Array]:
        chosen = labels[:, None] == cx.xp.arange(logits.shape[1], dtype=labels.dtype)
        return cx.xp.where(chosen, shifted, 0).sum(-1), powers - chosen

    return _sparse_loss(cx, logits, labels, by_comparing)


def _sparse_loss(
    cx: Context, logits: Array, labels: Array, subtract_labels: Callable[..., tuple[Array, Array]]
) -> tuple[Array, Array]:
    """`subtract_labels` picks each label's shifted logit, and takes 1 from its probability."""
    classes = logits.shape[1]
    valid = (labels >= 0) & (labels < classes)
    cx.require(
        valid,
        lambda: (
            f"received a label value of {labels[~valid][0]} which is outside the valid range "
            f"of [0, {classes}).\nNumber the classes from 0, and give the logits a column for each."
        ),
    )
    shifted, powers, total = softmax.exponentiate(cx, logits)
    powers /= total
    picked, powers = subtract_labels(shifted, powers)
    loss = cx.xp.log(total[:, 0]) - picked
    return loss.astype(logits.dtype, copy=False), powers.astype(logits.dtype, copy=False)


def convert_matching(**values: TensorLike) -> list[Tensor]:
    """Convert the arguments of an elementwise loss, which must all have one shape."""
    tensors = {name: convert(value, name=name) for name, value in values.items()}
    try:
        shape_rules.merge_all(tensor._shape for tensor in tensors.values())
    except ValueError:
        shapes = " vs ".join(show(tensor._shape) for tensor in tensors.values())
        raise ValueError(f"{' and '.join(tensors)} must have the same shape ({shapes}).") from None
    return list(tensors.values())


def sigmoid_cross_entropy_with_logits(
    _sentinel: None = None,
    labels: TensorLike = None,
    logits: TensorLike = None,
    name: str | None = None,
    targets: TensorLike = None,
) -> Tensor:
    """Compute `softplus(logits) - logits * labels` without overflow or cancellation."""
    labels = arguments.renamed("labels", labels, "targets", targets)
    logits = _logits("sigmoid_cross_entropy_with_logits", _sentinel, labels, logits)
    with name_scope(name, "logistic_loss", [logits, labels]) as scope:
        x, labels = convert_matching(logits=logits, labels=labels)
        # Relu and Abs have no slope at 0, where this loss has one; a constant mask keeps it.
        positive = raw.Cast(x >= 0, DstT=x.dtype.base_dtype)
        tail = raw.Softplus(x * (1 - 2 * positive))
        return raw.Add(x * (positive - labels), tail, name=scope)


def weighted_cross_entropy_with_logits(
    labels: TensorLike = None,
    logits: TensorLike = None,
    pos_weight: TensorLike = None,
    name: str | None = None,
    targets: TensorLike = None,
) -> Tensor:
    """Like `sigmoid_cross_entropy_with_logits`, with the positive term scaled by `pos_weight`."""
    labels = arguments.renamed("labels", labels, "targets", targets)
    with name_scope(name, "logistic_loss", [logits, labels]) as scope:
        x, labels = convert_matching(logits=logits, labels=labels)
        weight = 1 + (pos_weight - 1) * labels
        # Written with kinks, since TensorFlow's gradient at a logit of 0 is that of this form.
        tail = raw.Log1p(raw.Exp(-raw.Abs(x))) + raw.Relu(-x)
        return raw.Add((1 - labels) * x, weight * tail, name=scope)
