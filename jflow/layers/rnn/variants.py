"""The cells of tf.contrib.rnn that vary the LSTM or the GRU."""

from __future__ import annotations

from typing import Any

from jflow.graph.tensor import Tensor
from jflow.layers.rnn.cell import LSTMStateTuple, RNNCell, input_depth
from jflow.layers.rnn.cells import MemoryCell, UnitCell, clipped
from jflow.layers.rnn.linear import affine, linear
from jflow.ops.arrays.joining import concat, split
from jflow.ops.maths.unary import sigmoid, tanh
from jflow.ops.nn.activations import relu
from jflow.ops.nn.dropout import dropout
from jflow.ops.nn.moments import batch_normalization, moments
from jflow.ops.variables.initializers import Constant, Zeros
from jflow.ops.variables.scope import get_variable, variable_scope

_NORM_EPSILON = 1e-12


class _NormalizedCell(MemoryCell):
    """A cell that may normalize each gate, and its memory, over the units (Ba et al., 2016)."""

    __call__ = RNNCell.__call__  # type: ignore[assignment]
    _layer_norm: bool
    _norm_gain: float
    _norm_shift: float

    def _norm(self, x: Tensor, scope: str) -> Tensor:
        if not self._layer_norm:
            return x
        with variable_scope(scope):
            gain = get_variable("gamma", x.shape[-1:], x.dtype, Constant(self._norm_gain))
            shift = get_variable("beta", x.shape[-1:], x.dtype, Constant(self._norm_shift))
            mean, variance = moments(x, [1], keep_dims=True)
            return batch_normalization(x, mean, variance, shift, gain, _NORM_EPSILON)

    def _gates(self, joined: Tensor, names: list[str]) -> list[Tensor]:
        return [self._norm(x, name) for x, name in zip(split(joined, len(names), axis=1), names)]


