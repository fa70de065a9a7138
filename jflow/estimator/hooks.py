"""The hooks that need to know their Estimator."""

from __future__ import annotations

import time
from collections.abc import Iterable

import numpy as np

from jflow.client.session import Session
from jflow.estimator.estimator import Estimator, InputFn
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import get_collection
from jflow.ops.variables.collections_ import global_variables
from jflow.train.managed.hooks import GlobalStepHook, StopAtStepHook
from jflow.train.managed.run_hook import SessionRunContext, SessionRunHook, SessionRunValues
from jflow.train.managed.scaffold import Scaffold


class InMemoryEvaluatorHook(SessionRunHook):
    """Evaluates before training, every so many steps and after it, without a checkpoint."""

    def __init__(
        self,
        estimator: Estimator,
        input_fn: InputFn,
        steps: int | None = None,
        hooks: Iterable[SessionRunHook] | None = None,
        name: str | None = None,
        every_n_iter: int = 100,
    ) -> None:
        if every_n_iter is None or every_n_iter <= 0:
            raise ValueError(f"every_n_iter must be positive, not {every_n_iter}.")
        if estimator.config.num_ps_replicas or estimator.config.num_worker_replicas > 1:
            raise ValueError("InMemoryEvaluatorHook is for one process. Use an evaluator task.")
        self._estimator, self._every = estimator, every_n_iter
        self._arguments = input_fn, steps, list(hooks or ()), name

    def begin(self) -> None:
        with self._estimator._new_graph():
            scaffold, self._run = self._estimator._evaluation(*self._arguments)
            self._variables = {variable.name: variable for variable in global_variables()}
        if scaffold.saver or scaffold.init_fn:
            raise ValueError("InMemoryEvaluatorHook takes no Scaffold with a saver or an init_fn.")
        self._scaffold = Scaffold(init_fn=self._load, copy_from_scaffold=scaffold)
        self._count = 0
        self._values: dict[str, np.ndarray] = {}

    def _load(self, scaffold: Scaffold, session: Session) -> None:
        for name, value in self._values.items():
            self._variables[name].load(value, session)

    def _evaluate(self, session: Session) -> None:
        self._values = session.run(self._trained)
        self._run(self._scaffold, None)
        self._values = {}

    def after_create_session(self, session: Session, coord: object) -> None:
        if get_collection(GraphKeys.SAVEABLE_OBJECTS):
            raise ValueError(
                "InMemoryEvaluatorHook can copy only variables, but this model saves more."
            )
        self._trained = {v.name: v for v in global_variables() if v.name in self._variables}
        self._evaluate(session)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        self._count += 1
        if self._count % self._every == 0:
            self._evaluate(run_context.session)

    def end(self, session: Session) -> None:
        self._evaluate(session)


class _StopOnceSaved(GlobalStepHook):
    def __init__(self, estimator: Estimator, last_step: int, seconds: float) -> None:
        self._estimator, self._last_step, self._seconds = estimator, last_step, seconds

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if run_values.results + 1 < self._last_step:
            return
        if self._estimator._saved_step() >= self._last_step:
            run_context.request_stop()
        else:
            time.sleep(self._seconds)


def make_stop_at_checkpoint_step_hook(
    estimator: Estimator, last_step: int, wait_after_file_check_secs: float = 30
) -> SessionRunHook:
    """Stop the chief at a step, and each other worker once a checkpoint has reached it."""
    if estimator.config.is_chief or last_step is None:
        return StopAtStepHook(last_step=last_step)
    return _StopOnceSaved(estimator, last_step, wait_after_file_check_secs)
