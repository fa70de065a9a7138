"""The connectionist temporal classification loss (Graves et al., 2006).

An example with L labels is a chain of 2L + 1 states: the labels, with blanks around each. The
chains of a batch lie end to end in one vector, whose length follows from the shapes of the inputs.
So the loss compiles without knowing the longest example, and spends nothing on padding.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jflow.graph import arguments, dtypes, errors, raw, shape_rules, signatures
from jflow.graph.composite import SparseTensor
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.shapes import dimension_value
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays.combining import combine_at
from jflow.ops.control.kernel_loops import scan
from jflow.ops.maths.casts import cast
from jflow.ops.nn import softmax
from jflow.ops.sparse import coordinates

# The logarithm of 0. It is finite so that the difference of two is not NaN.
_NEVER = -1e30
# With dense labels TensorFlow lets a path start anywhere at this cost, so the loss is never inf.
_LATE_START = math.log(5e-308)
# For so few states, NumPy's time is that of its calls.
_MOST_GATHERED = 384

signatures.declare(
    "DenseCTCLoss | inputs: T, labels: int32, label_length: int32, sequence_length: int32, "
    "blank: int32 | loss: T, gradient: T | T: type {float16,float32,float64} |"
)


def ctc_loss(
    labels: SparseTensor,
    inputs: TensorLike = None,
    sequence_length: TensorLike = None,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
    time_major: bool = True,
    logits: TensorLike = None,
) -> Tensor:
    """Compute each example's negative log-likelihood from logits whose last class is the blank."""
    indices, values, _ = coordinates.parts(labels)
    logits = arguments.renamed("logits", logits, "inputs", inputs)
    return raw.CTCLoss(
        _time_major(logits, time_major),
        indices,
        values,
        sequence_length,
        preprocess_collapse_repeated=preprocess_collapse_repeated,
        ctc_merge_repeated=ctc_merge_repeated,
        ignore_longer_outputs_than_inputs=ignore_longer_outputs_than_inputs,
    ).loss


def ctc_loss_v2(
    labels: Any,
    logits: TensorLike,
    label_length: TensorLike,
    logit_length: TensorLike,
    logits_time_major: bool = True,
    unique: Any = None,
    blank_index: Any = None,
    name: str | None = None,
) -> Tensor:
    """Like `ctc_loss`, for any blank class. Labels may be dense, and the blank is then 0 if unset.

    `unique` only speeds up TensorFlow on a TPU, and is not needed.
    """
    if not isinstance(labels, SparseTensor):
        with name_scope(name, "ctc_loss_dense", [logits, labels, label_length, logit_length]):
            integers = labels, label_length, logit_length, 0 if blank_index is None else blank_index
            logits = _time_major(logits, logits_time_major)
            return raw.DenseCTCLoss(logits, *(cast(x, dtypes.int32) for x in integers)).loss
    if blank_index is None:
        raise ValueError("ctc_loss_v2 needs a blank_index when the labels are a SparseTensor.")
    logits = convert(logits)
    blank = blank_index % (dimension_value(logits.shape[2]) or raw.Shape(logits)[2])
    pieces = [logits[:, :, :blank], logits[:, :, blank + 1 :], logits[:, :, blank : blank + 1]]
    values = labels.values - cast(labels.values >= blank, labels.dtype)
    labels = SparseTensor(labels.indices, values, labels.dense_shape)
    return ctc_loss(labels, raw.ConcatV2(pieces, 2), logit_length, time_major=logits_time_major)


def _time_major(logits: TensorLike, already: bool) -> TensorLike:
    return logits if already else raw.Transpose(logits, [1, 0, 2])


def logits_shape(logits: Operand, *lengths: Operand) -> Shape:
    """Check [time, batch, classes] logits against operands that have a length for each example."""
    frames, batch, classes = shape_rules.with_rank(logits, 3)
    if classes == 0:
        raise ValueError("needs logits with at least one class, the blank.")
    sizes = (shape_rules.with_rank(operand, 1)[0] for operand in lengths)
    return frames, shape_rules.merge_sizes(batch, *sizes, what="batch sizes"), classes


def check_lengths(
    cx: Context, logits: Array, lengths: Array, error: Any = errors.InvalidArgumentError
) -> None:
    cx.require(
        (lengths >= 0) & (lengths <= len(logits)),
        lambda: (
            f"needs each sequence_length to be in [0, {len(logits)}], not {lengths.tolist()}.\n"
            "Time is the first axis of the logits: transpose them if the batch comes first."
        ),
        error,
    )


