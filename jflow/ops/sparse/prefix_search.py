"""The prefix beam search of Graves (2012), which decodes the logits of one example.

Prefixes are nodes of a tree, and the beam is an array of nodes. Which of two equal prefixes
TensorFlow keeps depends on where they lie in its beam, so this one is ordered by the same moves:
those of the binary heap and the introsort in GNU's C++ library.
"""

from __future__ import annotations

import math

import numpy as np

from jflow.platform.loops import loop, subroutine

_NEVER = -math.inf
_NONE = -1
_LONGEST_UNPARTITIONED = 16

# A beam fills in any order, then has its worst node first, and is a heap once it has overflowed.
_FILLING, _WORST_FIRST, _HEAP = range(3)


def best_paths(logits: np.ndarray, width: int, labels: np.ndarray, scores: np.ndarray) -> int:
    """Put the best paths at the ends of the rows of `labels`, and say how many the beam had."""
    frames, classes = logits.shape
    width = min(width, classes ** min(frames, 31) + 1) if classes > 1 else min(width, 2)
    nodes = frames * (width + 1) + 1
    shifted = logits - (top := logits.max(1, keepdims=True))
    sums = np.exp(shifted, dtype=np.float64).astype(logits.dtype).cumsum(1)[:, -1]
    offsets = top[:, 0] + np.log(sums, dtype=np.float64).astype(logits.dtype)
    return _search(
        np.array(logits, order="C"),
        offsets,
        np.full((5, nodes), _NEVER, logits.dtype),
        np.full((4, nodes), _NONE),
        np.zeros((3, width + 1), np.int64),
        np.full((3, classes), _NONE),
        labels,
        scores,
    )


