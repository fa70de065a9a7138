"""Noticing that a run has stalled, and going on with it on other threads.

A kernel that waits through its context says so at once. A watchdog, of which a process has one,
notices the others: nothing tells that a Python function is waiting.
"""

from __future__ import annotations

import itertools
import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from jflow.graph import errors
from jflow.graph.context import HELPER_THREAD, Array
from jflow.ir.blocks import Node
from jflow.ir.evaluator import Apply, Environment
from jflow.ir.values import DONE
from jflow.runtime import scheduling
from jflow.runtime.scheduling import Job, Scheduler

if TYPE_CHECKING:
    from jflow.runtime.execution import Execution

_TICK_SECONDS = 0.02
_IDLE_TICKS = 50
_JOIN_SECONDS = 0.2

Start = Callable[[Node], tuple[Scheduler, Sequence[Job]]]
"""Gives a plan's scheduler, and its jobs up to and with that of a watched node."""


class _Overtaken(BaseException):
    """Leaves a part, since others went ahead while the node that gave `outputs` waited."""

    def __init__(self, outputs: Environment) -> None:
        self.outputs = outputs


class Run:
    """One run of a plan, from a part with watched nodes on. The watchdog's lock guards it.

    Attributes:
      running: the job of each thread that has one, from the first stall on.
      since: when a job last started or ended.
    """

    _node: Node | None = None
    helpers: Sequence[threading.Thread] = ()
    error: BaseException | None = None
    _started: frozenset[Job] = frozenset()
    _stalled: frozenset[Job] = frozenset()

    def __init__(self, start: Start, cx: Execution, values: Environment) -> None:
        self._start, self._cx, self._values = start, cx, values
        self.thread, self.since = threading.get_ident(), time.monotonic()
        self.running: dict[int, Job] = {}

    def call(self, apply: Apply, node: Node, inputs: list[Array]) -> Sequence[Array]:
        """Run a watched node."""
        self.since = time.monotonic()
        self._node = node
        results = apply(self._cx, node, inputs)
        with _watchdog.lock:
            self._node = None
            if self.helpers:
                raise _Overtaken(dict(itertools.zip_longest(node.outputs, results, fillvalue=DONE)))
            if self._started:
                self._started, self._stalled, self.running = frozenset(), frozenset(), {}
        return results

    def overlap(self, run_part: Callable[[], None]) -> list[Array] | None:
        """Run the part. If others went ahead, run the rest of the plan too and give the results."""
        try:
            _watchdog.watch(self)
            try:
                run_part()
            except _Overtaken as overtaken:
                outputs = overtaken.outputs
            else:
                return None
            return self._finish(outputs)
        except BaseException as error:
            first = self.fail(error)
            for helper in self.helpers:
                helper.join(_JOIN_SECONDS)  # One that still waited could take an element.
            if first is error or not isinstance(error, errors.OpError):
                raise
            raise first from first.__cause__
        finally:
            _watchdog.runs.discard(self)

    def involves(self, thread: int) -> bool:
        return thread == self.thread or thread in self.running

    def stall(self, thread: int | None, waited: float) -> None:
        """Note that the job of one thread, or of each, is waiting, and go on without it."""
        if not self._started:
            if self._node is None:
                return
            self._scheduler, jobs = self._start(self._node)
            self._started, self.running[self.thread] = frozenset(jobs), jobs[-1]
        own = (job for owner, job in self.running.items() if thread in (None, owner))
        self._stalled = self._stalled.union(job for job in own if job.lanes)
        self._advance(waited)

    def _advance(self, waited: float) -> None:
        running = frozenset(self.running.values())
        if self.error or not running or not running <= self._stalled:
            return
        if job := self._scheduler.ahead(self._started, running, waited):
            if not self.helpers:
                self._values = self._values.copy()
            helper = threading.Thread(
                target=self._help, args=[job, self._values.copy()], name=HELPER_THREAD, daemon=True
            )
            self.helpers = [*self.helpers, helper]
            helper.start()
            self._begin(helper.ident or 0, job)

    def _begin(self, thread: int, job: Job) -> None:
        self._started |= {job}
        self.running[thread], self.since = job, time.monotonic()

    @np.errstate(all="ignore")
    def _help(self, job: Job, values: Environment) -> None:
        try:
            job.run(self._cx, values)
            self._end(values)
        except BaseException as error:
            self.fail(error)

    def _end(self, values: Environment) -> None:
        with _watchdog.lock:
            for node in self.running.pop(threading.get_ident()).nodes:
                self._values.update(
                    [(each, values[each]) for each in node.outputs if each in values]
                )
            self.since = time.monotonic()
            self._advance(0.0)
            _watchdog.changed.notify_all()

    def fail(self, error: BaseException) -> BaseException:
        """Have the run's other threads stop waiting, and give its first error."""
        with _watchdog.lock:
            self.error = self.error or error
            _watchdog.changed.notify_all()
            return self.error

    def _finish(self, values: Environment) -> list[Array]:
        """Run the rest of the plan once the watched node has left its results in `values`."""
        self._end(values)
        while job := self._next_job():
            job.run(self._cx, self._values)
            self._end(self._values)
        return self._scheduler.plan.results(self._values)

    def _next_job(self) -> Job | None:
        with _watchdog.lock:
            self._cx.wait(_watchdog.changed, lambda: self.error or not self.running)
            if self.error:
                raise self.error
            if job := self._scheduler.in_order(self._started):
                self._begin(self.thread, job)
            return job


class _Watchdog:
    """Looks in on the watched runs from a thread, which ends when there are none for a while."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.RLock()
        self.changed = threading.Condition(self.lock)
        self.runs: set[Run] = set()
        self._ticks_left = 0

    def watch(self, run: Run) -> None:
        with self.lock:
            self.runs.add(run)
            if not self._ticks_left:
                threading.Thread(target=self._patrol, name=HELPER_THREAD, daemon=True).start()
            self._ticks_left = _IDLE_TICKS

    def _patrol(self) -> None:
        while self._tick():
            time.sleep(_TICK_SECONDS)

    def _tick(self) -> bool:
        with self.lock:
            for run in list(self.runs):
                waited = time.monotonic() - run.since
                delays = scheduling.HOST_SECONDS, scheduling.WRITE_SECONDS
                if passed := [delay for delay in delays if delay <= waited]:
                    try:
                        run.stall(None, max(passed))
                    except Exception as error:
                        run.fail(error)
            self._ticks_left = _IDLE_TICKS if self.runs else max(self._ticks_left - 1, 0)
            return self._ticks_left > 0


_watchdog = _Watchdog()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_watchdog.reset)


def report_stall() -> None:
    """Say that this thread is about to wait, in each run that it works for."""
    if _watchdog.runs:
        thread = threading.get_ident()
        with _watchdog.lock:
            for run in list(_watchdog.runs):
                if run.involves(thread):
                    run.stall(thread, 0.0)


def check_failed() -> None:
    """Raise if this thread works for a run that has failed on another."""
    if _watchdog.runs:
        for run in list(_watchdog.runs):
            if run.error and run.involves(threading.get_ident()):
                raise errors.CancelledError(None, None, "was cancelled: its run has failed.")
