"""Helpers, which tell a `BasicDecoder` what to sample and what to read next.

They choose between inputs with selects and not conditionals, so a step is straight-line code.
"""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable
from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.layers.distributions.discrete import Bernoulli, Categorical
from jflow.layers.rnn.dynamic import transpose_batch_time
from jflow.ops.arrays import measuring
from jflow.ops.arrays.filling import zeros, zeros_like
from jflow.ops.arrays.joining import concat
from jflow.ops.control.tensor_array import TensorArray
from jflow.ops.maths.casts import cast
from jflow.ops.maths.positions import argmax
from jflow.ops.maths.reductions import reduce_all
from jflow.ops.nn.embeddings import embedding_lookup

Function = Callable[..., Any]


class Helper(abc.ABC):
    """Unless a subclass says otherwise, a sample is one int32 for each example."""

    _batch_size: Any = None
    _sample_shape = TensorShape([])
    _sample_dtype = dtypes.int32

    @property
    def batch_size(self) -> Any:
        if self._batch_size is None:
            raise ValueError(f"{type(self).__name__} has no batch_size until it is initialized.")
        return self._batch_size

    @property
    def sample_ids_shape(self) -> Any:
        return self._sample_shape

    @property
    def sample_ids_dtype(self) -> Any:
        return self._sample_dtype

    @abc.abstractmethod
    def initialize(self, name: Any = None) -> Any:
        """Give `(finished, inputs)`."""

    @abc.abstractmethod
    def sample(self, time: Any, outputs: Any, state: Any, name: Any = None) -> Any:
        """Give the `sample_ids` of one step."""

    @abc.abstractmethod
    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: Any = None
    ) -> Any:
        """Give `(finished, next_inputs, next_state)`."""


def of_rank(value: Any, name: str, *ranks: int, dtype: Any = dtypes.int32) -> Tensor:
    tensor = convert(value, dtype, name)
    if tensor.shape.ndims not in (None, *ranks):
        wanted = " or ".join(["a scalar", "a vector"][rank] for rank in ranks)
        raise ValueError(f"{name} must be {wanted}, but its shape is {tensor.shape}.")
    return tensor


def embedding_function(embedding: Any) -> Function:
    return embedding if callable(embedding) else functools.partial(embedding_lookup, embedding)


def unstack_steps(inp: Tensor) -> TensorArray:
    steps = measuring.shape(inp)[0]
    array = TensorArray(inp.dtype, steps, clear_after_read=False, element_shape=inp.shape[1:])
    return array.unstack(inp)


def bernoulli_sample(
    probs: Any = None,
    logits: Any = None,
    dtype: Any = dtypes.int32,
    sample_shape: Any = (),
    seed: Any = None,
) -> Tensor:
    return Bernoulli(logits, probs, dtype).sample(sample_shape, seed)


def categorical_sample(
    logits: Any, dtype: Any = dtypes.int32, sample_shape: Any = (), seed: Any = None
) -> Tensor:
    return Categorical(logits, dtype=dtype).sample(sample_shape, seed)


class CustomHelper(Helper):
    def __init__(
        self,
        initialize_fn: Function,
        sample_fn: Function,
        next_inputs_fn: Function,
        sample_ids_shape: Any = None,
        sample_ids_dtype: Any = None,
    ) -> None:
        self._initialize_fn, self._sample_fn = initialize_fn, sample_fn
        self._next_inputs_fn = next_inputs_fn
        self._sample_shape = TensorShape(sample_ids_shape or [])
        self._sample_dtype = sample_ids_dtype or dtypes.int32

    def initialize(self, name: Any = None) -> Any:
        finished, inputs = self._initialize_fn()
        self._batch_size = measuring.size(finished)
        return finished, inputs

    def sample(self, time: Any, outputs: Any, state: Any, name: Any = None) -> Any:
        return self._sample_fn(time=time, outputs=outputs, state=state)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: Any = None
    ) -> Any:
        return self._next_inputs_fn(time=time, outputs=outputs, state=state, sample_ids=sample_ids)


