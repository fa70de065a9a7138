"""Beam search, with the length and coverage penalties of Wu et al. (2016).

Between steps, tensors are shaped [batch, beam, ...]. The cell sees [batch * beam, ...].
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from jflow.graph import dtypes, nest, raw, static
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.layers.seq2seq.attention_wrapper import AttentionWrapperState
from jflow.layers.seq2seq.decoder import CellDecoder
from jflow.layers.seq2seq.helpers import embedding_function, of_rank
from jflow.ops.arrays import measuring
from jflow.ops.arrays.expanding import one_hot
from jflow.ops.arrays.filling import tile, zeros_like
from jflow.ops.arrays.gathering import gather
from jflow.ops.arrays.masking import sequence_mask
from jflow.ops.arrays.measuring import sizes
from jflow.ops.arrays.reshaping import reshape, transpose
from jflow.ops.arrays.sorting import top_k
from jflow.ops.control.tensor_array import TensorArray
from jflow.ops.maths.binary import add_n
from jflow.ops.maths.casts import cast
from jflow.ops.maths.reductions import reduce_all, reduce_max, reduce_sum
from jflow.ops.nn.gather_tree import gather_tree
from jflow.ops.nn.softmax import log_softmax


class BeamSearchDecoderState(NamedTuple):
    cell_state: Any
    log_probs: Any
    finished: Any
    lengths: Any
    accumulated_attention_probs: Any


class BeamSearchDecoderOutput(NamedTuple):
    scores: Any
    predicted_ids: Any
    parent_ids: Any


class FinalBeamSearchDecoderOutput(NamedTuple):
    """`predicted_ids` holds whole sequences, best first. The other field has each step alone."""

    predicted_ids: Any
    beam_search_decoder_output: Any


def tile_batch(t: Any, multiplier: Any, name: str | None = None) -> Any:
    """Repeat each row of every tensor in `t`, keeping its copies next to each other."""

    def tiled(x: Any) -> Tensor:
        x = convert(x, name="t")
        if not x.shape.ndims:
            raise ValueError(f"tile_batch needs a known rank of 1 or more, not shape {x.shape}.")
        batch, *rest = sizes(x)
        copies = tile(x[:, None], [1, multiplier] + [1] * len(rest))
        return reshape(copies, [batch * multiplier, *rest])

    with name_scope(name, "tile_batch", nest.flatten(t)):
        return nest.map_structure(tiled, t)


def _has_rows(x: Any) -> bool:
    return not isinstance(x, TensorArray) and bool(sizes(convert(x)))


def _take_beams(x: Tensor, beams: Tensor) -> Tensor:
    """Give `x[..., beams[..., i], ...]`, where the leading axes of `x` are those of `beams`."""
    groups = sizes(beams)[:-1]
    leading = sizes(x)[: len(groups) + 1]
    starts = reshape(raw.Range(0, math.prod(groups), 1) * leading[-1], [*groups, 1])
    return gather(reshape(x, [math.prod(leading), *sizes(x)[len(leading) :]]), starts + beams)


def gather_tree_from_array(t: Any, parent_ids: Any, sequence_length: Any) -> Tensor:
    """Reorder what was recorded at each step, so that it follows the final beams."""
    t, parent_ids = convert(t), convert(parent_ids)
    steps, batch, width = sizes(parent_ids)
    own = zeros_like(parent_ids) + raw.Range(0, width, 1)
    longest = cast(reduce_max(sequence_length, 1), dtypes.int32)
    is_inside = transpose(sequence_mask(sequence_length, steps), [2, 0, 1])
    beams = raw.Select(is_inside, gather_tree(own, parent_ids, longest, width + 1), own)
    return reshape(_take_beams(reshape(t, [steps, batch, width, -1]), beams), measuring.shape(t))


def _is_zero(weight: Any) -> bool:
    return static.constant_value(convert(weight)) == 0


def length_penalty(sequence_lengths: Any, penalty_factor: Any) -> Any:
    if _is_zero(penalty_factor):
        return 1.0
    return ((5 + cast(sequence_lengths, dtypes.float32)) / 6) ** penalty_factor


def mask_probs(probs: Tensor, eos_token: Any, finished: Tensor) -> Tensor:
    """Let a finished beam go on only with `eos_token`, at no cost."""
    ending = one_hot(eos_token, sizes(probs)[2], 0.0, probs.dtype.min, dtype=probs.dtype)
    return raw.SelectV2(finished[..., None], ending, probs)


def _coverage(attention: Tensor) -> Tensor:
    # Padding gets no attention at all, and must not be penalized for it.
    capped = raw.SelectV2(attention > 0, raw.Minimum(attention, 1), 1)
    return reduce_sum(raw.Log(capped), 2)


def _alignments(cell_state: Any) -> Tensor:
    """Average the alignments of every attention mechanism in a state."""
    states = [cell_state] if isinstance(cell_state, AttentionWrapperState) else cell_state
    states = states if isinstance(states, tuple | list) else []
    found = [nest.flatten(s.alignments) for s in states if isinstance(s, AttentionWrapperState)]
    if not found:
        raise ValueError("coverage_penalty_weight must be 0 unless the cell has attention.")
    return add_n([add_n(each) / len(each) for each in found]) / len(found)


class BeamSearchDecoder(CellDecoder):
    """`initial_state`, and any attention's memory, must be repeated with `tile_batch` first."""

    def __init__(
        self,
        cell: Any,
        embedding: Any,
        start_tokens: Any,
        end_token: Any,
        initial_state: Any,
        beam_width: Any,
        output_layer: Any = None,
        length_penalty_weight: Any = 0.0,
        coverage_penalty_weight: Any = 0.0,
        reorder_tensor_arrays: bool = True,
    ) -> None:
        super().__init__(cell, output_layer)
        self._embedding_fn = embedding_function(embedding)
        start_tokens = of_rank(start_tokens, "start_tokens", 1)
        self._end_token = of_rank(end_token, "end_token", 0)
        self._batch_size, self._beam_width = sizes(start_tokens)[0], beam_width
        self._length_penalty_weight = length_penalty_weight
        self._coverage_penalty_weight = coverage_penalty_weight
        self._reorder_tensor_arrays = reorder_tensor_arrays
        self._initial_cell_state = nest.map_structure(self._split_batch_beams, initial_state)
        self._start_tokens = tile(start_tokens[:, None], [1, beam_width])
        self._start_inputs = self._embedding_fn(self._start_tokens)
        # The beams start alike, so all but the first are ruled out.
        self._finished = zeros_like(self._start_tokens) < raw.Range(0, beam_width, 1)

    @property
    def batch_size(self) -> Any:
        return convert(self._batch_size)

    @property
    def tracks_own_finished(self) -> bool:
        return True

    @property
    def output_size(self) -> Any:
        width = TensorShape([static.constant_value(convert(self._beam_width))])
        return BeamSearchDecoderOutput(width, width, width)

    @property
    def output_dtype(self) -> Any:
        dtype = nest.flatten(self._initial_cell_state)[0].dtype
        return BeamSearchDecoderOutput(dtype, dtypes.int32, dtypes.int32)

    def _merge_batch_beams(self, t: Any, s: Any = None) -> Any:
        if not _has_rows(t):
            return t
        return reshape(t, [self._batch_size * self._beam_width, *sizes(t)[2:]])

    def _split_batch_beams(self, t: Any, s: Any = None) -> Any:
        if not _has_rows(t):
            return t
        rows, *rest = sizes(convert(t))
        beams = [self._batch_size, self._beam_width]
        if all(isinstance(n, int) for n in [rows, *beams]) and rows != math.prod(beams):
            raise ValueError(
                f"Beam search needs {beams[0]} * {beams[1]} rows, but a state has {rows}. "
                "Repeat it with tf.contrib.seq2seq.tile_batch."
            )
        return reshape(t, beams + rest)

    def initialize(self, name: str | None = None) -> Any:
        log_probs = zeros_like(self._finished, self.output_dtype.scores)
        has_coverage = not _is_zero(self._coverage_penalty_weight)
        state = BeamSearchDecoderState(
            self._initial_cell_state,
            raw.SelectV2(self._finished, log_probs - math.inf, log_probs),
            self._finished,
            zeros_like(self._finished, dtypes.int64),
            _alignments(self._initial_cell_state) if has_coverage else (),
        )
        return self._finished, self._start_inputs, state

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> Any:
        with name_scope(name, "BeamSearchDecoderStep"):
            merged = nest.map_structure(self._merge_batch_beams, (inputs, state.cell_state))
            outputs, cell_state = nest.map_structure(self._split_batch_beams, self._cell(*merged))
            output, state = self._choose(self._project(outputs), cell_state, state)
            ids = raw.Select(reduce_all(state.finished), self._start_tokens, output.predicted_ids)
            return output, state, self._embedding_fn(ids), state.finished

    def _choose(self, logits: Tensor, cell_state: Any, state: Any) -> tuple[Any, Any]:
        """Keep the best continuations of all the beams."""
        vocabulary = sizes(logits)[2]
        is_open = cast(~state.finished, dtypes.int64)
        steps = mask_probs(log_softmax(logits), self._end_token, state.finished)
        scores = log_probs = state.log_probs[..., None] + steps
        if not _is_zero(self._length_penalty_weight):
            is_word = one_hot(self._end_token, vocabulary, 0, 1, dtype=dtypes.int64)
            lengths = state.lengths[..., None] + is_open[..., None] * is_word
            scores /= cast(length_penalty(lengths, self._length_penalty_weight), scores.dtype)
        attention = state.accumulated_attention_probs
        if isinstance(attention, Tensor):
            attention += _alignments(cell_state) * cast(is_open, attention.dtype)[..., None]
            penalty = _coverage(attention) * self._coverage_penalty_weight
            scores += (penalty * cast(state.finished, penalty.dtype))[..., None]

        candidates = [self._batch_size, self._beam_width * vocabulary]
        best, places = top_k(reshape(scores, candidates), self._beam_width)
        words, parents = places % vocabulary, places // vocabulary

        def inherited(x: Any) -> Any:
            return _take_beams(x, parents) if _has_rows(x) else x

        return BeamSearchDecoderOutput(best, words, parents), BeamSearchDecoderState(
            nest.map_structure(inherited, cell_state),
            _take_beams(reshape(log_probs, candidates), places),
            inherited(state.finished) | raw.Equal(words, self._end_token),
            inherited(state.lengths + is_open),
            nest.map_structure(inherited, attention),
        )

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> Any:
        longest = cast(reduce_max(final_state.lengths, 1), dtypes.int32)
        ids = gather_tree(outputs.predicted_ids, outputs.parent_ids, longest, self._end_token)

        def reordered(x: Any) -> Any:
            if not isinstance(x, TensorArray) or not x.element_shape.ndims:
                return x
            return gather_tree_from_array(x.stack(), outputs.parent_ids, final_state.lengths)

        if self._reorder_tensor_arrays:
            cell_state = nest.map_structure(reordered, final_state.cell_state)
            final_state = final_state._replace(cell_state=cell_state)
        return FinalBeamSearchDecoderOutput(ids, outputs), final_state
