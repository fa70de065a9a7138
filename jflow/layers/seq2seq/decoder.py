"""`dynamic_decode`, the loop that drives any decoder, and the simplest decoder."""

from __future__ import annotations

import abc
import contextlib
from typing import Any, NamedTuple

from jflow.graph import dtypes, nest, raw
from jflow.graph.conversion import constant, convert
from jflow.graph.scopes import name_scope
from jflow.graph.shapes import TensorShape, as_shape
from jflow.graph.tensor import Tensor
from jflow.layers.base import Layer
from jflow.layers.rnn import stepping
from jflow.layers.rnn.cell import assert_like_rnncell, batched_shape, zeros_for
from jflow.layers.rnn.dynamic import transpose_batch_time
from jflow.layers.seq2seq.helpers import TEACHERS, Helper
from jflow.ops.arrays.filling import zeros_like
from jflow.ops.control.loops import while_loop
from jflow.ops.control.tensor_array import TensorArray
from jflow.ops.maths.casts import cast
from jflow.ops.maths.reductions import reduce_all, reduce_max
from jflow.ops.variables.scope import variable_scope


class Decoder(abc.ABC):
    """One step of decoding. Sizes leave out the batch axis, and nest as the outputs do."""

    @property
    def batch_size(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define batch_size.")

    @property
    def output_size(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define output_size.")

    @property
    def output_dtype(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define output_dtype.")

    @property
    def tracks_own_finished(self) -> bool:
        """Whether a row that has finished may start again, as when beams change places."""
        return False

    @abc.abstractmethod
    def initialize(self, name: str | None = None) -> Any:
        """Give `(finished, inputs, state)`."""

    @abc.abstractmethod
    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> Any:
        """Give `(outputs, next_state, next_inputs, finished)`."""

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> Any:
        """Rework the time-major outputs and the last state."""
        raise NotImplementedError


class CellDecoder(Decoder):
    """A decoder that steps a cell, and may pass its output through a layer."""

    def __init__(self, cell: Any, output_layer: Any) -> None:
        assert_like_rnncell("cell", cell)
        require_layer("output_layer", output_layer)
        self._cell, self._output_layer = cell, output_layer

    def _rnn_output_size(self) -> Any:
        size = self._cell.output_size
        if self._output_layer is None:
            return size
        batched = nest.map_structure(lambda s: TensorShape([None]).concatenate(s), size)
        projected = self._output_layer.compute_output_shape(batched)
        return nest.map_structure(lambda shape: as_shape(shape)[1:], projected)

    def _project(self, outputs: Any) -> Any:
        return outputs if self._output_layer is None else self._output_layer(outputs)


def require_layer(name: str, layer: Any) -> None:
    if layer is not None and not isinstance(layer, Layer):
        raise TypeError(f"{name} must be a Layer, such as tf.layers.Dense, not {layer!r}.")


class BasicDecoderOutput(NamedTuple):
    rnn_output: Any
    sample_id: Any


class BasicDecoder(CellDecoder):
    """Leaves sampling, and the choice of the next input, to a `Helper`."""

    def __init__(self, cell: Any, helper: Any, initial_state: Any, output_layer: Any = None):
        super().__init__(cell, output_layer)
        if not isinstance(helper, Helper):
            raise TypeError(f"helper must be a Helper, such as TrainingHelper, not {helper!r}.")
        self._helper, self._initial_state = helper, initial_state

    @property
    def batch_size(self) -> Any:
        return self._helper.batch_size

    @property
    def output_size(self) -> Any:
        return BasicDecoderOutput(self._rnn_output_size(), self._helper.sample_ids_shape)

    @property
    def output_dtype(self) -> Any:
        dtype = nest.flatten(self._initial_state)[0].dtype
        outputs = nest.map_structure(lambda _: dtype, self._rnn_output_size())
        return BasicDecoderOutput(outputs, self._helper.sample_ids_dtype)

    def initialize(self, name: str | None = None) -> Any:
        return (*self._helper.initialize(), self._initial_state)

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> Any:
        with name_scope(name, "BasicDecoderStep"):
            outputs, state = self._cell(inputs, state)
            outputs = self._project(outputs)
            ids = self._helper.sample(time=time, outputs=outputs, state=state)
            finished, inputs, state = self._helper.next_inputs(
                time=time, outputs=outputs, state=state, sample_ids=ids
            )
        return BasicDecoderOutput(outputs, ids), state, inputs, finished


def create_zero_outputs(size: Any, dtype: Any, batch_size: Any) -> Any:
    return nest.map_structure(lambda s, d: zeros_for(s, batch_size, d), size, dtype)


def dynamic_decode(
    decoder: Decoder,
    output_time_major: bool = False,
    impute_finished: bool = False,
    maximum_iterations: Any = None,
    parallel_iterations: int = 32,
    swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, Tensor]:
    """Step `decoder` until every row has finished, giving the outputs, last state and lengths.

    With `impute_finished`, a row that has finished gives zeros and keeps its state.
    """
    if not isinstance(decoder, Decoder):
        raise TypeError(f"dynamic_decode needs a Decoder, such as BasicDecoder, not {decoder!r}.")
    with variable_scope(scope, "decoder"):
        if maximum_iterations is not None:
            maximum_iterations = convert(maximum_iterations, dtypes.int32, "maximum_iterations")
        finished, inputs, state = decoder.initialize()
        steps = _known_steps(decoder, maximum_iterations)
        sinks = nest.map_structure(
            lambda size, dtype: _sink(steps, decoder.batch_size, size, dtype),
            decoder.output_size,
            decoder.output_dtype,
        )

        def body(time: Any, sinks: Any, state: Any, inputs: Any, done: Any, lengths: Any) -> Any:
            outputs, new_state, new_inputs, ends = decoder.step(time, inputs, state)
            stepping.like([state, inputs, done], [new_state, new_inputs, ends])
            if impute_finished:
                outputs = stepping.hold(done, nest.map_structure(zeros_like, outputs), outputs)
                new_state = stepping.hold(done, state, new_state)
            return (
                time + 1,
                nest.map_structure(lambda sink, y: sink.write(time, y), sinks, outputs),
                new_state,
                new_inputs,
                ends if decoder.tracks_own_finished else done | ends,
                raw.Select(done, lengths, zeros_like(lengths) + (time + 1)),
            )

        def is_running(time: Any, sinks: Any, state: Any, inputs: Any, done: Any, _: Any) -> Tensor:
            return ~reduce_all(done) if steps is None else time < steps

        start = constant(0), sinks, state, inputs, finished, zeros_like(finished, dtypes.int32)
        _, sinks, state, _, _, lengths = while_loop(
            is_running, body, start, maximum_iterations=maximum_iterations
        )
        outputs = nest.map_structure(lambda sink: sink.stack(), sinks)
        with contextlib.suppress(NotImplementedError):
            outputs, state = decoder.finalize(outputs, state, lengths)
        if not output_time_major:
            outputs = nest.map_structure(transpose_batch_time, outputs)
    return outputs, state, lengths


def _known_steps(decoder: Decoder, limit: Tensor | None) -> Tensor | None:
    """Count the steps beforehand, if the decoder only follows the lengths of its inputs.

    The outputs then have a fixed size, so the loop, the loss and the gradients compile as one
    program. A subclass may stop in its own way, so only these exact classes qualify.
    """
    helper: Any = decoder._helper if type(decoder) is BasicDecoder else None
    if type(helper) not in TEACHERS:
        return None
    longest = reduce_max(cast(helper.sequence_length, dtypes.int32))
    return raw.Maximum(longest if limit is None else raw.Minimum(longest, limit), 0)


def _sink(steps: Any, batch_size: Any, size: Any, dtype: Any) -> TensorArray:
    is_shaped = isinstance(size, TensorShape) and size.ndims
    shape = batched_shape(batch_size, size, static=True) if is_shaped else None
    grows = steps is None
    return TensorArray(dtype, 0 if grows else steps, grows, False, element_shape=shape)
