"""The recurrent cells of Keras, which keep separate kernels for the input and the state."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from jflow.graph import nest, raw
from jflow.graph.dtypes import DType
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers.base import Layer
from jflow.layers.configured import REQUIRED, Configured, Settings, weight_settings
from jflow.layers.scoped import ScopedLayer
from jflow.layers.standard.noise import Dropout
from jflow.ops.arrays.filling import ones, zeros
from jflow.ops.arrays.joining import concat, split
from jflow.ops.linalg.products import matmul
from jflow.ops.nn.biases import bias_add


def zero_state(cell: Any, inputs: Any = None, batch_size: Any = None, dtype: Any = None) -> Any:
    if inputs is not None:
        batch_size, dtype = raw.Shape(inputs)[0], inputs.dtype
    if batch_size is None or dtype is None:
        raise ValueError("get_initial_state needs inputs, or a batch_size and a dtype.")
    return nest.map_structure(
        lambda size: zeros([batch_size, *TensorShape(size).as_list()], dtype), cell.state_size
    )


def build_cell(cell: Any, input_shape: Any, dtype: Any) -> None:
    """Make a cell's variables in the current name scope, which is that of its owner."""
    if isinstance(cell, Layer) and not (cell.built or isinstance(cell, ScopedLayer)):
        cell._dtype = cell._dtype or dtype
        cell.build(input_shape)
        cell.built = True


def step_cell(cell: Any, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, Any]:
    """Call a cell with its states in a list, which a cell of tf.nn.rnn_cell does not expect."""
    is_bare = not nest.is_sequence(cell.state_size) and isinstance(cell, ScopedLayer)
    return (cell if callable(cell) else cell.call)(
        inputs, states[0] if is_bare else states, **kwargs
    )


class AbstractRNNCell(Layer):
    """A base for cells of `RNN`, which define `state_size`, `output_size` and `call`."""

    get_initial_state = zero_state

    @property
    def state_size(self) -> TensorLike:
        raise NotImplementedError(f"{type(self).__name__} must define state_size.")

    @property
    def output_size(self) -> TensorLike:
        raise NotImplementedError(f"{type(self).__name__} must define output_size.")


def _cell_settings(gated: bool, **after_initializers: Any) -> Settings:
    weights = weight_settings(False, kernel="glorot_uniform", recurrent="orthogonal", bias="zeros")
    return (
        {"units": REQUIRED, "activation": "tanh"}
        | ({"recurrent_activation": "hard_sigmoid"} if gated else {})
        | {"use_bias": True}
        | {name: value for name, value in weights.items() if name.endswith("initializer")}
        | after_initializers
        | weights
        | {"dropout": 0.0, "recurrent_dropout": 0.0}
        | ({"implementation": 1} if gated else {})
    )


def dropout_masks(
    ones: Tensor, rate: float, training: TensorLike = None, count: int = 1
) -> Tensor | list[Tensor] | None:
    drop = Dropout(rate, name="dropout")
    return _bare([drop(ones, training=training) for _ in range(count)])


class DropoutRNNCellMixin:
    """Dropout masks last until they are reset, which a recurrent layer does for each sequence."""

    @functools.cached_property
    def _masks(self) -> dict[str, list[Tensor]]:
        return {}

    def reset_dropout_mask(self) -> None:
        self._masks.pop("dropout", None)

    def reset_recurrent_dropout_mask(self) -> None:
        self._masks.pop("recurrent_dropout", None)

    def _masks_for(self, kind: str, x: Tensor, training: TensorLike, count: int) -> list[Tensor]:
        if not 0 < (rate := getattr(self, kind)) < 1:
            return []
        if kind not in self._masks:
            self._masks[kind] = nest.flatten(dropout_masks(raw.OnesLike(x), rate, training, count))
        return self._masks[kind]

    def get_dropout_mask_for_cell(
        self, inputs: Tensor, training: TensorLike, count: int = 1
    ) -> Tensor | list[Tensor] | None:
        return _bare(self._masks_for("dropout", inputs, training, count))

    def get_recurrent_dropout_mask_for_cell(
        self, inputs: Tensor, training: TensorLike, count: int = 1
    ) -> Tensor | list[Tensor] | None:
        return _bare(self._masks_for("recurrent_dropout", inputs, training, count))


