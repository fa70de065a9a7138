"""Running one cell forwards over a sequence and another backwards."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from jflow.graph import nest, raw
from jflow.graph.tensor import Tensor
from jflow.layers.rnn.dynamic import dynamic_rnn
from jflow.layers.rnn.static import check_steps, static_rnn
from jflow.ops.arrays.joining import concat, stack, unstack
from jflow.ops.variables.scope import get_variable_scope, variable_scope


def reverse_in_time(sequences: Any, lengths: Any, time_major: bool) -> Any:
    """Reverse each sequence within its length, which leaves any padding at the end."""
    time_axis = 0 if time_major else 1

    def reverse(x: Tensor) -> Tensor:
        if lengths is None:
            return raw.ReverseV2(x, [time_axis])
        return raw.ReverseSequence(x, lengths, seq_dim=time_axis, batch_dim=1 - time_axis)

    return nest.map_structure(reverse, sequences)


def _reverse_steps(steps: Any, lengths: Any) -> list[Any]:
    if lengths is None:
        return list(reversed(steps))
    sequences = [stack(parts) for parts in zip(*map(nest.flatten, steps))]
    columns = [unstack(x, len(steps)) for x in reverse_in_time(sequences, lengths, True)]
    return [nest.pack_sequence_as(steps[0], list(parts)) for parts in zip(*columns)]


def _both_ways(
    unroll: Callable[..., Any], reverse: Any, inputs: Any, cells: Any, states: Any, scope: Any
) -> tuple[Any, Any]:
    with variable_scope(scope or "bidirectional_rnn"):
        with variable_scope("fw") as inner:
            forward, state_fw = unroll(cells[0], inputs, initial_state=states[0], scope=inner)
        with variable_scope("bw") as inner:
            inputs = reverse(inputs)
            backward, state_bw = unroll(cells[1], inputs, initial_state=states[1], scope=inner)
    return (forward, reverse(backward)), (state_fw, state_bw)


def bidirectional_dynamic_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[Any, Any]:
    """Give `(outputs_fw, outputs_bw), (state_fw, state_bw)`, with both outputs in input order."""
    unroll = functools.partial(
        dynamic_rnn, sequence_length=sequence_length, dtype=dtype, time_major=time_major
    )
    reverse = functools.partial(reverse_in_time, lengths=sequence_length, time_major=time_major)
    states = initial_state_fw, initial_state_bw
    return _both_ways(unroll, reverse, inputs, (cell_fw, cell_bw), states, scope)


def static_bidirectional_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Any,
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[Any, Any, Any]:
    """Give each step's two outputs joined on the last axis, then the two last states."""
    check_steps(inputs)
    unroll = functools.partial(static_rnn, sequence_length=sequence_length, dtype=dtype)
    reverse = functools.partial(_reverse_steps, lengths=sequence_length)
    states = initial_state_fw, initial_state_bw
    outputs, states = _both_ways(unroll, reverse, inputs, (cell_fw, cell_bw), states, scope)
    return nest.map_structure(lambda *pair: concat(list(pair), -1), *outputs), *states


def _stacked(layer: Callable[..., Any], inputs: Any, cells: Any, states: Any, scope: Any) -> Any:
    """Feed each bidirectional `layer(cell_fw, cell_bw, inputs, state_fw, state_bw)` to the next."""
    depth = len(cells[0]) if isinstance(cells[0], list) else 0
    lists = [*cells, *(given or [None] * depth for given in states)]
    if not depth or any(not isinstance(items, list) or len(items) != depth for items in lists):
        raise ValueError("The cells and any initial states must be lists of one non-zero length.")
    finals = []
    with variable_scope(scope or "stack_bidirectional_rnn"):
        for index, (cell_fw, cell_bw, *initial) in enumerate(zip(*lists)):
            with variable_scope(f"cell_{index}"):
                inputs, *final = layer(cell_fw, cell_bw, inputs, *initial)
            finals.append(final)
    return inputs, *zip(*finals)


def stack_bidirectional_rnn(
    cells_fw: list[Any],
    cells_bw: list[Any],
    inputs: Any,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> Any:
    def layer(*arguments: Any) -> Any:
        # Unlike the dynamic form, this one puts no "bidirectional_rnn" in its variables' names.
        arguments += dtype, sequence_length, get_variable_scope()
        return static_bidirectional_rnn(*arguments)

    states = initial_states_fw, initial_states_bw
    return _stacked(layer, inputs, (cells_fw, cells_bw), states, scope)


def stack_bidirectional_dynamic_rnn(
    cells_fw: list[Any],
    cells_bw: list[Any],
    inputs: Any,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    parallel_iterations: int | None = None,
    time_major: bool = False,
    scope: Any = None,
    swap_memory: bool = False,
) -> Any:
    def layer(cell_fw: Any, cell_bw: Any, x: Any, state_fw: Any, state_bw: Any) -> Any:
        outputs, states = bidirectional_dynamic_rnn(
            cell_fw, cell_bw, x, sequence_length, state_fw, state_bw, dtype, time_major=time_major
        )
        return concat(list(outputs), 2), *states

    states = initial_states_fw, initial_states_bw
    return _stacked(layer, inputs, (cells_fw, cells_bw), states, scope)
