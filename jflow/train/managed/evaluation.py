"""Running evaluation ops on a checkpoint, once or on each new one."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from jflow.graph import dtypes, nest
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import control_dependencies, get_collection
from jflow.ops.basic import identity
from jflow.ops.summaries.builders import merge_all
from jflow.ops.variables import initializers
from jflow.ops.variables.assignment import assign_add
from jflow.ops.variables.scope import get_variable
from jflow.platform import logging
from jflow.train.checkpoints.management import checkpoints_iterator
from jflow.train.global_steps import get_or_create_global_step
from jflow.train.managed.hooks import FinalOpsHook
from jflow.train.managed.monitored import MonitoredSession
from jflow.train.managed.run_hook import (
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
)
from jflow.train.managed.scaffold import ChiefSessionCreator
from jflow.train.summary_writer import FileWriterCache


def get_or_create_eval_step() -> Any:
    """Find the local variable that counts the runs of an evaluation."""
    found = get_collection(GraphKeys.EVAL_STEP)
    if len(found) > 1:
        raise ValueError("The graph has more than one eval step.")
    if found:
        return found[0]
    return get_variable(
        "eval_step",
        shape=[],
        dtype=dtypes.int64,
        initializer=initializers.Zeros(),
        trainable=False,
        collections=[GraphKeys.LOCAL_VARIABLES, GraphKeys.EVAL_STEP],
    )


class StopAfterNEvalsHook(SessionRunHook):
    """Stops after `num_evals` runs, or with None leaves that to the end of input."""

    def __init__(self, num_evals: int | None, log_progress: bool = True) -> None:
        self._num_evals = num_evals
        self._log_every = max((num_evals or 0) // 10, 1) if log_progress else None
        self._evals_completed: Any = None

    def _set_evals_completed_tensor(self, updated_eval_step: Any) -> None:
        self._evals_completed = updated_eval_step

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs({"evals_completed": self._evals_completed})

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        count, total = run_values.results["evals_completed"], self._num_evals
        if self._log_every and (count % self._log_every == 0 or count == total):
            logging.info("Evaluation [%d%s]", count, "" if total is None else f"/{total}")
        if total is not None and count >= total:
            run_context.request_stop()


class SummaryAtEndHook(SessionRunHook):
    """Writes a summary, by default of all summaries, as the session ends."""

    def __init__(
        self,
        log_dir: Any = None,
        summary_writer: Any = None,
        summary_op: Any = None,
        feed_dict: Any = None,
    ) -> None:
        if log_dir is None and summary_writer is None:
            raise ValueError("SummaryAtEndHook needs a log_dir or a summary_writer.")
        self._log_dir = log_dir
        self._summary_writer = summary_writer
        self._merges_all = summary_op is None
        self._summary_op = summary_op
        self._feed_dict = feed_dict

    def begin(self) -> None:
        if self._merges_all:
            self._summary_op = merge_all()
        self._global_step = get_or_create_global_step()

    def end(self, session: Any) -> None:
        if self._summary_op is not None:
            writer = self._summary_writer or FileWriterCache.get(self._log_dir)
            summary = session.run(self._summary_op, self._feed_dict)
            writer.add_summary(summary, session.run(self._global_step))
            writer.flush()


def evaluator(
    master: Any,
    eval_ops: Any,
    feed_dict: Any,
    final_ops: Any,
    final_ops_feed_dict: Any,
    hooks: Any,
    config: Any,
) -> Callable[[Any, Any], Any]:
    """Add the counting of runs to the graph, and return a function that evaluates a checkpoint."""
    step, last_hook = get_or_create_eval_step(), FinalOpsHook(final_ops, final_ops_feed_dict)
    hooks = [*(hooks or ()), last_hook]
    if eval_ops is not None:
        eval_ops = [eval_ops, assign_add(step, 1)]
        with control_dependencies(nest.flatten(eval_ops)):
            completed = identity(step.read_value())
        for hook in hooks:
            if isinstance(hook, StopAfterNEvalsHook):
                hook._set_evals_completed_tensor(completed)

    def evaluate(scaffold: Any, checkpoint_path: Any) -> Any:
        logging.info("Starting evaluation at %s", time.strftime("%Y-%m-%dT%H:%M:%S"))
        creator = ChiefSessionCreator(scaffold, master, config, None, checkpoint_path)
        with MonitoredSession(creator, hooks) as session:
            while eval_ops is not None and not session.should_stop():
                session.run(eval_ops, feed_dict)
        logging.info("Finished evaluation at %s", time.strftime("%Y-%m-%dT%H:%M:%S"))
        return last_hook.final_ops_values

    return evaluate


def evaluate_once(
    checkpoint_path: Any,
    master: Any = "",
    scaffold: Any = None,
    eval_ops: Any = None,
    feed_dict: Any = None,
    final_ops: Any = None,
    final_ops_feed_dict: Any = None,
    hooks: Any = None,
    config: Any = None,
) -> Any:
    """Run `eval_ops` until a hook or the end of input stops them, and return `final_ops`."""
    evaluate = evaluator(master, eval_ops, feed_dict, final_ops, final_ops_feed_dict, hooks, config)
    return evaluate(scaffold, checkpoint_path)


def evaluate_repeatedly(
    checkpoint_dir: Any,
    master: Any = "",
    scaffold: Any = None,
    eval_ops: Any = None,
    feed_dict: Any = None,
    final_ops: Any = None,
    final_ops_feed_dict: Any = None,
    eval_interval_secs: float = 60,
    hooks: Any = None,
    config: Any = None,
    max_number_of_evaluations: int | None = None,
    timeout: float | None = None,
    timeout_fn: Callable[[], Any] | None = None,
) -> Any:
    """Evaluate each new checkpoint, and return the last values of `final_ops`."""
    evaluate = evaluator(master, eval_ops, feed_dict, final_ops, final_ops_feed_dict, hooks, config)
    paths = checkpoints_iterator(checkpoint_dir, eval_interval_secs, timeout, timeout_fn)
    values = None
    for count, path in enumerate(paths, 1):
        values = evaluate(scaffold, path)
        if max_number_of_evaluations is not None and count >= max_number_of_evaluations:
            break
    return values
