"""Non-maximum suppression: greedily keeping the best of the boxes that overlap."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike

no_gradient("NonMaxSuppression", "NonMaxSuppressionV2", "NonMaxSuppressionWithOverlaps")

Similarity = Callable[[Array, Array], Array]
"""Compares one box with several others, all given by their indices."""

_BLOCK = 128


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


def _intersection_over_union(cx: Context, boxes: Array, threshold: Array) -> Similarity:
    cx.require(0 <= threshold <= 1, f"needs an iou_threshold from 0 to 1, not {threshold}.")
    (top, left), (bottom, right) = np.sort(boxes.T.reshape(2, 2, -1), 0)
    areas = (bottom - top) * (right - left)

    def compare(box: Array, others: Array) -> Array:
        height = np.minimum(bottom[box], bottom[others]) - np.maximum(top[box], top[others])
        width = np.minimum(right[box], right[others]) - np.maximum(left[box], left[others])
        shared = np.maximum(height, 0) * np.maximum(width, 0)
        return np.where(shared > 0, shared / (areas[box] + areas[others] - shared), 0)

    return compare


class _Heap:
    """Gives boxes with equal scores in the order in which TensorFlow's priority queue does.

    `heapq` moves equal items as that queue does. Only their identities tell them apart.
    """

    def __init__(self, boxes: Array, scores: Array) -> None:
        keys = (-scores).tolist()
        self._boxes = dict(zip(map(id, keys), boxes.tolist()))
        self._keys: list[float] = []
        for key in keys:
            heapq.heappush(self._keys, key)

    def best_of(self, candidates: Array) -> int:
        """Give the position of the next box among the sorted `candidates`."""
        while True:
            key = heapq.heappop(self._keys)
            box = self._boxes[id(key)]
            position = candidates.searchsorted(box)
            if position < len(candidates) and candidates[position] == box:
                heapq.heappush(self._keys, key)  # TensorFlow puts a chosen box back too.
                return position


def _select_in_order(compare: Similarity, boxes: Array, limit: int, threshold: Array) -> Array:
    """Go through the boxes a block at a time, so that those after the last kept cost nothing."""
    kept = boxes[:0]
    for start in range(0, len(boxes), _BLOCK):
        if len(kept) == limit:
            break
        block = boxes[start : start + _BLOCK]
        block = block[(compare(kept[:, None], block) < threshold).all(0)]
        spares = compare(block[:, None], block) < threshold
        alive = np.ones(len(block), bool)
        chosen: list[int] = []
        for position in range(len(block)):
            if alive[position] and len(kept) + len(chosen) != limit:
                chosen.append(position)
                alive &= spares[position]
        kept = np.concatenate([kept, block[chosen]])
    return kept


def _select(
    compare: Similarity, scores: Array, limit: Any, threshold: Any, least: Any, sigma: Any = 0
) -> tuple[Array, Array]:
    """Give the indices that are kept and their scores, which decay with overlap if `sigma` > 0."""
    candidates = np.flatnonzero(scores > least)
    remaining = scores[candidates]
    if not sigma:
        best_first = candidates[remaining.argsort()[::-1]]
        chosen = _select_in_order(compare, best_first, limit, threshold)
        ordered = scores[best_first]
        # Only a tie with a box that is kept can change the result.
        if not np.isin(scores[chosen], ordered[1:][ordered[1:] == ordered[:-1]]).any():
            return chosen.astype(np.int32), scores[chosen]
    kept: list[int] = []
    kept_scores = []
    heap = None if sigma else _Heap(candidates, remaining)
    while len(candidates) and len(kept) != limit:  # A negative limit is none.
        best = heap.best_of(candidates) if heap else remaining.argmax()
        kept.append(candidates[best])
        kept_scores.append(remaining[best])
        overlaps = compare(candidates[best], candidates)
        alive = overlaps < threshold
        if sigma > 0:
            remaining = remaining * np.exp(-0.5 / sigma * overlaps**2)
            alive &= remaining > least
        alive[best] = False
        candidates, remaining = candidates[alive], remaining[alive]
    return np.array(kept, np.int32), np.array(kept_scores, scores.dtype)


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
    compare = _intersection_over_union(cx, boxes, threshold)
    return _select(compare, scores, limit, threshold, least)[0]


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
    found = _select(_intersection_over_union(cx, boxes, threshold), scores, *limits)
    count = len(found[0])
    padding = (0, limit - count if pad_to_max_output_size else 0)
    return [*(np.pad(part, padding) for part in found[: 1 + len(sigma)]), np.int32(count)]


def _overlaps_shape(overlaps: Operand, scores: Operand, *_: Operand) -> Shape:
    sizes = shape_rules.with_rank(overlaps, 2) + shape_rules.with_rank(scores, 1)
    shape_rules.merge_sizes(*sizes, what="box counts")
    return (None,)


@kernel("NonMaxSuppressionWithOverlaps", shape=_overlaps_shape, host=True)
def _suppress_by_overlaps(cx: Context, overlaps: Array, scores: Array, *limits: Array) -> Array:
    return _select(lambda box, others: overlaps[others, box], scores, *limits)[0]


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
    batch, _, classes = scores.shape
    total = min(total, each * classes) if pad_per_class else total
    boxes = np.broadcast_to(boxes, (*scores.shape, 4))
    # Unlike the other ops, this one keeps a box whose overlap is exactly the threshold.
    too_much = np.nextafter(threshold, np.inf)
    # A row holds a box, its score and its class.
    rows, counts = np.zeros((batch, total, 6), np.float32), np.zeros(batch, np.int32)
    for image in range(batch):
        found = []
        for kind in range(classes):
            candidates = boxes[image, :, kind]
            compare = _intersection_over_union(cx, candidates, threshold)
            kept, values = _select(compare, scores[image, :, kind], each, too_much, least)
            found += [(*candidates[index], value, kind) for index, value in zip(kept, values)]
        best = sorted(found, key=lambda row: -row[4])[:total]
        rows[image, : len(best)], counts[image] = np.reshape(best, (-1, 6)), len(best)
    corners = rows[..., :4].clip(0, 1) if clip_boxes else rows[..., :4]
    return [corners, rows[..., 4], rows[..., 5], counts]
