"""The loops over batches and epochs, with their callbacks."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Container, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from jflow.graph import errors
from jflow.graph.composite import SparseTensorValue
from jflow.keras.callback import (
    PREDICT,
    TEST,
    TRAIN,
    BaseLogger,
    Callback,
    CallbackList,
    History,
    Logs,
    ProgbarLogger,
)
from jflow.keras.examples import Examples, Rows
from jflow.keras.sources import Arrays, DatasetSource, Source, Tensors
from jflow.keras.steps import Results
from jflow.platform import logging

if TYPE_CHECKING:
    from jflow.keras.model import Model


class Loop:
    """One call of `fit`, `evaluate` or `predict`."""

    def __init__(
        self,
        model: Model,
        mode: str,
        source: Source,
        callbacks: Sequence[Callback] | None,
        verbose: int,
        epochs: int = 1,
        validation: Source | None = None,
    ) -> None:
        self._model, self._mode, self._source, self._validation = model, mode, source, validation
        self._verbose, self._epochs = verbose, epochs
        members = list(callbacks or ())
        if mode == TRAIN:
            model.history = History()
            members = [BaseLogger(), *members, model.history]
        self._callbacks = CallbackList(members)
        self._bar = ProgbarLogger("samples" if isinstance(source, Arrays) else "steps")
        # What a callback sets `stop_training` on, for a model that is wrapped by another.
        self._watched = getattr(model, "callback_model", None) or model
        self._callbacks.set_model(self._watched)
        self._names: list[str] = []
        self._set_params()

    def _set_params(self) -> None:
        source, validates = self._source, self._validation is not None
        names = self._names = [] if self._mode == PREDICT else self._model.metrics_names
        has_steps = self._model._experimental_run_tf_function or not isinstance(source, Arrays)
        params = {
            "batch_size": source.batch_size,
            "epochs": self._epochs,
            "steps": source.steps if has_steps else None,
            "samples": source.steps if source.samples is None else source.samples,
            "verbose": self._verbose,
            "do_validation": validates,
            "metrics": names + [f"val_{name}" for name in names if validates],
        }
        self._callbacks.set_params(params)
        self._bar.set_params(params)
        for callback in (*self._callbacks, self._bar):
            if isinstance(callback, BaseLogger | ProgbarLogger):
                callback.stateful_metrics = set(names[1:])
        if progbar := getattr(self._bar, "progbar", None):
            progbar.stateful_metrics = set(names[1:])

    def fit(self, initial_epoch: int, validation_freq: int | Container[int]) -> None:
        callbacks, source, validation = self._callbacks, self._source, self._validation
        if self._verbose and isinstance(source, Arrays | Tensors | DatasetSource):
            self._announce()
        self._watched.stop_training = False
        with contextlib.closing(source):
            callbacks.on_train_begin()
            self._bar.on_train_begin()
            for epoch in range(initial_epoch, self._epochs):
                if self._watched.stop_training:
                    break
                logs: Logs = {}
                self._model.reset_metrics()
                callbacks.on_epoch_begin(epoch, logs)
                self._bar.on_epoch_begin(epoch, logs)
                scores = self._scores(TRAIN, source, is_first=epoch == initial_epoch)
                logs.update(zip(self._names, scores))
                is_due = validation is not None and _is_due(validation_freq, epoch + 1)
                if validation and is_due and scores and not self._watched.stop_training:
                    scores = self._evaluate(validation)
                    logs.update(zip([f"val_{name}" for name in self._names], scores))
                callbacks.on_epoch_end(epoch, logs)
                self._bar.on_epoch_end(epoch, logs)
        callbacks.on_train_end()

    def _announce(self) -> None:
        unit = "steps" if isinstance(self._source, DatasetSource) else "samples"
        counts = [s and (s.samples or s.steps) for s in (self._source, self._validation)]
        print(
            f"Train on {counts[0]} {unit}" + f", validate on {counts[1]} {unit}" * bool(counts[1])
        )

    def _evaluate(self, source: Source) -> Results:
        with contextlib.closing(source):
            self._callbacks.on_test_begin()
            self._model.reset_metrics()
            scores = self._scores(TEST, source)
        self._callbacks.on_test_end()
        return scores

    def evaluate(self) -> Results:
        with self._alone() as logs:
            scores = self._evaluate(self._source)
            logs.update(zip(self._names, scores))
        return scores

    def predict(self) -> Results:
        with self._alone(), contextlib.closing(self._source):
            self._callbacks.on_predict_begin()
            batches = [results for _, results in self._epoch(PREDICT, self._source)]
        self._callbacks.on_predict_end()
        if not batches:
            raise ValueError("There is nothing to predict: the data gave no batch.")
        return [_joined(parts) for parts in zip(*batches)]

    @contextlib.contextmanager
    def _alone(self) -> Iterator[Logs]:
        """Make one pass, perhaps for a callback of a `fit` that another has just told to stop."""
        was_stopping, self._watched.stop_training = self._watched.stop_training, False
        self._bar.on_train_begin()
        self._bar.on_epoch_begin(0)
        logs: Logs = {}
        try:
            yield logs
        finally:
            self._watched.stop_training = was_stopping
        self._bar.on_epoch_end(0, logs)

    def _scores(self, mode: str, source: Source, is_first: bool = True) -> Results:
        """Give the mean loss of an epoch, and the last value of each metric."""
        total, count = np.float64(0), 0
        last: Results = []
        for size, last in self._epoch(mode, source):
            weight = size if source.weighs_by_size else 1
            total, count = total + np.float64(last[0]) * weight, count + weight
        if not last and is_first:
            raise ValueError(f"There is nothing to {mode} on: the data gave no batch.")
        return last and [total / count, *last[1:]]

    def _epoch(self, mode: str, source: Source) -> Iterator[tuple[int, Results]]:
        """Give each batch's size and results."""
        callbacks, watched = self._callbacks, self._watched
        begins, ends = (callbacks.hooks(f"on_{mode}_batch_{when}") for when in ("begin", "end"))
        if self._verbose and source is self._source:
            ends.append(self._bar.on_batch_end)
        begun: collections.deque[tuple[int, int, Logs]] = collections.deque()

        def batches() -> Iterator[Examples]:
            for index, batch in enumerate(source.epoch()):
                if not index and mode != PREDICT and self._names != self._model.metrics_names:
                    self._set_params()  # The first batch has built the model.
                size = source.size(batch)
                begun.append((index, size, logs := {"batch": index, "size": size}))
                for hook in begins:
                    hook(index, logs)
                yield batch
                if watched.stop_training:
                    return

        ahead = source.is_independent and not callbacks.need_each_step(mode)
        step = self._model._step(mode)
        try:
            for results in step.run_all(batches(), ahead):
                index, size, logs = begun.popleft()
                if ends:
                    logs.update(
                        {"outputs": results} if mode == PREDICT else zip(self._names, results)
                    )
                    for hook in ends:
                        hook(index, logs)
                yield size, results
        except errors.OutOfRangeError:
            if isinstance(source, Arrays):
                raise
            source.has_run_out = True  # The model's own tensors have.
        if source.has_run_out:
            watched.stop_training = True
            logging.warning(
                "The data ran out before an epoch had its %s batches, so the loop stops. "
                "A dataset may need repeat().",
                source.steps,
            )


def check_frequency(frequency: object) -> None:
    if not isinstance(frequency, Container) and not (isinstance(frequency, int) and frequency > 0):
        raise ValueError(
            f"validation_freq must be a positive integer or a list of epochs, not {frequency!r}."
        )


def _is_due(frequency: int | Container[int], epoch: int) -> bool:
    return epoch % frequency == 0 if isinstance(frequency, int) else epoch in frequency


def _joined(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    if not isinstance(parts[0], SparseTensorValue):
        return np.concatenate(parts)
    sizes = np.array([part.dense_shape for part in parts])
    first_axis = np.arange(sizes.shape[1]) == 0
    starts = np.cumsum(sizes[:, 0]) - sizes[:, 0]
    return SparseTensorValue(
        np.concatenate([part.indices + first_axis * start for part, start in zip(parts, starts)]),
        np.concatenate([part.values for part in parts]),
        np.where(first_axis, sizes.sum(0), sizes.max(0)),
    )
