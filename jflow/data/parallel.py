"""Calling a function on several items at once."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

Result = TypeVar("Result")

# Quicker calls are mostly Python, so threads would only take turns with the GIL.
_SLOW_SECONDS = 2e-4


class ParallelMap:
    """Maps in order on up to `threads` threads, for as long as calls are slow enough to gain.

    The threads last for one call and are daemons, so there is nothing to close, even at exit. Calls
    that overlap share the number of threads.
    """

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.is_slow: bool | None = None
        self._turns = threading.Semaphore(threads)

    def __call__(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        results: list[Any] = [None] * len(items)
        failures: list[Exception] = []
        durations: list[float] = []
        pending = list(reversed(range(len(items))))
        lock = threading.Lock()

        def claim() -> int | None:
            with lock:
                return pending.pop() if pending else None

        def work() -> None:
            try:
                with self._turns:
                    for index in iter(claim, None):
                        start = time.perf_counter()
                        results[index] = function(items[index])
                        durations.append(time.perf_counter() - start)
            except Exception as error:
                failures.append(error)

        extra = min(self.threads, len(items)) - 1 if self.is_slow is not False else 0
        helpers = [
            threading.Thread(target=work, name="jflow-map", daemon=True) for _ in range(extra)
        ]
        for helper in helpers:
            helper.start()
        try:
            work()
        finally:
            with lock:
                pending.clear()
        for helper in helpers:
            helper.join()
        if failures:
            raise failures[0]
        self.is_slow = sorted(durations)[len(items) // 2] > _SLOW_SECONDS
        return results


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
