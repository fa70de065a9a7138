"""Running a cell along a sequence, as a backend function and as layers."""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow.graph import nest, raw
from jflow.graph.conversion import convert
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.layers.base import passing_down
from jflow.layers.configured import REQUIRED, Configured, Settings
from jflow.layers.keras import cells, values
from jflow.layers.keras.arithmetic import reverse
from jflow.layers.rnn.dynamic import transpose_batch_time
from jflow.ops.arrays.joining import stack, unstack
from jflow.ops.control.functional import scan
from jflow.ops.maths.casts import cast
from jflow.ops.variables.assignment import assign


def rnn(
    step_function: Any,
    inputs: Any,
    initial_states: Any,
    go_backwards: bool = False,
    mask: Any = None,
    constants: Any = None,
    unroll: bool = False,
    input_length: Any = None,
    time_major: bool = False,
    zero_output_for_mask: bool = False,
) -> tuple[Any, Any, Any]:
    """Give the last output, every output and the last states. A masked step repeats the last."""

    def in_step_order(x: Any) -> Tensor:
        x = convert(x) if time_major else transpose_batch_time(convert(x))
        return reverse(x, 0) if go_backwards else x

    def call(x: list[Tensor], states: list[Tensor]) -> tuple[Any, Any]:
        packed = nest.pack_sequence_as(initial_states, states)
        return step_function(nest.pack_sequence_as(inputs, x), (*packed, *(constants or ())))

    sequences = [in_step_order(x) for x in nest.flatten(inputs)]
    count, first_states = len(sequences), [convert(s) for s in nest.flatten(initial_states)]
    if mask is not None:
        mask = in_step_order(cast(mask, "bool"))
        sequences.append(mask[..., 0] if mask.shape.ndims == 3 else mask)
    # A trial step shows what the outputs are like, and draws the dropout masks outside the loop.
    example, _ = call([x[0] for x in sequences[:count]], first_states)
    blanks = [raw.ZerosLike(x) for x in nest.flatten(example)]

    def step(before: list[Tensor], x: list[Tensor]) -> list[Tensor]:
        after = nest.flatten(call(x[:count], before[len(blanks) :]))
        if mask is not None:
            held = [*blanks, *before[len(blanks) :]] if zero_output_for_mask else before
            after = [raw.Select(x[count], new, old) for new, old in zip(after, held)]
        for new, old in zip(after, before):
            new.set_shape(old.shape)
        return after

    histories = (_unrolled if unroll else _looped)(step, sequences, blanks + first_states)
    outputs, last = histories[: len(blanks)], [x[-1] for x in histories]
    outputs = outputs if time_major else [transpose_batch_time(x) for x in outputs]
    return (
        nest.pack_sequence_as(example, last[: len(blanks)]),
        nest.pack_sequence_as(example, outputs),
        nest.pack_sequence_as(initial_states, last[len(blanks) :]),
    )


def _looped(step: Any, sequences: list[Tensor], carried: list[Tensor]) -> list[Tensor]:
    return scan(step, sequences, carried)


def _unrolled(step: Any, sequences: list[Tensor], carried: list[Tensor]) -> list[Tensor]:
    if sequences[0].shape[0].value is None:
        raise ValueError("unroll=True needs a known number of time steps.")
    history = [carried := step(carried, list(x)) for x in zip(*map(unstack, sequences))]
    return [stack(list(steps)) for steps in zip(*history)]


_FLAGS = dict.fromkeys(
    ["return_sequences", "return_state", "go_backwards", "stateful", "unroll"], False
)
_RARE_FLAGS = {"time_major": False, "zero_output_for_mask": False}


