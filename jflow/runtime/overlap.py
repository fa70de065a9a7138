"""Keeping an op that blocks from holding up the independent ops of its run.

TensorFlow runs independent ops at once, so one run may send on a queue and wait for the reply. A
plan has one order and one thread. When a step stalls there, threads run the later effects that do
not depend on it, with what they need, and the run's own thread then does whatever is left.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Sequence

from jflow.graph.context import Array, Context
from jflow.runtime import stalls
from jflow.runtime.plan import Plan
from jflow.runtime.scheduling import Job, Scheduler, delay, lanes_behind
from jflow.runtime.segment import Part
from jflow.runtime.steps import KernelStep, Step


def unblocked_writes_first(steps: list[Step]) -> list[Step]:
    """Of two writes to a variable that race, put first the one that a send may be waiting for."""
    written = [cell for step in steps for cell in step.writes]
    if len(set(written)) == len(written) or all(map(delay, steps)):
        return steps
    _, behind = lanes_behind(steps)
    return sorted(steps, key=lambda step: behind[step].bit_count())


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
        parts = self._divided()
        watched = self._holding_up([step for part in parts for step in part.steps])
        pieces = [piece for part in parts for piece in self._split(part, watched)]
        return vars(self).setdefault("parts", pieces)  # Threads that start at once must agree.

    def _holding_up(self, order: list[Step]) -> set[Step]:
        own, behind = lanes_behind(self.steps)
        found, behind_all = set(), -1
        for step in reversed(order):
            # What runs on another task goes there in one request, and overlaps in that task's plan.
            if own.get(step, 0) & ~behind_all and (isinstance(step, KernelStep) or step.composite):
                found.add(step)
            if delay(step) < math.inf:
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
    def scheduler(self) -> Scheduler:
        plain = [part.plain if isinstance(part, _Watched) else part for part in self.parts]
        return vars(self).setdefault("scheduler", Scheduler(self, plain))


class _Watched(Part):
    """One step that may stall."""

    def __init__(self, plan: OverlappingPlan, step: Step, live: Collection[int]) -> None:
        super().__init__(plan.frame, [step], live)
        self.plain = Part(plan.frame, [step], live)
        self._plan = plan

    def _start(self) -> tuple[Scheduler, list[Job]]:
        scheduler = self._plan.scheduler
        return scheduler, list(scheduler.jobs.values())[: self._plan.parts.index(self) + 1]

    def run(self, cx: Context, values: list[Array]) -> None:
        results = stalls.Run(self._start, cx, values).overlap(self.plain, values)
        if results is not None:
            raise Finished(results)
