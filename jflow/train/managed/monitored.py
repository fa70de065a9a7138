"""Sessions that look after initialization, checkpoints, summaries, queues and hooks."""

from __future__ import annotations

import inspect
import signal
from collections.abc import Callable, Iterable
from typing import Any

from jflow.data.queued.coordinator import Coordinator
from jflow.data.queued.runner import start_queue_runners
from jflow.graph import errors
from jflow.graph.defaults import get_default_graph
from jflow.train.managed import wrappers
from jflow.train.managed.run_hook import SessionRunHook
from jflow.train.managed.saving_hooks import (
    CheckpointSaverHook,
    StepCounterHook,
    SummarySaverHook,
)
from jflow.train.managed.scaffold import (
    ChiefSessionCreator,
    Scaffold,
    SessionCreator,
    WorkerSessionCreator,
)
from jflow.train.managed.termination import Termination

USE_DEFAULT: Any = object()


class _CoordinatedCreator:
    """Makes a session and starts its runners. Programs read `tf_sess` and `coord`."""

    def __init__(
        self, creator: SessionCreator, hooks: list[SessionRunHook], grace_secs: float
    ) -> None:
        self._creator = creator
        self._hooks = hooks
        self._grace_secs = grace_secs
        self.tf_sess: Any = None
        self.coord: Any = None

    def create_session(self) -> wrappers.WrappedSession:
        self.tf_sess = self._creator.create_session()
        self.coord = Coordinator(clean_stop_exception_types=[])
        hooked = wrappers.HookedSession(self.tf_sess, self._hooks)
        session = wrappers.CoordinatedSession(hooked, self.coord, self._grace_secs)
        try:
            start_queue_runners(self.tf_sess, self.coord)
            for hook in self._hooks:
                hook.after_create_session(self.tf_sess, self.coord)
        except BaseException:
            session.close()
            raise
        return session


class _MonitoredSession:
    class StepContext:
        """What the function of `run_step_fn` is given. Runs of `session` bypass the hooks."""

        def __init__(self, session: Any, run_with_hooks_fn: Callable[..., Any]) -> None:
            self.session = session
            self.run_with_hooks = run_with_hooks_fn

        def request_stop(self) -> None:
            raise StopIteration("step_fn has requested the iterations to stop.")

    def __init__(
        self,
        session_creator: SessionCreator | None,
        hooks: Iterable[SessionRunHook] | None,
        should_recover: bool,
        stop_grace_period_secs: float = 120,
    ) -> None:
        self._graph_was_finalized = get_default_graph().finalized
        self._hooks = list(hooks or ())
        for hook in self._hooks:
            hook.begin()
        creator = session_creator or ChiefSessionCreator()
        self._coordinated_creator = _CoordinatedCreator(
            creator, self._hooks, stop_grace_period_secs
        )
        create = self._coordinated_creator.create_session
        self._sess: Any = wrappers.RecoverableSession(create) if should_recover else create()
        self._savers = [hook for hook in self._hooks if isinstance(hook, CheckpointSaverHook)]
        self._termination = Termination() if self._savers else None

    @property
    def graph(self) -> Any:
        return self._tf_sess() and self._tf_sess().graph

    def run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        self._check_open()
        results = self._sess.run(
            fetches, feed_dict=feed_dict, options=options, run_metadata=run_metadata
        )
        self._exit_if_terminated()
        return results

    def _exit_if_terminated(self) -> None:
        if self._termination is not None and self._termination.is_due():
            for hook in self._savers:
                hook.save_if_new(self._tf_sess())
            raise SystemExit(128 + signal.SIGTERM)

    def run_step_fn(self, step_fn: Callable[[Any], Any]) -> Any:
        """Call `step_fn(step_context)`, and again from its start after any recovery."""
        if list(inspect.signature(step_fn).parameters) != ["step_context"]:
            raise ValueError("step_fn must take one argument, named step_context.")
        self._check_open()
        outer = self._sess

        def step() -> Any:
            inner = outer._sess if isinstance(outer, wrappers.RecoverableSession) else outer
            return step_fn(self.StepContext(self._tf_sess(), inner.run))

        results = outer.retrying(step)
        self._exit_if_terminated()
        return results

    def should_stop(self) -> bool:
        return self._sess is None or self._sess.should_stop()

    def close(self) -> None:
        self._close(is_clean=True)

    def __enter__(self) -> Any:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        is_clean = kind in (None, errors.OutOfRangeError, StopIteration)
        self._close(is_clean)
        return is_clean

    def _close(self, is_clean: bool) -> None:
        if self._sess is None:
            raise RuntimeError("Session is already closed.")
        graph = self.graph
        try:
            for hook in self._hooks if is_clean else ():
                hook.end(self._tf_sess())
        finally:
            session, self._sess = self._sess, None
            self._coordinated_creator.tf_sess = self._coordinated_creator.coord = None
            if not self._graph_was_finalized:
                graph._unsafe_unfinalize()
            try:
                session.close()
            finally:
                if self._termination is not None:
                    self._termination.restore()

    def _check_open(self) -> None:
        if self._sess is None:
            raise RuntimeError("Attempted to use a closed MonitoredSession.")

    def _is_closed(self) -> bool:
        return self._sess is None

    def _tf_sess(self) -> Any:
        return self._coordinated_creator.tf_sess