@subroutine
def _sift(beam: np.ndarray, total: np.ndarray, top: int, size: int, node: int) -> None:
    """Put `node` in a heap that has a hole at `top`. The hole sinks to a leaf, and then rises."""
    hole = top
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if child + 1 < size and not total[beam[child + 1]] > total[beam[child]]:
            child += 1
        beam[hole] = beam[child]
        hole = child
    while hole > top and total[beam[(hole - 1) >> 1]] > total[node]:
        beam[hole] = beam[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    beam[hole] = node


@subroutine
def _push(
    beam: np.ndarray, total: np.ndarray, width: int, size: int, state: int, node: int
) -> tuple[int, int]:
    """Add a node to the beam, dropping the worst if it is full. Give the new size and state."""
    if state == _HEAP:
        if total[node] > total[beam[0]]:
            _sift(beam, total, 0, size, node)
        return size, state
    beam[size] = node
    if state == _WORST_FIRST and not total[node] > total[beam[0]]:
        beam[size], beam[0] = beam[0], node
    if size < width:
        return size + 1, state
    for top in range((size - 1) >> 1, -1, -1):
        _sift(beam, total, top, size + 1, beam[top])
    _sift(beam, total, 0, size, beam[size])
    return size, _HEAP


@subroutine
def _partition(beam: np.ndarray, total: np.ndarray, start: int, end: int) -> int:
    """Divide a range around the median of three of its nodes, and say where."""
    low, middle, high = start + 1, (start + end) >> 1, end - 1
    a, b, c = total[beam[low]], total[beam[middle]], total[beam[high]]
    if a > b:
        median = middle if b > c else high if a > c else low
    else:
        median = low if a > c else high if b > c else middle
    beam[start], beam[median] = beam[median], beam[start]
    pivot = total[beam[start]]
    while True:
        while total[beam[low]] > pivot:
            low += 1
        while pivot > total[beam[high]]:
            high -= 1
        if low >= high:
            return low
        beam[low], beam[high] = beam[high], beam[low]
        low, high = low + 1, high - 1


@subroutine
def _sort(beam: np.ndarray, total: np.ndarray, size: int, state: int, ends: np.ndarray) -> None:
    """Put the best node first. `ends` is room for the ends of the ranges that are yet to divide."""
    if state == _HEAP:
        for last in range(size - 1, 0, -1):
            node, beam[last] = beam[last], beam[0]
            _sift(beam, total, 0, last, node)
        return
    start, depth, ends[0] = 0, 0, size
    while depth >= 0:
        if ends[depth] - start > _LONGEST_UNPARTITIONED:
            ends[depth + 1] = _partition(beam, total, start, ends[depth])
            depth += 1
        else:
            start, depth = ends[depth], depth - 1
    for at in range(1, size):
        node, hole = beam[at], at
        while hole and total[node] > total[beam[hole - 1]]:
            beam[hole] = beam[hole - 1]
            hole -= 1
        beam[hole] = node


@subroutine
def _log_add(a: np.floating, b: np.floating, rounded: np.ndarray) -> np.floating:
    """Add two probabilities. Passing through `rounded` gives a number the logits' dtype."""
    if a == _NEVER or b == _NEVER:
        return b if a == _NEVER else a
    high, low = (a, b) if a > b else (b, a)
    rounded[0] = math.exp(np.float64(low - high))
    rounded[0] = math.log1p(np.float64(rounded[0]))
    return high + rounded[0]


@loop(steps=lambda logits, offsets, odds, *_: odds.shape[1] * (logits.shape[1] + 10) // 2)
def _search(
    logits: np.ndarray,
    offsets: np.ndarray,
    odds: np.ndarray,
    tree: np.ndarray,
    beams: np.ndarray,
    by_label: np.ndarray,
    labels: np.ndarray,
    scores: np.ndarray,
) -> int:
    # These are logarithms. `blank` and `voiced` divide `total` by whether the latest frame is a
    # blank, and a prefix that is not in the beam has no total. The old ones are a frame earlier.
    total, blank, voiced, old_total, old_blank = odds[0], odds[1], odds[2], odds[3], odds[4]
    parents, symbols, first_child, next_sibling = tree[0], tree[1], tree[2], tree[3]
    beam, old_beam, ends = beams[0], beams[1], beams[2]
    # Nodes are extended best first, so a label that has failed one is hopeless for that frame.
    children, hopeful, hopeless_at = by_label[0], by_label[1], by_label[2]
    width, last_class = len(beam) - 1, logits.shape[1] - 1
    total[0] = blank[0] = 0
    size, state, count = 1, _FILLING, 1
    for time in range(len(logits)):
        frame, offset = logits[time], offsets[time]
        _sort(beam, total, size, state, ends)
        for at in range(size):
            node = beam[at]
            old_beam[at], old_total[node], old_blank[node] = node, total[node], blank[node]
        for at in range(size):
            node, parent = beam[at], parents[beam[at]]
            if parent != _NONE:
                if total[parent] != _NEVER:
                    repeats = symbols[node] == symbols[parent]
                    before = old_blank[parent] if repeats else old_total[parent]
                    voiced[node] = _log_add(voiced[node], before, scores)
                voiced[node] += frame[symbols[node]] - offset
            blank[node] = old_total[node] + frame[last_class] - offset
            total[node] = _log_add(blank[node], voiced[node], scores)

        # A new node that is displaced within its frame joins a list of spares.
        state, first_new, spare, hopes = _FILLING, count, _NONE, last_class
        for label in range(hopes):
            hopeful[label] = label
        for at in range(size):
            node, child = old_beam[at], first_child[old_beam[at]]
            if size == width and state == _FILLING:
                state = _worst_first(beam, total, size)
            if not old_total[node] > (total[beam[0]] if size == width else _NEVER):
                continue
            while child != _NONE:
                if hopeless_at[symbols[child]] != time:
                    children[symbols[child]] = child
                elif total[child] == _NEVER:
                    old_total[child] = old_blank[child] = _NEVER
                child = next_sibling[child]
            tried, hopes = hopes, 0
            for place in range(tried):
                label = hopeful[place]
                hopeful[hopes], hopes = label, hopes + 1
                child, children[label] = children[label], _NONE
                if child != _NONE and total[child] != _NEVER:
                    continue
                before = old_blank[node] if label == symbols[node] else old_total[node]
                score = frame[label] - offset + before
                if size == width and state == _FILLING:
                    state = _worst_first(beam, total, size)
                if not score > (total[beam[0]] if size == width else _NEVER):
                    if child != _NONE:  # If it has just been displaced, it is not extended.
                        old_total[child] = old_blank[child] = _NEVER
                    if label != symbols[node]:
                        hopeless_at[label], hopes = time, hopes - 1
                    continue
                worst = beam[0] if size == width else _NONE
                if child == _NONE:
                    if spare == _NONE:
                        spare, count = count, count + 1
                    child, spare = spare, next_sibling[spare]
                    parents[child], symbols[child] = node, label
                if worst != _NONE:
                    total[worst] = blank[worst] = voiced[worst] = _NEVER
                    is_later_child = parents[worst] == node and symbols[worst] > label
                    if is_later_child and hopeless_at[symbols[worst]] == time:
                        old_total[worst] = old_blank[worst] = _NEVER
                if worst >= first_new:
                    next_sibling[worst], spare = spare, worst
                total[child], voiced[child], blank[child] = score, score, _NEVER
                size, state = _push(beam, total, width, size, state, child)
        for at in range(size):
            node = beam[at]
            if node >= first_new:
                next_sibling[node], first_child[parents[node]] = first_child[parents[node]], node

    found, state = 0, _FILLING
    if size >= len(scores):
        for at in range(size):
            found, state = _push(old_beam, total, len(scores), found, state, beam[at])
        _sort(old_beam, total, found, state, ends)
    for rank in range(found):
        node, place = old_beam[rank], labels.shape[1]
        scores[rank] = total[node]
        while node:
            place -= 1
            labels[rank, place], node = symbols[node], parents[node]
    return size


@subroutine
def _worst_first(beam: np.ndarray, total: np.ndarray, size: int) -> int:
    worst = 0
    for at in range(1, size):
        if total[beam[worst]] > total[beam[at]]:
            worst = at
    beam[0], beam[worst] = beam[worst], beam[0]
    return _WORST_FIRST
