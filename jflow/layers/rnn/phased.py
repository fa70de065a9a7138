"""`PhasedLSTMCell`: an LSTM whose units each update during part of a cycle (Neil et al., 2016)."""

from __future__ import annotations

import math
from typing import Any

from jflow.graph import raw
from jflow.graph.tensor import Tensor
from jflow.layers.rnn.cell import LSTMStateTuple, RNNCell
from jflow.layers.rnn.linear import linear
from jflow.ops.arrays.joining import split
from jflow.ops.maths.casts import cast
from jflow.ops.maths.unary import exp, sigmoid, tanh
from jflow.ops.random.distributions import random_uniform
from jflow.ops.variables.initializers import Constant, RandomUniform
from jflow.ops.variables.scope import get_variable, variable_scope


class PhasedLSTMCell(RNNCell):
    """Its input is a pair: times of shape [batch, 1], and features."""

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        leak: float = 0.001,
        ratio_on: float = 0.1,
        trainable_ratio_on: bool = True,
        period_init_min: float = 1.0,
        period_init_max: float = 1000.0,
        reuse: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse, dtype="float32")
        self._num_units, self._use_peepholes, self._leak = num_units, use_peepholes, leak
        self._ratio_on, self._trainable_ratio_on = ratio_on, trainable_ratio_on
        self._log_periods = math.log(period_init_min), math.log(period_init_max)

    @property
    def state_size(self) -> Any:
        return LSTMStateTuple(self._num_units, self._num_units)

    @property
    def output_size(self) -> Any:
        return self._num_units

    def call(self, inputs: Any, state: Any) -> Any:
        (time, x), (c, h) = inputs, state

        def gates(scope: str, count: int, memory: Tensor | None = None) -> Tensor:
            peeks = self._use_peepholes and memory is not None
            with variable_scope(scope):
                return linear([x, h, memory] if peeks else [x, h], count * self._num_units, True)

        admit, forget = split(sigmoid(gates("mask_gates", 2, c)), 2, axis=1)
        new_c = c * forget + admit * tanh(gates("new_input", 1))
        new_h = tanh(new_c) * sigmoid(gates("output_gate", 1, new_c))
        openness = self._openness(time)
        c, h = (openness * new + (1 - openness) * old for new, old in [(new_c, c), (new_h, h)])
        return h, LSTMStateTuple(c, h)

    def _openness(self, time: Tensor) -> Tensor:
        """Rise to 1 and fall back during the open part of each unit's cycle, and else only leak."""
        shape = [self._num_units]
        period = get_variable(
            "period", shape, initializer=lambda: exp(random_uniform(shape, *self._log_periods))
        )
        phase = get_variable("phase", shape, initializer=RandomUniform(0, period.initial_value))
        ratio_on = get_variable(
            "ratio_on", shape, None, Constant(self._ratio_on), trainable=self._trainable_ratio_on
        )
        period, phase = cast(period, time.dtype), cast(phase, time.dtype)
        position = cast((time - phase) % period / period, "float32")
        rising = 2 * position / ratio_on
        falling = raw.Select(position < ratio_on, 2 - rising, self._leak * position)
        return raw.Select(position < 0.5 * ratio_on, rising, falling)
