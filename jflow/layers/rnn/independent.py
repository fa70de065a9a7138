"""Cells in which each unit sees only its own past (Li et al., 2018)."""

from __future__ import annotations

from typing import Any, NamedTuple

from jflow.graph import raw
from jflow.graph.tensor import Tensor
from jflow.layers.rnn.cells import BasicLSTMCell, GRUCell, UnitCell, lstm_update
from jflow.layers.rnn.linear import affine
from jflow.ops.arrays.joining import split
from jflow.ops.maths.unary import sigmoid
from jflow.ops.variables.initializers import Ones, RandomNormal, RandomUniform, Zeros


class _Gates(NamedTuple):
    """A matrix for the input, one weight per unit for the state, and a bias, for `copies` gates."""

    kernel_w: Any
    kernel_u: Any
    bias: Any
    copies: int

    def __call__(self, inputs: Tensor, state: Tensor) -> list[Tensor]:
        recurrent = raw.Tile(state, [1, self.copies]) * self.kernel_u
        return split(affine([inputs], self.kernel_w, self.bias) + recurrent, self.copies, axis=1)


def _add_gates(cell: UnitCell, prefix: str, shape: Any, copies: int, *initializers: Any) -> _Gates:
    width = copies * cell._num_units
    # TensorFlow's checkpoints leave the suffix off this one matrix.
    matrix = "kernel" if prefix == "candidate/" else "kernel_w"
    shapes = {matrix: [cell._input_depth(shape), width], "kernel_u": [1, width], "bias": [width]}
    kernel_w, kernel_u, bias = (
        cell.add_weight(prefix + name, size, None, initializer)
        for (name, size), initializer in zip(shapes.items(), initializers)
    )
    return _Gates(kernel_w, kernel_u, bias, copies)


class IndRNNCell(UnitCell):
    def build(self, inputs_shape: Any) -> None:
        self._gates = _add_gates(self, "", inputs_shape, 1, RandomNormal(0, 1e-3), Ones(), Zeros())
        self.built = True

    def call(self, inputs: Tensor, state: Tensor) -> Any:
        output = self._activation(*self._gates(inputs, state))
        return output, output


class IndyGRUCell(GRUCell):
    def build(self, inputs_shape: Any) -> None:
        kernels, bias = (self._kernel_initializer, RandomUniform(-1, 1)), self._bias_initializer
        self._gates = _add_gates(self, "gates/", inputs_shape, 2, *kernels, bias or Ones())
        self._candidate = _add_gates(self, "candidate/", inputs_shape, 1, *kernels, bias or Zeros())
        self.built = True

    def call(self, inputs: Tensor, state: Tensor) -> Any:
        reset, update = map(sigmoid, self._gates(inputs, state))
        candidate = self._activation(*self._candidate(inputs, reset * state))
        output = update * state + (1 - update) * candidate
        return output, output


class IndyLSTMCell(BasicLSTMCell):
    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        activation: Any = None,
        reuse: Any = None,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(num_units, forget_bias, True, activation, reuse, name, dtype)
        self._kernel_initializer, self._bias_initializer = kernel_initializer, bias_initializer

    def build(self, inputs_shape: Any) -> None:
        kernels, bias = (self._kernel_initializer, RandomUniform(-1, 1)), self._bias_initializer
        self._gates = _add_gates(self, "", inputs_shape, 4, *kernels, bias or Zeros())
        self.built = True

    def call(self, inputs: Tensor, state: Any) -> Any:
        c, h = state
        gates = self._gates(inputs, h)
        return self._output_and_state(*lstm_update(gates, c, self._forget_bias, self._activation))
