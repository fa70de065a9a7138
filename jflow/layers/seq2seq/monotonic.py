"""Attention that only moves forwards through its memory (Raffel et al., 2017)."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor
from jflow.layers.seq2seq.mechanisms import (
    BaseAttentionMechanism,
    bahdanau_score,
    luong_score,
    projection,
)
from jflow.ops.arrays import measuring
from jflow.ops.arrays.expanding import one_hot
from jflow.ops.arrays.filling import ones_like, zeros, zeros_like
from jflow.ops.arrays.joining import concat
from jflow.ops.arrays.reshaping import transpose
from jflow.ops.control.functional import scan
from jflow.ops.maths.casts import cast
from jflow.ops.maths.clipping import clip_by_value
from jflow.ops.maths.cumulative import cumprod, cumsum
from jflow.ops.random.distributions import random_normal
from jflow.ops.variables.initializers import Constant
from jflow.ops.variables.scope import get_variable, variable_scope


def safe_cumprod(x: Any, *args: Any, **kwargs: Any) -> Tensor:
    """`cumprod` of probabilities, in log space so that a zero leaves the gradient finite."""
    with name_scope(None, "SafeCumprod", [x]):
        x = convert(x, name="x")
        tiny = np.finfo(x.dtype.as_numpy_dtype).tiny
        return raw.Exp(cumsum(raw.Log(clip_by_value(x, tiny, 1)), *args, **kwargs))


def monotonic_attention(p_choose_i: Any, previous_attention: Any, mode: str) -> Tensor:
    """Give the chance of stopping at each step, when scanning on from the last stop.

    "recursive" is exact, "parallel" is its closed form, and "hard" needs choices of 0 or 1.
    """
    choose, previous = convert(p_choose_i), convert(previous_attention)
    if mode == "recursive":
        passed = concat([ones_like(choose[:, :1]), 1 - choose[:, :-1]], 1)
        steps = transpose(passed), transpose(previous)
        reached = scan(lambda q, step: step[0] * q + step[1], steps, zeros_like(choose[:, 0]))
        return choose * transpose(reached)
    if mode == "parallel":
        passed = safe_cumprod(1 - choose, axis=1, exclusive=True)
        return choose * passed * cumsum(previous / clip_by_value(passed, 1e-10, 1.0), axis=1)
    if mode == "hard":
        choose *= cumsum(previous, axis=1)
        return choose * cumprod(1 - choose, axis=1, exclusive=True)
    raise ValueError(f"mode must be 'recursive', 'parallel' or 'hard', not {mode!r}.")


def monotonic_probability_fn(
    score: Tensor, previous_alignments: Tensor, sigmoid_noise: float, mode: str, seed: Any = None
) -> Tensor:
    if sigmoid_noise > 0:
        score += random_normal(measuring.shape(score), 0.0, sigmoid_noise, score.dtype, seed)
    choose = cast(score > 0, score.dtype) if mode == "hard" else raw.Sigmoid(score)
    return monotonic_attention(choose, previous_alignments, mode)


class BaseMonotonicAttentionMechanism(BaseAttentionMechanism):
    _score_bias_init: Any = 0.0

    def initial_alignments(self, batch_size: Any, dtype: Any) -> Tensor:
        return one_hot(zeros([batch_size], dtypes.int32), self._alignments_size, dtype=dtype)

    def _biased(self, score: Tensor) -> Tensor:
        start = Constant(self._score_bias_init)
        return score + get_variable("attention_score_bias", (), score.dtype, start)


def _noisy(sigmoid_noise: float, mode: str, seed: Any) -> Any:
    options = {"sigmoid_noise": sigmoid_noise, "mode": mode, "seed": seed}
    return functools.partial(monotonic_probability_fn, **options)


class BahdanauMonotonicAttention(BaseMonotonicAttentionMechanism):
    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        normalize: bool = False,
        score_mask_value: Any = None,
        sigmoid_noise: float = 0.0,
        sigmoid_noise_seed: Any = None,
        score_bias_init: Any = 0.0,
        mode: str = "parallel",
        dtype: Any = None,
        name: str = "BahdanauMonotonicAttention",
    ) -> None:
        super().__init__(
            projection(num_units, "query_layer", dtype),
            memory,
            _noisy(sigmoid_noise, mode, sigmoid_noise_seed),
            memory_sequence_length,
            projection(num_units, "memory_layer", dtype),
            score_mask_value=score_mask_value,
            name=name,
        )
        self._num_units, self._normalize, self._name = num_units, normalize, name
        self._score_bias_init = score_bias_init

    def __call__(self, query: Tensor, state: Any) -> Any:
        with variable_scope(None, "bahdanau_monotonic_attention", [query]):
            score = bahdanau_score(self.query_layer(query), self._keys, bool(self._normalize))
            alignments = self._probability_fn(self._biased(score), state)
        return alignments, alignments


class LuongMonotonicAttention(BaseMonotonicAttentionMechanism):
    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        scale: bool = False,
        score_mask_value: Any = None,
        sigmoid_noise: float = 0.0,
        sigmoid_noise_seed: Any = None,
        score_bias_init: Any = 0.0,
        mode: str = "parallel",
        dtype: Any = None,
        name: str = "LuongMonotonicAttention",
    ) -> None:
        super().__init__(
            None,
            memory,
            _noisy(sigmoid_noise, mode, sigmoid_noise_seed),
            memory_sequence_length,
            projection(num_units, "memory_layer", dtype),
            score_mask_value=score_mask_value,
            name=name,
        )
        self._num_units, self._scale, self._name = num_units, scale, name
        self._score_bias_init = score_bias_init

    def __call__(self, query: Tensor, state: Any) -> Any:
        with variable_scope(None, "luong_monotonic_attention", [query]):
            score = luong_score(query, self._keys, bool(self._scale))
            alignments = self._probability_fn(self._biased(score), state)
        return alignments, alignments