class MonitoredSession(_MonitoredSession):
    """A session that is ready to run, and goes back to the last checkpoint if a run is aborted.

    The end of input quietly ends its `with` block.

    >>> step = tf.assign_add(tf.train.get_or_create_global_step(), 1)
    >>> with tf.train.MonitoredSession(hooks=[tf.train.StopAtStepHook(2)]) as session:
    ...     while not session.should_stop():
    ...         print(session.run(step))
    1
    2
    """

    def __init__(
        self,
        session_creator: SessionCreator | None = None,
        hooks: Iterable[SessionRunHook] | None = None,
        stop_grace_period_secs: float = 120,
    ) -> None:
        super().__init__(session_creator, hooks, True, stop_grace_period_secs)


class SingularMonitoredSession(_MonitoredSession):
    """A monitored session that does not recover, and so has one real session throughout."""

    def __init__(
        self,
        hooks: Iterable[SessionRunHook] | None = None,
        scaffold: Scaffold | None = None,
        master: Any = "",
        config: Any = None,
        checkpoint_dir: Any = None,
        stop_grace_period_secs: float = 120,
        checkpoint_filename_with_path: Any = None,
    ) -> None:
        creator = ChiefSessionCreator(
            scaffold, master, config, checkpoint_dir, checkpoint_filename_with_path
        )
        super().__init__(creator, hooks, False, stop_grace_period_secs)

    def raw_session(self) -> Any:
        return self._tf_sess()


def _interval(steps: Any, secs: Any, default: tuple[Any, Any]) -> dict[str, Any]:
    """Read a pair of arguments, of which giving either turns off the default for both."""
    if steps is USE_DEFAULT and secs is USE_DEFAULT:
        steps, secs = default
    given = {"save_steps": steps, "save_secs": secs}
    return {key: n for key, n in given.items() if n is not USE_DEFAULT and n and n > 0}


def MonitoredTrainingSession(
    master: Any = "",
    is_chief: bool = True,
    checkpoint_dir: Any = None,
    scaffold: Scaffold | None = None,
    hooks: Iterable[SessionRunHook] | None = None,
    chief_only_hooks: Iterable[SessionRunHook] | None = None,
    save_checkpoint_secs: Any = USE_DEFAULT,
    save_summaries_steps: Any = USE_DEFAULT,
    save_summaries_secs: Any = USE_DEFAULT,
    config: Any = None,
    stop_grace_period_secs: float = 120,
    log_step_count_steps: int | None = 100,
    max_wait_secs: float = 7200,
    save_checkpoint_steps: Any = USE_DEFAULT,
    summary_dir: Any = None,
) -> MonitoredSession:
    """Make a session that by default saves every 600 seconds and summarizes every 100 steps."""
    scaffold = scaffold or Scaffold()
    if not is_chief:
        waiter = WorkerSessionCreator(scaffold, master, config, max_wait_secs)
        return MonitoredSession(waiter, hooks, stop_grace_period_secs)
    chief_hooks = list(chief_only_hooks or ())
    if summary_dir := summary_dir or checkpoint_dir:
        if log_step_count_steps and log_step_count_steps > 0:
            chief_hooks.append(StepCounterHook(log_step_count_steps, output_dir=summary_dir))
        if interval := _interval(save_summaries_steps, save_summaries_secs, (100, None)):
            chief_hooks.append(
                SummarySaverHook(output_dir=summary_dir, scaffold=scaffold, **interval)
            )
    interval = _interval(save_checkpoint_steps, save_checkpoint_secs, (None, 600))
    if checkpoint_dir and interval:
        chief_hooks.append(CheckpointSaverHook(checkpoint_dir, scaffold=scaffold, **interval))
    creator = ChiefSessionCreator(scaffold, master, config, checkpoint_dir)
    return MonitoredSession(creator, [*chief_hooks, *(hooks or ())], stop_grace_period_secs)
