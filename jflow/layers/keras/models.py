"""`Model`: layers wired together, which build graph nodes for a session to run."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from jflow.graph import nest
from jflow.graph.arguments import unsupported
from jflow.graph.tensor import Tensor
from jflow.layers.base import Call, Layer, passing_down
from jflow.layers.keras import values
from jflow.layers.keras.inputs import Input
from jflow.layers.keras.state import floatx, get_session
from jflow.layers.keras.wiring import Wiring


def _unavailable(method: str, instead: str) -> Any:
    def refuse(self: Model, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            f"jflow's Keras models only build graph nodes, and lack {method}. {instead}"
        )

    return refuse


_TRAIN = "Call the model on a tensor, and minimise a loss with a tf.train optimizer in a session."
_SAVE = "Use tf.train.Saver or tf.train.Checkpoint, or get_weights and set_weights."
_REBUILD = "Run the code that built the model again."


class Model(Layer):
    """Either give it `inputs` and `outputs`, or subclass it and define `call`."""

    _wiring: Wiring | None = None
    inputs: Any = None
    outputs: Any = None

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
        self._wiring = Wiring(self.inputs, outputs)
        self._layers = self._wiring.layers()
        self._inbound_nodes[:1] = [Call(inputs, (), {}, outputs)]
        self.built = True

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
        if self._wiring is None:
            raise NotImplementedError(f"{type(self).__name__} must define call.")
        if len(tensors := nest.flatten(inputs)) != len(self.inputs):
            raise ValueError(f"{self.name} takes {len(self.inputs)} inputs, not {len(tensors)}.")
        with passing_down(training):
            return self._wiring.replay(masked(tensors, mask))

    @property
    def layers(self) -> list[Layer]:
        return self._members(Layer)

    def get_layer(self, name: str | None = None, index: int | None = None) -> Layer:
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
        return [_layer_name(x) for x in self.inputs]

    @property
    def output_names(self) -> list[str]:
        return [_layer_name(x) for x in self.outputs]

    @property
    def state_updates(self) -> list[Any]:
        return [update for layer in self.layers if layer.stateful for update in layer.updates]

    def reset_states(self) -> None:
        for layer in self.layers:
            if layer.stateful:
                layer.reset_states()  # type: ignore[attr-defined]

    def predict_on_batch(self, x: Any) -> Any:
        arrays = self._arrays(x)
        if self.inputs is None:
            self._call_on_inputs_like(arrays)
        outputs = self.outputs if len(self.outputs) > 1 else self.outputs[0]
        feeds = dict(zip(self.inputs, arrays))
        return get_session(self.inputs).run([outputs, self.state_updates], feeds)[0]

    def _call_on_inputs_like(self, arrays: list[np.ndarray]) -> None:
        kinds = (floatx() if array.dtype.kind == "f" else array.dtype for array in arrays)
        inputs = [Input(array.shape[1:], dtype=kind) for array, kind in zip(arrays, kinds)]
        self.outputs = nest.flatten(self(inputs if len(inputs) > 1 else inputs[0]))
        self.inputs = inputs

    def _arrays(self, x: Any) -> list[np.ndarray]:
        if isinstance(x, dict):
            x = [np.asarray(x[name]) for name in self.input_names]
        is_many = isinstance(x, list | tuple) and isinstance(x[0], np.ndarray)
        return list(map(np.asarray, x if is_many else [x]))

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: int = 0,
        steps: int | None = None,
        callbacks: Any = None,
        max_queue_size: int = 10,
        workers: int = 1,
        use_multiprocessing: bool = False,
    ) -> Any:
        """Take arrays. The last three parameters are for generators, which are not supported."""
        unsupported("Model.predict", steps=steps, callbacks=callbacks or None)
        arrays, size = self._arrays(x), batch_size or 32
        starts = range(0, len(arrays[0]), size)
        batches = [self.predict_on_batch([a[at : at + size] for a in arrays]) for at in starts]
        return nest.map_structure(lambda *parts: np.concatenate(parts), *batches)

    def summary(
        self, line_length: int | None = None, positions: Any = None, print_fn: Any = None
    ) -> None:
        total, width = self.count_params(), line_length or 65
        first, second = (int(p * width if p <= 1 else p) for p in (positions or (0.45, 0.85))[:2])
        rows = [("Layer (type)", "Output Shape", "Param #")]
        for layer in self.layers:
            shape = layer.output_shape if layer._inbound_nodes else "?"
            size = sum(weight.shape.num_elements() for weight in layer.weights)
            rows.append((f"{layer.name} ({type(layer).__name__})", str(shape), str(size)))
        head, *body = (f"{a:<{first - 1}} {b:<{second - first - 1}} {c}" for a, b, c in rows)
        trained = sum(weight.shape.num_elements() for weight in self.trainable_weights)
        counts = {"Total": total, "Trainable": trained, "Non-trainable": total - trained}
        totals = [f"{kind} params: {count:,}" for kind, count in counts.items()]
        for line in [f'Model: "{self.name}"', head, "=" * width, *body, "=" * width, *totals]:
            (print_fn or print)(line)

    compile = _unavailable("compile", _TRAIN)
    fit = fit_generator = train_on_batch = _unavailable("fit", _TRAIN)
    evaluate = evaluate_generator = test_on_batch = _unavailable("evaluate", _TRAIN)
    save = save_weights = _unavailable("files of their own", _SAVE)
    load_weights = _unavailable("load_weights", _SAVE)
    get_config = to_json = to_yaml = _unavailable("a description of their wiring", _REBUILD)


def _layer_name(x: Tensor) -> str:
    return x._keras_history.layer.name if hasattr(x, "_keras_history") else x.op.name


def masked(inputs: list[Tensor], mask: Any) -> list[Tensor]:
    for x, given in zip(inputs, nest.flatten(mask)):
        if given is not None:
            vars(x)["_keras_mask"] = given
    return inputs
