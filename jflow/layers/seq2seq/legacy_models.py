"""The whole models of `legacy_seq2seq`: an unrolled encoder followed by an unrolled decoder."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

from jflow.graph import dtypes, nest
from jflow.graph.scopes import name_scope
from jflow.layers.rnn.static import static_rnn
from jflow.layers.rnn.wrappers import EmbeddingWrapper, OutputProjectionWrapper
from jflow.layers.scoped import ScopedLayer
from jflow.layers.seq2seq import legacy_decoders, losses
from jflow.layers.seq2seq.legacy_decoders import Decoded, embedding_rnn_decoder, rnn_decoder
from jflow.ops.arrays.joining import stack
from jflow.ops.control.conditionals import cond
from jflow.ops.variables.scope import get_variable_scope, variable_scope


def _fresh_copy(cell: Any) -> Any:
    """Copy a cell without its variables, which are the decoder's once a bucket has been built."""
    twin = copy.deepcopy(cell)
    for layer in twin._family(uncounted=True) if isinstance(twin, ScopedLayer) else []:
        vars(layer).update(built=False, _scope=None)
    return twin


def basic_rnn_seq2seq(
    encoder_inputs: Any,
    decoder_inputs: Any,
    cell: Any,
    dtype: Any = dtypes.float32,
    scope: Any = None,
) -> Decoded:
    with variable_scope(scope or "basic_rnn_seq2seq"):
        _, state = static_rnn(_fresh_copy(cell), encoder_inputs, dtype=dtype)
        return rnn_decoder(decoder_inputs, state, cell)


def tied_rnn_seq2seq(
    encoder_inputs: Any,
    decoder_inputs: Any,
    cell: Any,
    loop_function: Any = None,
    dtype: Any = dtypes.float32,
    scope: Any = None,
) -> Decoded:
    with variable_scope("combined_tied_rnn_seq2seq") as outer:
        scope = scope or "tied_rnn_seq2seq"
        _, state = static_rnn(cell, encoder_inputs, dtype=dtype, scope=scope)
        outer.reuse_variables()
        return rnn_decoder(decoder_inputs, state, cell, loop_function, scope)


def _either_way(feed_previous: Any, decode: Callable[..., Decoded]) -> Decoded:
    """Call `decode` with a Python bool. A tensor chooses between two that share variables."""
    if isinstance(feed_previous, bool):
        return decode(feed_previous=feed_previous)

    def branch(is_fed: bool) -> Decoded:
        with variable_scope(get_variable_scope(), reuse=None if is_fed else True):
            return decode(feed_previous=is_fed, update_embedding_for_previous=False)

    outputs, state = cond(feed_previous, lambda: branch(True), lambda: branch(False), strict=True)
    return outputs, state


def _encode(cell: Any, symbols: Any, vocabulary: int, embedding_size: int) -> Decoded:
    encoder = EmbeddingWrapper(cell, vocabulary, embedding_size)
    return static_rnn(encoder, symbols, dtype=get_variable_scope().dtype)


def _projected(cell: Any, vocabulary: int, output_projection: Any) -> Any:
    return OutputProjectionWrapper(cell, vocabulary) if output_projection is None else cell


def embedding_rnn_seq2seq(
    encoder_inputs: Any,
    decoder_inputs: Any,
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
) -> Decoded:
    """Encode and decode lists of id batches, one for each step, giving the outputs and state."""
    with variable_scope(scope or "embedding_rnn_seq2seq", dtype=dtype):
        _, state = _encode(_fresh_copy(cell), encoder_inputs, num_encoder_symbols, embedding_size)
        cell = _projected(cell, num_decoder_symbols, output_projection)
        arguments = decoder_inputs, state, cell, num_decoder_symbols, embedding_size
        decode = functools.partial(embedding_rnn_decoder, *arguments, output_projection)
        return _either_way(feed_previous, decode)


