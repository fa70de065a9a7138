"""Attention mechanisms, which weigh the steps of a memory against a query.

Programs subclass these, so the private attributes have TensorFlow's names.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from jflow.graph import dtypes, nest, raw
from jflow.graph.conversion import convert
from jflow.graph.scopes import control_dependencies, name_scope
from jflow.graph.shapes import dimension_value
from jflow.graph.tensor import Tensor
from jflow.layers.rnn.cell import best_effort_input_batch_size, input_depth, zeros_for
from jflow.layers.scoped_forms import Dense
from jflow.layers.seq2seq.decoder import require_layer
from jflow.ops.arrays import measuring
from jflow.ops.arrays.expanding import one_hot
from jflow.ops.arrays.masking import sequence_mask
from jflow.ops.host.assertions import assert_positive
from jflow.ops.linalg.products import matmul
from jflow.ops.maths.casts import cast
from jflow.ops.maths.positions import argmax
from jflow.ops.maths.reductions import reduce_sum
from jflow.ops.nn.softmax import softmax
from jflow.ops.variables.initializers import Constant, Ones, Zeros
from jflow.ops.variables.scope import get_variable, variable_scope


class AttentionMechanism:
    """Calling one with a query and its last state gives the alignments and its next state."""

    @property
    def alignments_size(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define alignments_size.")

    @property
    def state_size(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define state_size.")


def _step_mask(x: Tensor, lengths: Any, mask: Any) -> Any:
    if lengths is None:
        return mask
    if mask is not None:
        raise ValueError("Give either memory_sequence_length or memory_mask, not both.")
    return sequence_mask(lengths, measuring.shape(x)[1])


def prepare_memory(
    memory: Any,
    memory_sequence_length: Any = None,
    memory_mask: Any = None,
    check_inner_dims_defined: bool = True,
) -> Any:
    """Zero the steps of `memory` that are past each example's end."""

    def prepared(part: Any) -> Tensor:
        part = convert(part, name="memory")
        if check_inner_dims_defined and not part.shape[2:].is_fully_defined():
            raise ValueError(
                f"The memory '{part.name}' has shape {part.shape}, but its sizes after the batch "
                "and time axes must be known. Use set_shape."
            )
        mask = _step_mask(part, memory_sequence_length, memory_mask)
        if mask is None:
            return part
        return part * cast(mask, part.dtype)[(..., *[None] * (len(part.shape) - 2))]

    return nest.map_structure(prepared, memory)


def maybe_mask_score(
    score: Tensor,
    memory_sequence_length: Any = None,
    memory_mask: Any = None,
    score_mask_value: Any = None,
) -> Tensor:
    mask = _step_mask(score, memory_sequence_length, memory_mask)
    if mask is None:
        return score
    filler = -math.inf if score_mask_value is None else score_mask_value
    return raw.SelectV2(mask, score, filler)


class BaseAttentionMechanism(AttentionMechanism):
    """Holds the masked memory as `values`, and what `memory_layer` makes of it as `keys`."""

    def __init__(
        self,
        query_layer: Any,
        memory: Any,
        probability_fn: Callable[..., Any],
        memory_sequence_length: Any = None,
        memory_layer: Any = None,
        check_inner_dims_defined: bool = True,
        score_mask_value: Any = None,
        custom_key_value_fn: Any = None,
        name: str | None = None,
    ) -> None:
        require_layer("query_layer", query_layer)
        require_layer("memory_layer", memory_layer)
        if not callable(probability_fn):
            raise TypeError(f"probability_fn must be a function, not {probability_fn!r}.")
        self._query_layer, self._memory_layer = query_layer, memory_layer
        with name_scope(name, "BaseAttentionMechanismInit", nest.flatten(memory)):
            lengths = _checked_lengths(memory_sequence_length)
            self._values = prepare_memory(memory, lengths, None, check_inner_dims_defined)
            self._keys = memory_layer(self._values) if memory_layer else self._values
            if custom_key_value_fn is not None:
                self._keys, self._values = custom_key_value_fn(self._keys, self._values)
            self._batch_size = best_effort_input_batch_size([self._keys], 0)
            self._alignments_size = best_effort_input_batch_size([self._keys], 1)
        self.dtype = self._keys.dtype.base_dtype
        self._probability_fn = lambda score, previous: probability_fn(
            maybe_mask_score(score, lengths, None, score_mask_value), previous
        )

    memory_layer = property(lambda self: self._memory_layer)
    query_layer = property(lambda self: self._query_layer)
    values = property(lambda self: self._values)
    keys = property(lambda self: self._keys)
    batch_size = property(lambda self: self._batch_size)

    @property
    def alignments_size(self) -> Any:
        return self._alignments_size

    @property
    def state_size(self) -> Any:
        return self._alignments_size

    def initial_alignments(self, batch_size: Any, dtype: Any) -> Tensor:
        return zeros_for(self._alignments_size, batch_size, dtype)

    def initial_state(self, batch_size: Any, dtype: Any) -> Tensor:
        return self.initial_alignments(batch_size, dtype)


