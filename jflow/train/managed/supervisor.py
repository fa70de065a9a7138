"""`Supervisor`: the older way to manage training, which saves and summarizes from threads."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

from jflow.client.session import Session
from jflow.data.queued.coordinator import Coordinator, LooperThread
from jflow.graph import errors
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import require_graph
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import add_to_collection, get_collection
from jflow.ops.summaries.builders import merge_all
from jflow.ops.variables import collections_ as variables
from jflow.platform import logging
from jflow.train.managed import logs
from jflow.train.managed.scaffold import default_local_init_op
from jflow.train.managed.session_manager import SessionManager
from jflow.train.saver import Saver
from jflow.train.summary_writer import FileWriter

USE_DEFAULT = 0


def _chosen(given: Any, key: str, build: Callable[[], Any]) -> Any:
    """Take an argument, or by default the first of a collection, which `build` may fill."""
    if given is not USE_DEFAULT:
        return given
    if not get_collection(key) and (made := build()) is not None:
        add_to_collection(key, made)
    return next(iter(get_collection(key)), None)


def _step_by_name() -> Any:
    with contextlib.suppress(KeyError):
        step = get_default_graph().get_tensor_by_name("global_step:0")
        return step if step.dtype.is_integer else None


class Supervisor:
    """Finalizes the graph, and makes sessions that start from the last checkpoint in `logdir`.

    An op left as `USE_DEFAULT` comes from its collection or is built. None turns it off.
    """

    USE_DEFAULT = USE_DEFAULT

    def __init__(
        self,
        graph: Any = None,
        ready_op: Any = USE_DEFAULT,
        ready_for_local_init_op: Any = USE_DEFAULT,
        is_chief: bool = True,
        init_op: Any = USE_DEFAULT,
        init_feed_dict: Any = None,
        local_init_op: Any = USE_DEFAULT,
        logdir: Any = None,
        summary_op: Any = USE_DEFAULT,
        saver: Any = USE_DEFAULT,
        global_step: Any = USE_DEFAULT,
        save_summaries_secs: float | None = 120,
        save_model_secs: float | None = 600,
        recovery_wait_secs: float = 30,
        stop_grace_secs: float = 120,
        checkpoint_basename: str = "model.ckpt",
        session_manager: SessionManager | None = None,
        summary_writer: Any = USE_DEFAULT,
        init_fn: Callable[[Session], Any] | None = None,
        local_init_run_options: Any = None,
    ) -> None:
        require_graph("A Supervisor", "Save with tf.train.CheckpointManager")
        self._graph = graph or get_default_graph()
        keys = GraphKeys
        with self._graph.as_default():
            self.ready_op = _chosen(
                ready_op, keys.READY_OP, variables.report_uninitialized_variables
            )
            self.ready_for_local_init_op = _chosen(
                ready_for_local_init_op, keys.READY_FOR_LOCAL_INIT_OP, lambda: None
            )
            self._local_init_op = _chosen(local_init_op, keys.LOCAL_INIT_OP, default_local_init_op)
            self.saver = _chosen(
                saver, keys.SAVERS, lambda: Saver() if variables.global_variables() else None
            )
            self.summary_op = _chosen(summary_op, keys.SUMMARY_OP, merge_all)
            self.global_step = _chosen(global_step, keys.GLOBAL_STEP, _step_by_name)
            self.init_op = _chosen(init_op, keys.INIT_OP, variables.global_variables_initializer)
        self._graph.finalize()
        self.is_chief = is_chief
        self.init_feed_dict = init_feed_dict
        self.coord = Coordinator()
        self.session_manager = session_manager or SessionManager(
            self._local_init_op,
            self.ready_op,
            self.ready_for_local_init_op,
            self._graph,
            recovery_wait_secs,
            local_init_run_options,
        )
        self._init_fn = init_fn
        self._stop_grace_secs = stop_grace_secs
        self._logdir = logdir if is_chief else None
        self.save_summaries_secs = save_summaries_secs if is_chief else None
        self.save_model_secs = save_model_secs if is_chief else None
        self.save_path = os.path.join(logdir, checkpoint_basename) if self._logdir else None
        if summary_writer is USE_DEFAULT:
            summary_writer = FileWriter(logdir) if self._logdir else None
        self.summary_writer = summary_writer if is_chief else None

    def prepare_or_wait_for_session(
        self,
        master: Any = "",
        config: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        start_standard_services: bool = True,
    ) -> Session:
        self.coord.clear_stop()
        if self.summary_writer:
            self.summary_writer.reopen()
        if self.is_chief:
            session = self.session_manager.prepare_session(
                master,
                self.init_op,
                self.saver,
                self._logdir,
                wait_for_checkpoint=wait_for_checkpoint,
                max_wait_secs=max_wait_secs,
                config=config,
                init_feed_dict=self.init_feed_dict,
                init_fn=self._init_fn,
            )
            if self._logdir or self.summary_writer:
                logs.record_graph(self._graph, self._logdir, self.summary_writer)
            if start_standard_services:
                self.start_standard_services(session)
        else:
            session = self.session_manager.wait_for_session(master, config, max_wait_secs)
        if start_standard_services:
            self.start_queue_runners(session)
        return session

    @contextlib.contextmanager
    def managed_session(
        self,
        master: Any = "",
        config: Any = None,
        start_standard_services: bool = True,
        close_summary_writer: bool = True,
    ) -> Iterator[Session]:
        """Give a session, then stop every thread and raise the first error but the end of input."""
        session = None
        try:
            session = self.prepare_or_wait_for_session(
                master, config, start_standard_services=start_standard_services
            )
            yield session
        except Exception as error:
            self.request_stop(error)
            if session is None:
                raise
        finally:
            try:
                self.stop(close_summary_writer=close_summary_writer)
            finally:
                if session is not None:
                    session.close()

    def start_standard_services(self, sess: Session) -> list[LooperThread]:
        """Start the threads that write summaries, the rate of steps, and checkpoints."""
        if not self.is_chief:
            raise RuntimeError("Only a chief Supervisor can start the standard services.")
        if not self._logdir:
            logging.info("The Supervisor has no logdir, so it saves no summaries or checkpoints.")
            return []
        has_step = self.global_step is not None
        if has_step:
            logs.record_status(self.summary_writer, "START", self._step(sess))
        services = []
        if self.save_summaries_secs and self.summary_writer:
            if self.summary_op is not None:
                services.append(self.loop(self.save_summaries_secs, self._summarize, [sess]))
            if has_step:
                mark = [time.time(), self._step(sess)]
                services.append(
                    self.loop(self.save_summaries_secs, self._count_steps, [sess, mark])
                )
        if self.saver and self.save_model_secs:
            services.append(self.loop(self.save_model_secs, self._save, [sess]))
        return services

    def _step(self, session: Session) -> int | None:
        return None if self.global_step is None else int(session.run(self.global_step))

    def _summarize(self, session: Session) -> None:
        self.summary_computed(session, session.run(self.summary_op))

    def _count_steps(self, session: Session, mark: list[Any]) -> None:
        then, earlier = mark
        mark[:] = time.time(), self._step(session)
        rate = (mark[1] - earlier) / max(mark[0] - then, 1e-9)
        logs.record_rate(self.summary_writer, f"{self.global_step.op.name}/sec", rate, mark[1])

    def _save(self, session: Session) -> None:
        logging.info("Saving checkpoint to path %s", self.save_path)
        step = self._step(session)
        self.saver.save(session, self.save_path, global_step=step)
        if step is not None:
            logs.record_status(
                self.summary_writer, "CHECKPOINT", step, checkpoint_path=self.save_path
            )

    def start_queue_runners(self, sess: Session, queue_runners: Any = None) -> list[Any]:
        if queue_runners is None:
            queue_runners = self._graph.get_collection(GraphKeys.QUEUE_RUNNERS)
        groups = [
            r.create_threads(sess, coord=self.coord, daemon=True, start=True) for r in queue_runners
        ]
        return [thread for threads in groups for thread in threads]

    def loop(
        self,
        timer_interval_secs: float | None,
        target: Callable[..., Any],
        args: Any = None,
        kwargs: Any = None,
    ) -> LooperThread:
        return LooperThread.loop(self.coord, timer_interval_secs, target, args, kwargs)

    def summary_computed(self, sess: Session, summary: Any, global_step: Any = None) -> None:
        if not self.summary_writer:
            raise RuntimeError("This Supervisor has no summary writer. Give it a logdir.")
        self.summary_writer.add_summary(
            summary, self._step(sess) if global_step is None else global_step
        )

    def stop(
        self,
        threads: Any = None,
        close_summary_writer: bool = True,
        ignore_live_threads: bool = False,
    ) -> None:
        """End the services and `threads`. The session stays open."""
        was_running = not self.coord.joined
        self.coord.request_stop()
        try:
            self.coord.join(threads, self._stop_grace_secs, ignore_live_threads)
        finally:
            if close_summary_writer and self.summary_writer:
                if was_running:
                    logs.record_status(self.summary_writer, "STOP")
                self.summary_writer.close()

    def request_stop(self, ex: Any = None) -> None:
        self.coord.request_stop(ex)

    def should_stop(self) -> bool:
        return self.coord.should_stop()

    def stop_on_exception(self) -> contextlib.AbstractContextManager[None]:
        return self.coord.stop_on_exception()

    def wait_for_stop(self) -> None:
        self.coord.wait_for_stop()

    # The spellings of TensorFlow 0.x.
    PrepareSession = prepare_or_wait_for_session
    StartQueueRunners = start_queue_runners
    StartStandardServices = start_standard_services
    Stop = stop
    RequestStop = request_stop
    Loop = loop
    ShouldStop = should_stop
    StopOnException = stop_on_exception
    WaitForStop = wait_for_stop
    SummaryComputed = summary_computed


def basic_train_loop(
    supervisor: Supervisor,
    train_step_fn: Callable[..., Any],
    args: Any = None,
    kwargs: Any = None,
    master: Any = "",
) -> None:
    """Call `train_step_fn(session, ...)` until a stop, starting again after an AbortedError."""
    while True:
        with contextlib.suppress(errors.AbortedError):
            with supervisor.managed_session(master) as session:
                while not supervisor.should_stop():
                    train_step_fn(session, *args or (), **kwargs or {})
            return
