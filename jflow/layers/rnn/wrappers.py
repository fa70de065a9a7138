"""Cells made from other cells: stacks, residual connections and projections."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from jflow.graph import nest, raw, scopes
from jflow.graph.tensor import Tensor
from jflow.layers.rnn.cell import RNNCell, assert_like_rnncell, input_depth, zero_state_scope
from jflow.layers.rnn.linear import affine, linear
from jflow.ops.arrays.joining import concat, split
from jflow.ops.maths.unary import sigmoid
from jflow.ops.nn.embeddings import embedding_lookup
from jflow.ops.variables.initializers import Constant, RandomUniform
from jflow.ops.variables.scope import get_variable, get_variable_scope, variable_scope


class MultiRNNCell(RNNCell):
    """A stack, in which each cell takes the output of the one before."""

    def __init__(self, cells: Sequence[Any], state_is_tuple: bool = True) -> None:
        super().__init__()
        if not cells:
            raise ValueError("MultiRNNCell needs at least one cell.")
        if not nest.is_sequence(cells):
            raise TypeError(f"MultiRNNCell takes a list or tuple of cells, not {cells!r}.")
        if not state_is_tuple and any(nest.is_sequence(cell.state_size) for cell in cells):
            raise ValueError("These cells have tuples as states, so pass state_is_tuple=True.")
        self._cells, self._state_is_tuple = cells, state_is_tuple

    @property
    def state_size(self) -> Any:
        sizes = tuple(cell.state_size for cell in self._cells)
        return sizes if self._state_is_tuple else sum(sizes)

    @property
    def output_size(self) -> Any:
        return self._cells[-1].output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with zero_state_scope(self, batch_size):
            if not self._state_is_tuple:
                return super().zero_state(batch_size, dtype)
            return tuple(cell.zero_state(batch_size, dtype) for cell in self._cells)

    def call(self, inputs: Any, state: Any) -> Any:
        if not self._state_is_tuple:
            state = split(state, [cell.state_size for cell in self._cells], axis=1)
        elif not nest.is_sequence(state):
            raise ValueError(f"MultiRNNCell needs a state for each of its cells, not {state!r}.")
        states = []
        for index, cell in enumerate(self._cells):
            with variable_scope(f"cell_{index}"):
                inputs, new_state = cell(inputs, state[index])
            states.append(new_state)
        return inputs, tuple(states) if self._state_is_tuple else concat(states, 1)


class Wrapper(RNNCell):
    """A cell with the sizes and state of another. One that overrides `__call__` adds no scope."""

    def __init__(self, cell: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        assert_like_rnncell("cell", cell)
        self.cell = self._cell = cell

    @property
    def state_size(self) -> Any:
        return self._cell.state_size

    @property
    def output_size(self) -> Any:
        return self._cell.output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with zero_state_scope(self, batch_size):
            return self._cell.zero_state(batch_size, dtype)

    def _call_wrapped(self, inputs: Any, state: Any, scope: Any) -> Any:
        return self._cell(inputs, state, **({} if scope is None else {"scope": scope}))


def _joined(join: Callable[[Any, Any], Any], inputs: Any, outputs: Any) -> Any:
    def checked(x: Tensor, y: Tensor) -> Tensor:
        if not x.shape.is_compatible_with(y.shape):
            raise ValueError(
                f"A skip connection needs the cell's input, of shape {x.shape}, to match its "
                f"output, of shape {y.shape}. Project the input to the size of the cell."
            )
        return join(x, y)

    return nest.map_structure(checked, inputs, outputs)


class ResidualWrapper(Wrapper):
    """Adds the input to the output, or gives `residual_fn(inputs, outputs)`."""

    def __init__(self, cell: Any, residual_fn: Any = None, **kwargs: Any) -> None:
        super().__init__(cell, **kwargs)
        self._residual_fn = residual_fn

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        outputs, state = self._call_wrapped(inputs, state, scope)
        if self._residual_fn is not None:
            return self._residual_fn(inputs, outputs), state
        return _joined(operator.add, inputs, outputs), state


class HighwayWrapper(Wrapper):
    """Mixes the input with the output by learned gates (Srivastava et al., 2015)."""

    def __init__(
        self, cell: Any, couple_carry_transform_gates: bool = True, carry_bias_init: float = 1.0
    ) -> None:
        super().__init__(cell)
        self._coupled, self._carry_bias_init = couple_carry_transform_gates, carry_bias_init

    def _mix(self, x: Tensor, y: Tensor) -> Tensor:
        depth = input_depth(x.shape, "HighwayWrapper")

        def gate(name: str, start: float) -> Tensor:
            kernel = get_variable(f"{name}_w", [depth, depth])
            bias = get_variable(f"{name}_b", [depth], initializer=Constant(start))
            return sigmoid(affine([x], kernel, bias))

        carry = gate("carry", self._carry_bias_init)
        transform = 1 - carry if self._coupled else gate("transform", -self._carry_bias_init)
        return x * carry + y * transform

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        outputs, state = self._call_wrapped(inputs, state, scope)
        return _joined(self._mix, inputs, outputs), state


class DeviceWrapper(Wrapper):
    def __init__(self, cell: Any, device: Any, **kwargs: Any) -> None:
        super().__init__(cell, **kwargs)
        self._device = device

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with scopes.device(self._device):
            return super().zero_state(batch_size, dtype)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        with scopes.device(self._device):
            return self._call_wrapped(inputs, state, scope)


class CompiledWrapper(Wrapper):
    """Changes nothing, since jflow compiles whole steps without being asked."""

    def __init__(self, cell: Any, compile_stateful: bool = False) -> None:
        super().__init__(cell)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:
        return self._call_wrapped(inputs, state, scope)


class OutputProjectionWrapper(Wrapper):
    """A cell whose outputs go through a dense layer of `output_size`, while its state does not."""

    def __init__(self, cell: Any, output_size: int, activation: Any = None, reuse: Any = None):
        super().__init__(cell, _reuse=reuse)
        if output_size < 1:
            raise ValueError(f"output_size must be positive, not {output_size}.")
        self._output_size, self._activation = output_size, activation

    @property
    def output_size(self) -> Any:
        return self._output_size

    def call(self, inputs: Any, state: Any) -> Any:
        output, state = self._cell(inputs, state)
        output = linear(output, self._output_size, True)
        return self._activation(output) if self._activation else output, state


class InputProjectionWrapper(Wrapper):
    def __init__(
        self,
        cell: Any,
        num_proj: int,
        activation: Any = None,
        input_size: Any = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(cell, _reuse=reuse)
        self._num_proj, self._activation = num_proj, activation

    def call(self, inputs: Any, state: Any) -> Any:
        inputs = linear(inputs, self._num_proj, True)
        return self._cell(self._activation(inputs) if self._activation else inputs, state)


class EmbeddingWrapper(Wrapper):
    """Takes integer ids, and gives the cell their rows of the variable `embedding`."""

    def __init__(
        self,
        cell: Any,
        embedding_classes: int,
        embedding_size: int,
        initializer: Any = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(cell, _reuse=reuse)
        self._table_shape, self._initializer = [embedding_classes, embedding_size], initializer
        if min(self._table_shape) < 1:
            raise ValueError(f"An embedding needs positive sizes, not {self._table_shape}.")

    def call(self, inputs: Any, state: Any) -> Any:
        unit_variance = RandomUniform(-math.sqrt(3), math.sqrt(3))
        initializer = self._initializer or get_variable_scope().initializer or unit_variance
        dtype = nest.flatten(state)[0].dtype
        table = get_variable("embedding", self._table_shape, dtype, initializer)
        return self._cell(embedding_lookup(table, raw.Reshape(inputs, [-1])), state)
