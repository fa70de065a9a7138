"""Non-maximum suppression: greedily keeping the best of the boxes that overlap."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jflow.graph import raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.image.greedy_selection import Rules, select

no_gradient("NonMaxSuppression", "NonMaxSuppressionV2", "NonMaxSuppressionWithOverlaps")


def non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: TensorLike,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    name: str | None = None,
) -> Tensor:
    """Give the indices of boxes by falling score, skipping those that overlap a chosen one."""
    with name_scope(name, "non_max_suppression"):
        return raw.NonMaxSuppressionV3(
            boxes, scores, max_output_size, iou_threshold, score_threshold
        )


def non_max_suppression_padded(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: TensorLike,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    pad_to_max_output_size: bool = False,
    name: str | None = None,
) -> Any:
    """Give the indices of `non_max_suppression`, padded with zeros if asked, and their count."""
    inputs = boxes, scores, max_output_size, iou_threshold, score_threshold
    with name_scope(name, "non_max_suppression_padded"):
        return raw.NonMaxSuppressionV4(*inputs, pad_to_max_output_size=pad_to_max_output_size)


def non_max_suppression_with_scores(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: TensorLike,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    soft_nms_sigma: Any = 0.0,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Give chosen indices and scores; a `soft_nms_sigma` above 0 lowers those of overlaps."""
    inputs = boxes, scores, max_output_size, iou_threshold, score_threshold, soft_nms_sigma
    with name_scope(name, "non_max_suppression_with_scores"):
        return raw.NonMaxSuppressionV5(*inputs)[:2]


def non_max_suppression_overlaps(
    overlaps: TensorLike,
    scores: TensorLike,
    max_output_size: TensorLike,
    overlap_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    name: str | None = None,
) -> Tensor:
    """Choose indices as `non_max_suppression` does, from a square matrix of overlaps."""
    inputs = overlaps, scores, max_output_size, overlap_threshold, score_threshold
    with name_scope(name, "non_max_suppression_overlaps"):
        return raw.NonMaxSuppressionWithOverlaps(*inputs)


def combined_non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size_per_class: TensorLike,
    max_total_size: TensorLike,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
    name: str | None = None,
) -> Any:
    """Suppress overlaps per class over a batch, giving padded boxes, scores, classes and counts."""
    limits = max_output_size_per_class, max_total_size, iou_threshold, score_threshold
    with name_scope(name, "combined_non_max_suppression"):
        return raw.CombinedNonMaxSuppression(
            boxes, scores, *limits, pad_per_class=pad_per_class, clip_boxes=clip_boxes
        )


def _check_threshold(cx: Context, threshold: Array) -> None:
    cx.require(0 <= threshold <= 1, lambda: f"needs an iou_threshold from 0 to 1, not {threshold}.")


def _chosen(shapes: Array, scores: Array, rules: Rules, are_overlaps: bool = False) -> list[Array]:
    indices, values, (count,) = select(shapes[None], scores[None], rules, are_overlaps)
    return [indices[0, :count], values[0, :count]]


def _selected_shape(
    boxes: Operand, scores: Operand, *scalars: Operand, pad_to_max_output_size: bool = False
) -> Shape:
    shape_rules.merge(shape_rules.with_rank(boxes, 2), (*shape_rules.with_rank(scores, 1), 4))
    for operand in scalars:
        shape_rules.with_rank(operand, 0)
    return shape_rules.shape_from(scalars[0]) if pad_to_max_output_size else (None,)


@kernel("NonMaxSuppression", shape=_selected_shape, host=True)
def _suppress_v1(
    cx: Context, boxes: Array, scores: Array, limit: Array, *, iou_threshold: float
) -> Array:
    return _suppress(cx, boxes, scores, limit, np.float32(iou_threshold))


@kernel("NonMaxSuppressionV2", "NonMaxSuppressionV3", shape=_selected_shape, host=True)
def _suppress(
    cx: Context, boxes: Array, scores: Array, limit: Array, threshold: Array, least: Any = -np.inf
) -> Array:
    _check_threshold(cx, threshold)
    return _chosen(boxes, scores, Rules(limit, threshold, least))[0]


