"""Unrolling a cell with a loop, so that the graph does not grow with the sequence."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jflow.graph import dtypes, nest, raw, shape_rules
from jflow.graph.conversion import constant, convert
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.layers.rnn import stepping
from jflow.layers.rnn.cell import (
    assert_like_rnncell,
    best_effort_input_batch_size,
    static_size,
    zeros_for,
)
from jflow.ops.arrays import measuring
from jflow.ops.control.loops import while_loop
from jflow.ops.control.tensor_array import TensorArray
from jflow.ops.variables.scope import variable_scope


def transpose_batch_time(x: Tensor) -> Tensor:
    if x._shape is None:
        order = raw.ConcatV2([[1, 0], raw.Range(2, raw.Rank(x), 1)], 0, name="concat")
        return raw.Transpose(x, order, name="transpose")
    if len(x._shape) < 2:
        return x
    return raw.Transpose(x, [1, 0, *range(2, len(x._shape))], name="transpose")


def dynamic_rnn(
    cell: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[Any, Any]:
    """Run `cell` over inputs of shape [batch, time, ...], giving the outputs and the last state."""
    assert_like_rnncell("cell", cell)
    with variable_scope(scope or "rnn"):
        inputs = nest.map_structure(convert, inputs)
        if not time_major:
            inputs = nest.map_structure(transpose_batch_time, inputs)
        batch_size = best_effort_input_batch_size(nest.flatten(inputs))
        state = stepping.first_state(cell, initial_state, batch_size, dtype)
        outputs, state = scan_cell(cell, cell.output_size, inputs, state, sequence_length, dtype)
        return outputs if time_major else nest.map_structure(transpose_batch_time, outputs), state


def scan_cell(
    cell: Any, output_size: Any, inputs: Any, state: Any, sequence_length: Any, dtype: Any
) -> tuple[Any, Any]:
    """Loop `cell`, which need only be callable, over time-major inputs."""
    sequences, state = nest.flatten(inputs), _as_tensors(state)
    leading = _time_and_batch(sequences)
    lengths = None
    if sequence_length is not None:
        lengths = stepping.Lengths(sequence_length, best_effort_input_batch_size(sequences))
    steps = measuring.shape(sequences[0])[0]
    limit = steps if lengths is None else raw.Minimum(steps, lengths.longest)
    sources = [
        TensorArray(x.dtype.base_dtype, steps, element_shape=x.shape[1:]).unstack(x)
        for x in sequences
    ]
    shapes = [leading.concatenate(static_size(size)) for size in nest.flatten(output_size)]
    dtype = dtype or nest.flatten(state)[0].dtype.base_dtype
    sinks = [TensorArray(dtype, steps, element_shape=shape[1:]) for shape in shapes]

    def body(time: Tensor, sinks: list[Any], state: Any) -> Any:
        x = nest.pack_sequence_as(inputs, [source.read(time) for source in sources])
        if lengths is None:
            output, new_state = stepping.step(cell, x, state)
        else:
            output, new_state = lengths.step(cell, x, state, time)
        written = zip(sinks, nest.flatten(output), strict=True)
        return (
            time + 1,
            [sink.write(time, y) for sink, y in written],
            stepping.like(state, new_state),
        )

    start = constant(0, name="time"), sinks, state
    # The bound sizes a compiled loop, and its counter gives the last state TensorFlow's `Exit_3`.
    _, sinks, state = while_loop(
        lambda time, *_: time < limit, body, start, maximum_iterations=steps
    )
    outputs = [sink.stack() for sink in sinks]
    for output, shape in zip(outputs, shapes):
        output.set_shape(shape)
    return nest.pack_sequence_as(output_size, outputs), state


def _time_and_batch(sequences: list[Tensor]) -> TensorShape:
    for x in sequences:
        if x._shape is None or len(x._shape) < 3 or not shape_rules.is_known(x._shape[2:]):
            raise ValueError(
                "dynamic_rnn needs inputs of rank 3 or more whose sizes after the batch and time "
                f"axes are known, but in time-major order they have shape {x.shape}. "
                "Use tf.expand_dims or set_shape."
            )
    return TensorShape(shape_rules.merge_all(x._shape[:2] for x in sequences))


def _as_tensors(structure: Any) -> Any:
    return nest.map_structure(lambda x: x if isinstance(x, TensorArray) else convert(x), structure)


def raw_rnn(
    cell: Any,
    loop_fn: Callable[..., Any],
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, Any]:
    """Run `cell` until `loop_fn` says that every example has finished.

    `loop_fn(time, cell_output, cell_state, loop_state)` returns `(finished, next_input,
    next_state, emit_output, loop_state)`. Its first call has None for all but `time`, and there
    `emit_output` describes one example's output. The results are TensorArrays of what was emitted,
    the last state and the last loop state.
    """
    assert_like_rnncell("cell", cell)
    if not callable(loop_fn):
        raise TypeError(f"raw_rnn needs loop_fn to be a function, not {loop_fn!r}.")
    with variable_scope(scope or "rnn"):
        time = constant(0)
        finished, inputs, state, example, first_loop_state = loop_fn(time, None, None, None)
        inputs, state = _as_tensors(inputs), _as_tensors(state)
        blank = _blank_output(cell, example, inputs, state)
        sinks = [
            TensorArray(x.dtype, 0, dynamic_size=True, element_shape=x.shape)
            for x in nest.flatten(blank)
        ]

        def body(time: Any, finished: Any, inputs: Any, sinks: Any, state: Any, kept: Any) -> Any:
            output, new_state = stepping.step(cell, inputs, state)
            ends, inputs, new_state, emitted, new_kept = loop_fn(time + 1, output, new_state, kept)
            emitted = nest.flatten(stepping.hold(finished, blank, emitted))
            return (
                time + 1,
                stepping.like(finished, finished | ends),
                inputs,
                [sink.write(time, y) for sink, y in zip(sinks, emitted)],
                stepping.like(state, stepping.hold(finished, state, new_state)),
                kept if new_kept is None else new_kept,
            )

        def is_running(time: Tensor, finished: Tensor, *_: Any) -> Tensor:
            return ~raw.All(raw.Reshape(finished, [-1]), 0)

        kept = constant(0) if first_loop_state is None else first_loop_state
        start = time, convert(finished, dtypes.bool), inputs, sinks, state, kept
        *_, sinks, state, kept = while_loop(is_running, body, start)
        return (
            nest.pack_sequence_as(blank, sinks),
            state,
            None if first_loop_state is None else kept,
        )


def _blank_output(cell: Any, example: Any, inputs: Any, state: Any) -> Any:
    batch_size = best_effort_input_batch_size(nest.flatten(inputs), 0)
    if example is None:
        return zeros_for(cell.output_size, batch_size, nest.flatten(state)[0].dtype)

    def zeros(x: Tensor) -> Tensor:
        size = x.shape if x.shape.is_fully_defined() else measuring.shape(x)
        return zeros_for(size, batch_size, x.dtype)

    return nest.map_structure(zeros, example)
