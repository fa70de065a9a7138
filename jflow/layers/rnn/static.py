"""Unrolling a cell in the graph, with a copy of its ops for each step."""

from __future__ import annotations

from typing import Any

from jflow.graph import nest
from jflow.graph.conversion import convert
from jflow.graph.scopes import control_dependencies
from jflow.layers.rnn import stepping
from jflow.layers.rnn.cell import assert_like_rnncell, best_effort_input_batch_size
from jflow.ops.basic import identity
from jflow.ops.variables.scope import variable_scope


def check_steps(inputs: Any) -> None:
    if not nest.is_sequence(inputs):
        raise TypeError(
            f"inputs must be a sequence with a tensor for each step, not {inputs!r}. "
            "Use tf.unstack, or tf.nn.dynamic_rnn."
        )
    if not inputs:
        raise ValueError("inputs must not be empty.")


def static_rnn(
    cell: Any,
    inputs: Any,
    initial_state: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Any], Any]:
    """Run `cell` over a list of [batch, ...] inputs, giving the outputs and the last state."""
    assert_like_rnncell("cell", cell)
    check_steps(inputs)
    with variable_scope(scope or "rnn") as opened:
        batch_size = best_effort_input_batch_size(list(map(convert, nest.flatten(inputs[0]))), 0)
        state = stepping.first_state(cell, initial_state, batch_size, dtype)
        lengths = None if sequence_length is None else stepping.Lengths(sequence_length, batch_size)
        outputs = []
        for time, x in enumerate(inputs):
            if lengths is None:
                output, state = stepping.step(cell, x, state)
            else:
                output, state = lengths.step(cell, lengths.blanked(x, time), state, time)
            outputs.append(output)
            opened.reuse_variables()
        return outputs, state


def static_state_saving_rnn(
    cell: Any,
    inputs: Any,
    state_saver: Any,
    state_name: Any,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Any], Any]:
    """Start from `state_saver.state(name)`, and end with `state_saver.save_state(name, value)`."""
    names = nest.flatten(state_name)
    if len(names) != len(nest.flatten(cell.state_size)):
        raise ValueError(f"state_name {state_name!r} must name each part of {cell.state_size}.")
    first = nest.pack_sequence_as(cell.state_size, [state_saver.state(name) for name in names])
    outputs, state = static_rnn(cell, inputs, first, None, sequence_length, scope)
    with control_dependencies(list(map(state_saver.save_state, names, nest.flatten(state)))):
        outputs[-1], state = nest.map_structure(identity, (outputs[-1], state))
    return outputs, state
