"""`AttentionWrapper`: a cell that attends to a memory after each step."""

from __future__ import annotations

from typing import Any, NamedTuple

from jflow.graph import dtypes, nest, raw
from jflow.graph.arguments import listed
from jflow.graph.conversion import constant, convert
from jflow.graph.scopes import control_dependencies
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.layers.rnn.cell import (
    RNNCell,
    assert_like_rnncell,
    best_effort_input_batch_size,
    input_depth,
    zero_state_scope,
    zeros_for,
)
from jflow.layers.seq2seq.mechanisms import AttentionMechanism, projection
from jflow.ops.arrays.joining import concat
from jflow.ops.control.tensor_array import TensorArray
from jflow.ops.host.assertions import assert_equal
from jflow.ops.linalg.products import matmul

_BATCH_MISMATCH = (
    "The state and the attention's memory have different batch sizes. For beam search, repeat "
    "the memory, its lengths and the first state with tf.contrib.seq2seq.tile_batch, and call "
    "zero_state with batch_size * beam_width."
)


class AttentionWrapperState(NamedTuple):
    """The last three fields are tuples when the wrapper was given a list of mechanisms."""

    cell_state: Any
    attention: Any
    time: Any
    alignments: Any
    alignment_history: Any
    attention_state: Any

    def clone(self, **kwargs: Any) -> AttentionWrapperState:
        """Replace some fields. Each new tensor keeps the static shape of the old one."""

        def shaped(old: Any, new: Any) -> Any:
            if isinstance(old, Tensor) and isinstance(new, Tensor) and new is not old:
                new = raw.Identity(new)
                new.set_shape(old.shape)
            return new

        return nest.map_structure(shaped, self, self._replace(**kwargs))


def compute_attention(
    attention_mechanism: Any, cell_output: Tensor, attention_state: Any, attention_layer: Any
) -> tuple[Tensor, Tensor, Any]:
    alignments, attention_state = attention_mechanism(cell_output, state=attention_state)
    attention = raw.Squeeze(
        matmul(alignments[:, None], attention_mechanism.values), squeeze_dims=[1]
    )
    if attention_layer is not None:
        attention = attention_layer(concat([cell_output, attention], 1))
    return attention, alignments, attention_state


