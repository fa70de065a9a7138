"""What every way of unrolling a cell needs: a first state, and sequences that end early."""

from __future__ import annotations

from typing import Any

from jflow.graph import dtypes, nest, raw
from jflow.graph.conversion import convert
from jflow.graph.tensor import Tensor
from jflow.layers.base import Layer
from jflow.layers.rnn.cell import RNNCell
from jflow.ops.arrays.filling import zeros_like
from jflow.ops.maths.casts import cast


def first_state(cell: Any, initial_state: Any, batch_size: Any, dtype: Any) -> Any:
    if initial_state is not None:
        return initial_state
    if not dtype:
        raise ValueError("If there is no initial_state, you must give a dtype, such as tf.float32.")
    if hasattr(cell, "get_initial_state"):
        return cell.get_initial_state(inputs=None, batch_size=batch_size, dtype=dtype)
    return cell.zero_state(batch_size, dtype)


def step(cell: Any, inputs: Any, state: Any) -> tuple[Any, Any]:
    """Call a cell. A Keras cell takes and gives even a lone state in a list."""
    is_keras = isinstance(cell, Layer) and not isinstance(cell, RNNCell)
    if is_keras and not hasattr(cell, "zero_state") and not nest.is_sequence(state):
        output, states = cell(inputs, [state])
        return output, nest.flatten(states)[0]
    return cell(inputs, state)


def hold(finished: Tensor, old: Any, new: Any, all_finished: Tensor | None = None) -> Any:
    """Keep the rows of `old` for the examples that have finished, and take the rest from `new`.

    A TensorArray has no rows to keep. Nor has a scalar, which stops changing at `all_finished`.
    """

    def held(before: Any, after: Any) -> Any:
        if not isinstance(after, Tensor):
            return after
        condition = all_finished if after._shape == () else finished
        return after if condition is None else raw.Select(condition, before, after)

    nest.assert_same_structure(old, new, check_types=False)
    return nest.pack_sequence_as(new, list(map(held, nest.flatten(old), nest.flatten(new))))


class Lengths:
    """The `sequence_length` of a batch. Past its end an example gives zeros and keeps its state."""

    def __init__(self, sequence_length: Any, batch_size: Any) -> None:
        lengths = cast(convert(sequence_length), dtypes.int32)
        if lengths.shape.ndims not in (None, 1):
            raise ValueError(
                f"sequence_length must have one length per example, not shape {lengths.shape}."
            )
        # The reshape is what reports a wrong number of lengths, under a name that the user knows.
        self.each = raw.Reshape(lengths, [batch_size], name="sequence_length")
        self._most = raw.Max(self.each, 0)
        self.longest = raw.Maximum(self._most, 1)

    def blanked(self, inputs: Any, time: int) -> Any:
        """Give zeros past the longest sequence, so that NaN padding there reaches no gradient."""
        is_past = self._most <= time
        return nest.map_structure(lambda x: raw.Select(is_past, zeros_like(x), x), inputs)

    def step(self, cell: Any, inputs: Any, state: Any, time: Any) -> tuple[Any, Any]:
        output, new_state = step(cell, inputs, state)
        finished = self.each <= time
        has_scalar = any(getattr(x, "_shape", None) == () for x in nest.flatten(new_state))
        all_finished = self.longest <= time if has_scalar else None
        output = hold(finished, nest.map_structure(zeros_like, output), output)
        return output, hold(finished, state, new_state, all_finished)


def like(old: Any, new: Any) -> Any:
    """Give a loop variable's next value the structure and static shapes of its last."""
    nest.assert_same_structure(old, new, check_types=False)
    parts = nest.flatten(new)
    for before, after in zip(nest.flatten(old), parts):
        if isinstance(before, Tensor) and isinstance(after, Tensor):
            after.set_shape(before.shape)
    return nest.pack_sequence_as(old, parts)
