"""Calling a function on several items at once."""

from __future__ import annotations

import collections
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from jflow.platform import interrupts

Result = TypeVar("Result")

# Quicker calls are mostly Python, so threads would only take turns with the GIL.
_SLOW_SECONDS = 2e-4
_IDLE_SECONDS = 0.1


class _Call:
    """A function's results for a list of items, as they come."""

    def __init__(self, function: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self._function, self._items = function, items
        self.results: list[Any] = [None] * len(items)
        self.durations: list[float] = []
        self.failures: list[BaseException] = []
        self.is_done = threading.Event()

    def run(self, index: int) -> None:
        start = time.perf_counter()
        try:
            if not self.failures:
                self.results[index] = self._function(self._items[index])
        except BaseException as error:
            self.failures.append(error)
        self.durations.append(time.perf_counter() - start)
        if len(self.durations) == len(self._items):
            self.is_done.set()


class ParallelMap:
    """Maps in order on up to `threads` threads, for as long as calls are slow enough to gain.

    The threads are daemons that end once idle, so there is nothing to close, even at exit. They
    outlast a call because new ones take the system some milliseconds to spread over the cores.
    """

    def __init__(self, threads: int, is_slow: bool = True) -> None:
        self.threads, self.is_slow, self.calls = threads, is_slow, 0
        self._workers: list[threading.Thread] = []
        self._jobs: collections.deque[tuple[_Call, int]] = collections.deque()
        self._changed = threading.Condition(threading.Lock())

    def __call__(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        call = _Call(function, items)
        self.calls += 1
        if not self.is_slow or len(items) == 1:
            for index in range(len(items)):
                call.run(index)
        else:
            try:
                self._submit(call, len(items))
                while not call.is_done.wait(_IDLE_SECONDS):
                    interrupts.deliver_overdue()
            except BaseException as error:
                call.failures.append(error)  # The threads skip what is left.
        if call.failures:
            raise call.failures[0]
        self.is_slow = sorted(call.durations)[len(items) // 2] > _SLOW_SECONDS
        return call.results

    def _submit(self, call: _Call, count: int) -> None:
        with self._changed:
            self._jobs.extend((call, index) for index in range(count))
            self._workers = [each for each in self._workers if each.is_alive()]  # After a fork.
            while len(self._workers) < min(self.threads, len(self._jobs)):
                thread = threading.Thread(target=self._work, name="jflow-map", daemon=True)
                thread.start()
                self._workers.append(thread)
            self._changed.notify_all()

    def _work(self) -> None:
        while True:
            with self._changed:
                if not self._changed.wait_for(lambda: self._jobs, _IDLE_SECONDS):
                    self._workers.remove(threading.current_thread())
                    return
                call, index = self._jobs.popleft()
            call.run(index)
            del call


def in_background(function: Callable[[], Result]) -> Future[Result]:
    """Call a function on a daemon thread. An executor's thread would keep the program alive."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="jflow-map", daemon=True).start()
    return future
