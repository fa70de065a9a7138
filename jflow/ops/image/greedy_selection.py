"""The search of non-maximum suppression: taking boxes from a heap, and dropping overlaps."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from jflow.ops.image.pixel_loops import operand
from jflow.platform.loops import loop, subroutine

Float = np.float32
_0, _HALF = Float(0), Float(0.5)
_LEAST_FLOAT16, _MOST_FLOAT16, _INFINITY = Float(2**-14), Float(65504), Float(np.inf)
_CHOSEN = -1

# Until the loop is compiled, NumPy compares all pairs of so many boxes sooner than it does.
_FEW = 64


class Rules(NamedTuple):
    """A box needs a score above `least`, and overlaps below `threshold`. `sigma` makes it soft."""

    limit: int
    threshold: float
    least: float = -np.inf
    sigma: float = 0


def select(
    shapes: np.ndarray, scores: np.ndarray, rules: Rules, are_overlaps: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row of `scores`, give the chosen indices and scores, padded, and their number.

    `shapes` has a matrix of boxes, or of their overlaps, for each equal run of those rows.
    """
    groups, count = scores.shape
    most = count if rules.limit < 0 else min(int(rules.limit), count)
    indices, values = np.zeros((groups, most), np.int32), np.zeros((groups, most), Float)
    counts, half = np.zeros(groups, np.int32), True if scores.dtype == np.float16 else None
    heap = np.empty(count, Float), np.empty(count, np.int32), np.empty(count, np.int32)
    numbers = Float(rules.least), Float(rules.threshold), Float(rules.sigma)
    if not are_overlaps and count <= _FEW and not _select.earns(0):
        shapes, are_overlaps = _all_overlaps(shapes), True
    inputs = operand(shapes, Float), are_overlaps, operand(scores, Float), *numbers
    _select(*inputs, half, *heap, np.empty((6, most), Float), indices, values, counts)
    return indices, values.astype(scores.dtype, copy=False), counts


def _all_overlaps(boxes: np.ndarray) -> np.ndarray:
    """Give the intersection over union of each pair."""
    low, high = (
        np.minimum(boxes[..., :2], boxes[..., 2:]),
        np.maximum(boxes[..., :2], boxes[..., 2:]),
    )
    sides = np.minimum(high[:, None], high[:, :, None]) - np.maximum(low[:, None], low[:, :, None])
    areas, shared = (x[..., 0] * x[..., 1] for x in (high - low, np.maximum(sides, 0)))
    return np.where(shared > 0, shared / (areas[:, None] + areas[..., None] - shared), 0)


@subroutine
def _rounded(x: Float, half: bool | None) -> Float:
    """Round as float16 does, which Numba lacks, unless `half` is None."""
    if half is None:
        return x
    power = np.uint32(Float(max(abs(x), _LEAST_FLOAT16)).view(np.uint32) & 0x7F800000).view(Float)
    large = power * Float(3 << 12)  # The last bit of this is the last that float16 has for `x`.
    near = x + large - large
    return near if abs(near) <= _MOST_FLOAT16 else x * _INFINITY


@subroutine
def _rise(keys: np.ndarray, heap: np.ndarray, hole: int, key: Float, box: int) -> None:
    while hole > 0 and keys[hole - 1 >> 1] < key:
        parent = hole - 1 >> 1
        keys[hole], heap[hole], hole = keys[parent], heap[parent], parent
    keys[hole], heap[hole] = key, box


@subroutine
def _remove_top(keys: np.ndarray, heap: np.ndarray, size: int) -> None:
    """Leave `size` boxes. Equal scores move as they do in TensorFlow's priority queue."""
    hole, child = 0, 2
    while child <= size:
        if child == size or keys[child] < keys[child - 1]:
            child -= 1
        keys[hole], heap[hole], hole = keys[child], heap[child], child
        child = 2 * child + 2
    _rise(keys, heap, hole, keys[size], heap[size])


@subroutine
def _compare(box: np.ndarray, kept: np.ndarray, start: int, count: int, half: bool | None) -> None:
    """Put the box after the kept ones, and its overlap with each in the last row."""
    top, bottom = min(box[0], box[2]), max(box[0], box[2])
    left, right = min(box[1], box[3]), max(box[1], box[3])
    area = _rounded(_rounded(bottom - top, half) * _rounded(right - left, half), half)
    tops, lefts, bottoms, rights = kept[0], kept[1], kept[2], kept[3]
    areas, overlaps = kept[4], kept[5]
    tops[count], lefts[count], bottoms[count], rights[count] = top, left, bottom, right
    areas[count] = area
    for step in range(count - start):
        at = np.uint64(start + step)
        height = _rounded(min(bottom, bottoms[at]) - max(top, tops[at]), half)
        width = _rounded(min(right, rights[at]) - max(left, lefts[at]), half)
        shared = _rounded(max(height, _0) * max(width, _0), half)
        union = _rounded(_rounded(area + areas[at], half) - shared, half)
        overlaps[at] = _rounded(shared / union, half) if shared > _0 else _0


def _steps(
    shapes: np.ndarray, are_overlaps: bool, scores: np.ndarray, least: Float, *rest: np.ndarray
) -> int:
    candidates = int(np.count_nonzero(scores > least))
    pairs = candidates * min(rest[-2].shape[1], candidates // max(len(scores), 1))
    return scores.size // 8 + 4 * candidates + (pairs // 4 if are_overlaps else 2 * pairs)


@loop(steps=_steps, checked=False)
def _select(
    shapes: np.ndarray,
    are_overlaps: bool,
    scores: np.ndarray,
    least: Float,
    threshold: Float,
    sigma: Float,
    half: bool | None,
    keys: np.ndarray,
    heap: np.ndarray,
    compared: np.ndarray,
    kept: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
) -> None:
    """A box whose score has decayed goes back, and `compared` counts the boxes that it has met."""
    overlaps, decay = kept[5], _rounded(-_HALF / sigma, half)
    for group in range(len(scores)):
        rows, size, count = shapes[group // (len(scores) // len(shapes))], 0, 0
        for box in range(scores.shape[1]):
            if scores[group, box] > least:
                _rise(keys, heap, size, scores[group, box], box)
                compared[box], size = 0, size + 1
        while size and count < indices.shape[1]:
            score, box, size = keys[0], int(heap[0]), size - 1
            _remove_top(keys, heap, size)
            start = int(compared[box])
            if start == _CHOSEN:
                continue
            if are_overlaps:
                for at in range(count):
                    overlaps[at] = rows[box, indices[group, at]]
            else:
                _compare(rows[box], kept, start, count, half)
            is_spared = True
            for at in range(count - start):
                is_spared &= overlaps[np.uint64(start + at)] < threshold
            if not is_spared:
                continue
            decayed, compared[box] = score, count
            if sigma > _0:
                for at in range(count - 1, start - 1, -1):
                    if overlaps[at] > _0 and decayed > least:
                        power = _rounded(_rounded(decay * overlaps[at], half) * overlaps[at], half)
                        decayed = _rounded(decayed * _rounded(Float(math.exp(power)), half), half)
            if decayed == score:
                indices[group, count], values[group, count] = box, score
                compared[box], count = _CHOSEN, count + 1
            if decayed > least:  # A chosen box goes back too, which decides the order of ties.
                _rise(keys, heap, size, decayed, box)
                size += 1
        counts[group] = count
