"""The Keras layers that version 2 changed."""

from __future__ import annotations

from jflow.graph import nest
from jflow.graph.dtypes import DType
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers.configured import Settings
from jflow.layers.keras import cells, recurrent
from jflow.layers.rnn import dropout, wrappers
from jflow.layers.standard import batch_norm

# The defaults that cuDNN can run.
_GATED = {"recurrent_activation": "sigmoid", "implementation": 2}


def _time_major_before(last: str, settings: Settings) -> Settings:
    return {name: value for name, value in settings.items() if name != last} | {
        last: settings[last]
    }


class LSTMCell(cells.LSTMCell):
    _settings = cells.LSTMCell._settings | _GATED


class GRUCell(cells.GRUCell):
    _settings = cells.GRUCell._settings | _GATED | {"reset_after": True}


class LSTM(recurrent.LSTM):
    _settings = _time_major_before("unroll", recurrent.layer_settings(LSTMCell))


class GRU(recurrent.GRU):
    _settings = _time_major_before("reset_after", recurrent.layer_settings(GRUCell))


class BatchNormalization(batch_norm.BatchNormalization):
    """A layer that is not trainable uses its moving statistics, in training too."""

    def call(self, inputs: TensorLike, training: TensorLike = None) -> Tensor:
        return super().call(inputs, training if self.trainable else False)


class _OfKerasCell(wrappers.Wrapper):
    def get_initial_state(
        self, inputs: TensorLike = None, batch_size: TensorLike = None, dtype: DType | None = None
    ) -> TensorLike:
        return self._cell.get_initial_state(inputs, batch_size, dtype)

    def _counted(self, kind: type) -> list[object]:
        return self._members(kind)

    def _call_wrapped(self, inputs: TensorLike, state: TensorLike, scope: object) -> TensorLike:
        return cells.step_cell(self._cell, inputs, state if nest.is_sequence(state) else [state])


class DeviceWrapper(wrappers.DeviceWrapper, _OfKerasCell):
    """A Keras cell that runs another on the given device."""


class DropoutWrapper(dropout.DropoutWrapper, _OfKerasCell):
    """A Keras cell that applies dropout to another's inputs, outputs or state."""


class ResidualWrapper(wrappers.ResidualWrapper, _OfKerasCell):
    """A Keras cell that adds its input to the output of another."""
