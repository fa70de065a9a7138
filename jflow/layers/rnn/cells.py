"""The plain, gated and long short-term memory cells.

Private attributes have TensorFlow's names, because subclasses in programs use them.
"""

from __future__ import annotations

import inspect
from typing import Any

from jflow.graph import dtypes
from jflow.graph.tensor import Tensor
from jflow.layers import identifiers
from jflow.layers.input_spec import InputSpec
from jflow.layers.rnn.cell import LayerRNNCell, LSTMStateTuple, input_depth
from jflow.layers.rnn.linear import affine
from jflow.ops.arrays.joining import concat, split
from jflow.ops.maths.clipping import clip_by_value
from jflow.ops.maths.unary import sigmoid, tanh
from jflow.ops.variables.initializers import Ones, Zeros
from jflow.ops.variables.partitioners import fixed_size_partitioner


class UnitCell(LayerRNNCell):
    """A cell of `num_units` units, which takes a batch of vectors."""

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        name: str | None = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(_reuse=reuse, name=name, dtype=dtype, **kwargs)
        self.input_spec = InputSpec(ndim=2)
        self._num_units = num_units
        self._activation = identifiers.get_activation(activation or tanh)

    @property
    def state_size(self) -> Any:
        return self._num_units

    @property
    def output_size(self) -> Any:
        return self._num_units

    def _input_depth(self, inputs_shape: Any) -> int:
        dtype = dtypes.as_dtype(self.dtype or dtypes.float32)
        if not (dtype.is_floating or dtype.is_complex):
            raise ValueError(f"{type(self).__name__} takes floats, not {dtype.name}. Use tf.cast.")
        return input_depth(inputs_shape, type(self).__name__)

    def get_config(self) -> dict[str, Any]:
        """Report each constructor argument `x` that is kept as `_x`."""
        names = inspect.signature(type(self).__init__).parameters
        kept = {name: vars(self)[f"_{name}"] for name in names if f"_{name}" in vars(self)}
        return {name: identifiers.describe(x) for name, x in kept.items()} | super().get_config()


class BasicRNNCell(UnitCell):
    """A cell whose output and state are both `activation([x, h] @ kernel + bias)`."""

    def build(self, inputs_shape: Any) -> None:
        units = self._num_units
        self._kernel = self.add_weight("kernel", [self._input_depth(inputs_shape) + units, units])
        self._bias = self.add_weight("bias", [units], initializer=Zeros())
        self.built = True

    def call(self, inputs: Tensor, state: Tensor) -> Any:
        output = self._activation(affine([inputs, state], self._kernel, self._bias))
        return output, output


class GRUCell(UnitCell):
    """The gated recurrent unit of Cho et al. (2014), which resets the state before the product."""

    _variable_names = "gates/kernel", "gates/bias", "candidate/kernel", "candidate/bias"

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: str | None = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._kernel_initializer = identifiers.get_initializer(kernel_initializer)
        self._bias_initializer = identifiers.get_initializer(bias_initializer)

    def build(self, inputs_shape: Any) -> None:
        units, names = self._num_units, iter(self._variable_names)
        depth = self._input_depth(inputs_shape) + units

        def kernel_and_bias(width: int, default_bias: Any) -> tuple[Any, Any]:
            return (
                self.add_weight(next(names), [depth, width], None, self._kernel_initializer),
                self.add_weight(next(names), [width], None, self._bias_initializer or default_bias),
            )

        self._gate_kernel, self._gate_bias = kernel_and_bias(2 * units, Ones())
        self._candidate_kernel, self._candidate_bias = kernel_and_bias(units, Zeros())
        self.built = True

    def call(self, inputs: Tensor, state: Tensor) -> Any:
        gates = sigmoid(affine([inputs, state], self._gate_kernel, self._gate_bias))
        reset, update = split(gates, 2, axis=1)
        candidate = affine([inputs, reset * state], self._candidate_kernel, self._candidate_bias)
        output = update * state + (1 - update) * self._activation(candidate)
        return output, output


