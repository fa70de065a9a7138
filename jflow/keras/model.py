"""`Model`: a network that can be compiled, trained and evaluated."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from jflow.graph import nest
from jflow.graph.arguments import unsupported
from jflow.keras.storable import Storable
from jflow.layers.keras.inputs import Input
from jflow.layers.keras.state import floatx, get_session


class Model(Storable):
    """Either give it `inputs` and `outputs`, or subclass it and define `call`."""

    def compile(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError("Minimise a loss with a tf.train optimizer in a session.")

    fit = fit_generator = train_on_batch = evaluate = evaluate_generator = test_on_batch = compile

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
