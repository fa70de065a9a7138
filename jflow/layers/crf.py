"""Linear-chain conditional random fields. Potentials are shaped [batch, time, tags]."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.tensor import Tensor
from jflow.layers.rnn.cell import RNNCell, input_depth
from jflow.layers.rnn.dynamic import dynamic_rnn, transpose_batch_time
from jflow.ops.arrays import measuring
from jflow.ops.arrays.expanding import one_hot
from jflow.ops.arrays.filling import zeros_like
from jflow.ops.arrays.gathering import gather
from jflow.ops.arrays.masking import sequence_mask
from jflow.ops.arrays.reordering import roll
from jflow.ops.arrays.reshaping import reshape
from jflow.ops.maths.casts import cast
from jflow.ops.maths.positions import argmax
from jflow.ops.maths.reductions import reduce_logsumexp, reduce_max, reduce_sum
from jflow.ops.nn.gather_tree import gather_tree
from jflow.ops.variables.scope import get_variable


def _integers(x: Any) -> Tensor:
    return cast(convert(x), dtypes.int32)


def _masked_sum(scores: Tensor, lengths: Any) -> Tensor:
    return reduce_sum(scores * sequence_mask(lengths, measuring.shape(scores)[1], scores.dtype), 1)


def crf_unary_score(tag_indices: Any, sequence_lengths: Any, inputs: Any) -> Tensor:
    sizes = measuring.shape(inputs)
    starts = reshape(raw.Range(0, sizes[0] * sizes[1], 1) * sizes[2], sizes[:2])
    scores = gather(reshape(inputs, [-1]), starts + _integers(tag_indices))
    return _masked_sum(scores, sequence_lengths)


def crf_binary_score(tag_indices: Any, sequence_lengths: Any, transition_params: Any) -> Tensor:
    tags = _integers(tag_indices)
    moves = tags[:, :-1] * measuring.shape(transition_params)[0] + tags[:, 1:]
    scores = gather(reshape(transition_params, [-1]), moves)
    return _masked_sum(scores, _integers(sequence_lengths) - 1)


def crf_sequence_score(
    inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any
) -> Tensor:
    unary = crf_unary_score(tag_indices, sequence_lengths, inputs)
    return unary + crf_binary_score(tag_indices, sequence_lengths, transition_params)


def crf_multitag_sequence_score(
    inputs: Any, tag_bitmap: Any, sequence_lengths: Any, transition_params: Any
) -> Tensor:
    """Give the log of the total weight of the paths that use only the tags in `tag_bitmap`."""
    allowed = raw.SelectV2(tag_bitmap, inputs, -math.inf)
    return crf_log_norm(allowed, sequence_lengths, transition_params)


class _TransitionCell(RNNCell):
    """A cell whose state scores each tag as the end of the path so far."""

    def __init__(self, transition_params: Any) -> None:
        super().__init__()
        self._transitions = convert(transition_params)
        self._num_tags = input_depth(self._transitions.shape, "A CRF")

    @property
    def state_size(self) -> Any:
        return self._num_tags

    @property
    def output_size(self) -> Any:
        return self._num_tags

    def _moves(self, state: Tensor) -> Tensor:
        return convert(state)[..., None] + self._transitions


class CrfForwardRnnCell(_TransitionCell):
    """A step of the forward algorithm."""

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        alphas = inputs + reduce_logsumexp(self._moves(state), 1)
        return alphas, alphas


class CrfDecodeForwardRnnCell(_TransitionCell):
    """A step of Viterbi's algorithm, whose output is the best tag before each tag."""

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        moves = self._moves(state)
        return argmax(moves, 1, output_type=dtypes.int32), inputs + reduce_max(moves, 1)


class CrfDecodeBackwardRnnCell(RNNCell):
    """Follows one step's back pointers from the tags in the state."""

    def __init__(self, num_tags: int) -> None:
        super().__init__()

    @property
    def state_size(self) -> Any:
        return 1

    @property
    def output_size(self) -> Any:
        return 1

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        tags = gather(inputs, state, batch_dims=1)
        return tags, tags


def _sweep(cell: RNNCell, potentials: Tensor, lengths: Tensor, dtype: Any) -> tuple[Any, Any]:
    # Step 0 is the first state. Rolling it to the end, where no length reaches, and not dropping
    # it, keeps sequences of one step from being a special case.
    later = roll(potentials, -1, 1)
    remaining = raw.Minimum(lengths, measuring.shape(potentials)[1]) - 1
    return dynamic_rnn(cell, later, raw.Maximum(remaining, 0), potentials[:, 0], dtype)


def crf_log_norm(inputs: Any, sequence_lengths: Any, transition_params: Any) -> Tensor:
    inputs, lengths = convert(inputs), _integers(sequence_lengths)
    _, alphas = _sweep(CrfForwardRnnCell(transition_params), inputs, lengths, inputs.dtype)
    return raw.SelectV2(lengths > 0, reduce_logsumexp(alphas, 1), 0)


def crf_log_likelihood(
    inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any = None
) -> tuple[Tensor, Any]:
    """Give each path's log probability, and the transitions: by default a new variable."""
    inputs = convert(inputs)
    if transition_params is None:
        tags = input_depth(inputs.shape, "crf_log_likelihood")
        transition_params = get_variable("transitions", [tags, tags])
    score = crf_sequence_score(inputs, tag_indices, sequence_lengths, transition_params)
    return score - crf_log_norm(inputs, sequence_lengths, transition_params), transition_params


def crf_decode(potentials: Any, transition_params: Any, sequence_length: Any) -> tuple[Any, Any]:
    """Give the best tags, which are zero past each length, and their score."""
    potentials, lengths = convert(potentials), raw.Maximum(_integers(sequence_length), 1)
    cell = CrfDecodeForwardRnnCell(transition_params)
    pointers, scores = _sweep(cell, potentials, lengths, dtypes.int32)
    parents = roll(transpose_batch_time(pointers), 1, 0)
    tags = zeros_like(parents) + raw.Range(0, cell.state_size, 1)
    paths = raw.Maximum(gather_tree(tags, parents, lengths, -1), 0)
    is_best = one_hot(argmax(scores, 1), cell.state_size, dtype=dtypes.int32)
    return transpose_batch_time(reduce_sum(paths * is_best, 2)), reduce_max(scores, 1)


def viterbi_decode(score: Any, transition_params: Any) -> tuple[list[Any], Any]:
    """Decode one sequence of potentials in NumPy, outside any graph."""
    best, pointers = np.asarray(score[0]), []
    for potentials in score[1:]:
        moves = best[:, None] + transition_params
        pointers.append(moves.argmax(0))
        best = (potentials + moves.max(0)).astype(best.dtype)
    path = [int(best.argmax())]
    for previous in reversed(pointers):
        path.append(int(previous[path[-1]]))
    return path[::-1], best.max()