def log_probabilities(cx: Context, logits: Array) -> Array:
    shifted, _, total = softmax.exponentiate(cx, logits)
    return shifted - cx.xp.log(total)


def _sparse_shapes(
    logits: Operand, indices: Operand, labels: Operand, lengths: Operand
) -> list[Shape]:
    shape_rules.merge(indices.shape, (*shape_rules.with_rank(labels, 1), 2))
    shape = logits_shape(logits, lengths)
    return [shape[1:2], shape]


def _flops(logits: Any, indices: Any, labels: Any, lengths: Any, outputs: Any) -> int:
    return 200 * logits.shape[0] * labels.shape[0]


@kernel("CTCLoss", shape=_sparse_shapes, flops=_flops)
def _sparse_loss(
    cx: Context,
    logits: Array,
    indices: Array,
    labels: Array,
    lengths: Array,
    *,
    preprocess_collapse_repeated: bool,
    ctc_merge_repeated: bool,
    ignore_longer_outputs_than_inputs: bool,
) -> list[Array]:
    xp, owners, (_, batch, classes) = cx.xp, indices[:, 0], logits.shape
    coordinates.check_bounds(cx, indices[:, :1], np.array([batch], np.int64))
    coordinates.check_order(cx, indices)
    counts = coordinates.sum_into(cx, [batch], owners, xp.ones_like(owners))
    cx.require(
        counts > 0, lambda: f"needs labels for every example, but {counts.argmin()} has none."
    )
    # A label that is not below the blank is padding, which only more padding may follow.
    kept, continues = labels < classes - 1, owners[1:] == owners[:-1]
    cx.require(
        (labels >= 0).all() & ~(continues & kept[1:] & ~kept[:-1]).any(),
        lambda: (
            f"needs labels in [0, {classes - 1}), but they span [{labels.min()}, "
            f"{labels.max()}].\nThe last class is the blank: give the logits one more column."
        ),
    )
    fits = counts <= lengths
    cx.require(
        fits | ignore_longer_outputs_than_inputs,
        lambda: (
            f"has not enough time for target transition sequence {fits.argmin()} (required: "
            f"{counts[~fits][0]}, available: {lengths[~fits][0]}).\n"
            "Give it more frames, or pass ignore_longer_outputs_than_inputs=True."
        ),
    )
    if preprocess_collapse_repeated:
        kept = kept & xp.append(True, ~continues | (labels[1:] != labels[:-1]))
    check_lengths(cx, logits, lengths)
    chains = _chains(cx, batch, owners, labels, kept & fits[owners], classes - 1)
    lengths = lengths * fits
    loss, slopes = _loss_and_gradient(cx, logits, lengths, chains, ctc_merge_repeated, _NEVER)
    return [loss, xp.where(np.arange(len(logits))[:, None, None] < lengths[:, None], slopes, 0)]


def _dense_shapes(logits: Operand, labels: Operand, *lengths_and_blank: Operand) -> list[Shape]:
    *lengths, blank = lengths_and_blank
    shape_rules.with_rank(blank, 0)
    rows = Operand(labels.name, shape_rules.with_rank(labels, 2)[:1])
    shape = logits_shape(logits, rows, *lengths)
    return [shape[1:2], shape]


@kernel("DenseCTCLoss", shape=_dense_shapes)
def _dense_loss(
    cx: Context, logits: Array, labels: Array, counts: Array, lengths: Array, blank: Array
) -> list[Array]:
    (batch, width), classes = labels.shape, logits.shape[2]
    check_lengths(cx, logits, lengths)
    cx.require((counts >= 0) & (counts <= width), f"needs each label_length in [0, {width}].")
    cx.require((blank >= -classes) & (blank < classes), f"needs a blank_index below {classes}.")
    labels, kept = labels.ravel(), (np.arange(width) < counts[:, None]).ravel()
    cx.require(~kept | ((labels >= 0) & (labels < classes)), f"needs labels in [0, {classes}).")
    chains = _chains(cx, batch, np.arange(batch).repeat(width), labels, kept, blank % classes)
    # As in TensorFlow 1.15, the gradient of a frame past an example's end is its softmax, not 0.
    return _loss_and_gradient(cx, logits, lengths, chains, True, _LATE_START)


@gradient("CTCLoss", "DenseCTCLoss")
def _loss_gradient(op: Operation, grad: Tensor, _: Any) -> Any:
    slopes = raw.PreventGradient(op.outputs[1], message="the CTC loss has no second derivative.")
    return raw.ExpandDims(grad, -1) * slopes, *[None] * (len(op.inputs) - 1)