class MemoryCell(UnitCell):
    """A cell whose state is a memory and an output, as a tuple or side by side in one matrix."""

    _state_is_tuple = True
    _num_proj: int | None = None

    @property
    def state_size(self) -> Any:
        sizes = LSTMStateTuple(self._num_units, self.output_size)
        return sizes if self._state_is_tuple else sum(sizes)

    @property
    def output_size(self) -> Any:
        return self._num_proj or self._num_units

    def _unpacked(self, state: Any) -> Any:
        if self._state_is_tuple:
            return state
        return split(state, [self._num_units, self.output_size], axis=1)

    def _output_and_state(self, c: Tensor, h: Tensor) -> Any:
        return h, LSTMStateTuple(c, h) if self._state_is_tuple else concat([c, h], 1)


def clipped(x: Tensor, limit: Any) -> Tensor:
    return x if limit is None else clip_by_value(x, -limit, limit)


def lstm_update(
    gates: Any,
    memory: Tensor,
    forget_bias: Any,
    activation: Any = tanh,
    peepholes: Any = None,
    cell_clip: Any = None,
) -> tuple[Tensor, Tensor]:
    """Give the next memory and output, from the input, candidate, forget and output gates.

    `peepholes` weigh the memory for the input, forget and output gates.
    """
    admit, candidate, forget, emit = gates
    if peepholes:
        admit, forget = admit + peepholes[0] * memory, forget + peepholes[1] * memory
    memory = sigmoid(forget + forget_bias) * memory + sigmoid(admit) * activation(candidate)
    memory = clipped(memory, cell_clip)
    if peepholes:
        emit = emit + peepholes[2] * memory
    return memory, sigmoid(emit) * activation(memory)


class BasicLSTMCell(MemoryCell):
    """An LSTM. `forget_bias` is added on every step and is not part of the variable `bias`."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: str | None = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._forget_bias, self._state_is_tuple = forget_bias, state_is_tuple

    def build(self, inputs_shape: Any) -> None:
        units = self._num_units
        self._kernel = self.add_weight(
            "kernel", [self._input_depth(inputs_shape) + units, 4 * units]
        )
        self._bias = self.add_weight("bias", [4 * units], initializer=Zeros())
        self.built = True

    def call(self, inputs: Tensor, state: Any) -> Any:
        c, h = self._unpacked(state)
        gates = split(affine([inputs, h], self._kernel, self._bias), 4, axis=1)
        return self._output_and_state(*lstm_update(gates, c, self._forget_bias, self._activation))


class LSTMCell(MemoryCell):
    """An LSTM with the optional peepholes, clipping and projection of Sak et al. (2014)."""

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        cell_clip: Any = None,
        initializer: Any = None,
        num_proj: int | None = None,
        proj_clip: Any = None,
        num_unit_shards: int | None = None,
        num_proj_shards: int | None = None,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: str | None = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._use_peepholes, self._cell_clip = use_peepholes, cell_clip
        self._initializer = identifiers.get_initializer(initializer)
        self._num_proj, self._proj_clip = num_proj, proj_clip
        self._num_unit_shards, self._num_proj_shards = num_unit_shards, num_proj_shards
        self._forget_bias, self._state_is_tuple = forget_bias, state_is_tuple

    def build(self, inputs_shape: Any) -> None:
        def weight(name: str, shape: list[int], shards: int | None = None) -> Any:
            partitioner = None if shards is None else fixed_size_partitioner(shards)
            return self.add_weight(name, shape, None, self._initializer, partitioner=partitioner)

        units, depth = self._num_units, self._input_depth(inputs_shape) + self.output_size
        self._kernel = weight("kernel", [depth, 4 * units], self._num_unit_shards)
        self._bias = self.add_weight("bias", [4 * units], initializer=Zeros())
        if self._use_peepholes:
            diagonals = (weight(f"w_{gate}_diag", [units]) for gate in "fio")
            self._w_f_diag, self._w_i_diag, self._w_o_diag = diagonals
        if self._num_proj is not None:
            shape = [units, self._num_proj]
            self._proj_kernel = weight("projection/kernel", shape, self._num_proj_shards)
        self.built = True

    def call(self, inputs: Tensor, state: Any) -> Any:
        c, h = self._unpacked(state)
        gates = split(affine([inputs, h], self._kernel, self._bias), 4, axis=1)
        peepholes = self._use_peepholes and (self._w_i_diag, self._w_f_diag, self._w_o_diag)
        c, h = lstm_update(
            gates, c, self._forget_bias, self._activation, peepholes, self._cell_clip
        )
        if self._num_proj is not None:
            h = clipped(affine([h], self._proj_kernel), self._proj_clip)
        return self._output_and_state(c, h)
