"""Keeping an op that blocks from holding up the independent ops of its run.

TensorFlow runs independent ops at once, so one run may send on a queue and wait for the reply. A
plan has one order and one thread. When a step stalls there, threads run the later effects that do
not depend on it, with what they need, and the run's own thread then does whatever is left.

A kernel that waits through its context says so at once. A watchdog, of which a process has one,
notices the others: nothing tells that a Python function is waiting.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import os
import threading
import time
from collections.abc import Collection, Hashable, Iterator, Sequence

import numpy as np

from jflow._src.graph import errors, registry
from jflow._src.graph.context import HELPER_THREAD, Array, Context
from jflow._src.platform import peers
from jflow._src.platform.interrupts import Deferral
from jflow._src.runtime.conditional_step import ConditionalStep
from jflow._src.runtime.loop_step import LoopStep
from jflow._src.runtime.plan import Plan
from jflow._src.runtime.segment import Part, Segment, divide
from jflow._src.runtime.steps import KernelStep, Read, Step

# How long a run must have stalled before a host op, or a write to a variable, goes ahead. Writes
# wait longest, so that a step with a slow input still makes all of its writes or none.
_HOST_SECONDS = 0.04
_WRITE_SECONDS = 0.5

_TICK_SECONDS = 0.02
_IDLE_TICKS = 50
_JOIN_SECONDS = 0.2


def _leaves(step: Step) -> Iterator[Step]:
    """Give a step that runs one op, or all such steps inside a conditional or a loop."""
    if isinstance(step, ConditionalStep | LoopStep):
        for plan in step.plans if isinstance(step, ConditionalStep) else (step.test, step.body):
            for inner in plan.steps:
                yield from _leaves(inner)
    elif step.host and step.op.type in registry.KERNELS and not isinstance(step, Read):
        yield step


def blocks(step: Step) -> bool:
    return bool(step.host) and any(registry.KERNELS[s.op.type].blocks for s in _leaves(step))


def _delay(step: Step) -> float:
    """Give the seconds of a stall after which a step goes ahead for its own sake."""
    delay = _WRITE_SECONDS if step.writes else math.inf
    for op in (leaf.op for leaf in (_leaves(step) if step.host else ())):
        kernel = registry.KERNELS[op.type]
        if kernel.unblocks:
            return 0.0
        if kernel.blocks or not op.outputs:
            delay = _HOST_SECONDS
    return delay


def _lane(step: Step) -> Hashable:
    """Steps that do the same to one queue or iterator keep their order, and share a lane."""
    op = step.op
    if not isinstance(step, KernelStep):
        return step
    handles = tuple(t for t in op.inputs[:1] if t.dtype.name in ("resource", "string_ref"))
    return op.type, op._attrs.get("shared_name") or handles or op


@dataclasses.dataclass(frozen=True, eq=False)
class _Job:
    """Some steps of one part, which a thread runs in one go."""

    steps: Sequence[Step]
    parts: Sequence[Part]

    @functools.cached_property
    def lanes(self) -> set[Hashable]:
        return set(map(_lane, filter(blocks, self.steps)))

    def run(self, cx: Context, values: list[Array]) -> None:
        for part in self.parts:
            (Part.run if isinstance(part, _Watched) else type(part).run)(part, cx, values)


class Finished(BaseException):
    """Leaves the loop over a plan's parts, since those that follow have run already."""

    def __init__(self, results: list[Array]) -> None:
        self.results = results


