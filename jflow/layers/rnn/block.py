"""The cells that TensorFlow runs as single kernels. Here XLA fuses the ordinary ops instead."""

from __future__ import annotations

import abc
from typing import Any

from jflow.graph.arguments import renamed
from jflow.graph.tensor import Tensor
from jflow.layers.input_spec import InputSpec
from jflow.layers.rnn.bidirectional import reverse_in_time
from jflow.layers.rnn.cell import LSTMStateTuple, best_effort_input_batch_size
from jflow.layers.rnn.cells import GRUCell, LSTMCell
from jflow.layers.rnn.dynamic import dynamic_rnn, scan_cell
from jflow.layers.rnn.static import static_rnn
from jflow.layers.rnn.stepping import Lengths, first_state
from jflow.layers.scoped import ScopedLayer
from jflow.ops.arrays.joining import stack, unstack


class LSTMBlockCell(LSTMCell):
    """An LSTMCell without a projection, for which a `cell_clip` of 0 or less means no clipping."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        dtype: Any = None,
        reuse: Any = None,
        name: str = "lstm_cell",
    ) -> None:
        limit = cell_clip if cell_clip and cell_clip > 0 else None
        options: dict[str, Any] = {"reuse": reuse, "name": name, "dtype": dtype}
        super().__init__(num_units, use_peephole, limit, forget_bias=forget_bias, **options)


class GRUBlockCellV2(GRUCell):
    def __init__(
        self,
        num_units: int | None = None,
        cell_size: int | None = None,
        reuse: Any = None,
        name: str = "gru_cell",
    ) -> None:
        units = renamed("num_units", num_units, "cell_size", cell_size)
        if units is None:
            raise ValueError(f"{type(self).__name__} needs num_units.")
        super().__init__(units, reuse=reuse, name=name)


class GRUBlockCell(GRUBlockCellV2):
    _variable_names = "w_ru", "b_ru", "w_c", "b_c"


class LSTMBlockFusedCell(LSTMBlockCell):
    """An LSTM that takes a whole sequence, of shape [time, batch, depth]."""

    __call__ = ScopedLayer.__call__  # type: ignore[assignment]

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        reuse: Any = None,
        dtype: Any = None,
        name: str = "lstm_fused_cell",
    ) -> None:
        super().__init__(num_units, forget_bias, cell_clip, use_peephole, dtype, reuse, name)
        self.input_spec = InputSpec(ndim=3)

    @property
    def num_units(self) -> int:
        return self._num_units

    def call(
        self,
        inputs: Tensor,
        initial_state: Any = None,
        dtype: Any = None,
        sequence_length: Any = None,
    ) -> Any:
        batch_size = best_effort_input_batch_size([inputs])
        state = LSTMStateTuple(*first_state(self, initial_state, batch_size, dtype))
        if sequence_length is not None:
            # The loop makes at least one trip, where TensorFlow's op may make none.
            inputs = Lengths(sequence_length, batch_size).blanked(inputs, 0)
        return scan_cell(super().call, self._num_units, inputs, state, sequence_length, dtype)


class FusedRNNCell(abc.ABC):
    """A function of a whole time-major sequence, which is a tensor or a list of steps."""

    @abc.abstractmethod
    def __call__(
        self,
        inputs: Any,
        initial_state: Any = None,
        dtype: Any = None,
        sequence_length: Any = None,
        scope: Any = None,
    ) -> Any:
        """Give the outputs, in the same form as the inputs, and the last state."""


class FusedRNNCellAdaptor(FusedRNNCell):
    def __init__(self, cell: Any, use_dynamic_rnn: bool = False) -> None:
        self._cell, self._use_dynamic_rnn = cell, use_dynamic_rnn

    def __call__(self, inputs: Any, initial_state: Any = None, *args: Any, **kwargs: Any) -> Any:
        options = dict(zip(["dtype", "sequence_length", "scope"], args), **kwargs)
        options["initial_state"], is_list = initial_state, isinstance(inputs, list)
        if self._use_dynamic_rnn:
            sequence = stack(inputs) if is_list else inputs
            outputs, state = dynamic_rnn(self._cell, sequence, time_major=True, **options)
            return unstack(outputs) if is_list else outputs, state
        outputs, state = static_rnn(self._cell, inputs if is_list else unstack(inputs), **options)
        return outputs if is_list else stack(outputs), state


class TimeReversedFusedRNN(FusedRNNCell):
    def __init__(self, cell: Any) -> None:
        self._cell = cell

    def __call__(
        self,
        inputs: Any,
        initial_state: Any = None,
        dtype: Any = None,
        sequence_length: Any = None,
        scope: Any = None,
    ) -> Any:
        def reverse(x: Any) -> Any:
            if isinstance(x, list):
                return unstack(reverse(stack(x)))
            return reverse_in_time(x, sequence_length, time_major=True)

        options = {"dtype": dtype, "sequence_length": sequence_length, "scope": scope}
        outputs, state = self._cell(reverse(inputs), initial_state=initial_state, **options)
        return reverse(outputs), state