def _checked_lengths(lengths: Any) -> Any:
    if lengths is None:
        return None
    message = "Attention needs every memory_sequence_length to be greater than zero."
    with control_dependencies([assert_positive(lengths, message=message)]):
        return raw.Identity(lengths, name="memory_sequence_length")


def projection(units: Any, name: str, dtype: Any) -> Any:
    return Dense(units, name=name, use_bias=False, dtype=dtype or dtypes.float32)


def luong_score(query: Tensor, keys: Tensor, scale: Any) -> Tensor:
    """Multiply the query by each key. If `scale` is True, it is the variable `attention_g`."""
    depths = [dimension_value(x.shape[-1]) for x in (query, keys)]
    if None not in depths and depths[0] != depths[1]:
        raise ValueError(
            f"Luong attention cannot compare a query of depth {depths[0]} with keys of depth "
            f"{depths[1]}. Set num_units to the size of the cell's output."
        )
    score = raw.Squeeze(matmul(query[:, None], keys, transpose_b=True), squeeze_dims=[1])
    if scale is True:
        scale = get_variable("attention_g", (), query.dtype, Ones())
    return score if scale is None or scale is False else scale * score


def bahdanau_score(
    processed_query: Tensor,
    keys: Tensor,
    attention_v: Any,
    attention_g: Any = None,
    attention_b: Any = None,
) -> Tensor:
    """Give `v . tanh(query + key)` for each key; `g` and `b` normalize its weights.

    A bool for `attention_v` gets the variables, and says whether to normalize, as it did in
    earlier releases of TensorFlow.
    """
    if isinstance(attention_v, bool):
        normalize, dtype = attention_v, processed_query.dtype
        units = input_depth(keys.shape, "Bahdanau attention")
        attention_v = get_variable("attention_v", [units], dtype)
        if normalize:
            attention_g = get_variable("attention_g", (), dtype, Constant(units**-0.5))
            attention_b = get_variable("attention_b", [units], dtype, Zeros())
    hidden = keys + processed_query[:, None]
    if attention_g is not None and attention_b is not None:
        attention_v = attention_g * attention_v * raw.Rsqrt(reduce_sum(raw.Square(attention_v)))
        hidden += attention_b
    return reduce_sum(attention_v * raw.Tanh(hidden), 2)


def _stateless(probability_fn: Any) -> Callable[..., Any]:
    return lambda score, _: (probability_fn or softmax)(score)


class LuongAttention(BaseAttentionMechanism):
    """The multiplicative attention of Luong et al. (2015)."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        scale: bool = False,
        probability_fn: Any = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Any = None,
        name: str = "LuongAttention",
    ) -> None:
        super().__init__(
            None,
            memory,
            _stateless(probability_fn),
            memory_sequence_length,
            projection(num_units, "memory_layer", dtype),
            score_mask_value=score_mask_value,
            custom_key_value_fn=custom_key_value_fn,
            name=name,
        )
        self._num_units, self._scale, self._name = num_units, scale, name

    def __call__(self, query: Tensor, state: Any) -> Any:
        with variable_scope(None, "luong_attention", [query]):
            score = luong_score(query, self._keys, bool(self._scale))
        alignments = self._probability_fn(score, state)
        return alignments, alignments


class BahdanauAttention(BaseAttentionMechanism):
    """The additive attention of Bahdanau et al. (2015)."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        normalize: bool = False,
        probability_fn: Any = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Any = None,
        name: str = "BahdanauAttention",
    ) -> None:
        super().__init__(
            projection(num_units, "query_layer", dtype),
            memory,
            _stateless(probability_fn),
            memory_sequence_length,
            projection(num_units, "memory_layer", dtype),
            score_mask_value=score_mask_value,
            custom_key_value_fn=custom_key_value_fn,
            name=name,
        )
        self._num_units, self._normalize, self._name = num_units, normalize, name

    def __call__(self, query: Tensor, state: Any) -> Any:
        with variable_scope(None, "bahdanau_attention", [query]):
            query = self.query_layer(query) if self.query_layer else query
            score = bahdanau_score(query, self._keys, bool(self._normalize))
        alignments = self._probability_fn(score, state)
        return alignments, alignments


def hardmax(logits: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "Hardmax", [logits]):
        logits = convert(logits, name="logits")
        return one_hot(argmax(logits, -1), measuring.shape(logits)[-1], dtype=logits.dtype)
