"""`GLSTMCell`: an LSTM whose kernel is block diagonal (Kuchaiev and Ginsburg, 2017)."""

from __future__ import annotations

from typing import Any

from jflow.graph.tensor import Tensor
from jflow.layers.rnn.cells import MemoryCell
from jflow.layers.rnn.linear import affine
from jflow.ops.arrays.joining import concat, split
from jflow.ops.maths.unary import sigmoid, tanh
from jflow.ops.variables.initializers import Zeros


class GLSTMCell(MemoryCell):
    def __init__(
        self,
        num_units: int,
        initializer: Any = None,
        num_proj: int | None = None,
        number_of_groups: int = 1,
        forget_bias: float = 1.0,
        activation: Any = tanh,
        reuse: Any = None,
    ) -> None:
        super().__init__(num_units, activation, reuse)
        self._initializer, self._num_proj = initializer, num_proj
        self._number_of_groups, self._forget_bias = number_of_groups, forget_bias
        self._share(num_units)
        self._share(self.output_size)

    def _share(self, size: int) -> int:
        if size % self._number_of_groups:
            raise ValueError(f"GLSTMCell cannot cut {size} into {self._number_of_groups} groups.")
        return size // self._number_of_groups

    def build(self, inputs_shape: Any) -> None:
        units, depth = self._num_units, self._input_depth(inputs_shape)
        shape = [self._share(depth) + self._share(self.output_size), 4 * self._share(units)]
        self._kernels = [
            self.add_weight(f"group{group}/kernel", shape, None, self._initializer)
            for group in range(self._number_of_groups)
        ]
        self._biases = [self.add_weight(f"bias_{gate}", [units], None, Zeros()) for gate in "ijfo"]
        if self._num_proj is not None:
            shape = [units, self._num_proj]
            self._projection = self.add_weight("projection/kernel", shape, None, self._initializer)
        self.built = True

    def call(self, inputs: Tensor, state: Any) -> Any:
        c, h = state
        shares = (split(x, self._number_of_groups, axis=1) for x in (inputs, h))
        groups = [split(affine(x, kernel), 4, axis=1) for kernel, *x in zip(self._kernels, *shares)]
        admit, candidate, forget, emit = (
            concat(parts, 1) + bias for bias, *parts in zip(self._biases, *groups)
        )
        c = sigmoid(forget + self._forget_bias) * c + sigmoid(admit) * tanh(candidate)
        h = sigmoid(emit) * self._activation(c)
        return self._output_and_state(
            c, h if self._num_proj is None else affine([h], self._projection)
        )
