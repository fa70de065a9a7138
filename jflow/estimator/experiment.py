"""`train_and_evaluate`: training that evaluates and exports its checkpoints."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from jflow.estimator.config import RunConfig
from jflow.estimator.estimator import Estimator
from jflow.estimator.exporters import Exporter
from jflow.train.checkpoints.loading import load_variable
from jflow.train.cluster import Server
from jflow.train.managed.saving_hooks import CheckpointSaverListener
from jflow.train.managed.timers import SecondOrStepTimer


class TrainSpec(NamedTuple):
    input_fn: Callable[..., Any]
    max_steps: int | None = None
    hooks: Any = ()


class EvalSpec(NamedTuple):
    input_fn: Callable[..., Any]
    steps: int | None = 100
    name: str | None = None
    hooks: Any = ()
    exporters: Any = ()
    start_delay_secs: float = 120
    """Matters only to an evaluator in a process of its own."""
    throttle_secs: float = 600


class Evaluator(CheckpointSaverListener):
    """Evaluates and exports new checkpoints: the first, the last, and others if it is time."""

    def __init__(self, estimator: Estimator, spec: EvalSpec, max_steps: int | None) -> None:
        self._estimator, self._spec, self._max_steps = estimator, spec, max_steps
        given = spec.exporters or ()
        self._exporters = [given] if isinstance(given, Exporter) else list(given)
        if len({exporter.name for exporter in self._exporters}) < len(self._exporters):
            raise ValueError("Each exporter needs a name of its own.")
        self._timer = SecondOrStepTimer(every_secs=spec.throttle_secs)
        self._has_trained = False
        self.checkpoint: str | None = None
        self.is_final = False
        self.results: tuple[Any, Any] = None, None

    def after_save(self, session: Any, global_step_value: int) -> None:
        # The first checkpoint is written before any training.
        if self._has_trained and self._timer.should_trigger_for_step(global_step_value):
            self._evaluate(global_step_value)
        self._has_trained = True

    def end(self, session: Any, global_step_value: int) -> None:
        if global_step_value != self._timer.last_triggered_step():
            self._evaluate(global_step_value)

    def follow_checkpoints(self, proceeds: Callable[[], bool] = lambda: True) -> None:
        """Evaluate what other processes save, until they have trained for `max_steps`."""
        time.sleep(self._spec.start_delay_secs)
        while proceeds():
            due = time.monotonic() + max(self._spec.throttle_secs, 1)
            if self._estimator.latest_checkpoint() not in (None, self.checkpoint):
                self.evaluate_latest()
                if self.is_final:
                    return
            time.sleep(max(due - time.monotonic(), 0))

    def evaluate_latest(self) -> None:
        path = self._estimator.latest_checkpoint()
        self._evaluate(int(load_variable(path, "global_step")), path)

    def _evaluate(self, step: int, path: str | None = None) -> None:
        self._timer.update_last_triggered_step(step)
        estimator, spec = self._estimator, self._spec
        checkpoint: Any = path or estimator.latest_checkpoint()
        metrics = estimator.evaluate(spec.input_fn, spec.steps, spec.hooks, checkpoint, spec.name)
        is_final = self._max_steps is not None and step >= self._max_steps
        base = os.path.join(estimator.model_dir, "export")
        exports = [
            each.export(estimator, os.path.join(base, each.name), checkpoint, metrics, is_final)
            for each in self._exporters
        ]
        self.checkpoint, self.is_final, self.results = checkpoint, is_final, (metrics, exports)


def start_server(config: RunConfig) -> Server | None:
    """Start this task's server, if it is one of several."""
    is_shared = config.cluster_spec and config.master
    return Server(config.cluster_spec, config.task_type, config.task_id) if is_shared else None


def train_and_evaluate(
    estimator: Estimator, train_spec: TrainSpec, eval_spec: EvalSpec
) -> tuple[Any, Any]:
    """Train, and return the metrics and exported folders of the last evaluation."""
    if not (isinstance(train_spec, TrainSpec) and isinstance(eval_spec, EvalSpec)):
        raise TypeError("train_and_evaluate takes an Estimator, a TrainSpec and an EvalSpec.")
    if not (callable(train_spec.input_fn) and callable(eval_spec.input_fn)):
        raise TypeError("An input_fn must be a function. Pass it without calling it.")
    if eval_spec.steps is not None and eval_spec.steps <= 0:
        raise ValueError(f"The steps of an EvalSpec must be positive or None: {eval_spec.steps}.")
    evaluator = Evaluator(estimator, eval_spec, train_spec.max_steps)
    config = estimator.config
    if config.task_type == "evaluator":
        evaluator.follow_checkpoints()
        return evaluator.results
    if (server := start_server(config)) is not None and config.task_type == "ps":
        server.join()
    # In a cluster only a "master" both trains and evaluates.
    evaluates = not config.cluster_spec or config.task_type == "master"
    estimator.train(
        input_fn=train_spec.input_fn,
        hooks=train_spec.hooks,
        max_steps=train_spec.max_steps,
        saving_listeners=[evaluator] if evaluates else None,
    )
    return evaluator.results