class TrainingHelper(Helper):
    """Reads the true inputs, whatever the decoder predicts."""

    def __init__(
        self, inputs: Any, sequence_length: Any, time_major: bool = False, name: Any = None
    ) -> None:
        with name_scope(name, "TrainingHelper", [inputs, sequence_length]):
            self._inputs = convert(inputs, name="inputs")
            steps = self._inputs if time_major else transpose_batch_time(self._inputs)
            self._input_tas = unstack_steps(steps)
            self._sequence_length = of_rank(sequence_length, "sequence_length", 1, dtype=None)
            self._zero_inputs = zeros_like(steps[0])
            self._batch_size = measuring.size(self._sequence_length)

    inputs = property(lambda self: self._inputs)
    sequence_length = property(lambda self: self._sequence_length)

    def _read(self, time: Any) -> tuple[Tensor, Tensor]:
        finished = cast(self._sequence_length, dtypes.int32) <= time
        is_over = reduce_all(finished)
        inputs = self._input_tas.read(raw.Select(is_over, 0, time))
        return finished, raw.Select(is_over, self._zero_inputs, inputs)

    def initialize(self, name: Any = None) -> Any:
        return self._read(0)

    def sample(self, time: Any, outputs: Any, state: Any = None, name: Any = None) -> Any:
        return argmax(outputs, -1, output_type=dtypes.int32)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: Any = None
    ) -> Any:
        return (*self._read(time + 1), state)


class _ScheduledHelper(TrainingHelper):
    """Scheduled sampling (Bengio et al., 2015): each row may read a prediction for its input."""

    def _schedule(self, probability: Any, seed: Any) -> None:
        self._sampling_probability = of_rank(probability, "sampling_probability", 0, 1, dtype=None)
        self._scheduling_seed = seed

    def _toss(self, dtype: Any) -> Tensor:
        each = self._sampling_probability + zeros(
            [self.batch_size], self._sampling_probability.dtype
        )
        return bernoulli_sample(each, dtype=dtype, seed=self._scheduling_seed)

    def _mixed(self, time: Any, is_sampled: Tensor, predicted: Tensor, state: Any) -> Any:
        finished, truth = self._read(time + 1)
        inputs = raw.Select(is_sampled & ~reduce_all(finished), predicted, truth)
        return finished, inputs, state


class ScheduledEmbeddingTrainingHelper(_ScheduledHelper):
    """Its sample is a drawn id, or -1 for a row that reads the true input."""

    def __init__(
        self,
        inputs: Any,
        sequence_length: Any,
        embedding: Any,
        sampling_probability: Any,
        time_major: bool = False,
        seed: Any = None,
        scheduling_seed: Any = None,
        name: Any = None,
    ) -> None:
        super().__init__(inputs, sequence_length, time_major, name)
        self._schedule(sampling_probability, scheduling_seed)
        self._embedding_fn, self._seed = embedding_function(embedding), seed

    def sample(self, time: Any, outputs: Any, state: Any = None, name: Any = None) -> Any:
        drawn = categorical_sample(outputs, seed=self._seed)
        return raw.SelectV2(self._toss(dtypes.bool), drawn, -1)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: Any = None
    ) -> Any:
        embedded = self._embedding_fn(raw.Maximum(sample_ids, 0))
        return self._mixed(time, sample_ids >= 0, embedded, state)


