"""Finding the likeliest labels for logits that were trained with CTC. The last class is blank."""

from __future__ import annotations

import itertools

import numpy as np

from jflow.graph import errors, raw
from jflow.graph.composite import SparseTensor
from jflow.graph.context import Array, Context
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.sparse import coordinates, ctc_loss, prefix_search
from jflow.platform import threads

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


def _as_sparse(labels: np.ndarray, kept: np.ndarray) -> list[Array]:
    """Take the `kept` labels, of which each example has a row."""
    indices, shape = coordinates.left_aligned(kept.sum(1))
    return [indices, labels[kept], shape]


@kernel("CTCGreedyDecoder", shape=_decoded_shapes, host=True)
def _greedy(cx: Context, logits: Array, lengths: Array, *, merge_repeated: bool) -> list[Array]:
    ctc_loss.check_lengths(cx, logits, lengths, errors.FailedPreconditionError)
    live = np.arange(len(logits))[:, None] < lengths
    best, classes = logits.argmax(2), logits.shape[2]
    kept = live & (best != classes - 1)
    if merge_repeated:
        kept[1:] &= best[1:] != best[:-1]
    chosen = logits.take(np.arange(0, logits.size, classes).reshape(best.shape) + best)
    return [*_as_sparse(best.T, kept.T), -chosen.sum(0, where=live)[:, None]]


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
    frames, batch, classes = logits.shape
    labels = np.full((batch, top_paths, frames), -1, np.int64)
    scores = np.empty((batch, top_paths), logits.dtype)

    def decode(examples: slice) -> None:
        for example in range(batch)[examples]:
            cx.check_cancelled()
            rows = logits[: lengths[example], example]
            found = prefix_search.best_paths(rows, beam_width, labels[example], scores[example])
            if found < top_paths:
                raise errors.invalid(
                    f"found only {found} paths for example {example}, with "
                    f"beam_width={beam_width}.\nLower top_paths, which is {top_paths}."
                )

    threads.shared(decode, batch, 2e-9 * frames * batch * beam_width * (classes + 50))
    kept = labels >= 0
    if merge_repeated:
        kept[..., 1:] &= labels[..., 1:] != labels[..., :-1]
    paths = [_as_sparse(labels[:, rank], kept[:, rank]) for rank in range(top_paths)]
    return [*itertools.chain(*zip(*paths)), scores]