class OverlappingPlan(Plan):
    """A plan with a step that `blocks`."""

    def run(self, cx: Context, feeds: Sequence[Array]) -> list[Array]:
        try:
            return super().run(cx, feeds)
        except Finished as finished:
            return finished.results

    @functools.cached_property
    def parts(self) -> list[Part]:
        """Give a part of its own to each step that could hold up an effect."""
        parts: list[Part] = vars(Plan)["parts"].func(self)
        watched = self._holding_up([step for part in parts for step in part.steps])
        pieces = [piece for part in parts for piece in self._split(part, watched)]
        return vars(self).setdefault("parts", pieces)  # Threads that start at once must agree.

    def _holding_up(self, order: list[Step]) -> set[Step]:
        bits: dict[Hashable, int] = {}
        own = {s: bits.setdefault(_lane(s), 1 << len(bits)) for s in filter(blocks, order)}
        behind: dict[Step, int] = {}
        for step in self.steps:
            behind[step] = own.get(step, 0)
            for earlier in step.after:
                behind[step] |= behind[earlier]
        found, behind_all = set(), -1
        for step in reversed(order):
            # What runs on another task goes there in one request, and overlaps in that task's plan.
            if own.get(step, 0) & ~behind_all and (isinstance(step, KernelStep) or step.composite):
                found.add(step)
            if _delay(step) < math.inf:
                behind_all &= behind[step]
        return found

    def _split(self, part: Part, watched: Collection[Step]) -> list[Part]:
        if not any(step in watched for step in part.steps):
            return [part]
        pieces: list[Part] = []
        live, end = set(part.live), len(part.steps)
        for at in reversed(range(-1, end)):
            if at < 0 or part.steps[at] in watched:
                pieces.append(Part(self.frame, part.steps[at + 1 : end], live))
                live.update(pieces[-1].inputs, pieces[-1].constants)
                if at >= 0:
                    pieces.append(_Watched(self, part.steps[at], live))
                    live.update(part.steps[at].inputs)
                end = at
        return [piece for piece in reversed(pieces) if piece.steps]

    @functools.cached_property
    def scheduler(self) -> _Scheduler:
        return vars(self).setdefault("scheduler", _Scheduler(self))


