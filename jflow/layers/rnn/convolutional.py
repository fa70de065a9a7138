"""LSTM cells over images and other grids, with convolutions for gates (Shi et al., 2015)."""

from __future__ import annotations

from typing import Any

from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.layers.rnn.cell import LSTMStateTuple, RNNCell, input_depth
from jflow.layers.rnn.cells import lstm_update
from jflow.ops.arrays.joining import concat, split
from jflow.ops.nn.convolutions import convolution
from jflow.ops.variables.initializers import Zeros
from jflow.ops.variables.scope import get_variable


class ConvLSTMCell(RNNCell):
    """`input_shape` leaves out the batch. As in TensorFlow, `initializers` has no effect."""

    def __init__(
        self,
        conv_ndims: int,
        input_shape: Any,
        output_channels: int,
        kernel_shape: Any,
        use_bias: bool = True,
        skip_connection: bool = False,
        forget_bias: float = 1.0,
        initializers: Any = None,
        name: str = "conv_lstm_cell",
    ) -> None:
        super().__init__(name=name)
        if conv_ndims != len(input_shape) - 1:
            raise ValueError(f"input_shape {input_shape} is not {conv_ndims} sizes and a depth.")
        *self._grid, self._input_channels = input_shape
        self._output_channels, self._kernel_shape = output_channels, list(kernel_shape)
        self._use_bias, self._skip_connection = use_bias, skip_connection
        self._forget_bias = forget_bias

    @property
    def state_size(self) -> Any:
        size = TensorShape([*self._grid, self._output_channels])
        return LSTMStateTuple(size, size)

    @property
    def output_size(self) -> Any:
        skipped = self._input_channels if self._skip_connection else 0
        return TensorShape([*self._grid, self._output_channels + skipped])

    def call(self, inputs: Tensor, state: Any, scope: Any = None) -> Any:
        c, h = state
        joined, width = concat([inputs, h], -1), 4 * self._output_channels
        shape = [*self._kernel_shape, input_depth(joined.shape, "ConvLSTMCell"), width]
        gates = convolution(joined, get_variable("kernel", shape, joined.dtype), "SAME")
        if self._use_bias:
            gates += get_variable("biases", [width], joined.dtype, Zeros())
        c, h = lstm_update(split(gates, 4, axis=-1), c, self._forget_bias)
        if self._skip_connection:
            h = concat([h, inputs], -1)
        return h, LSTMStateTuple(c, h)


class Conv1DLSTMCell(ConvLSTMCell):
    def __init__(self, name: str = "conv_1d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(conv_ndims=1, name=name, **kwargs)


class Conv2DLSTMCell(ConvLSTMCell):
    def __init__(self, name: str = "conv_2d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(conv_ndims=2, name=name, **kwargs)


class Conv3DLSTMCell(ConvLSTMCell):
    def __init__(self, name: str = "conv_3d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(conv_ndims=3, name=name, **kwargs)
