"""Layers that apply another: at each time step, or in both directions."""

from __future__ import annotations

import copy
from typing import Any

from jflow.graph import nest
from jflow.graph.eager import executing_eagerly
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.layers.base import passing_down
from jflow.layers.configured import REQUIRED, Configured
from jflow.layers.identifiers import describe
from jflow.layers.keras.arithmetic import concatenate, reverse
from jflow.layers.keras.cells import build_cell
from jflow.layers.keras.recurrent import RNN, rnn, split_inputs
from jflow.layers.standard.batch_norm import BatchNormalization
from jflow.ops.arrays.measuring import sizes
from jflow.ops.arrays.reshaping import reshape
from jflow.ops.maths.reductions import reduce_any

_MERGES = {
    "concat": lambda a, b: [concatenate([a, b])],
    "sum": lambda a, b: [a + b],
    "mul": lambda a, b: [a * b],
    "ave": lambda a, b: [(a + b) / 2],
    None: lambda a, b: [a, b],
}


class Wrapper(Configured):
    """A base for layers that hold another as `layer`, and build it when they are built."""

    _settings = {"layer": REQUIRED}

    def build(self, input_shape: TensorShape | None = None) -> None:
        build_cell(self.layer, input_shape, self.dtype)
        self.built = True


class TimeDistributed(Wrapper):
    """Applies one layer, with the same weights, to each step of axis 1."""

    _output_mask: Any = None

    def build(self, input_shape: TensorShape | None = None) -> None:
        shape = TensorShape(input_shape).with_rank_at_least(3)
        super().build(TensorShape([None]).concatenate(shape[2:]))

    def compute_output_shape(self, input_shape: Any) -> TensorShape:
        shape = TensorShape(input_shape)
        step = TensorShape(self.layer.compute_output_shape(shape[:1].concatenate(shape[2:])))
        return shape[:2].concatenate(step[1:])

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Tensor:
        batch, steps, *rest = sizes(inputs)
        if executing_eagerly() and type(self.layer) is BatchNormalization:
            # TensorFlow folds the steps into the batch for version 2's layer, but not for this.
            self._output_mask = mask
            return rnn(lambda x, _: (self.layer(x, training=training), []), inputs, [])[1]
        folded = reshape(inputs, [-1, *rest])
        if mask is not None and len(mask.shape) > 2:
            vars(folded)["_keras_mask"] = reshape(mask, [-1, *sizes(mask)[2:]])

        def unfolded(x: Tensor) -> Tensor:
            return reshape(x, [batch, steps, *sizes(x)[1:]])

        with passing_down(training):
            outputs = self.layer(folded)
        self._output_mask = mask
        # As in TensorFlow, the layer's own mask is lost if the size of the batch is known.
        inner = None if isinstance(batch, int) else getattr(outputs, "_keras_mask", None)
        if inner is not None:
            self._output_mask = unfolded(inner)
        elif mask is not None and len(mask.shape) > 2:
            self._output_mask = reduce_any(mask, list(range(2, len(mask.shape))))
        return unfolded(outputs)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        """Give the mask of the latest call: the layer's own, or else one flag for each step."""
        return self._output_mask


class Bidirectional(Wrapper):
    """The states, given or returned, are those of the forward layer and then the backward one."""

    _settings = Wrapper._settings | {"merge_mode": "concat", "backward_layer": None}

    def __init__(
        self,
        layer: Any,
        merge_mode: Any = "concat",
        weights: Any = None,
        backward_layer: Any = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(layer, RNN) or merge_mode not in _MERGES:
            raise ValueError(f"Bidirectional takes an RNN and a merge_mode among {list(_MERGES)}.")
        # Set first, since the weights are listed in the order of the attributes.
        self.forward_layer = _twin(layer, "forward", layer.go_backwards)
        backward = backward_layer or layer
        is_reversed = backward.go_backwards if backward_layer else not layer.go_backwards
        if is_reversed == layer.go_backwards:
            raise ValueError("layer and backward_layer must differ in go_backwards.")
        self._given_backward = backward_layer and describe(backward_layer)
        backward = _twin(backward, "backward", is_reversed)
        self._num_constants = kwargs.pop("num_constants", 0)
        super().__init__(layer, merge_mode, backward, weights=weights, **kwargs)
        self.return_sequences, self.return_state = layer.return_sequences, layer.return_state
        self.stateful = layer.stateful

    @property
    def constraints(self) -> dict[object, object]:
        both = self.forward_layer, self.backward_layer
        return {k: v for layer in both for k, v in getattr(layer, "constraints", {}).items()}

    def __call__(
        self, inputs: Any, initial_state: Any = None, constants: Any = None, **kwargs: Any
    ) -> Any:  # type: ignore[override]
        inputs, initial_state, constants = split_inputs(self, inputs, initial_state, constants)
        return super().__call__(inputs, initial_state=initial_state, constants=constants, **kwargs)

    def call(
        self,
        inputs: Any,
        training: Any = None,
        mask: Any = None,
        initial_state: Any = None,
        constants: Any = None,
    ) -> Any:
        given = [] if initial_state is None else list(initial_state)
        halves = given[: len(given) // 2], given[len(given) // 2 :]
        (forward, *forward_states), (backward, *backward_states) = (
            nest.flatten(layer(inputs, half or None, constants, mask=mask, training=training))
            for layer, half in zip((self.forward_layer, self.backward_layer), halves)
        )
        if self.return_sequences:
            backward = reverse(backward, 0 if self.forward_layer.time_major else 1)
        results = _MERGES[self.merge_mode](forward, backward) + forward_states + backward_states
        return results if len(results) > 1 else results[0]

    def compute_output_shape(self, input_shape: Any) -> Any:
        (forward, *forward_states), (backward, *backward_states) = (
            nest.flatten(layer.compute_output_shape(input_shape))
            for layer in (self.forward_layer, self.backward_layer)
        )
        if self.merge_mode == "concat":
            forward = forward[:-1].concatenate([forward[-1] + backward[-1]])
        shapes = [forward, *[backward] * (not self.merge_mode), *forward_states, *backward_states]
        return shapes if len(shapes) > 1 else forward

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return [mask] * (1 + (self.merge_mode is None)) if self.return_sequences else None

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        del config["backward_layer"]
        rare = {"backward_layer": self._given_backward, "num_constants": self._num_constants}
        return config | {key: value for key, value in rare.items() if value}

    def build(self, input_shape: TensorShape | None = None) -> None:
        self.built = True  # `layer` is only a pattern, and its two copies build when called.

    def reset_states(self) -> None:
        self.forward_layer.reset_states()
        self.backward_layer.reset_states()


def _twin(layer: RNN, direction: str, go_backwards: bool) -> RNN:
    twin = copy.deepcopy(layer)
    twin._name, twin.go_backwards = f"{direction}_{layer.name}", go_backwards
    twin.zero_output_for_mask = twin.return_sequences
    for part in twin._family():  # TensorFlow copies the configuration, which has no policy.
        vars(part).update(_policy=None, _narrow_dtype=None)
    return twin