class RNN(Configured):
    _settings = {"cell": REQUIRED} | _FLAGS | _RARE_FLAGS
    cell: Any

    def _configure(self) -> None:
        if isinstance(self.cell, list | tuple):
            self.cell = cells.StackedRNNCells(list(self.cell))
        if not hasattr(self.cell, "state_size"):
            raise ValueError(f"The cell of layer {self.name} needs a state_size.")
        # An attribute that is a function keeps the states from counting as weights.
        self._stored_states: Any = lambda: [None] * len(nest.flatten(self.cell.state_size))

    @property
    def states(self) -> list[Any]:
        return self._stored_states()

    def __call__(
        self, inputs: Any, initial_state: Any = None, constants: Any = None, **kwargs: Any
    ) -> Any:  # type: ignore[override]
        if isinstance(inputs, list):
            inputs, initial_state = inputs[0], inputs[1:] or initial_state
        return super().__call__(inputs, initial_state=initial_state, constants=constants, **kwargs)

    def build(self, input_shape: Any) -> None:
        batch = TensorShape(input_shape).with_rank_at_least(3).as_list()[int(self.time_major)]
        cells.build_cell(self.cell, TensorShape([batch]).concatenate(input_shape[2:]), self.dtype)
        if self.stateful:
            if batch is None:
                raise ValueError(f"Layer {self.name} is stateful, so it needs a known batch size.")
            blanks = nest.flatten(cells.zero_state(self.cell, None, batch, self.dtype))
            states = [values.variable(blank, self.dtype) for blank in blanks]
            self._stored_states = lambda: states
        self.built = True

    def reset_states(self, states: Any = None) -> None:
        if not self.stateful:
            raise AttributeError(f"Layer {self.name} is not stateful.")
        given = [np.zeros(s.shape.as_list()) for s in self.states] if states is None else states
        values.batch_set_value(zip(self.states, nest.flatten(given)))

    def get_initial_state(self, inputs: Any) -> list[Any]:
        batch = raw.Shape(inputs)[int(self.time_major)]
        if hasattr(self.cell, "get_initial_state"):
            state = self.cell.get_initial_state(inputs=None, batch_size=batch, dtype=inputs.dtype)
        else:
            state = cells.zero_state(self.cell, None, batch, inputs.dtype)
        return list(state) if nest.is_sequence(state) else [state]

    def call(
        self,
        inputs: Any,
        mask: Any = None,
        training: Any = None,
        initial_state: Any = None,
        constants: Any = None,
    ) -> Any:
        if initial_state is None:
            initial_state = self.states if self.stateful else self.get_initial_state(inputs)
        sizes, given = self.cell.state_size, nest.flatten(initial_state)
        if len(given) != len(self.states):
            raise ValueError(f"Layer {self.name} has {len(self.states)} states, not {len(given)}.")
        first = nest.pack_sequence_as(sizes if nest.is_sequence(sizes) else [sizes], given)
        for layer in self._family():
            if isinstance(layer, cells.SimpleRNNCell):
                layer.reset_dropout_mask()
                layer.reset_recurrent_dropout_mask()
        extra = {} if constants is None else {"constants": nest.flatten(constants)}

        def step(x: Any, states: Any) -> Any:
            with passing_down(training):
                return cells.step_cell(self.cell, x, states, **extra)

        last, outputs, states = rnn(
            step,
            inputs,
            first,
            self.go_backwards,
            mask,
            None,
            self.unroll,
            None,
            self.time_major,
            self.zero_output_for_mask,
        )
        if self.stateful:
            self.add_update(list(map(assign, self.states, nest.flatten(states))))
        output = outputs if self.return_sequences else last
        return [output, *states] if self.return_state else output

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return mask if self.return_sequences else None


def _layer_settings(cell: type[Configured]) -> Settings:
    items = list(cell._settings.items())
    split = list(cell._settings).index("kernel_constraint")
    settings = dict(items[:split], activity_regularizer=None) | dict(items[split:])
    last = {"reset_after": settings.pop("reset_after")} if "reset_after" in settings else {}
    return settings | _FLAGS | last | _RARE_FLAGS


class _WithCell(RNN):
    def _configure(self) -> None:
        kind = type(self)._cell_class  # type: ignore[attr-defined]
        self.cell = kind(dtype=self.dtype, **{name: getattr(self, name) for name in kind._settings})
        super()._configure()


class SimpleRNN(_WithCell):
    _cell_class, _settings = cells.SimpleRNNCell, _layer_settings(cells.SimpleRNNCell)


class LSTM(_WithCell):
    _cell_class, _settings = cells.LSTMCell, _layer_settings(cells.LSTMCell)


class GRU(_WithCell):
    _cell_class, _settings = cells.GRUCell, _layer_settings(cells.GRUCell)
