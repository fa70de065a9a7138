"""Keeping an op that blocks from holding up the independent ops of its run.

TensorFlow runs independent ops at once, so one run may send on a queue and wait for the reply. A
plan has one order and one thread. When a node stalls there, threads run the later effects that do
not depend on it, with what they need, and the run's own thread then does whatever is left.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from jflow.graph.context import Array
from jflow.ir.blocks import Block, Node
from jflow.ir.evaluator import Environment
from jflow.ir.primitives import REMOTE
from jflow.ir.values import Value
from jflow.runtime import stalls
from jflow.runtime.parts import Part
from jflow.runtime.plan import Plan
from jflow.runtime.scheduling import Job, Scheduler, delay, lanes_behind

if TYPE_CHECKING:
    from jflow.runtime.execution import Execution
    from jflow.runtime.planner import Planner


class Finished(BaseException):
    """Leaves the loop over a plan's parts, since those that follow have run already."""

    def __init__(self, results: list[Array]) -> None:
        self.results = results


class OverlappingPlan(Plan):
    """A plan with a node that `may_wait`. One that could hold up an effect is a part alone."""

    def __init__(
        self, planner: Planner, block: Block, parameters: Sequence[Value], parts: list[Part]
    ) -> None:
        super().__init__(planner, block, parameters, parts)
        watched = self._holding_up([node for part in parts for node in part.nodes])
        self.parts = [piece for part in parts for piece in self._split(part, watched)]

    def run(self, cx: Execution, feeds: Sequence[Array]) -> list[Array]:
        try:
            return super().run(cx, feeds)
        except Finished as finished:
            return finished.results

    def _holding_up(self, order: list[Node]) -> set[Node]:
        own, behind = lanes_behind(self.block)
        found, behind_all = set(), -1
        for node in reversed(order):
            # What runs on another task goes there in one request, and overlaps in that task's plan.
            if own.get(node, 0) & ~behind_all and node.op.type != REMOTE:
                found.add(node)
            if delay(node, self.planner.support.host) < math.inf:
                behind_all &= behind[node]
        return found

    def _split(self, part: Part, watched: set[Node]) -> list[Part]:
        if watched.isdisjoint(part.nodes):
            return [part]
        runs = itertools.groupby(part.nodes, lambda node: node in watched and node)
        watch = functools.partial(_Watched, self)
        return self.planner.chain(
            [(watch if key else Part, list(run)) for key, run in runs], part.live
        )

    @functools.cached_property
    def scheduler(self) -> Scheduler:
        plain = [part.plain if isinstance(part, _Watched) else part for part in self.parts]
        return vars(self).setdefault("scheduler", Scheduler(self, plain))


class _Watched(Part):
    """One node that may stall."""

    def __init__(
        self, plan: OverlappingPlan, planner: Planner, nodes: Sequence[Node], live: set[Value]
    ) -> None:
        super().__init__(planner, nodes, live)
        self.plain = Part(planner, nodes, live)
        self._plan = plan

    def _start(self) -> tuple[Scheduler, list[Job]]:
        scheduler = self._plan.scheduler
        return scheduler, list(scheduler.jobs.values())[: self._plan.parts.index(self) + 1]

    def run(self, cx: Execution, env: Environment) -> None:
        results = stalls.Run(self._start, cx, env).overlap(self.plain, env)
        if results is not None:
            raise Finished(results)
