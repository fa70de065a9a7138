"""`QueueRunner`: the threads that keep a queue full."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.data.queued import feeding
from jflow.formats import protos
from jflow.graph import errors
from jflow.graph.defaults import get_default_graph, get_default_session
from jflow.graph.eager import require_graph
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import add_to_collection
from jflow.ops.variables.slice_info import in_scope, out_of_scope
from jflow.platform import logging

_POLL_SECONDS = 0.1


class QueueRunner:
    """Runs each of `enqueue_ops` in a thread, and closes the queue when all have run out."""

    def __init__(
        self,
        queue: Any = None,
        enqueue_ops: Any = None,
        close_op: Any = None,
        cancel_op: Any = None,
        queue_closed_exception_types: Any = None,
        queue_runner_def: Any = None,
        import_scope: str | None = None,
    ) -> None:
        require_graph("A QueueRunner", "Use tf.data")
        end_types = queue_closed_exception_types
        if queue_runner_def is not None:
            if queue is not None or enqueue_ops:
                raise ValueError("A QueueRunner takes a queue_runner_def or a queue, not both.")
            queue, close_op, cancel_op, *enqueue_ops = _elements(queue_runner_def, import_scope)
            codes = queue_runner_def.queue_closed_exception_types
            end_types = tuple(map(errors.exception_type_from_error_code, codes)) or None
        if queue is None or not enqueue_ops:
            raise ValueError("A QueueRunner needs a queue and a list of enqueue_ops.")
        if end_types is not None and not _are_op_errors(end_types):
            raise TypeError(
                f"queue_closed_exception_types must be a tuple of tf.errors, not {end_types!r}."
            )
        self._queue = queue
        self._enqueue_ops = enqueue_ops
        self._close_op = queue.close() if close_op is None else close_op
        self._cancel_op = (
            queue.close(cancel_pending_enqueues=True) if cancel_op is None else cancel_op
        )
        self._queue_closed_exception_types = end_types or (errors.OutOfRangeError,)
        self._exceptions_raised: list[Exception] = []
        self._lock = threading.Lock()
        self._runs_per_session: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    @property
    def queue(self) -> Any:
        return self._queue

    @property
    def enqueue_ops(self) -> Any:
        return self._enqueue_ops

    @property
    def close_op(self) -> Any:
        return self._close_op

    @property
    def cancel_op(self) -> Any:
        return self._cancel_op

    @property
    def queue_closed_exception_types(self) -> tuple[type[errors.OpError], ...]:
        return self._queue_closed_exception_types

    @property
    def exceptions_raised(self) -> list[Exception]:
        """The errors that the threads met, if they had no coordinator to report to."""
        return self._exceptions_raised

    @property
    def name(self) -> str:
        return self._queue.name

    def create_threads(
        self, sess: Any, coord: Any = None, daemon: bool = False, start: bool = False
    ) -> list[threading.Thread]:
        """Make the threads, unless `sess` has them already. They never keep a program alive."""
        with self._lock:
            if self._runs_per_session.get(sess):
                return []
            self._runs_per_session[sess] = len(self._enqueue_ops)
            self._exceptions_raised = []
        if (buffer := feeding.buffer_of(sess, self._queue)) is not None:
            buffer.is_served = True
        prefix = f"QueueRunnerThread-{self.name}"
        threads = [
            feeding.background_thread(f"{prefix}-{number}", self._run, sess, job, coord)
            for number, job in enumerate(self._jobs())
        ]
        if coord is not None:
            name = f"{prefix}-close_on_stop"
            threads.append(
                feeding.background_thread(name, self._close_on_stop, sess, self._cancel_op, coord)
            )
        for thread in threads:
            if coord is not None:
                coord.register_thread(thread)
            if start:
                thread.start()
        return threads

    def _jobs(self) -> list[Any]:
        """Describe the work of each thread to `_feeder`."""
        return list(self._enqueue_ops)

    def _feeder(self, sess: Any, job: Any) -> Callable[[], Any]:
        return feeding.feeder(sess, job)

    def _run(self, sess: Any, job: Any, coord: Any = None) -> None:
        has_run_out = False
        try:
            feed = self._feeder(sess, job)
            with np.errstate(all="ignore"):
                while not self._should_stop(coord):
                    feed()
        except self._queue_closed_exception_types:
            has_run_out = True
        except Exception as error:
            self._report(sess, error, coord)
        finally:
            with self._lock:
                self._runs_per_session[sess] -= 1
                is_last = not self._runs_per_session[sess]
        if is_last and has_run_out:
            self._close(sess, self._close_op, coord)

    def _should_stop(self, coord: Any) -> bool:
        is_asked = self._exceptions_raised if coord is None else coord.should_stop()
        return bool(is_asked) or feeding.exiting.is_set()

    def _report(self, sess: Any, error: Exception, coord: Any) -> None:
        if _has_ended(sess):
            if coord is not None:
                coord.request_stop()
        elif coord is not None:
            if not coord.should_stop():
                coord.request_stop(error)
        else:
            # Nobody will join this thread, so whoever waits for its elements gets the error.
            self._exceptions_raised.append(error)
            buffer = feeding.buffer_of(sess, self._queue)
            if buffer is None or not buffer.is_closed:
                logging.error("Exception in QueueRunner: %s", error)
            if buffer is not None and not buffer.is_closed:
                buffer.fail(error)

    def _close_on_stop(self, sess: Any, cancel_op: Any, coord: Any) -> None:
        while not coord.wait_for_stop(_POLL_SECONDS):
            if _has_ended(sess):
                return
        self._close(sess, cancel_op, coord)

    def _close(self, sess: Any, close_op: Any, coord: Any) -> None:
        """Input may also run out because an error has closed a queue upstream."""
        if not _has_ended(sess) and (buffer := feeding.buffer_of(sess, self._queue)) is not None:
            buffer.cause = getattr(coord, "_error", None)
        _run_quietly(sess, close_op)

    def to_proto(self, export_scope: str | None = None) -> Any:
        if not self.name.startswith(export_scope or ""):
            return None
        return protos.QueueRunnerDef(
            queue_name=out_of_scope(self.name, export_scope),
            enqueue_op_name=[out_of_scope(op.name, export_scope) for op in self._enqueue_ops],
            close_op_name=out_of_scope(self._close_op.name, export_scope),
            cancel_op_name=out_of_scope(self._cancel_op.name, export_scope),
            queue_closed_exception_types=[
                errors.error_code_from_exception_type(kind)
                for kind in self._queue_closed_exception_types
            ],
        )

    @staticmethod
    def from_proto(queue_runner_def: Any, import_scope: str | None = None) -> QueueRunner:
        return QueueRunner(queue_runner_def=queue_runner_def, import_scope=import_scope)


class FeedingQueueRunner(QueueRunner):
    """Runs each enqueue op with the feeds that its function in `feed_fns` returns."""

    def __init__(
        self,
        queue: Any = None,
        enqueue_ops: Any = None,
        close_op: Any = None,
        cancel_op: Any = None,
        feed_fns: Any = None,
        queue_closed_exception_types: Any = None,
    ) -> None:
        end_types = queue_closed_exception_types or (errors.OutOfRangeError, errors.CancelledError)
        feed_fns = [None] * len(enqueue_ops or ()) if feed_fns is None else feed_fns
        if len(feed_fns) != len(enqueue_ops or ()):
            raise ValueError("feed_fns needs one item for each of enqueue_ops.")
        super().__init__(queue, enqueue_ops, close_op, cancel_op, end_types)
        self._feed_fns = feed_fns

    def _jobs(self) -> list[Any]:
        return list(zip(self._enqueue_ops, self._feed_fns))

    def _feeder(self, sess: Any, job: Any) -> Callable[[], Any]:
        enqueue_op, feed_fn = job
        return lambda: sess.run(enqueue_op, feed_fn and feed_fn())

    def to_proto(self, export_scope: str | None = None) -> None:
        """Give nothing, since Python functions have no stored form."""


def _elements(proto: Any, scope: str | None) -> list[Any]:
    names = [proto.queue_name, proto.close_op_name, proto.cancel_op_name, *proto.enqueue_op_name]
    return [get_default_graph().as_graph_element(in_scope(name, scope)) for name in names]


def _are_op_errors(kinds: Any) -> bool:
    return isinstance(kinds, tuple) and {issubclass(k, errors.OpError) for k in kinds} == {True}


def _has_ended(sess: Any) -> bool:
    return feeding.exiting.is_set() or getattr(sess, "_closed", False)


def _run_quietly(sess: Any, op: Any) -> None:
    """Close a queue, whose session may have closed first."""
    try:
        sess.run(op)
    except (RuntimeError, errors.OpError) as error:
        logging.debug("A queue runner could not close its queue: %s", error)


def add_queue_runner(qr: QueueRunner, collection: str = GraphKeys.QUEUE_RUNNERS) -> None:
    """Put a runner in the collection that `start_queue_runners` reads, without starting it."""
    add_to_collection(collection, qr)


def start_queue_runners(
    sess: Any = None,
    coord: Any = None,
    daemon: bool = True,
    start: bool = True,
    collection: str = GraphKeys.QUEUE_RUNNERS,
) -> list[threading.Thread]:
    """Make the threads of every runner in the session's graph."""
    require_graph("start_queue_runners", "Use tf.data")
    sess = sess or get_default_session()
    if sess is None:
        raise ValueError(
            "start_queue_runners has no session. Pass sess=, or call it inside `with tf.Session()`."
        )
    if hasattr(sess, "run_step_fn"):
        return []  # A monitored session has started its own.
    if not hasattr(sess, "run"):
        raise TypeError(f"sess must be a tf.Session, not a {type(sess).__name__}.")
    runners = sess.graph.get_collection(collection)
    return [
        t for r in runners for t in r.create_threads(sess, coord=coord, daemon=daemon, start=start)
    ]
