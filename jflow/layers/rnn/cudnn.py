"""The layers of `contrib.cudnn_rnn`, as stacks of ordinary cells that run on any device.

TensorFlow keeps their weights in one opaque variable, but saves them under the names of the
compatible cells. Here the variables have those names to begin with.
"""

from __future__ import annotations

import functools
from typing import Any

from jflow.graph import dtypes, nest, raw
from jflow.graph.arguments import unsupported
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.layers.rnn.bidirectional import bidirectional_dynamic_rnn
from jflow.layers.rnn.block import LSTMBlockCell
from jflow.layers.rnn.cell import LSTMStateTuple, input_depth
from jflow.layers.rnn.cells import BasicRNNCell, GRUCell
from jflow.layers.rnn.dynamic import dynamic_rnn, transpose_batch_time
from jflow.layers.rnn.linear import affine
from jflow.layers.scoped import ScopedLayer
from jflow.ops.arrays.joining import concat, split, stack, unstack
from jflow.ops.nn.dropout import dropout
from jflow.ops.variables.initializers import GlorotUniform, Ones, Zeros
from jflow.ops.variables.scope import get_variable_scope, variable_scope

CUDNN_RNN_UNIDIRECTION = "unidirectional"
CUDNN_RNN_BIDIRECTION = "bidirectional"
CUDNN_INPUT_LINEAR_MODE = "linear_input"


def count_directions(direction: str) -> int:
    if direction not in (CUDNN_RNN_UNIDIRECTION, CUDNN_RNN_BIDIRECTION):
        raise ValueError(f"direction is 'unidirectional' or 'bidirectional', not {direction!r}.")
    return 2 if direction == CUDNN_RNN_BIDIRECTION else 1


class CudnnCompatibleLSTMCell(LSTMBlockCell):
    def __init__(self, num_units: int, reuse: Any = None) -> None:
        super().__init__(num_units, forget_bias=0, reuse=reuse, name="cudnn_compatible_lstm_cell")


class CudnnCompatibleGRUCell(GRUCell):
    """Applies the reset gate after multiplying the state, where `GRUCell` applies it before."""

    def __init__(self, num_units: int, reuse: Any = None, kernel_initializer: Any = None) -> None:
        super().__init__(num_units, reuse=reuse, kernel_initializer=kernel_initializer)

    def build(self, inputs_shape: Any) -> None:
        units, depth = self._num_units, self._input_depth(inputs_shape)

        def weights(scope: str, shape: list[int], bias: Any) -> tuple[Any, Any]:
            return (
                self.add_weight(f"{scope}/kernel", shape, None, self._kernel_initializer),
                self.add_weight(f"{scope}/bias", shape[1:], None, bias),
            )

        self._gates = weights("gates", [depth + units, 2 * units], Ones())
        self._from_input = weights("candidate/input_projection", [depth, units], Zeros())
        self._from_state = weights("candidate/hidden_projection", [units, units], Zeros())
        self.built = True

    def call(self, inputs: Tensor, state: Tensor) -> Any:
        reset, update = split(raw.Sigmoid(affine([inputs, state], *self._gates)), 2, axis=1)
        candidate = affine([inputs], *self._from_input) + reset * affine([state], *self._from_state)
        output = update * state + (1 - update) * raw.Tanh(candidate)
        return output, output