class _Scheduler:
    """Decides what a stalled run does next. It remembers, so that the segments it cuts compile."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.jobs = {part: _Job(part.steps, [part]) for part in plan.parts}
        self._delays = {step: _delay(step) for step in plan.steps}
        self._lanes = {step: _lane(step) for step in filter(blocks, plan.steps)}
        self._subset = functools.lru_cache(64)(self._cut)
        self.ahead = functools.lru_cache(256)(self._ahead)
        self.in_order = functools.lru_cache(256)(self._in_order)

    def _in_order(self, started: frozenset[_Job]) -> _Job | None:
        """Find what is left of the first part that has not run in full."""
        taken = {step for job in started for step in job.steps}
        for job in self.jobs.values():
            left = [step for step in job.steps if step not in taken]
            if left or not (job.steps or job in started):
                return self._share(job, left)
        return None

    def _ahead(
        self, started: frozenset[_Job], running: frozenset[_Job], waited: float
    ) -> _Job | None:
        """Find the first steps toward the effects that depend on nothing that is `running`."""
        taken = {step for job in started for step in job.steps}
        held = {step for job in running for step in job.steps}
        lanes = {lane for job in running for lane in job.lanes}
        if peers.job is not None:  # Hosts launch the same programs, whichever of them stalls.
            held.update(step for step in self._on_devices() if step not in taken)
        for step in self._plan.steps:
            is_behind = self._lanes.get(step) in lanes or not held.isdisjoint(step.after)
            if is_behind and step not in taken:
                held.add(step)
        needed: set[Step] = set()
        for step in reversed(self._plan.steps):
            if step not in held and (step in needed or self._delays[step] <= waited):
                needed.update([step, *step.after])
        needed -= taken
        for job in self.jobs.values():
            if chosen := [step for step in job.steps if step in needed]:
                return self._share(job, chosen)
        return None

    def _on_devices(self) -> Iterator[Step]:
        for part in self.jobs:
            yield from (step for step in part.steps if isinstance(part, Segment) or step.reads)

    def _share(self, job: _Job, steps: list[Step]) -> _Job:
        return job if len(steps) == len(job.steps) else self._subset(frozenset(steps))

    def _cut(self, chosen: frozenset[Step]) -> _Job:
        plan = self._plan
        others = (step.inputs for step in plan.steps if step not in chosen)
        with_markers = [step for step in plan.steps if step in chosen or type(step) is Step]
        parts = divide(plan.frame, with_markers, set(plan.fetches).union(*others), lambda s: s.host)
        return _Job(list(chosen), parts)


class _Watched(Part):
    """One step that may stall."""

    def __init__(self, plan: OverlappingPlan, step: Step, live: Collection[int]) -> None:
        super().__init__(plan.frame, [step], live)
        self.plan = plan

    @functools.cached_property
    def started(self) -> frozenset[_Job]:
        parts = self.plan.parts
        return frozenset(self.plan.scheduler.jobs[part] for part in parts[: parts.index(self) + 1])

    def run(self, cx: Context, values: list[Array]) -> None:
        run = _Run(self, cx, values)
        try:
            _watchdog.watch(run)
            super().run(cx, values)
            with _watchdog.lock:
                if not run.helpers:
                    _watchdog.runs.discard(run)
                    return
            results = run.finish(values)
        except BaseException as error:
            first = run.fail(error)
            for helper in run.helpers:
                helper.join(_JOIN_SECONDS)  # One that still waited could take an element.
            if first is error or not isinstance(error, errors.OpError):
                raise
            raise first from first.__cause__
        finally:
            _watchdog.runs.discard(run)
        raise Finished(results)


class _Run:
    """One run of a plan, from a watched step on. The watchdog's lock guards it.

    Attributes:
      running: the job of each thread that has one, from the first stall on.
      since: when a job last started or ended.
    """

    helpers: Sequence[threading.Thread] = ()
    error: BaseException | None = None
    _started: frozenset[_Job] = frozenset()
    _stalled: frozenset[_Job] = frozenset()

    def __init__(self, part: _Watched, cx: Context, values: list[Array]) -> None:
        self._part, self._cx, self._values = part, cx, values
        self.thread, self.since = threading.get_ident(), time.monotonic()
        self.running: dict[int, _Job] = {}

    def involves(self, thread: int) -> bool:
        return thread == self.thread or thread in self.running

    def stall(self, thread: int | None, waited: float) -> None:
        """Note that the job of one thread, or of each, is waiting, and go on without it."""
        if not self._started:
            self._started = self._part.started
            self.running[self.thread] = self._part.plan.scheduler.jobs[self._part]
        jobs = (job for owner, job in self.running.items() if thread in (None, owner))
        self._stalled = self._stalled.union(job for job in jobs if job.lanes)
        self._advance(waited)

    def _advance(self, waited: float) -> None:
        running = frozenset(self.running.values())
        if self.error or not running or not running <= self._stalled:
            return
        if job := self._part.plan.scheduler.ahead(self._started, running, waited):
            if not self.helpers:
                self._values = self._values.copy()
            helper = threading.Thread(
                target=self._help, args=[job, self._values.copy()], name=HELPER_THREAD, daemon=True
            )
            self.helpers = [*self.helpers, helper]
            helper.start()
            self._begin(helper.ident or 0, job)

    def _begin(self, thread: int, job: _Job) -> None:
        self._started |= {job}
        self.running[thread], self.since = job, time.monotonic()

    @np.errstate(all="ignore")
    def _help(self, job: _Job, values: list[Array]) -> None:
        try:
            job.run(self._cx, values)
            self._end(values)
        except BaseException as error:
            self.fail(error)

    def _end(self, values: list[Array]) -> None:
        with _watchdog.lock:
            for step in self.running.pop(threading.get_ident()).steps:
                for slot in step.outputs:
                    self._values[slot] = values[slot]
            self.since = time.monotonic()
            self._advance(0.0)
            _watchdog.changed.notify_all()

    def fail(self, error: BaseException) -> BaseException:
        """Have the run's other threads stop waiting, and give its first error."""
        with _watchdog.lock:
            self.error = self.error or error
            _watchdog.changed.notify_all()
            return self.error

    def finish(self, values: list[Array]) -> list[Array]:
        """Run the rest of the plan once the watched step has left its results in `values`."""
        self._end(values)
        plan, is_deferring = self._part.plan, False
        with contextlib.ExitStack() as stack:
            while job := self._next_job():
                if not is_deferring and any(step.writes for step in job.steps):
                    is_deferring = True
                    stack.enter_context(Deferral())
                job.run(self._cx, self._values)
                self._end(self._values)
        return [self._values[slot] for slot in plan.fetches]

    def _next_job(self) -> _Job | None:
        with _watchdog.lock:
            self._cx.wait(_watchdog.changed, lambda: self.error or not self.running)
            if self.error:
                raise self.error
            if job := self._part.plan.scheduler.in_order(self._started):
                self._begin(self.thread, job)
            return job


class _Watchdog:
    """Looks in on the watched runs from a thread, which ends when there are none for a while."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.RLock()
        self.changed = threading.Condition(self.lock)
        self.runs: set[_Run] = set()
        self._ticks_left = 0

    def watch(self, run: _Run) -> None:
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
                if (waited := time.monotonic() - run.since) >= _HOST_SECONDS:
                    delay = _WRITE_SECONDS if waited > _WRITE_SECONDS else _HOST_SECONDS
                    try:
                        run.stall(None, delay)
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
