"""Running one enqueue op over and over, more cheaply than `Session.run` would."""

from __future__ import annotations

import atexit
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

from jflow.client.session import Session
from jflow.data.queued.block_feeder import block_feeder
from jflow.graph import errors
from jflow.graph.operation import Operation
from jflow.ops.queues.buffer import Buffer
from jflow.ops.queues.kernels import find_buffer, is_queue
from jflow.runtime.execution import Execution

_EXIT_SECONDS = 2.0

exiting = threading.Event()
_threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()


class _Background(Execution):
    """A run that also ends when the program does."""

    def check_cancelled(self) -> None:
        if exiting.is_set():
            raise errors.CancelledError(None, None, "was cancelled: the program is ending.")
        super().check_cancelled()


def background_thread(name: str, target: Callable[..., None], *args: Any) -> threading.Thread:
    """Make a thread that does not keep the program alive. `target` must watch `exiting`."""
    thread = threading.Thread(target=target, args=args, name=name, daemon=True)
    _threads.add(thread)
    return thread


@atexit.register
def _end_threads() -> None:
    # A daemon thread that is inside XLA while Python shuts down aborts the process.
    exiting.set()
    end = time.monotonic() + _EXIT_SECONDS
    for thread in list(_threads):
        if thread.is_alive():
            thread.join(max(end - time.monotonic(), 0))


def is_plain(session: Any) -> bool:
    """Say whether `session` is no wrapper or subclass that wants to see each run."""
    return getattr(session.run, "__func__", None) is Session.run


def buffer_of(session: Any, queue: Any) -> Buffer | None:
    """Find a queue's state, given the queue or the op that makes it."""
    op = queue.queue_ref.op if hasattr(queue, "queue_ref") else queue
    if not (isinstance(session, Session) and isinstance(op, Operation) and is_queue(op)):
        return None
    try:
        return find_buffer(session._execution(None), op)
    except errors.OpError:
        return None  # The first op that uses the queue reports this.


def feeder(session: Any, enqueue: Any) -> Callable[[], Any]:
    """Return a function with the effect of running `enqueue` once or more."""
    if not is_plain(session) or session._timeout_ms:
        return lambda: session.run(enqueue)
    cx = _Background(session._engine)
    if (in_blocks := block_feeder(cx, enqueue)) is not None:
        return in_blocks
    plan = session._planned([enqueue], {}).plan

    def feed_one() -> None:
        cx.check_cancelled()
        plan.run(cx, ())

    return feed_one