def embedding_tied_rnn_seq2seq(
    encoder_inputs: Any,
    decoder_inputs: Any,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    num_decoder_symbols: int | None = None,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
) -> Decoded:
    with variable_scope(scope or "embedding_tied_rnn_seq2seq", dtype=dtype) as opened:
        cell = _projected(cell, num_decoder_symbols or num_symbols, output_projection)
        symbols, shape = [*encoder_inputs, *decoder_inputs], [num_symbols, embedding_size]
        inputs, _ = legacy_decoders.embedded(symbols, shape, output_projection, False)
        sources, targets = inputs[: len(encoder_inputs)], inputs[len(encoder_inputs) :]

        def decode(feed_previous: bool, update_embedding_for_previous: bool = True) -> Decoded:
            feedback = output_projection, feed_previous, update_embedding_for_previous
            with variable_scope(get_variable_scope(), reuse=True):
                _, loop = legacy_decoders.embedded([], shape, *feedback)
            return tied_rnn_seq2seq(sources, targets, cell, loop, opened.dtype)

        return _either_way(feed_previous, decode)


def embedding_attention_seq2seq(
    encoder_inputs: Any,
    decoder_inputs: Any,
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    with variable_scope(scope or "embedding_attention_seq2seq", dtype=dtype):
        encoder = _fresh_copy(cell)
        outputs, state = _encode(encoder, encoder_inputs, num_encoder_symbols, embedding_size)
        decode = functools.partial(
            legacy_decoders.embedding_attention_decoder,
            decoder_inputs,
            state,
            stack(outputs, 1),
            _projected(cell, num_decoder_symbols, output_projection),
            num_decoder_symbols,
            embedding_size,
            num_heads,
            output_projection=output_projection,
            initial_state_attention=initial_state_attention,
        )
        return _either_way(feed_previous, decode)


def _decode_task(arguments: Any, feed_previous: bool, **_: Any) -> Decoded:
    # Unlike the other models, this one trains the embeddings of fed symbols even under a tensor.
    inputs, state, cell, vocabulary, size = arguments
    return embedding_rnn_decoder(inputs, state, cell, vocabulary, size, None, feed_previous)


def one2many_rnn_seq2seq(
    encoder_inputs: Any,
    decoder_inputs_dict: Any,
    enc_cell: Any,
    dec_cells_dict: Any,
    num_encoder_symbols: int,
    num_decoder_symbols_dict: Any,
    embedding_size: int,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """Encode once and decode once for each task, giving dictionaries of outputs and of states."""
    if missing := decoder_inputs_dict.keys() - dec_cells_dict.keys():
        raise ValueError(f"dec_cells_dict has no cell for {', '.join(map(repr, missing))}.")
    outputs, states = {}, {}
    with variable_scope(scope or "one2many_rnn_seq2seq", dtype=dtype):
        _, state = _encode(enc_cell, encoder_inputs, num_encoder_symbols, embedding_size)
        for task, inputs in decoder_inputs_dict.items():
            vocabulary = num_decoder_symbols_dict[task]
            with variable_scope(f"one2many_decoder_{task}"):
                cell = OutputProjectionWrapper(dec_cells_dict[task], vocabulary)
                arguments = inputs, state, cell, vocabulary, embedding_size
                decode = functools.partial(_decode_task, arguments)
                outputs[task], states[task] = _either_way(feed_previous, decode)
    return outputs, states


def model_with_buckets(
    encoder_inputs: Any,
    decoder_inputs: Any,
    targets: Any,
    weights: Any,
    buckets: Any,
    seq2seq: Callable[..., Decoded],
    softmax_loss_function: Any = None,
    per_example_loss: bool = False,
    name: str | None = None,
) -> tuple[list[Any], list[Any]]:
    """Build `seq2seq` and its loss for each pair of lengths in `buckets`, sharing variables."""
    longest_source, longest_target = buckets[-1]
    for label, steps, needed in (
        ("encoder_inputs", encoder_inputs, longest_source),
        ("targets", targets, longest_target),
        ("weights", weights, longest_target),
    ):
        if len(steps) < needed:
            raise ValueError(f"{label} has {len(steps)} steps, but the last bucket has {needed}.")
    loss = losses.sequence_loss_by_example if per_example_loss else losses.legacy_sequence_loss
    all_outputs, all_losses = [], []
    with name_scope(name, "model_with_buckets", nest.flatten([encoder_inputs, decoder_inputs])):
        for index, (source, target) in enumerate(buckets):
            with variable_scope(get_variable_scope(), reuse=index > 0 or None):
                outputs, _ = seq2seq(encoder_inputs[:source], decoder_inputs[:target])
                truth = targets[:target], weights[:target]
                all_outputs.append(outputs)
                all_losses.append(
                    loss(outputs, *truth, softmax_loss_function=softmax_loss_function)
                )
    return all_outputs, all_losses
