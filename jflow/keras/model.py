"""`Model`: a network that can be trained and evaluated, and can predict."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Container, Sequence
from typing import Any

from jflow.graph import errors
from jflow.keras import examples, loops, sources
from jflow.keras.callback import PREDICT, TEST, TRAIN, Callback, History
from jflow.keras.compiled import Compiled
from jflow.keras.eager_step import eager_tensor
from jflow.keras.examples import Data
from jflow.keras.loops import Loop
from jflow.keras.sources import Arrays, Prepare, Source, Workers
from jflow.keras.steps import Results

Callbacks = Sequence[Callback] | None


class Model(Compiled):
    """Either give it `inputs` and `outputs`, or subclass it and define `call`.

    Wherever it takes `x`, that may be arrays, tensors, a dataset, an iterator, a generator or a
    `Sequence`. The last four bring their own `y` and `sample_weight`.

    >>> model = tf.keras.Sequential([tf.keras.layers.Dense(1, kernel_initializer="zeros")])
    >>> model.compile(tf.keras.optimizers.SGD(0.25), "mse")
    >>> list(map(float, model.fit([1.0, -1.0], [2.0, -2.0], epochs=3, verbose=0).history["loss"]))
    [4.0, 1.0, 0.25]
    """

    stop_training = False
    history: History

    def fit(
        self,
        x: Data = None,
        y: Data = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: int = 1,
        callbacks: Callbacks = None,
        validation_split: float = 0.0,
        validation_data: Data = None,
        shuffle: bool | str = True,
        class_weight: Data = None,
        sample_weight: Data = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_freq: int | Container[int] = 1,
        max_queue_size: int = 10,
        workers: int = 1,
        use_multiprocessing: bool = False,
        *,
        nb_epoch: int | None = None,
    ) -> History:
        """Train until epoch number `epochs`, and give a History of each epoch's metrics."""
        loops.check_frequency(validation_freq)
        pool = Workers(max_queue_size, workers, use_multiprocessing)
        data, prepare = (x, y, sample_weight), self._preparing(TRAIN, class_weight)
        source = sources.make_source(
            self, data, prepare, batch_size, steps_per_epoch, "steps_per_epoch", pool, shuffle
        )
        validation = None
        if validation_data is not None:
            validation = sources.for_validation(
                self, validation_data, self._preparing(TEST), source, validation_steps, pool
            )
        elif validation_split:
            source, validation = sources.split(self, source, validation_split, validation_steps)
        elif validation_steps and not isinstance(source, sources.Generated):
            raise ValueError("validation_steps was given without validation_data.")
        self._check_whole_batches(source, validation)
        epochs = epochs if nb_epoch is None else nb_epoch
        loop = Loop(self, TRAIN, source, callbacks, verbose, epochs, validation)
        loop.fit(initial_epoch, validation_freq)
        return self.history

    def evaluate(
        self,
        x: Data = None,
        y: Data = None,
        batch_size: int | None = None,
        verbose: int = 1,
        sample_weight: Data = None,
        steps: int | None = None,
        callbacks: Callbacks = None,
        max_queue_size: int = 10,
        workers: int = 1,
        use_multiprocessing: bool = False,
    ) -> Any:
        """Give the loss, or a list of it and the metrics in the order of `metrics_names`."""
        pool = Workers(max_queue_size, workers, use_multiprocessing)
        data, prepare = (x, y, sample_weight), self._preparing(TEST)
        source = sources.make_source(self, data, prepare, batch_size, steps, workers=pool)
        self._check_whole_batches(source)
        return _unlisted(Loop(self, TEST, source, callbacks, verbose).evaluate())

    def predict(
        self,
        x: Data,
        batch_size: int | None = None,
        verbose: int = 0,
        steps: int | None = None,
        callbacks: Callbacks = None,
        max_queue_size: int = 10,
        workers: int = 1,
        use_multiprocessing: bool = False,
    ) -> Any:
        """Give an array, or a list with one for each output."""
        pool = Workers(max_queue_size, workers, use_multiprocessing)
        prepare = self._preparing(PREDICT)
        source = sources.make_source(self, (x,), prepare, batch_size, steps, workers=pool)
        if isinstance(source, Arrays) and source.samples <= source.batch_size:  # noqa: SIM102
            if not (verbose or callbacks):
                return _unlisted(self._step(PREDICT).run(source.examples))
        return _unlisted(Loop(self, PREDICT, source, callbacks, verbose).predict())

    def train_on_batch(
        self,
        x: Data,
        y: Data = None,
        sample_weight: Data = None,
        class_weight: Data = None,
        reset_metrics: bool = True,
    ) -> Any:
        """Take one optimizer step, and give the loss and any metrics from before the step."""
        return self._on_batch(TRAIN, (x, y, sample_weight), reset_metrics, class_weight)

    def test_on_batch(
        self, x: Data, y: Data = None, sample_weight: Data = None, reset_metrics: bool = True
    ) -> Any:
        """Give the loss, and any metrics after it, for one batch without training on it."""
        return self._on_batch(TEST, (x, y, sample_weight), reset_metrics)

    def predict_on_batch(self, x: Data) -> Any:
        """Give arrays, or tensors if the model was compiled under eager execution."""
        results = self._on_batch(PREDICT, (x,))
        if not self._experimental_run_tf_function:
            return results
        outputs = results if isinstance(results, list) else [results]
        return _unlisted(list(map(eager_tensor, outputs, self.outputs)))

    def fit_generator(
        self,
        generator: Data,
        steps_per_epoch: int | None = None,
        epochs: int = 1,
        verbose: int = 1,
        callbacks: Callbacks = None,
        validation_data: Data = None,
        validation_steps: int | None = None,
        validation_freq: int | Container[int] = 1,
        class_weight: Data = None,
        max_queue_size: int = 10,
        workers: int = 1,
        use_multiprocessing: bool = False,
        shuffle: bool = True,
        initial_epoch: int = 0,
    ) -> History:
        """Call `fit` on `(inputs, targets)` batches from a generator or Sequence."""
        # A subclass may define `fit` in terms of this method.
        return Model.fit(
            self,
            generator,
            epochs=epochs,
            verbose=verbose,
            callbacks=callbacks,
            validation_data=validation_data,
            shuffle=shuffle,
            class_weight=class_weight,
            initial_epoch=initial_epoch,
            steps_per_epoch=steps_per_epoch,
            validation_steps=validation_steps,
            validation_freq=validation_freq,
            max_queue_size=max_queue_size,
            workers=workers,
            use_multiprocessing=use_multiprocessing,
        )

    def evaluate_generator(
        self,
        generator: Data,
        steps: int | None = None,
        callbacks: Callbacks = None,
        max_queue_size: int = 10,
        workers: int = 1,
        use_multiprocessing: bool = False,
        verbose: int = 0,
    ) -> Any:
        """Call `evaluate` on batches from a generator or Sequence, by default silently."""
        rest = steps, callbacks, max_queue_size, workers, use_multiprocessing
        return Model.evaluate(self, generator, None, None, verbose, None, *rest)

    def predict_generator(
        self,
        generator: Data,
        steps: int | None = None,
        callbacks: Callbacks = None,
        max_queue_size: int = 10,
        workers: int = 1,
        use_multiprocessing: bool = False,
        verbose: int = 0,
    ) -> Any:
        """Call `predict` on batches from a generator or Sequence, and join the outputs."""
        rest = steps, callbacks, max_queue_size, workers, use_multiprocessing
        return Model.predict(self, generator, None, verbose, *rest)

    def _preparing(self, mode: str, class_weight: Data = None) -> Prepare:
        if not self.inputs:
            self._check_call()
        if mode == PREDICT:
            return functools.partial(examples.for_prediction, self)
        self._check_compiled()
        return functools.partial(examples.for_scoring, self, class_weight=class_weight)

    def _check_call(self) -> None:
        _, *others = inspect.signature(self.call).parameters.values()
        named = (p for p in others if p.kind is p.POSITIONAL_OR_KEYWORD and p.name != "training")
        if needed := [
            parameter.name for parameter in named if parameter.default is parameter.empty
        ]:
            raise ValueError(
                f"Keras gives {type(self).__name__}.call only the inputs and `training`, but it "
                f"also needs {needed}. Give those defaults, or make them part of the inputs."
            )

    def _check_whole_batches(self, *found: Source | None) -> None:
        for source in found if self.stateful else ():
            if isinstance(source, Arrays) and source.samples % source.batch_size:
                raise ValueError(
                    f"A stateful model needs whole batches, but {source.samples} examples do not "
                    f"divide into batches of {source.batch_size}."
                )

    def _on_batch(
        self, mode: str, data: tuple[Data, ...], resets: bool = False, class_weight: Data = None
    ) -> Any:
        prepare = self._preparing(mode, class_weight)
        batch = sources.one_batch(self, data, prepare)
        if batch is None:
            raise errors.OutOfRangeError(None, None, "The data has no batch left.")
        results = self._step(mode).run(batch)
        if resets:
            self.reset_metrics()
        return _unlisted(results)


def _unlisted(results: Results) -> Any:
    return results[0] if len(results) == 1 else results
