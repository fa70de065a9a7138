"""An LSTM whose products are convolutions, for sequences of images."""

from __future__ import annotations

from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers.input_spec import InputSpec
from jflow.layers.keras import neural
from jflow.layers.keras.cells import LSTMCell
from jflow.layers.keras.recurrent import WithCell, layer_settings
from jflow.layers.standard.convolutional import window, without
from jflow.layers.standard.spatial import Spatial
from jflow.ops.arrays.filling import zeros
from jflow.ops.arrays.measuring import sizes
from jflow.ops.nn.biases import bias_add


class ConvLSTM2DCell(LSTMCell, Spatial):
    _settings = window(2) | without(LSTMCell._settings, "units", "implementation")
    _channel_axis = Spatial._channel_axis

    def _configure(self) -> None:
        self.units = self.filters
        Spatial._configure(self)
        self._check_padding()
        super()._configure()
        self.input_spec = None

    def _kernel_shape(self, rows: int) -> list[int]:
        return [*self.kernel_size, *super()._kernel_shape(rows)]

    def _product(self, x: Tensor, kernel: Tensor, is_input: bool) -> Tensor:
        if not is_input:
            return neural.conv(x, kernel, 1, "same", self.data_format)
        return neural.conv(
            x, kernel, self.strides, self.padding, self.data_format, self.dilation_rate
        )

    def _biased(self, x: Tensor, bias: Tensor) -> Tensor:
        return bias_add(x, bias, self._format)


_LAST = {"dropout": 0.0, "recurrent_dropout": 0.0}
_LAST |= dict.fromkeys(["return_state", "unroll", "time_major"], False)


class ConvLSTM2D(WithCell):
    """An LSTM over sequences of images, with convolutions in place of matrix products."""

    _cell_class = ConvLSTM2DCell
    _settings = without(layer_settings(_cell_class), *_LAST) | _LAST
    input_spec = InputSpec(ndim=5)

    def _configure(self) -> None:
        if self.unroll:
            raise TypeError(f"Layer {self.name} is convolutional, so it cannot be unrolled.")
        super()._configure()
        vars(self).update({name: getattr(self.cell, name) for name in window(2)})

    def _state_shapes(self, shape: list[TensorLike]) -> list[list[TensorLike]]:
        step = [size for axis, size in enumerate(shape) if axis != int(not self.time_major)]
        lengths = self.cell._output_sizes([step[axis] for axis in self.cell._spatial_axes])
        return [self.cell._arranged(step[0], lengths, self.filters)] * 2

    def _step_shape(self, state: TensorShape) -> TensorShape:
        return state

    def get_initial_state(self, inputs: Tensor) -> list[Tensor]:
        return [zeros(shape, inputs.dtype) for shape in self._state_shapes(sizes(inputs))]
