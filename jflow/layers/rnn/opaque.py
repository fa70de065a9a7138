"""The recurrent networks of `cudnn_rnn_ops`, whose weights lie in one vector, on any device.

The vector holds every matrix and then every bias, by layer, direction and gate, with those for
the input before those for the state. A matrix has a row for each unit.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import ClassVar

from jflow.graph import dtypes, raw
from jflow.graph.arguments import unsupported
from jflow.graph.conversion import constant, convert
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers.rnn.bidirectional import reverse_in_time
from jflow.layers.rnn.cell import RNNCell
from jflow.layers.rnn.cudnn import (
    CUDNN_INPUT_LINEAR_MODE,
    CUDNN_RNN_UNIDIRECTION,
    count_directions,
)
from jflow.layers.rnn.dynamic import dynamic_rnn, transpose_batch_time
from jflow.ops.arrays.joining import concat, split, stack, unstack
from jflow.ops.arrays.reshaping import reshape
from jflow.ops.linalg.products import matmul, tensordot
from jflow.ops.nn.dropout import dropout

# Takes the gates' sums from the input and from the state, and the state, `(h,)` or `(h, c)`.
Step = Callable[[Tensor, Tensor, Sequence[Tensor]], tuple[Tensor, ...]]


def _lstm(driven: Tensor, recalled: Tensor, state: Sequence[Tensor]) -> tuple[Tensor, ...]:
    admit, keep, candidate, show = split(driven + recalled, 4, 1)
    c = raw.Sigmoid(keep) * state[1] + raw.Sigmoid(admit) * raw.Tanh(candidate)
    return raw.Sigmoid(show) * raw.Tanh(c), c


def _gru(driven: Tensor, recalled: Tensor, state: Sequence[Tensor]) -> tuple[Tensor, ...]:
    x, h = split(driven, 3, 1), split(recalled, 3, 1)
    reset, keep = raw.Sigmoid(x[0] + h[0]), raw.Sigmoid(x[1] + h[1])
    return (keep * state[0] + (1 - keep) * raw.Tanh(x[2] + reset * h[2]),)


_MODES: dict[str, tuple[int, Step]] = {
    "lstm": (4, _lstm),
    "gru": (3, _gru),
    "rnn_tanh": (1, lambda driven, recalled, _: (raw.Tanh(driven + recalled),)),
    "rnn_relu": (1, lambda driven, recalled, _: (raw.Relu(driven + recalled),)),
}


class _Cell(RNNCell):
    """Its input has already been multiplied, for all the steps at once."""

    def __init__(self, step: Step, kernel: Tensor, bias: Tensor, parts: int) -> None:
        super().__init__(name="cudnn_cell")
        self._step, self._kernel, self._bias, self._parts = step, kernel, bias, parts

    @property
    def output_size(self) -> int:
        return int(self._kernel.shape[0])

    @property
    def state_size(self) -> tuple[int, ...]:
        return (self.output_size,) * self._parts

    def __call__(self, inputs: Tensor, state: Sequence[Tensor], scope: object = None) -> tuple:
        state = self._step(inputs, matmul(state[0], self._kernel) + self._bias, state)
        return state[0], state


class OpaqueRNN:
    rnn_mode: ClassVar[str]

    def __init__(
        self,
        num_layers: int,
        num_units: int,
        input_size: int,
        input_mode: str = CUDNN_INPUT_LINEAR_MODE,
        direction: str = CUDNN_RNN_UNIDIRECTION,
        dtype: dtypes.DType = dtypes.float32,
        dropout: float = 0.0,
        seed: int = 0,
        num_proj: int | None = None,
    ) -> None:
        unsupported(type(self).__name__, num_proj=num_proj)
        if input_mode != CUDNN_INPUT_LINEAR_MODE:
            unsupported(type(self).__name__, input_mode=input_mode)
        self.num_layers, self.num_units, self.input_size = num_layers, num_units, int(input_size)
        self.input_mode, self.direction, self.num_proj = input_mode, direction, num_proj
        self._directions, self._dropout, self._seed = count_directions(direction), dropout, seed
        self._gates, self._step = _MODES[self.rnn_mode]
        widths = [self.input_size] + [num_units * self._directions] * (num_layers - 1)
        matrices = [
            [num_units, columns]
            for width in widths
            for columns in [width, num_units] * self._directions
            for _ in range(self._gates)
        ]
        self._shapes = matrices + [[num_units]] * len(matrices)

    def params_size(self) -> Tensor:
        return constant(sum(map(math.prod, self._shapes)))

    def params_to_canonical(self, params: TensorLike) -> tuple[list[Tensor], list[Tensor]]:
        pieces = split(params, list(map(math.prod, self._shapes)))
        shaped = list(map(reshape, pieces, self._shapes))
        return shaped[: len(shaped) // 2], shaped[len(shaped) // 2 :]

    def canonical_to_params(
        self, weights: Sequence[TensorLike], biases: Sequence[TensorLike]
    ) -> Tensor:
        return concat([reshape(piece, [-1]) for piece in (*weights, *biases)], 0)

    def run(
        self,
        inputs: TensorLike,
        state: Sequence[TensorLike],
        params: TensorLike,
        lengths: TensorLike,
        time_major: bool,
        training: TensorLike,
    ) -> tuple[Tensor, ...]:
        """Give the outputs and each part of the last state, with a row per layer and direction."""
        weights, biases = (
            [concat(pieces[i : i + self._gates], 0) for i in range(0, len(pieces), self._gates)]
            for pieces in self.params_to_canonical(params)
        )
        count, axis = self.num_layers * self._directions, 0 if time_major else 1
        states = list(zip(*(unstack(part, count, axis) for part in state)))

        def sweep(index: int, x: Tensor) -> Tensor:
            driven = tensordot(x, weights[2 * index], [[2], [1]]) + biases[2 * index]
            kernel = raw.Transpose(weights[2 * index + 1], [1, 0])
            cell = _Cell(self._step, kernel, biases[2 * index + 1], len(state))
            x, states[index] = dynamic_rnn(cell, driven, lengths, states[index], time_major=True)
            return x

        x = convert(inputs) if time_major else transpose_batch_time(convert(inputs))
        for index in range(0, count, self._directions):
            if index and self._dropout:
                rate = self._dropout * raw.Cast(training, DstT=x.dtype)
                x = dropout(x, rate=rate, seed=self._seed or None)
            outputs = [sweep(index, x)]
            if self._directions == 2:
                backward = sweep(index + 1, reverse_in_time(x, lengths, True))
                outputs.append(reverse_in_time(backward, lengths, True))
            x = concat(outputs, 2)
        last = [stack(list(part), axis) for part in zip(*states)]
        return x if time_major else transpose_batch_time(x), *last


class CudnnLSTM(OpaqueRNN):
    rnn_mode = "lstm"

    def __call__(
        self,
        input_data: TensorLike,
        input_h: TensorLike,
        input_c: TensorLike,
        params: TensorLike,
        sequence_lengths: TensorLike = None,
        time_major: bool = True,
        is_training: bool = True,
    ) -> tuple[Tensor, ...]:
        state = input_h, input_c
        return self.run(input_data, state, params, sequence_lengths, time_major, is_training)


class _WithoutMemory(OpaqueRNN):
    def __call__(
        self,
        input_data: TensorLike,
        input_h: TensorLike,
        params: TensorLike,
        sequence_lengths: TensorLike = None,
        time_major: bool = True,
        is_training: bool = True,
    ) -> tuple[Tensor, ...]:
        return self.run(input_data, [input_h], params, sequence_lengths, time_major, is_training)


class CudnnGRU(_WithoutMemory):
    rnn_mode = "gru"


class CudnnRNNTanh(_WithoutMemory):
    rnn_mode = "rnn_tanh"


class CudnnRNNRelu(_WithoutMemory):
    rnn_mode = "rnn_relu"
