"""The layers of a monitored session, from the outermost: recovery, threads, hooks.

Programs reach the real session through each layer's `_sess`, and so count on their number.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from jflow.data.queued.coordinator import Coordinator
from jflow.formats import protos
from jflow.graph import errors
from jflow.platform import logging, peers
from jflow.train.managed.run_hook import (
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
)

PREEMPTIONS = (errors.AbortedError, errors.UnavailableError)
"""The errors after which training goes on in a new session."""


class WrappedSession:
    def __init__(self, sess: Any) -> None:
        self._sess = sess

    @property
    def graph(self) -> Any:
        return self._sess.graph

    @property
    def sess_str(self) -> bytes:
        return self._sess.sess_str

    def run(self, *args: Any, **kwargs: Any) -> Any:
        return self._sess.run(*args, **kwargs)

    def should_stop(self) -> bool:
        return self._sess is None or (
            isinstance(self._sess, WrappedSession) and self._sess.should_stop()
        )

    def close(self) -> None:
        sess, self._sess = self._sess, None
        if sess is not None:
            with contextlib.suppress(*PREEMPTIONS):
                sess.close()

    def retrying(self, action: Callable[[], Any]) -> Any:
        return action()


class RecoverableSession(WrappedSession):
    """Starts again from the last checkpoint when a run is aborted."""

    def __init__(self, create: Callable[[], WrappedSession]) -> None:
        self._create = create
        super().__init__(None)
        self.retrying(lambda: None)

    def retrying(self, action: Callable[[], Any]) -> Any:
        while True:
            try:
                self._sess = self._sess or self._create()
                return action()
            except peers.FINAL:
                raise
            except PREEMPTIONS as error:
                logging.info("A new session will take over, after %s", error)
                self.close()

    def run(self, *args: Any, **kwargs: Any) -> Any:
        return self.retrying(lambda: self._sess.run(*args, **kwargs))

    def should_stop(self) -> bool:
        return self._sess is None or self.retrying(super().should_stop)


class CoordinatedSession(WrappedSession):
    """Raises what the queue runners met, and ends them when it closes."""

    def __init__(self, sess: Any, coord: Coordinator, stop_grace_period_secs: float) -> None:
        super().__init__(sess)
        self._coord = coord
        self._stop_grace_period_secs = stop_grace_period_secs

    def run(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._sess.run(*args, **kwargs)
        except PREEMPTIONS:
            raise
        except Exception:
            # A runner that fails closes the queues, which a step sees as the end of its input.
            self._coord.raise_requested_exception()
            raise

    def should_stop(self) -> bool:
        self._coord.raise_requested_exception()
        return self._coord.should_stop() or super().should_stop()

    def close(self) -> None:
        self._coord.request_stop()
        try:
            with contextlib.suppress(*PREEMPTIONS):
                self._coord.join(None, self._stop_grace_period_secs, ignore_live_threads=True)
        finally:
            super().close()


class HookedSession(WrappedSession):
    """Adds each hook's fetches, feeds and options to the caller's, for one run of them all."""

    def __init__(self, sess: Any, hooks: Sequence[SessionRunHook]) -> None:
        super().__init__(sess)
        self._hooks = hooks
        self._should_stop = False

    def should_stop(self) -> bool:
        return self._should_stop or super().should_stop()

    def run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        if self.should_stop():
            raise RuntimeError(
                "Run called even after should_stop requested. Loop `while not sess.should_stop()`."
            )
        context = SessionRunContext(SessionRunArgs(fetches, feed_dict), self._sess)
        options = options or protos.RunOptions()
        run_metadata = run_metadata or protos.RunMetadata()
        wanted, feeds = {-1: fetches}, dict(feed_dict or {})
        for index, hook in enumerate(self._hooks):
            if (request := hook.before_run(context)) is not None:
                if request.fetches is not None:
                    wanted[index] = request.fetches
                if request.feed_dict:
                    _add_feeds(feeds, request.feed_dict, hook)
                if request.options:
                    _add_options(options, request.options)
        results = self._sess.run(
            wanted, feed_dict=feeds, options=options, run_metadata=run_metadata
        )
        for index, hook in enumerate(self._hooks):
            hook.after_run(context, SessionRunValues(results.get(index), options, run_metadata))
        self._should_stop = self._should_stop or context.stop_requested
        return results[-1]


def _add_feeds(feeds: dict[Any, Any], more: dict[Any, Any], hook: SessionRunHook) -> None:
    if shared := [getattr(key, "name", key) for key in more if key in feeds]:
        raise RuntimeError(
            f"{type(hook).__name__} feeds {shared}, as does the run or another hook."
        )
    feeds.update(more)


def _add_options(options: Any, more: Any) -> None:
    for field, value in more.ListFields():
        if field.message_type is None:
            setattr(options, field.name, max(getattr(options, field.name), value))
        else:
            getattr(options, field.name).MergeFrom(value)