def _counted_shapes(*inputs: Operand, pad_to_max_output_size: bool) -> list[Shape]:
    shape = _selected_shape(*inputs, pad_to_max_output_size=pad_to_max_output_size)
    return [shape] * (len(inputs) - 4) + [()]


@kernel(
    "NonMaxSuppressionV4",
    "NonMaxSuppressionV5",
    shape=_counted_shapes,
    host=True,
    concrete=["max_output_size"],
)
def _suppress_and_count(
    cx: Context, boxes: Array, scores: Array, *limits: Array, pad_to_max_output_size: bool
) -> list[Array]:
    limit, threshold, _, *sigma = limits
    cx.require(min(sigma, default=0) >= 0, "cannot take a negative soft_nms_sigma.")
    _check_threshold(cx, threshold)
    found = _chosen(boxes, scores, Rules(*limits))[: 1 + len(sigma)]
    count = len(found[0])
    if pad_to_max_output_size:
        found = [np.concatenate([part, np.zeros(limit - count, part.dtype)]) for part in found]
    return [*found, np.int32(count)]


def _overlaps_shape(overlaps: Operand, scores: Operand, *_: Operand) -> Shape:
    sizes = shape_rules.with_rank(overlaps, 2) + shape_rules.with_rank(scores, 1)
    shape_rules.merge_sizes(*sizes, what="box counts")
    return (None,)


@kernel("NonMaxSuppressionWithOverlaps", shape=_overlaps_shape, host=True)
def _suppress_by_overlaps(cx: Context, overlaps: Array, scores: Array, *limits: Array) -> Array:
    return _chosen(overlaps, scores, Rules(*limits), are_overlaps=True)[0]


def _combined_shapes(
    boxes: Operand, scores: Operand, *limits: Operand, pad_per_class: bool
) -> list[Shape]:
    batch, count, classes = shape_rules.with_rank(scores, 3)
    shape_rules.merge(boxes.shape, (batch, count, None, 4))
    kinds = shape_rules.with_rank(boxes, 4)[2]
    if kinds not in (1, None):
        shape_rules.merge_sizes(kinds, classes, what="numbers of classes")
    each, total = (None if limit.value is None else int(limit.value) for limit in limits[:2])
    if any(limit is not None and limit < 1 for limit in (each, total)):
        raise ValueError("needs max_output_size_per_class and max_total_size to be positive.")
    if pad_per_class:
        most = shape_rules.size((each, classes))
        total = None if total is None or most is None else min(total, most)
    return [(batch, total, 4), (batch, total), (batch, total), (batch,)]


@kernel(
    "CombinedNonMaxSuppression",
    shape=_combined_shapes,
    host=True,
    concrete=["max_output_size_per_class", "max_total_size"],
)
def _suppress_each_class(
    cx: Context, boxes: Array, scores: Array, *limits: Array, pad_per_class: bool, clip_boxes: bool
) -> list[Array]:
    each, total, threshold, least = limits
    _check_threshold(cx, threshold)
    batch, count, classes = scores.shape
    total = min(total, each * classes) if pad_per_class else total
    # Unlike the other ops, this one keeps a box whose overlap is exactly the threshold.
    rules = Rules(each, np.nextafter(threshold, np.inf), least)
    shapes = boxes.swapaxes(1, 2).reshape(batch * boxes.shape[2], count, 4)
    indices, values, kept = select(
        shapes, scores.swapaxes(1, 2).reshape(batch * classes, count), rules
    )
    groups, places = np.nonzero(np.arange(indices.shape[1]) < kept[:, None])
    order = np.lexsort([-values[groups, places], groups // classes])
    found = kept.reshape(batch, classes).sum(1)
    ranks = np.arange(len(order)) - (found.cumsum() - found).repeat(found)
    groups, places, ranks = (part[ranks < total] for part in (groups[order], places[order], ranks))
    image, kind = np.divmod(groups, classes)
    chosen = boxes[image, indices[groups, places], kind % boxes.shape[2]]
    # A row holds a box, its score and its class.
    rows, counts = np.zeros((batch, total, 6), np.float32), found.clip(0, total).astype(np.int32)
    rows[image, ranks] = np.column_stack([chosen, values[groups, places], kind])
    corners = rows[..., :4].clip(0, 1) if clip_boxes else rows[..., :4]
    return [corners, rows[..., 4], rows[..., 5], counts]
