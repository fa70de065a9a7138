"""`Network`: layers wired together. It is the part of `Model` that builds graph nodes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any, Self

from jflow.graph import nest
from jflow.graph.tensor import Tensor
from jflow.keras.op_layer import TensorFlowOpLayer
from jflow.keras.overview import print_summary
from jflow.keras.side_layers import AddLoss, AddMetric
from jflow.keras.wiring import Wiring
from jflow.layers.base import Call, Layer, passing_down
from jflow.layers.calls import masks_of
from jflow.layers.holder import following
from jflow.layers.keras import values
from jflow.layers.keras.metrics.metric import Metric
from jflow.layers.naming import unique_among
from jflow.ops.maths.casts import cast


class Network(Layer):
    """Either give it `inputs` and `outputs`, or subclass it and define `call`."""

    _wiring: Wiring | None = None
    inputs: Any = None
    outputs: Any = None
    _is_graph_network = False
    _extras: tuple[Any, ...] = ()
    _input_keys: list[str] | None = None

    def __init__(
        self, inputs: Any = None, outputs: Any = None, name: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(name=name, **kwargs)
        if outputs is not None:
            self._connect(inputs, outputs)

    def _connect(self, inputs: Any, outputs: Any) -> None:
        inputs, outputs = (
            x[0] if isinstance(x, list) and len(x) == 1 else x for x in (inputs, outputs)
        )
        self.inputs, self.outputs = nest.flatten(inputs), nest.flatten(outputs)
        if len(set(self.inputs)) < len(self.inputs):
            raise ValueError(f"Model {self.name} lists an input twice, in {self.inputs}.")
        self._wiring = Wiring(self.inputs, outputs)
        self._layers = self._wiring.layers()
        self._check_names(self._layers)
        self._inbound_nodes[:1] = [Call(inputs, (), {}, outputs, self)]
        self.built = self._is_graph_network = True
        self._autocast = False  # Its inputs have the dtypes that they were given.

    def _check_names(self, layers: Iterable[Layer]) -> None:
        """Configurations, files and dicts of data all find a layer by its name."""
        named: dict[str, Layer] = {}
        for layer in layers:
            is_taken = named.setdefault(layer.name, layer) is not layer
            if is_taken and not isinstance(layer, TensorFlowOpLayer):
                raise ValueError(
                    f"Model {self.name} has two layers named {layer.name!r}. Give one another name."
                )

    @property
    def _is_subclassed(self) -> bool:
        return not self._is_graph_network

    def _adopt(self, inputs: Any, outputs: Any) -> None:
        """Take the tensors of one call for those of a model that was not made from an `Input`."""
        self.inputs, self.outputs = nest.flatten(inputs), nest.flatten(outputs)
        self._input_keys = sorted(inputs) if isinstance(inputs, dict) else None

    @contextlib.contextmanager
    def _keeping_unconditional(self) -> Iterator[None]:
        """Drop the losses and updates of another call that need no inputs: the first has them."""
        lists = [getattr(x, name, []) for x in self._family() for name in ("_losses", "_updates")]
        lengths = list(map(len, lists))
        yield
        for entries, length in zip(lists, lengths):
            entries[length:] = [entry for entry in entries[length:] if entry[1]]

    def add_loss(self, losses: Any, inputs: Any = None) -> None:
        """Add tensors, or functions of no arguments, to the loss that training minimizes."""
        for loss in nest.flatten(losses):
            if self._is_wired_to(loss):
                self._extend(AddLoss()(loss))
            else:
                super().add_loss(loss, inputs)

    def add_metric(
        self, value: Tensor, aggregation: str | None = None, name: str | None = None
    ) -> None:
        """Report a tensor under `name` beside the metrics that `compile` was given."""
        if self._is_wired_to(value) and not hasattr(value, "_metric_obj"):
            self._extend(AddMetric(aggregation, name)(value))
        else:
            super().add_metric(value, aggregation, name)

    def _is_wired_to(self, x: object) -> bool:
        is_outside = self._is_graph_network and not self._is_in_a_call
        return is_outside and isinstance(x, Tensor) and bool(following([x], self.inputs))

    def _keep_side_layers(self, layers: Iterable[Layer]) -> Self:
        """Take in those of a copied or loaded model's layers that lead to no output."""
        for layer in layers:
            if isinstance(layer, AddLoss | AddMetric) and layer not in self._layers:
                self._extend(layer.output)
        return self

    def _extend(self, extra: Tensor) -> None:
        """Make a tensor part of the wiring, so that each later call of the model makes it too."""
        self._extras += (extra,)
        self._wiring = Wiring(self.inputs, self.output, self._extras)
        known = {*self._layers, *(x._keras_history.layer for x in self.inputs)}
        self._layers += [layer for layer in self._wiring.layers() if layer not in known]

    def build(self, input_shape: Any) -> None:
        """Make the variables by a call on placeholders, unless a real call is about to."""
        if not self.built and not self._is_being_called:
            shapes = input_shape if isinstance(input_shape, list) else [input_shape]
            inputs = [values.placeholder(shape, dtype=self.dtype) for shape in shapes]
            self.call(inputs if isinstance(input_shape, list) else inputs[0])
        self.built = True

    _is_being_called = False

    def _build_once(self, inputs: Any) -> None:
        self._is_being_called = True
        super()._build_once(inputs)

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        """Apply the model's layers to new inputs; a subclassed model must override this."""
        if self._wiring is None:
            raise NotImplementedError(f"{type(self).__name__} must define call.")
        if len(tensors := nest.flatten(inputs)) != len(self.inputs):
            raise ValueError(f"{self.name} takes {len(self.inputs)} inputs, not {len(tensors)}.")
        with passing_down(training):
            return self._wiring.replay(masked(tensors, mask))

    def compute_output_shape(self, input_shape: Any) -> Any:
        """Give the static shapes of the outputs for inputs of this shape, batch axis included."""
        if not self._is_graph_network:
            return super().compute_output_shape(input_shape)

        def call(given: Any) -> Any:
            pairs = zip(nest.flatten(given), self.inputs, strict=True)
            return self.call([cast(x, own.dtype) for x, own in pairs])

        with self.inputs[0].graph.as_default():
            return self._trial(input_shape, call, lambda output: output.shape)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        """Give the masks of another call. A call needs none, since its last layers set them."""
        if not self._is_graph_network:
            return mask
        with self._leaving_no_trace():
            return masks_of(self.call(inputs, mask=mask))

    def _masks_for_outputs(self, inputs: Any, mask: Any) -> Any:
        is_own = type(self).compute_mask is not Network.compute_mask
        return super()._masks_for_outputs(inputs, mask) if is_own else None

    @property
    def layers(self) -> list[Layer]:
        return self._members(Layer)

    def get_layer(self, name: str | None = None, index: int | None = None) -> Layer:
        """Find one of `layers` by name or by position; `index` wins if both are given."""
        for position, layer in enumerate(self.layers):
            if (
                layer.name == name
                if index is None
                else index in (position, position - len(self.layers))
            ):
                return layer
        names = [layer.name for layer in self.layers]
        raise ValueError(f"{self.name} has no layer {name or index!r}. Its layers are {names}.")

    @property
    def weights(self) -> list[Any]:
        inner = [weight for layer in self.layers for weight in layer.weights]
        return list(dict.fromkeys(inner + self._own_weights(True) + self._own_weights(False)))

    @property
    def trainable_weights(self) -> list[Any]:
        trained = set(super().trainable_weights)
        return [weight for weight in self.weights if weight in trained]

    @property
    def input_names(self) -> list[str]:
        if self._is_graph_network:
            return [_layer_name(x) for x in self.inputs]
        return self._input_keys or [f"input_{at + 1}" for at in range(len(self.inputs or ()))]

    @property
    def output_names(self) -> list[str]:
        if not self._is_graph_network:
            return [f"output_{at + 1}" for at in range(len(self.outputs or ()))]
        names: list[str] = []
        for name in map(_layer_name, self.outputs):
            names.append(unique_among(name, names))
        return names

    def _stateful_layers(self) -> list[Layer]:
        return [layer for layer in self.layers if layer.stateful and not isinstance(layer, Metric)]

    @property
    def stateful(self) -> bool:  # type: ignore[override]
        return bool(self._stateful_layers())

    @property
    def state_updates(self) -> list[Any]:
        return [update for layer in self._stateful_layers() for update in layer.updates]

    def reset_states(self) -> None:
        """Zero the state that stateful recurrent layers carry from one batch to the next."""
        for layer in self._stateful_layers():
            layer.reset_states()  # type: ignore[attr-defined]

    def summary(
        self, line_length: int | None = None, positions: Any = None, print_fn: Any = None
    ) -> None:
        """Print each layer's output shape and parameter count; the model must be built."""
        if not self.built:
            raise ValueError(f"Model {self.name} has no summary until it is built or called.")
        print_summary(self, line_length, positions, print_fn)


def _layer_name(x: Tensor) -> str:
    return x._keras_history.layer.name if hasattr(x, "_keras_history") else x.op.name


def masked(inputs: list[Tensor], mask: Any) -> list[Tensor]:
    for x, given in zip(inputs, nest.flatten(mask)):
        if given is not None:
            vars(x)["_keras_mask"] = given
    return inputs