class _Chains(NamedTuple):
    """For each state: its example, its class, and its place in that example's chain."""

    owners: Array
    symbols: Array
    places: Array
    last: Array
    """For each example, its last state."""


def _chains(
    cx: Context, batch: int, owners: Array, labels: Array, kept: Array, blank: Any
) -> _Chains:
    """Lay out the `kept` labels. The room for the others trails the last chain."""
    xp, size = cx.xp, 2 * len(labels) + batch
    sizes = 2 * coordinates.sum_into(cx, [batch], owners, kept.astype(np.int64)) + 1
    ends, states = sizes.cumsum(), xp.arange(size)
    positions = xp.where(kept, 2 * kept.cumsum() - 1 + owners, size)
    symbols = combine_at(cx, xp.full(size + 1, blank, np.int32), positions, labels)
    state_owners = (ends[:-1] <= states[:, None]).sum(1)
    return _Chains(state_owners, symbols[:size], states - (ends - sizes)[state_owners], ends - 1)


def _loss_and_gradient(
    cx: Context, logits: Array, lengths: Array, chains: _Chains, merge: bool, late_start: float
) -> list[Array]:
    """Run the forward-backward algorithm on logarithms."""
    xp, (frames, batch, classes) = cx.xp, logits.shape
    owners, symbols, places, last = chains
    log_p = xp.maximum(log_probabilities(cx, logits), _NEVER)
    columns = owners * classes + symbols
    emissions = log_p.reshape(frames, batch * classes)[:, columns]

    def only(condition: Array, otherwise: float = _NEVER) -> Array:
        return xp.where(condition, 0, otherwise).astype(log_p.dtype)

    # The cost of reaching each state from itself, from the state before and from two before.
    is_label, remaining = places % 2 == 1, last[owners] - xp.arange(len(owners))
    stay, step = only(~is_label | merge), only(places >= 1)
    skip = only(is_label & (places >= 2) & ((symbols != xp.roll(symbols, 2)) | (not merge)))

    # Going backward is going forward through the mirrored chains, so one loop does both.
    def both(forward: Array, backward: Array) -> Array:
        return xp.concatenate([forward, xp.flip(backward)], -1)

    costs = both(stay, stay), both(step, _shift(cx, step, -1)), both(skip, _shift(cx, skip, -2))
    add_sources = _sources_adder(cx, costs)

    def advance(paths: Array, emission: Array, live: Array) -> tuple[Array, Array]:
        arriving = add_sources(paths)
        return xp.where(live, arriving + emission, paths), arriving

    size, live = len(owners), xp.arange(frames)[:, None] < xp.asarray(lengths)[owners]
    start = both(only(places == 0, late_start), only(remaining == 0))
    final, arrivals = scan(cx, advance, start, both(emissions, emissions), both(live, live))
    passing = arrivals[:, :size] + emissions + xp.flip(arrivals[:, size:])
    final = final[:size]
    likelihood = _log_sum(cx, final[last], (_shift(cx, final, 1) + step)[last])
    possible = likelihood > _NEVER / 2
    shares = xp.exp(xp.where(live, passing - xp.where(possible, likelihood, 0)[owners], _NEVER))
    cells = xp.arange(frames)[:, None] * (batch * classes) + columns
    expected = coordinates.sum_into(cx, logits.shape, cells.ravel(), shares.ravel())
    slopes = xp.exp(log_p) - expected
    return [x.astype(logits.dtype) for x in (xp.where(possible, -likelihood, np.inf), slopes)]


def _sources_adder(cx: Context, costs: Sequence[Array]) -> Callable[[Array], Array]:
    """Give a function that adds the paths into each state: from itself, and from the two before."""
    if cx.traced or costs[0].size > _MOST_GATHERED:
        return lambda x: _log_sum(cx, *(_shift(cx, x, n) + cost for n, cost in enumerate(costs)))
    sources, stacked = np.arange(costs[0].size) - np.arange(3)[:, None], np.stack(costs)
    return lambda x: np.logaddexp.reduce(x.take(sources, mode="clip") + stacked)


def _shift(cx: Context, x: Array, count: int) -> Array:
    if not count:
        return x
    padding = np.full(abs(count), _NEVER, x.dtype)
    if count > 0:
        return cx.xp.concatenate([padding, x])[:-count]
    return cx.xp.concatenate([x, padding])[-count:]


def _log_sum(cx: Context, first: Array, *others: Array) -> Array:
    """Like `logaddexp`, which NumPy does not vectorise."""
    top = first
    for term in others:
        top = cx.xp.maximum(top, term)
    return top + cx.xp.log(sum((cx.xp.exp(term - top) for term in others), cx.xp.exp(first - top)))
