"""`AttentionCellWrapper`: attention over a cell's own recent outputs (Cheng et al., 2016)."""

from __future__ import annotations

from typing import Any

from jflow.graph import nest, raw
from jflow.graph.tensor import Tensor
from jflow.layers.rnn.cell import RNNCell, assert_like_rnncell, input_depth
from jflow.layers.rnn.linear import linear
from jflow.ops.arrays.joining import concat, split
from jflow.ops.linalg.products import matmul
from jflow.ops.maths.unary import tanh
from jflow.ops.variables.scope import get_variable, variable_scope


class AttentionCellWrapper(RNNCell):
    """The state is the cell's own, the last context vector and the last `attn_length` outputs."""

    def __init__(
        self,
        cell: Any,
        attn_length: int,
        attn_size: int | None = None,
        attn_vec_size: int | None = None,
        input_size: int | None = None,
        state_is_tuple: bool = True,
        reuse: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        assert_like_rnncell("cell", cell)
        if nest.is_sequence(cell.state_size) and not state_is_tuple:
            raise ValueError("This cell has a tuple as its state, so pass state_is_tuple=True.")
        if attn_length < 1:
            raise ValueError(f"attn_length must be positive, not {attn_length}.")
        self._cell, self._state_is_tuple, self._input_size = cell, state_is_tuple, input_size
        self._attn_length = attn_length
        self._attn_size = attn_size or cell.output_size
        self._attn_vec_size = attn_vec_size or self._attn_size

    def _part_sizes(self) -> tuple[Any, int, int]:
        return self._cell.state_size, self._attn_size, self._attn_size * self._attn_length

    @property
    def state_size(self) -> Any:
        return self._part_sizes() if self._state_is_tuple else sum(self._part_sizes())

    @property
    def output_size(self) -> Any:
        return self._attn_size

    def call(self, inputs: Tensor, state: Any) -> Any:
        if not self._state_is_tuple:
            state = split(state, list(self._part_sizes()), axis=1)
        inner, context, window = state
        depth = self._input_size or input_depth(inputs.shape, "AttentionCellWrapper")
        output, inner = self._cell(linear([inputs, context], depth, True), inner)
        with variable_scope("attention"):
            context = self._attend(nest.flatten(inner), window)
        with variable_scope("attn_output_projection"):
            output = linear([output, context], self._attn_size, True)
        state = inner, context, concat([window[:, self._attn_size :], output], 1)
        return output, state if self._state_is_tuple else concat(list(state), 1)

    def _attend(self, query: list[Tensor], window: Tensor) -> Tensor:
        size, width = self._attn_size, self._attn_vec_size
        kernel = raw.Reshape(get_variable("attn_w", [1, 1, size, width]), [size, width])
        direction = get_variable("attn_v", [width])
        memory = raw.Reshape(window, [-1, self._attn_length, size])
        features = matmul(memory, kernel) + raw.ExpandDims(linear(query, width, True), 1)
        weights = raw.Softmax(raw.Sum(direction * tanh(features), 2))
        return raw.Sum(raw.ExpandDims(weights, 2) * memory, 1)