def _bare(masks: list[Tensor]) -> Tensor | list[Tensor] | None:
    return masks[0] if len(masks) == 1 else masks or None


class SimpleRNNCell(DropoutRNNCellMixin, Configured):
    """One step of `h = activation(x @ kernel + h @ recurrent_kernel + bias)`."""

    _settings = _cell_settings(gated=False)
    _gates, _channel_axis, implementation = 1, -1, 1
    get_initial_state = zero_state

    def _configure(self) -> None:
        self.state_size: Any = self.units
        self.output_size = self.units

    def build(self, input_shape: Any) -> None:
        depth = self._size_at(input_shape, self._channel_axis)
        self.kernel = self._weight("kernel", self._kernel_shape(depth))
        self.recurrent_kernel = self._weight(
            "recurrent_kernel", self._kernel_shape(self.units), prefix="recurrent"
        )
        self.bias: Any = self._add_bias(self._gates * self.units) if self.use_bias else None
        self.built = True

    def _kernel_shape(self, rows: int) -> list[int]:
        return [rows, self._gates * self.units]

    def _add_bias(self, width: int) -> Any:
        return self._weight("bias", [width])

    def _per_gate(self, x: Tensor, kind: str, training: Any) -> list[Tensor]:
        """Give `x` as each gate sees it. The first implementation has a mask for each."""
        count = self._gates if self.implementation == 1 else 1
        masked = [x * mask for mask in self._masks_for(kind, x, training, count)] or [x]
        return masked * (self._gates // len(masked))

    def _product(self, x: Tensor, kernel: Tensor, is_input: bool) -> Tensor:
        return matmul(x, kernel)

    def _biased(self, x: Tensor, bias: Tensor) -> Tensor:
        return bias_add(x, bias)

    def _project(self, views: list[Tensor], kernel: Any, bias: Any = None) -> Tensor:
        multiply = functools.partial(self._product, is_input=kernel is self.kernel)
        if all(view is views[0] for view in views):
            product = multiply(views[0], kernel)
        else:
            parts = map(multiply, views, split(kernel, len(views), -1))
            product = concat(list(parts), self._channel_axis)
        return product if bias is None else self._biased(product, bias)

    def _sums(self, x: Tensor, h: Tensor, training: Any) -> Tensor:
        driven = self._project(self._per_gate(x, "dropout", training), self.kernel, self.bias)
        return driven + self._project(
            self._per_gate(h, "recurrent_dropout", training), self.recurrent_kernel
        )

    def call(self, inputs: Any, states: Any, training: Any = None) -> tuple[Tensor, Any]:
        output = self.activation(self._sums(inputs, states[0], training))
        return output, [output]


def unit_forget_bias(
    initializer: Callable[..., Tensor], units: int, shape: list[int], dtype: DType
) -> Tensor:
    """Initialize a bias with ones for the forget gate, which is the third from its end."""
    first, last = (initializer([size], dtype=dtype) for size in (shape[0] - 3 * units, 2 * units))
    return concat([first, ones([units], dtype), last], 0)


class LSTMCell(SimpleRNNCell):
    """The state is [h, c], and the gates lie in the order input, forget, candidate, output."""

    _settings = _cell_settings(gated=True, unit_forget_bias=True)
    _gates = 4

    def _configure(self) -> None:
        super()._configure()
        self.state_size = [self.units, self.units]

    def _add_bias(self, width: int) -> Any:
        initializer = self.bias_initializer
        if self.unit_forget_bias:
            initializer = functools.partial(unit_forget_bias, initializer, self.units)
        return self._weight("bias", [width], initializer=initializer)

    def call(self, inputs: Any, states: Any, training: Any = None) -> tuple[Tensor, Any]:
        h, c = states
        is_own = type(self)._compute_carry_and_output is not LSTMCell._compute_carry_and_output
        if self.implementation == 1 and is_own:
            x = self._project(self._per_gate(inputs, "dropout", training), self.kernel, self.bias)
            views = self._per_gate(h, "recurrent_dropout", training)
            c, shown = self._compute_carry_and_output(split(x, 4, -1), views, c)
        else:
            step = self._gated if self.implementation == 1 else self._compute_carry_and_output_fused
            c, shown = step(split(self._sums(inputs, h, training), 4, self._channel_axis), c)
        h = shown * self.activation(c)
        return h, [h, c]

    def _gated(self, sums: Sequence[Tensor], c: Tensor) -> tuple[Tensor, Tensor]:
        """Give the next memory and the output gate."""
        admit, keep, candidate, show = sums
        kept = self._gate("forget", keep, c) * c
        c = kept + self._gate("input", admit, c) * self.activation(candidate)
        return c, self._gate("output", show, c)

    # Programs override or call these two, which are for the second implementation and the first.

    _compute_carry_and_output_fused = _gated

    def _compute_carry_and_output(
        self, x: Sequence[Tensor], h_tm1: Sequence[Tensor], c_tm1: Tensor
    ) -> tuple[Tensor, Tensor]:
        gates = zip(x, h_tm1, split(self.recurrent_kernel, 4, -1))
        return self._gated([driven + matmul(h, kernel) for driven, h, kernel in gates], c_tm1)

    def _gate(self, gate: str, total: Tensor, c: Tensor) -> Tensor:
        return self.recurrent_activation(total)


class PeepholeLSTMCell(LSTMCell):
    """An LSTM cell whose gates also see its memory."""

    def build(self, input_shape: TensorShape) -> None:
        super().build(input_shape)
        for gate in ("input", "forget", "output"):
            name = f"{gate}_gate_peephole_weights"
            setattr(
                self, name, self._weight(name, [self.units], initializer=self.kernel_initializer)
            )

    def _gate(self, gate: str, total: Tensor, c: Tensor) -> Tensor:
        return self.recurrent_activation(total + getattr(self, f"{gate}_gate_peephole_weights") * c)


class GRUCell(SimpleRNNCell):
    """The gates lie in the order update, reset, candidate."""

    _settings = _cell_settings(gated=True) | {"reset_after": False}
    _gates = 3

    def _add_bias(self, width: int) -> Any:
        return self._weight("bias", [2, width] if self.reset_after else [width])

    def call(self, inputs: Any, states: Any, training: Any = None) -> tuple[Tensor, Any]:
        h, bias, state_bias = states[0], self.bias, None
        if self.reset_after and self.use_bias:
            bias, state_bias = self.bias[0], self.bias[1]
        driven = self._project(self._per_gate(inputs, "dropout", training), self.kernel, bias)
        views, gated = self._per_gate(h, "recurrent_dropout", training), 2 * self.units
        if self.reset_after:
            recalled = self._project(views, self.recurrent_kernel, state_bias)
        else:
            recalled = self._project(views[:2], self.recurrent_kernel[:, :gated])
        keep, reset = split(
            self.recurrent_activation(driven[:, :gated] + recalled[:, :gated]), 2, 1
        )
        if self.reset_after:
            recalled = reset * recalled[:, gated:]
        else:
            recalled = matmul(reset * views[2], self.recurrent_kernel[:, gated:])
        output = keep * h + (1 - keep) * self.activation(driven[:, gated:] + recalled)
        return output, [output]


class StackedRNNCells(Configured):
    """Several cells as one, each reading the output of the one before and keeping its own state."""

    _settings = {"cells": REQUIRED}
    get_initial_state = zero_state

    @property
    def state_size(self) -> tuple[Any, ...]:
        return tuple(cell.state_size for cell in self.cells)

    @property
    def output_size(self) -> Any:
        return _output_size(self.cells[-1])

    def build(self, input_shape: Any) -> None:
        for cell in self.cells:
            build_cell(cell, input_shape, self.dtype)
            input_shape = TensorShape(input_shape)[:1].concatenate(TensorShape(_output_size(cell)))
        self.built = True

    def call(self, inputs: Any, states: Any, constants: Any = None) -> tuple[Tensor, Any]:
        new_states = []
        for cell, state in zip(
            self.cells, nest.pack_sequence_as(self.state_size, nest.flatten(states))
        ):
            takes = constants is not None and "constants" in inspect.signature(cell.call).parameters
            state = state if nest.is_sequence(state) else [state]
            inputs, state = step_cell(
                cell, inputs, state, **{"constants": constants} if takes else {}
            )
            new_states.append(state)
        return inputs, nest.pack_sequence_as(self.state_size, nest.flatten(new_states))


def _output_size(cell: Any) -> Any:
    return getattr(cell, "output_size", None) or nest.flatten(cell.state_size)[0]
