"""The decoders of `legacy_seq2seq`, which are unrolled over a list of steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jflow.graph import nest, raw
from jflow.graph.conversion import convert
from jflow.graph.tensor import Tensor
from jflow.layers.rnn.cell import best_effort_input_batch_size, input_depth, zeros_for
from jflow.layers.rnn.linear import affine, linear
from jflow.ops.arrays.reshaping import reshape
from jflow.ops.linalg.products import tensordot
from jflow.ops.maths.positions import argmax
from jflow.ops.maths.reductions import reduce_sum
from jflow.ops.nn.embeddings import embedding_lookup
from jflow.ops.nn.softmax import softmax
from jflow.ops.variables.scope import get_variable, get_variable_scope, variable_scope

Decoded = tuple[list[Any], Any]


def extract_argmax_and_embed(
    embedding: Any, output_projection: Any = None, update_embedding: bool = True
) -> Callable[..., Tensor]:
    """Make a loop function that embeds the likeliest symbol of the last output."""

    def loop_function(prev: Tensor, _: int) -> Tensor:
        logits = prev if output_projection is None else affine([prev], *output_projection)
        embedded = embedding_lookup(embedding, argmax(logits, 1))
        return embedded if update_embedding else raw.StopGradient(embedded)

    return loop_function


def _unroll(step: Any, decoder_inputs: Any, state: Any, loop_function: Any) -> Decoded:
    outputs: list[Any] = []
    for index, inputs in enumerate(decoder_inputs):
        if index > 0:
            if loop_function is not None:
                with variable_scope("loop_function", reuse=True):
                    inputs = loop_function(outputs[-1], index)
            get_variable_scope().reuse_variables()
        output, state = step(inputs, state)
        outputs.append(output)
    return outputs, state


def rnn_decoder(
    decoder_inputs: Any, initial_state: Any, cell: Any, loop_function: Any = None, scope: Any = None
) -> Decoded:
    """With `loop_function(last_output, index)`, only the first of `decoder_inputs` is read."""
    with variable_scope(scope or "rnn_decoder"):
        return _unroll(cell, decoder_inputs, initial_state, loop_function)


def embedded(
    symbols: Any, shape: Any, output_projection: Any, feed_previous: Any, update: bool = True
) -> tuple[list[Tensor], Any]:
    """Look up each step in the variable `embedding`, and make a loop function if one is wanted."""
    if output_projection is not None:
        weights, biases = map(convert, output_projection)
        weights.shape.assert_is_compatible_with([None, shape[0]])
        biases.shape.assert_is_compatible_with([shape[0]])
    table = get_variable("embedding", shape)
    loop = extract_argmax_and_embed(table, output_projection, update) if feed_previous else None
    return [embedding_lookup(table, step) for step in symbols], loop


def embedding_rnn_decoder(
    decoder_inputs: Any,
    initial_state: Any,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    scope: Any = None,
) -> Decoded:
    with variable_scope(scope or "embedding_rnn_decoder"):
        feedback = output_projection, feed_previous, update_embedding_for_previous
        inputs, loop = embedded(decoder_inputs, [num_symbols, embedding_size], *feedback)
        return rnn_decoder(inputs, initial_state, cell, loop)


class _Head:
    """One additive attention over `memory`, with variables in the current scope."""

    def __init__(self, memory: Tensor, index: int) -> None:
        self.memory, self.index = memory, index
        self.depth = depth = input_depth(memory.shape, "attention_decoder")
        kernel = get_variable(f"AttnW_{index}", [1, 1, depth, depth])
        self.keys = tensordot(memory, reshape(kernel, [depth, depth]), 1)
        self.v = get_variable(f"AttnV_{index}", [depth])

    def read(self, state: Any) -> Tensor:
        with variable_scope(f"Attention_{self.index}"):
            query = linear(nest.flatten(state), self.depth, True)
            weights = softmax(reduce_sum(self.v * raw.Tanh(self.keys + query[:, None]), 2))
            return reduce_sum(weights[..., None] * self.memory, 1)


def attention_decoder(
    decoder_inputs: Any,
    initial_state: Any,
    attention_states: Any,
    cell: Any,
    output_size: Any = None,
    num_heads: int = 1,
    loop_function: Any = None,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    """Decode while attending to `attention_states`, as in Vinyals et al. (2015)."""
    if not decoder_inputs or num_heads < 1:
        raise ValueError("attention_decoder needs at least one input and one head.")
    output_size = cell.output_size if output_size is None else output_size
    with variable_scope(scope or "attention_decoder", dtype=dtype) as opened:
        heads = [_Head(convert(attention_states), index) for index in range(num_heads)]
        if initial_state_attention:
            contexts = [head.read(initial_state) for head in heads]
        else:
            batch_size = best_effort_input_batch_size([convert(decoder_inputs[0])], 0)
            contexts = zeros_for([head.depth for head in heads], batch_size, opened.dtype)

        def step(inputs: Tensor, state: Any) -> Any:
            mixed = linear(
                [inputs, *contexts], input_depth(inputs.shape, "attention_decoder"), True
            )
            output, state = cell(mixed, state)
            with variable_scope(get_variable_scope(), reuse=initial_state_attention or None):
                contexts[:] = [head.read(state) for head in heads]
            with variable_scope("AttnOutputProjection"):
                return linear([output, *contexts], output_size, True), state

        return _unroll(step, decoder_inputs, initial_state, loop_function)


def embedding_attention_decoder(
    decoder_inputs: Any,
    initial_state: Any,
    attention_states: Any,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_size: Any = None,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    with variable_scope(scope or "embedding_attention_decoder", dtype=dtype):
        feedback = output_projection, feed_previous, update_embedding_for_previous
        inputs, loop = embedded(decoder_inputs, [num_symbols, embedding_size], *feedback)
        return attention_decoder(
            inputs,
            initial_state,
            attention_states,
            cell,
            output_size,
            num_heads,
            loop,
            initial_state_attention=initial_state_attention,
        )
