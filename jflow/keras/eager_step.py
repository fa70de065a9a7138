"""`EagerStep`: the step of a model that has `run_eagerly` or a dynamic layer."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from jflow.eager.tape import GradientTape
from jflow.graph.composite import SparseTensor, SparseTensorValue
from jflow.graph.conversion import convert
from jflow.graph.tensor import Tensor
from jflow.keras.callback import PREDICT, TRAIN
from jflow.keras.examples import Examples, Rows, as_rows
from jflow.keras.steps import Results, Step
from jflow.layers.keras import state
from jflow.layers.keras.values import to_feed
from jflow.ops.maths.casts import cast
from jflow.train.keras.legacy import TFOptimizer
from jflow.train.keras.optimizer import OptimizerV2


class EagerStep(Step):
    """It calls the model's Python on each batch, and takes the gradients from a tape."""

    def run(self, batch: Examples) -> Results:
        model, rows = self._model, iter(batch.values)
        inputs = [eager_tensor(next(rows), model.inputs[at]) for at in batch.form.inputs]
        with state.learning_phase_scope(int(self._mode == TRAIN)):
            if self._mode == PREDICT:
                return list(map(as_rows, model._call_on(inputs, training=False)))
            if self._mode == TRAIN:
                scores = self._train(batch, inputs, rows)
            else:
                scores = self._scores(batch, inputs, rows)
        return [np.asarray(score)[()] for score in scores]

    def run_all(self, batches: Iterator[Examples], ahead: bool) -> Iterator[Results]:
        return map(self.run, batches)

    def _scores(self, batch: Examples, inputs: list[Tensor], rows: Iterator[Rows]) -> list[Tensor]:
        model, compilation = self._model, self._model._compiled()
        outputs = model._call_on(inputs, training=self._mode == TRAIN)
        ends = compilation.objective.endpoints
        targets = [eager_tensor(next(rows), outputs[end.place]) for end in ends]
        weights = [
            None if rank is None else convert(np.asarray(next(rows), state.floatx()))
            for rank in batch.form.weights
        ]
        scores = compilation.objective.measure(outputs, targets, weights, model.losses)
        compilation.added = model._added_metrics()
        return scores + [metric.result() for metric in compilation.added]

    def _train(self, batch: Examples, inputs: list[Tensor], rows: Iterator[Rows]) -> list[Tensor]:
        weights = self._model._compiled().weights
        shares = self._model._shares(weights)
        optimizer = shares[0][0]
        if not isinstance(optimizer, OptimizerV2 | TFOptimizer):
            raise ValueError(
                f"{type(optimizer).__name__} can only build a graph's updates. To run eagerly, "
                "use an optimizer of tf.keras.optimizers or tf.train."
            )
        scores: list[Tensor] = []

        def loss() -> Tensor:
            with self._model._trainable_as_compiled():
                scores[:] = self._scores(batch, inputs, rows)
            return scores[0]

        if not weights:
            loss()
        elif len(shares) > 1:
            with GradientTape() as tape:
                total = loss()
            found = tape.gradient(total, [own for _, own in shares])
            for (each, own), gradients in zip(shares, found):
                each.apply_gradients(zip(gradients, own))  # type: ignore[union-attr]
        elif isinstance(optimizer, TFOptimizer):
            optimizer.apply_gradients(optimizer.optimizer.compute_gradients(loss, weights))
        else:
            optimizer.minimize(loss, weights)
        return scores


def eager_tensor(rows: Rows, like: Tensor | SparseTensor) -> Tensor:
    """Convert a batch's values as feeding them to `like` would."""
    value = to_feed(rows, like)
    if isinstance(value, SparseTensorValue):
        return cast(SparseTensor.from_value(value), like.dtype)
    is_text = like.dtype.name == "string"
    return convert(value if is_text else np.asarray(value, like.dtype.as_numpy_dtype), like.dtype)