class AttentionWrapper(RNNCell):
    """Feeds the cell its input beside the last attention, then queries with the cell's output."""

    def __init__(
        self,
        cell: Any,
        attention_mechanism: Any,
        attention_layer_size: Any = None,
        alignment_history: bool = False,
        cell_input_fn: Any = None,
        output_attention: bool = True,
        initial_cell_state: Any = None,
        name: str | None = None,
        attention_layer: Any = None,
        attention_fn: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        assert_like_rnncell("cell", cell)
        self._is_multi = isinstance(attention_mechanism, list | tuple)
        self._attention_mechanisms = tuple(listed(attention_mechanism))
        for mechanism in self._attention_mechanisms:
            if not isinstance(mechanism, AttentionMechanism):
                raise TypeError(f"{mechanism!r} is not an AttentionMechanism.")
        if cell_input_fn is not None and not callable(cell_input_fn):
            raise TypeError(f"cell_input_fn must be a function, not {cell_input_fn!r}.")
        self._cell = cell
        self._cell_input_fn = cell_input_fn or (lambda x, attention: concat([x, attention], -1))
        self._attention_fn = attention_fn or compute_attention
        self._output_attention, self._alignment_history = output_attention, alignment_history
        self._initial_cell_state = initial_cell_state
        self._attention_layers = self._make_layers(attention_layer_size, attention_layer)
        self._attention_layer_size = sum(map(self._attention_size, range(self._count)))

    @property
    def _count(self) -> int:
        return len(self._attention_mechanisms)

    def _make_layers(self, sizes: Any, layers: Any) -> Any:
        if sizes is not None:
            if layers is not None:
                raise ValueError("Give either attention_layer_size or attention_layer, not both.")
            dtype = self._attention_mechanisms[0].dtype
            layers = [projection(size, "attention_layer", dtype) for size in listed(sizes)]
        if layers is not None and len(listed(layers)) != self._count:
            raise ValueError(f"Give one attention layer for each of the {self._count} mechanisms.")
        return None if layers is None else tuple(listed(layers))

    def _attention_size(self, index: int) -> int:
        depth = input_depth(self._attention_mechanisms[index].values.shape, "AttentionWrapper")
        if self._attention_layers is None:
            return depth
        joined = TensorShape([None, self._cell.output_size + depth])
        projected = self._attention_layers[index].compute_output_shape(joined)
        return input_depth(projected, "AttentionWrapper")

    def _batch_size_checks(self, batch_size: Any, error_message: str) -> list[Any]:
        return [
            assert_equal(batch_size, mechanism.batch_size, message=error_message)
            for mechanism in self._attention_mechanisms
        ]

    def _item_or_tuple(self, seq: Any) -> Any:
        items = tuple(seq)
        return items if self._is_multi else items[0]

    @property
    def output_size(self) -> Any:
        return self._attention_layer_size if self._output_attention else self._cell.output_size

    @property
    def state_size(self) -> Any:
        sizes = [mechanism.alignments_size for mechanism in self._attention_mechanisms]
        return AttentionWrapperState(
            self._cell.state_size,
            self._attention_layer_size,
            TensorShape([]),
            self._item_or_tuple(sizes),
            self._item_or_tuple(size if self._alignment_history else () for size in sizes),
            self._item_or_tuple(mechanism.state_size for mechanism in self._attention_mechanisms),
        )

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with zero_state_scope(self, batch_size):
            cell_state = self._initial_cell_state
            if cell_state is None:
                cell_state = self._cell.zero_state(batch_size, dtype)
            checks = self._batch_size_checks(batch_size, _BATCH_MISMATCH)
            if self._initial_cell_state is not None:
                last = convert(nest.flatten(cell_state)[-1])
                given = best_effort_input_batch_size([last], 0)
                checks += self._batch_size_checks(given, _BATCH_MISMATCH)
            with control_dependencies(checks):
                attention = raw.Identity(zeros_for(self._attention_layer_size, batch_size, dtype))
            mechanisms = self._attention_mechanisms
            alignments = [each.initial_alignments(batch_size, dtype) for each in mechanisms]
            return AttentionWrapperState(
                nest.map_structure(_as_state, cell_state),
                attention,
                constant(0, dtypes.int32),
                self._item_or_tuple(alignments),
                self._item_or_tuple(map(self._empty_history, alignments)),
                self._item_or_tuple(each.initial_state(batch_size, dtype) for each in mechanisms),
            )

    def _empty_history(self, like: Tensor) -> Any:
        if not self._alignment_history:
            return ()
        return TensorArray(
            like.dtype, 0, dynamic_size=True, clear_after_read=False, element_shape=like.shape
        )

    def call(self, inputs: Any, state: Any) -> Any:
        if not isinstance(state, AttentionWrapperState):
            raise TypeError(
                f"AttentionWrapper needs an AttentionWrapperState, not a {type(state).__name__}. "
                "Start from cell.zero_state(batch_size, dtype).clone(cell_state=encoder_state)."
            )
        cell_inputs = self._cell_input_fn(inputs, state.attention)
        output, cell_state = self._cell(cell_inputs, state.cell_state)
        previous, histories = state.attention_state, state.alignment_history
        if not self._is_multi:
            previous, histories = [previous], [histories]
        layers = self._attention_layers or [None] * self._count
        attentions, alignments, states = zip(
            *map(
                self._attention_fn,
                self._attention_mechanisms,
                [output] * self._count,
                previous,
                layers,
            )
        )
        if self._alignment_history:
            histories = [past.write(state.time, new) for past, new in zip(histories, alignments)]
        attention = concat(list(attentions), 1)
        each = map(self._item_or_tuple, (alignments, histories, states))
        state = AttentionWrapperState(cell_state, attention, state.time + 1, *each)
        return attention if self._output_attention else output, state


def _as_state(part: Any) -> Any:
    return part if isinstance(part, TensorArray) else convert(part)
