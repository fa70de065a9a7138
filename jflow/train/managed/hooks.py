"""The standard hooks that watch or steer a run, and write no files."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import errors
from jflow.graph.defaults import get_default_graph
from jflow.platform import logging
from jflow.train.global_steps import get_or_create_global_step_read
from jflow.train.managed.run_hook import (
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
)
from jflow.train.managed.timers import NeverTriggerTimer, SecondOrStepTimer

_WAIT_SECONDS = 0.5


class GlobalStepHook(SessionRunHook):
    """A base class for hooks that follow the global step.

    Each run fetches the step as it was before that run, which costs nothing. A hook asks for the
    present value, in a run of its own, only when one more step would make it due.
    """

    def begin(self) -> None:
        self._global_step_tensor = get_or_create_global_step_read()
        if self._global_step_tensor is None:
            raise RuntimeError(
                f"Global step should be created to use {type(self).__name__}. Call "
                "tf.train.get_or_create_global_step() before making the session."
            )

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        return SessionRunArgs(self._global_step_tensor)

    def _step(self, session: Any) -> Any:
        return session.run(self._global_step_tensor)

    def _due_step(self, timer: SecondOrStepTimer, context: SessionRunContext, earlier: int) -> Any:
        """Return the present step if the timer is due at it, and otherwise None."""
        if not timer.should_trigger_for_step(earlier + 1):
            return None
        step = self._step(context.session)
        return step if timer.should_trigger_for_step(step) else None


class StopAtStepHook(GlobalStepHook):
    """Stops after `num_steps` more steps, or when the global step reaches `last_step`."""

    def __init__(self, num_steps: int | None = None, last_step: int | None = None) -> None:
        if (num_steps is None) == (last_step is None):
            raise ValueError("StopAtStepHook needs exactly one of num_steps and last_step.")
        self._num_steps = num_steps
        self._last_step: Any = last_step

    def after_create_session(self, session: Any, coord: Any) -> None:
        if self._last_step is None:
            self._last_step = self._step(session) + self._num_steps

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        may_be_last = run_values.results + 1 >= self._last_step
        if may_be_last and self._step(run_context.session) >= self._last_step:
            run_context.request_stop()


class GlobalStepWaiterHook(GlobalStepHook):
    """Holds back the first run until other workers have reached a step."""

    def __init__(self, wait_until_step: int) -> None:
        self._wait_until_step = wait_until_step

    def begin(self) -> None:
        super().begin()
        self._is_waiting = self._wait_until_step > 0

    def before_run(self, run_context: SessionRunContext) -> None:
        if self._is_waiting:
            logging.info(
                "Waiting for global step %d before starting training.", self._wait_until_step
            )
            while self._step(run_context.session) < self._wait_until_step:
                time.sleep(_WAIT_SECONDS)
            self._is_waiting = False


def as_graph_element(item: Any) -> Any:
    """Find a tensor in the default graph, where an op's name stands for its only output."""
    graph = get_default_graph()
    if not isinstance(item, str):
        if getattr(item, "graph", None) is not graph:
            raise ValueError(f"{item!r} is not a tensor or variable of the default graph.")
        return item
    if ":" in item:
        return graph.as_graph_element(item)
    outputs = graph.get_operation_by_name(item).outputs
    if len(outputs) != 1:
        raise ValueError(f"'{item}' has {len(outputs)} outputs. Name one, as in '{item}:0'.")
    return outputs[0]


class LoggingTensorHook(SessionRunHook):
    """Logs the values of tensors, given in a list or by label, at the level INFO."""

    def __init__(
        self,
        tensors: Any,
        every_n_iter: int | None = None,
        every_n_secs: float | None = None,
        at_end: bool = False,
        formatter: Callable[[dict[Any, Any]], Any] | None = None,
    ) -> None:
        if every_n_iter is not None and every_n_iter <= 0:
            raise ValueError(f"every_n_iter must be positive, not {every_n_iter}.")
        only_at_end = at_end and every_n_iter is None and every_n_secs is None
        self._timer = (
            NeverTriggerTimer() if only_at_end else SecondOrStepTimer(every_n_secs, every_n_iter)
        )
        self._tag_order = sorted(tensors) if isinstance(tensors, dict) else list(tensors)
        self._tensors = tensors if isinstance(tensors, dict) else {t: t for t in self._tag_order}
        self._formatter = formatter
        self._log_at_end = at_end

    def begin(self) -> None:
        self._timer.reset()
        self._iter_count = 0
        self._current_tensors = {tag: as_graph_element(t) for tag, t in self._tensors.items()}

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        self._should_trigger = self._timer.should_trigger_for_step(self._iter_count)
        return SessionRunArgs(self._current_tensors) if self._should_trigger else None

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._should_trigger:
            self._log_tensors(run_values.results)
        self._iter_count += 1

    def end(self, session: Any) -> None:
        if self._log_at_end:
            self._log_tensors(session.run(self._current_tensors))

    def _log_tensors(self, tensor_values: dict[Any, Any]) -> None:
        seconds, _ = self._timer.update_last_triggered_step(self._iter_count)
        with np.printoptions(suppress=True):
            if self._formatter is not None:
                logging.info(self._formatter(tensor_values))
            else:
                text = ", ".join(f"{tag} = {tensor_values[tag]!s}" for tag in self._tag_order)
                logging.info("%s%s", text, "" if seconds is None else f" ({seconds:.3f} sec)")


class NanLossDuringTrainingError(RuntimeError):
    """What NanTensorHook raises when the loss that it watches is NaN."""

    def __str__(self) -> str:
        return "NaN loss during training."


class NanTensorHook(SessionRunHook):
    """Raises, or just stops, when the loss is NaN."""

    def __init__(self, loss_tensor: Any, fail_on_nan_loss: bool = True) -> None:
        self._loss_tensor = loss_tensor
        self._fail_on_nan_loss = fail_on_nan_loss

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(self._loss_tensor)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if np.isnan(run_values.results).any():
            logging.error("Model diverged with loss = NaN.")
            if self._fail_on_nan_loss:
                raise NanLossDuringTrainingError
            run_context.request_stop()


class FinalOpsHook(SessionRunHook):
    """Computes `final_ops` as the session ends, and keeps them in `final_ops_values`."""

    def __init__(self, final_ops: Any, final_ops_feed_dict: Any = None) -> None:
        self._final_ops = final_ops
        self._final_ops_feed_dict = final_ops_feed_dict
        self.final_ops_values: Any = None

    def end(self, session: Any) -> None:
        if self._final_ops is None:
            return
        try:
            self.final_ops_values = session.run(self._final_ops, self._final_ops_feed_dict)
        except (errors.OutOfRangeError, StopIteration):
            logging.warning(
                "The final ops read from the input, which has ended. Compute a metric's value "
                "from its variables alone."
            )
            raise


class FeedFnHook(SessionRunHook):
    """Adds the feeds that `feed_fn()` returns to each run."""

    def __init__(self, feed_fn: Callable[[], Any]) -> None:
        self.feed_fn = feed_fn

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(None, self.feed_fn())