class _CudnnRNN(ScopedLayer):
    """A state is a tuple, `(h,)` or `(h, c)`, each with a row per layer and direction."""

    rnn_mode: str
    _state_parts = 1

    def __init__(
        self,
        num_layers: int,
        num_units: int,
        input_mode: str = CUDNN_INPUT_LINEAR_MODE,
        direction: str = CUDNN_RNN_UNIDIRECTION,
        dropout: float = 0.0,
        seed: int | None = None,
        dtype: Any = dtypes.float32,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype, name=name)
        if input_mode != CUDNN_INPUT_LINEAR_MODE:
            unsupported(type(self).__name__, input_mode=input_mode)
        self.num_layers, self.num_units = num_layers, num_units
        self.input_mode, self.direction = input_mode, direction
        self.num_dirs = count_directions(direction)
        self._dropout, self._seed = dropout, seed
        self._kernel_initializer = kernel_initializer or GlorotUniform(seed)
        self._bias_initializer = bias_initializer or Zeros()
        self._cells = [self._new_cell() for _ in range(num_layers * self.num_dirs)]

    def _new_cell(self) -> Any:
        raise NotImplementedError

    def state_shape(self, batch_size: Any) -> tuple[list[Any], ...]:
        return ([len(self._cells), batch_size, self.num_units],) * self._state_parts

    def build(self, input_shape: Any) -> None:
        self.input_size = input_depth(TensorShape(input_shape).with_rank(3), type(self).__name__)
        self.built = True

    def _counted(self, kind: type) -> list[Any]:
        return self._members(kind)  # The cells' variables stand for TensorFlow's opaque one.

    def _own_scope(self) -> variable_scope:
        # The cells make their variables during the first call, which may come after `build`.
        return variable_scope(self._scope, auxiliary_name_scope=False)

    def _with_initializers(self, getter: Any, name: str, **options: Any) -> Any:
        initializer = self._kernel if name.endswith("kernel") else self._bias
        options["initializer"] = functools.partial(initializer, is_joint="_projection/" not in name)
        return getter(name, **options)

    def _kernel(self, shape: Any, dtype: Any, is_joint: bool, partition_info: Any = None) -> Tensor:
        """Initialize a kernel as cuDNN's separate matrices: one for each gate and each source."""
        units, (height, width) = self.num_units, shape
        heights = [height - units, units] if is_joint else [height]

        def block(rows: int) -> Tensor:
            return raw.Transpose(self._kernel_initializer([units, rows], dtype=dtype), [1, 0])

        return concat([concat([block(n) for _ in range(width // units)], 1) for n in heights], 0)

    def _bias(self, shape: Any, dtype: Any, is_joint: bool, partition_info: Any = None) -> Tensor:
        """cuDNN gives a gate one bias for the input and one for the state. This is their sum."""

        def block() -> Tensor:
            return self._bias_initializer([self.num_units], dtype=dtype)

        gates = range(shape[0] // self.num_units)
        return concat([block() + block() if is_joint else block() for _ in gates], 0)

    def call(
        self,
        inputs: Tensor,
        initial_state: Any = None,
        sequence_lengths: Any = None,
        time_major: bool = True,
        training: Any = True,
    ) -> Any:
        states = self._cell_states(initial_state, time_major)
        x = inputs if time_major else transpose_batch_time(inputs)
        with variable_scope(get_variable_scope(), custom_getter=self._with_initializers):
            for layer in range(self.num_layers):
                if layer and self._dropout:
                    rate = self._dropout * raw.Cast(training, DstT=x.dtype)
                    x = dropout(x, rate=rate, seed=self._seed)
                own = slice(layer * self.num_dirs, (layer + 1) * self.num_dirs)
                x, states[own] = self._layer(
                    layer, self._cells[own], x, sequence_lengths, states[own]
                )
        parts = zip(*(nest.flatten(state)[::-1] for state in states))
        final = tuple(stack(list(part), 0 if time_major else 1) for part in parts)
        return x if time_major else transpose_batch_time(x), final

    def _cell_states(self, state: Any, time_major: bool) -> list[Any]:
        if state is None:
            return [None] * len(self._cells)
        if not isinstance(state, tuple):
            raise TypeError(f"initial_state must be a tuple, (h,) or (h, c), not {state!r}.")
        rows = [unstack(part, len(self._cells), 0 if time_major else 1) for part in state]
        return rows[0] if self._state_parts == 1 else list(map(LSTMStateTuple, rows[1], rows[0]))

    def _layer(self, index: int, cells: Any, x: Tensor, lengths: Any, states: Any) -> Any:
        options: dict[str, Any] = {"dtype": x.dtype, "time_major": True}
        if self.num_dirs == 1:
            scope = f"rnn/multi_rnn_cell/cell_{index}"
            x, state = dynamic_rnn(cells[0], x, lengths, states[0], scope=scope, **options)
            return x, [state]
        with variable_scope(f"stack_bidirectional_rnn/cell_{index}"):
            both, states = bidirectional_dynamic_rnn(
                cells[0], cells[1], x, lengths, *states, **options
            )
        return concat(list(both), 2), states


class CudnnLSTM(_CudnnRNN):
    rnn_mode = "lstm"
    _state_parts = 2

    def _new_cell(self) -> Any:
        return CudnnCompatibleLSTMCell(self.num_units)


class CudnnGRU(_CudnnRNN):
    rnn_mode = "gru"

    def _new_cell(self) -> Any:
        return CudnnCompatibleGRUCell(self.num_units)


class CudnnRNNTanh(_CudnnRNN):
    rnn_mode = "rnn_tanh"

    def _new_cell(self) -> Any:
        return BasicRNNCell(self.num_units)


class CudnnRNNRelu(_CudnnRNN):
    rnn_mode = "rnn_relu"

    def _new_cell(self) -> Any:
        return BasicRNNCell(self.num_units, "relu")
