"""Stopping a group of threads together, and passing on the error that stopped them."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from jflow.graph import errors
from jflow.platform import logging


class Coordinator:
    """Any thread may request a stop. `join` raises the error that came with the first request.

    An error of `clean_stop_exception_types`, by default the end of input, counts as none.
    """

    def __init__(self, clean_stop_exception_types: Any = None) -> None:
        if clean_stop_exception_types is None:
            clean_stop_exception_types = (errors.OutOfRangeError,)
        self._clean_stop_exception_types = tuple(clean_stop_exception_types)
        self._lock = threading.Lock()
        self._stop_event = threading.Event()
        self._error: BaseException | None = None
        self._joined = False
        self._registered_threads: set[threading.Thread] = set()

    def request_stop(self, ex: Any = None) -> None:
        """Ask every thread to stop. `ex` is an exception or the result of `sys.exc_info()`."""
        error = ex[1] if isinstance(ex, tuple) else ex
        if isinstance(error, self._clean_stop_exception_types):
            error = None
        if error is not None and not isinstance(error, BaseException):
            error = ValueError(f"request_stop takes an exception or sys.exc_info(), not {ex!r}.")
        with self._lock:
            if self._joined and error is not None:
                raise error  # No later join would report it.
            if not self._stop_event.is_set():
                if error is not None:
                    logging.info("Error reported to Coordinator: %s, %s", type(error), error)
                self._error = error
                self._stop_event.set()

    def clear_stop(self) -> None:
        with self._lock:
            self._joined, self._error = False, None
            self._stop_event.clear()

    def should_stop(self) -> bool:
        return self._stop_event.is_set()

    @contextlib.contextmanager
    def stop_on_exception(self) -> Iterator[None]:
        """Turn whatever the block raises into a request to stop."""
        try:
            yield
        except BaseException as error:
            self.request_stop(error)

    def wait_for_stop(self, timeout: float | None = None) -> bool:
        return self._stop_event.wait(timeout)

    def register_thread(self, thread: threading.Thread) -> None:
        with self._lock:
            self._registered_threads.add(thread)

    def join(
        self,
        threads: Iterable[Any] | None = None,
        stop_grace_period_secs: float = 120,
        ignore_live_threads: bool = False,
    ) -> None:
        """Wait for these and the registered threads, but not for long after a stop is requested."""
        with self._lock:
            waited = [*self._registered_threads.union(threads or ())]
        while any(thread.is_alive() for thread in waited) and not self.wait_for_stop(0.05):
            pass
        end = time.monotonic() + stop_grace_period_secs
        for thread in waited:
            if thread.is_alive():
                thread.join(max(end - time.monotonic(), 0))
        with self._lock:
            self._joined, self._registered_threads = True, set()
        self.raise_requested_exception()
        if stragglers := " ".join(thread.name for thread in waited if thread.is_alive()):
            message = f"Coordinator stopped with threads still running: {stragglers}"
            if not ignore_live_threads:
                raise RuntimeError(message)
            logging.info(message)

    @property
    def joined(self) -> bool:
        return self._joined

    def raise_requested_exception(self) -> None:
        if self._error is not None:
            raise self._error


class LooperThread(threading.Thread):
    """Calls `target`, or `run_loop`, at each interval until the coordinator stops."""

    def __init__(
        self,
        coord: Coordinator,
        timer_interval_secs: float | None,
        target: Callable[..., Any] | None = None,
        args: Any = None,
        kwargs: Any = None,
    ) -> None:
        if not isinstance(coord, Coordinator):
            raise ValueError(f"coord must be a tf.train.Coordinator, not {coord!r}.")
        if target is None and (args or kwargs):
            raise ValueError("A LooperThread needs a target to pass args and kwargs to.")
        super().__init__(daemon=True)
        self._coord = coord
        self._timer_interval_secs = timer_interval_secs
        self._action = target and (lambda: target(*args or (), **kwargs or {}))
        coord.register_thread(self)

    @staticmethod
    def loop(
        coord: Coordinator,
        timer_interval_secs: float | None,
        target: Callable[..., Any],
        args: Any = None,
        kwargs: Any = None,
    ) -> LooperThread:
        looper = LooperThread(coord, timer_interval_secs, target, args, kwargs)
        looper.start()
        return looper

    def run(self) -> None:
        with self._coord.stop_on_exception():
            self.start_loop()
            due = time.monotonic()
            while not self._coord.wait_for_stop(max(due - time.monotonic(), 0)):
                due += self._timer_interval_secs or 0
                self.run_loop()
            self.stop_loop()

    def start_loop(self) -> None:
        """Called in the thread before the first interval."""

    def stop_loop(self) -> None:
        """Called in the thread after the last interval."""

    def run_loop(self) -> None:
        if self._action is not None:
            self._action()