class ScheduledOutputTrainingHelper(_ScheduledHelper):
    """Its sample is 1 for a row that reads its own output. `next_inputs_fn` sees every row."""

    def __init__(
        self,
        inputs: Any,
        sequence_length: Any,
        sampling_probability: Any,
        time_major: bool = False,
        seed: Any = None,
        next_inputs_fn: Function | None = None,
        auxiliary_inputs: Any = None,
        name: Any = None,
    ) -> None:
        self._next_inputs_fn, self._auxiliary = next_inputs_fn, None
        if auxiliary_inputs is not None:
            inputs = concat([inputs, auxiliary_inputs], -1)
            self._auxiliary = TrainingHelper(auxiliary_inputs, sequence_length, time_major)
        super().__init__(inputs, sequence_length, time_major, name)
        self._schedule(sampling_probability, seed)

    def sample(self, time: Any, outputs: Any, state: Any = None, name: Any = None) -> Any:
        return self._toss(dtypes.int32)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: Any = None
    ) -> Any:
        predicted = self._next_inputs_fn(outputs) if self._next_inputs_fn else outputs
        if self._auxiliary:
            predicted = concat([predicted, self._auxiliary._read(time + 1)[1]], -1)
        return self._mixed(time, cast(sample_ids, dtypes.bool), predicted, state)


TEACHERS = TrainingHelper, ScheduledEmbeddingTrainingHelper, ScheduledOutputTrainingHelper


class GreedyEmbeddingHelper(Helper):
    """Reads the embedding of the likeliest id, until that is `end_token`."""

    def __init__(self, embedding: Any, start_tokens: Any, end_token: Any) -> None:
        self._embedding_fn = embedding_function(embedding)
        self._start_tokens = of_rank(start_tokens, "start_tokens", 1)
        self._end_token = of_rank(end_token, "end_token", 0)
        self._batch_size = measuring.size(self._start_tokens)
        self._start_inputs = self._embedding_fn(self._start_tokens)

    def initialize(self, name: Any = None) -> Any:
        return zeros([self._batch_size], dtypes.bool), self._start_inputs

    def sample(self, time: Any, outputs: Any, state: Any, name: Any = None) -> Any:
        return argmax(_logits(outputs), -1, output_type=dtypes.int32)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: Any = None
    ) -> Any:
        finished = raw.Equal(sample_ids, self._end_token)
        # The end token need not have an embedding if every row reaches it together.
        ids = raw.Select(reduce_all(finished), self._start_tokens, sample_ids)
        return finished, self._embedding_fn(ids), state


class SampleEmbeddingHelper(GreedyEmbeddingHelper):
    def __init__(
        self,
        embedding: Any,
        start_tokens: Any,
        end_token: Any,
        softmax_temperature: Any = None,
        seed: Any = None,
    ) -> None:
        super().__init__(embedding, start_tokens, end_token)
        self._softmax_temperature, self._seed = softmax_temperature, seed

    def sample(self, time: Any, outputs: Any, state: Any, name: Any = None) -> Any:
        logits = _logits(outputs)
        if self._softmax_temperature is not None:
            logits /= self._softmax_temperature
        return categorical_sample(logits, seed=self._seed)


def _logits(outputs: Any) -> Tensor:
    if not isinstance(outputs, Tensor):
        raise TypeError(f"This helper samples from one tensor of logits, not from {outputs!r}.")
    return outputs


class InferenceHelper(Helper):
    """Samples with `sample_fn`, and reads the sample or `next_inputs_fn` of it."""

    def __init__(
        self,
        sample_fn: Function,
        sample_shape: Any,
        sample_dtype: Any,
        start_inputs: Any,
        end_fn: Function,
        next_inputs_fn: Function | None = None,
    ) -> None:
        self._sample_fn, self._end_fn, self._next_inputs_fn = sample_fn, end_fn, next_inputs_fn
        self._sample_shape, self._sample_dtype = TensorShape(sample_shape), sample_dtype
        self._start_inputs = convert(start_inputs, name="start_inputs")
        self._batch_size = measuring.shape(self._start_inputs)[0]

    def initialize(self, name: Any = None) -> Any:
        return zeros([self._batch_size], dtypes.bool), self._start_inputs

    def sample(self, time: Any, outputs: Any, state: Any, name: Any = None) -> Any:
        return self._sample_fn(outputs)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: Any = None
    ) -> Any:
        inputs = self._next_inputs_fn(sample_ids) if self._next_inputs_fn else sample_ids
        return self._end_fn(sample_ids), inputs, state
