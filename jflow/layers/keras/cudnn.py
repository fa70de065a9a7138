"""`CuDNNLSTM` and `CuDNNGRU`, on any device.

cuDNN is handed each gate's columns of a kernel as a flat vector, and reads it with a row for each
unit. So the weights have the shapes of an `LSTM`'s or a `GRU`'s, but not the same order.
"""

from __future__ import annotations

import functools
import types
from typing import ClassVar

from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.layers.configured import REQUIRED, Settings, weight_settings
from jflow.layers.input_spec import InputSpec
from jflow.layers.keras.arithmetic import reverse
from jflow.layers.keras.cells import unit_forget_bias
from jflow.layers.keras.recurrent import RNN, Sweep
from jflow.layers.rnn import opaque
from jflow.ops.arrays.joining import split


def _layer_settings(**after_initializers: bool) -> Settings:
    weights = weight_settings(kernel="glorot_uniform", recurrent="orthogonal", bias="zeros")
    initializers = {name: value for name, value in weights.items() if value}
    flags = ["return_sequences", "return_state", "go_backwards", "stateful", "time_major"]
    return ({"units": REQUIRED} | initializers | after_initializers | weights) | dict.fromkeys(
        flags, False
    )


class _CuDNN(RNN):
    input_spec = InputSpec(ndim=3)
    supports_masking = False
    unit_forget_bias = False
    _network: ClassVar[type[opaque.OpaqueRNN]]
    _state_parts: ClassVar[int]
    _gate_order: ClassVar[tuple[int, ...]]

    def _configure(self) -> None:
        self.cell = types.SimpleNamespace(state_size=(self.units,) * self._state_parts)
        super()._configure()

    def build(self, input_shape: TensorShape) -> None:
        super().build(input_shape)
        width = len(self._gate_order) * self.units
        self.kernel = self._weight("kernel", [self._size_at(input_shape, -1), width])
        self.recurrent_kernel = self._weight(
            "recurrent_kernel", [self.units, width], prefix="recurrent"
        )
        initializer = self.bias_initializer
        if self.unit_forget_bias:
            initializer = functools.partial(unit_forget_bias, initializer, self.units)
        self.bias = self._weight("bias", [2 * width], initializer=initializer)

    def _sweep(
        self, inputs: Tensor, states: list[Tensor], mask: Tensor | None, *_: object
    ) -> Sweep:
        if mask is not None:
            raise ValueError(f"Layer {self.name} cannot take a mask. Use an LSTM or a GRU instead.")

        def by_gate(*weights: Tensor) -> list[Tensor]:
            parts = [split(weight, len(self._gate_order), -1) for weight in weights]
            return [part[gate] for part in parts for gate in self._gate_order]

        network = self._network(1, self.units, self.kernel.shape[0])
        params = network.canonical_to_params(
            by_gate(self.kernel, self.recurrent_kernel), by_gate(*split(self.bias, 2))
        )
        time = int(not self.time_major)
        x = reverse(inputs, time) if self.go_backwards else inputs
        first = [state[None] if self.time_major else state[:, None] for state in states]
        outputs, *last = network.run(x, first, params, None, self.time_major, False)
        last = [state[0] if self.time_major else state[:, 0] for state in last]
        return last[0], outputs, last


class CuDNNLSTM(_CuDNN):
    """An LSTM with cuDNN's two sets of biases and fixed activations, which runs on any device."""

    _settings = _layer_settings(unit_forget_bias=True)
    _network, _state_parts, _gate_order = opaque.CudnnLSTM, 2, (0, 1, 2, 3)


class CuDNNGRU(_CuDNN):
    """A GRU with cuDNN's weights and fixed activations, which here runs on any device."""

    _settings = _layer_settings()
    _network, _state_parts, _gate_order = opaque.CudnnGRU, 1, (1, 0, 2)
