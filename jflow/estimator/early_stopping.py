"""Hooks that stop training by the results of evaluation."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from jflow.estimator.estimator import Estimator
from jflow.estimator.results import recorded_metrics
from jflow.platform import logging
from jflow.train.managed.hooks import GlobalStepHook
from jflow.train.managed.run_hook import SessionRunContext, SessionRunValues
from jflow.train.managed.timers import SecondOrStepTimer


class _EarlyStoppingHook(GlobalStepHook):
    def __init__(self, should_stop: Callable[[], bool], timer: SecondOrStepTimer) -> None:
        self._should_stop, self._timer = should_stop, timer

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._timer.should_trigger_for_step(step := run_values.results):
            self._timer.update_last_triggered_step(step)
            if self._should_stop():
                logging.info("Requesting early stopping at global step %d", step)
                run_context.request_stop()


def make_early_stopping_hook(
    estimator: Estimator,
    should_stop_fn: Callable[[], bool],
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> GlobalStepHook:
    return _EarlyStoppingHook(should_stop_fn, SecondOrStepTimer(run_every_secs, run_every_steps))


def _stop_if(
    is_done: Callable[[dict[int, float]], bool],
    estimator: Estimator,
    metric_name: str,
    eval_dir: str | None = None,
    min_steps: int = 0,
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> GlobalStepHook:
    def should_stop() -> bool:
        history = recorded_metrics(eval_dir or estimator.eval_dir()).items()
        values = {step: metrics[metric_name] for step, metrics in history if step >= min_steps}
        return bool(values) and is_done(values)

    return make_early_stopping_hook(estimator, should_stop, run_every_secs, run_every_steps)


def _stop_if_past(
    is_past: Any,
    estimator: Estimator,
    metric_name: str,
    threshold: float,
    *args: Any,
    **kwargs: Any,
) -> GlobalStepHook:
    def has_passed(values: dict[int, float]) -> bool:
        return any(is_past(value, threshold) for value in values.values())

    return _stop_if(has_passed, estimator, metric_name, *args, **kwargs)


stop_if_higher_hook = functools.partial(_stop_if_past, operator.gt)
stop_if_lower_hook = functools.partial(_stop_if_past, operator.lt)


def _has_stalled(best_of: Any, patience: int, values: dict[int, float]) -> bool:
    return max(values) - best_of(values, key=values.get) >= patience


def stop_if_no_increase_hook(
    estimator: Estimator,
    metric_name: str,
    max_steps_without_increase: int,
    *args: Any,
    **kwargs: Any,
) -> GlobalStepHook:
    is_done = functools.partial(_has_stalled, max, max_steps_without_increase)
    return _stop_if(is_done, estimator, metric_name, *args, **kwargs)


def stop_if_no_decrease_hook(
    estimator: Estimator,
    metric_name: str,
    max_steps_without_decrease: int,
    *args: Any,
    **kwargs: Any,
) -> GlobalStepHook:
    is_done = functools.partial(_has_stalled, min, max_steps_without_decrease)
    return _stop_if(is_done, estimator, metric_name, *args, **kwargs)