class LayerNormBasicLSTMCell(_NormalizedCell):
    """Its dropout falls on the candidate, and so loses no memory (Semeniuta et al., 2016)."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        input_size: Any = None,
        activation: Any = tanh,
        layer_norm: bool = True,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        dropout_keep_prob: Any = 1.0,
        dropout_prob_seed: int | None = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(num_units, activation, reuse)
        self._forget_bias, self._keep_prob = forget_bias, dropout_keep_prob
        self._layer_norm, self._norm_gain, self._norm_shift = layer_norm, norm_gain, norm_shift
        self._seed = dropout_prob_seed

    def call(self, inputs: Tensor, state: Any) -> Any:
        c, h = state
        depth, width = self._input_depth(inputs.shape) + self._num_units, 4 * self._num_units
        kernel = get_variable("kernel", [depth, width], inputs.dtype)
        bias = None if self._layer_norm else get_variable("bias", [width], inputs.dtype)
        admit, candidate, forget, emit = self._gates(
            affine([inputs, h], kernel, bias), ["input", "transform", "forget", "output"]
        )
        candidate = dropout(self._activation(candidate), self._keep_prob, seed=self._seed)
        c = c * sigmoid(forget + self._forget_bias) + sigmoid(admit) * candidate
        c = self._norm(c, "state")
        return self._output_and_state(c, self._activation(c) * sigmoid(emit))


class CoupledInputForgetGateLSTMCell(_NormalizedCell):
    """An LSTM whose input gate is one minus its forget gate (Greff et al., 2015)."""

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        initializer: Any = None,
        num_proj: int | None = None,
        proj_clip: Any = None,
        num_unit_shards: int = 1,
        num_proj_shards: int = 1,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = tanh,
        reuse: Any = None,
        layer_norm: bool = False,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
    ) -> None:
        super().__init__(num_units, activation, reuse)
        # TensorFlow also keeps `initializer` without using it, and so takes the scope's.
        self._use_peepholes, self._initializer = use_peepholes, initializer
        self._num_proj, self._proj_clip = num_proj, proj_clip
        self._num_unit_shards, self._num_proj_shards = num_unit_shards, num_proj_shards
        self._forget_bias, self._state_is_tuple = forget_bias, state_is_tuple
        self._layer_norm, self._norm_gain, self._norm_shift = layer_norm, norm_gain, norm_shift

    def _sharded(self, name: str, rows: int, columns: int, shards: int) -> Any:
        least, spare = divmod(rows, shards)
        shapes = ([least + (index < spare), columns] for index in range(shards))
        parts = [get_variable(f"{name}_{at}", shape, self.dtype) for at, shape in enumerate(shapes)]
        return concat(parts, 0)

    def call(self, inputs: Tensor, state: Any) -> Any:
        c, h = self._unpacked(state)
        units, depth = self._num_units, self._input_depth(inputs.shape) + self.output_size
        kernel = self._sharded("W", depth, 3 * units, self._num_unit_shards)
        bias = get_variable("B", [3 * units], self.dtype, Zeros())
        candidate, forget, emit = self._gates(
            affine([inputs, h], kernel, None if self._layer_norm else bias),
            ["transform", "forget", "output"],
        )
        if self._use_peepholes:
            to_forget, to_emit = (get_variable(f"W_{g}_diag", [units], self.dtype) for g in "FO")
            forget += to_forget * c
        kept = sigmoid(forget + self._forget_bias)
        c = self._norm(kept * c + (1 - kept) * self._activation(candidate), "state")
        h = sigmoid(emit + to_emit * c if self._use_peepholes else emit) * self._activation(c)
        if self._num_proj is not None:
            projection = self._sharded("W_P", units, self._num_proj, self._num_proj_shards)
            h = clipped(affine([h], projection), self._proj_clip)
        return self._output_and_state(c, h)


class NASCell(MemoryCell):
    """The cell that Zoph and Le (2017) found by architecture search."""

    def __init__(
        self,
        num_units: int,
        num_proj: int | None = None,
        use_bias: bool = False,
        reuse: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, reuse=reuse, **kwargs)
        self._num_proj, self._use_bias = num_proj, use_bias

    def build(self, inputs_shape: Any) -> None:
        units, width = self._num_units, 8 * self._num_units
        self.recurrent_kernel = self.add_weight("recurrent_kernel", [self.output_size, width])
        self.kernel = self.add_weight("kernel", [input_depth(inputs_shape, "NASCell"), width])
        self.bias = self.add_weight("bias", [width], None, Zeros()) if self._use_bias else None
        if self._num_proj is not None:
            self.projection_weights = self.add_weight("projection_weights", [units, self._num_proj])
        self.built = True

    def call(self, inputs: Tensor, state: Any) -> Any:
        c, h = state
        from_state = split(affine([h], self.recurrent_kernel, self.bias), 8, axis=1)
        from_input = split(affine([inputs], self.kernel), 8, axis=1)
        activations = sigmoid, relu, sigmoid, relu, tanh, sigmoid, tanh, sigmoid
        leaf = [
            activation(x * y if index == 3 else x + y)
            for index, (activation, x, y) in enumerate(zip(activations, from_input, from_state))
        ]
        c = tanh(tanh(leaf[0] * leaf[1]) + c) * tanh(leaf[2] + leaf[3])
        h = tanh(c * tanh(tanh(leaf[4] * leaf[5]) + sigmoid(leaf[6] + leaf[7])))
        if self._num_proj is not None:
            h = affine([h], self.projection_weights)
        return h, LSTMStateTuple(c, h)


class UGRNNCell(UnitCell):
    """A plain cell with one gate, between the state and the candidate (Collins et al., 2017)."""

    def __init__(
        self,
        num_units: int,
        initializer: Any = None,
        forget_bias: float = 1.0,
        activation: Any = tanh,
        reuse: Any = None,
    ) -> None:
        super().__init__(num_units, activation, reuse)
        self._initializer, self._forget_bias = initializer, forget_bias

    def build(self, inputs_shape: Any) -> None:
        depth, width = self._input_depth(inputs_shape) + self._num_units, 2 * self._num_units
        self._kernel = self.add_weight("kernel", [depth, width], None, self._initializer)
        self._bias = self.add_weight("bias", [width], None, Zeros())
        self.built = True

    def call(self, inputs: Tensor, state: Tensor) -> Any:
        gate, candidate = split(affine([inputs, state], self._kernel, self._bias), 2, axis=1)
        kept = sigmoid(gate + self._forget_bias)
        output = kept * state + (1 - kept) * self._activation(candidate)
        return output, output


class SRUCell(UnitCell):
    """The simple recurrent unit, whose gates depend on the input alone (Lei et al., 2017)."""

    def build(self, inputs_shape: Any) -> None:
        units = self._num_units
        self._kernel = self.add_weight("kernel", [self._input_depth(inputs_shape), 4 * units])
        self._bias = self.add_weight("bias", [2 * units], None, Zeros())
        self.built = True

    def call(self, inputs: Tensor, state: Tensor) -> Any:
        units = self._num_units
        candidate, gates, skip = split(affine([inputs], self._kernel), [units, -1, units], axis=1)
        kept, shown = split(sigmoid(gates + self._bias), 2, axis=1)
        memory = kept * state + (1 - kept) * candidate
        return shown * self._activation(memory) + (1 - shown) * skip, memory


class IntersectionRNNCell(UnitCell):
    """Gates both the state and the path from input to output (Collins et al., 2017)."""

    def __init__(
        self,
        num_units: int,
        num_in_proj: int | None = None,
        initializer: Any = None,
        forget_bias: float = 1.0,
        y_activation: Any = relu,
        reuse: Any = None,
    ) -> None:
        super().__init__(num_units, y_activation, reuse)
        self._num_in_proj, self._initializer = num_in_proj, initializer
        self._forget_bias = forget_bias

    __call__ = RNNCell.__call__  # type: ignore[assignment]

    def call(self, inputs: Tensor, state: Tensor) -> Any:
        units = self._num_units
        if self._input_depth(inputs.shape) != units:
            if not self._num_in_proj:
                raise ValueError(f"Give IntersectionRNNCell {units} inputs, or set num_in_proj.")
            with variable_scope("in_projection"):
                inputs = linear(inputs, units, True, None, self._initializer)
        joined = linear([inputs, state], 4 * units, True, None, self._initializer)
        state_gate, new_state, output_gate, output = split(joined, 4, axis=1)
        kept, passed = (sigmoid(gate + self._forget_bias) for gate in (state_gate, output_gate))
        output = passed * inputs + (1 - passed) * self._activation(output)
        return output, kept * state + (1 - kept) * tanh(new_state)
