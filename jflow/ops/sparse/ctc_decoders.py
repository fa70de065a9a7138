"""Finding the likeliest labels for logits that were trained with CTC. The last class is blank."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jflow.graph import errors, raw
from jflow.graph.composite import SparseTensor
from jflow.graph.context import Array, Context
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.sparse import coordinates, ctc_loss

_NEVER = -math.inf

no_gradient("CTCGreedyDecoder", "CTCBeamSearchDecoder")


def ctc_greedy_decoder(
    inputs: TensorLike, sequence_length: TensorLike, merge_repeated: bool = True
) -> tuple[list[SparseTensor], Tensor]:
    """Take the best class of each frame. The score is minus the sum of the chosen logits."""
    *decoded, scores = raw.CTCGreedyDecoder(inputs, sequence_length, merge_repeated=merge_repeated)
    return [SparseTensor(*decoded)], scores


def ctc_beam_search_decoder(
    inputs: TensorLike,
    sequence_length: TensorLike,
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
) -> tuple[list[SparseTensor], Tensor]:
    """Give the `top_paths` best label sequences and their log-probabilities.

    `merge_repeated` joins equal neighbours in the result, even those that a blank separated.
    """
    options = {"beam_width": beam_width, "top_paths": top_paths, "merge_repeated": merge_repeated}
    *decoded, scores = raw.CTCBeamSearchDecoder(inputs, sequence_length, **options)
    return [SparseTensor(*path) for path in zip(*decoded)], scores


def ctc_beam_search_decoder_v2(
    inputs: TensorLike, sequence_length: TensorLike, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[SparseTensor], Tensor]:
    """Give the best labellings and their log probabilities, without merging repeated labels."""
    return ctc_beam_search_decoder(inputs, sequence_length, beam_width, top_paths, False)


def _decoded_shapes(logits: Operand, lengths: Operand, *, top_paths: int = 1) -> list[Shape]:
    batch = ctc_loss.logits_shape(logits, lengths)[1]
    paths = [shape for shape in coordinates.sparse_shapes(None, 2) for _ in range(top_paths)]
    return [*paths, (batch, top_paths)]


def _as_sparse(sequences: Sequence[Any]) -> list[Array]:
    indices, shape = coordinates.left_aligned(list(map(len, sequences)))
    return [indices, np.fromiter(itertools.chain.from_iterable(sequences), np.int64), shape]


@kernel("CTCGreedyDecoder", shape=_decoded_shapes, host=True)
def _greedy(cx: Context, logits: Array, lengths: Array, *, merge_repeated: bool) -> list[Array]:
    ctc_loss.check_lengths(cx, logits, lengths, errors.FailedPreconditionError)
    live = np.arange(len(logits))[:, None] < lengths
    best = logits.argmax(2)
    kept = live & (best != logits.shape[2] - 1)
    if merge_repeated:
        kept[1:] &= best[1:] != best[:-1]
    scores = -logits.max(2).sum(0, where=live)
    return [*_as_sparse([row[mask] for row, mask in zip(best.T, kept.T)]), scores[:, None]]


def _log_add(a: float, b: float) -> float:
    low, high = (a, b) if a < b else (b, a)
    return high if low == _NEVER else high + math.log1p(math.exp(low - high))


class _Prefix:
    """A node in the tree of label sequences, with log-probabilities for the frames so far.

    `blank` and `voiced` divide `total` by whether the latest frame is a blank. A prefix that is
    not in the beam has a total of `_NEVER`. The `old_` fields are from one frame earlier.
    """

    __slots__ = "blank", "children", "label", "old_blank", "old_total", "parent", "total", "voiced"

    def __init__(self, parent: _Prefix | None, label: int) -> None:
        self.parent, self.label = parent, label
        self.children: dict[int, _Prefix] = {}
        self.total = self.blank = self.voiced = self.old_total = self.old_blank = _NEVER

    def leading_to(self, label: int) -> float:
        """Score the earlier paths that `label` would extend; a repeat needs a blank between."""
        return self.old_blank if label == self.label else self.old_total

    def stay(self, frame: list[float]) -> None:
        """Take in a frame that ends on this same prefix."""
        if self.parent is not None:
            if self.parent.total != _NEVER:
                self.voiced = _log_add(self.voiced, self.parent.leading_to(self.label))
            self.voiced += frame[self.label]
        self.blank = self.old_total + frame[-1]
        self.total = _log_add(self.blank, self.voiced)

    def labels(self, merge_repeated: bool) -> list[int]:
        labels, node = [], self
        while node.parent is not None:
            if not (merge_repeated and node.label == node.parent.label):
                labels.append(node.label)
            node = node.parent
        return labels[::-1]


class _Beam:
    """The best prefixes so far, in a heap with the worst on top."""

    def __init__(self, width: int, prefixes: list[_Prefix]) -> None:
        self._width, self._arrivals = width, itertools.count()
        self._heap: list[tuple[float, int, _Prefix]] = []
        self.threshold = _NEVER
        for prefix in prefixes:
            self.add(prefix)

    def add(self, prefix: _Prefix) -> None:
        heapq.heappush(self._heap, (prefix.total, -next(self._arrivals), prefix))
        if len(self._heap) > self._width:
            heapq.heappop(self._heap)[2].total = _NEVER
        if len(self._heap) == self._width:
            self.threshold = self._heap[0][0]

    def best_first(self) -> list[_Prefix]:
        return [prefix for *_, prefix in sorted(self._heap, reverse=True)]

    def extend(self, prefix: _Prefix, frame: list[float], labels: list[int]) -> None:
        """Offer each one-label extension of `prefix` that is not in the beam."""
        for label in labels:
            child = prefix.children.get(label)
            if child is not None and child.total != _NEVER:
                continue
            score = frame[label] + prefix.leading_to(label)
            if score > self.threshold:
                if child is None:
                    child = prefix.children[label] = _Prefix(prefix, label)
                child.total, child.voiced, child.blank = score, score, _NEVER
                self.add(child)
            elif child is not None:
                # As in TensorFlow, a prefix that has just been displaced is not extended.
                child.old_total = child.old_blank = _NEVER


def _search(frames: np.ndarray, width: int) -> list[_Prefix]:
    """Run the prefix beam search of Graves (2012) over one example's log-probabilities."""
    root = _Prefix(None, -1)
    root.total = root.blank = 0.0
    prefixes = [root]
    for row in frames:
        frame = row.tolist()
        for prefix in prefixes:
            prefix.old_total, prefix.old_blank = prefix.total, prefix.blank
        for prefix in prefixes:
            prefix.stay(frame)
        beam = _Beam(width, prefixes)
        for prefix in prefixes:
            if prefix.old_total > beam.threshold:
                hopeful = (row[:-1] > beam.threshold - prefix.old_total).nonzero()[0].tolist()
                beam.extend(prefix, frame, sorted({*hopeful, *prefix.children}))
        prefixes = beam.best_first()
    return prefixes


@kernel("CTCBeamSearchDecoder", shape=_decoded_shapes, host=True)
def _beam_search(
    cx: Context,
    logits: Array,
    lengths: Array,
    *,
    beam_width: int,
    top_paths: int,
    merge_repeated: bool,
) -> list[Array]:
    ctc_loss.check_lengths(cx, logits, lengths, errors.FailedPreconditionError)
    frames = ctc_loss.log_probabilities(cx, logits)
    found = []
    for example, length in enumerate(lengths):
        cx.check_cancelled()
        found.append(_search(frames[:length, example], beam_width)[:top_paths])
        if len(found[-1]) < top_paths:
            raise errors.invalid(
                f"found only {len(found[-1])} paths for example {example}, with "
                f"beam_width={beam_width}.\nLower top_paths, which is {top_paths}."
            )
    paths = [
        _as_sparse([best[rank].labels(merge_repeated) for best in found])
        for rank in range(top_paths)
    ]
    scores = np.array([[prefix.total for prefix in best] for best in found], logits.dtype)
    return [*itertools.chain(*zip(*paths)), scores.reshape(-1, top_paths)]
