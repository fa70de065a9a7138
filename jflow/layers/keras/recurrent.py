"""Running a cell along a sequence, as a backend function and as layers."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from jflow.graph import nest, raw
from jflow.graph.conversion import convert
from jflow.graph.shapes import TensorShape, dimension_value
from jflow.graph.tensor import Tensor, TensorLike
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

    zeroes_each_step = zero_output_for_mask and not unroll

    def step(before: list[Tensor], x: list[Tensor]) -> list[Tensor]:
        after = nest.flatten(call(x[:count], before[len(blanks) :]))
        if mask is not None:
            held = [*blanks, *before[len(blanks) :]] if zeroes_each_step else before
            after = [raw.Select(x[count], new, old) for new, old in zip(after, held)]
        for new, old in zip(after, before):
            new.set_shape(old.shape)
        return after

    histories = (_unrolled if unroll else _looped)(step, sequences, blanks + first_states)
    outputs, last = histories[: len(blanks)], [x[-1] for x in histories]
    if mask is not None and zero_output_for_mask and unroll:
        # As in TensorFlow, the mask is then in the inputs' order, even when going backwards.
        last[: len(blanks)] = map(_zeroed, [sequences[-1][-1]] * len(blanks), last)
        flags = reverse(sequences[-1], 0) if go_backwards else sequences[-1]
        outputs = [_zeroed(flags, x) for x in outputs]
    outputs = outputs if time_major else [transpose_batch_time(x) for x in outputs]
    return (
        nest.pack_sequence_as(example, last[: len(blanks)]),
        nest.pack_sequence_as(example, outputs),
        nest.pack_sequence_as(initial_states, last[len(blanks) :]),
    )


def _looped(step: Any, sequences: list[Tensor], carried: list[Tensor]) -> list[Tensor]:
    return scan(step, sequences, carried)


def _zeroed(flags: Tensor, x: Tensor) -> Tensor:
    added = [None] * (len(x.shape) - len(flags.shape))
    return raw.SelectV2(flags[(..., *added)], x, raw.ZerosLike(x))


def _unrolled(step: Any, sequences: list[Tensor], carried: list[Tensor]) -> list[Tensor]:
    if dimension_value(sequences[0].shape[0]) is None:
        raise ValueError("unroll=True needs a known number of time steps.")
    history = [carried := step(carried, list(x)) for x in zip(*map(unstack, sequences))]
    return [stack(list(steps)) for steps in zip(*history)]


_FLAGS = dict.fromkeys(
    ["return_sequences", "return_state", "go_backwards", "stateful", "unroll"], False
)
# The last output, every output and the last states.
Sweep = tuple[Any, Any, Any]


class RNN(Configured):
    """Runs a cell along axis 1, and gives only its last output unless `return_sequences`."""

    _settings = {"cell": REQUIRED} | _FLAGS | {"time_major": False}
    supports_masking = True
    cell: Any

    def _take_options(self, options: Settings) -> None:
        if options.keys() & {"input_length", "input_dim"}:
            shape = options.pop("input_length", None), options.pop("input_dim", None)
            options.setdefault("input_shape", shape)
        self.zero_output_for_mask = options.pop("zero_output_for_mask", False)
        self._num_constants = options.pop("num_constants", 0)

    def _configure(self) -> None:
        if isinstance(self.cell, list | tuple):
            self.cell = cells.StackedRNNCells(list(self.cell))
        if not hasattr(self.cell, "state_size"):
            raise ValueError(f"The cell of layer {self.name} needs a state_size.")
        self.states = [None] * len(nest.flatten(self.cell.state_size))

    @property
    def states(self) -> list[Any]:
        return self._stored_states()

    @states.setter
    def states(self, states: list[Any]) -> None:
        # An attribute that is a function keeps the states from counting as weights.
        self._stored_states = lambda: states

    def get_config(self) -> dict[str, Any]:
        rare = {
            "zero_output_for_mask": self.zero_output_for_mask,
            "num_constants": self._num_constants,
        }
        return super().get_config() | {key: value for key, value in rare.items() if value}

    def __call__(
        self, inputs: Any, initial_state: Any = None, constants: Any = None, **kwargs: Any
    ) -> Any:  # type: ignore[override]
        inputs, initial_state, constants = split_inputs(self, inputs, initial_state, constants)
        return super().__call__(inputs, initial_state=initial_state, constants=constants, **kwargs)

    def build(self, input_shape: Any) -> None:
        shapes = _as_shapes(input_shape)

        def without_time(shape: TensorShape) -> TensorShape:
            shape = shape.with_rank_at_least(3)
            return shape[1:] if self.time_major else shape[:1].concatenate(shape[2:])

        cells.build_cell(self.cell, nest.map_structure(without_time, shapes), self.dtype)
        if self.stateful:
            sizes = nest.flatten(shapes)[0].as_list()
            if sizes[int(self.time_major)] is None:
                raise ValueError(
                    f"Layer {self.name} is stateful, so it needs a known batch size. Give the "
                    "first layer a batch_input_shape."
                )
            self.states = [values.zeros(shape, self.dtype) for shape in self._state_shapes(sizes)]
        self.built = True

    def _state_shapes(self, shape: list[TensorLike]) -> list[list[TensorLike]]:
        batch = shape[int(self.time_major)]
        return [[batch, *TensorShape(s).as_list()] for s in nest.flatten(self.cell.state_size)]

    def compute_output_shape(self, input_shape: Any) -> Any:
        sizes = nest.flatten(_as_shapes(input_shape))[0].as_list()
        states = list(map(TensorShape, self._state_shapes(sizes)))
        time = int(not self.time_major)

        def whole(step: TensorShape) -> TensorShape:
            if not self.return_sequences:
                return step
            return step[:time].concatenate(sizes[time : time + 1]).concatenate(step[time:])

        output = nest.map_structure(whole, self._step_shape(states[0]))
        return [output, *states] if self.return_state else output

    def _step_shape(self, state: TensorShape) -> Any:
        """Give the shape of one step's output, which by default is that of the first state."""
        if (size := getattr(self.cell, "output_size", None)) is None:
            return state
        return nest.map_structure(lambda each: state[:1].concatenate(TensorShape(each)), size)

    def reset_states(self, states: Any = None) -> None:
        if not self.stateful:
            raise AttributeError(f"Layer {self.name} is not stateful.")
        shapes = [tuple(state.shape.as_list()) for state in self.states]
        given = list(map(np.zeros, shapes)) if states is None else nest.flatten(states)
        if (found := list(map(np.shape, given))) != shapes:
            raise ValueError(f"Layer {self.name} has states of shapes {shapes}, not {found}.")
        values.batch_set_value(zip(self.states, given))

    def get_initial_state(self, inputs: Any) -> list[Any]:
        inputs = nest.flatten(inputs)[0]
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
        inputs, initial_state, constants = split_inputs(self, inputs, initial_state, constants)
        if initial_state is None:
            initial_state = self.states if self.stateful else self.get_initial_state(inputs)
        sizes, given = self.cell.state_size, nest.flatten(initial_state)
        if len(given) != len(self.states):
            raise ValueError(f"Layer {self.name} has {len(self.states)} states, not {len(given)}.")
        first = nest.pack_sequence_as(sizes if nest.is_sequence(sizes) else [sizes], given)
        last, outputs, states = self._sweep(
            inputs, first, nest.flatten(mask)[0], training, constants
        )
        if self.stateful:
            self.add_update(list(map(assign, self.states, nest.flatten(states))))
        output = outputs if self.return_sequences else last
        if not self.return_state:
            return output
        return [*(output if isinstance(output, list) else [output]), *states]

    def _sweep(
        self, inputs: Any, states: Any, mask: Tensor | None, training: Any, constants: Any
    ) -> Sweep:
        for layer in self._family():
            if isinstance(layer, cells.DropoutRNNCellMixin):
                layer.reset_dropout_mask()
                layer.reset_recurrent_dropout_mask()
        extra = {} if constants is None else {"constants": nest.flatten(constants)}

        def step(x: Any, states: Any) -> Any:
            with passing_down(training):
                return cells.step_cell(self.cell, x, states, **extra)

        return rnn(
            step,
            inputs,
            states,
            self.go_backwards,
            mask,
            unroll=self.unroll,
            time_major=self.time_major,
            zero_output_for_mask=self.zero_output_for_mask,
        )

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return nest.flatten(mask)[0] if self.return_sequences else None


def split_inputs(layer: Configured, inputs: Any, states: Any, constants: Any) -> Sweep:
    """Take apart a list of the sequences, their first states and the constants of `layer`."""
    if isinstance(inputs, list):
        inputs, *rest = inputs
        if rest and layer._num_constants:
            rest, constants = rest[: -layer._num_constants], rest[-layer._num_constants :]
        states = rest or states
    if constants is not None:
        layer._num_constants = len(nest.flatten(constants))
    return inputs, states, constants


def _as_shapes(shape: Any) -> Any:
    """Read the shape of the sequences, which may be nested, or listed before those of states."""
    if isinstance(shape, list) and isinstance(shape[0], list | tuple | TensorShape):
        shape = shape[0]
    is_nested = all(isinstance(part, TensorShape) for part in nest.flatten(shape))
    return shape if is_nested else TensorShape(shape)


def layer_settings(cell: type[Configured]) -> Settings:
    items = list(cell._settings.items())
    split = list(cell._settings).index("kernel_constraint")
    settings = dict(items[:split], activity_regularizer=None) | dict(items[split:])
    last = {"reset_after": settings.pop("reset_after")} if "reset_after" in settings else {}
    return settings | _FLAGS | last | {"time_major": False}


class WithCell(RNN):
    """A layer that makes its own cell, and has the cell's settings."""

    _cell_class: ClassVar[type[Configured]]

    def _configure(self) -> None:
        settings = {name: getattr(self, name) for name in self._cell_class._settings}
        self.cell = self._cell_class(dtype=self._policy or self.dtype, **settings)
        super()._configure()


class SimpleRNN(WithCell):
    """A recurrent layer without gates, whose output, by default a tanh, is also its state."""

    _cell_class, _settings = cells.SimpleRNNCell, layer_settings(cells.SimpleRNNCell)

    def _take_options(self, options: Settings) -> None:
        options.pop("implementation", None)  # Keras 2.0 stored one, which changes no result.
        super()._take_options(options)


class LSTM(WithCell):
    """A long short-term memory over `[batch, time, features]`, whose state is `[h, c]`."""

    _cell_class, _settings = cells.LSTMCell, layer_settings(cells.LSTMCell)


class GRU(WithCell):
    """A gated recurrent unit over `[batch, time, features]`, by default giving the last output."""

    _cell_class, _settings = cells.GRUCell, layer_settings(cells.GRUCell)
